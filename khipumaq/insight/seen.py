"""The stored failures that are close to an error, and what an agent is told of one unasked."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from khipumaq.insight import commands, fixes
from khipumaq.insight.fixes import Failure
from khipumaq.insight.signature import Signature, shared, signature_of
from khipumaq.insight.tool_hook import Failed, Hint
from khipumaq.marks import HINT_START, RECORD_NOTE
from khipumaq.model import Card, Step
from khipumaq.store.cards import FAILURE, HINTED, unpacked
from khipumaq.store.protocol import Filter, Match, Phrase, Readable
from khipumaq.store.terms import Analyzer
from khipumaq.text import ends, printable_line, regex

# Of the failures that share a part of a line with an error, the latest so many are compared.
_CANDIDATES = 2000

_FRAGMENT_WORDS = range(3, 20)
_FRAGMENT_HITS, _FRAGMENT_SESSIONS = 200, 20

QUOTE_LENGTH = 500
# Each of the two failures must have this share of its lines in the other.
_CLOSE = 0.6
_HINT_CANDIDATES = 200
_READ_LENGTH = 16_384
_KEY = regex(r"[\w:.-]{1,80}", re.ASCII)
# Any code can have these, each time for a reason of its own.
_SLIP = regex(
    r"(?:error : )?(?:assert|expect|test timed out|panic : runtime error"
    r"|(?:index|key|value|type|attribute|name|reference|range|syntax|indentation|zerodivision"
    r"|unboundlocal|recursion)error\b|.*\b(?:nullpointer|nullreference|\w*outofbounds)exception\b)"
)
# A client puts a hook's text inside a tag of its own.
_TAG = regex(r"<(?=[/|A-Za-z])")


class Seen(NamedTuple):
    card: Card
    failure: Failure
    # The share of the asked error's lines that the stored one has, and the other way round.
    covered: float
    covering: float
    # No line matched only a part of another.
    is_exact: bool

    @property
    def closeness(self) -> float:
        return (2 * self.covered + self.covering + self.is_exact) / 4


def candidates(store: Readable, asked: Signature, where: Filter) -> list[str]:
    card_versions = store.card_versions(FAILURE, where, tags) if (tags := asked.tags()) else {}
    return sorted(card_versions, key=lambda card_id: (-card_versions[card_id], card_id))[
        :_CANDIDATES
    ]


def compared(store: Readable, asked: Signature, ids: list[str]) -> Iterator[Seen]:
    """Yield the failures that have a line in common with the error."""
    for card, failure in unpacked(store.cards(FAILURE, ids), Failure):
        if lines := len(shared(asked, failure.signature, in_part=True)):
            theirs = len(failure.lines if asked.lines else failure.labels)
            is_exact = lines == len(shared(asked, failure.signature))
            yield Seen(card, failure, lines / len(asked.telling), min(1, lines / theirs), is_exact)


def _holding(store: Readable, fragment: str, where: Filter) -> Iterator[Seen]:
    """Yield the failures that have these few words in a line, wherever in it they stand."""
    analyzer = Analyzer()
    if "\n" in fragment or len(terms := analyzer.terms(fragment)) not in _FRAGMENT_WORDS:
        return
    phrase = Phrase(terms)
    hits = store.match(Match(required=((phrase,),)), where, _FRAGMENT_HITS)
    sessions = tuple(dict.fromkeys(hit.session_id for hit in hits))[:_FRAGMENT_SESSIONS]
    ids = list(store.card_versions(FAILURE, replace(where, sessions=sessions))) if sessions else []
    for card, failure in unpacked(store.cards(FAILURE, ids), Failure):
        if phrase.spelled in analyzer.indexed(failure.error):
            yield Seen(card, failure, 1, 0, is_exact=False)


def _close_ones(store: Readable, asked: Signature, ids: list[str]) -> list[Seen]:
    # One line may have been pasted of many, or a whole log around one.
    return [seen for seen in compared(store, asked, ids) if max(seen.covered, seen.covering) > 0.5]


def seen_before(store: Readable, own: Readable, text: str, where: Filter) -> list[Seen]:
    """Find earlier failures like this one: those with a fix first, then the closest, then the
    latest. `own` is this machine's part of the store.
    """
    asked = signature_of(text)
    holding = partial(_holding, store, text.strip(), where)
    # The words are sent only if they may be needed, as they may be a local-only failure's.
    is_known = store is own or _close_ones(own, asked, candidates(own, asked, where))
    ahead = [] if is_known else [lambda: next(holding(), None)]
    store.together([partial(candidates, store, asked, where), *ahead])
    ids = candidates(store, asked, where)
    store.together([lambda: list(store.cards(FAILURE, ids)), *ahead])
    return sorted(
        _close_ones(store, asked, ids) or holding(),
        key=lambda seen: (
            bool(seen.failure.fix),
            round(seen.closeness, 1),
            seen.failure.ts,
            seen.card.id,
        ),
        reverse=True,
    )


def hint_for(store: Readable, person: str, failed: Failed) -> Hint | None:
    """Find the closest of this person's earlier failures whose fix is worth telling."""
    asked = signature_of(failed.output, failed.is_certain)
    where = Filter(person=person, without=failed.session_id)
    found = [
        each
        for each in _close(store, asked, where)
        if _suits(each, failed) and not _is_others_slip(each.failure, asked, failed)
    ]
    if not found:
        return None
    best = max(found, key=lambda each: (each.closeness, each.failure.ts))
    text = (
        f"{HINT_START}, and that work then succeeded after these"
        f" steps, quoted: {_quotation(best.failure)} For all of it, recall the key"
        f" {best.failure.key}. {RECORD_NOTE}"
    )
    return Hint(text, ("\n".join(sorted(asked.lines)), best.card.id))


