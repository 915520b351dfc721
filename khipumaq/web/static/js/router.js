// Shows the view that the address names, and keeps the address up with the view.

import { h } from "./dom.js";
import { remember, remembered } from "./memory.js";
import { placeIn, returnTo, watchReader } from "./place.js";
import { empty, failure } from "./states.js";

let routes, leave;
// The name of the history's entry that is shown, under which its place is remembered.
let entry;

/**
 * `table` has `[pattern, view]`. A view gets `{root, signal, entitle, isReturn}` and the pattern's
 * groups. On a return, the reader's place is found again once the view is complete.
 */
export function start(table) {
  routes = table;
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => {
    keepPlace();
    render(true);
  });
  addEventListener("pagehide", prepareToLeave);
  document.addEventListener("click", followLink);
  render(false);
}

export function go(url) {
  prepareToLeave();
  const isSame = url === location.pathname + location.search;
  history[isSame ? "replaceState" : "pushState"](null, "", url);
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
  if (push) {
    keepPlace();
    history.pushState(null, "", url);
    nameEntry();
  } else history.replaceState(history.state, "", url);
  updateTabs();
}

/** For a view that brings the address up to date only at rest, and may be left before that. */
export function onLeaving(signal, act) {
  addEventListener("leaving", act, { signal });
}

export function prepareToLeave() {
  dispatchEvent(new Event("leaving"));
  keepPlace();
}

/** A view that is not complete has not come back to its place yet. */
function keepPlace() {
  const root = document.querySelector("main > .view");
  if (!root.ariaBusy) remember("places", entry, placeIn(root));
}

function nameEntry() {
  entry = history.state?.entry ?? crypto.randomUUID();
  history.replaceState({ entry }, "");
}

/** A tab with `data-resumes` leads to its view as that was last left. */
function updateTabs() {
  for (const link of document.querySelectorAll(".top nav a")) {
    const isShown = link.pathname === location.pathname;
    link.ariaCurrent = isShown ? "page" : null;
    if (!("resumes" in link.dataset)) continue;
    if (isShown) remember("tabs", link.pathname, location.search);
    link.search = remembered("tabs", link.pathname) ?? "";
  }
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
  nameEntry();
  const [place, hasMoved] = [remembered("places", entry), watchReader()];
  const main = document.querySelector("main");
  const root = h("div.view", { "aria-busy": "true" });
  main.replaceChildren(root);
  scrollTo(0, 0);
  if (moveFocus) main.focus({ preventScroll: true });
  updateTabs();
  const entitle = (title) => (document.title = title ? `${title} · khipumaq` : "khipumaq");
  entitle("");
  try {
    const [view, ...names] = viewAt(location.pathname);
    await view({ root, signal, entitle, isReturn: Boolean(place) }, ...names);
    if (place && !signal.aborted && !hasMoved()) returnTo(root, place);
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
