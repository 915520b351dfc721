// A session's thread while it is read: its beats by name, which are open, and where the reader is.

import { fillThread, newReading } from "./conversation.js";
import { h, unfold } from "./dom.js";
import { remember, remembered } from "./memory.js";
import { align, isInView, topLine, topmost } from "./place.js";
import { onLeaving } from "./router.js";
import { showRest } from "./shortened.js";
import { agentBeatId, namesOf } from "./thread.js";

export class Reader {
  element = h("div.thread");
  /** The main conversation's beats so far, in order. */
  beats = [];
  #reading;
  #arrivals = new Map();
  #chosen = null;

  constructor(session, signal, onArticle) {
    this.#reading = newReading(session, signal, (article, beats) => {
      if (!beats[0]?.agentId) this.beats.push(...beats);
      for (const id of beats.flatMap(namesOf)) this.#arrivals.get(id)?.();
      onArticle(article, beats);
    });
    this.element.addEventListener("focusin", ({ target }) => this.choose(target));
    this.loaded = fillThread(this.element, this.#reading, "");
  }

  /** The beat of this name, if it has been built. */
  get(id) {
    return this.#reading.beats.get(id);
  }

  /** The beat, once it has arrived, with its subagent unfolded. Undefined if there is none. */
  async reach(id, agentId) {
    if (agentId) {
      const agent = await this.reach(agentBeatId(agentId));
      if (agent) unfold(agent.element);
      await this.#reading.threads.get(agentId);
    } else if (!this.get(id)) {
      const earlier = this.#arrivals.get(id);
      const arrival = new Promise((resolve) => this.#arrivals.set(id, () => resolve(earlier?.())));
      await Promise.race([arrival, this.loaded]);
    }
    return this.get(id);
  }

  /** Unfolds a beat, with all of its text unless told otherwise. */
  async open(beat, isWhole = true) {
    unfold(beat.element);
    if (beat.kind === "agent") await this.#reading.threads.get(beat.agent.agent_id);
    else if (isWhole) await showRest(beat.element);
  }

  /** Opens what was open when this tab last left the session, and remembers that from now on. */
  async reopen() {
    const { session, signal } = this.#reading;
    const opened = remembered("opened", session.session_id) ?? [];
    await Promise.all(opened.map((each) => this.#restore(each)));
    const keep = () => remember("opened", session.session_id, this.#opened());
    onLeaving(signal, keep);
    signal.addEventListener("abort", keep);
  }

  #opened() {
    return [...this.element.querySelectorAll("[data-place]:is([open], .whole)")]
      .filter((element) => !element.closest("details:not([open])"))
      .map((element) => ({
        id: element.dataset.place,
        agentId: this.get(element.dataset.place).agentId,
        isWhole: element.matches(".whole"),
        scrolls: boxesOf(element).map((box) => box.scrollTop),
      }));
  }

  async #restore({ id, agentId, isWhole, scrolls }) {
    const beat = await this.reach(id, agentId);
    if (!beat) return;
    await this.open(beat, isWhole);
    boxesOf(beat.element).forEach((box, n) => scrolls[n] && box.scrollTo(0, scrolls[n]));
  }

  choose(element) {
    this.#chosen = this.get(element.closest("[data-place]")?.dataset.place);
  }

  /** Scrolls to a beat and gives it the focus. */
  show({ element }) {
    focus(element);
    align(() => element.scrollIntoView());
  }

  /** Scrolls to a beat's current mark, also within a box of code. */
  showMark({ element }) {
    this.choose(element);
    const mark = () => element.querySelector("mark.current") ?? element.querySelector(".passage");
    align(() => (mark() ? mark().scrollIntoView({ block: "center" }) : element.scrollIntoView()));
  }

  /** The beat that was last chosen while it is on the screen, and else the first that is. */
  get here() {
    if (this.#chosen && isInView(this.#chosen.element)) return this.#chosen;
    return this.get(topmost(this.element)?.dataset.place) ?? this.beats.at(-1);
  }

  /** The place of a beat in the main conversation. That of a subagent's is the subagent's. */
  placeOf({ id, agentId }) {
    return this.get(agentId ? agentBeatId(agentId) : id)?.number;
  }

  /** The nearest of the main conversation's beats that passes the test, forwards (1) or back (-1). */
  nearest(test, step) {
    const { here } = this;
    if (!here) return undefined;
    const offset = here.element.getBoundingClientRect().top - topLine();
    // One that was only scrolled to has not been gone to, unless it stands where it would be put.
    const isAhead = here !== this.#chosen && !here.agentId && offset * step > 2;
    const from = this.placeOf(here) + (isAhead ? 0 : step);
    return step > 0
      ? this.beats.slice(from).find(test)
      : this.beats.slice(0, from + 1).findLast(test);
  }
}

const boxesOf = (beatElement) => [...beatElement.querySelectorAll(":scope > .body > .code")];

/** Within a step it goes to the body, so that Space scrolls on and does not fold it. */
export function focus(beatElement) {
  const inner = beatElement.querySelector(beatElement.open ? ":scope > .body" : ":scope > summary");
  (beatElement.matches("details") ? (inner ?? beatElement.firstChild) : beatElement).focus({
    preventScroll: true,
  });
}
