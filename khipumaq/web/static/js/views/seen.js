// Seen before: the earlier times that an error was met, each with what fixed it.

import { ask } from "../api.js";
import { add, button, debounced, fill, h } from "../dom.js";
import { counted, percent } from "../format.js";
import { facts, heading, section, timeTag } from "../labels.js";
import { projectLink } from "../project-links.js";
import { record } from "../record.js";
import { param, setParams } from "../router.js";
import { empty, loader, notices, quiet } from "../states.js";
import { stepFold, terminal } from "../steps.js";
import { ends, episodeUrl } from "../urls.js";
import { whose } from "../whose.js";

const PAGE = 10;
const MOST_SHOWN = 100;
const GOING_BY = {
  output: ", going by its output",
  reply: ", going by what the assistant said",
  person: ", going by what the person said",
};

export async function seen({ root, signal, entitle }) {
  entitle("Seen before");
  await record(signal);
  const results = h("section.results", { "aria-label": "Results" });
  const load = loader(results, signal, async (signal) => {
    if (!param("text").trim())
      return empty("Paste an error above", "Every failed step in a session links here too.");
    const limit = Math.max(PAGE, Math.min(MOST_SHOWN, parseInt(param("shown"), 10) || 0));
    const asked = { text: param("text"), without: param("without"), limit };
    const answer = await ask("seen", asked, signal);
    if (!answer.total)
      return empty("Not seen before", [
        ...answer.notices,
        "The search on the home page looks wider.",
      ]);
    const failures =
      answer.total > answer.sessions ? `, in ${counted(answer.total, "failure")}` : "";
    const onward =
      limit < MOST_SHOWN
        ? button("Show more", () => showMore(limit), { class: "more" })
        : quiet(`These are the closest ${MOST_SHOWN}. More of the error's text finds others.`);
    return [
      h("h2", {}, `Seen in ${counted(answer.sessions, "session")}${failures}`),
      notices(answer.notices),
      answer.matches.map(match),
      answer.total > limit && onward,
    ];
  });
  async function showMore(shown) {
    setParams({ shown: shown + PAGE });
    await load();
    results.querySelectorAll(".match")[shown]?.querySelector("a").focus();
  }
  const oninput = debounced(250, signal, () => {
    setParams({ text: ends(input.value), without: "", shown: "" });
    load();
  });
  const input = h("textarea.query", {
    rows: 3,
    "aria-label": "Error",
    placeholder: "What the command printed",
    spellcheck: "false",
    oninput,
  });
  input.value = param("text");
  const side = h("aside.beside", {}, section("While this page is open", watching()));
  const top = heading(
    "Seen before",
    "An error, the earlier times that it was met, and what fixed it.",
  );
  add(root, top, h("div.columns", {}, h("div", {}, input, results), side));
  await load();
}

function match(found, rank) {
  const about = facts(
    projectLink(found.project),
    whose(found),
    timeTag(found.ts),
    `${percent(found.score)} alike${found.matched_by === "meaning" ? " in meaning" : ""}`,
  );
  const fold = (step) => stepFold(step, found, rank === 0 && Boolean(step.edit));
  const isMarked = found.fix.some((step) => step.mattered);
  const fix = found.fix.filter((step) => step.mattered || !isMarked).map(fold);
  const others = found.fix.filter((step) => isMarked && !step.mattered).map(fold);
  const followed = found.followed.map((step) => stepFold(step, found));
  const [tone, verdict] = found.fixed
    ? ["good", fix.length ? "fixed" : "passed on a retry"]
    : ["warn", "no fix seen"];
  return h(
    "article.panel.match",
    {},
    h(
      "header",
      {},
      h("span.badge", { class: tone }, verdict),
      about,
      h("a", { href: episodeUrl(found.key) }, "Go to the turn"),
    ),
    found.pasted && quiet("Pasted into a prompt."),
    terminal(found.command, found.error),
    found.explanation && [h("h3", {}, "The assistant said"), h("p.prose", {}, found.explanation)],
    fix.length > 0 && [h("h3", {}, "The fix"), fix],
    others.length > 0 && [h("h3", {}, "Other steps on the way"), others],
    followed.length > 0 && [h("h3", {}, "What followed"), followed],
    found.fixed &&
      h(
        "p.quiet",
        {},
        "Then ",
        h("a", { href: episodeUrl(found.success_key) }, "it succeeded"),
        GOING_BY[found.evidence] ?? "",
        ".",
      ),
  );
}

function watching() {
  const state = h("div", { "aria-live": "polite" });
  const allow = () => Notification.requestPermission().then(show);
  const show = () => {
    const permission = globalThis.Notification?.permission;
    if (permission === "default") fill(state, button("Also notify me on the desktop", allow));
    else if (permission === "granted") fill(state, quiet("You get a desktop notification too."));
    else
      fill(
        state,
        quiet(
          "For a desktop notification too, allow them in the browser's settings for this site.",
        ),
      );
  };
  show();
  const how =
    "When a running session on this machine meets an error that an earlier one fixed, a banner says so. That needs the hooks of `khipumaq install`.";
  return [quiet(how), state];
}
