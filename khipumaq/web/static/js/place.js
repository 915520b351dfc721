// Where the reader is in a view: by what is on the screen, since what is above it may change.

import { noteClicked, wasClicked } from "./pointer.js";

// What can be recognised the next time. `data-place` names it, where no link does.
const LANDMARKS = "[data-place], a.row";
const CONTROLS = "a[href], button, input, select, textarea, summary, [tabindex]";
// What is near the screen takes its true height only over the next few frames.
const SETTLING_FRAMES = 4;

let moves = 0;
for (const name of ["keydown", "pointerdown", "wheel"])
  addEventListener(name, () => moves++, { capture: true, passive: true });

/** A function that tells whether the reader has done something since now. */
export function watchReader() {
  const before = moves;
  return () => moves !== before;
}

/** The height from which the page is not covered by its bars. */
export const topLine = () =>
  parseFloat(getComputedStyle(document.querySelector(".view")).scrollMarginTop);

export function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && bottom > topLine() && top < innerHeight;
}

/** The first landmark that reaches below the bars. It measures little, so a long page is no slower. */
export function topmost(within, line = topLine() + 1) {
  for (const child of within.children) {
    const { bottom, height } = child.getBoundingClientRect();
    if (!height || bottom <= line) continue;
    const inner = child.matches("details:not([open])") ? null : topmost(child, line);
    if (inner || child.matches(LANDMARKS)) return inner ?? child;
  }
  return null;
}

let alignments = 0;

/** Scrolls now, and again while the layout settles, unless the reader or a later call moves on. */
export function align(scroll) {
  const [own, hasMoved] = [++alignments, watchReader()];
  const again = (frames) => {
    if (own !== alignments || hasMoved()) return;
    scroll();
    if (frames) requestAnimationFrame(() => again(frames - 1));
  };
  again(SETTLING_FRAMES);
}

function nameOf(element) {
  const name = element.dataset.place ?? element.getAttribute("href") ?? element.ariaLabel;
  return `${element.tagName} ${name ?? (element.matches("button") ? element.textContent : "")}`;
}

function named(within, selector, name) {
  const all = [within, ...within.querySelectorAll(selector)];
  return all.filter((each) => nameOf(each) === name);
}

export function placeIn(root) {
  const landmark = scrollY > 0 && topmost(root);
  return {
    scroll: scrollY,
    landmark: landmark && { name: nameOf(landmark), top: landmark.getBoundingClientRect().top },
    focus: root.contains(document.activeElement) && focusIn(root, document.activeElement),
  };
}

function focusIn(root, control) {
  const [scope, name] = [control.closest("[data-place]") ?? root, nameOf(control)];
  const twin = named(scope, CONTROLS, name).indexOf(control);
  return { scope: nameOf(scope), name, twin, isClicked: wasClicked(control) };
}

export function returnTo(root, { scroll, landmark, focus }) {
  const [found] = landmark ? named(root, LANDMARKS, landmark.name) : [];
  if (found) align(() => scrollBy(0, found.getBoundingClientRect().top - landmark.top));
  else if (scroll) scrollTo(0, scroll);
  const [scope] = focus ? named(root, "[data-place]", focus.scope) : [];
  const control = scope && named(scope, CONTROLS, focus.name)[focus.twin];
  control?.focus({ preventScroll: true });
  if (control && focus.isClicked) noteClicked(control);
}
