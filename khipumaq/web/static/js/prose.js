// What was said: a prompt as it was typed, and Markdown from the tree that the server has read.

import { ask } from "./api.js";
import { copyButton } from "./copy.js";
import { diff, diffText } from "./diff.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { highlighted } from "./highlight.js";
import { withRest } from "./shortened.js";

// Of a prompt that is well over so many characters, the start is shown until all is asked for.
export const TYPED_LENGTH = 2500;

const showAll = (length) => `Show all ${number(length)} characters`;

export function typed(text) {
  const isLong = text.length > TYPED_LENGTH * 1.25;
  const start = isLong ? `${text.slice(0, TYPED_LENGTH).toWellFormed()}…` : text;
  const element = h("div.prose", {}, h("p", {}, start));
  return isLong ? withRest(element, showAll(text.length), () => h("p", {}, text)) : element;
}

/** One text of an episode or a session. Of a long one the start is shown until all is asked for. */
export function prose(record, field) {
  const { markup, whole_length } = record.prose[field];
  const element = h(
    "div.prose",
    {},
    markup.map((node, n) => drawn(node, whole_length && n === markup.length - 1)),
  );
  const whole = async () =>
    (await ask("prose", { key: record.key, field })).markup.map((node) => drawn(node));
  return whole_length ? withRest(element, showAll(whole_length), whole) : element;
}

/** Code that may be cut off gets no button, since it would copy only a part. */
function drawn(node, mayBeCut = false) {
  if (typeof node === "string") return node;
  const [name, attributes, children] = node;
  const { language, lines } = attributes;
  const fenced = (code, text) =>
    h("div.fenced", {}, code, !mayBeCut && copyButton("the code", text));
  if (name === "diff") return fenced(diff(lines, ""), diffText(lines));
  if (name !== "code-block")
    return h(
      name,
      attributes,
      children.map((child) => drawn(child, mayBeCut)),
    );
  return fenced(
    h("pre.code", { "data-language": language }, highlighted(children, language)),
    children[0],
  );
}
