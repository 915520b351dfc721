// What can be picked out in the galaxy: its clusters, bridges, gaps and projects, as cards.
//
// A card has a `name` for the address, its `face`, the `sessions` and `more` that are inside it
// once it is picked, and its `focus` in the galaxy. `is` says which other names mean it too.

import { h } from "./dom.js";
import { number, percent } from "./format.js";
import { projectTag } from "./labels.js";
import { projectLinks } from "./project-links.js";
import { mixUrl } from "./urls.js";

export function clusterCards({ nodes, clusters }) {
  const members = Map.groupBy(nodes, (node) => node.cluster);
  const cards = clusters.map((cluster) => {
    const [own, projects] = [members.get(cluster.id), cluster.projects.map((each) => each.project)];
    const zoom = Math.max(1, Math.min(8, 0.4 / cluster.radius));
    return {
      name: cluster.centre,
      // A sweep may give it another centre.
      is: (name) => own.some((node) => node.session_id === name),
      face: () =>
        face(cluster.label || "Unnamed", number(own.length), projects.slice(0, 3).map(projectTag)),
      sessions: own,
      more: () => [
        projectLinks(projects),
        h("a.more", { href: mixUrl({ like: cluster.centre }) }, "More like these"),
      ],
      focus: () => ({
        has: (node) => node.cluster === cluster.id,
        goal: { target: cluster.at, zoom },
      }),
    };
  });
  const alone = members.get(null);
  const others = alone && {
    name: "none",
    face: () => face("In no cluster", number(alone.length), "Not like enough to any group"),
    sessions: alone,
    focus: () => ({ has: (node) => node.cluster === null }),
  };
  return others ? [...cards, others] : cards;
}

export function bridgeCards({ nodes, bridges }) {
  const byId = new Map(nodes.map((node) => [node.session_id, node]));
  return bridges.map(({ projects, sessions, similarity, words }) => {
    const ends = sessions.map((id) => byId.get(id));
    const link = ends.map((node) => node.at);
    const length = Math.hypot(...link[0].map((value, axis) => value - link[1][axis]));
    const goal = { target: centre(ends), zoom: Math.max(1, Math.min(4, 0.6 / length)) };
    return {
      name: projects.join(" "),
      face: () => face(pair(projects, "↔"), percent(similarity), words.slice(0, 5).join(", ")),
      sessions: ends,
      more: () => projectLinks(projects),
      focus: () => ({ has: (node) => ends.includes(node), link, goal }),
    };
  });
}

export function gapCards({ nodes, gaps }) {
  const members = Map.groupBy(nodes, (node) => node.project);
  return gaps.map(({ projects, similarity, words }) => {
    const has = (node) => projects.includes(node.project);
    const shared = `Both have ${words.slice(0, 5).join(", ")}`;
    const [one, other] = projects.map((project) => members.get(project));
    // By turns, so that the first few are of both.
    const longer = one.length > other.length ? one : other;
    return {
      name: projects.join(" "),
      face: () => face(pair(projects, "⋯"), percent(similarity), words.length > 0 && shared),
      sessions: longer.flatMap((_, n) => [one[n], other[n]]).filter(Boolean),
      more: () => projectLinks(projects),
      focus: () => ({ has, link: [one, other].map(centre), isGap: true }),
    };
  });
}

export function projectCards({ nodes }) {
  const projects = [...Map.groupBy(nodes, (node) => node.project)];
  projects.sort(([, one], [, other]) => other.length - one.length);
  return projects.map(([project, own]) => ({
    name: project || " ",
    face: () => face(projectTag(project), number(own.length)),
    sessions: own,
    more: () => projectLinks([project]),
    focus: () => ({ has: (node) => node.project === project }),
  }));
}

function face(title, note, detail) {
  return [
    h("span.title", {}, title),
    h("span.note", {}, note),
    detail && h("span.detail", {}, detail),
  ];
}

const pair = ([one, other], sign) => [projectTag(one), h("span.sign", {}, sign), projectTag(other)];
const centre = (nodes) =>
  [0, 1, 2].map((axis) => nodes.reduce((sum, node) => sum + node.at[axis], 0) / nodes.length);