def _close(store: Readable, asked: Signature, where: Filter) -> list[Seen]:
    ids = candidates(store, asked, where)
    hinted = store.card_versions(FAILURE, where, [HINTED]) if ids[_HINT_CANDIDATES:] else ids
    ids = [card_id for card_id in ids if card_id in hinted][:_HINT_CANDIDATES]
    found = compared(store, asked, ids)
    return [each for each in found if min(each.covered, each.covering) >= _CLOSE]


def _suits(found: Seen, failed: Failed) -> bool:
    failure = found.failure
    # The name of a test that fails again does not say that it fails for the same reason.
    if not (failure.is_worth_a_hint and failure.lines and _KEY.fullmatch(failure.key)):
        return False
    programs = {
        commands.action(each).partition(" ")[0] for each in (failed.command, failure.command)
    }
    return len(programs) == 1 or (failed.is_certain and found.is_exact)


def _is_others_slip(failure: fixes.Failure, asked: Signature, failed: Failed) -> bool:
    """Whether the failure was a mistake in other code.

    Its edit helps only in the same test, or where its file is named.
    """
    edits = [step for step in (failure.fix[number] for number in failure.remedy) if step.edit]
    if not edits or not all(map(_SLIP.match, shared(asked, failure.signature, in_part=True))):
        return False
    edited = {_ends_of(path)[-1] for step in edits for path in step.paths}
    named = re.findall(r"[\w.-]+", f"{failed.command} {ends(failed.output, _READ_LENGTH)}")
    return edited.isdisjoint(named) and set(asked.labels).isdisjoint(failure.labels)


def _quotation(failure: fixes.Failure) -> str:
    """Quote the failure as a JSON string, so that nothing in it can end the quotation."""
    steps = list(dict.fromkeys(_told(failure.fix[number]) for number in failure.remedy))
    length = QUOTE_LENGTH
    while True:
        text = " ; ".join(printable_line(step, length) for step in steps)
        # A model reads characters that a person cannot see.
        visible = "".join(each if each.isprintable() else "\ufffd" for each in text)
        quoted = _TAG.sub(r"\\u003c", json.dumps(visible, ensure_ascii=False))
        if len(quoted) <= QUOTE_LENGTH:
            return quoted
        length = length * 9 // 10


def _told(step: Step) -> str:
    if not step.edit:
        return f"$ {step.command}"
    names = ", ".join("/".join(_ends_of(path)) for path in step.paths)
    return f"edit {names}: {step.edit}"


def _ends_of(path: str) -> list[str]:
    return re.split(r"[/\\]", path)[-2:]
