// Sessions as a dense list. Only the rows near the window exist.

import { debounced, h } from "./dom.js";
import { arrowsMove, onKeys } from "./keys.js";
import { sessionRow } from "./labels.js";
import { isInView, topmost } from "./place.js";
import { go, onLeaving, setParams } from "./router.js";

const ROW_HEIGHT = 56;
const SPARE_ROWS = 12;

/** `{element, start}`. Call `start` once the element is in the page. */
export function longList(pager, signal, onError) {
  const list = h("div.long.panel", { "--rows": pager.total, "--row-height": `${ROW_HEIGHT}px` });
  const rows = new Map();
  let chosen = null;

  function range() {
    const top = Math.floor(-list.getBoundingClientRect().top / ROW_HEIGHT);
    const within = (index) => Math.max(0, Math.min(pager.total - 1, index));
    return [
      within(top - SPARE_ROWS),
      within(top + Math.ceil(innerHeight / ROW_HEIGHT) + SPARE_ROWS),
    ];
  }

  function draw() {
    const [from, to] = range();
    for (const [index, row] of rows) {
      if (index >= from && index <= to) continue;
      row.remove();
      rows.delete(index);
    }
    // Backwards, so that the document has them in order and Tab follows it.
    for (let index = to, next = null; index >= from; next = rows.get(index--) ?? next) {
      if (rows.has(index) || !pager.at(index)) continue;
      const row = list.insertBefore(sessionRow(pager.at(index)), next);
      rows.set(index, row);
      row.style.setProperty("--index", index);
      row.dataset.place = pager.at(index).session_id;
    }
    return Boolean(pager.at(from) && pager.at(to));
  }

  /** The reader is at the row that last had the focus while it is in view, and else at the first. */
  const here = () => (chosen && isInView(chosen) ? chosen : topmost(list));

  function keep() {
    const row = here();
    // At the top, a reload is to show what has come since.
    if (row) setParams({ at: (scrollY > 0 || row === chosen) && row.dataset.place });
  }

  const fetch = () =>
    pager.fetch(...range()).then(draw, (error) => signal.aborted || onError(error));
  const [fetchSoon, keepSoon] = [debounced(40, signal, fetch), debounced(200, signal, keep)];
  const update = () => {
    keepSoon();
    if (!draw()) fetchSoon();
  };

  async function start() {
    if (pager.start)
      scrollBy(0, list.getBoundingClientRect().top + pager.start * ROW_HEIGHT - innerHeight / 2);
    await fetch();
    if (signal.aborted) return;
    if (pager.start) rows.get(pager.start)?.focus({ preventScroll: true });
    addEventListener("scroll", update, { signal, passive: true });
    addEventListener("resize", update, { signal });
    onLeaving(signal, keep);
    const enter = () => here()?.focus({ preventScroll: true });
    onKeys(signal, {
      ArrowDown: enter,
      ArrowUp: enter,
      Enter: () => here() && go(here().getAttribute("href")),
    });
  }

  list.addEventListener("focusin", ({ target }) => {
    chosen = target;
    keepSoon();
  });
  return { element: arrowsMove(list, "a.row"), start };
}
