// A thread of a session, fetched page by page and cut into beats: the things that happen in turn.

import { ask } from "./api.js";

/** A beat's name, which holds while its session grows. With no `part`, the episode's first beat. */
export const beatId = ({ episode, part }) => `${episode}.${part}`;
export const agentBeatId = (agentId) => `agent.${agentId}`;
export const namesOf = ({ id, episode }, place) =>
  episode && !place ? [id, beatId({ episode: episode.name, part: "" })] : [id];

/** Yields `{episodes: [{episode, beats}], notices}` for each page. */
export async function* threadPages(sessionId, agentId, signal) {
  let [turn, count] = [null, 0];
  for (let offset = 0; offset !== null;) {
    const page = await ask("thread", { id: sessionId, agent: agentId, offset }, signal);
    const episodes = page.episodes.map((episode) => {
      const isAsked = episode.turn !== turn && episode.user_message;
      turn = episode.turn;
      return { episode, beats: beatsOf(episode, isAsked) };
    });
    if (page.agents.length) episodes.push({ beats: page.agents.map(agentBeat) });
    for (const beat of episodes.flatMap(({ beats }) => beats))
      Object.assign(beat, { agentId, number: count++ });
    yield { episodes, notices: page.notices };
    offset = page.next_offset;
  }
}

const agentBeat = (agent) => ({ kind: "agent", id: agentBeatId(agent.agent_id), agent });

function beatsOf(episode, isAsked) {
  const beat = (kind, part = kind) => ({ kind, id: beatId({ episode: episode.name, part }) });
  const beats = [
    isAsked && beat("prompt"),
    episode.reasoning && beat("reasoning"),
    ...episode.steps.map((step, n) => ({ ...beat("step", n + 1), step })),
    episode.response && beat("reply"),
  ].filter(Boolean);
  // A subagent stands after the call that sent it out, where that can be told.
  const call = beats.findLastIndex(({ step }) => /^(?:task|agent|spawn_agent)$/i.test(step?.tool));
  const at = call >= 0 ? call + 1 : beats.length - Boolean(episode.response);
  beats.splice(at, 0, ...episode.agents.map(agentBeat));
  return beats.map((each) => ({ ...each, episode }));
}
