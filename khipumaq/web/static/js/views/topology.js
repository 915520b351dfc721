// Topology: the galaxy, and beside it the clusters, bridges and gaps that can be picked out in it.

import { ask } from "../api.js";
import { add, button, fill, h } from "../dom.js";
import { criteria, filterBar } from "../filters.js";
import { counted, number, percent } from "../format.js";
import { galaxyView } from "../galaxy.js";
import { heading, projectTag, shortSessionRow } from "../labels.js";
import { record } from "../record.js";
import { param, setParams } from "../router.js";
import { empty, loader, notices, quiet, waiting } from "../states.js";
import { mixUrl } from "../urls.js";

const MOST_CARDS = 100;
const SESSIONS_LISTED = 6;
const KINDS = {
  clusters: [
    "Clusters",
    clusterCard,
    "Sessions that did the same kind of work.",
    "No sessions are alike enough to form one yet.",
  ],
  bridges: [
    "Bridges",
    bridgeCard,
    "Two projects that met the same problem.",
    "No two projects have sessions alike.",
  ],
  gaps: [
    "Gaps",
    gapCard,
    "Projects that are alike as wholes, and that no bridge joins.",
    "All projects that are alike have a bridge.",
  ],
  projects: ["Projects", projectCard, "Each has its colour.", ""],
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
    return [
      notices(galaxy.notices),
      h("div.cosmos.panel", {}, view.element, guide(galaxy, view.focusOn)),
    ];
  });
  const filters = filterBar(held, () => {
    setParams({ pick: "" });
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

function guide(galaxy, focusOn) {
  const projects = [...Map.groupBy(galaxy.nodes, (node) => node.project)];
  const lists = {
    ...galaxy,
    projects: projects.sort((one, other) => other[1].length - one[1].length),
  };
  const names = Object.keys(KINDS);
  const current = () => names.find((name) => name === param("list")) ?? names[0];
  const cards = h("div.cards");
  const choose = (changes) => {
    setParams(changes, true);
    show();
  };
  const tabs = names.map((name) => button(KINDS[name][0], () => choose({ list: name, pick: "" })));

  function show() {
    const name = current();
    const [, describe, about, none] = KINDS[name];
    tabs.forEach((tab, n) => (tab.ariaPressed = names[n] === name));
    const hadFocus = [...cards.querySelectorAll(".pick")].indexOf(document.activeElement);
    let focus = null;
    const items = lists[name].slice(0, MOST_CARDS).map((item, n) => {
      const isPicked = param("pick") === String(n + 1);
      const card = describe(item, galaxy);
      const toggle = () => choose({ pick: isPicked ? "" : n + 1 });
      if (isPicked) focus = card.focus();
      const face = button(card.face, toggle, { class: "pick", "aria-expanded": String(isPicked) });
      return h("div.entry", {}, face, isPicked && h("div.inside", {}, card.inside()));
    });
    const isCut = lists[name].length > MOST_CARDS;
    fill(
      cards,
      quiet(items.length ? about : none),
      items,
      isCut && quiet("The smaller ones are left out. A filter finds them."),
    );
    cards.querySelectorAll(".pick")[hadFocus]?.focus();
    focusOn(focus);
  }

  show();
  return h(
    "aside.guide",
    {},
    h("div.switch", { role: "group", "aria-label": "Lists" }, tabs),
    cards,
  );
}

// Each gives the card's `face`, what is `inside` it once picked, and its `focus` in the galaxy.

function clusterCard(cluster, { nodes }) {
  const has = (node) => node.cluster === cluster.id;
  return {
    face: face(
      cluster.label || "Unnamed",
      number(cluster.size),
      cluster.projects.slice(0, 3).map((each) => projectTag(each.project)),
    ),
    inside: () => [
      sessions(nodes.filter(has)),
      h("a.more", { href: mixUrl({ like: cluster.centre }) }, "More like these"),
    ],
    focus: () => ({
      has,
      goal: { target: cluster.at, zoom: Math.max(1, Math.min(8, 0.4 / cluster.radius)) },
    }),
  };
}

function bridgeCard(bridge, { nodes }) {
  const ends = () => nodes.filter((node) => bridge.sessions.includes(node.session_id));
  return {
    face: face(
      pair(bridge.projects, "↔"),
      percent(bridge.similarity),
      bridge.words.slice(0, 5).join(", "),
    ),
    inside: () => sessions(ends()),
    focus: () => {
      const link = ends().map((node) => node.at);
      const length = Math.hypot(...link[0].map((value, axis) => value - link[1][axis]));
      const goal = { target: centre(ends()), zoom: Math.max(1, Math.min(4, 0.6 / length)) };
      return { has: (node) => bridge.sessions.includes(node.session_id), link, goal };
    },
  };
}

function gapCard(gap, { nodes }) {
  const sides = () =>
    gap.projects.map((project) => nodes.filter((node) => node.project === project));
  return {
    face: face(
      pair(gap.projects, "⋯"),
      percent(gap.similarity),
      `Both have ${gap.words.slice(0, 5).join(", ")}`,
    ),
    inside: () => [
      quiet("What one has learnt may help the other. Their latest:"),
      sessions(sides().flatMap((side) => side.slice(0, 2))),
    ],
    focus: () => ({
      has: (node) => gap.projects.includes(node.project),
      link: sides().map(centre),
      isGap: true,
    }),
  };
}

function projectCard([project, nodes]) {
  return {
    face: face(projectTag(project), number(nodes.length)),
    inside: () => sessions(nodes),
    focus: () => ({ has: (node) => node.project === project }),
  };
}

function face(title, note, detail) {
  return [
    h("span.title", {}, title),
    h("span.note", {}, note),
    detail && h("span.detail", {}, detail),
  ];
}

const pair = ([one, other], sign) => [projectTag(one), h("span.sign", {}, sign), projectTag(other)];
const sessions = (nodes) => nodes.slice(0, SESSIONS_LISTED).map((node) => shortSessionRow(node));
const centre = (nodes) =>
  [0, 1, 2].map((axis) => nodes.reduce((sum, node) => sum + node.at[axis], 0) / nodes.length);
