// The start of a long list, and the way on. How far it has been opened is kept in the address.

import { add, button } from "./dom.js";
import { number } from "./format.js";
import { param, setParams } from "./router.js";

const MOST_AT_ONCE = 200;

/** Adds `draw(item)` to `list` for the first `least` items, and returns the button for more. */
export function some(list, items, draw, { name, least }) {
  let shown = 0;
  const next = () => Math.min(items.length, shown + Math.min(MOST_AT_ONCE, 3 * shown));
  const showUpTo = (count) => {
    const rows = items.slice(shown, count).map((item) => draw(item));
    shown += rows.length;
    add(list, rows);
    more.textContent = `Show ${number(next() - shown)} more of ${number(items.length)}`;
    more.hidden = shown === items.length;
    return rows;
  };
  const onward = () => {
    const [first] = showUpTo(next());
    setParams({ [name]: shown });
    (first.querySelector("summary, button") ?? first).focus();
  };
  const more = button("", onward, { class: "more" });
  showUpTo(Math.max(least, parseInt(param(name), 10) || 0));
  return more;
}
