// A session to read: from its start, at one of its episodes, or at a hit's passage.

import { ask } from "../api.js";
import { attacher } from "../attachments.js";
import { beside } from "../beside.js";
import { download } from "../copy.js";
import { add, button, fill, h, unfold } from "../dom.js";
import { finder } from "../finder.js";
import { counted } from "../format.js";
import { onKeys } from "../keys.js";
import { facts, titleOf } from "../labels.js";
import { paint } from "../marks.js";
import { outline } from "../outline.js";
import { passageLayers } from "../passage.js";
import { watchReader } from "../place.js";
import { Reader, focus } from "../reader.js";
import { record } from "../record.js";
import { param, params } from "../router.js";
import { sessionHead, sessionTabs } from "../session-head.js";
import { quiet, waiting } from "../states.js";
import { beatId } from "../thread.js";

// Of the episode that a link leads to, up to so many steps are unfolded.
const FEW_STEPS = 4;

const isPrompt = ({ kind }) => kind === "prompt";
const isFailure = ({ step }) => step?.failed;

export async function episode(page, key) {
  const passage = ["in", "step", "start", "end"].map((name) => [name, param(name)]);
  const landing = await ask("landing", { key, ...Object.fromEntries(passage) }, page.signal);
  await session(page, landing.session_id, landing);
}

export async function session({ root, signal, entitle, isReturn }, id, landing = null) {
  const [found] = await Promise.all([ask("session", { id }, signal), record(signal)]);
  entitle(titleOf(found));
  const reader = new Reader(found, signal, attacher(found.session_id, signal));
  const find = finder(reader, found.session_id, signal);
  const jumps = h("div.jumps");
  // From the very start, the replay plays by itself.
  const tabs = sessionTabs(
    found,
    "Read",
    () => reader.here && reader.beats[reader.placeOf(reader.here) || -1]?.id,
  );
  const tally = h("div.tally", {}, waiting("Reading…"));
  const side = beside(found, signal, landing?.key).element;
  const column = h(
    "div",
    {},
    h("div.toolbar", {}, find.element, jumps, tabs),
    tally,
    reader.element,
  );
  add(root, sessionHead(found), h("div.columns.reading", {}, column, side));

  const jump = (test, step) => () => {
    const last =
      test === isFailure && (step > 0 ? reader.beats.find(test) : reader.beats.findLast(test));
    const beat = reader.nearest(test, step) ?? last;
    if (!beat) return;
    unfold(beat.element);
    reader.show(beat);
  };
  const [nextFailure, nextPrompt] = [jump(isFailure, 1), jump(isPrompt, 1)];
  onKeys(signal, { f: nextFailure, F: jump(isFailure, -1), j: nextPrompt, k: jump(isPrompt, -1) });

  const hasMoved = watchReader();
  const arriving = reader.reopen().then(() => arrive(reader, landing, isReturn));
  const showing = arriving.then((show) => isReturn || hasMoved() || show?.());
  await Promise.all([reader.loaded, showing]);
  // The page may have been too short to scroll that far when the beat came.
  if (!isReturn && !hasMoved()) (await arriving)?.();
  find.resume(!isReturn && !landing);

  const count = (test) => reader.beats.filter(test).length;
  const key = (label, letter, act) =>
    button([label, h("kbd", {}, letter)], act, { class: "plain" });
  add(
    jumps,
    count(isFailure) > 0 && key("Next failure", "F", nextFailure),
    count(isPrompt) > 1 && key("Next prompt", "J", nextPrompt),
  );
  const amounts = {
    prompt: count(isPrompt),
    step: count(({ step }) => step),
    subagent: count(({ agent }) => agent),
    failure: count(isFailure),
  };
  const told = Object.entries(amounts).map(([noun, amount]) => amount > 0 && counted(amount, noun));
  const save = () =>
    saveMarkdown(found.session_id).catch((error) => add(tally, quiet(error.message)));
  fill(tally, facts(...told), button("Save as Markdown", save, { class: "plain" }));
  side.prepend(outline(reader, signal) ?? "");
}

/** Unfolds and marks what the address names. Gives the function that scrolls to it. */
async function arrive(reader, landing, isReturn) {
  if (!landing) {
    const beat = param("at") && (await reader.reach(param("at")));
    return beat ? () => reader.show(beat) : null;
  }
  const { beat: named } = landing;
  const beat = await reader.reach(beatId(named), named.agent_id);
  if (!beat) return null;
  const article = beat.element.closest("article");
  article.classList.add("target");
  if (named.part) {
    if (!isReturn) await reader.open(beat);
    paint(beat.element, (text) => passageLayers(text, landing, params("mark")));
    return () => {
      focus(beat.element);
      reader.showMark(beat);
    };
  }
  const steps = [...article.children]
    .map((each) => reader.get(each.dataset.place))
    .filter((each) => each?.step);
  for (const each of isReturn ? [] : steps)
    if (isFailure(each) || steps.length <= FEW_STEPS) unfold(each.element);
  return () => reader.show(beat);
}

async function saveMarkdown(id) {
  const { markdown } = await ask("markdown", { id });
  download(new Blob([markdown], { type: "text/markdown" }), `session-${id.slice(0, 13)}.md`);
}
