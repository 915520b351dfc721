// Marks stretches of a beat's text, across its elements, and again whenever it is redrawn.

import { h } from "./dom.js";

// What the page has added to the text. web/finding.py counts in the rest.
const ADDED = "summary, button, i, a.more, .byline, .quiet, .thread";
const BLOCKS = "div, p, pre, li, th, td, h3, h4, h5, h6";

const painters = new WeakMap();

/**
 * `choose(text)` gives layers of `[start, end, name]`, each in order and with no overlap.
 * A name is that of an element, as `h` takes it.
 */
export function paint(beat, choose) {
  unpaint(beat);
  painters.set(beat, choose);
  beat.classList.add("painted");
  for (const layer of choose(read(beat).text)) wrap(read(beat).pieces, layer);
}

export function wipe(within) {
  within.querySelectorAll(".painted").forEach(unpaint);
}

addEventListener("redrawn", ({ target }) => {
  const beat = target.closest(".painted");
  if (beat) paint(beat, painters.get(beat));
});

function unpaint(beat) {
  beat.classList.remove("painted");
  for (const mark of beat.querySelectorAll("mark, .passage")) mark.replaceWith(...mark.childNodes);
  beat.normalize();
}

/** The text with a line break between blocks, and where each text node starts in it. */
function read(beat) {
  const walker = document.createTreeWalker(beat, NodeFilter.SHOW_ALL, (node) => {
    if (node.nodeType === Node.TEXT_NODE) return NodeFilter.FILTER_ACCEPT;
    return node.matches(ADDED) ? NodeFilter.FILTER_REJECT : NodeFilter.FILTER_SKIP;
  });
  const pieces = [];
  let [text, block] = ["", null];
  for (let node; (node = walker.nextNode());) {
    if (block !== (block = node.parentElement.closest(BLOCKS))) text += "\n";
    pieces.push({ node, start: text.length });
    text += node.data;
  }
  return { text, pieces };
}

function wrap(pieces, stretches) {
  let first = 0;
  for (const { node, start } of pieces) {
    while (stretches[first]?.[1] <= start) first++;
    const parts = [];
    let done = 0;
    for (let n = first; stretches[n]?.[0] < start + node.length; n++) {
      const [from, to] = [Math.max(0, stretches[n][0] - start), stretches[n][1] - start];
      parts.push(node.data.slice(done, from), h(stretches[n][2], {}, node.data.slice(from, to)));
      done = to;
    }
    if (parts.length) node.replaceWith(...parts, node.data.slice(done));
  }
}

export const stretchesOf = (pattern, text) =>
  Array.from(text.matchAll(pattern), (found) => [found.index, found.index + found[0].length]);
