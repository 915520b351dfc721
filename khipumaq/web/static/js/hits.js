// A search's hit.

import { h } from "./dom.js";
import { clientName } from "./format.js";
import { facts, machineOf, projectTag, timeTag, titleOf } from "./labels.js";
import { lensChips } from "./lenses.js";
import { episodeUrl } from "./urls.js";

const TYPED = new Set(["command", "output", "error", "path", "edit", "tool", "file"]);
const THEN = { answer: "answer", objection: "then", outcome: "then", change: "later" };

/** Where room is short, `isWhole` is false: one passage, and no chips. */
export function hitRow(hit, isWhole = true) {
  const isEpisode = hit.kind === "episode";
  const about = isEpisode
    ? facts(projectTag(hit.project), clientName(hit.client), machineOf(hit))
    : facts(projectTag(hit.project), hit.source);
  const best = hit.passages.reduce((one, other) => (weight(other) > weight(one) ? other : one));
  const href = isEpisode && passageUrl(hit, best);
  // A click on another passage that has some of the words opens that one.
  const aim = ({ target, currentTarget }) => {
    const pointedAt = passages[rows.findIndex((row) => row.contains(target))];
    currentTarget.href = pointedAt?.highlights.length ? passageUrl(hit, pointedAt) : href;
  };
  const passages = isWhole ? hit.passages : [best];
  const rows = passages.map((passage) => passageRow(passage, isEpisode));
  return h(
    isEpisode ? "a.row.hit" : "div.row.hit",
    { href, "data-place": hit.key, onpointerdown: isEpisode && aim },
    h("span.title", {}, isEpisode ? titleOf(hit) : h("span.badge", {}, hit.kind)),
    hit.ts && timeTag(hit.ts),
    rows,
    isWhole && hit.then.map(thenRow),
    h("span.under", {}, about, isWhole && lensChips(hit.lenses)),
  );
}

/** The query's words, as the passage spells them. */
function wordsIn({ text, highlights }) {
  const points = [...text];
  return [
    ...new Set(
      highlights.map((stretch) =>
        points
          .slice(...stretch)
          .join("")
          .toLowerCase(),
      ),
    ),
  ];
}

/** How many different words are marked, however long they are. A phrase is one mark of several. */
const weight = (passage) => new Set(wordsIn(passage).flatMap((mark) => mark.split(/\s+/))).size;

/** The address says where the passage is, so that its text stays out of the browser's history. */
function passageUrl(hit, passage) {
  const { key, found_in, start, end } = passage;
  const step = key.slice(hit.key.length + 1);
  return episodeUrl(hit.key, { in: found_in, step, start, end, mark: wordsIn(passage) });
}

function passageRow(passage, isLabelled) {
  const isTyped = TYPED.has(passage.found_in);
  const isVerbatim = isTyped || passage.said_by === "person";
  const label = [passage.said_by ?? passage.found_in, passage.about].filter(Boolean).join(" · ");
  return h(
    "span.snippet",
    { class: isTyped && "typed" },
    isLabelled && h("span.speaker", {}, label),
    marked(isVerbatim ? [...passage.text] : unmarked(passage.text), passage.highlights),
  );
}

function thenRow(then) {
  return h(
    "span.snippet.then",
    {},
    h("span.speaker", {}, `${THEN[then.kind]} · ${then.said_by}`),
    then.text,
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
