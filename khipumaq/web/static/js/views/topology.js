// Topology: the galaxy, and beside it the clusters, bridges and gaps that can be picked out in it.

import { ask } from "../api.js";
import { add, button, fill, h } from "../dom.js";
import { criteria, filterBar } from "../filters.js";
import { counted } from "../format.js";
import { bridgeCards, clusterCards, gapCards, projectCards } from "../galaxy-cards.js";
import { galaxyView } from "../galaxy.js";
import { facts, heading, projectTag, timeTag, titleOf } from "../labels.js";
import { record } from "../record.js";
import { param, setParams } from "../router.js";
import { some } from "../some.js";
import { empty, loader, notices, quiet, waiting } from "../states.js";
import { sessionUrl } from "../urls.js";
import { whose } from "../whose.js";

const CARDS_LISTED = 100;
// So many bridges, and so many gaps, does the server find at most.
const MOST_LINKS = 100;
const SESSIONS_LISTED = 6;
const KINDS = {
  clusters: [
    "Clusters",
    clusterCards,
    "Sessions that did the same kind of work.",
    "No sessions are alike enough to form one yet.",
  ],
  bridges: [
    "Bridges",
    bridgeCards,
    "Two projects that met the same problem.",
    "No two projects have sessions alike.",
  ],
  gaps: [
    "Gaps",
    gapCards,
    "Projects that are alike as wholes, with no bridge. What one has learnt may help the other.",
    "All projects that are alike have a bridge.",
  ],
  projects: ["Projects", projectCards, "Each has its colour.", ""],
};

export async function topology({ root, signal, entitle }) {
  entitle("Topology");
  const held = await record(signal);
  const content = h("div", {}, waiting(`Comparing ${counted(held.sessions, "session")}…`));
  const load = loader(content, signal, async (signal) => {
    const galaxy = await ask("galaxy", criteria(), signal);
    if (!galaxy.nodes.length)
      return empty(
        "No sessions to map",
        galaxy.notices.length ? galaxy.notices : "Widen or clear the filters.",
      );
    const view = galaxyView(galaxy, signal);
    return [notices(galaxy.notices), h("div.cosmos.panel", {}, view.element, guide(galaxy, view))];
  });
  const filters = filterBar(held, () => {
    setParams({ pick: "", camera: "", cards: "", shown: "" });
    load();
  });
  add(
    root,
    heading("Topology", "Every session is a star, near those that it is like."),
    filters.element,
    content,
  );
  await load();
}

function guide(galaxy, { focusOn, keepCamera }) {
  const names = Object.keys(KINDS);
  const current = () => names.find((name) => name === param("list")) ?? names[0];
  const panel = h("div.cards");
  const choose = (changes) => {
    keepCamera();
    setParams({ ...changes, camera: "", shown: "" }, true);
    show();
  };
  const tabs = names.map((name) =>
    button(KINDS[name][0], () => choose({ list: name, pick: "", cards: "" })),
  );

  function entry(card, isPicked) {
    const toggle = () => choose({ pick: isPicked ? "" : card.name });
    const face = button(card.face(), toggle, { class: "pick", "aria-expanded": String(isPicked) });
    if (!isPicked) return h("div.entry", {}, face);
    const options = { name: "shown", least: SESSIONS_LISTED };
    const list = h("div");
    const more = some(list, card.sessions, sessionEntry, options);
    return h("div.entry", {}, face, h("div.inside", {}, list, more, card.more?.()));
  }

  function show() {
    const name = current();
    const [, cardsOf, about, none] = KINDS[name];
    tabs.forEach((tab, n) => (tab.ariaPressed = names[n] === name));
    const hadFocus = [...panel.querySelectorAll(".pick")].indexOf(document.activeElement);
    const [cards, pick] = [cardsOf(galaxy), param("pick")];
    const picked = pick && cards.find((card) => card.name === pick || card.is?.(pick));
    const options = { name: "cards", least: Math.max(CARDS_LISTED, cards.indexOf(picked) + 1) };
    const list = h("div");
    const isCut = galaxy[name]?.length === MOST_LINKS && name !== "clusters";
    fill(
      panel,
      quiet((galaxy[name] ?? cards).length ? about : none),
      list,
      some(list, cards, (card) => entry(card, card === picked), options),
      isCut && quiet(`These are the closest ${MOST_LINKS}. A filter finds others.`),
    );
    panel.querySelectorAll(".pick")[hadFocus]?.focus();
    focusOn(picked ? picked.focus() : null);
    requestAnimationFrame(() => bringIntoView(panel));
  }

  show();
  return h(
    "aside.guide",
    {},
    h("div.switch", { role: "group", "aria-label": "Lists" }, tabs),
    panel,
  );
}

/** Scrolls the panel alone to its picked card, unless the start of that shows. */
function bringIntoView(panel) {
  const card = panel.querySelector(".entry:has(.inside)");
  const below = card?.getBoundingClientRect().top - panel.getBoundingClientRect().top;
  if (below < 0 || below > panel.clientHeight / 2) panel.scrollTop += below;
}

function sessionEntry(session) {
  return h(
    "a.row",
    { href: sessionUrl(session.session_id) },
    h("span.title", {}, titleOf(session)),
    timeTag(session.ended),
    facts(projectTag(session.project), whose(session)),
  );
}
