// Markdown as elements, from the tree that the server has read (web/markup.py).

import { ask } from "./api.js";
import { diff } from "./diff.js";
import { add, button, fill, h } from "./dom.js";
import { number } from "./format.js";
import { highlighted } from "./highlight.js";

/** One text of an episode or a session. Of a long one the start is shown until all is asked for. */
export function prose(record, field) {
  const { markup, whole_length } = record.prose[field];
  const element = h("div.prose", {}, markup.map(drawn));
  const showAll = () =>
    ask("prose", { key: record.key, field }).then(
      (whole) => fill(element, whole.markup.map(drawn)),
      (error) => add(element, h("p.quiet", {}, error.message)),
    );
  const label = `Show all ${number(whole_length)} characters`;
  return add(element, whole_length > 0 && button(label, showAll, { class: "plain" }));
}

function drawn(node) {
  if (typeof node === "string") return node;
  const [name, attributes, children] = node;
  if (name === "diff") return diff(attributes.lines, "");
  if (name !== "code-block") return h(name, attributes, children.map(drawn));
  const { language } = attributes;
  return h("pre.code", { "data-language": language }, highlighted(children, language));
}
