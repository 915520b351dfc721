// A long list of sessions, of which only the pages that are looked at are fetched.

import { ask } from "./api.js";

const PAGE = 200;

/** It begins with the page that has the session `at`. */
export async function sessionPager(criteria, at, signal) {
  const request = (where) => ask("sessions", { ...criteria, limit: PAGE, ...where }, signal);
  const first = await request({ at });
  const pages = new Map([[first.offset / PAGE, first.sessions]]);
  const asked = new Map([[first.offset / PAGE, Promise.resolve()]]);

  /** Where sessions have come or gone since, a page is cut so that it still joins the first. */
  async function fetchPage(offset) {
    const page = await request({ offset });
    if (page.total === first.total) return page;
    const moved = await request({ at: first.sessions.at(-1).session_id, limit: 1 });
    const drift = moved.offset - (first.offset + first.sessions.length - 1);
    return request({ offset: Math.max(0, offset + drift) });
  }

  function load(number) {
    const take = (page) => pages.set(number, page.sessions);
    if (!asked.has(number)) asked.set(number, fetchPage(number * PAGE).then(take));
    return asked.get(number);
  }

  return {
    total: first.total,
    notices: first.notices,
    /** Where that session is, or 0. */
    start:
      first.offset +
      Math.max(
        0,
        first.sessions.findIndex((each) => each.session_id === at),
      ),
    /** Undefined until it has been fetched. */
    at: (index) => pages.get(Math.floor(index / PAGE))?.[index % PAGE],
    /** For a range of less than a page. */
    fetch: (from, to) => Promise.all([from, to].map((index) => load(Math.floor(index / PAGE)))),
  };
}
