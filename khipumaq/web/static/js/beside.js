// What stands beside a session: how to resume it, what came next elsewhere, and its like.

import { ask } from "./api.js";
import { copyButton } from "./copy.js";
import { h } from "./dom.js";
import { counted, percent } from "./format.js";
import { projectTag, section, shortSessionRow } from "./labels.js";
import { loader, quiet, waiting } from "./states.js";
import { stepLine } from "./steps.js";
import { episodeUrl, mixUrl } from "./urls.js";

/** `{element, predictAt}`. Predictions are for the episode `at`, or else for the session's end. */
export function beside(session, signal, at) {
  const id = session.session_id;
  const news = (answer) => answer.notices.map(quiet);

  const next = h("div", {}, waiting("Looking for like cases…"));
  const predict = loader(next, signal, async (signal) => {
    const answer = await ask("predict", { id, at }, signal);
    const lead = quiet(`Elsewhere, after ${at ? "a turn" : "an ending"} like this one:`);
    return [
      answer.predictions.length > 0 && lead,
      answer.predictions.map(prediction),
      news(answer),
    ];
  });

  const like = h("div", {}, waiting("Comparing sessions…"));
  const compare = loader(like, signal, async (signal) => {
    const answer = await ask("similar", { like: id, limit: 5 }, signal);
    if (!answer.sessions.length) return [quiet("No other session is like it yet."), news(answer)];
    return [
      answer.sessions.map((each) => shortSessionRow(each, percent(each.score))),
      h("a.more", { href: mixUrl({ like: id }) }, "Mix from this session"),
      news(answer),
    ];
  });

  predict().then(compare);
  const element = h(
    "aside.beside",
    {},
    section("Resume", resuming(session)),
    section("What you did next", next),
    section("Similar sessions", like),
  );
  const predictAt = (key) => {
    if (key === at) return;
    at = key;
    predict();
  };
  return { element, predictAt };
}

function prediction({ action, count, key, step, sources }) {
  const example = h(
    "span.example",
    {},
    step.edit || (step.paths.length && !step.command)
      ? step.paths.map((path) => path.split("/").at(-1)).join(", ")
      : stepLine(step, "")[1],
  );
  return h(
    "div.prediction",
    {},
    h(
      "a.row",
      { href: episodeUrl(key) },
      h("span.title", {}, action),
      h("span.note", {}, counted(count, "time")),
      example,
    ),
    h(
      "div.sources",
      {},
      sources
        .slice(0, 2)
        .map((source) =>
          h(
            "a",
            { href: episodeUrl(source.key), title: "Go to this turn" },
            projectTag(source.project),
            ` ${percent(source.similarity)}`,
          ),
        ),
    ),
  );
}

function resuming({ restore, resume, is_outline }) {
  if (is_outline)
    return quiet("Its transcript was gone before it could be kept, so it cannot be resumed.");
  if (!restore) return quiet("Only sessions of Claude Code, Cowork and Codex can be resumed.");
  return [
    command(restore, "restore"),
    quiet("This writes the transcript back on any machine, and prints how to resume it."),
    resume && [command(resume, "resume"), quiet("This is enough while the client still has it.")],
  ];
}

function command(text, name) {
  return h("div.command", {}, h("code", {}, text), copyButton(`the ${name} command`, text));
}
