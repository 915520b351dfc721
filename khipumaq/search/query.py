"""Reads a query, and the period that it names. What is not an operator is words to look for."""

import calendar
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta

from khipumaq.store.protocol import Clause, Phrase
from khipumaq.store.terms import MAX_TERM_LENGTH, WORD, Analyzer, fold
from khipumaq.text import encodable, ends, regex, without_escapes

# Of a longer query the start and the end are read; that is where a stack trace has its news.
MAX_QUERY_LENGTH = 8000
MAX_PHRASE_TERMS = 64

_STOP_WORDS = """
    a about after again all also am an and any are as at be because been before being between both
    but by can could d did didn do does doesn doing don during each for from had has have having he
    her here hers him his how i if in into is isn it its just ll m me more most my no nor not of on
    once only or other our ours own re s same she should so some such t than that the their theirs
    them then there these they this those through to too until us ve very was wasn we were what
    when where which while who whom whose why will with would you your yours
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

_TOKEN = regex(r"""(-?)["“„]([^"“”]+)["”“](?=[\s.,;:!?)]|$)|\S+""")
_EXCLUSION = regex(r"-(?![\d-])\w(?:[\w./-]+\*?|(?<![\x00-\x7f]))")
_POSSESSIVE = regex(r"(?<=\w)['’]s\b")
_HASH = regex(r"(?=.*\d)[0-9a-f]{6,}|[a-f]{7,}")
_SHORT_HASH_LENGTHS = range(7, 13)
# A prefix that reaches into one of these is longer than the stem that is stored.
_ENDINGS = """
    able al ally ance ant ate ated ating ation ative ator ed ement ence ent er es ful ible ic ical
    ies ility iness ing ion ism ity ive ization ize izing ly ment ness ous y
"""
ENDINGS = _ENDINGS.split()

Period = tuple[date, date]

_NAMES = """january february march april may june july august september october november december"""
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\b\.?"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)[0-9]{2})\b"
_LEAD = r"\b(?:in|on|from|during|of|last|early|late|mid)[ -]"
# "May" and "march" are other words too, so a month needs a number or a word that leads to it.
_CALENDAR = [
    regex(pattern)
    for pattern in (
        rf"(?<![\w./-]){_YEAR}-(?P<month>[01][0-9])-(?P<day>[0-3][0-9])(?![0-9/-])",
        rf"\b{_DAY} (?:of )?{_MONTH},? ?{_YEAR}",
        rf"\b{_MONTH} {_DAY},? ?{_YEAR}",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"{_LEAD}(?:the )?{_DAY} (?:of )?{_MONTH}",
        rf"{_LEAD}{_MONTH}(?: {_DAY})?",
    )
]
_AGO = regex(r"\b(?:([0-9]{1,3}|an?|two|three) (day|week|month)s? ago|last (week|month))\b")
_WORDS = {"a": 1, "an": 1, "two": 2, "three": 3}
_DAYS_IN = {"day": 1, "week": 7, "month": 30}
_DAY_NAMED = regex(rf"\b(today|yesterday)\b|\b(?:on|last) ({'|'.join(WEEKDAYS)})\b")


@dataclass(frozen=True)
class Word:
    """A typed word or phrase, and the forms in which the index may hold it."""

    text: str
    clause: Clause

    @property
    def terms(self) -> tuple[str, ...]:
        return self.clause[0].terms


@dataclass
class Query:
    text: str
    words: list[Word] = field(default_factory=list)
    phrases: list[Word] = field(default_factory=list)
    excluded: list[Word] = field(default_factory=list)
    # Every term that is asked for, in order, stop words too.
    sequence: list[str] = field(default_factory=list)


def parse(
    text: str, analyzer: Analyzer, operators: bool = True, flags: Container[str] = ()
) -> Query:
    """Parse a query: `"a phrase"` is required, `-word` excluded and `prefix*` completed.

    Text of several lines was pasted, so its quotes and dashes are not operators. Nor are the dashes
    of `flags`.
    """
    text = ends(without_escapes(encodable(text)).strip(), MAX_QUERY_LENGTH)
    operators = operators and "\n" not in text
    query = Query(text)
    common: list[Word] = []
    for token in _tokens(text, operators):
        if not (word := read_word(token.text, analyzer, token.quoted)):
            continue
        if token.negated and token.text not in flags:
            query.excluded.append(word)
            continue
        query.sequence += analyzer.terms(token.text)
        if token.quoted:
            query.phrases.append(word)
        else:
            (common if is_stop_word(token.text) else query.words).append(word)
    if not query.words and not query.phrases:
        query.words = common
    if not query.words and not query.phrases and query.excluded:
        # There is nothing to take them away from, so `-rf` is a flag.
        return parse(text, analyzer, operators=False)
    return query


