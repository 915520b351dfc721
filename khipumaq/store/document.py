"""What of an episode can be searched, and through which lens."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from khipumaq.model import FILE_READERS, Episode, Step
from khipumaq.patterns import regex
from khipumaq.store.terms import BREAK, Analyzer
from khipumaq.text import ends

# In characters; of longer text the start and the end are indexed.
MESSAGE_LIMIT = 1_000_000
ECHO_LIMIT = 2_000

# The prompt, in the later episodes of its turn.
ECHO = "echo"
ECHO_WEIGHT = 0.5
# The start of a prompt's first line once more, since that says what the rest is about.
LEAD = "lead"
# In SQLite each term of any column but the first takes two bytes more, so the fullest is first.
COLUMNS = ("tool", "content", "error", "code", "path", ECHO, LEAD)
_SHARES_OF_CONTENT = {ECHO: ECHO_WEIGHT, LEAD: 1.0}
_LEAD_WORDS = 24

_OWN_COMMAND = regex(r"khipumaq\s[^;&|\n]*")


class Passage(NamedTuple):
    column: str
    # What a reader would call it.
    name: str
    text: str


def column_weights(lenses: Mapping[str, float]) -> dict[str, float]:
    """In the order of `COLUMNS`."""
    shares = {column: share * lenses["content"] for column, share in _SHARES_OF_CONTENT.items()}
    return {column: shares[column] if column in shares else lenses[column] for column in COLUMNS}


def passages(episode: Episode) -> Iterator[Passage]:
    yield Passage("content", "response", ends(episode.response, MESSAGE_LIMIT))
    asker = "brief" if episode.subagent else "prompt"
    if episode.opens_turn:
        yield Passage("content", asker, ends(episode.user_message, MESSAGE_LIMIT))
    else:
        yield Passage(ECHO, asker, ends(episode.user_message, ECHO_LIMIT))
    yield Passage("content", "reasoning", episode.reasoning)
    for step in episode.steps:
        if step.recalled:
            yield Passage("tool", "command", _OWN_COMMAND.sub("", step.command))
        else:
            yield from _step_passages(step)


def _step_passages(step: Step) -> Iterator[Passage]:
    # A file's text would crowd out the work done on it.
    is_file_work = bool(step.edit) or step.tool in FILE_READERS
    if step.failed:
        yield Passage("error", "error", step.output)
    if step.paths:
        yield Passage("path", "path", "\n".join(step.paths))
    if step.edit:
        yield Passage("code", "edit", step.edit)
    if step.command:
        yield Passage("tool", "command", step.command.partition("*** Begin Patch")[0])
    elif not is_file_work:
        yield Passage("tool", "tool", f"{step.tool} {step.input}")
    if not step.failed and (step.command or not is_file_work):
        yield Passage("tool", "output", step.output)


def index_columns(episode: Episode, analyzer: Analyzer) -> list[str]:
    """The terms of each of `COLUMNS`."""
    texts: dict[str, list[str]] = {column: [] for column in COLUMNS}
    for passage in passages(episode):
        if passage.text:
            texts[passage.column].append(analyzer.index_text(passage.text))
    if episode.opens_turn:
        first_line = episode.user_message[:ECHO_LIMIT].lstrip().partition("\n")[0]
        texts[LEAD].append(analyzer.index_text(" ".join(first_line.split()[:_LEAD_WORDS])))
    return [f" {BREAK} ".join(parts) for parts in texts.values()]
