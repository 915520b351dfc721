// Markdown as elements. Links and images are shown with their addresses, and lead nowhere.

import { diff } from "./diff.js";
import { button, fill, h } from "./dom.js";
import { number } from "./format.js";
import { highlighted } from "./highlight.js";
import { parse } from "./markdown.js";

const TAGS = { strong: "strong", emphasis: "em", struck: "s" };

/** Of a text that is well over the limit, the start, until all is asked for. */
export function prose(text, limit = 12_000) {
  const element = h("div.prose");
  const whole = () => fill(element, parse(text).map(block));
  if (text.length <= limit * 1.25) return whole();
  const lastBreak = text.lastIndexOf("\n", limit);
  const start = text.slice(0, lastBreak > limit / 2 ? lastBreak : limit).toWellFormed();
  const more = button(`Show all ${number(text.length)} characters`, whole, { class: "plain" });
  return fill(element, parse(start).map(block), more);
}

function block(node) {
  switch (node.type) {
    case "paragraph":
      return h("p", {}, spans(node.spans));
    case "heading":
      return h(`h${Math.min(6, node.level + 2)}`, {}, spans(node.spans));
    case "rule":
      return h("hr");
    case "quote":
      return h("blockquote", {}, node.blocks.map(block));
    case "list": {
      const items = node.items.map((item) =>
        h("li", { value: item.number }, item.blocks.map(block)),
      );
      return h(node.isNumbered ? "ol" : "ul", {}, items);
    }
    case "table":
      return table(node);
    case "code":
      if (node.language === "diff") return diff(node.text, "");
      return h(
        "pre.code",
        { "data-language": node.language },
        highlighted(node.text, node.language),
      );
  }
}

function table({ align, head, rows }) {
  const row = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell, n) => h(tag, { class: align[n] }, spans(cell))),
    );
  const body = h(
    "tbody",
    {},
    rows.map((cells) => row("td", cells)),
  );
  return h("div.wide", {}, h("table", {}, h("thead", {}, row("th", head)), body));
}

function spans(nodes) {
  return nodes.map((node) => {
    if (typeof node === "string") return node;
    if (node.type === "code") return h("code", {}, node.text);
    if (node.type in TAGS) return h(TAGS[node.type], {}, spans(node.spans));
    const target = node.spans[0] !== node.target && h("span.target", {}, ` (${node.target})`);
    return [h("span.link", {}, node.type === "image" && "Image: ", spans(node.spans)), target];
  });
}
