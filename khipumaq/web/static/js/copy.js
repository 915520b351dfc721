// Takes text out of the page exactly as it is stored, which is not always as it is drawn.

import { button, h } from "./dom.js";

/** `text` is a string, or a function that gives one and may have to ask the server. */
export function copyButton(name, text, label = "Copy") {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(typeof text === "string" ? text : await text());
      element.textContent = "Copied";
    } catch (error) {
      element.textContent = "Not copied";
      element.title = error.message;
    }
    setTimeout(() => (element.textContent = label), 2000);
  };
  const about = { class: "copy", "aria-label": `Copy ${name}`, "aria-live": "polite" };
  const element = button(label, copy, about);
  return element;
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  // The browser has to have begun reading it.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
