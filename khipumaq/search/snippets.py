"""Shows where an episode matched: a snippet, and each lens's share of the score."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from khipumaq.model import Episode
from khipumaq.store.protocol import LENS_WEIGHTS, Clause, Match
from khipumaq.store.terms import (
    BREAK,
    ECHO,
    ECHO_WEIGHT,
    WORD,
    Analyzer,
    Passage,
    passages,
    written_start,
)
from khipumaq.text import one_line, regex, without_escapes

SNIPPET_LENGTH = 200
_RUN_UP = 50
_WINDOW = 400
_ASCII_WORD = regex("[0-9A-Za-z]+")


class Evidence(NamedTuple):
    # Such as "response", "command" or "error".
    found_in: str
    snippet: str
    # Of the snippet, the stretches that matched.
    highlights: list[tuple[int, int]]
    shares: dict[str, float]
    # No word of the query is in the text as it is shown.
    is_wordless: bool


class _Occurrence(NamedTuple):
    start: int
    end: int
    clause: int


class _QueryAnalyzer(Analyzer):
    """Finds the terms only of words that could be the query's. Most are not, and stems are slow."""

    def __init__(self, clauses: list[Clause]) -> None:
        super().__init__()
        terms = {term for clause in clauses for phrase in clause for term in phrase.terms}
        self._starts = tuple({written_start(term) for term in terms})

    def may_match(self, text: str) -> bool:
        return not text.isascii() or any(map(text.lower().__contains__, self._starts))

    def stretch(self, text: str) -> slice:
        """Return the slice from the first word that may match to the last."""
        if not text.isascii() or "\x1b" in text:
            return slice(0, len(text))
        lower = text.lower()
        if not (held := [start for start in self._starts if start in lower]):
            return slice(0, 0)
        end = lower.find(" ", max(map(lower.rfind, held)))
        return slice(lower.rfind(" ", 0, min(map(lower.find, held))) + 1, None if end < 0 else end)

    def learn(self, run: bytes) -> str:
        return super().learn(run) if self.may_match(run.decode()) else BREAK


class Explainer:
    """Says why each hit of one query matched, and cuts its snippet."""

    def __init__(self, match: Match, sequence: Clause = ()) -> None:
        self._clauses = [*match.wanted, *match.required, sequence]
        self._analyzer, self._weights = _QueryAnalyzer(self._clauses), match.weights

    def explain(self, episode: Episode) -> Evidence:
        totals = dict.fromkeys(LENS_WEIGHTS, 0.0)
        best, most = Passage("content", "response", episode.response or episode.user_message), 0.0
        for passage in passages(episode):
            if not any(counts := self._counts(passage.text)):
                continue
            lens = "content" if passage.column == ECHO else passage.column
            weight = self._weights[lens] * (ECHO_WEIGHT if passage.column == ECHO else 1)
            totals[lens] += weight * sum(counts[:-1])
            # More of the query beats a weightier lens, and the prompt is shown once for a turn.
            worth = sum(map(bool, counts)) + weight / (1 + weight)
            if passage.column != ECHO and worth > most:
                best, most = passage, worth
        if is_wordless := not any(totals.values()):
            # It was found by its meaning, or by what is now masked.
            totals["content"] = 1.0
        whole = sum(totals.values())
        shares = {lens: total / whole for lens, total in totals.items()}
        return Evidence(best.name, *self._snippet(best.text), shares, is_wordless)

    def _counts(self, text: str) -> list[int]:
        """Return how often each clause occurs, or nothing if none can."""
        if not (text := text[self._analyzer.stretch(text)]):
            return []
        terms = self._analyzer.indexed(text)
        return [sum(terms.count(phrase.spelled) for phrase in clause) for clause in self._clauses]

    def _best_window(self, text: str) -> tuple[int, str]:
        """Find the part of the text with the most matches, by counting, which is cheaper than
        finding positions.
        """
        windows = []
        for near in range(0, len(text), _WINDOW):
            start = text.rfind(" ", max(0, near - _RUN_UP), near) + 1 or near
            end = text.find(" ", near + _WINDOW + SNIPPET_LENGTH, near + 2 * _WINDOW)
            windows.append((start, text[start : end if end > 0 else near + 2 * _WINDOW]))
        windows = [window for window in windows if self._analyzer.may_match(window[1])]
        if len(windows) < 2:
            return windows[0] if windows else (0, "")
        return max(windows, key=lambda window: sum(map(bool, self._counts(window[1]))))

    def _snippet(self, text: str) -> tuple[str, list[tuple[int, int]]]:
        text = " ".join(without_escapes(text).split())
        found = sorted(self._occurrences(*self._best_window(text)))
        if not found:
            return one_line(text, SNIPPET_LENGTH), []
        reach = SNIPPET_LENGTH - _RUN_UP

        def variety(index: int) -> int:
            start = found[index].start
            return len({o.clause for o in found[index : index + 50] if o.start - start < reach})

        anchor = found[max(range(len(found)), key=variety)].start
        start = max(0, min(anchor - _RUN_UP, len(text) - SNIPPET_LENGTH))
        if start and (space := text.find(" ", start - 1, anchor)) >= 0:
            start = space + 1
        end = start + SNIPPET_LENGTH
        if end < len(text) and (space := text.rfind(" ", end - 20, end + 1)) > anchor:
            end = space
        opening = "…" if start else ""
        shift = len(opening) - start
        highlights = [
            (o.start + shift, min(o.end, end) + shift) for o in found if start <= o.start < end
        ]
        return opening + text[start:end] + ("…" if end < len(text) else ""), highlights

    def _occurrences(self, offset: int, text: str) -> Iterator[_Occurrence]:
        """Yield the matches of whole words, and of their camelCase parts as the index has them."""
        stretch = self._analyzer.stretch(text)
        offset += stretch.start
        for tokens in filter(None, self._token_lists(text[stretch])):
            line = " " + " ".join(term for term, _, _ in tokens) + " "
            for number, clause in enumerate(self._clauses):
                for phrase in clause:
                    index = counted_to = 0
                    for hit in re.finditer(f"(?={re.escape(phrase.spelled)})", line):
                        index += line.count(" ", counted_to, hit.start())
                        counted_to = hit.start()
                        last = tokens[index + len(phrase.terms) - 1]
                        yield _Occurrence(offset + tokens[index][1], offset + last[2], number)

    def _token_lists(self, text: str) -> list[list[tuple[str, int, int]]]:
        whole: list[tuple[str, int, int]] = []
        parts: list[tuple[str, int, int]] = []
        for word in (_ASCII_WORD if text.isascii() else WORD).finditer(text):
            start, end = word.span()
            if not self._analyzer.may_match(word[0]):
                whole.append((BREAK, start, end))
                continue
            inline = self._analyzer.terms(word[0])
            if word.lastindex:
                whole += ((term, start + i, start + i + len(term)) for i, term in enumerate(inline))
                parts.append((word[0][-1], end - 1, end))
                continue
            whole += ((term, start, end) for term in inline)
            if not word[0].islower() and len(split := self._analyzer.parts(word[0])) > len(inline):
                parts += ((term, start, end) for term in split)
        return [whole, parts]
