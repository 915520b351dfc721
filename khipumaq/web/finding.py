"""Finds text in a session as the page shows it, and the passage that a search's hit stands for."""

import re
from collections.abc import Iterator
from functools import lru_cache

from khipumaq.app.asking import Question, ask, looking_up
from khipumaq.app.context import Context
from khipumaq.model import FILE_READERS, Episode, Step
from khipumaq.results import QueryAnswer, Result
from khipumaq.search import lookup
from khipumaq.search.markup import DiffLine, Markup, diff_lines, prose
from khipumaq.store.terms import texts_of
from khipumaq.text import encodable
from khipumaq.web.markup import file_lines
from khipumaq.web.sessions import lasting_name

# The beats of an episode that are no step, by the names that a search has for their texts.
_PARTS = {"prompt": "prompt", "brief": "prompt", "reasoning": "reasoning", "response": "reply"}
_INLINE = ("code", "strong", "em", "s", "span")


class Beat(Result):
    """One prompt, reply, thought or step."""

    agent_id: str
    # The episode's `lasting_name`.
    episode: str
    # `prompt`, `reasoning`, `reply`, or a step's number.
    part: str


class Find(Beat):
    count: int


class Finds(QueryAnswer):
    # Each thread's are in its order.
    finds: list[Find]


class Landing(QueryAnswer):
    """Where a link to an episode leads."""

    session_id: str
    key: str
    # Its `part` is empty where the link names no text of the episode.
    beat: Beat
    passage: str
    # How far into its text the passage begins, from 0 to 1.
    share: float


def landing(context: Context, key: str, name: str, step: int, span: slice) -> Landing:
    """Look up an episode, and a stretch of the text that a search calls `name`."""

    def answer_to(question: Question) -> Landing:
        episode = lookup.episode_by_key(question.store, key)
        texts = (t.text for t in texts_of(episode) if (t.name, t.step or 0) == (name, step))
        text = next(texts, "")
        part = (str(step) if step else _PARTS[name]) if text else ""
        beat = Beat(episode.agent_id, lasting_name(episode), part)
        share = len(text[: span.start]) / max(len(text), 1)
        return Landing(episode.session_id, episode.key, beat, text[span], share)

    return ask(context, answer_to, first=looking_up(key))


def find(context: Context, session_id: str, text: str) -> Finds:
    """Count the text in each beat of a session. Case and the kind of white space do not count."""
    words = encodable(text).split()
    pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    # Markdown's marks and a diff's signs may stand anywhere but within a word.
    needles = re.findall(r"\w+", text.lower())

    def answer_to(question: Question) -> Finds:
        store, finds = question.store, list[Find]()
        session, _ = lookup.session_by_id(store, session_id)
        members = store.members(session.session_id) if words else []
        stored = store.unmasked([member.key for member in members])
        turns: dict[str, str] = {}
        for episode in {each.key: each for each in stored.values()}.values():
            is_asked = turns.get(episode.agent_id) != episode.turn
            turns[episode.agent_id] = episode.turn
            # Masking is slow, so it is kept for the episodes that may have the text.
            if not _has_all("\n".join(_stored_texts(episode)), needles):
                continue
            for part, texts in _shown_texts(store.masked(episode), is_asked, needles):
                if count := sum(len(pattern.findall(each)) for each in texts):
                    finds.append(Find(episode.agent_id, lasting_name(episode), part, count))
        return Finds(finds)

    return ask(context, answer_to, first=looking_up(session_id, of_episodes=False))


def _has_all(text: str, needles: list[str]) -> bool:
    return all(map(text.lower().__contains__, needles))


def _stored_texts(episode: Episode) -> Iterator[str]:
    yield from (episode.user_message, episode.reasoning, episode.response)
    for step in episode.steps:
        yield from (step.tool, step.input, step.command, step.edit, step.output, *step.paths)


def _shown_texts(
    episode: Episode, is_asked: bool, needles: list[str]
) -> Iterator[tuple[str, list[str]]]:
    def drawn(markdown: str) -> list[str]:
        return [_as_drawn(markdown)] if _has_all(markdown, needles) else []

    yield "prompt", [episode.user_message] if is_asked else []
    yield "reasoning", drawn(episode.reasoning)
    for number, step in enumerate(episode.steps, 1):
        yield str(number), list(_step_texts(step))
    yield "reply", drawn(episode.response)


def _step_texts(step: Step) -> Iterator[str]:
    """Yield what `steps.js` shows of a step that is unfolded."""
    is_read = step.tool in FILE_READERS and bool(step.paths)
    yield from step.paths if step.edit or is_read else ()
    yield step.command.partition("*** Begin Patch")[0]
    if not (step.edit or step.command or is_read):
        yield from (step.tool, step.input)
    if step.edit:
        yield _diff_text(diff_lines(step.edit))
    if is_read and not step.failed:
        yield "\n".join(line.text for line in file_lines(step.tool, step.output))
    elif step.command or step.failed or not step.edit:
        yield step.output


def _diff_text(lines: list[DiffLine]) -> str:
    return "\n".join(line.text for line in lines)


@lru_cache(maxsize=2048)
def _as_drawn(markdown: str) -> str:
    return "".join(map(_text_of, prose(markdown).markup))


def _text_of(node: Markup) -> str:
    if isinstance(node, str):
        return node
    name, attributes, children = node
    lines = attributes.get("lines")
    text = _diff_text(lines) if isinstance(lines, list) else "".join(map(_text_of, children))
    return text if name.partition(".")[0] in _INLINE else f"\n{text}\n"
