"""Decides what to ask the store for a query, relaxing whatever finds nothing."""

import difflib
import re
import string
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from msgspec import structs

from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.search.query import MAX_PHRASE_TERMS, Query, Word, is_stop_word, parse, read_word
from khipumaq.store.protocol import EVERYTHING, MAX_SCORED, Clause, Filter, Match, Phrase, Readable
from khipumaq.store.terms import WORD, Analyzer, fold, passages, split_humps
from khipumaq.text import counted, ends, one_line, regex

_LENGTHS = range(4, 31)
# In a shorter word, one changed letter usually makes another word and not a slip.
_CHANGED_LETTER_FROM = 5
# Only a word this long is still recognised in another form, or with two slips.
_LONG_FROM = 8
_STEMS_TRIED = 4
_EPISODES_READ = 5
_CHARACTERS_READ = 20_000

_ABSOLUTE = regex(r"(?:~|[A-Za-z]:)?/[^/]+/.")
_POSITION = regex(r"(?::[0-9]+){1,2}:?\Z")

# Of a longer query, the rarest words are used.
MAX_WORDS = 32
_COMMON_FROM = 500
# Even counting takes time for each match, so a word with this many is left out.
MATCH_BUDGET = 20_000
_MAX_PATHS = 4
_MAX_RESPELLED = 4
_MAX_NAMED = 4
_FLAG_SAMPLE = 10
# With this many words, operators may be accidents of pasting.
_SENTENCE_FROM = 3


def nearest(word: str, store: Readable, analyzer: Analyzer) -> str | None:
    """Return the stored word that a typing mistake may mean.

    Many a mistake stems like a real word (`readis`, `ready`).

    So each likely stem is checked against the words that stored episodes really have.
    """
    word = fold(word)
    if not word.isalpha() or len(word) not in _LENGTHS:
        return None
    slips, is_long = _slips(word), len(word) >= _LONG_FROM
    known = store.vocabulary(sorted(set(map(analyzer.stem, slips))))
    for stem in sorted(known, key=lambda stem: (-known[stem], stem))[:_STEMS_TRIED]:
        forms = sorted(_forms(stem, store, analyzer))
        near = [form for form in forms if form in slips] or (forms if is_long else [])
        if near or (stem in slips and is_readable(Phrase((stem,)), store, analyzer)):
            return near[0] if near else stem
    for stem in _similar_stems(word, store) if is_long else ():
        for form in sorted(_forms(stem, store, analyzer)):
            if not slips.isdisjoint(_slips(form)):
                return form
    return None


def _slips(word: str) -> set[str]:
    """Return every word that is one dropped, added, changed or swapped letter away."""
    letters = set(string.ascii_lowercase if word.isascii() else word)
    found = set()
    for at in range(len(word) + 1):
        before, after = word[:at], word[at:]
        found.add(before + after[1:])
        found.add(before + after[1:2] + after[:1] + after[2:])
        found.update(before + letter + after for letter in letters)
        if len(word) >= _CHANGED_LETTER_FROM:
            found.update(before + letter + after[1:] for letter in letters)
    return {slip for slip in found if len(slip) >= _LENGTHS.start and slip != word}


def _similar_stems(word: str, store: Readable) -> list[str]:
    def similarity(stem: str) -> float:
        # Letters in common with as much of the word as the stem could be of.
        matcher = difflib.SequenceMatcher(None, word[: len(stem) + 1], stem)
        return 2 * sum(block.size for block in matcher.get_matching_blocks()) - len(stem)

    stems = [stem for stem in store.vocabulary(prefix=word[:3]) if len(stem) <= len(word) + 2]
    return sorted(stems, key=similarity, reverse=True)[:_STEMS_TRIED]


def is_readable(phrase: Phrase, store: Readable, analyzer: Analyzer) -> bool:
    """Whether an episode shows these terms. The index also has those of text that is masked."""
    return any(phrase.spelled in analyzer.indexed(text) for text in _texts_with(phrase, store))


def _texts_with(phrase: Phrase, store: Readable) -> Iterator[str]:
    hits = store.match(Match(((phrase,),)), EVERYTHING, _EPISODES_READ)
    for episode in store.get([hit.key for hit in hits]).values():
        yield "\n".join(passage.text for passage in passages(episode))


def _forms(stem: str, store: Readable, analyzer: Analyzer) -> set[str]:
    def words() -> Iterator[str]:
        for whole in _texts_with(Phrase((stem,)), store):
            text = ends(whole, _CHARACTERS_READ)
            yield from (found[0] for found in WORD.finditer(f"{text} {split_humps(text)}"))

    return {fold(word) for word in set(words()) if analyzer.stem(word) == stem}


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
    # The same, or where that has too many to score, the part of it with the rarest words.
    leading: Match
    # These only raise the score: neighbouring words of the query, and all of it in order.
    pairs: Clause
    sequence: Clause
    # Some word of the query, as typed, is stored nowhere.
    incomplete: bool
    notices: list[Notice]


