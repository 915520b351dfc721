// Projects: the list of them, and for each where its work stands.

import { ask } from "../api.js";
import { dayChart, roughly, sum } from "../charts.js";
import { add, fill, fold, h } from "../dom.js";
import { changedFiles } from "../file-history.js";
import { clientName, counted, day, number } from "../format.js";
import { facts, heading, labelled, projectTag, section, timeTag, titleOf } from "../labels.js";
import { record } from "../record.js";
import { param } from "../router.js";
import { some } from "../some.js";
import { empty, loader, notices, quiet, waiting } from "../states.js";
import { NONE_REPORTED, askUsage, measureChoice, measuredFields } from "../tokens.js";
import {
  episodeUrl,
  homeUrl,
  projectUrl,
  scopeOf,
  sessionUrl,
  timeUrl,
  usageUrl,
} from "../urls.js";
import { whose } from "../whose.js";

const PROJECTS_LISTED = 50;
const SESSIONS_LISTED = 6;
const NOTES_LISTED = 5;
const TERSE = 60;

export async function project(view) {
  const isCutOff = Boolean((await record(view.signal)).fleet?.failure);
  const known = await ask("projects", {}, view.signal);
  if (!param("name")) return index(view, known);
  const found = known.projects.find((each) => each.project === param("name"));
  if (found) return page(view, found, known.notices);
  const back = h("a", { href: projectUrl() }, "All projects");
  if (isCutOff) return add(view.root, empty("This machine has none of it", known.notices, back));
  const advice = [...known.notices, "It may be new, or have been renamed or forgotten."];
  add(view.root, empty("No session is of this project", advice, back));
}

function index({ root, entitle }, known) {
  entitle("Projects");
  add(root, heading("Projects", "Where each one's work stands, the most recently active first."));
  if (!known.projects.length) return add(root, empty("No projects yet", known.notices));
  const row = (each) =>
    h(
      "a.row",
      { href: projectUrl(each.project) },
      h("span.title", {}, projectTag(each.project)),
      timeTag(each.newest),
      about(each),
    );
  const list = h("div.panel.projects");
  const more = some(list, known.projects, row, { name: "shown", least: PROJECTS_LISTED });
  add(root, notices(known.notices), list, more);
}

function about({ episodes, oldest, people, hosts, clients }) {
  return facts(
    `${counted(episodes, "episode")} since ${day(oldest)}`,
    clients.map(clientName).join(", "),
    `${people.join(", ")} on ${hosts.length > 3 ? counted(hosts.length, "machine") : hosts.join(", ")}`,
  );
}

async function page({ root, signal, entitle }, found, told) {
  entitle(found.project);
  const [scope, loads] = [scopeOf(found.project), []];
  // What the whole page has said is not said again by each of its parts.
  const question = async (name, params, signal) => {
    const answer = await ask(name, { scope, ...params }, signal);
    return { ...answer, notices: answer.notices.filter((each) => !told.includes(each)) };
  };
  const part = (title, build) => {
    const content = h("div", {}, waiting("Reading…"));
    loads.push(loader(content, signal, (signal) => build(question, signal, scope))());
    return section(title, content);
  };
  const ways = h(
    "nav.ways",
    { "aria-label": "Project" },
    h("a.button", { href: homeUrl({ scope }) }, "Search in it"),
    h("a.button", { href: usageUrl({ scope }) }, "Its usage"),
  );
  const title = h("div", {}, h("h1", {}, projectTag(found.project)), about(found));
  const main = h(
    "div",
    {},
    part("Recent sessions", recent),
    part("Most changed files", changedFiles),
    part("Tokens", tokens),
  );
  const side = h("aside.beside", {}, part("Brief", brief), part("Notes", notes));
  add(root, h("header.heading", {}, title, ways), notices(told), h("div.columns", {}, main, side));
  await Promise.all(loads);
}

