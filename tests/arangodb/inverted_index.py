"""A view's inverted index, which shows each write only after a delay."""

import math
import time
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from itertools import count, islice, takewhile

from tests.arangodb import values

_K, _B = 1.2, 0.75


class Field:
    """The terms of one attribute under one analyzer, or of one type other than string."""

    def __init__(self, analyzer=None):
        self.features = set(analyzer.features if analyzer else ())
        self._analyzer = analyzer
        # A document's number is listed once for each occurrence, and stays after its removal.
        self._postings = defaultdict(list)
        self._sorted_terms = []
        self._values = {}
        self._lengths = {}
        self._total_length = 0

    def add(self, number, value):
        tokens = self._tokens(value)
        for token in tokens:
            self._postings[token].append(number)
        self._values.setdefault(number, []).append(value)
        self._lengths[number] = self._lengths.get(number, 0) + len(tokens)
        self._total_length += len(tokens)

    def remove(self, number):
        self._values.pop(number, None)
        self._total_length -= self._lengths.pop(number, 0)

    def _tokens(self, value):
        return self._analyzer.tokens(value) if self._analyzer else [value]

    def token_lists(self, number):
        return map(self._tokens, self._values[number])

    def _terms(self):
        # Python orders strings by code point, which is the order of their UTF-8 bytes.
        if len(self._sorted_terms) != len(self._postings):
            self._sorted_terms = sorted(self._postings)
        return self._sorted_terms

    def terms_from(self, prefix):
        terms = islice(self._terms(), bisect_left(self._terms(), prefix), None)
        return list(takewhile(lambda term: term.startswith(prefix), terms))

    def terms_where(self, comparison, bound):
        terms = self._terms()
        if bound is None:
            return terms if "=" in comparison else []
        cut = (bisect_left if comparison in ("<", ">=") else bisect_right)(terms, bound)
        return terms[:cut] if "<" in comparison else terms[cut:]

    def occurrences(self, term):
        return len(self._postings[term])

    def frequencies(self, term):
        counts = Counter(self._postings.get(term, ()))
        return {number: n for number, n in counts.items() if number in self._lengths}

    def idf(self, holders):
        return math.log(1 + (len(self._lengths) - holders + 0.5) / (holders + 0.5))

    def term_scores(self, term, boost):
        frequencies = self.frequencies(term)
        return self.bm25(frequencies, boost * self.idf(len(frequencies)))

    def bm25(self, frequencies, weight):
        if not (frequencies and weight and {"frequency", "norm"} <= self.features):
            return dict.fromkeys(frequencies, 0.0)
        lengths, average = self._lengths, self._total_length / len(self._lengths)
        return {
            number: weight * tf * (_K + 1) / (tf + _K * (1 - _B + _B * lengths[number] / average))
            for number, tf in frequencies.items()
        }


class InvertedIndex:
    def __init__(self, find_analyzer):
        self.documents = {}
        self._find_analyzer = find_analyzer
        self._fields = {}
        self._numbers = {}
        self._next_number = count()
        self._pending = deque()

    def submit(self, identifier, document, link):
        self._pending.append((time.monotonic(), identifier, document, link))

    def catch_up(self, lag):
        visible = time.monotonic() - lag
        while self._pending and self._pending[0][0] <= visible:
            self.put(*self._pending.popleft()[1:])

    def put(self, identifier, document, link):
        """A `document` of None removes."""
        self._remove(identifier)
        if document is not None:
            number = self._numbers[identifier] = next(self._next_number)
            self.documents[number] = document
            self._add(number, (), document, link)

    def _remove(self, identifier):
        if (number := self._numbers.pop(identifier, None)) is not None:
            del self.documents[number]
            for field in self._fields.values():
                field.remove(number)

    def _add(self, number, path, value, link):
        if isinstance(value, dict):
            for name, item in value.items():
                inherited = link | {"fields": {}}
                if name in link["fields"]:
                    self._add(number, (*path, name), item, inherited | link["fields"][name])
                elif link["includeAllFields"]:
                    self._add(number, (*path, name), item, inherited)
        elif isinstance(value, list):
            for item in value:
                self._add(number, path, item, link)
        else:
            for analyzer in link["analyzers"] if isinstance(value, str) else [None]:
                key = _field_key(path, analyzer, value)
                if key not in self._fields:
                    self._fields[key] = Field(analyzer and self._find_analyzer(analyzer))
                self._fields[key].add(number, value)

    def field(self, path, analyzer, value):
        """The field in which `value` would be. It is empty if no link covers it."""
        return self._fields.get(_field_key(path, analyzer, value)) or Field()


def _field_key(path, analyzer, value):
    return path, analyzer if isinstance(value, str) else values.sort_key(value)[0]
