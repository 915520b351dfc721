// Ctrl-K: a search over whatever view is open.

import { ask } from "./api.js";
import { button, debounced, h } from "./dom.js";
import { counted } from "./format.js";
import { hitRow } from "./hits.js";
import { arrowsMove } from "./keys.js";
import { go } from "./router.js";
import { loader, notices, quiet } from "./states.js";
import { homeUrl } from "./urls.js";

export function openPalette() {
  const own = document.querySelector("dialog[open] input, main input.query[name=q]");
  if (own) {
    own.focus();
    own.select();
    return;
  }
  const results = h("div.results", {}, hint());
  const load = loader(results, null, async (signal) => {
    const q = input.value.trim();
    if (!q) return hint();
    const answer = await ask("search", { q, limit: 6 }, signal);
    const all = h(
      "a.row.all",
      { href: homeUrl({ q }) },
      `Show all ${counted(answer.total, "hit")}`,
    );
    return [
      notices(answer.notices),
      answer.hits.map((hit) => hitRow(hit, false)),
      answer.total > 0 && all,
    ];
  });
  const input = h("input.query", {
    type: "text",
    placeholder: "Search every session",
    "aria-label": "Search every session",
    autocomplete: "off",
    spellcheck: "false",
    oninput: debounced(150, null, load),
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      dialog.close();
      go(homeUrl({ q: input.value.trim() }));
    },
  });
  const dialog = h(
    "dialog.palette",
    {
      "aria-label": "Search",
      onclose: () => dialog.remove(),
      onclick: ({ target }) => (target === dialog || target.closest("a")) && dialog.close(),
    },
    h(
      "div.ask",
      {},
      input,
      button("Close", () => dialog.close(), { class: "plain" }),
    ),
    results,
  );
  addEventListener("popstate", () => dialog.close(), { once: true });
  document.body.append(arrowsMove(dialog, "input, a.row"));
  dialog.showModal();
}

const hint = () =>
  quiet("Words, a path or a pasted error. Arrows choose a hit, and Enter shows them all.");
