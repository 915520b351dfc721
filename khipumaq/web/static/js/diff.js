// The lines of an edit as a diff. Each has a `sign` and a `text`.

import { h } from "./dom.js";
import { highlighted } from "./highlight.js";

const FILE = /^\*\*\* (?:\w+ File|Move to): (.*)/;
const KINDS = { "+": "added", "-": "removed", " ": "same" };

export function diff(lines, path) {
  const files = [{ path, lines: [] }];
  for (const line of lines) {
    const named = line.sign === "@" && FILE.exec(line.text)?.[1];
    if (named) files.push({ path: named, lines: [] });
    files.at(-1).lines.push(line);
  }
  return h("div.code.diff", {}, h("div", {}, files.map(rows)));
}

function rows({ path, lines }) {
  const own = lines.filter((line) => line.sign !== "@").map((line) => line.text);
  const code = highlighted(own, path).values();
  return lines.map(({ sign, text }) =>
    sign === "@"
      ? h("div.header", {}, text)
      : h(`div.${KINDS[sign]}`, {}, h("i", {}, sign), code.next().value),
  );
}

export const diffText = (lines) =>
  lines.map(({ sign, text }) => (sign === "@" ? text : sign + text)).join("\n");

export function diffCounts(lines) {
  const count = (sign) => lines.filter((line) => line.sign === sign).length;
  return h("span.counts", {}, h("ins", {}, `+${count("+")}`), " ", h("del", {}, `−${count("-")}`));
}
