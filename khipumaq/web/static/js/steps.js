// A step as what it was: a terminal, a diff or a piece of a file. Folded, it is one line.

import { ask } from "./api.js";
import { copyButton } from "./copy.js";
import { diff, diffCounts, diffText } from "./diff.js";
import { fold, h } from "./dom.js";
import { oneLine } from "./format.js";
import { highlighted } from "./highlight.js";
import { withRest } from "./shortened.js";
import { seenUrl } from "./urls.js";

const PATCH = "*** Begin Patch";
const TELLING = /^(?:description|pattern|query|url|skill|subject|prompt): (.*)$/m;

function kindOf(step) {
  if (step.edit) return "edit";
  if (step.command) return "run";
  return step.file ? "read" : "other";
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
  const whole = async () =>
    step.whole ? (await ask("episode", { key: step.whole })).steps[0] : step;
  const element = h("div.body", { tabindex: -1 }, content(step, session, whole));
  const rest = async () => {
    const all = await whole();
    return content(all, session, () => all);
  };
  return step.whole ? withRest(element, "Show all of this step", rest) : element;
}

/** web/finding.py counts in the same texts. `whole()` gives the step with nothing left out. */
function content(step, session, whole) {
  const kind = kindOf(step);
  const isFile = kind === "read" && !step.failed;
  // An editing tool only repeats the edit.
  const hasOutput = !isFile && (kind !== "edit" || step.command || step.failed);
  const output = hasOutput ? step.output.trimEnd() : "";
  const command = step.command?.split(PATCH)[0] ?? "";
  const copy = (name, textOf) =>
    copyButton(`the ${name}`, async () => textOf(await whole()), `Copy ${name}`);
  const caption = h(
    "div.caption",
    {},
    h("span", {}, { run: "", other: step.tool }[kind] ?? step.paths.join("\n")),
    step.command && copy("command", (all) => all.command),
    kind === "other" && step.input && copy("input", (all) => all.input),
    step.edit && copy("diff", editText),
    step.edit && isNewFile(step) && copy("file", (all) => newFileText(all.diff)),
    isFile && step.output && copy("file", (all) => fileText(all.file)),
    output && copy("output", (all) => all.output),
  );
  const parts = [
    kind === "run" ? terminal(command, output) : command.trim() && terminal(command, ""),
    kind === "other" && step.input && h("pre.code", {}, step.input),
    step.edit && diff(step.diff, step.paths[0] ?? ""),
    isFile && step.output && snippet(step.file, step.paths[0]),
    kind !== "run" && output && h("pre.code.output", {}, output),
  ];
  return [
    caption,
    parts.some(Boolean) ? parts : h("p.quiet", {}, "No input or result was recorded."),
    step.failed &&
      output &&
      h("a.more", { href: seenUrl(output, session.session_id) }, "Has this been seen before?"),
  ];
}

/** A patch as it was written, so that it can be applied. Any other edit as it is drawn. */
const editText = ({ edit, diff }) =>
  diff.some(({ sign }) => sign === "@") ? edit : diffText(diff);

function isNewFile({ tool, paths, diff }) {
  const isAdded = diff[0]?.text.startsWith("*** Add File: ");
  const isWhole = paths.length === 1 && (isAdded || /^(?:write|write_file|create)$/i.test(tool));
  return isWhole && diff.every(({ sign }) => sign !== "-");
}

const newFileText = (lines) =>
  lines.map(({ sign, text }) => (sign === "+" ? `${text}\n` : "")).join("");

/** Without the numbers, and without what the client put around the numbered lines. */
function fileText(lines) {
  const numbered = lines.filter(({ number }) => number !== null);
  return (numbered.length ? numbered : lines).map(({ text }) => text).join("\n");
}

export function terminal(command, output) {
  const typed = h("span.typed", {}, h("i", {}, "$ "), highlighted([command], "sh"));
  if (!command) return h("pre.code.terminal", {}, h("span.output", {}, output));
  return h("pre.code.terminal", {}, typed, output && h("span.output", {}, `\n${output}`));
}

function snippet(lines, path) {
  const code = highlighted(
    lines.map(({ text }) => text),
    path,
  );
  // With its line break, an empty line is selected too.
  const rows = lines.map(({ number }, n) => h("div", {}, h("i", {}, number), code[n], "\n"));
  return h("div.code.file", {}, h("div", {}, rows));
}
