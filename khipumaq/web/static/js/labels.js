// The small recurring ways in which a project, a time and a session are named.

import { audienceTag } from "./audience.js";
import { h } from "./dom.js";
import { clientName, counted, moment, when } from "./format.js";
import { hueOf } from "./record.js";
import { listedUrl, sessionUrl } from "./urls.js";

export const titleOf = (session) => session.title || "Untitled session";

export function projectTag(project) {
  return h("span.project", { "--hue": hueOf(project) }, project || "no project");
}

export function timeTag(time, format = when) {
  return h("time", { datetime: time, title: moment(time) }, format(time));
}

/** One line of facts, with dots between them. */
export function facts(...parts) {
  const known = parts.filter(Boolean);
  return h(
    "span.facts",
    {},
    known.map((part) => h("span", {}, part)),
  );
}

export function machineOf({ colleague, host, session_id }) {
  return [colleague ? `${colleague} on ${host}` : host, audienceTag(session_id)];
}

export function sessionFacts(session) {
  const { project, client, episodes } = session;
  return facts(
    projectTag(project),
    clientName(client),
    machineOf(session),
    counted(episodes, "episode"),
  );
}

export function sessionRow(session) {
  return h(
    "a.row",
    { href: listedUrl(session) },
    h("span.title", {}, titleOf(session)),
    timeTag(session.active ?? session.ended),
    sessionFacts(session),
  );
}

/** For a narrow column. */
export function shortSessionRow(session, note) {
  return h(
    "a.row",
    { href: sessionUrl(session.session_id) },
    h("span.title", {}, titleOf(session)),
    h("span.note", {}, note),
    facts(projectTag(session.project), timeTag(session.ended)),
  );
}

export function section(title, ...content) {
  return h("section.block", { "aria-label": title }, h("h2", {}, title), content);
}

export function heading(title, lead, ...controls) {
  const words = h("div", {}, h("h1", {}, title), h("p", {}, lead));
  return h("header.heading", {}, words, controls);
}

export const labelled = (label, text) => h("span.told", {}, h("b", {}, label), h("span", {}, text));
