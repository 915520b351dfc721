"""Lays out a search's hits for reading: by session, with each thing said once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from khipumaq.search.cutting import is_old_side
from khipumaq.search.hits import Followed, Hit, Passage
from khipumaq.search.lookup import short_key, split_step
from khipumaq.text import regex

# A shorter text may be within another by chance.
_TELLING_LETTERS = 30
# So many characters between two passages are only line breaks, or a fence.
_ADJACENT = 12
_AGAIN = "(the same as in another hit)"
_NO_LETTER = regex(r"\W+")
_STEPS = {"command": "ran", "edit": "edited", "path": "used", "tool": "called"}
_OUTPUTS = {"output": "output of", "error": "error of", "file": "read"}
_THEN = {"answer": "answer of", "objection": "then", "outcome": "then", "change": "later"}


class Item(NamedTuple):
    """A passage, or what followed one."""

    hit: Hit
    said: Passage | Followed

    @property
    def ts(self) -> str:
        return self.said.ts if isinstance(self.said, Followed) else self.hit.ts or ""

    @property
    def short_key(self) -> str:
        key, step = split_step(self.said.key) if self.hit.session_id else (self.hit.key, None)
        return short_key(key, step)

    @property
    def role(self) -> str:
        """Who said it, or what a step did."""
        said = self.said
        if isinstance(said, Followed):
            return f"{_THEN[said.kind]} {said.said_by}"
        if said.said_by:
            doing = {"reasoning": ", thinking", "brief": ", to a subagent"}.get(said.found_in, "")
            under = f' under "{said.about}"' if said.about else ""
            return f"{said.said_by}{', concluding' if said.concludes else doing}{under}"
        verb = _STEPS.get(said.found_in) or _OUTPUTS.get(said.found_in, said.found_in)
        is_old = said.found_in == "edit" and is_old_side(said.text)
        return (f"{verb} `{said.about}`" if said.about else verb) + ", the old text" * is_old


def offers(hits: Sequence[Hit]) -> Iterator[tuple[int, list[Item]]]:
    """Yield each passage, best first, with its hit's place and what must be shown beside it."""
    shown, told = "", set[tuple[str, str]]()
    ranked = [(at, passage) for at, hit in enumerate(hits) for passage in hit.passages]
    for at, passage in sorted(ranked, key=lambda each: -each[1].score):
        hit, items = hits[at], []
        if (passage.key, passage.text) in told:
            continue
        is_known = _is_within(passage.text, shown) or (
            passage.repeats and _is_telling(passage.text)
        )
        for said in _with_companions(hit, passage):
            is_news = isinstance(said, Followed) and said.kind != "answer"
            is_new = is_news or not (is_known if said is passage else _is_within(said.text, shown))
            if is_new and (said.key, said.text) not in told:
                told.add((said.key, said.text))
                shown += _letters(said.text)
                items.append(Item(hit, said))
        if is_known and items:
            # It went on differently this time.
            items.insert(0, Item(hit, structs.replace(passage, text=_AGAIN, highlights=[])))
        yield at, items


def _with_companions(hit: Hit, passage: Passage) -> Iterator[Passage | Followed]:
    """Yield the passage; for a prompt, its answer; and how it went on."""
    yield passage
    is_prompt = passage.said_by == "person"
    if is_prompt:
        yield from [each for each in hit.passages if each.concludes][:1]
    yield from (each for each in hit.then if is_prompt or each.kind != "answer")


def by_session(offered: Sequence[list[Item]]) -> list[list[Item]]:
    """Group the items by session, the one with the best passage first."""
    groups: dict[str, list[Item]] = {}
    for item in (item for items in offered for item in items):
        groups.setdefault(item.hit.session_id or item.hit.key, []).append(item)
    return list(map(in_order, groups.values()))


def in_order(items: Sequence[Item]) -> list[Item]:
    """Order items by hit, the best first, and each hit's as they happened."""
    keys = list(dict.fromkeys(item.hit.key for item in items))
    return sorted(items, key=lambda item: (keys.index(item.hit.key), _place(item)))


def gap_between(before: Item, item: Item) -> str | None:
    """Return what joins two passages of one text, or None if they are of two."""
    one, other = before.said, item.said
    if not (isinstance(one, Passage) and isinstance(other, Passage)):
        return None
    if (one.key, one.found_in) != (other.key, other.found_in):
        return None
    is_new = other.about and other.about != one.about and other.about not in one.text
    heading = f'(under "{other.about}") ' if is_new else ""
    return "" if other.start - one.end <= _ADJACENT else f"… {heading}"


def _place(item: Item) -> tuple[int, ...]:
    """Order one hit's items as they happened: the prompt, the steps, the reply, what followed."""
    if isinstance(item.said, Followed):
        return (3,)
    stage = {"prompt": 0, "brief": 0, "response": 2}.get(item.said.found_in, 1)
    is_result = item.said.found_in in _OUTPUTS
    return stage, split_step(item.said.key)[1] or 0, is_result, item.said.start


def _letters(text: str) -> str:
    return _NO_LETTER.sub("", text)


def _is_telling(text: str) -> bool:
    return len(_letters(text)) > _TELLING_LETTERS


def _is_within(text: str, shown: str) -> bool:
    return _is_telling(text) and _letters(text) in shown
