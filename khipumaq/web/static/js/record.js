// What the store holds as a whole, which most views need: its projects, machines and counts.

import { ask } from "./api.js";

const FRESH_FOR = 60_000;
// Far enough apart to be told from each other. The largest projects get them.
const HUES = [25, 65, 105, 150, 195, 245, 295, 345];
const hues = new Map();

const emptiness = Promise.withResolvers();
/** Settles if a view is ever told that the store is empty. */
export const foundEmpty = emptiness.promise;

let known, askedAt;

export async function record(signal) {
  // An outage, or a backlog, may be over at any moment.
  const isPassing = known?.fleet?.failure || known?.fleet?.backlog;
  const mayStand = known?.episodes && !isPassing && Date.now() - askedAt < FRESH_FOR;
  return mayStand ? known : refreshRecord(signal);
}

export async function refreshRecord(signal) {
  known = await ask("overview", {}, signal);
  if (!known.episodes) emptiness.resolve();
  askedAt = Date.now();
  const largest = known.projects.slice(0, HUES.length).map((each) => each.project);
  largest.sort().forEach(hueOf);
  document.getElementById("demo").hidden = !known.is_demo;
  return known;
}

export const hasSeveralPeople = () => known?.people.length > 1;

/** By its name and not its rank, so that a project keeps its colour as it grows. */
export function hueOf(project) {
  if (!hues.has(project)) {
    const hash = [...project].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 7);
    const taken = new Set(hues.size < HUES.length ? hues.values() : HUES);
    const choices = HUES.map((_, n) => HUES[(hash + n) % HUES.length]);
    hues.set(project, choices.find((hue) => !taken.has(hue)) ?? (hash * 137) % 360);
  }
  return hues.get(project);
}
