// In a fleet: whether a session is the reader's own, and who else can read it.

import { ask } from "./api.js";
import { debounced, fill, h } from "./dom.js";

const AUDIENCES = {
  colleague: ["shared with you", "A colleague's session, which the whole team can read"],
  shared: ["yours, shared", "The whole team can read it"],
  "partly shared": ["yours, partly shared", "The team can read only a part of it"],
  private: ["yours, private", "It is not shared with the team"],
  local: ["yours, local-only", "It stays on this machine"],
};
// The ids go to the server in an address.
const AT_ONCE = 200;

let waiting = [];
let isAlone = false;

/** It is filled a moment later, together with the others on the screen. */
export function audienceTag(sessionId) {
  if (isAlone || !sessionId) return null;
  const element = h("span.audience", { "aria-busy": "true" });
  waiting.push({ sessionId, element });
  askSoon();
  return element;
}

const askSoon = debounced(60, null, () => {
  const all = waiting;
  waiting = [];
  while (all.length) tell(all.splice(0, AT_ONCE));
});

async function tell(some) {
  const id = [...new Set(some.map((each) => each.sessionId))];
  // Where it cannot be told, nothing is said.
  const { sessions } = await ask("audiences", { id }).catch(() => ({ sessions: {} }));
  isAlone = sessions === null;
  const known = new Map(Object.entries(sessions ?? {}));
  for (const { sessionId, element } of some) {
    const [text, title] = AUDIENCES[known.get(sessionId)] ?? [];
    const isShared = text?.includes("shared");
    fill(element, text && h("span.badge", { title, class: isShared && "good" }, text));
    element.ariaBusy = null;
  }
}
