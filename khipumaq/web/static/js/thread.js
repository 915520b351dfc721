// A thread of a session, fetched page by page and cut into beats: the things that happen in turn.

import { ask } from "./api.js";

/** Yields `{episodes: [{episode, beats}], notices}` for each page. */
export async function* threadPages(sessionId, agentId, signal) {
  let turn = null;
  for (let offset = 0; offset !== null;) {
    const page = await ask("thread", { id: sessionId, agent: agentId, offset }, signal);
    const episodes = page.episodes.map((episode) => {
      const isAsked = episode.turn !== turn && episode.user_message;
      turn = episode.turn;
      return { episode, beats: beatsOf(episode, isAsked) };
    });
    if (page.agents.length)
      episodes.push({ beats: page.agents.map((agent) => ({ kind: "agent", agent })) });
    yield { episodes, notices: page.notices };
    offset = page.next_offset;
  }
}

function beatsOf(episode, isAsked) {
  const beats = [
    isAsked && { kind: "prompt" },
    episode.reasoning && { kind: "reasoning" },
    ...episode.steps.map((step) => ({ kind: "step", step })),
    episode.response && { kind: "reply" },
  ].filter(Boolean);
  // A subagent stands after the call that sent it out, where that can be told.
  const call = beats.findLastIndex(({ step }) => /^(?:task|agent|spawn_agent)$/i.test(step?.tool));
  const at = call >= 0 ? call + 1 : beats.length - Boolean(episode.response);
  beats.splice(at, 0, ...episode.agents.map((agent) => ({ kind: "agent", agent })));
  return beats.map((beat) => ({ ...beat, episode }));
}
