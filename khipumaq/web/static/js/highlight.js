// Colours for code. The text is shown at once, and the server's colours follow.

import { ask } from "./api.js";
import { fill, h, redrawn } from "./dom.js";

// In characters. Longer code stays plain, since it goes to the server in an address.
const LONGEST = 20_000;

/** An element for each piece of one program. `language` is its name, or a file's path. */
export function highlighted(pieces, language) {
  const elements = pieces.map((piece) => h("span", {}, piece));
  // An empty value would be left out of the address.
  const code = pieces.map((piece) => `${piece} `.toWellFormed());
  const colour = (answer) => {
    answer.pieces.forEach((runs, n) => {
      runs.at(-1)[1] = runs.at(-1)[1].slice(0, -1);
      fill(
        elements[n],
        runs.map(([kind, text]) => (kind ? h(`span.${kind}`, {}, text) : text)),
      );
    });
    redrawn(elements[0]);
  };
  // Without its colours, the code can still be read.
  if (language && pieces.length && code.join("&code=").length <= LONGEST)
    ask("colours", { code, language }).then(colour, () => {});
  return elements;
}
