// A long session's prompts as a list, which shows where the reader is and leads elsewhere.

import { button, debounced, h } from "./dom.js";
import { oneLine } from "./format.js";
import { arrowsMove, onKeys } from "./keys.js";

// With fewer prompts, the replies are listed too; and with fewer of both there is no outline.
const FEW_PROMPTS = 3;
const FEW_ENTRIES = 10;

export function outline(reader, signal) {
  const of = (...kinds) => reader.beats.filter(({ kind }) => kinds.includes(kind));
  const hasPrompts = of("prompt").length >= FEW_PROMPTS;
  const beats = hasPrompts ? of("prompt") : of("prompt", "reply");
  if (!hasPrompts && beats.length < FEW_ENTRIES) return null;
  const entries = beats.map((beat, n) => {
    const following = reader.beats.slice(beat.number, beats[n + 1]?.number);
    const failures = following.filter(({ step }) => step?.failed).length;
    const text = beat.kind === "prompt" ? beat.episode.user_message : beat.episode.response;
    const label = [
      h("span", {}, oneLine(text, 120)),
      failures > 0 && h("del", {}, `${failures} failed`),
    ];
    return button(label, () => reader.show(beat), { class: `to-${beat.kind}`, tabindex: -1 });
  });
  const list = arrowsMove(h("nav", { "aria-label": "Outline" }, entries), "button");
  const isBeside = matchMedia("(min-width: 921px)").matches;
  const summary = h("summary", { "aria-keyshortcuts": "O" }, h("h2", {}, "Outline"));
  const element = h("details.outline.block", { open: isBeside }, summary, list);

  let current;
  function follow() {
    const place = reader.placeOf(reader.here);
    const entry =
      entries[
        Math.max(
          0,
          beats.findLastIndex((beat) => beat.number <= place),
        )
      ];
    if (entry === current) return;
    if (current) Object.assign(current, { ariaCurrent: null, tabIndex: -1 });
    current = Object.assign(entry, { ariaCurrent: "location", tabIndex: 0 });
    if (!list.matches(":hover")) list.scrollTop = entry.offsetTop - list.clientHeight / 2;
  }
  const followSoon = debounced(80, signal, follow);
  addEventListener("scroll", followSoon, { signal, passive: true });
  reader.element.addEventListener("focusin", followSoon);
  const enter = () => {
    element.open = true;
    follow();
    current.focus();
  };
  onKeys(signal, { o: enter });
  followSoon();
  return element;
}
