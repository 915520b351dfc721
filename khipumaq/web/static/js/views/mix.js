// Mix: the sessions nearest to some, and furthest from others.

import { Refusal, ask } from "../api.js";
import { add, button, debounced, h, prefersStillness } from "../dom.js";
import { criteria, filterBar } from "../filters.js";
import { percent } from "../format.js";
import { facts, heading, machineOf, projectTag, section, timeTag, titleOf } from "../labels.js";
import { lensChips, lensSliders, weights } from "../lenses.js";
import { record } from "../record.js";
import { param, params, setParams } from "../router.js";
import { empty, loader, notices, quiet, waiting } from "../states.js";
import { sessionUrl } from "../urls.js";

const SHOWN = 15;
const SIDES = { like: "More like this", unlike: "Less like this" };

export async function mix({ root, signal, entitle }) {
  entitle("Mix");
  const held = await record(signal);
  const results = h("section.results", { "aria-label": "Results" }, waiting("Comparing sessions…"));
  const picks = h("div");
  const input = h("input.query", {
    type: "search",
    placeholder: "Find a session to add",
    "aria-label": "Find a session to add",
  });
  // Each neighbour's rank in the last mix, to show how it has moved.
  let ranks = null;

  const showResults = loader(results, signal, async (signal) => {
    if (param("find") || !picked().length) return candidates(signal, pick);
    const asked = {
      like: params("like"),
      unlike: params("unlike"),
      limit: SHOWN,
      ...criteria(),
      ...weights(),
    };
    const answer = await ask("similar", asked, signal);
    if (!answer.sessions.length)
      return empty("No neighbours", [
        ...answer.notices,
        "Add another session, or clear the filters.",
      ]);
    const rows = answer.sessions.map((session, rank) =>
      row(
        session,
        pick,
        ranks && (ranks.get(session.session_id) ?? SHOWN) - rank,
        ranks && !ranks.has(session.session_id),
      ),
    );
    ranks = new Map(answer.sessions.map((session, rank) => [session.session_id, rank]));
    return [h("h2", {}, "Neighbours"), notices(answer.notices), h("div.panel", {}, rows)];
  });
  const showPicks = loader(picks, signal, (signal) =>
    Promise.all(Object.keys(SIDES).map((side) => shelf(side, pick, signal))),
  );

  /** With no side, the session is taken out. */
  async function pick(id, side) {
    const others = (name) => params(name).filter((each) => each !== id);
    const changes = { like: others("like"), unlike: others("unlike"), find: "" };
    changes[side]?.push(id);
    setParams(changes, true);
    input.value = "";
    await Promise.all([showPicks(), showResults()]);
    results.querySelector("button")?.focus({ preventScroll: true });
  }

  input.value = param("find");
  input.addEventListener(
    "input",
    debounced(200, signal, () => {
      setParams({ find: input.value.trim() });
      showResults();
    }),
  );
  const side = h(
    "aside.beside.first",
    {},
    picks,
    lensSliders(held.lenses, debounced(200, signal, showResults)),
  );
  const top = heading(
    "Mix",
    "Say which sessions you want more of, and which less, and see the neighbours change.",
  );
  add(root, top, input, filterBar(held, showResults).element, h("div.columns", {}, results, side));
  await Promise.all([showPicks(), showResults()]);
}

const picked = () => [...params("like"), ...params("unlike")];

async function candidates(signal, pick) {
  const q = param("find");
  const answer = await ask(
    q ? "search" : "sessions",
    { q, limit: q ? 40 : SHOWN, ...criteria() },
    signal,
  );
  const found =
    answer.sessions ??
    answer.hits
      .filter((hit) => hit.kind === "episode")
      .map((hit) => ({ ...hit, score: null, ended: hit.ts }));
  const distinct = [...new Map(found.map((session) => [session.session_id, session])).values()];
  const fresh = distinct
    .filter((session) => !picked().includes(session.session_id))
    .slice(0, SHOWN);
  if (!fresh.length)
    return empty(
      "No session to add",
      answer.notices.length ? answer.notices : "Try other words, or clear the filters.",
    );
  return [
    h("h2", {}, q ? "Sessions found" : "Start from one of these"),
    notices(answer.notices),
    h(
      "div.panel",
      {},
      fresh.map((session) => row(session, pick)),
    ),
  ];
}

function row(session, pick, risen, isNew) {
  const title = titleOf(session);
  const choices = Object.entries(SIDES).map(([side, label]) =>
    button(label.split(" ")[0], () => pick(session.session_id, side), {
      class: side,
      "aria-label": `${label}: ${title}`,
    }),
  );
  const change = isNew ? "new" : risen ? `${risen > 0 ? "↑" : "↓"} ${Math.abs(risen)}` : "";
  const isScored = typeof session.score === "number";
  const about = facts(
    projectTag(session.project),
    machineOf(session),
    timeTag(session.active ?? session.ended),
    isScored && `${percent(session.score)} alike`,
    change && h("span.moved", {}, change),
  );
  return h(
    risen && !prefersStillness() ? "div.row.neighbour.moving" : "div.row.neighbour",
    { "--risen": risen, "data-place": session.session_id },
    h("a.title", { href: sessionUrl(session.session_id) }, title),
    h("span.choices", {}, choices),
    h("span.under", {}, about, isScored && lensChips(session.lenses)),
  );
}

async function shelf(side, pick, signal) {
  const items = await Promise.all(
    params(side).map(async (id) => {
      // One that is gone must still be listed, or it could not be taken out.
      const session = await ask("session", { id }, signal).catch((error) => {
        if (error instanceof Refusal) return { title: id };
        throw error;
      });
      const remove = button("Remove", () => pick(id), {
        class: "plain",
        "aria-label": `Remove: ${titleOf(session)}`,
      });
      return h(
        "div.picked",
        { class: side },
        h("a", { href: sessionUrl(id) }, titleOf(session)),
        remove,
      );
    }),
  );
  return section(
    SIDES[side],
    items.length ? items : quiet(`Press ${SIDES[side].split(" ")[0]} beside a session.`),
  );
}
