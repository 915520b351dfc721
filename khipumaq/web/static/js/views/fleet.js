// Fleet: whether the machines, the backup and the database are well, and who has claimed what.

import { ask } from "../api.js";
import { add, button, h } from "../dom.js";
import { ago, counted, number, size } from "../format.js";
import { facts, heading, section, timeTag } from "../labels.js";
import { projectLink } from "../project-links.js";
import { record } from "../record.js";
import { loader, notices, quiet } from "../states.js";

const REFRESH_MILLISECONDS = 30_000;
const TONES = {
  active: "good",
  ok: "good",
  silent: "bad",
  refused: "bad",
  failed: "bad",
  overdue: "warn",
};
// By the names that the playbook's `backup` role reports them under.
const CHORES = new Map([
  ["backup", "Last backup"],
  ["backup-check", "Last repository check"],
  ["backup-drill", "Last restore drill"],
]);

export async function fleet({ root, signal, entitle }) {
  entitle("Fleet");
  const held = await record(signal);
  const content = h("div");
  const load = loader(content, signal, async (signal) => {
    const answer = await ask("fleet", {}, signal);
    const tiles = h("div.tiles", {}, holdings(answer), storage(answer), chores(answer.fleet));
    return [
      notices(answer.notices),
      tiles,
      section("Machines", machines(answer)),
      section("Claims", claims(answer)),
    ];
  });
  const lead = held.is_demo
    ? "The demo has no database: these machines and their reports are made up."
    : "Whether every machine's sessions arrive, and are kept safe.";
  add(root, heading("Fleet", lead, button("Refresh", load)), content);
  const timer = setInterval(() => document.hidden || load(), REFRESH_MILLISECONDS);
  signal.addEventListener("abort", () => clearInterval(timer));
  await load();
}

const badge = (state) => h("span.badge", { class: TONES[state] }, state);

function tile(name, state, figure, ...details) {
  return h(
    "section.panel.tile",
    { "aria-label": name },
    h("h2", {}, name, state && badge(state)),
    h("p.figure", {}, figure),
    details,
  );
}

function holdings({ sessions, episodes, projects, fleet }) {
  return tile(
    fleet?.failure ? "On this machine" : "On record",
    null,
    counted(sessions, "session"),
    quiet(`${counted(episodes, "episode")} in ${counted(projects.length, "project")}`),
  );
}

function storage({ fleet, here }) {
  const own = `This machine's store is ${size(here.bytes)}.`;
  if (!fleet)
    return tile("Database", null, size(here.bytes), quiet("One SQLite file on this machine."));
  if (fleet.failure) return tile("Database", "failed", "Out of reach", quiet(own));
  if (!fleet.disk)
    return tile("Database", null, "Size unknown", quiet(`The server does not tell it. ${own}`));
  const { bytes_used: used, bytes_limit: limit, filling } = fleet.disk;
  const meter = h("div.meter", { class: filling && "bad", "--part": Math.min(1, used / limit) });
  return tile("Database", null, size(used), meter, quiet(`Of ${size(limit)} allowed. ${own}`));
}

function chores(fleet) {
  const marks = new Map(fleet?.chores.map((chore) => [chore.name, chore]));
  return [...new Set([...CHORES.keys(), ...marks.keys()])].map((name) => {
    const [title, chore] = [CHORES.get(name) ?? name, marks.get(name)];
    if (fleet?.failure) return tile(title, null, "Unknown", quiet("The database has this."));
    if (!chore)
      return tile(
        title,
        null,
        "None reported",
        quiet(
          fleet
            ? "The playbook's `backup` role sets it up."
            : "Only a fleet store keeps track of it.",
        ),
      );
    const success = chore.last_success
      ? `It last succeeded ${ago(chore.last_success)}.`
      : "It has never succeeded.";
    return tile(
      title,
      chore.state,
      timeTag(chore.ts, ago),
      chore.detail && h("p.quiet", {}, chore.detail),
      chore.state === "failed" && quiet(success),
    );
  });
}

function machines({ fleet, here }) {
  const known = fleet?.machines ?? [];
  const own = {
    name: here.host,
    this_machine: true,
    version: here.version,
    backlog: fleet?.backlog,
    refused: fleet?.refused,
  };
  const all = known.some((machine) => machine.this_machine) ? known : [own, ...known];
  const rows = all.map((machine) => {
    // The database does not hear of a sweep that could not upload.
    const times = [machine.last_seen, machine.this_machine && here.last_sweep];
    const swept = times.filter(Boolean).sort().at(-1);
    const { refused, bad_lines: bad } = machine;
    const problem = refused ? machine.last_problem : null;
    const troubles = [
      refused > 0 && `${counted(refused, "record")} refused`,
      bad > 0 && counted(bad, "unreadable line"),
      problem,
    ];
    return {
      Machine: [h("b", {}, machine.name), machine.this_machine && h("span.note", {}, " this one")],
      State: machine.state && badge(machine.state),
      Person: machine.person,
      "Last sweep": swept ? timeTag(swept, ago) : "never",
      Version: machine.version,
      Backlog: machine.backlog !== undefined && number(machine.backlog),
      Problems: troubles.filter(Boolean).join("; "),
    };
  });
  return [table(rows), quiet(aboutOthers(fleet))];
}

function aboutOthers(fleet) {
  if (!fleet)
    return "This machine works alone. To share one store with others, run `khipumaq fleet init`.";
  if (fleet.failure) return "The other machines are unknown until the database answers.";
  return "Another machine's backlog is that of its last sweep to reach the database.";
}

/** Columns that are empty throughout are left out. */
function table(rows) {
  const names = Object.keys(rows[0]).filter((name) => rows.some((row) => row[name]));
  const head = h(
    "tr",
    {},
    names.map((name) => h("th", { scope: "col" }, name)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      names.map((name) => h("td", {}, row[name])),
    ),
  );
  return h("div.panel.wide", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

function claims({ claims: live, ended, has_all_claims: hasAll }) {
  const rows = [
    ...live.map((each) => claim(each, "ends")),
    ...ended.map((each) => claim(each, "ended")),
  ];
  const none =
    "Nothing is claimed. `khipumaq claim SUBJECT` tells other agents what you are working on.";
  const unknown = "The other machines' claims are unknown until the database answers.";
  return [
    rows.length > 0 && h("div.panel", {}, rows),
    hasAll ? !live.length && quiet(none) : quiet(unknown),
  ];
}

function claim({ subject, project, holder, host, branch, until, overrides }, verb) {
  const overridden = overrides.map(({ by, host, reason, ts }) =>
    h(
      "div.override",
      {},
      h("span.badge.warn", {}, "override"),
      h("q", {}, reason),
      facts(by, host, timeTag(ts, ago)),
    ),
  );
  return h(
    "div.row.claim",
    {},
    h("span.title", {}, subject),
    h("span.note", {}, `${verb} `, timeTag(until, ago)),
    facts(projectLink(project), holder, host, branch),
    overridden,
  );
}
