// The top of a session's views.

import { h } from "./dom.js";
import { clientName, moment, span } from "./format.js";
import { facts, projectTag, timeTag, titleOf } from "./labels.js";
import { notices } from "./states.js";
import { replayUrl, scopeOf, sessionUrl, timeUrl } from "./urls.js";

export function sessionHead(session, current) {
  const { session_id: id, project, started, ended, forked_from: parent } = session;
  const tab = (name, href) => h("a", { href, "aria-current": name === current && "page" }, name);
  const about = facts(
    h("a", { href: timeUrl({ scope: scopeOf(project), view: "list" }) }, projectTag(project)),
    session.branch,
    clientName(session.client),
    `${session.person} on ${session.host}`,
    timeTag(started, moment),
    span(new Date(ended) - new Date(started)),
    parent && h("a", { href: sessionUrl(parent) }, "forked from another"),
  );
  const tabs = h(
    "nav.switch",
    { "aria-label": "Session" },
    tab("Read", sessionUrl(id)),
    tab("Replay", replayUrl(id)),
  );
  return [
    h("header.heading", {}, h("div", {}, h("h1", {}, titleOf(session)), about), tabs),
    notices(session.notices),
  ];
}
