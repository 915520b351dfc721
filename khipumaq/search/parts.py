"""Divides what is too long for one answer into parts, counted from either end."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from khipumaq.errors import NotFoundError, UsageError

_Item = TypeVar("_Item")


def packed(
    items: Sequence[_Item], size: Callable[[_Item], int], room: int, from_end: bool = False
) -> list[list[_Item]]:
    """Fill parts with the items, in their order. There is at least one part.

    With `from_end` the last part is filled first, so that whoever asks for the end gets a full one.
    """
    parts: list[list[_Item]] = [[]]
    left = room
    for item in reversed(items) if from_end else items:
        cost = size(item)
        if cost > left and parts[-1]:
            parts.append([])
            left = room
        parts[-1].append(item)
        left -= cost
    return [part[::-1] for part in reversed(parts)] if from_end else parts


def chosen(parts: Sequence[_Item], part: int) -> _Item:
    """Return the part with this number: 1 is the first, and -1 the last."""
    if not 1 <= abs(part) <= (count := len(parts)):
        raise UsageError(f"`part` must be from 1 to {count}, or from the end -1 to -{count}.")
    return parts[part - 1 if part > 0 else part]


def part_with(words: str, texts: Sequence[str], start: int) -> tuple[int, list[int]]:
    """Return the number of the first part from `start` on in which the words begin, and of others.

    Case and spacing do not count. If only earlier parts have them, it is the last of those.
    """
    wanted, *squeezed = ("".join(text.casefold().split()) for text in (words, *texts))
    whole, bounds = "".join(squeezed), pairwise(accumulate(map(len, squeezed), initial=0))
    places = [
        number
        for number, (begin, end) in enumerate(bounds, 1)
        if whole.find(wanted, begin, end + len(wanted) - 1) >= 0
    ]
    if not places:
        raise NotFoundError("Those words are not in it. Give fewer, or leave `find` out.")
    first, *later = [place for place in places if place >= start] or places[-1:]
    return first, later


def position(part: int, count: int, argument: str = "part=") -> str:
    """Say which part this is, and how to ask for the rest."""
    if part < 0:
        earlier = f" {argument}{part - 1} gives what came before." if -part < count else ""
        return f"This is part {-part} of {count}, counted from the end.{earlier}"
    later = f" {argument}{part + 1} goes on, {argument}-1 gives the end." if part < count else ""
    return f"This is part {part} of {count}.{later}"
