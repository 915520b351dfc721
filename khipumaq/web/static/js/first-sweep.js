// Keeps a page that was opened on an empty store up with the first sweep.

import { Refusal } from "./api.js";
import { refreshRecord } from "./record.js";
import { go } from "./router.js";

const MILLISECONDS = 2500;

export async function awaitFirstSweep() {
  let [shown, isInUse] = [0, false];
  // Once there is something to read, the view is not drawn anew under the reader's hands.
  for (const name of ["keydown", "pointerdown", "wheel"])
    addEventListener(name, () => (isInUse = shown > 0), { passive: true });
  while (!isInUse) {
    await new Promise((done) => setTimeout(done, MILLISECONDS));
    try {
      const { episodes, last_sweep } = await refreshRecord();
      if (episodes !== shown && !isInUse) go(location.pathname + location.search);
      shown = episodes;
      if (episodes && last_sweep) return;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
}
