// The images and PDFs that were attached to a session's prompts.

import { ask, askBytes } from "./api.js";
import { download } from "./copy.js";
import { add, button, fill, h } from "./dom.js";
import { quiet } from "./states.js";

/** A function that is told of each episode's element, and adds to it what its turn was given. */
export function attacher(sessionId, signal) {
  const listed = ask("attachments", { id: sessionId }, signal).then(
    ({ attachments }) => Map.groupBy(attachments, ({ turn }) => turn),
    // The thread has asked too, and tells what is wrong.
    () => new Map(),
  );
  // The beat with which each turn begins. A replay builds it more than once.
  const openers = new Map();
  return async (article, [first]) => {
    const [byTurn, turn] = [await listed, first?.episode?.turn];
    if (!byTurn.has(turn) || (openers.get(turn) ?? first.id) !== first.id) return;
    openers.set(turn, first.id);
    const items = byTurn.get(turn).map(({ digest }, n) => item(sessionId, digest, n + 1, signal));
    const row = h("div.attached", {}, items);
    // A prompt that was only an image has no beat.
    if (first.kind === "prompt") first.element.append(row);
    else article.prepend(row);
  };
}

/** It is fetched when it comes on the screen. */
function item(id, digest, number, signal) {
  const element = h("div");
  const load = async () => {
    const blob = await askBytes("attachment", { id, digest }, signal);
    const name = `attachment-${number}${{ "application/pdf": ".pdf" }[blob.type] ?? ""}`;
    if (!blob.type.startsWith("image/")) return button(`Save ${name}`, () => download(blob, name));
    const src = URL.createObjectURL(blob);
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    const picture = () => h("img", { src, alt: `Attached image ${number}` });
    const save = () => download(blob, `${name}.${blob.type.slice(6)}`);
    return button(picture(), () => enlarge(picture(), save), {
      "aria-label": `Open image ${number}`,
    });
  };
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    fill(element, await load().catch((error) => quiet(error.message)));
  });
  observer.observe(element);
  return element;
}

function enlarge(picture, save) {
  const close = () => dialog.close();
  const dialog = h("dialog.picture", {
    "aria-label": picture.alt,
    onclose: () => dialog.remove(),
    onclick: ({ target }) => target === dialog && close(),
  });
  add(dialog, h("div.caption", {}, button("Close", close), button("Save", save)), picture);
  addEventListener("popstate", close, { once: true });
  document.body.append(dialog);
  dialog.showModal();
}
