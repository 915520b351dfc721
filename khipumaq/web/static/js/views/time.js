// The time machine: every session in order, as a stack or as a list.

import { add, button, fill, h } from "../dom.js";
import { criteria, filterBar } from "../filters.js";
import { counted, day } from "../format.js";
import { heading } from "../labels.js";
import { longList } from "../long-list.js";
import { sessionPager } from "../pager.js";
import { record } from "../record.js";
import { param, setParams } from "../router.js";
import { stack } from "../stack.js";
import { empty, failure, loader, notices } from "../states.js";

export async function time({ root, signal, entitle }) {
  entitle("Time machine");
  const held = await record(signal);
  const content = h("div");
  const isList = () => param("view") === "list";
  const load = loader(content, signal, async (signal) => {
    const pager = await sessionPager(criteria(), signal);
    if (!pager.total)
      return empty(
        "No sessions here",
        pager.notices.length ? pager.notices : "Widen or clear the filters.",
      );
    const onError = (error) => fill(content, failure(error, load));
    return [notices(pager.notices), (isList() ? longList : stack)(pager, signal, onError)];
  });
  const filters = filterBar(held, () => {
    setParams({ at: "" });
    load();
  });

  const mark = () =>
    modes.forEach((mode, number) => (mode.ariaPressed = isList() === Boolean(number)));
  const choose = (view) => () => {
    setParams({ view, at: "" }, true);
    mark();
    load();
  };
  const modes = [button("Stack", choose("")), button("List", choose("list"))];
  mark();
  const lead =
    held.oldest &&
    `${counted(held.sessions, "session")} since ${day(held.oldest)}. Move with the arrow keys or the wheel.`;
  add(
    root,
    heading(
      "Time machine",
      lead,
      h("div.switch", { role: "group", "aria-label": "Layout" }, modes),
    ),
    filters.element,
    content,
  );
  await load();
}
