// An edit as a diff.

import { h } from "./dom.js";
import { highlighted } from "./highlight.js";

const WRAPPER = /^\*\*\* (?:Begin|End) Patch/;
const FILE = /^\*\*\* (?:\w+ File|Move to): (.*)/;
const HEADER =
  /^(?:@@|\*\*\* |diff --git |--- (?:a\/|\/dev\/null)|\+\+\+ (?:b\/|\/dev\/null)|\[…\]$)/;
const KINDS = { "+": "added", "-": "removed", " ": "same" };
// Comparing takes the product of the two lengths.
const MOST_PAIRS = 40_000;

/** `{sign, text}` for each line, with the sign "@" for one that is not the file's own. */
export function diffLines(edit) {
  const lines = [];
  let [removed, added] = [[], []];
  const flush = () => {
    for (const line of compared(removed, added)) lines.push(line);
    [removed, added] = [[], []];
  };
  for (const line of edit.replace(/\n$/, "").split("\n")) {
    if (WRAPPER.test(line) || line === "@@") continue;
    const sign = HEADER.test(line) ? "@" : line[0];
    if (sign !== "+" && (sign !== "-" || added.length)) flush();
    if (sign === "-") removed.push(line.slice(1));
    else if (sign === "+") added.push(line.slice(1));
    else
      lines.push(sign === "@" ? { sign, text: line } : { sign: " ", text: line.replace(/^ /, "") });
  }
  flush();
  return lines;
}

/** An edit repeats lines to find its place. Those are shown as unchanged. */
function compared(old, now) {
  const signed = (sign) => (text) => ({ sign, text });
  if (!old.length || old.length * now.length > MOST_PAIRS) {
    return [...old.map(signed("-")), ...now.map(signed("+"))];
  }
  // How many lines the two have in common from each pair of places on.
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--) {
      common[i][j] =
        old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  let [i, j] = [0, 0];
  while (i < old.length && j < now.length) {
    const sign = old[i] === now[j] ? " " : common[i + 1][j] >= common[i][j + 1] ? "-" : "+";
    lines.push({ sign, text: sign === "+" ? now[j] : old[i] });
    if (sign !== "+") i++;
    if (sign !== "-") j++;
  }
  return [...lines, ...old.slice(i).map(signed("-")), ...now.slice(j).map(signed("+"))];
}

export function diff(edit, path) {
  let language = path;
  const rows = diffLines(edit).map(({ sign, text }) => {
    if (sign !== "@")
      return h(`div.${KINDS[sign]}`, {}, h("i", {}, sign), highlighted(text, language));
    language = FILE.exec(text)?.[1] ?? language;
    return h("div.header", {}, text.replace("*** ", ""));
  });
  return h("div.code.diff", {}, h("div", {}, rows));
}

export function diffCounts(edit) {
  const signs = diffLines(edit).map((line) => line.sign);
  const count = (wanted) => signs.filter((sign) => sign === wanted).length;
  return h("span.counts", {}, h("ins", {}, `+${count("+")}`), " ", h("del", {}, `−${count("-")}`));
}
