// A year of days, shaded by how much was done.

import { h } from "./dom.js";
import { counted, day, isoDay, month } from "./format.js";

const WEEKS = 53;
const MOVES = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -7, ArrowRight: 7 };

/** `onPick(from, to)` gets a clicked day, a Shift-clicked range, or nothing for a second click. */
export function heatMap(days, { from, to }, onPick) {
  const dates = lastYear();
  const counts = dates.map((date) => days[isoDay(date)] ?? 0);
  const busy = counts.filter(Boolean).sort((one, other) => one - other);
  // By rank, since one huge day would otherwise make all the others pale.
  const level = (count) => count && Math.ceil((4 * (busy.lastIndexOf(count) + 1)) / busy.length);
  const cells = dates.map((date, number) => {
    const iso = isoDay(date);
    const label = `${day(date)}: ${counted(counts[number], "episode")}`;
    return h("button.day", {
      type: "button",
      tabindex: -1,
      title: label,
      "aria-label": label,
      "aria-pressed": String(Boolean(from || to) && iso >= from && (!to || iso <= to)),
      "data-day": iso,
      "data-level": level(counts[number]),
      onclick: ({ shiftKey }) => {
        if (shiftKey && from) onPick(...[from, iso].sort());
        else onPick(...(from === iso && to === iso ? ["", ""] : [iso, iso]));
      },
    });
  });
  (cells.find((cell) => cell.dataset.day === from) ?? cells.at(-1)).tabIndex = 0;
  const onkeydown = (event) => {
    const next = cells[cells.indexOf(event.target) + MOVES[event.key]];
    if (!next || event.altKey) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  };
  const total = counts.reduce((sum, count) => sum + count, 0);
  const key = [0, 1, 2, 3, 4].map((each) => h("i.day", { "data-level": each }));
  return [
    h("div.year", {}, h("div", {}, months(dates), h("div.days", { onkeydown }, cells))),
    h(
      "p.caption",
      {},
      h(
        "span",
        {},
        `${counted(total, "episode")} on ${counted(busy.length, "day")} in the last year. Click a day to filter, Shift-click for a range.`,
      ),
      h("span.key", { "aria-hidden": "true" }, "Less", key, "More"),
    ),
  ];
}

/** From a Monday up to today. */
function lastYear() {
  const today = new Date();
  const length = (WEEKS - 1) * 7 + ((today.getDay() + 6) % 7) + 1;
  const [year, monthNumber, date] = [today.getFullYear(), today.getMonth(), today.getDate()];
  return Array.from({ length }, (_, n) => new Date(year, monthNumber, date - length + 1 + n, 12));
}

function months(dates) {
  const mondays = dates.filter((_, number) => number % 7 === 0);
  const names = mondays.map((monday, week) =>
    h("span", {}, monday.getDate() <= 7 && week < WEEKS - 1 && month(monday)),
  );
  return h("div.months", { "aria-hidden": "true" }, names);
}
