// The keyboard.

const isTyping = (target) => target.matches?.("input, select, textarea");

/** Single keys for a whole view. Fields, dialogs and the browser's own shortcuts keep theirs. */
export function onKeys(signal, actions) {
  const pressed = (event) => {
    const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented;
    if (isTaken || isTyping(event.target) || document.querySelector("dialog[open]")) return;
    if (event.key === " " && event.target.matches?.("button, summary")) return;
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
