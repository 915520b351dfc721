"""Keeps an answer under the size at which clients cut it off, with a way to ask for the rest."""

from collections.abc import Iterator
from typing import Any

import msgspec

from khipumaq.errors import UsageError
from khipumaq.model import Answer
from khipumaq.text import ends

# Codex cuts a result at about 40 KB.
ANSWER_BYTES = 36_000
MAX_HITS = 50
MAX_NEIGHBOURS = 5
SHAPES = ("clusters", "bridges", "gaps")
_MAX_LISTED = 50
_MAX_SHAPES = 20
_CLUSTER_PROJECTS = 5
_NEIGHBOUR_BYTES = 10_000
_NEIGHBOUR_LENGTH = 1_500
# A character takes at most seven bytes, so a piece always fits in a part.
_PIECE_LENGTH = 1_000
_ENTRY_LENGTH = 4_500

_EPISODE_TEXTS = ("response", "user_message", "reasoning")
_STEP_TEXTS = ("input", "command", "edit", "output")


def encoded(answer: object) -> bytes:
    return msgspec.json.encode(answer)


def _size(value: object) -> int:
    # An answer is JSON inside a string of the protocol's JSON, so it is escaped twice.
    return len(encoded(encoded(value).decode()))


def fit_page(answer: Answer, name: str, offset: int) -> Answer:
    while _size(answer) > ANSWER_BYTES and len(answer[name]) > 1:
        answer[name].pop()
        answer["next_offset"] = offset + len(answer[name])
    return answer


def fit_list(answer: Answer, name: str) -> Answer:
    """For a list that has no further pages."""
    if _size(answer) > ANSWER_BYTES and len(answer[name]) > 1:
        answer["notices"].append(f"The last {name} did not fit; a shell's `khipumaq` lists all.")
    while _size(answer) > ANSWER_BYTES and len(answer[name]) > 1:
        answer[name].pop()
    return answer


def fit_matches(answer: Answer) -> Answer:
    for match in fit_list(answer, "matches")["matches"]:
        while _size(answer) > ANSWER_BYTES and match["fix"]:
            del match["fix"][0]
            match["shortened"] = True
    return answer


def with_topology(answer: Answer, shape: Answer) -> Answer:
    """`shape` has the lists without the graph, which is for `khipumaq topology` to give."""
    notices = [*answer["notices"], *shape.pop("notices")]
    answer |= {"withheld": shape.pop("withheld")} if "withheld" in shape else {}
    for cluster in shape["clusters"]:
        del cluster["projects"][_CLUSTER_PROJECTS:]
    for listed in range(_MAX_SHAPES, -1, -1):
        answer["topology"] = {name: shape[name][:listed] for name in SHAPES}
        is_cut = answer["topology"] != shape
        more = [f"Up to {listed} of each are listed; `khipumaq topology` in a shell has all."]
        answer["notices"] = list(dict.fromkeys(notices + more * is_cut))
        if _size(answer) <= ANSWER_BYTES:
            break
    return answer


def fit_description(answer: Answer) -> Answer:
    for name in ("projects", "hosts", "people"):
        if len(answer[name]) > _MAX_LISTED:
            answer["notices"].append(
                f"Only the {_MAX_LISTED} largest of {len(answer[name])} {name} are listed;"
                " `khipumaq describe` in a shell lists all."
            )
            answer[name] = answer[name][:_MAX_LISTED]
    machines = answer["fleet"]["machines"] if answer["fleet"] else []
    if machines and _size(answer) > ANSWER_BYTES:
        answer["notices"].append("Not every machine is listed; `khipumaq fleet status` lists all.")
        while machines and _size(answer) > ANSWER_BYTES:
            machines.pop()
    return answer


def fit_entry(answer: Answer) -> Answer:
    """A commit's message or a passage, whose whole is in the repository."""
    if len(answer.get("text", "")) > _ENTRY_LENGTH:
        answer["text"] = ends(answer["text"], _ENTRY_LENGTH)
        answer["notices"].append(f"This is shortened; the whole is at {answer['source']}.")
    return answer


def fit_episode(answer: Answer, part: int) -> Answer:
    """The answer if it fits; else its `part`th part. The parts' texts join up to the whole."""
    if _size(answer) > ANSWER_BYTES:
        _shorten_neighbours(answer)
    parts = [answer] if _size(answer) <= ANSWER_BYTES else list(_parts(answer))
    if not 1 <= part <= len(parts):
        raise UsageError(f"`part` must be from 1 to {len(parts)} for this episode.")
    if len(parts) == 1:
        return parts[0]
    more = f" Call recall again with part={part + 1} for more." if part < len(parts) else ""
    notice = f"This is part {part} of {len(parts)} of a long episode.{more}"
    notices = [*answer["notices"], notice]
    return {**parts[part - 1], "part": part, "parts": len(parts), "notices": notices}


def _shorten_neighbours(answer: Answer) -> None:
    sides = [side for side in ("before", "after") if side in answer]
    whole, length = {side: answer[side] for side in sides}, _NEIGHBOUR_LENGTH
    while _size([answer[side] for side in sides]) > _NEIGHBOUR_BYTES and length > 10:
        for side in sides:
            answer[side] = [
                {
                    "key": other["key"],
                    "ts": other["ts"],
                    "user_message": ends(other["user_message"], length),
                    "response": ends(other["response"], length),
                    "shortened": True,
                }
                for other in whole[side]
            ]
        length //= 2


def _parts(answer: Answer) -> Iterator[Answer]:
    def empty() -> Answer:
        return {**answer, **dict.fromkeys(_EPISODE_TEXTS, ""), "steps": []}

    part = empty()
    room = budget = ANSWER_BYTES - _size(part)
    for number, name, piece in _pieces(answer):
        step = None if number is None else _step_shell(answer["steps"][number], number)
        is_new = not part["steps"] or part["steps"][-1]["number"] != number
        cost = _size(piece) + (_size(step) + 1 if is_new else 0)
        if cost > room and room < budget:
            yield part
            part, room, is_new = empty(), budget, True
            cost += _size(step)
        if step and is_new:
            part["steps"].append(step)
        target = part["steps"][-1] if step else part
        target[name] = target[name] + piece if target[name] else piece
        room -= cost
    yield part


def _pieces(answer: Answer) -> Iterator[tuple[int | None, str, Any]]:
    """The step's number, if it is a step's, the field's name and a piece of its value."""
    for name in _EPISODE_TEXTS:
        yield from ((None, name, piece) for piece in _cut(answer[name]))
    for number, step in enumerate(answer["steps"]):
        # Even a step with no text at all must appear.
        yield number, "input", ""
        yield from ((number, "paths", [path]) for path in step["paths"])
        for name in _STEP_TEXTS:
            yield from ((number, name, piece) for piece in _cut(step[name] or ""))


def _cut(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE_LENGTH] for start in range(0, len(text), _PIECE_LENGTH))


def _step_shell(step: Answer, number: int) -> Answer:
    return {
        **step,
        "input": "",
        "output": "",
        "command": None,
        "edit": None,
        "paths": [],
        "number": number,
    }
