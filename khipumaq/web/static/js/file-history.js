// A project's most changed files, each of which opens into the sessions that changed it, and why.

import { fold, h } from "./dom.js";
import { clientName, counted, number } from "./format.js";
import { facts, labelled, timeTag, titleOf } from "./labels.js";
import { params, setParams } from "./router.js";
import { some } from "./some.js";
import { loader, notices, quiet, waiting } from "./states.js";
import { episodeUrl, sessionUrl } from "./urls.js";
import { whose } from "./whose.js";

const FILES_LISTED = 8;

/** `question` asks the server about the project. */
export async function changedFiles(question, signal) {
  const { files, counted: read, total, notices: told } = await question("files", {}, signal);
  const among = read < total ? `the latest ${number(read)} of its ${number(total)}` : "its";
  if (!files.length) return [notices(told), quiet(`None was changed in ${among} sessions.`)];
  const [list, loads] = [h("div.panel.files"), []];
  const row = (file) => fileFold(file, files[0].sessions, question, signal, loads);
  const opened = files.findLastIndex((file) => params("file").includes(file.path));
  const more = some(list, files, row, { name: "files", least: Math.max(FILES_LISTED, opened + 1) });
  await Promise.all(loads);
  return [notices(told), read < total && quiet(`Counted in ${among} sessions.`), list, more];
}

function fileFold({ path, sessions, edits, ts }, most, question, signal, loads) {
  const summary = [
    h("code", {}, path),
    h("span.meter", { "--part": sessions / most }),
    h("span.note", {}, `${counted(sessions, "session")}, ${counted(edits, "edit")}`),
    timeTag(ts),
  ];
  const build = () => {
    const content = h("div.history", {}, waiting("Reading its history…"));
    const read = async (signal) => history(await question("history", { path }, signal));
    loads.push(loader(content, signal, read)());
    return content;
  };
  const details = fold("details.file", summary, build, params("file").includes(path));
  details.dataset.place = path;
  details.addEventListener("toggle", () => {
    const others = params("file").filter((each) => each !== path);
    if (!signal.aborted) setParams({ file: details.open ? [...others, path] : others });
  });
  return details;
}

function history({ histories: [found], notices: told }) {
  if (!found) return [notices(told), quiet("No change to it can be shown.")];
  const { sessions, total } = found;
  return [
    notices(told),
    sessions.map(changingSession),
    total > sessions.length &&
      quiet(`These are the latest ${sessions.length} of ${number(total)} sessions.`),
  ];
}

function changingSession(session) {
  const link = (text) => h("a", { href: sessionUrl(session.session_id) }, text);
  const { turns, other_turns: others } = session;
  return h(
    "article",
    {},
    h("h3", {}, link(titleOf(session))),
    facts(
      timeTag(session.ts),
      clientName(session.client),
      whose(session),
      session.branch,
      size(session.size),
    ),
    turns.map(changingTurn),
    others > 0 && h("p.quiet", {}, link(`and ${counted(others, "smaller turn")}`)),
  );
}

function changingTurn({ key, prompt, outcome, unfinished, commits }) {
  return h(
    "a.change",
    { href: episodeUrl(key) },
    labelled("Asked", prompt?.text ?? "No prompt is on record."),
    outcome && labelled(unfinished ? "Last reply" : "Outcome", outcome.text),
    commits.map(({ hash, subject }) =>
      labelled("Commit", [hash && h("code", {}, hash, " "), subject]),
    ),
  );
}

function size({ edits, by_command: byCommand, added, removed }) {
  const lines = byCommand === edits ? " by command" : `, +${number(added)} −${number(removed)}`;
  return counted(edits, "edit") + lines;
}
