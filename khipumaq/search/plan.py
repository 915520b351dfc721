"""Decides what to ask the store for a query, relaxing whatever finds nothing.

All that it may need to know follows from the query as typed, so a remote store is asked once.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice

from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.search import wanted
from khipumaq.search.query import MAX_PHRASE_TERMS, Query, Word, is_stop_word, parse, read_word
from khipumaq.search.spelling import Speller
from khipumaq.search.wanted import Wanted
from khipumaq.store.protocol import EVERYTHING, Clause, Filter, Match, Phrase, Readable, Scored
from khipumaq.store.terms import SAID, WORD, Analyzer, split_humps, texts_of
from khipumaq.text import one_line, regex

_ABSOLUTE = regex(r"(?:~|[A-Za-z]:)?/[^/]+/.")
_POSITION = regex(r"(?::[0-9]+){1,2}:?\Z")

# Of a longer query, the rarest words are used. They are sought among its first and last ones.
MAX_WORDS = 32
_WORDS_AT_EACH_END = 60
_MAX_PARTS = 100
# Counting takes time for each match, and a word that has so many is common enough.
_COUNTED = 50_000
_MAX_PATHS = 4
_MAX_ENDINGS = 8
_MAX_FLAGS = 4
_SPELLING_CHECKED = 12
_MAX_NAMED = 4
_FLAG_SAMPLE = 10
# With this many words, operators may be accidents of pasting.
SENTENCE_FROM = 3
_PART_WEIGHT = 0.5

ANYTHING_SAID = (Phrase((SAID,)),)


def endings(word: str, origins: Sequence[Origin]) -> Iterator[str]:
    """Yield an absolute path's part inside a known folder, or else ever shorter ends of it."""
    path = _POSITION.sub("", word.strip("\"'`(),;").replace("\\", "/"))
    if not _ABSOLUTE.match(path):
        return
    folders = {f.replace("\\", "/").rstrip("/") for o in origins for f in (o.cwd, o.checkout) if f}
    if inside := [path[len(folder) + 1 :] for folder in folders if path.startswith(f"{folder}/")]:
        yield min(inside, key=len)
        return
    parts = path.split("/")
    # A bare name is too little, unless it is evidently a file's.
    shortest = 1 if "." in parts[-1] else 2
    yield from ("/".join(parts[start:]) for start in range(2, len(parts) - shortest + 1))


@dataclass
class Plan:
    match: Match
    wanted: Wanted
    # Some word of the query, as typed, is stored nowhere.
    incomplete: bool
    notices: list[Notice]
    # The terms that stand in for mistyped words, each with that word.
    respelled: dict[str, Word]


