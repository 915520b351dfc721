// Usage: the tokens that sessions took, by day, project and model.

import { KINDS, dayChart, figures, roughly, sum } from "../charts.js";
import { add, fill, h } from "../dom.js";
import { criteria, filterBar, filterParams, isFiltered } from "../filters.js";
import { counted, number } from "../format.js";
import { heading, section } from "../labels.js";
import { projectLink } from "../project-links.js";
import { record } from "../record.js";
import { param } from "../router.js";
import { empty, loader, notices, quiet } from "../states.js";
import { NONE_REPORTED, askUsage, measureChoice, measuredFields } from "../tokens.js";
import { timeUrl, usageUrl } from "../urls.js";

export async function usage({ root, signal, entitle }) {
  entitle("Usage");
  const held = await record(signal);
  const [content, charts] = [h("div"), h("div")];
  let report;
  const draw = () => report && fill(charts, chartsOf(report));
  const load = loader(content, signal, async (signal) => {
    const answer = await askUsage(criteria(), signal);
    report = answer.usage.days.length ? answer.usage : null;
    const advice = isFiltered() ? "Widen or clear the filters." : [];
    if (!report) return empty("No tokens", [answer.notices, NONE_REPORTED, advice].flat());
    const sessions = timeUrl({ ...filterParams(), view: "list" });
    draw();
    return [
      notices(answer.notices),
      totals(report),
      charts,
      h("a.more", { href: sessions }, "These sessions in the time machine"),
    ];
  });
  const lead = `The tokens that sessions took. ${NONE_REPORTED}`;
  add(root, heading("Usage", lead, measureChoice(draw)), filterBar(held, load).element, content);
  await load();
}

function totals(report) {
  const tile = (name, count, detail = "", field = null) =>
    h(
      "section.panel.tile",
      { "aria-label": name },
      h("h2", {}, name, field && h("span.kind", { class: field })),
      h("p.figure", {}, roughly(count)),
      quiet(number(count) + detail),
    );
  return h(
    "div.tiles.totals",
    {},
    tile("All tokens", sum(report), ` in ${counted(report.requests, "request")}`),
    [...KINDS].map(([field, name]) => tile(name, report[field], "", field)),
  );
}

function chartsOf({ days, projects, models }) {
  const fields = measuredFields();
  const ranked = (rows) => rows.toSorted((one, other) => sum(other, fields) - sum(one, fields));
  const table = (title, rows, nameOf, name) =>
    h("div.panel", {}, figures(title, ranked(rows), nameOf, fields, name));
  const dayUrl = (day) =>
    usageUrl({ ...filterParams(), from: day, to: day, measure: param("measure") });
  return [
    section("By day", dayChart(days, fields, dayUrl)),
    section(
      "By project",
      table("Project", projects, (row) => projectLink(row.project), "projects"),
    ),
    section(
      "By model",
      table("Model", models, (row) => row.model, "models"),
    ),
  ];
}
