// The only place where text enters the document, and always as a text node or an attribute.

// Control characters, and the marks that make a line read in another order than it runs.
const CONTROL = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function visible(text) {
  return String(text).replace(/\r\n?/g, "\n").replace(CONTROL, "\ufffd");
}

/** `h("a.big", {href, onclick, "--hue": 3}, ...children)`. False and null are left out. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (value === false || value == null) continue;
    if (typeof value === "function") element.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else if (key === "class") element.classList.add(value);
    else element.setAttribute(key, value === true ? "" : visible(value));
  }
  return add(element, ...children);
}

export function add(element, ...children) {
  for (const child of children.flat(Infinity)) {
    if (child === false || child == null || child === "") continue;
    element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren();
  return add(element, ...children);
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** A fold whose content is built when it is first opened. */
export function fold(name, summary, build, open = false) {
  const details = h(name, { open }, h("summary", {}, summary));
  let built = false;
  const complete = () => {
    if (!details.open || built) return;
    built = true;
    redrawn(add(details, build()));
  };
  details.addEventListener("toggle", complete);
  complete();
  return details;
}

/** Opens a fold, with its content built at once. Any other element is left as it is. */
export function unfold(element) {
  if (!element.matches("details")) return;
  element.open = true;
  element.dispatchEvent(new Event("toggle"));
}

/** Tells whoever has marked text in the element that it has new content. */
export function redrawn(element) {
  element.dispatchEvent(new Event("redrawn", { bubbles: true }));
}

/** The function, put off until calls have paused. It is not called once `signal` is aborted. */
export function debounced(milliseconds, signal, act) {
  let timer;
  return (...given) => {
    clearTimeout(timer);
    timer = setTimeout(() => signal?.aborted || act(...given), milliseconds);
  };
}

export const prefersStillness = () => matchMedia("(prefers-reduced-motion: reduce)").matches;
