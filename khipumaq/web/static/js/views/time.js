// The time machine: every session in order, as a stack or as a list.

import { add, button, fill, h } from "../dom.js";
import { criteria, filterBar } from "../filters.js";
import { counted, day } from "../format.js";
import { heading } from "../labels.js";
import { longList } from "../long-list.js";
import { sessionPager } from "../pager.js";
import { record } from "../record.js";
import { param, prepareToLeave, setParams } from "../router.js";
import { stack } from "../stack.js";
import { empty, failure, loader, notices } from "../states.js";

export async function time({ root, signal, entitle }) {
  entitle("Time machine");
  const held = await record(signal);
  const content = h("div");
  const isList = () => param("view") === "list";
  let shown;
  const build = loader(content, signal, async (signal) => {
    shown = null;
    const pager = await sessionPager(criteria(), param("at"), signal);
    if (!pager.total)
      return empty(
        "No sessions here",
        pager.notices.length ? pager.notices : "Widen or clear the filters.",
      );
    const onError = (error) => fill(content, failure(error, load));
    shown = (isList() ? longList : stack)(pager, signal, onError);
    return [notices(pager.notices), shown.element];
  });
  async function load() {
    await build();
    await shown?.start?.();
  }
  const filters = filterBar(held, () => {
    setParams({ at: "" });
    scrollTo(0, 0);
    load();
  });

  const mark = () =>
    modes.forEach((mode, number) => (mode.ariaPressed = isList() === Boolean(number)));
  const choose = (view) => () => {
    prepareToLeave();
    setParams({ view }, true);
    mark();
    load();
  };
  const modes = [button("Stack", choose("")), button("List", choose("list"))];
  mark();
  const lead =
    held.oldest &&
    `${counted(held.sessions, "session")} since ${day(held.oldest)}. Move with the arrow keys or the wheel, and open with Enter.`;
  const layout = h("div.switch", { role: "group", "aria-label": "Layout" }, modes);
  add(root, heading("Time machine", lead), h("div.toolbar", {}, filters.element, layout), content);
  await load();
}
