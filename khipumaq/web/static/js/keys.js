// The keyboard.

import { noteClicked, wasClicked } from "./pointer.js";

const PRESSES = [" ", "Enter"];
const PRESSABLE = "button, summary, select, input";
const SLIDES = /^(?:Arrow|Page|Home$|End$)/;

/** Whether the key is the focused control's. Space and Enter are not, if it was only clicked. */
function isControls({ key, target }) {
  if (target.matches("input[type=range]")) return SLIDES.test(key);
  if (target.matches("textarea, input:not([type=date])")) return true;
  if (PRESSES.includes(key))
    return target.matches(key === " " ? PRESSABLE : `a, ${PRESSABLE}`) && !wasClicked(target);
  if (!target.matches("select, input")) return false;
  // The reader has taken to the keyboard in it.
  noteClicked(null);
  return true;
}

/** Single keys for a whole view. Fields, dialogs and the browser's own shortcuts keep theirs. */
export function onKeys(signal, actions) {
  const pressed = (event) => {
    const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented;
    if (isTaken || isControls(event) || document.querySelector("dialog[open]")) return;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  };
  addEventListener("keydown", pressed, { signal });
}

/** Up and down move among the container's elements that match the selector. */
export function arrowsMove(container, selector) {
  container.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.altKey || !event.target.matches(selector)) return;
    const stops = [...container.querySelectorAll(selector)];
    stops[stops.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
  return container;
}
