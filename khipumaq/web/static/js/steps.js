// A step as what it was: a terminal, a diff or a piece of a file. Folded, it is one line.

import { ask } from "./api.js";
import { diff, diffCounts } from "./diff.js";
import { add, button, fold, h } from "./dom.js";
import { oneLine } from "./format.js";
import { highlighted } from "./highlight.js";
import { seenUrl } from "./urls.js";

const READERS = /^(?:read|read_?file|notebookread|view)$/i;
// As Claude Code and OpenCode number the lines that they have read.
const NUMBERED = /^ *(\d{1,7})(?:→|\t|\| ?|: )(.*)$/s;
const TELLING = /^(?:description|pattern|query|url|skill|subject|prompt): (.*)$/m;

function kindOf(step) {
  if (step.edit) return "edit";
  if (step.command) return "run";
  return READERS.test(step.tool) && step.paths.length ? "read" : "other";
}

/** `session` has the `cwd` that paths are shown from, and the `session_id`. */
export function stepFold(step, session, open = false) {
  const summary = [
    stepLine(step, session.cwd),
    step.failed && h("span.badge.bad", {}, "failed"),
    step.unfinished && h("span.badge", {}, "end not on record"),
  ];
  const name = step.failed ? "details.step.failed" : "details.step";
  return fold(name, summary, () => body(step, session), open);
}

export function stepLine(step, cwd) {
  const kind = kindOf(step);
  const paths = step.paths.map((path) => shortened(path, cwd));
  const [verb, subject] = {
    edit: [step.tool === "Write" ? "Write" : "Edit", paths.join(", ")],
    run: [step.tool === "user_shell" ? "You ran" : "Run", step.command],
    read: ["Read", paths.join(", ")],
    other: [
      step.tool.replace(/^mcp__/, "").replace("__", " · "),
      TELLING.exec(step.input)?.[1] ?? step.input,
    ],
  }[kind];
  return [
    h("span.verb", { class: kind }, verb),
    h("span.subject", { title: step.paths.join("\n") || null }, oneLine(subject)),
    kind === "edit" && diffCounts(step.diff),
  ];
}

/** A line is cut at its end, where a path has what matters. */
function shortened(path, cwd) {
  if (cwd && path.startsWith(`${cwd}/`)) return path.slice(cwd.length + 1);
  const parts = path.split("/");
  return parts.length > 4 ? `…/${parts.slice(-3).join("/")}` : path;
}

function body(step, session) {
  const kind = kindOf(step);
  const output = step.output.trimEnd();
  const parts = [];
  if (kind === "run") parts.push(terminal(step.command, output));
  else if (kind === "read" && !step.failed) parts.push(snippet(output, step.paths[0]));
  else {
    parts.push(
      kind === "edit"
        ? diff(step.diff, step.paths[0] ?? "")
        : step.input && h("pre.code", {}, step.input),
    );
    if (output && (kind !== "edit" || step.failed)) parts.push(h("pre.code.output", {}, output));
  }
  if (step.failed && output) {
    parts.push(
      h("a.more", { href: seenUrl(output, session.session_id) }, "Has this been seen before?"),
    );
  }
  const element = h(
    "div.body",
    {},
    parts.some(Boolean) ? parts : h("p.quiet", {}, "No input or result was recorded."),
  );
  const showAll = () =>
    ask("episode", { key: step.whole }).then(
      ({ steps }) => element.replaceWith(body(steps[0], session)),
      (error) => add(element, h("p.quiet", {}, error.message)),
    );
  return add(element, step.whole && button("Show all of this step", showAll, { class: "plain" }));
}

export function terminal(command, output) {
  const typed = h("span.typed", {}, h("i", {}, "$ "), highlighted([command], "sh"));
  if (!command) return h("pre.code.terminal", {}, h("span.output", {}, output));
  return h("pre.code.terminal", {}, typed, output && h("span.output", {}, `\n${output}`));
}

function snippet(output, path) {
  const lines = output.split("\n").map((line) => NUMBERED.exec(line) ?? ["", "", line]);
  const code = highlighted(
    lines.map((line) => line[2]),
    path,
  );
  const rows = lines.map((line, n) => h("div", {}, h("i", {}, line[1]), code[n]));
  return output && h("div.code.file", {}, h("div", {}, rows));
}
