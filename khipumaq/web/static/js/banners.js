// Raises a banner when a running session meets an error that an earlier one fixed.

import { Refusal, ask } from "./api.js";
import { button, h, visible } from "./dom.js";
import { oneLine, when } from "./format.js";
import { projectLink } from "./project-links.js";
import { go } from "./router.js";
import { seenUrl } from "./urls.js";

const MOST_SHOWN = 3;
const TICKER = "/static/js/ticker.js";

export function watchForFailures(tray) {
  // Kept over a reload, so that what was dismissed stays away.
  const told = new Set(JSON.parse(sessionStorage.getItem("told") ?? "[]"));
  let isAsking = false;

  async function look() {
    if (isAsking) return;
    isAsking = true;
    try {
      for (const alert of (await ask("alerts")).alerts) {
        if (told.has(alert.id)) continue;
        sessionStorage.setItem("told", JSON.stringify([...told.add(alert.id)].slice(-500)));
        raise(alert, tray);
      }
    } catch (error) {
      // The view says so if the server is gone, as soon as it is asked anything.
      if (!(error instanceof Refusal)) throw error;
    } finally {
      isAsking = false;
    }
  }

  const policy = globalThis.trustedTypes?.createPolicy("ticker", { createScriptURL: () => TICKER });
  new Worker(policy?.createScriptURL("") ?? TICKER).onmessage = look;
  look();
}

function raise({ id, session_id, project, command, error, match }, tray) {
  const href = seenUrl(error, session_id);
  const dismiss = () => banner.remove();
  const earlier = `Fixed before in ${match.project}, ${when(match.ts)}.`;
  const banner = h(
    "div.banner",
    {},
    h("p", {}, h("b", {}, "Seen before"), projectLink(project)),
    h("code", {}, oneLine(command, 120)),
    h("p.quiet", {}, `This has failed in a running session. ${earlier}`),
    h(
      "div.actions",
      {},
      h("a.button.primary", { href, onclick: dismiss }, "Open the fix"),
      button("Dismiss", dismiss),
    ),
  );
  tray.append(banner);
  if (tray.children.length > MOST_SHOWN) tray.firstChild.remove();
  if (globalThis.Notification?.permission !== "granted") return;
  // A desktop keeps its notifications and may read markup in them, so none of the transcript goes in.
  const title = visible(`Seen before: an error in ${project}`);
  new Notification(title, {
    body: "An earlier session fixed it. Click to see how.",
    tag: id,
  }).onclick = () => {
    focus();
    dismiss();
    go(href);
  };
}
