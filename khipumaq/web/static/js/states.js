// What stands in for content that is missing, on its way or refused, and what the reader must not miss.

import { Refusal, latestOnly } from "./api.js";
import { button, fill, h } from "./dom.js";

/** The server's sentences have commands between backticks. */
function sentence(text) {
  return text.split("`").map((part, number) => (number % 2 ? h("code", {}, part) : part));
}

export function notices(sentences) {
  const distinct = [...new Set(sentences ?? [])];
  const items = distinct.map((text) => h("li", {}, sentence(text)));
  return items.length > 0 && h("ul.notices", { "aria-label": "Notices" }, items);
}

export function empty(title, advice, ...more) {
  const lines = [advice].flat().map((text) => h("p", {}, sentence(text)));
  return h("div.state", {}, h("h2", {}, title), lines, more);
}

export const quiet = (text) => h("p.quiet", {}, sentence(text));
export const waiting = (text) => h("p.quiet.waiting", { role: "status" }, text);

export function failure(error, retry) {
  if (!(error instanceof Refusal)) console.error(error);
  const reason = error instanceof Refusal ? error.message : `${error}. Reload the page.`;
  const state = empty("That did not work", reason, button("Try again", retry));
  state.classList.add("failed");
  state.role = "alert";
  return state;
}

/** A function that fills the element from `build(signal)`. What it showed stays until then. */
export function loader(element, parentSignal, build) {
  const next = latestOnly(parentSignal);
  return async function load() {
    const signal = next();
    element.ariaBusy = "true";
    try {
      const content = await build(signal);
      if (!signal.aborted) fill(element, content);
    } catch (error) {
      if (!signal.aborted) fill(element, failure(error, load));
    }
    if (!signal.aborted) element.ariaBusy = null;
  };
}
