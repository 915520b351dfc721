// Sessions as cards that stand one behind another, the older further back.

import { ask, latestOnly } from "./api.js";
import { button, debounced, fill, h } from "./dom.js";
import { clientName, clock, longDay, moment, number, span } from "./format.js";
import { onKeys } from "./keys.js";
import { facts, projectTag, sessionFacts, timeTag, titleOf } from "./labels.js";
import { prose, typed } from "./prose.js";
import { hueOf } from "./record.js";
import { go, onLeaving, setParams } from "./router.js";
import { listedUrl } from "./urls.js";

const BEHIND = 6;
// Of wheel movement, in pixels, for one card.
const NOTCH = 90;

/** `{element}`. */
export function stack(pager, signal, onError) {
  const last = pager.total - 1;
  const cards = new Map();
  const stage = h("div.stage");
  const date = h("p.date", { "aria-live": "polite" });
  const newer = button("Newer →", () => moveTo(front - 1));
  const older = button("← Older", () => moveTo(front + 1));
  const oninput = () => moveTo(last - slider.valueAsNumber);
  const slider = h("input", {
    type: "range",
    min: 0,
    max: last,
    "aria-label": "Place in time",
    oninput,
  });
  const nextSignal = latestOnly(signal);
  let front = 0;

  const keep = () => pager.at(front) && setParams({ at: pager.at(front).session_id });
  onLeaving(signal, keep);
  const settle = debounced(120, signal, async () => {
    const [index, own] = [front, nextSignal()];
    try {
      await pager.fetch(Math.max(0, index - 1), Math.min(last, index + BEHIND));
      if (own.aborted) return;
      keep();
      place();
      const card = cards.get(index);
      if (!card || card.querySelector(".said")) return;
      const session = await ask("session", { id: pager.at(index).session_id }, own);
      fill(card.querySelector(".gist"), gist(session));
    } catch (error) {
      if (!own.aborted) onError(error);
    }
  });

  function moveTo(index) {
    front = Math.max(0, Math.min(last, index));
    slider.value = last - front;
    slider.style.setProperty("--part", last ? 1 - front / last : 1);
    newer.ariaDisabled = front === 0;
    older.ariaDisabled = front === last;
    place();
    settle();
  }

  function place() {
    for (const [index, card] of cards) {
      if (index >= front - 1 && index <= front + BEHIND) continue;
      card.remove();
      cards.delete(index);
    }
    for (let index = Math.max(0, front - 1); index <= front + BEHIND && pager.at(index); index++) {
      if (!cards.has(index))
        cards.set(index, stage.appendChild(cardOf(pager.at(index), () => moveTo(index))));
      const card = cards.get(index);
      card.style.setProperty("--depth", index - front);
      card.dataset.depth = index - front;
      card.ariaHidden = index !== front;
      card.firstChild.inert = index !== front;
    }
    const place = `${number(front + 1)} of ${number(pager.total)}`;
    fill(
      date,
      h("b", {}, pager.at(front) ? longDay(pager.at(front).active) : "…"),
      h("span", {}, place),
    );
    slider.ariaValueText = date.firstChild.textContent;
  }

  let turned = 0;
  const onWheel = (event) => {
    if (event.ctrlKey) return;
    event.preventDefault();
    turned += event.deltaMode ? Math.sign(event.deltaY) * NOTCH : event.deltaY;
    if (Math.abs(turned) < NOTCH) return;
    moveTo(front + Math.sign(turned));
    turned = 0;
  };
  stage.addEventListener("wheel", onWheel, { passive: false });
  const by = (count) => () => moveTo(front + count);
  onKeys(signal, {
    ...{ ArrowLeft: by(1), ArrowUp: by(1), ArrowRight: by(-1), ArrowDown: by(-1) },
    ...{ PageUp: by(10), PageDown: by(-10), Home: () => moveTo(0), End: () => moveTo(last) },
    Enter: () => pager.at(front) && go(listedUrl(pager.at(front))),
  });

  moveTo(pager.start);
  return { element: h("div.stack", {}, stage, h("div.travel", {}, older, date, newer, slider)) };
}

function cardOf(session, onclick) {
  const href = listedUrl(session);
  const content = h(
    "div",
    {},
    h(
      "div.edge",
      {},
      projectTag(session.project),
      h("span.title", {}, titleOf(session)),
      timeTag(session.active),
    ),
    h("h2", {}, h("a", { href }, titleOf(session))),
    facts(
      (session.first_key ? moment : clock)(session.started),
      span(new Date(session.ended) - new Date(session.started)),
      session.branch,
    ),
    h("div.gist"),
    h("footer", {}, sessionFacts(session), h("a.button.primary", { href }, "Open")),
  );
  return h("article.card", { "--hue": hueOf(session.project), onclick }, content);
}

function gist(session) {
  const said = (name, who, text) => h(`div.said.${name}`, {}, h("b", {}, who), text);
  return [
    session.opening && said("asked", session.person, typed(session.opening)),
    session.closing && said("answered", clientName(session.client), prose(session, "closing")),
  ];
}