class Planner:
    """Turns one query into what the store is asked to match."""

    def __init__(self, store: Readable, where: Filter, analyzer: Analyzer) -> None:
        self._store, self._where, self._analyzer = store, where, analyzer
        is_narrowed = where != Filter(without=where.without)
        self._none = "Within these filters no episode" if is_narrowed else "No episode"
        self._notices: list[Notice] = []
        self._flags: list[Word] = []
        self._unquoted: list[Word] = []
        self._absent: list[Word] = []
        self._split: list[Word] = []
        self._too_common: list[Word] = []
        self._respelled: list[str] = []
        self._spelling_tries = self._paths_tried = 0
        self._counting_to = 1
        self._counts: dict[tuple[Clause, int], int] = {}

    def plan(self, query: Query, weights: Mapping[str, float]) -> Plan:
        self._flags = [word for word in query.excluded[:MAX_WORDS] if self._is_flag(word, query)]
        if self._flags:
            query = parse(query.text, self._analyzer, flags={word.text for word in self._flags})
        if len(query.words) > 1:
            self._counting_to = _COMMON_FROM if len(query.sequence) > MAX_WORDS else MATCH_BUDGET
        phrases = [word for word in query.phrases if self._occurs(word)]
        self._unquoted = [word for word in query.phrases if word not in phrases]
        loose = parse(" ".join(w.text for w in self._unquoted), self._analyzer, operators=False)
        typed = map(self._in_any_clone, query.words + loose.words)
        words = self._rarest([found for word in typed for found in self._relaxed(word)])
        words = words if phrases else self._within_budget(words)
        wanted, required = _clauses(words), _clauses(phrases)
        if required and self._quotes_hinder(wanted, phrases):
            self._notices.append(
                Notice("query", f"{self._none} holds it all; relaxed so that quotes are optional.")
            )
            wanted, required = wanted + required, ()
        match = Match(wanted, required, _clauses(query.excluded), weights, self._parts_of(words))
        self._explain(query, match)
        incomplete = bool(self._absent or self._split)
        # One word is its own sequence.
        has_sequence = len(query.text.split()) > 1 and 1 < len(query.sequence) <= MAX_PHRASE_TERMS
        pairs = (Phrase(a.terms + b.terms) for a, b in pairwise(words))
        return Plan(
            match,
            self._leading(match),
            pairs=tuple(dict.fromkeys(pairs))[:MAX_WORDS],
            sequence=(Phrase(tuple(query.sequence)),) if has_sequence and not incomplete else (),
            incomplete=incomplete,
            notices=self._notices,
        )

    def _in_any_clone(self, word: Word) -> Word:
        """Extend an absolute path to the same file in any other clone."""
        if not re.search(r"[/\\].+[/\\]", word.text) or self._paths_tried == _MAX_PATHS:
            return word
        self._paths_tried += 1
        for ending in endings(word.text, self._store.origins()):
            if (short := read_word(ending, self._analyzer)) and self._occurs(short):
                return Word(word.text, tuple(dict.fromkeys(word.clause + short.clause)))
        return word

    def _within_budget(self, words: list[Word]) -> list[Word]:
        """Drop the words that nearly every episode holds, while there are rarer ones."""
        if len(clauses := _clauses(words)) < 2:
            return words
        common = {clause for clause in clauses if self._holders(clause) == MATCH_BUDGET}
        if not common or len(common) == len(clauses):
            return words
        self._too_common = [word for word in words if word.clause in common]
        return [word for word in words if word.clause not in common]

    def _leading(self, match: Match) -> Match:
        """Require one of the rarer words: an episode with only the commonest will hardly be among
        the best.
        """
        if match.required or len(match.wanted) < 2:
            return match
        rarest = sorted(match.wanted, key=self._holders)
        sums = list(accumulate(map(self._holders, rarest)))
        enough = bisect_left(sums, MAX_SCORED // 10) + 1
        if not (rest := tuple(rarest[max(enough, bisect_right(sums, MAX_SCORED)) :])):
            return match
        wanted = tuple(clause for clause in match.wanted if clause not in rest)
        return structs.replace(match, wanted=wanted, hints=match.hints + rest)

    def _holders(self, clause: Clause, up_to: int = 0) -> int:
        asked = clause, up_to or MATCH_BUDGET
        if asked not in self._counts:
            self._counts[asked] = self._store.count(Match((clause,)), self._where, asked[1])
        return self._counts[asked]

    def _parts_of(self, words: list[Word]) -> tuple[Clause, ...]:
        """Return clauses for the parts of compound words, which another version or a related class
        shares.
        """
        if len(words) < 2:
            return ()
        compounds = (word.text for word in words if not word.text.endswith("*"))
        pieces = [[found[0] for found in WORD.finditer(split_humps(text))] for text in compounds]
        parts = (piece for some in pieces if len(some) > 1 for piece in some)
        terms = (self._analyzer.terms(p) for p in parts if len(p) > 1 and not is_stop_word(p))
        return tuple(dict.fromkeys((Phrase(each),) for each in terms if each))[:MAX_WORDS]

    def _is_flag(self, word: Word, query: Query) -> bool:
        """Whether `go test -race` asks about a flag, and not for `go test` without `race`.

        It does if the episodes that fit the query best have the word with its dash.
        """
        if not word.text.startswith("-"):
            return False
        before = self._analyzer.terms(query.text.partition(f" {word.text}")[0])[-1:]
        flag = re.compile(rf"(?<=\S ){re.escape(word.text)}(?![\w-])")
        for required in ((Phrase(before + word.terms),), word.clause):
            match = Match(_clauses(query.words), (required,))
            hits = self._store.match(match, self._where, _FLAG_SAMPLE)
            for episode in self._store.get([hit.key for hit in hits]).values():
                if any(flag.search(p.text) for p in passages(episode) if p.column != "code"):
                    return True
        return False

    def _quotes_hinder(self, wanted: tuple[Clause, ...], phrases: list[Word]) -> bool:
        """Whether they exclude each other, or are a pasted message's and keep out its twins."""
        required = _clauses(phrases)
        if not self._exists(Match(required=required)):
            return True
        return (
            len(wanted) >= _SENTENCE_FROM
            # A message quotes a name or a path; a person quotes several words.
            and not any(" " in word.text for word in phrases)
            and not self._exists(Match(required=required + wanted))
            and self._exists(Match(required=wanted))
        )

    def _relaxed(self, word: Word) -> list[Word]:
        """Return the word if it is stored; else its parts, or a near spelling, or nothing."""
        if self._occurs(word):
            return [word]
        pieces = [found[0] for found in WORD.finditer(split_humps(word.text))]
        if len(pieces) == 1 and len(word.terms) > 1:
            # A sentence in a script without spaces: its terms are pairs of characters.
            pieces = list(word.terms)
        if len(pieces) > 1:
            parts = (
                read_word(piece, self._analyzer)
                for piece in pieces[:MAX_PHRASE_TERMS]
                if not is_stop_word(piece)
            )
            if found := [part for part in parts if part and self._occurs(part)]:
                self._split.append(word)
                return found
        elif pieces and not word.text.endswith("*") and (near := self._respell(word, pieces[0])):
            return [near]
        self._absent.append(word)
        return []

    def _respell(self, word: Word, letters: str) -> Word | None:
        self._spelling_tries += 1
        # A word that only the filters hide is spelled right.
        if self._spelling_tries > _MAX_RESPELLED or self._store.count(
            Match((word.clause,)), EVERYTHING, 1
        ):
            return None
        near = read_word(nearest(letters, self._store, self._analyzer) or "", self._analyzer)
        if not near or not self._occurs(near):
            return None
        self._respelled.append(f"{_quoted(near)} for {_quoted(word)}")
        return near

    def _occurs(self, word: Word) -> bool:
        return self._holders(word.clause, self._counting_to) > 0

    def _exists(self, match: Match) -> bool:
        return self._store.count(match, self._where, 1) > 0

    def _rarest(self, words: list[Word]) -> list[Word]:
        clauses = list(dict.fromkeys(word.clause for word in words))
        if len(clauses) <= MAX_WORDS:
            return words
        self._notices.append(
            Notice("query", f"The query is long, so its {MAX_WORDS} rarest words were used.")
        )
        kept = set(
            sorted(clauses, key=lambda clause: self._holders(clause, self._counting_to))[:MAX_WORDS]
        )
        return [word for word in words if word.clause in kept]

    def _explain(self, query: Query, match: Match) -> None:
        none = self._none
        for names, sentence in (
            (map(_quoted, self._flags), 'Read {} as a flag; to exclude a word, write -"word".'),
            (map(_quoted, self._unquoted), f"{none} holds the phrase {{}}; relaxed to its words."),
            (map(_quoted, self._too_common), "Very many episodes hold {}, so that was left out."),
            (self._respelled, "Relaxed to near spellings: {}."),
            (map(_quoted, self._split), f"{none} holds {{}} as written; relaxed to the parts."),
            (map(_quoted, self._absent), f"{none} holds {{}}; relaxed to the other words."),
        ):
            if listed := _listed(names):
                self._notices.append(Notice("query", sentence.format(listed)))
        if match.excluded and len(query.text.split()) > _SENTENCE_FROM:
            everything = self._store.count(structs.replace(match, excluded=()), self._where)
            if left_out := everything - self._store.count(match, self._where):
                words = _listed(map(_quoted, query.excluded))
                self._notices.append(
                    Notice("query", f"{words} excluded {counted(left_out, 'episode')}.")
                )


def _clauses(words: Iterable[Word]) -> tuple[Clause, ...]:
    return tuple(dict.fromkeys(word.clause for word in words))[:MAX_WORDS]


def _quoted(word: Word) -> str:
    return f"`{one_line(word.text.strip('.,;:!?'), 30)}`"


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MAX_NAMED} more" if distinct[_MAX_NAMED:] else ""
    return ", ".join(distinct[:_MAX_NAMED]) + more
