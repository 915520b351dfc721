"""Gives an agent back what a compaction's summary loses: first of all, the person's words."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from khipumaq.brief.contents import name, quote
from khipumaq.brief.instructions import constraints
from khipumaq.clients.trail import LEFT_OUT
from khipumaq.insight.recipes import last_test
from khipumaq.marks import RECORD_NOTE
from khipumaq.model import Episode
from khipumaq.search import deeds
from khipumaq.search.lookup import short_key, short_session
from khipumaq.text import counted, readable

MAX_LENGTH = 6000
_FILES_LENGTH = _TODOS_LENGTH = 600
# Of a prompt that cannot be given whole: of the last, the first, and any other.
_LAST_LENGTH, _FIRST_LENGTH, _OTHER_LENGTH = 1500, 600, 250
# Of the room, so that many constraints cannot crowd out the task.
_CONSTRAINTS_SHARE = 0.6
_MARGIN = "    "

Mask = Callable[[str], str]


class _Prompt(NamedTuple):
    key: str
    text: str


def text_of(session_id: str, episodes: Sequence[Episode], folder: str, mask: Mask) -> str:
    """Write the text for a session's episodes, or return "" if it has no prompt.

    A later episode stands for an earlier one of its key. All stored text goes through `mask`.
    """
    turns = {e.turn: e for e in episodes if e.opens_turn and not e.subagent}.values()
    said = (each for each in turns if each.user_message.strip() not in ("", LEFT_OUT))
    if not (prompts := [_Prompt(e.key, readable(mask(e.user_message)).strip()) for e in said]):
        return ""
    head = (
        f"{RECORD_NOTE}\nIt is of this very session, from before its compaction."
        f" recall({name(short_session(session_id))}) outlines all of it.\n"
    )
    state = "".join(f"\n{line}" for line in _state(episodes, folder, mask))
    return head + _fitted(prompts, MAX_LENGTH - len(head) - len(state)) + state


def _state(episodes: Sequence[Episode], folder: str, mask: Mask) -> Iterator[str]:
    if files := [quote(mask(file.path), 200) for file in deeds.changed_files(episodes, folder)]:
        yield f"Files changed: {_listed(files, _FILES_LENGTH)}"
    todos = [
        quote(mask(todo.text)) + " (begun)" * (todo.status == "in_progress")
        for todo in deeds.open_todos(episodes)
    ]
    if todos:
        yield f"Open to-dos: {_listed(todos, _TODOS_LENGTH)}"
    if test := last_test(episodes):
        verdict = {True: "passed", False: "failed", None: "ran"}[test.passed]
        printed = f": {quote(mask(test.summary), 250)}" if test.summary else ""
        yield f"Last tests: {quote(mask(test.command))} {verdict}{printed}"


def _listed(texts: list[str], room: int) -> str:
    shown = texts[:1]
    while texts[len(shown) :] and len(", ".join(texts[: len(shown) + 1])) <= room:
        shown = texts[: len(shown) + 1]
    return ", ".join(shown) + f" and {len(texts) - len(shown)} more" * (shown != texts)


def _fitted(prompts: list[_Prompt], room: int) -> str:
    """Give all the prompts if they fit. Else the constraints come first, then the newest."""
    last = len(prompts) - 1
    if len(whole := _written(prompts, {n: len(p.text) for n, p in enumerate(prompts)}, [])) <= room:
        return whole
    lengths, limits = {last: _LAST_LENGTH}, list[tuple[int, str]]()
    newest_first = range(last, -1, -1)
    # What was laid down at the start was most often meant for the whole session.
    for number in dict.fromkeys([0, *newest_first]):
        for sentence in constraints(prompts[number].text):
            taken = sum(len(each) + 2 * len(_MARGIN) for _, each in limits)
            is_new = all(sentence != each for _, each in limits)
            wished = [*limits, (number, sentence)]
            fits = taken + len(sentence) <= room * _CONSTRAINTS_SHARE
            if is_new and fits and len(_written(prompts, lengths, wished)) <= room:
                limits = wished
    wishes = [(0, _FIRST_LENGTH), *((number, _OTHER_LENGTH) for number in newest_first)]
    wishes += [(n, length) for length in (_FIRST_LENGTH, _LAST_LENGTH, room) for n in newest_first]
    for number, length in wishes:
        had = lengths.get(number, 0)
        more = lengths | {number: length}
        is_more = had < min(length, len(prompts[number].text))
        if is_more and len(_written(prompts, more, limits)) <= room:
            lengths = more
    return _written(prompts, lengths, limits)


def _written(prompts: list[_Prompt], lengths: dict[int, int], limits: list[tuple[int, str]]) -> str:
    """Write so many characters of the prompts with these numbers, and the constraints they omit."""
    shown = {n: _start(prompts[n].text, length) for n, length in sorted(lengths.items())}
    lines = []
    if apart := [
        each for n, each in sorted(limits, key=lambda e: e[0]) if each not in shown.get(n, "")
    ]:
        lines += ["Constraints from the person's prompts that are cut or left out below:"]
        lines += map(_indented, apart)
    left_out = len(prompts) - len(shown)
    without = f", without {counted(left_out, 'prompt')}" if left_out else ""
    lines += [f"The person's prompts, word for word and oldest first{without}:"]
    for number, text in shown.items():
        is_cut = text != prompts[number].text
        rest = f" its start; recall({name(short_key(prompts[number].key))}) has all" * is_cut
        lines += [f"{number + 1}.{rest}", _indented(text)]
    return "\n".join(lines)


def _start(text: str, length: int) -> str:
    """Return the whole text, or its first whole words. Margins count, since lines may be short."""
    if len(text) <= length and (length > _LAST_LENGTH or len(_indented(text)) <= 2 * length):
        return text
    start = text[:length]
    while len(_indented(start)) > 2 * length:
        start = start[: len(start) // 2]
    words = start.rsplit(maxsplit=1)[0]
    return f"{words if len(words) > len(start) // 2 else start} …"


def _indented(text: str) -> str:
    return "\n".join(_MARGIN + line if line else "" for line in text.splitlines())
