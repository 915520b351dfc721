// What this tab remembers through a reload. It never leaves the browser.

// Of each kind, so many of the latest are kept.
const KEPT = 50;

const entries = (kind) => new Map(JSON.parse(sessionStorage.getItem(kind)));

export const remembered = (kind, name) => entries(kind).get(name);

export function remember(kind, name, value) {
  const known = entries(kind);
  known.delete(name);
  sessionStorage.setItem(kind, JSON.stringify([...known.set(name, value)].slice(-KEPT)));
}
