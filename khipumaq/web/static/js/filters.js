// The filters, which live in the address.

import { Refusal } from "./api.js";
import { button, h } from "./dom.js";
import { clientName, day, isoDay } from "./format.js";
import { param, setParams } from "./router.js";
import { scopeOf } from "./urls.js";

const NAMES = ["scope", "host", "client", "person", "from", "to"];
const LAST_DAY = "9998-12-31";

export const isFiltered = () => NAMES.some(param);
export const filterParams = () => Object.fromEntries(NAMES.map((name) => [name, param(name)]));

/** As the server takes them. A day is the reader's own, from midnight to midnight. */
export function criteria() {
  const { from, to, ...names } = filterParams();
  const [since, until] = [midnight("From", from, 0), midnight("To", to, 1)];
  if (since && until && since >= until) {
    const [first, last] = [from, to].map((each) => day(`${each}T12:00`));
    throw new Refusal(`From, ${first}, is later than To, ${last}. Change one of them.`);
  }
  return { ...names, since, until };
}

function midnight(label, given, daysLater) {
  if (!given) return "";
  const date = new Date(`${given}T00:00`);
  if (isoDay(date) !== given || given.length !== LAST_DAY.length || given > LAST_DAY)
    throw new Refusal(`${label} is not a day of the years 1000 to 9998. Clear the filters.`);
  date.setDate(date.getDate() + daysLater);
  return date.toISOString();
}

/** `{element, set}`, where `set` changes filters as the person could have. */
export function filterBar(record, onChange) {
  const fields = [
    choice(
      "scope",
      "Project",
      record.projects.map((each) => each.project),
    ),
    choice(
      "host",
      "Machine",
      record.hosts.map((each) => each.host),
    ),
    choice(
      "client",
      "Client",
      record.clients.map((each) => each.client),
      clientName,
    ),
    choice(
      "person",
      "Person",
      record.people.map((each) => each.person),
    ),
    field("From", h("input", { type: "date", name: "from", max: LAST_DAY })),
    field("To", h("input", { type: "date", name: "to", max: LAST_DAY })),
  ];
  const none = Object.fromEntries(NAMES.map((name) => [name, ""]));
  const clear = button("Clear filters", () => set(none), { class: "plain" });
  const onchange = ({ target }) => {
    // A year that is still being typed is 0002, then 0020.
    if (!(target.type === "date" && target.value.startsWith("0")))
      set({ [target.name]: target.value });
  };
  const element = h(
    "div.filters",
    { role: "group", "aria-label": "Filters", onchange },
    fields,
    clear,
  );

  function show() {
    for (const input of element.querySelectorAll("[name]")) {
      if (input.value !== param(input.name)) input.value = param(input.name);
      input.classList.toggle("set", Boolean(input.value));
    }
    clear.hidden = !isFiltered();
  }

  function set(changes) {
    setParams(changes, true);
    show();
    onChange();
  }

  show();
  return { element, set };
}

function field(label, input) {
  input.ariaLabel = label;
  return h("label", {}, h("span", {}, label), input);
}

function choice(name, label, known, spell = (value) => value) {
  const valueOf = (each) => (name === "scope" ? scopeOf(each) : each);
  const options = known.filter(Boolean).map((each) => [valueOf(each), spell(each)]);
  const given = param(name);
  if (given && !options.some(([value]) => value === given)) options.push([given, given]);
  if (options.length < 2 && !given) return null;
  options.sort(([, one], [, other]) => one.localeCompare(other));
  const items = [["", "All"], ...options].map(([value, text]) =>
    Object.assign(h("option", {}, text), { value }),
  );
  return field(label, h("select", { name }, items));
}
