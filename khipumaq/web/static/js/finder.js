// Find within a session. The server counts, since the page has only the ends of long steps.

import { ask, latestOnly } from "./api.js";
import { button, debounced, h } from "./dom.js";
import { number } from "./format.js";
import { onKeys } from "./keys.js";
import { paint, stretchesOf, wipe } from "./marks.js";
import { isInView } from "./place.js";
import { focus } from "./reader.js";
import { param, setParams } from "./router.js";
import { beatId } from "./thread.js";

// Of a beat's matches, so many are marked on each side of the current one.
const MARKED = 200;

export function finder(reader, sessionId, signal) {
  const status = h("span.note", { role: "status" });
  const nextSignal = latestOnly(signal);
  // The beats that have the text, in reading order; the current one; and which match of it.
  let [finds, current, nth] = [[], null, 0];
  let pattern;
  // Each move begins when the one before it has ended, however fast the keys come.
  let work = Promise.resolve();
  const inTurn = (act) => {
    work = work.then(act).catch((error) => {
      if (error.name !== "AbortError") status.textContent = status.title = error.message;
    });
  };

  function search(shouldGo) {
    const [text, own] = [input.value.trim(), nextSignal()];
    setParams({ find: text });
    inTurn(async () => {
      status.textContent = text && "Finding…";
      const [answer] = text
        ? await Promise.all([ask("find", { id: sessionId, q: text }, own), reader.loaded])
        : [];
      pattern = new RegExp(
        text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"),
        "giu",
      );
      finds = (answer?.finds ?? [])
        .map((find) => ({ id: beatId(find), agentId: find.agent_id, count: find.count }))
        .sort((one, other) => reader.placeOf(one) - reader.placeOf(other));
      current = null;
      wipe(reader.element);
      await (shouldGo ? move(1) : tell());
    });
  }

  function mark(find) {
    const { element } = reader.get(find.id);
    paint(element, (text) => {
      const all = stretchesOf(pattern, text);
      const at = find === current ? nth : -1;
      // The server's count is of the same text, but what can be gone to is what is drawn.
      if (find === current) find.count = all.length;
      const named = all.map((stretch, n) => [...stretch, n === at ? "mark.current" : "mark"]);
      return [named.slice(Math.max(0, at - MARKED), at + MARKED)];
    });
  }

  function markWhatIsInView() {
    const near = new Set([...reader.element.querySelectorAll(".stretch")].filter(isInView));
    for (const find of finds) {
      const element = reader.get(find.id)?.element;
      if (near.has(element?.closest(".stretch")) && !element.matches(".painted")) mark(find);
    }
  }

  function tell() {
    const sum = (some) => some.reduce((total, find) => total + find.count, 0);
    const place = current
      ? `${number(sum(finds.slice(0, finds.indexOf(current))) + nth + 1)} of `
      : "";
    status.textContent = finds.length
      ? `${place}${number(sum(finds))}`
      : param("find") && "No match";
    markWhatIsInView();
  }

  /** The next beat that has the text: after the current one, or else from where the reader is. */
  function neighbour(step) {
    const { here } = reader;
    const own = finds.findIndex((find) => find.id === here?.id);
    if (own >= 0) return finds.at((own + (finds[own] === current ? step : 0)) % finds.length);
    const isAhead = (find) => (reader.placeOf(find) - reader.placeOf(here)) * step >= 0;
    return step > 0 ? (finds.find(isAhead) ?? finds[0]) : (finds.findLast(isAhead) ?? finds.at(-1));
  }

  async function move(step) {
    const before = current;
    const isWithin =
      current?.id === reader.here?.id && nth + step >= 0 && nth + step < current?.count;
    if (isWithin) nth += step;
    else if (finds.length) await enter(neighbour(step), step);
    if (before && before !== current) mark(before);
    if (current) {
      mark(current);
      reader.showMark(reader.get(current.id));
    }
    tell();
  }

  async function enter(find, step) {
    const beat = await reader.reach(find.id, find.agentId);
    current = beat && find;
    if (beat) {
      await reader.open(beat);
      mark(find);
      nth = step > 0 ? 0 : find.count - 1;
    }
    if (beat && find.count) return;
    // The session has changed since it was read, or the text is in nothing that is drawn.
    finds = finds.filter((each) => each !== find);
    current = null;
    if (finds.length) await enter(neighbour(step), step);
  }

  const isChanged = () => input.value.trim() !== param("find");
  const go = (step) => () => (isChanged() ? search(true) : inTurn(() => move(step)));
  const input = h("input", {
    type: "text",
    placeholder: "Find in this session",
    "aria-label": "Find in this session",
    "aria-keyshortcuts": "Control+F /",
    autocomplete: "off",
    spellcheck: "false",
    oninput: debounced(250, signal, () => isChanged() && search(true)),
    onkeydown: (event) => {
      if (event.key === "Enter" && !event.isComposing) go(event.shiftKey ? -1 : 1)();
      if (event.key === "Escape" && reader.here) focus(reader.here.element);
    },
  });
  const begin = () => {
    input.focus({ preventScroll: true });
    input.select();
  };
  onKeys(signal, { "/": begin, n: go(1), N: go(-1) });
  // A second Ctrl-F is the browser's own.
  const onCtrlF = (event) => {
    const isFind = (event.ctrlKey || event.metaKey) && event.key === "f";
    if (!isFind || event.target === input || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    begin();
  };
  addEventListener("keydown", onCtrlF, { signal });
  const refresh = debounced(80, signal, () => finds.length && markWhatIsInView());
  addEventListener("scroll", refresh, { signal, passive: true });
  reader.element.addEventListener("redrawn", refresh);

  input.value = param("find");
  const element = h(
    "div.finder",
    { role: "search" },
    input,
    status,
    button("↑", go(-1), { "aria-label": "Previous match", title: "Previous match (Shift-Enter)" }),
    button("↓", go(1), { "aria-label": "Next match", title: "Next match (Enter)" }),
  );
  /** `resume` looks for what the address names. */
  return { element, resume: (shouldGo) => input.value && search(shouldGo) };
}
