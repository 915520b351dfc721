// A year of days, shaded by how much was done.

import { fill, h } from "./dom.js";
import { counted, day, isoDay, month } from "./format.js";
import { param, setParams } from "./router.js";

const WEEKS = 53;
const MOVES = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -7, ArrowRight: 7 };

/** `days` are in order. `onPick(from, to)` gets a clicked day, a Shift-clicked range, or nothing for a second click. */
export function heatMap(days, period, onPick) {
  const element = h("div");
  const years = [...new Set(Object.keys(days).map((iso) => iso.slice(0, 4)))].sort().reverse();
  const options = [["last", "the last year"], ...years.map((year) => [year, year])];
  const onchange = () => {
    setParams({ year: chooser.value });
    draw();
    chooser.focus();
  };
  const chooser = h(
    "select",
    { "aria-label": "Year", onchange },
    options.map(([value, text]) => h("option", { value }, text)),
  );
  chooser.value =
    [param("year"), usualYear(days, period)].find((year) =>
      options.some(([value]) => value === year),
    ) ?? "last";
  const draw = () => fill(element, map(days, datesOf(chooser.value), period, onPick, chooser));
  return draw();
}

/** The last year, unless the days picked or all that was done lie before it. */
function usualYear(days, { from, to }) {
  const latest = from || to || Object.keys(days).at(-1);
  return latest < isoDay(datesOf("last")[0]) ? latest.slice(0, 4) : "last";
}

function map(days, dates, { from, to }, onPick, chooser) {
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
  // A calendar's year may begin on any day of the week.
  const lead = weekday(dates[0]);
  cells[0].style.gridRowStart = lead + 1;
  const total = counts.reduce((sum, count) => sum + count, 0);
  const key = [0, 1, 2, 3, 4].map((each) => h("i.day", { "data-level": each }));
  return [
    h(
      "div.year",
      { "--weeks": Math.ceil((lead + dates.length) / 7) },
      h("div", {}, months(dates, lead), h("div.days", { onkeydown }, cells)),
    ),
    h(
      "p.caption",
      {},
      h(
        "span",
        {},
        `${counted(total, "episode")} on ${counted(busy.length, "day")} in `,
        chooser,
        " Click a day to filter, Shift-click for a range.",
      ),
      h("span.key", { "aria-hidden": "true" }, "Less", key, "More"),
    ),
  ];
}

const weekday = (date) => (date.getDay() + 6) % 7;

/** The days of a year. The last one runs from a Monday up to today. */
function datesOf(year) {
  const end = year === "last" ? new Date() : new Date(`${year}-12-31T12:00`);
  const length = year === "last" ? (WEEKS - 1) * 7 + weekday(end) + 1 : 366;
  const dates = Array.from({ length }, (_, n) => {
    const date = new Date(end);
    date.setHours(12);
    date.setDate(end.getDate() - length + 1 + n);
    return date;
  });
  return dates.filter((date) => year === "last" || date.getFullYear() === end.getFullYear());
}

function months(dates, lead) {
  const firsts = dates.filter((_, number) => !number || (number + lead) % 7 === 0);
  const isNamed = (date, week) =>
    date.getDate() <= 7 && week < firsts.length - 1 && !(lead && week === 1);
  const names = firsts.map((date, week) => h("span", {}, isNamed(date, week) && month(date)));
  return h("div.months", { "aria-hidden": "true" }, names);
}
