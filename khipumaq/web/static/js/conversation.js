// A thread as the conversation that it was, with each subagent's folded inside.

import { copyButton } from "./copy.js";
import { add, fold, h, redrawn } from "./dom.js";
import { clientName, clock, counted, day, oneLine } from "./format.js";
import { timeTag } from "./labels.js";
import { TYPED_LENGTH, prose, typed } from "./prose.js";
import { failure, notices, quiet } from "./states.js";
import { stepFold } from "./steps.js";
import { namesOf, threadPages } from "./thread.js";
import { episodeUrl } from "./urls.js";

// So many episodes are built at once, and laid out only when they come near the screen.
const STRETCH = 20;

/** What the threads of one session share. `onArticle` is told of each episode's element and beats. */
export function newReading(session, signal, onArticle = () => {}) {
  // The beats by their names, and for each subagent that was unfolded the promise of its thread.
  return { session, signal, onArticle, beats: new Map(), threads: new Map() };
}

export async function fillThread(element, reading, agentId) {
  const told = new Set(reading.session.notices);
  for await (const page of threadPages(reading.session.session_id, agentId, reading.signal)) {
    add(element, notices(page.notices.filter((text) => !told.has(text) && told.add(text))));
    for (let start = 0; start < page.episodes.length; start += STRETCH) {
      const some = page.episodes.slice(start, start + STRETCH);
      const height = guessedHeight(some.flatMap((each) => each.beats));
      element.append(
        h(
          "div.stretch",
          { "--height": height },
          some.map((each) => article(each, reading)),
        ),
      );
      await giveWay();
      reading.signal.throwIfAborted();
    }
  }
}

function article({ episode, beats }, reading) {
  beats.forEach((beat, place) => {
    beat.element = beatElement(beat, reading, false);
    beat.element.dataset.place = beat.id;
    for (const name of namesOf(beat, place)) reading.beats.set(name, beat);
  });
  const element = h(
    "article.episode",
    { "data-key": episode?.key },
    beats.map((beat) => beat.element),
  );
  reading.onArticle(element, beats);
  return element;
}

export function beatElement(beat, reading, open) {
  const { episode } = beat;
  switch (beat.kind) {
    case "prompt": {
      const name = episode.subagent ? "Brief" : episode.person || "Prompt";
      return h(
        "div.beat.prompt",
        { tabindex: -1 },
        // An episode has the time of its reply, so only the day is the prompt's too.
        byline(name, episode, day, null, copyButton("the prompt", episode.user_message)),
        typed(episode.user_message),
        episode.is_outline && !episode.response && quiet("Only the prompt is on record."),
      );
    }
    case "reply": {
      const name = episode.subagent ? "Subagent" : clientName(episode.client);
      return h(
        "div.beat.reply",
        { tabindex: -1 },
        byline(name, episode, clock, episode.model, copyButton("the reply", episode.response)),
        prose(episode, "response"),
      );
    }
    case "reasoning": {
      const summary = [
        h("span.verb", {}, "Think"),
        h("span.subject.words", {}, oneLine(episode.reasoning)),
      ];
      const body = () => h("div.body", { tabindex: -1 }, prose(episode, "reasoning"));
      return fold("details.step", summary, body, open);
    }
    case "step":
      return stepFold(beat.step, reading.session, open);
    case "agent":
      return agentFold(beat.agent, reading, open);
  }
}

function byline(name, episode, format, model, copy) {
  const link = h("a", { href: episodeUrl(episode.key) }, timeTag(episode.ts, format));
  return h("div.byline", {}, h("b", {}, name), model && h("span", {}, model), link, copy);
}

function agentFold(agent, reading, open) {
  const summary = [
    h("span.verb.agent", {}, "Subagent"),
    h("span.subject.words", {}, agent.brief || agent.agent_id),
    h("span.counts", {}, counted(agent.episodes, "episode")),
  ];
  const inner = h("div.thread");
  const load = () => {
    inner.replaceChildren();
    const filling = fillThread(inner, reading, agent.agent_id).then(
      () => redrawn(inner),
      (error) => reading.signal.aborted || inner.append(failure(error, load)),
    );
    reading.threads.set(agent.agent_id, filling);
    return inner;
  };
  return fold("details.step.subagent", summary, load, open);
}

/** For the scroll bar, until the beats have been on screen. */
function guessedHeight(beats) {
  const length = ({ kind, episode }) =>
    ({
      prompt: Math.min(TYPED_LENGTH, episode?.user_message.length),
      reply: episode?.response.length,
    })[kind];
  const heights = beats.map((beat) => (length(beat) ? 70 + length(beat) / 3 : 30));
  return `${Math.round(heights.reduce((sum, height) => sum + height, 0))}px`;
}

/** Unlike a timer, a message is not held back while the tab is hidden. */
function giveWay() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => (port1.onmessage = resolve));
}
