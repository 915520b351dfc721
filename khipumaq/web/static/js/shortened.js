// Long text, of which a part is shown until the reader, a hit or a find asks for the rest.

import { add, button, fill, h, redrawn } from "./dom.js";

const completions = new WeakMap();

/** Gives the element a button that fills it from `whole()`. */
export function withRest(element, label, whole) {
  const complete = async () => {
    try {
      const content = await whole();
      if (!element.contains(more)) return;
      if (more === document.activeElement)
        element.closest("[tabindex]")?.focus({ preventScroll: true });
      redrawn(fill(element, content));
      element.closest("[data-place]")?.classList.add("whole");
    } catch (error) {
      add(element, h("p.quiet", {}, error.message));
    }
  };
  const more = button(label, complete, { class: "plain", "data-rest": true });
  completions.set(more, complete);
  return add(element, more);
}

export async function showRest(within) {
  await completions.get(within.querySelector("[data-rest]"))?.();
}