async function recent(question, signal, scope) {
  const answer = await question("work", { limit: SESSIONS_LISTED }, signal);
  const work = answer.days.flatMap((each) => each.projects).flatMap((each) => each.sessions);
  const days = Map.groupBy(work, (each) => each.session_id);
  const rows = answer.sessions.map((each) => outcomeRow(each, days.get(each.session_id) ?? []));
  const all = timeUrl({ scope, view: "list" });
  return [
    notices(answer.notices),
    h("div.panel", {}, rows),
    answer.next_offset !== null &&
      h("a.more", { href: all }, `All ${number(answer.total)} in the time machine`),
  ];
}

/** `days` has what the session did on each of its days, the latest first. */
function outcomeRow(session, days) {
  const [last] = days;
  const outcome = days.find((each) => each.outcome)?.outcome;
  // "Committed." says little of the work, so the day's fullest reply goes with it.
  const replies = (last?.main_turns ?? []).map((turn) => turn.reply?.text ?? "");
  const [fullest] = replies.sort((one, other) => other.length - one.length);
  const needsMore = outcome?.text.length < TERSE && fullest?.length > outcome.text.length;
  const commits = days.flatMap((each) => each.commits.toReversed());
  const files = new Set(days.flatMap((each) => each.files).map((each) => each.path));
  const isCut = last && (last.unfinished || !last.outcome);
  return h(
    "a.row.outcome",
    { href: sessionUrl(session.session_id) },
    h("span.title", {}, titleOf(session)),
    timeTag(session.ended),
    facts(
      clientName(session.client),
      whose(session),
      session.branch,
      files.size > 0 && `${counted(files.size, "file")} edited`,
      commits.length > 0 && counted(commits.length, "commit"),
    ),
    needsMore && labelled("Earlier", fullest),
    outcome && labelled(isCut ? "Last reply" : "Ended", outcome.text),
    isCut &&
      labelled(
        "Stopped",
        outcome ? "No reply followed what came after." : "No reply is on record.",
      ),
    commits.length > 0 && labelled("Last commit", commits[0].subject),
    last?.todos.length > 0 && labelled("Left open", last.todos.map((each) => each.text).join("; ")),
  );
}

async function tokens(question, signal, scope) {
  const { usage } = await askUsage({ scope }, signal);
  if (!usage.days.length) return quiet(`None. ${NONE_REPORTED}`);
  const chart = h("div");
  const dayUrl = (day) => usageUrl({ scope, from: day, to: day });
  const draw = () => fill(chart, dayChart(usage.days, measuredFields(), dayUrl));
  const total = `${roughly(sum(usage))} tokens in ${counted(usage.requests, "request")}`;
  return [h("div.over", {}, quiet(total), measureChoice(draw)), draw()];
}

async function brief(question, signal) {
  const answer = await question("brief", {}, signal);
  const told = answer.instructions.map(({ key, ts, text }) =>
    h("a.row.words", { href: episodeUrl(key) }, h("q", {}, text), timeTag(ts)),
  );
  const commands = answer.commands.map(({ key, purpose, command, folder }) =>
    h(
      "a.row.words",
      { href: episodeUrl(key) },
      h("code", {}, command),
      h("span.note", {}, folder ? `${purpose}, in ${folder}` : purpose),
    ),
  );
  if (!answer.text) return quiet("There is none: a brief is made of your own sessions and notes.");
  return [
    notices(answer.notices),
    quiet("What an agent is told when it starts here."),
    told.length > 0 && [h("h3", {}, "You said earlier"), told],
    commands.length > 0 && [h("h3", {}, "Commands that worked"), commands],
    fold("details.exact", "All of it, as the agent gets it", () =>
      h("p.verbatim", {}, answer.text),
    ),
  ];
}

async function notes(question, signal) {
  const answer = await question("notes", {}, signal);
  if (!answer.notes.length && (await record(signal)).fleet?.failure)
    return quiet("This machine has none. The others' are unknown until the database answers.");
  if (!answer.notes.length)
    return quiet("None yet. `khipumaq remember TEXT` in the project's folder keeps one.");
  const note = (each) =>
    h(
      "article.remark",
      { tabindex: -1 },
      h("p", {}, each.text),
      facts(`${each.person} on ${each.host}`, timeTag(each.ts), each.private && "not for export"),
    );
  const list = h("div");
  const more = some(list, answer.notes, note, { name: "notes", least: NOTES_LISTED });
  return [notices(answer.notices), list, more];
}
