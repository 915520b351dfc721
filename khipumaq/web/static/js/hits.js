// A search's hit.

import { h } from "./dom.js";
import { clientName } from "./format.js";
import { facts, projectTag, timeTag, titleOf } from "./labels.js";
import { lensChips } from "./lenses.js";
import { episodeUrl } from "./urls.js";

const TYPED = new Set(["command", "output", "error", "path", "edit", "tool"]);

export function hitRow(hit, withChips = true) {
  const isEpisode = hit.kind === "episode";
  const snippet = h(
    "span.snippet",
    { class: TYPED.has(hit.found_in) && "typed" },
    marked(TYPED.has(hit.found_in) ? [...hit.snippet] : unmarked(hit.snippet), hit.highlights),
  );
  const about = isEpisode
    ? facts(projectTag(hit.project), clientName(hit.client), hit.host, `in the ${hit.found_in}`)
    : facts(projectTag(hit.project), hit.source);
  return h(
    isEpisode ? "a.row.hit" : "div.row.hit",
    { href: isEpisode && episodeUrl(hit.key) },
    h("span.title", {}, isEpisode ? titleOf(hit) : h("span.badge", {}, hit.kind)),
    hit.ts && timeTag(hit.ts),
    snippet,
    h("span.under", {}, about, withChips && lensChips(hit.lenses)),
  );
}

/** The code points, with "" in the place of those that are only Markdown's marks. */
function unmarked(text) {
  const blank = (marks) => "\0".repeat(marks.length);
  const blanked = text
    .replace(/\*\*([^\s*/][^*]*)\*\*/g, "\0\0$1\0\0")
    .replace(/`+|\|(?: ?:?-{3,}:? ?\|)+/g, blank);
  return [...blanked].map((point) => (point === "\0" ? "" : point));
}

/** The stretches count code points, and may overlap. */
function marked(points, stretches) {
  const parts = [];
  let done = 0;
  for (const [start, end] of (stretches ?? []).toSorted((one, other) => one[0] - other[0])) {
    if (end <= done) continue;
    const from = Math.max(start, done);
    parts.push(points.slice(done, from).join(""), h("mark", {}, points.slice(from, end).join("")));
    done = end;
  }
  return [...parts, points.slice(done).join("")];
}
