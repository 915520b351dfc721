// The top of a session's views.

import { audienceTag } from "./audience.js";
import { h } from "./dom.js";
import { clientName, moment, span } from "./format.js";
import { facts, timeTag, titleOf } from "./labels.js";
import { projectLink } from "./project-links.js";
import { notices } from "./states.js";
import { replayUrl, sessionUrl } from "./urls.js";

export function sessionHead(session, ...controls) {
  const { session_id: id, project, started, ended, forked_from: parent } = session;
  const about = facts(
    projectLink(project),
    session.branch,
    clientName(session.client),
    [`${session.person} on ${session.host}`, audienceTag(id)],
    timeTag(started, moment),
    span(new Date(ended) - new Date(started)),
    parent && h("a", { href: sessionUrl(parent) }, "forked from another"),
  );
  return [
    h("header.heading", {}, h("div", {}, h("h1", {}, titleOf(session)), about), controls),
    notices(session.notices),
  ];
}

/** Each leads to the beat that `place()` names when it is used. */
export function sessionTabs({ session_id: id }, current, place) {
  const tab = (name, url) => {
    const aim = ({ currentTarget }) => (currentTarget.href = url(id, { at: place() }));
    const about = { "aria-label": name, "aria-current": name === current && "page" };
    return h("a", { href: url(id), onpointerdown: aim, onclick: aim, ...about }, name);
  };
  return h(
    "nav.switch",
    { "aria-label": "Session" },
    tab("Read", sessionUrl),
    tab("Replay", replayUrl),
  );
}
