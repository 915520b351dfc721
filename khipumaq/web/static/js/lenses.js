// The five lenses: sliders that weigh them, and chips that show what each contributed.

import { button, h } from "./dom.js";
import { percent } from "./format.js";
import { param, setParams } from "./router.js";

const LENSES = {
  content: "What was said",
  tool: "Commands and their output",
  path: "Names of files",
  error: "What failed steps printed",
  code: "Edits",
};
const NAMES = Object.keys(LENSES);

export const weights = () => Object.fromEntries(NAMES.map((lens) => [lens, param(lens)]));

export function lensSliders(defaults, onChange) {
  const reset = button("Reset", () => set(defaults), { class: "plain" });
  const rows = NAMES.map((lens) => {
    const oninput = ({ target }) => set({ [lens]: Number(target.value) });
    const about = { name: lens, "aria-label": `${lens} lens`, oninput };
    const input = h("input", { type: "range", min: 0, max: 4, step: 0.25, ...about });
    const output = h("span.weight", { "aria-hidden": "true" });
    const label = h(
      "label.lens",
      { class: lens, title: LENSES[lens] },
      h("span", {}, lens),
      input,
      output,
    );
    return { lens, input, output, label };
  });

  function show() {
    for (const { lens, input, output } of rows) {
      input.value = param(lens) || defaults[lens];
      input.style.setProperty("--part", input.value / input.max);
      output.textContent = `×${param(lens) || defaults[lens]}`;
    }
    reset.hidden = !NAMES.some(param);
  }

  function set(changes) {
    for (const [lens, weight] of Object.entries(changes)) {
      setParams({ [lens]: weight === defaults[lens] ? "" : String(weight) });
    }
    show();
    onChange();
  }

  show();
  const head = h("h2", {}, "Lenses", reset);
  return h(
    "section.block.lenses",
    { "aria-label": "Lenses" },
    head,
    rows.map((row) => row.label),
  );
}

/** A chip for each lens, with its share of the score. */
export function lensChips(parts) {
  const whole = NAMES.reduce((sum, lens) => sum + Math.abs(parts?.[lens] ?? 0), 0) || 1;
  const chips = NAMES.map((lens) => {
    const share = (parts?.[lens] ?? 0) / whole;
    const name = Math.abs(share) < 0.005 ? "span.chip.idle" : "span.chip";
    const text = Math.abs(share) < 0.005 ? "0%" : percent(share);
    return h(name, { class: lens, title: LENSES[lens] }, `${lens} `, h("b", {}, text));
  });
  return h("span.chips", {}, chips);
}
