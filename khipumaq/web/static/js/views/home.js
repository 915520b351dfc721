// Home: the search, the year, and the latest sessions.

import { ask } from "../api.js";
import { add, button, debounced, h } from "../dom.js";
import { criteria, filterBar, filterParams, isFiltered } from "../filters.js";
import { counted, number } from "../format.js";
import { heatMap } from "../heatmap.js";
import { hitRow } from "../hits.js";
import { arrowsMove } from "../keys.js";
import { projectTag, section, sessionRow } from "../labels.js";
import { lensSliders, weights } from "../lenses.js";
import { record } from "../record.js";
import { param, setParams } from "../router.js";
import { empty, loader, notices, quiet } from "../states.js";
import { scopeOf, timeUrl } from "../urls.js";

const PAGE = 20;
const MOST_HITS = 500;
const PROJECTS_LISTED = 8;

export async function home({ root, signal, entitle }) {
  // It is there before anything has been asked, so that no keystroke is lost.
  const input = h("input.query", {
    type: "search",
    name: "q",
    placeholder: "Search what was said, run and changed",
    "aria-label": "Search",
    autocomplete: "off",
    spellcheck: "false",
  });
  input.value = param("q");
  add(root, h("h1.unseen", {}, "Search"), input);
  input.focus({ preventScroll: true });
  const held = await record(signal);
  if (!held.episodes)
    return add(
      root,
      empty("Nothing is on record yet", [
        ...held.notices,
        "`khipumaq demo` shows this page on invented sessions.",
      ]),
    );

  const results = h("section.results", { "aria-label": "Results" });
  const search = loader(results, signal, (signal) => {
    entitle(param("q"));
    return param("q") ? hits(signal, showMore) : latest(signal, held);
  });
  const year = h("section.panel.activity", { "aria-label": "Activity" });
  const chart = loader(year, signal, async (signal) => {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const { from, to, ...names } = filterParams();
    const answer = await ask("activity", { ...names, zone }, signal);
    const onPick = (from, to) => filters.set({ from, to });
    return [heatMap(answer.days, { from, to }, onPick), notices(answer.notices)];
  });
  const filters = filterBar(held, async () => {
    const day = document.activeElement.dataset.day;
    setParams({ shown: "" });
    await Promise.all([search(), chart()]);
    if (day) year.querySelector(`[data-day="${day}"]`)?.focus();
  });

  async function showMore(shown) {
    setParams({ shown: shown + PAGE });
    await search();
    results.querySelectorAll(".hit")[shown]?.focus({ preventScroll: true });
  }

  const typed = () => {
    const q = input.value.trim();
    if (q === param("q")) return;
    // Only the first word makes a step for Back, or it would retrace every letter.
    setParams({ q, shown: "" }, !param("q"));
    search();
  };
  input.addEventListener("input", debounced(160, signal, typed));
  input.addEventListener("keydown", ({ key }) => key === "Enter" && typed());
  setParams({ q: input.value.trim() });

  const lenses = lensSliders(held.lenses, debounced(120, signal, search));
  const side = h("aside.beside", {}, lenses, projects(held, filters));
  add(
    arrowsMove(root, "input.query, .results a.row"),
    filters.element,
    year,
    h("div.columns", {}, results, side),
  );
  await Promise.all([search(), chart()]);
}

async function hits(signal, showMore) {
  const limit = Math.max(PAGE, Math.min(MOST_HITS, parseInt(param("shown"), 10) || 0));
  const answer = await ask("search", { q: param("q"), limit, ...criteria(), ...weights() }, signal);
  if (!answer.hits.length) return empty("No hits", answer.notices);
  const hasMore = answer.next_offset !== null && limit < MOST_HITS;
  const isCut = !hasMore && answer.total > MOST_HITS;
  return [
    h("h2", { "aria-live": "polite" }, counted(answer.total, "hit")),
    notices(answer.notices),
    h(
      "div.panel",
      {},
      answer.hits.map((hit) => hitRow(hit)),
    ),
    hasMore && button("Show more", () => showMore(limit), { class: "more" }),
    isCut &&
      quiet(`The list stops at the best ${MOST_HITS}. Add words or filters to reach the others.`),
  ];
}

async function latest(signal, held) {
  const answer = await ask("sessions", { limit: 12, ...criteria() }, signal);
  if (!answer.total)
    return empty("No sessions here", [
      ...answer.notices,
      "Choose another day, or clear the filters.",
    ]);
  const all = timeUrl({ ...filterParams(), view: "list" });
  return [
    h(
      "h2",
      { "aria-live": "polite" },
      isFiltered() ? counted(answer.total, "session") : "Latest sessions",
    ),
    notices([...held.notices, ...answer.notices]),
    h("div.panel", {}, answer.sessions.map(sessionRow)),
    answer.next_offset !== null &&
      h("a.more", { href: all }, `All ${number(answer.total)} in the time machine`),
  ];
}

function projects(held, filters) {
  const rows = held.projects.slice(0, PROJECTS_LISTED).map(({ project, count }) => {
    const scope = scopeOf(project);
    // The second half of a double click would clear it again.
    const toggle = ({ detail }) =>
      detail > 1 || filters.set({ scope: param("scope") === scope ? "" : scope });
    return button([projectTag(project), h("span.note", {}, number(count))], toggle, {
      class: "line",
    });
  });
  return section("Episodes by project", rows);
}
