// Shows the view that the address names, and keeps the address up with the view.

import { h } from "./dom.js";
import { empty, failure } from "./states.js";

let routes, leave;

/** `table` has `[pattern, view]`. A view gets `{root, signal, entitle}` and the pattern's groups. */
export function start(table) {
  routes = table;
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => render(true));
  addEventListener("pagehide", keepPlace);
  document.addEventListener("click", followLink);
  render(false);
}

export function go(url) {
  keepPlace();
  if (url !== location.pathname + location.search) history.pushState(null, "", url);
  render(true);
}

export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";
export const params = (name) => new URLSearchParams(location.search).getAll(name);

/** Changes the address alone. With `push`, Back undoes it. */
export function setParams(changes, push = false) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    url.searchParams.delete(name);
    for (const each of [value].flat()) if (each) url.searchParams.append(name, each);
  }
  if (url.href === location.href) return;
  if (push) keepScroll();
  history[push ? "pushState" : "replaceState"](null, "", url);
}

/** For a view that brings the address up to date only at rest, and may be left before that. */
export function onLeaving(signal, act) {
  addEventListener("leaving", act, { signal });
}

function keepPlace() {
  dispatchEvent(new Event("leaving"));
  keepScroll();
}

function keepScroll() {
  history.replaceState({ scroll: scrollY }, "");
}

function followLink(event) {
  const link = event.target.closest("a[href]");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.pathname + link.search);
}

async function render(moveFocus) {
  leave?.abort();
  const { signal } = (leave = new AbortController());
  const scroll = history.state?.scroll;
  const main = document.querySelector("main");
  const root = h("div.view", { "aria-busy": "true" });
  main.replaceChildren(root);
  scrollTo(0, 0);
  if (moveFocus) main.focus({ preventScroll: true });
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.pathname === location.pathname ? "page" : null;
  }
  const entitle = (title) => (document.title = title ? `${title} · khipumaq` : "khipumaq");
  entitle("");
  try {
    const [view, ...names] = viewAt(location.pathname);
    await view({ root, signal, entitle }, ...names);
    if (scroll && !signal.aborted) scrollTo(0, scroll);
  } catch (error) {
    if (!signal.aborted) root.replaceChildren(failure(error, () => render(true)));
  }
  root.ariaBusy = null;
}

function viewAt(path) {
  for (const [pattern, view] of routes) {
    const found = pattern.exec(path);
    try {
      if (found) return [view, ...found.slice(1).map(decodeURIComponent)];
    } catch {
      break;
    }
  }
  const back = h("a", { href: "/" }, "Go to the search");
  return [({ root }) => root.append(empty("There is no such view", "Check the address.", back))];
}
