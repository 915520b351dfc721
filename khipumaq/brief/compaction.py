"""Gives an agent back what a compaction's summary loses: first of all, the person's words."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from khipumaq.brief.contents import name, quote
from khipumaq.brief.handover import says_something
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
# The prompts that are cut share what room is left, in turns of so much.
_SHARE_LENGTH = 50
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
    said = (_Prompt(each.key, readable(mask(each.user_message)).strip()) for each in turns)
    if not (prompts := [each for each in said if each.text not in ("", LEFT_OUT)]):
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
    newest_first = range(len(prompts) - 1, -1, -1)
    whole = _written(prompts, {n: each.text for n, each in enumerate(prompts)}, {})
    if len(whole) <= room:
        return whole
    shown = {newest_first[0]: _start(prompts[-1].text, _LAST_LENGTH)}
    # Each with the number of its prompt.
    limits: dict[str, int] = {}
    # What was laid down at the start was most often meant for the whole session.
    for number in dict.fromkeys([0, *newest_first]):
        for sentence in constraints(prompts[number].text):
            more = {sentence: number} | limits
            if sum(map(len, map(_indented, more))) <= room * _CONSTRAINTS_SHARE:
                limits = more if len(_written(prompts, shown, more)) <= room else limits
    # A bare "yes" or "continue" says least.
    order = sorted(newest_first, key=lambda number: not says_something(prompts[number].text))
    wishes = [(0, _FIRST_LENGTH), *((number, _OTHER_LENGTH) for number in order)]

    def lengthen(number: int, length: int) -> bool:
        """Show at least so much of a prompt, or return False if there is no room."""
        if len(start := _start(prompts[number].text, length)) > len(shown.get(number, "")):
            if len(_written(prompts, shown | {number: start}, limits)) > room:
                return False
            shown[number] = start
        return True

    for number, length in wishes:
        lengthen(number, length)
    cut = [n for n in order if n in shown and shown[n] != prompts[n].text]
    for length in range(_OTHER_LENGTH, room, _SHARE_LENGTH):
        cut = [number for number in cut if lengthen(number, length)]
    return _written(prompts, shown, limits)


def _written(prompts: list[_Prompt], shown: dict[int, str], limits: dict[str, int]) -> str:
    """Write what is shown of each prompt, after the constraints that this omits."""
    lines, left_out = [], len(prompts) - len(shown)
    if apart := sorted((n, each) for each, n in limits.items() if each not in shown.get(n, "")):
        lines += ["Constraints from the prompts that are cut or left out below:"]
        lines += (_numbered(number, sentence) for number, sentence in apart)
    without = f", without {counted(left_out, 'prompt')}" if left_out else ""
    lines += [f"The person's prompts, word for word and oldest first{without}:"]
    for number, text in sorted(shown.items()):
        lines += [_numbered(number, text)]
        if text != prompts[number].text:
            lines += [f"  … recall({name(short_key(prompts[number].key))}) has the rest."]
    return "\n".join(lines)


def _start(text: str, length: int) -> str:
    """Return the text, or as many of its first words as take so much room with their margins."""
    start = text[:length]
    while (excess := len(_indented(start)) - length) > 0:
        start = start[: -max(1, excess // (1 + len(_MARGIN)))]
    if start == text:
        return text
    words = start.rsplit(maxsplit=1)[0]
    return words if len(words) > len(start) // 2 else start


def _numbered(number: int, text: str) -> str:
    return f"{number + 1}. {_indented(text)}"


def _indented(text: str) -> str:
    """Set in the lines after the first, so that none can pass for one of ours."""
    first, *further = text.splitlines()
    return "\n".join([first, *(_MARGIN + line if line else "" for line in further)])