class Planner:
    """Turns one query into what the store is asked to match."""

    def __init__(
        self, store: Readable, where: Filter, columns: tuple[str, ...], query: Query
    ) -> None:
        self._store, self._where, self._columns = store, where, columns
        self._query, self._analyzer = query, Analyzer()
        self._is_narrowed = bool(columns) or where != Filter(without=where.without)
        self._count = cache(self._counted)
        self._notices: list[Notice] = []
        self._absent: list[Word] = []
        self._split: list[Word] = []
        self._respelled: dict[str, Word] = {}
        # A path in any clone has the forms of two words. This has the one that was counted.
        self._whole_paths: dict[Clause, Clause] = {}
        self._typed = _at_the_ends([*query.words, *self._unquoted(query.phrases)])
        self._endings = dict(islice(self._paths(), _MAX_PATHS))
        self._parts = dict(self._compounds())
        # One word is its own sequence.
        is_whole = len(query.text.split()) > 1 and 1 < len(query.sequence) <= MAX_PHRASE_TERMS
        self._sequence = (Phrase(tuple(query.sequence)),) if is_whole else ()

    def asks(self) -> Iterator[Callable[[], object]]:
        """Yield whatever `plan` may ask of the store."""
        query = self._query
        derived = (each for some in (self._endings, self._parts) for w in some for each in some[w])
        flags = query.excluded[:_MAX_FLAGS]
        for word in (*self._typed, *query.phrases[:MAX_WORDS], *flags, *derived):
            yield partial(self._holders, word.clause)
            yield partial(self._occurs, word)
        yield from (
            partial(self._holders, each) for each in (ANYTHING_SAID, self._sequence) if each
        )
        for speller in self._spellers.values():
            yield from speller.asks()
        for word in flags:
            yield from self._samples_with(word)
        for clauses in self._ways_to_require() if query.phrases else ():
            yield partial(self._exists, clauses)

    def plan(self, weights: Mapping[str, float]) -> Plan:
        query = self._query
        flags = [word for word in query.excluded[:_MAX_FLAGS] if self._is_flag(word)]
        if flags:
            query = parse(query.text, self._analyzer, flags={word.text for word in flags})
        phrases = [word for word in query.phrases[:MAX_WORDS] if self._occurs(word)]
        unquoted = [word for word in query.phrases[:MAX_WORDS] if word not in phrases]
        loose = {word.clause for word in (*self._query.words, *self._unquoted(unquoted))}
        typed = [*(word for word in self._typed if word.clause in loose), *flags]
        words = self._rarest([found for word in typed for found in self._relaxed(word)])
        optional, required = clauses_of(words), clauses_of(phrases)
        if len(required) > 1 if unquoted else required and self._quotes_hinder():
            self._tell(f"{self._none} holds it all; relaxed so that quotes are optional.")
            optional, required = optional + required, ()
        self._explain(flags, unquoted)
        incomplete = bool(self._absent or self._split)
        sequence = self._sequence if self._sequence and self._holders(self._sequence) else ()
        compounds = [word for word in typed if word in self._parts] if words[1:] else []
        parts = clauses_of(part for word in compounds for part in self._parts[word])
        parts = tuple(part for part in parts if part not in optional + required)
        hints = (*parts, sequence) if sequence else parts
        match = Match(optional, required, clauses_of(query.excluded), weights, hints, self._columns)
        sought = [self._weighed(clause, 1.0) for clause in optional + required]
        sought += (self._weighed(part, _PART_WEIGHT) for part in parts)
        return Plan(
            match, Wanted(sought, sequence, query.text), incomplete, self._notices, self._respelled
        )

    @property
    def _none(self) -> str:
        return "Within these filters no episode" if self._is_narrowed else "No episode"

    def _tell(self, text: str) -> None:
        self._notices.append(Notice("query", text))

    def _counted(self, required: tuple[Clause, ...], is_filtered: bool) -> int:
        if is_filtered:
            match = Match(required=required, columns=self._columns)
            return self._store.count(match, self._where, 1)
        return self._store.count(Match(required=required), EVERYTHING, _COUNTED)

    def _holders(self, clause: Clause) -> int:
        """Count the episodes that hold it, whatever the filters."""
        is_guess = clause[0].terms[0] in self._respelled
        return 1 if is_guess else self._count((self._whole_paths.get(clause, clause),), False)

    def _exists(self, required: tuple[Clause, ...]) -> bool:
        return self._count(required, True) > 0

    def _occurs(self, word: Word) -> bool:
        if self._where == EVERYTHING and not self._columns:
            return self._holders(word.clause) > 0
        return self._exists((word.clause,))

    def _weighed(self, clause: Clause, weight: float) -> wanted.Word:
        rarity = wanted.rarity(self._holders(clause), self._holders(ANYTHING_SAID))
        return wanted.Word(clause, weight, rarity)

    def _unquoted(self, phrases: Sequence[Word]) -> list[Word]:
        return parse(" ".join(word.text for word in phrases), self._analyzer, operators=False).words

    def _paths(self) -> Iterator[tuple[Word, list[Word]]]:
        """Yield each absolute path with the ends of it that may name its file in another clone."""
        for word in self._typed:
            if re.search(r"[/\\].+[/\\]", word.text):
                shorter = list(endings(word.text, self._store.origins()))[-_MAX_ENDINGS:]
                yield word, self._words_of(shorter)

    def _compounds(self) -> Iterator[tuple[Word, list[Word]]]:
        """Yield each word of several parts with them. Another version may share only those."""
        room = _MAX_PARTS
        for word in self._typed:
            pieces = [found[0] for found in WORD.finditer(split_humps(word.text))]
            if len(pieces) == 1:
                # Of a sentence in a script without spaces, the terms are pairs of characters.
                pieces = list(word.terms)
            if len(pieces) > 1 and room > 0 and not word.text.endswith("*"):
                telling = [each for each in pieces if len(each) > 1 and not is_stop_word(each)]
                yield word, self._words_of(telling[:room])
                room -= len(telling)

    def _words_of(self, texts: Iterable[str]) -> list[Word]:
        return list(filter(None, (read_word(text, self._analyzer) for text in texts)))

    @cached_property
    def _spellers(self) -> dict[Word, Speller]:
        simple = (w for w in self._typed if len(w.terms) == 1 and not w.text.endswith("*"))
        return {
            word: Speller(letters[0], self._store, self._analyzer)
            for word in islice(simple, _SPELLING_CHECKED)
            if (letters := WORD.search(word.text))
        }

    def _samples_with(self, flag: Word) -> Iterator[Callable[[], list[Scored]]]:
        query = self._query
        if flag.text.startswith("-"):
            before = self._analyzer.terms(query.text.partition(f" {flag.text}")[0])[-1:]
            for required in ((Phrase(before + flag.terms),), flag.clause):
                match = Match(clauses_of(query.words), (required,))
                yield partial(self._store.match, match, self._where, _FLAG_SAMPLE, _FLAG_SAMPLE)

    def _is_flag(self, word: Word) -> bool:
        """Whether `go test -race` asks about a flag, and not for `go test` without `race`.

        It does if the episodes that fit the query best have the word with its dash.
        """
        flag = re.compile(rf"(?<=\S ){re.escape(word.text)}(?![\w-])")
        return any(
            flag.search(text.text)
            for sample in self._samples_with(word)
            for episode in self._store.get([hit.key for hit in sample()]).values()
            for text in texts_of(episode)
            if text.column != "code"
        )

    def _ways_to_require(self) -> list[tuple[Clause, ...]]:
        phrases, words = clauses_of(self._query.phrases), clauses_of(self._query.words)
        return [phrases, phrases + words, words]

    def _quotes_hinder(self) -> bool:
        """Whether they exclude each other, or are a pasted message's and keep out its twins."""
        phrases, both, words = self._ways_to_require()
        return not self._exists(phrases) or (
            len(words) >= SENTENCE_FROM
            # A message quotes a name or a path; a person quotes several words.
            and not any(" " in word.text for word in self._query.phrases)
            and not self._exists(both)
            and self._exists(words)
        )

    def _relaxed(self, word: Word) -> list[Word]:
        """Return the word if it is stored; else its parts, or a near spelling, or nothing."""
        if short := next(filter(self._occurs, self._endings.get(word, ())), None):
            clause = tuple(dict.fromkeys(word.clause + short.clause))
            self._whole_paths[clause] = short.clause
            return [Word(word.text, clause)]
        if self._occurs(word):
            return [word]
        if found := list(filter(self._occurs, self._parts.get(word, ()))):
            self._split.append(word)
            return found
        # A word that only the filters hide is spelled right.
        may_be_slip = word in self._spellers and not self._holders(word.clause)
        if may_be_slip and (term := self._spellers[word].nearest()):
            self._respelled[term] = word
            return [Word(word.text, (Phrase((term,)),))]
        self._absent.append(word)
        return []

    def _rarest(self, words: list[Word]) -> list[Word]:
        clauses = list(dict.fromkeys(word.clause for word in words))
        if len(clauses) <= MAX_WORDS:
            return words
        self._tell(f"The query is long, so its {MAX_WORDS} rarest words were used.")
        kept = set(sorted(clauses, key=self._holders)[:MAX_WORDS])
        return [word for word in words if word.clause in kept]

    def _explain(self, flags: list[Word], unquoted: list[Word]) -> None:
        for words, sentence in (
            (flags, 'Read {} as a flag; to exclude a word, write -"word".'),
            (unquoted, f"{self._none} holds the phrase {{}}; relaxed to its words."),
            (self._split, f"{self._none} holds {{}} as written; relaxed to the parts."),
            (self._absent, f"{self._none} holds {{}}; relaxed to the other words."),
        ):
            if words:
                self._tell(sentence.format(listed(map(quoted, words))))


def _at_the_ends(words: Iterable[Word]) -> list[Word]:
    distinct = list({word.clause: word for word in words}.values())
    return distinct[:_WORDS_AT_EACH_END] + distinct[_WORDS_AT_EACH_END:][-_WORDS_AT_EACH_END:]


def clauses_of(words: Iterable[Word]) -> tuple[Clause, ...]:
    return tuple(dict.fromkeys(word.clause for word in words))[:MAX_WORDS]


def quoted(word: Word) -> str:
    return f"`{one_line(word.text.strip('.,;:!?'), 30)}`"


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MAX_NAMED} more" if distinct[_MAX_NAMED:] else ""
    return ", ".join(distinct[:_MAX_NAMED]) + more
