// A session played back, one beat at a time.

import { ask } from "../api.js";
import { attacher } from "../attachments.js";
import { beside } from "../beside.js";
import { beatElement, newReading } from "../conversation.js";
import { add, button, debounced, fill, h, prefersStillness } from "../dom.js";
import { number } from "../format.js";
import { onKeys } from "../keys.js";
import { titleOf } from "../labels.js";
import { record } from "../record.js";
import { onLeaving, param, prepareToLeave, setParams } from "../router.js";
import { sessionHead, sessionTabs } from "../session-head.js";
import { empty, waiting } from "../states.js";
import { threadPages } from "../thread.js";

const SPEEDS = [1, 2, 4, 8];
// So many beats stay on the screen above the current one.
const TRAIL = 24;
const MARK_SLOTS = 200;

export async function replay({ root, signal, entitle }, id) {
  const [session] = await Promise.all([ask("session", { id }, signal), record(signal)]);
  entitle(`Replay: ${titleOf(session)}`);
  const content = h("div", {}, waiting("Reading…"));
  const side = beside(session, signal);
  const tabs = sessionTabs(session, "Replay", () => {
    prepareToLeave();
    return param("at");
  });
  add(root, sessionHead(session, tabs), h("div.columns", {}, content, side.element));
  const beats = [];
  for await (const page of threadPages(session.session_id, "", signal)) {
    for (const episode of page.episodes) beats.push(...episode.beats);
  }
  if (!beats.length)
    return fill(content, empty("Nothing to play", "This session has no prompt, step or reply."));
  const reading = newReading(session, signal, attacher(session.session_id, signal));
  player(content, beats, reading, side.predictAt);
}

function player(content, beats, reading, onEpisode) {
  const last = beats.length - 1;
  const screen = h("div.screen.thread", { tabindex: 0, role: "region", "aria-label": "Replay" });
  const shown = new Map();
  const counter = h("span.counter");
  const toggle = button("Play", () => play(!timer), { class: "primary" });
  const oninput = () => stepTo(scrubber.valueAsNumber - 1);
  const scrubber = h("input", {
    type: "range",
    min: 1,
    max: beats.length,
    "aria-label": "Position",
    oninput,
  });
  const speeds = SPEEDS.map((each) => button(`${each}×`, () => setSpeed(each)));
  let [at, speed, timer] = [0, 1, 0];

  const keep = () => setParams({ at: at ? beats[at].id : "" });
  onLeaving(reading.signal, keep);
  const settle = debounced(350, reading.signal, () => {
    keep();
    onEpisode(beats[at].episode?.key);
  });

  function built(beat, isCurrent) {
    const element = beatElement(beat, reading, isCurrent && beat.kind !== "agent");
    if (beat.kind === "prompt")
      reading.onArticle(element, [{ ...beat, element }]).then(scrollToCurrent);
    return element;
  }

  /** A beat that is taller than the screen is shown from its start. */
  function scrollToCurrent() {
    screen.scrollTop = Math.min(shown.get(at).offsetTop - 16, screen.scrollHeight);
  }

  function show(index) {
    shown.get(at)?.classList.remove("current");
    shown.get(at)?.removeAttribute("open");
    at = Math.max(0, Math.min(last, index));
    const first = Math.max(0, at - TRAIL);
    for (const [each, element] of shown) {
      if (each >= first && each < at) continue;
      element.remove();
      shown.delete(each);
    }
    for (let each = at, next = null; each >= first; next = shown.get(each--)) {
      if (shown.has(each)) continue;
      shown.set(each, screen.insertBefore(built(beats[each], each === at), next));
    }
    shown.get(at).classList.add("current");
    scrollToCurrent();
    scrubber.value = at + 1;
    scrubber.style.setProperty("--part", last ? at / last : 1);
    counter.textContent = scrubber.ariaValueText = `${number(at + 1)} of ${number(beats.length)}`;
    settle();
  }

  function play(isOn) {
    clearTimeout(timer);
    if (isOn && at === last) show(0);
    const advance = () => {
      show(at + 1);
      play(at < last);
    };
    timer = isOn ? setTimeout(advance, duration(beats[at]) / speed) : 0;
    toggle.textContent = isOn ? "Pause" : "Play";
  }

  function stepTo(index) {
    play(false);
    show(index);
  }

  function setSpeed(wanted) {
    speed = wanted;
    speeds.forEach((each, n) => (each.ariaPressed = SPEEDS[n] === speed));
    screen.style.setProperty("--speed", speed);
    setParams({ speed: speed > 1 ? speed : "" });
    if (timer) play(true);
  }

  const controls = h(
    "div.transport",
    {},
    h("div.scrubber", {}, marks(beats), scrubber),
    toggle,
    button("← Step", () => stepTo(at - 1), { "aria-label": "Step back" }),
    button("Step →", () => stepTo(at + 1), { "aria-label": "Step forward" }),
    counter,
    h("div.switch", { role: "group", "aria-label": "Speed" }, speeds),
  );
  fill(content, h("div.panel.player", {}, screen, controls));
  onKeys(reading.signal, {
    " ": () => play(!timer),
    ArrowLeft: () => stepTo(at - 1),
    ArrowRight: () => stepTo(at + 1),
    ...Object.fromEntries(SPEEDS.map((each) => [each, () => setSpeed(each)])),
  });
  reading.signal.addEventListener("abort", () => clearTimeout(timer));
  setSpeed(SPEEDS.find((each) => each === Number(param("speed"))) ?? 1);
  show(beats.findIndex((beat) => beat.id === param("at")));
  play(!param("at") && last > 0 && !prefersStillness());
}

/** Milliseconds at single speed: about the time that it takes to take the beat in. */
function duration({ kind, episode, step }) {
  const text = { prompt: episode?.user_message, reply: episode?.response }[kind];
  if (text) return Math.min(6000, 1200 + 12 * text.length);
  return step?.failed || step?.edit ? 2400 : 1400;
}

/** Ticks over the scrubber for prompts and failures. */
function marks(beats) {
  const slots = new Map();
  beats.forEach(({ kind, step }, index) => {
    const slot = Math.round((index / Math.max(1, beats.length - 1)) * MARK_SLOTS);
    if (step?.failed) slots.set(slot, "failed");
    else if (kind === "prompt" && !slots.has(slot)) slots.set(slot, "asked");
  });
  const ticks = [...slots].map(([slot, name]) => h(`i.${name}`, { "--part": slot / MARK_SLOTS }));
  return h("div.marks", { "aria-hidden": "true" }, ticks);
}
