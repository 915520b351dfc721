// Sessions as a dense list. Only the rows near the window exist.

import { debounced, h } from "./dom.js";
import { arrowsMove } from "./keys.js";
import { sessionRow } from "./labels.js";

const ROW_HEIGHT = 56;
const SPARE_ROWS = 12;

export function longList(pager, signal, onError) {
  const list = h("div.long.panel", { "--rows": pager.total, "--row-height": `${ROW_HEIGHT}px` });
  const rows = new Map();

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
      rows.set(index, list.insertBefore(sessionRow(pager.at(index)), next));
      rows.get(index).style.setProperty("--index", index);
    }
    return Boolean(pager.at(from) && pager.at(to));
  }

  const fetch = debounced(40, signal, () => {
    pager.fetch(...range()).then(draw, (error) => signal.aborted || onError(error));
  });
  const update = () => draw() || fetch();
  addEventListener("scroll", update, { signal, passive: true });
  addEventListener("resize", update, { signal });
  update();
  return arrowsMove(list, "a.row");
}
