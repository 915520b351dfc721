// Tokens as charts: a bar for each day, and a table with a bar for each project or model.

import { fill, fold, h } from "./dom.js";
import { counted, day, number } from "./format.js";
import { some } from "./some.js";

/** The fields of a count of tokens. No token is in two of them. */
export const KINDS = new Map([
  ["input_tokens", "Input"],
  ["output_tokens", "Output"],
  ["cache_read_tokens", "Cache read"],
  ["cache_write_tokens", "Cache write"],
]);

/** What a chart can show, by its name in the address: a title, and the fields that it adds up. */
export const MEASURES = new Map([
  ["", ["All tokens", [...KINDS.keys()]]],
  ...[...KINDS].map(([field, title]) => [field.replace("_tokens", ""), [title, [field]]]),
  ["requests", ["Requests", ["requests"]]],
]);

export const sum = (counts, fields = [...KINDS.keys()]) =>
  fields.reduce((total, field) => total + counts[field], 0);
export const roughly = (count) =>
  count.toLocaleString(undefined, { notation: "compact", maximumFractionDigits: 1 });

// A longer pause is drawn as a break in the axis, which is so many days wide.
const [LONGEST_PAUSE, BREAK] = [45, 6];
const FEWEST_SLOTS = 14;
// A label of the axis needs this share of its length.
const LABEL_ROOM = 0.13;
const ROWS_LISTED = 10;

const noon = (isoDay) => `${isoDay}T12:00`;
const daysApart = (one, other) => (new Date(other) - new Date(one)) / 86_400_000;
const greatest = (rows, fields) => rows.reduce((most, row) => Math.max(most, sum(row, fields)), 1);

function segments(counts, fields) {
  const total = sum(counts, fields);
  const drawn = fields.filter((field) => counts[field] > 0);
  return drawn.map((field) => h("span.kind", { class: field, "--part": counts[field] / total }));
}

function inWords(counts) {
  const kinds = [...KINDS].map(([field, name]) => `${number(counts[field])} ${name.toLowerCase()}`);
  const all = `${counted(sum(counts), "token")} in ${counted(counts.requests, "request")}`;
  return `${all}: ${kinds.join(", ")}`;
}

function legend(fields) {
  const key = (field) => h("span", {}, h("span.kind", { class: field }), KINDS.get(field));
  return fields.length > 1 && h("p.legend", {}, fields.map(key));
}

/** The next round number that can be halved, for the top of an axis. */
function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  const steps = [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].map((step) => step * unit);
  return steps.find((each) => each >= value && each % 2 === 0);
}

/** Gives each day its slot on the axis, the oldest first. */
function placed(days) {
  let slot = -1;
  return days.toReversed().map((counts, n, all) => {
    const apart = n ? daysApart(all[n - 1].day, counts.day) : 1;
    const isAfterBreak = apart > LONGEST_PAUSE;
    slot += isAfterBreak ? BREAK + 1 : apart;
    return { counts, slot, isAfterBreak };
  });
}

function axisLabels(places, slots) {
  let free = 0;
  return places.map(({ counts, slot }) => {
    if (slot < free || slot > slots * (1 - LABEL_ROOM)) return null;
    free = slot + slots * LABEL_ROOM * 1.1;
    return h("span", { "--slot": slot }, day(noon(counts.day)));
  });
}

/** `days` has the latest first. A bar leads to `urlOf(day)`. */
export function dayChart(days, fields, urlOf) {
  const places = placed(days);
  const slots = Math.max(FEWEST_SLOTS, places.at(-1).slot + 1);
  const top = roundedUp(greatest(days, fields));
  const hint = "Point at a day for its figures. Arrows move from day to day.";
  const readout = h("p.readout", { "aria-hidden": "true" }, hint);
  const bars = places.map(({ counts, slot }, n) => {
    const gapTo = (other) => (other ? Math.abs(other.slot - slot) - 1 : 0);
    const room = { "--before": gapTo(places[n - 1]), "--after": gapTo(places[n + 1]) };
    const [date, words] = [day(noon(counts.day)), inWords(counts)];
    const tell = () => fill(readout, h("b", {}, date), ` ${words}`);
    const attributes = { href: urlOf(counts.day), tabindex: -1, "aria-label": `${date}: ${words}` };
    return h(
      "a.bar",
      { ...attributes, ...room, "--slot": slot, onfocus: tell, onpointerenter: tell },
      h("span", { "--part": sum(counts, fields) / top }, segments(counts, fields)),
    );
  });
  const breaks = places
    .filter(({ isAfterBreak }) => isAfterBreak)
    .map(({ slot }) => h("span.break", { "--slot": slot - BREAK / 2 }));
  const plot = h("div.plot", { role: "group", "aria-label": "Days" }, breaks, bars);
  const ticks = [top, top / 2, 0].map((value) => h("span", {}, roughly(value)));
  const axis = h("div.axis", { "aria-hidden": "true" }, axisLabels(places, slots));
  const table = () => figures("Day", days, (row) => day(noon(row.day)), fields, "days");
  return h(
    "div.panel.chart",
    {},
    legend(fields),
    h(
      "div.frame",
      {},
      h("div.ticks", { "aria-hidden": "true" }, ticks),
      h("div.timeline", {}, h("div", { "--slots": slots }, oneStop(plot, bars), axis)),
    ),
    readout,
    breaks.length > 0 &&
      h("p.quiet", {}, `A dashed line stands for a pause of over ${LONGEST_PAUSE} days.`),
    fold("details.exact", "The figures of each day", table),
  );
}

/** Tab stops at one bar only, and the arrows lead to the others. */
function oneStop(plot, bars) {
  bars.at(-1).tabIndex = 0;
  plot.addEventListener("focusin", ({ target }) => {
    for (const bar of bars) bar.tabIndex = bar === target ? 0 : -1;
  });
  plot.addEventListener("keydown", (event) => {
    const at = bars.indexOf(event.target);
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: bars.length - 1 }[
      event.key
    ];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    bars[next]?.focus();
  });
  return plot;
}

/** The rows' exact figures, each with a bar. `name` is the list's own in the address. */
export function figures(title, rows, nameOf, fields, name) {
  const most = greatest(rows, fields);
  const columns = [
    ["All tokens", sum],
    ...[...KINDS].map(([field, kind]) => [kind, (row) => row[field]]),
    ["Requests", (row) => row.requests],
  ];
  const line = (row) =>
    h(
      "tr",
      { tabindex: -1 },
      h("th", { scope: "row" }, nameOf(row)),
      h(
        "td.share",
        { "aria-hidden": "true" },
        h("span", { "--part": sum(row, fields) / most }, segments(row, fields)),
      ),
      columns.map(([, of]) => h("td", {}, number(of(row)))),
    );
  const head = h(
    "tr",
    {},
    h("th", { scope: "col" }, title),
    h("td", { "aria-hidden": "true" }),
    columns.map(([column]) => h("th", { scope: "col" }, column)),
  );
  const body = h("tbody");
  const more = some(body, rows, line, { name, least: ROWS_LISTED });
  const table = h("table.figures", {}, h("thead", {}, head), body);
  return [h("div.wide", { tabindex: 0, role: "group", "aria-label": `By ${title}` }, table), more];
}
