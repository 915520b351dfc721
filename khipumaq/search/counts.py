"""Counts a search's matches, and says what was relaxed or left out, or why nothing was found."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from msgspec import structs

from khipumaq.notices import Notice
from khipumaq.search.hits import Hit
from khipumaq.search.plan import SENTENCE_FROM, Plan, clauses_of, listed, quoted
from khipumaq.search.query import Query
from khipumaq.store.protocol import Filter, Match, Readable
from khipumaq.text import counted

_NOTHING = Notice("no-match", "Nothing matches, even relaxed to near spellings. Try other words.")


def with_every_word(match: Match) -> Match:
    return structs.replace(match, wanted=(), required=match.required + match.wanted, hints=())


class Counts:
    def __init__(self, store: Readable, query: Query, plan: Plan, where: Filter) -> None:
        self._query, self._plan, self._where = query, plan, where
        match, as_typed = plan.match, Match(clauses_of(query.words), clauses_of(query.phrases))
        own = structs.replace(where, without="", session_id=where.without)

        def counting(match: Match, where: Filter, limit: int | None = None) -> Callable[[], int]:
            return cache(partial(store.count, match, where, limit))

        self._total = counting(match, where)
        is_one_word = len(match.wanted + match.required) == 1
        self._every_word = self._total if is_one_word else counting(with_every_word(match), where)
        self._unexcluded = counting(structs.replace(match, excluded=()), where)
        self._in_own_session = counting(as_typed if where.without else Match(), own, 1)
        unfiltered = Filter(without=where.without)
        is_narrowed = where != unfiltered or match.columns
        self._unfiltered = counting(as_typed if is_narrowed else Match(), unfiltered)

    def asks(self) -> list[Callable[[], int]]:
        counts = [self._total, self._every_word, self._unexcluded]
        return [*counts, self._in_own_session, self._unfiltered]

    @property
    def total(self) -> int:
        return self._total()

    @property
    def with_every_word(self) -> int:
        return self._every_word() if self.total and not self._plan.incomplete else 0

    def notices(self, hits: Sequence[Hit], total_all: int, has_meaning: bool) -> list[Notice]:
        if not self.total:
            closest = "No episode holds these words, so these are the closest in meaning."
            return [Notice("query", closest)] * has_meaning + self._own_session()
        notices = [*self._plan.notices, *self._spellings(hits), *self._exclusions()]
        # A whole question hardly ever is held word for word.
        if not (total_all or notices or self._query.words[SENTENCE_FROM:]):
            held = "what is in quotes" if self._plan.match.required else "some"
            relaxed = f"No match holds every word; relaxed to those that hold {held}."
            notices.append(Notice("no-full-match", relaxed))
        return notices + self._own_session()

    def why_nothing(self) -> list[Notice]:
        return [self._cause(), *self._own_session()]

    def _cause(self) -> Notice:
        query = self._query
        if not query.text:
            return Notice("no-match", "Nothing was said within these filters.")
        if not query.words and not query.phrases:
            text = "The query has no letters or digits, and only those are indexed. Add a word."
            return Notice("query", text)
        if self._plan.match.excluded and self._unexcluded():
            text = "Every match holds an excluded word. Write a flag in quotes to look for it."
            return Notice("query", text)
        if not self.total and (elsewhere := self._unfiltered()):
            outside = counted(elsewhere, "episode")
            return Notice(
                "no-match", f"Nothing matches within these filters; {outside} outside them."
            )
        return _NOTHING

    def _spellings(self, hits: Sequence[Hit]) -> Iterator[Notice]:
        """Name a spelling only as a hit shows it, since the index also has masked words."""
        text = "\n".join(passage.text for hit in hits for passage in hit.passages)
        near, absent = [], []
        for term, word in self._plan.respelled.items():
            if spelling := self._plan.wanted.spelling(term, text):
                near.append(f"`{spelling}` for {quoted(word)}")
            else:
                absent.append(quoted(word))
        if near:
            yield Notice("query", f"Relaxed to near spellings: {listed(near)}.")
        if absent:
            yield Notice("query", f"No episode holds {listed(absent)}; relaxed to the other words.")

    def _exclusions(self) -> Iterator[Notice]:
        query = self._query
        is_sentence = self._plan.match.excluded and len(query.text.split()) > SENTENCE_FROM
        if is_sentence and (left_out := self._unexcluded() - self.total):
            words = listed(
                quoted(w) for w in query.excluded if w.clause in self._plan.match.excluded
            )
            yield Notice("query", f"{words} excluded {counted(left_out, 'episode')}.")

    def _own_session(self) -> list[Notice]:
        text = (
            "Your own session matches too, and was left out; pass own_session=true to include it."
        )
        return [Notice("query", text)] if self._in_own_session() else []
