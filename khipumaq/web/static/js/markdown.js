// Markdown's blocks as a tree. It knows no HTML, and takes time in proportion to the text.

import { inline } from "./markdown-inline.js";

const MAX_DEPTH = 8;
const MAX_COLUMNS = 40;
const FENCE = /^( {0,12})(`{3,}(?=[^`]*$)|~{3,})(.*)$/s;
const HEADING = /^ {0,3}(#{1,6}) (.*)$/s;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,12})([-*+]|\d{1,9}[.)]) /;

export function parse(text) {
  return blocks(text.split(/\r\n?|\n/), 0);
}

function blocks(lines, depth) {
  const found = [];
  const readers = depth < MAX_DEPTH ? [fence, heading, rule, quote, list, table] : [];
  let at = 0;
  let words = [];
  const endParagraph = () => {
    if (words.length) found.push({ type: "paragraph", spans: inline(words.join("\n")) });
    words = [];
  };
  while (at < lines.length) {
    let read = null;
    for (const reader of readers) read ??= reader(lines, at, depth);
    if (read || !lines[at].trim()) endParagraph();
    else words.push(lines[at]);
    if (read) found.push(read.block);
    at = read?.end ?? at + 1;
  }
  endParagraph();
  return found;
}

// Each reader gives `{block, end}` if its kind of block starts at this line.

function fence(lines, at) {
  const [, indent, mark, info] = FENCE.exec(lines[at]) ?? [];
  if (!mark) return null;
  const closes = (line) => line.startsWith(mark) && !line.replaceAll(mark[0], "");
  const end = until(lines, at + 1, (line) => closes(line.trim()));
  const body = lines.slice(at + 1, end).map((line) => unindented(line, indent.length));
  return { block: { type: "code", language: info.trim(), text: body.join("\n") }, end: end + 1 };
}

function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]) ?? [];
  if (!marks) return null;
  return { block: { type: "heading", level: marks.length, spans: inline(text) }, end: at + 1 };
}

function rule(lines, at) {
  return RULE.test(lines[at]) ? { block: { type: "rule" }, end: at + 1 } : null;
}

function quote(lines, at, depth) {
  const end = until(lines, at, (line) => !QUOTE.test(line));
  if (end === at) return null;
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return { block: { type: "quote", blocks: blocks(inner, depth + 1) }, end };
}

function list(lines, at, depth) {
  const [, indent, first] = ITEM.exec(lines[at]) ?? [];
  if (!first) return null;
  const isOutside = (line) => line.trim() && indentOf(line) <= indent.length + 1;
  const isNumbered = (marker) => marker.length > 1;
  const items = [];
  let end = at;
  for (let item; (item = ITEM.exec(lines[end] ?? ""));) {
    if (isNumbered(item[2]) !== isNumbered(first)) break;
    const next = until(lines, end + 1, isOutside);
    const rest = lines.slice(end + 1, next).map((line) => unindented(line, item[0].length));
    const number = isNumbered(first) ? parseInt(item[2], 10) : null;
    items.push({ number, blocks: blocks([lines[end].slice(item[0].length), ...rest], depth + 1) });
    end = next;
  }
  return { block: { type: "list", isNumbered: isNumbered(first), items }, end };
}

function table(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return null;
  const marks = cells(lines[at + 1]);
  const isRuler = marks.length <= MAX_COLUMNS && marks.every((mark) => /^:?-+:?$/.test(mark));
  if (!isRuler || marks.length !== cells(lines[at]).length) return null;
  const end = until(lines, at + 2, (line) => !line.includes("|"));
  const [head, , ...rows] = lines
    .slice(at, end)
    .map((line) => cells(line).map((cell) => inline(cell)));
  const align = marks.map((m) => (!m.endsWith(":") ? "left" : m[0] === ":" ? "center" : "right"));
  return { block: { type: "table", align, head, rows }, end };
}

function cells(line) {
  const inner = line
    .trim()
    .replace(/^\|/, "")
    .replace(/(?<!\\)\|$/, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function until(lines, from, isEnd) {
  let at = from;
  while (at < lines.length && !isEnd(lines[at])) at++;
  return at;
}

const indentOf = (line) => line.length - line.trimStart().length;
const unindented = (line, most) => line.slice(Math.min(most, indentOf(line)));
