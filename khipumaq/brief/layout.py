"""Chooses what fits into a brief, for the place where a session starts. A hook uses it."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from khipumaq import times
from khipumaq.marks import BRIEF_END, BRIEF_LEGEND, RECORD_NOTE

MAX_LENGTH = 1500
# For so long after its last turn, a session may still be at work.
AT_WORK = timedelta(minutes=15)
_SESSIONS = 4
_HEADINGS = {
    "work": "At work here now:",
    "session": "Last sessions:",
    "instruction": "The person said earlier:",
    "note": "Notes:",
    "command": "Commands that worked:",
}


class Item(NamedTuple):
    """One entry of a brief. Its kind is one of `_HEADINGS`."""

    kind: str
    key: str
    # Its wordings, the shortest first.
    forms: Sequence[str]
    # When a session was last active, or until when someone is at work.
    ts: str = ""
    branch: str = ""
    # Of a session on this machine.
    folder: str = ""
    is_unfinished: bool = False


class Here(NamedTuple):
    """The session that starts."""

    folder: str
    branch: str
    session_id: str
    now: datetime


class Laid(NamedTuple):
    text: str
    # Of the items that it shows, in their order.
    keys: list[str]


def without_history(fault: str) -> str:
    return f"khipumaq knows no earlier session of this project{f', and {fault}' if fault else ''}."


def lay_out(
    project: str, items: Sequence[Item], here: Here, fault: str, pulled: str, room: int = MAX_LENGTH
) -> Laid:
    """Write the brief. `pulled` is when other machines were last heard from, in a fleet."""
    now = times.stamp(here.now)
    items = [i for i in items if i.key != here.session_id and (i.kind != "work" or i.ts > now)]
    if not items:
        return Laid(without_history(fault), [])
    head = [RECORD_NOTE, f"Project {project}. “ ” {BRIEF_LEGEND}"]
    tail = [f"Other machines' part is {_age(pulled, here)} old."] if pulled else []
    tail += [f"Fault: {fault}."] if fault else []
    by_kind = {kind: [item for item in items if item.kind == kind] for kind in _HEADINGS}
    by_kind["session"] = _favoured(by_kind["session"], here)[:_SESSIONS]

    def written(forms: dict[str, int]) -> str:
        lines = list(head)
        for kind, listed in by_kind.items():
            shown = [_line(item, forms[item.key], here) for item in listed if item.key in forms]
            more = len(listed) - len(shown) if kind in ("instruction", "note") else 0
            lines += [_HEADINGS[kind], *shown] if shown else []
            lines += [f"- {more} more: `khipumaq brief --all`"] if shown and more else []
        return "\n".join([*lines, *tail, BRIEF_END])

    forms: dict[str, int] = {}
    for item, form in _wishes(by_kind):
        wished = forms | {item.key: min(form, len(item.forms) - 1)}
        if len(written(wished)) <= room:
            forms = wished
    keys = [item.key for listed in by_kind.values() for item in listed if item.key in forms]
    return Laid(written(forms), keys)


def _favoured(sessions: list[Item], here: Here) -> list[Item]:
    """Order sessions that are given newest first: the last on this branch leads, then the last."""

    def distance(item: Item) -> int:
        return 2 * (bool(here.branch) and item.branch != here.branch) + (item.folder != here.folder)

    nearest = sorted(sessions, key=distance)[:1]
    # Without its branch, a folder alone does not make an old session the place to go on from.
    leading = [item for item in nearest if here.branch and item.branch == here.branch]
    rest = sorted(enumerate(sessions), key=lambda each: each[0] + 1.5 * distance(each[1]))
    ordered = [*(leading or [item for _, item in rest[:1]]), *sessions[:1], *(i for _, i in rest)]
    return list({item.key: item for item in ordered}.values())


def _wishes(by_kind: dict[str, list[Item]]) -> Iterator[tuple[Item, int]]:
    """Yield the wordings to add, the most needed first."""
    sessions, told, notes = by_kind["session"], by_kind["instruction"], by_kind["note"]
    rounds = [
        (sessions[:1], 1),
        (by_kind["work"][:2], 0),
        (notes[:2] + told[:2], 0),
        (by_kind["command"], 0),
        (sessions[1:2], 0),
        (notes[2:4] + told[2:4], 0),
        (sessions[2:3], 0),
        (sessions[:1], 2),
        (sessions[1:2], 1),
        (notes[:2], 1),
        (by_kind["work"][2:] + notes[4:] + told[4:], 0),
        (sessions[2:3], 1),
        (sessions[3:], 0),
        (sessions[1:2], 2),
    ]
    return ((item, form) for listed, form in rounds for item in listed)


def _line(item: Item, form: int, here: Here) -> str:
    if item.kind != "session":
        return f"- {item.forms[form]}"
    is_fresh = item.ts > times.stamp(here.now - AT_WORK)
    # One that has just ended in this very folder is most often the one that this follows.
    is_apart = item.is_unfinished or item.folder != here.folder
    state = " and may still be at work" if is_fresh and is_apart else ""
    return f"- {_age(item.ts, here)} ago{state}, {item.forms[form]}"


def _age(ts: str, here: Here) -> str:
    return "moments" if (age := times.age(ts, here.now)) == "0 minutes" else age
