// A thread as the conversation that it was, with each subagent's folded inside.

import { add, fold, h } from "./dom.js";
import { clientName, clock, counted, day, oneLine } from "./format.js";
import { timeTag } from "./labels.js";
import { prose } from "./prose.js";
import { failure, notices, quiet } from "./states.js";
import { stepFold } from "./steps.js";
import { threadPages } from "./thread.js";
import { episodeUrl } from "./urls.js";

// Of the episode that a link leads to, up to so many steps are unfolded.
const FEW_STEPS = 4;
// So many episodes are built at once, and laid out only when they come near the screen.
const STRETCH = 20;

/**
 * `reading` is `{session, signal, target, onTarget}`, where `target` is an episode to show.
 * `onBeats` is told of each episode's beats and their elements.
 */
export async function fillThread(element, reading, agentId, onBeats = () => {}) {
  const told = new Set(reading.session.notices);
  for await (const page of threadPages(reading.session.session_id, agentId, reading.signal)) {
    add(element, notices(page.notices.filter((text) => !told.has(text) && told.add(text))));
    for (let start = 0; start < page.episodes.length; start += STRETCH) {
      const some = page.episodes.slice(start, start + STRETCH);
      const articles = some.map((each) => article(each, reading, onBeats));
      const height = guessedHeight(some.flatMap((each) => each.beats));
      element.append(h("div.stretch", { "--height": height }, articles));
      const target = articles.find((each) => each.classList.contains("target"));
      if (target) reading.onTarget(target);
      await giveWay();
      reading.signal.throwIfAborted();
    }
  }
}

function article({ episode, beats }, reading, onBeats) {
  const isTarget = Boolean(episode) && episode.key === reading.target?.key;
  const isOpen = ({ step }) =>
    isTarget && step && (step.failed || episode.steps.length <= FEW_STEPS);
  const parts = beats.map((beat) => beatElement(beat, reading, isOpen(beat)));
  onBeats(beats, parts);
  const about = { class: isTarget && "target", "data-key": episode?.key };
  return h("article.episode", about, parts);
}

export function beatElement(beat, reading, open) {
  const { episode } = beat;
  switch (beat.kind) {
    case "prompt":
      return h(
        "div.beat.prompt",
        {},
        // An episode has the time of its reply, so only the day is the prompt's too.
        byline(episode.subagent ? "Brief" : episode.person || "Prompt", episode, day),
        prose(episode, "user_message"),
        episode.is_outline && !episode.response && quiet("Only the prompt is on record."),
      );
    case "reply":
      return h(
        "div.beat.reply",
        {},
        byline(
          episode.subagent ? "Subagent" : clientName(episode.client),
          episode,
          clock,
          episode.model,
        ),
        prose(episode, "response"),
      );
    case "reasoning": {
      const summary = [
        h("span.verb", {}, "Think"),
        h("span.subject.words", {}, oneLine(episode.reasoning)),
      ];
      const body = () => h("div.body", {}, prose(episode, "reasoning"));
      return fold("details.step", summary, body, open);
    }
    case "step":
      return stepFold(beat.step, reading.session, open);
    case "agent":
      return agentFold(beat.agent, reading, open);
  }
}

function byline(name, episode, format, model) {
  const link = h("a", { href: episodeUrl(episode.key) }, timeTag(episode.ts, format));
  return h("div.byline", {}, h("b", {}, name), model && h("span", {}, model), link);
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
    fillThread(inner, reading, agent.agent_id).catch((error) => {
      if (!reading.signal.aborted) inner.append(failure(error, load));
    });
    return inner;
  };
  return fold(
    "details.step.subagent",
    summary,
    load,
    open || agent.agent_id === reading.target?.agent_id,
  );
}

/** For the scroll bar, until the beats have been on screen. */
function guessedHeight(beats) {
  const length = ({ kind, episode }) =>
    ({ prompt: Math.min(2500, episode?.user_message.length), reply: episode?.response.length })[
      kind
    ];
  const heights = beats.map((beat) => (length(beat) ? 70 + length(beat) / 3 : 30));
  return `${Math.round(heights.reduce((sum, height) => sum + height, 0))}px`;
}

/** Unlike a timer, a message is not held back while the tab is hidden. */
function giveWay() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => (port1.onmessage = resolve));
}
