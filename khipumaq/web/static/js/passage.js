// Finds a hit's passage in the text as it is drawn, which lacks Markdown's marks and a diff's signs.

import { stretchesOf } from "./marks.js";

const WORD = /[\p{L}\p{N}]+/gu;
const MOST_MARKS = 400;

/** The layers for `paint`: the passage, and the words, of which the most telling is `.current`. */
export function passageLayers(text, { passage, share }, words) {
  const [start, end] = locate(text, passage, share);
  const distance = ([from, to]) => Math.max(0, start - from, to - end);
  const nearest = matches(text, words)
    .sort((a, b) => distance(a) - distance(b) || b[1] - b[0] - (a[1] - a[0]))
    .slice(0, MOST_MARKS)
    .map((stretch, rank) => [...stretch, rank ? "mark" : "mark.current"]);
  return [end ? [[start, end, "span.passage"]] : [], nearest.sort((a, b) => a[0] - b[0])];
}

function matches(text, words) {
  const forms = words
    .map((each) => each.match(WORD)?.join("[^\\p{L}\\p{N}]+"))
    .filter(Boolean)
    .sort((one, other) => other.length - one.length)
    // Scripts without spaces have no edges to their words.
    .map((form) =>
      form.replace(/^(?=[a-z\d])/i, "(?<![a-z\\d])").replace(/(?<=[a-z\d])$/i, "(?![a-z\\d])"),
    );
  return forms.length ? stretchesOf(new RegExp(forms.join("|"), "giu"), text) : [];
}

/** The stretch that has most of the passage's pairs of words; of several, the nearest to `share`. */
function locate(text, passage, share) {
  const [own, places] = [passage.match(WORD) ?? [], stretchesOf(WORD, text)];
  const reach = own.length > 1 ? 1 : 0;
  const pairsOf = (words) => words.slice(reach).map((word, n) => `${words[n]} ${word}`);
  const [wanted, pairs] = [pairsOf(own), pairsOf(text.match(WORD) ?? [])];
  const lacking = new Map();
  for (const pair of wanted) lacking.set(pair, (lacking.get(pair) ?? 0) + 1);
  let [held, best, bestScore] = [0, -1, 0];
  pairs.forEach((pair, last) => {
    if (lacking.has(pair)) held += lacking.set(pair, lacking.get(pair) - 1).get(pair) >= 0;
    const left = pairs[last - wanted.length];
    if (lacking.has(left)) held -= lacking.set(left, lacking.get(left) + 1).get(left) > 0;
    const score = held - Math.abs((last - wanted.length + 1) / pairs.length - share) / 1000;
    if (held && score > bestScore) [best, bestScore] = [last, score];
  });
  if (best < 0) return [0, 0];
  let first = Math.max(0, best - wanted.length + 1);
  while (!lacking.has(pairs[first])) first++;
  while (!lacking.has(pairs[best])) best--;
  return [places[first][0], places[best + reach][1]];
}
