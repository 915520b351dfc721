// The tokens that some sessions took, and the choice of which of them a chart shows.

import { ask } from "./api.js";
import { MEASURES } from "./charts.js";
import { h } from "./dom.js";
import { param, setParams } from "./router.js";

export const NONE_REPORTED = "Only what a client wrote in its transcripts is counted.";

/** With the days of the reader's time zone. */
export function askUsage(criteria, signal) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return ask("usage", { ...criteria, zone }, signal);
}

const measure = () => (MEASURES.has(param("measure")) ? param("measure") : "");
export const measuredFields = () => MEASURES.get(measure())[1];

export function measureChoice(onChange) {
  const options = [...MEASURES].map(([value, [title]]) =>
    Object.assign(h("option", {}, title), { value }),
  );
  const onchange = () => {
    setParams({ measure: select.value });
    onChange();
  };
  const select = h("select", { "aria-label": "What the charts show", onchange }, options);
  select.value = measure();
  return select;
}
