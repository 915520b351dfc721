// A long list of sessions, of which only the pages that are looked at are fetched.

import { ask } from "./api.js";

const PAGE = 200;

export async function sessionPager(criteria, signal) {
  const fetchPage = (number) =>
    ask("sessions", { ...criteria, limit: PAGE, offset: number * PAGE }, signal);
  const first = await fetchPage(0);
  const pages = new Map([[0, first.sessions]]);
  const asked = new Map([[0, Promise.resolve()]]);

  function load(number) {
    if (!asked.has(number))
      asked.set(
        number,
        fetchPage(number).then((page) => pages.set(number, page.sessions)),
      );
    return asked.get(number);
  }

  return {
    total: first.total,
    notices: first.notices,
    /** Undefined until it has been fetched. */
    at: (index) => pages.get(Math.floor(index / PAGE))?.[index % PAGE],
    /** For a range of less than a page. */
    fetch: (from, to) => Promise.all([from, to].map((index) => load(Math.floor(index / PAGE)))),
  };
}
