// A session to read, from its start or at one of its episodes.

import { ask } from "../api.js";
import { beside } from "../beside.js";
import { fillThread } from "../conversation.js";
import { add, button, fill, h } from "../dom.js";
import { counted } from "../format.js";
import { onKeys } from "../keys.js";
import { facts, titleOf } from "../labels.js";
import { record } from "../record.js";
import { sessionHead } from "../session-head.js";
import { waiting } from "../states.js";

export async function episode(page, key) {
  const target = await ask("episode", { key }, page.signal);
  await session(page, target.session_id, target);
}

export async function session({ root, signal, entitle }, id, target = null) {
  const [found] = await Promise.all([ask("session", { id }, signal), record(signal)]);
  entitle(titleOf(found));
  const thread = h("div.thread");
  const tally = h("div.tally", {}, waiting("Reading…"));
  const side = beside(found, signal, target?.key).element;
  add(root, sessionHead(found, "Read"), h("div.columns", {}, h("div", {}, tally, thread), side));

  const marks = { prompt: [], step: [], agent: [], failed: [] };
  const isReturn = Boolean(history.state?.scroll);
  const onTarget = (article) => isReturn || reveal(article);
  await fillThread(thread, { session: found, signal, target, onTarget }, "", (beats, elements) => {
    beats.forEach(({ kind, step }, number) => {
      marks[kind]?.push(elements[number]);
      if (step?.failed) marks.failed.push(elements[number]);
    });
  });
  // The page may have been too short to scroll that far when the episode came.
  const aim = thread.querySelector(".episode.target");
  if (aim && !scrollY) onTarget(aim);

  const nextFailure = cycle(marks.failed);
  const nextPrompt = cycle(marks.prompt);
  onKeys(signal, { f: () => nextFailure(1), j: () => nextPrompt(1), k: () => nextPrompt(-1) });
  const count = (kind, noun) => marks[kind].length > 0 && counted(marks[kind].length, noun);
  fill(
    tally,
    facts(
      count("prompt", "prompt"),
      count("step", "step"),
      count("agent", "subagent"),
      count("failed", "failure"),
    ),
    marks.failed.length > 0 &&
      button(["Next failure ", h("kbd", {}, "F")], () => nextFailure(1), { class: "plain" }),
    marks.prompt.length > 1 &&
      button(["Next prompt ", h("kbd", {}, "J")], () => nextPrompt(1), { class: "plain" }),
  );
}

/** A function that goes on to the next or the previous of these elements. */
function cycle(elements) {
  let at = -1;
  return (step) => {
    if (!elements.length) return;
    at = (Math.max(at, step < 0 ? 0 : -1) + step + elements.length) % elements.length;
    if (elements[at].matches("details")) elements[at].open = true;
    reveal(elements[at]);
  };
}

function reveal(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView();
  // The episodes around it take their true heights only once they are near the screen.
  requestAnimationFrame(() => requestAnimationFrame(() => element.scrollIntoView()));
}