@dataclass(frozen=True)
class _Token:
    text: str
    quoted: bool = False
    negated: bool = False


def _tokens(text: str, operators: bool) -> Iterator[_Token]:
    if not operators:
        yield from map(_Token, text.split())
        return
    for found in _TOKEN.finditer(text):
        if found[2]:
            yield _Token(found[2], quoted=True, negated=bool(found[1]))
        else:
            yield _Token(found[0], negated=_EXCLUSION.fullmatch(found[0]) is not None)


def is_stop_word(text: str) -> bool:
    words = re.split("['’]", text.strip(".,;:!?()\"'“”").lower())
    return STOP_WORDS.issuperset(words)


def read_word(text: str, analyzer: Analyzer, quoted: bool = False) -> Word | None:
    """Read one word, or return None if it has no letter or digit.

    `src/app.py` is a phrase of its parts.
    """
    bare = text if quoted else _POSSESSIVE.sub("", text)
    terms = analyzer.terms(bare)[:MAX_PHRASE_TERMS]
    if not terms:
        return None
    last = [*WORD.finditer(bare)][-1:]
    ending = fold(last[0][0])[:MAX_TERM_LENGTH] if last else terms[-1]
    forms = [Phrase(terms), Phrase(analyzer.parts(bare)[:MAX_PHRASE_TERMS] or terms)]
    if last and last[0][1]:
        # One such character is stored as the start of a pair.
        forms.append(Phrase(terms, prefix=len(ending) == 1))
    elif last and bare[last[0].end() :] == "*":
        forms.append(Phrase((*terms[:-1], ending), prefix=True))
        forms += (Phrase((*terms[:-1], stem)) for stem in _shorter_stems(ending, analyzer))
    elif len(terms) == 1 and _HASH.fullmatch(ending):
        forms.append(Phrase((ending,), prefix=True))
        forms += (Phrase((analyzer.stem(ending[:length]),)) for length in _SHORT_HASH_LENGTHS)
    return Word(text, tuple(dict.fromkeys(forms)))


def _shorter_stems(prefix: str, analyzer: Analyzer) -> list[str]:
    """Return the stems that are shorter than the prefix, such as `configur` for `configurat*`."""
    completions = (
        prefix + ending[typed:]
        for ending in ENDINGS
        for typed in range(len(ending))
        if prefix.endswith(ending[:typed])
    )
    stems = map(analyzer.stem, completions)
    return sorted({stem for stem in stems if len(stem) > 2 and not stem.startswith(prefix)})


def named_period(query: str, today: date) -> Period | None:
    """Return the first and last day of a period that the query names.

    A date without a year is the latest such.
    """
    text = query.lower()
    for pattern in _CALENDAR:
        if (found := pattern.search(text)) and (period := _on_calendar(found.groupdict(), today)):
            return period
    if found := _DAY_NAMED.search(text):
        if found[1]:
            back = int(found[1] == "yesterday")
        else:
            back = (today.weekday() - WEEKDAYS.index(found[2]) - 1) % 7 + 1
        return today - timedelta(back), today - timedelta(back)
    if found := _AGO.search(text):
        days, number = _DAYS_IN[found[2] or found[3]], found[1] or "a"
        middle = today - timedelta(days * (_WORDS.get(number) or int(number)))
        # Nobody counts such a thing to the day.
        return middle - timedelta(days - 1), middle + timedelta(days - 1)
    return None


def written_date(text: str, today: date) -> Period | None:
    """Return the day or month of a text that is nothing else, such as `3 march` or `may 2026`."""
    for pattern in _CALENDAR:
        if found := pattern.fullmatch(text) or pattern.fullmatch(f"in {text}"):
            return _on_calendar(found.groupdict(), today)
    return None


def _on_calendar(parts: dict[str, str | None], today: date) -> Period | None:
    name, day = parts["month"] or "", int(parts.get("day") or 0)
    month = _MONTHS.get(name) or int(name)
    is_to_come = (month, day) > (today.month, today.day)
    year = int(parts.get("year") or today.year - is_to_come)
    try:
        first = date(year, month, day or 1)
    except ValueError:
        return None
    return first, first if day else first.replace(day=calendar.monthrange(year, month)[1])
