"""Evaluates a SEARCH condition to a map from document numbers to BM25 scores."""

from collections import Counter
from dataclasses import dataclass, replace

from tests.arangodb import errors, values
from tests.arangodb.aql import phrases
from tests.arangodb.aql.evaluator import evaluate
from tests.arangodb.aql.expression_parser import attribute_path
from tests.arangodb.errors import ArangoError

_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SCORED_TERMS = 1024


@dataclass(frozen=True)
class _Context:
    analyzer: str = "identity"
    boost: float = 1


class Search:
    def __init__(self, query, row, variable, index):
        self._query = query
        self._row = row
        self._variable = variable
        self._index = index

    def matches(self, condition):
        return self._match(condition, _Context())

    def _match(self, node, context):
        if self._query.variables_in(node) != {self._variable}:
            return self._evaluate(node, context)
        return self._query.once((id(node), context), lambda: self._evaluate(node, context))

    def _evaluate(self, node, context):
        if self._is_constant(node):
            return self._all_but({}) if values.to_bool(self._value(node)) else {}
        match node:
            case ("and", *operands):
                return _intersection([self._match(each, context) for each in operands])
            case ("or", *operands):
                return _union(self._match(each, context) for each in operands)
            case ("not", operand):
                return self._all_but(self._match(operand, replace(context, boost=0)))
            case ("compare", comparison, left, right):
                return self._compare(context, comparison, left, right)
            case ("quantified", quantifier, "IN" | "==", items, field):
                return self._quantified(context, quantifier, self._array(items), self._path(field))
            case ("call", name, *arguments) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self, context, *arguments)
        raise errors.unsupported(f"this SEARCH condition: {node[:2]}")

    def _is_constant(self, node):
        is_compound = node[0] in ("and", "or", "not") or node[:2] in _WRAPPERS
        return not is_compound and self._variable not in self._query.variables_in(node)

    def _value(self, node):
        if self._variable in self._query.variables_in(node):
            raise _bad_search("a value must not depend on the view's document")
        return evaluate(self._query, self._row, node)

    def _array(self, node):
        if not isinstance(items := self._value(node), list):
            raise _bad_search("an array is expected")
        return items

    def _path(self, node):
        if path := attribute_path(node, self._variable):
            return path
        raise _bad_search("an attribute of the view's document is expected")

    def _field(self, context, path, value):
        if isinstance(value, list | dict):
            raise _bad_search("arrays and objects cannot be compared")
        return self._index.field(path, context.analyzer, value)

    def _all_but(self, excluded):
        return {number: 0.0 for number in self._index.documents if number not in excluded}

    def _equal(self, context, path, value):
        field = self._field(context, path, value)
        key = id(self._index), path, values.hash_key(value), context
        return self._query.once(key, lambda: field.term_scores(value, context.boost))

    def _compare(self, context, comparison, left, right):
        if comparison in _MIRRORED and self._variable not in self._query.variables_in(left):
            comparison, left, right = _MIRRORED[comparison], right, left
        path = self._path(left)
        if comparison in ("IN", "NOT IN"):
            if right[0] == "range":
                found = self._in_range(context, left, *right[1:], ("value", True), ("value", True))
            else:
                found = self._quantified(context, "ANY", self._array(right), path)
            return found if comparison == "IN" else self._all_but(found)
        value = self._value(right)
        if comparison in ("==", "!="):
            found = self._equal(context, path, value)
            if comparison == "==":
                return found
            return self._query.once(("all but", id(found)), lambda: self._all_but(found))
        field = self._field(context, path, value)
        return _any_term(field, field.terms_where(comparison, value), context.boost)

    def _quantified(self, context, quantifier, items, path):
        found = [self._equal(context, path, item) for item in values.distinct(items)]
        if quantifier == "ALL":
            return _intersection(found) if found else self._all_but({})
        return _union(found) if quantifier == "ANY" else self._all_but(_union(found))

    def _in_range(self, context, field, low, high, with_low, with_high):
        low, high = self._value(low), self._value(high)
        path = self._path(field)
        field = self._field(context, path, low)
        if values.sort_key(low)[0] != values.sort_key(high)[0]:
            raise _bad_search("the ends of a range must have one type")
        above = field.terms_where(">=" if self._value(with_low) else ">", low)
        below = field.terms_where("<=" if self._value(with_high) else "<", high)
        return _any_term(field, sorted(set(above) & set(below)), context.boost)

    def _analyzer(self, context, condition, name):
        analyzer = self._query.database.analyzer(self._value(name))
        return self._match(condition, replace(context, analyzer=analyzer.name))

    def _boost(self, context, condition, factor):
        if not values.is_number(factor := self._value(factor)):
            raise _bad_search("BOOST() takes a number")
        return self._match(condition, replace(context, boost=context.boost * factor))

    def _min_match(self, context, *arguments):
        *conditions, at_least = arguments
        return self._at_least([self._match(each, context) for each in conditions], at_least)

    def _at_least(self, found, count):
        if not values.is_number(count := self._value(count)):
            raise _bad_search("the least number of matches must be a number")
        counts = Counter(number for each in found for number in each)
        scores = _union(found if count else [*found, self._all_but({})])
        return {number: score for number, score in scores.items() if counts[number] >= count}

    def _starts_with(self, context, field, prefixes, at_least=None):
        field = self._field(context, self._path(field), "")
        prefixes = self._value(prefixes)
        if isinstance(prefixes, str) and at_least:
            raise errors.unsupported("a scoring limit for STARTS_WITH()")
        prefixes = prefixes if isinstance(prefixes, list) else [prefixes]
        if not all(isinstance(prefix, str) for prefix in prefixes):
            raise _bad_search("STARTS_WITH() takes strings")
        found = [_any_term(field, field.terms_from(each), context.boost) for each in prefixes]
        return self._at_least(found, at_least or ("value", 1))

    def _phrase(self, context, field, *arguments):
        parts = [self._value(each) for each in arguments]
        name = context.analyzer if len(parts) % 2 else parts.pop()
        analyzer = self._query.database.analyzer(name)
        field = self._index.field(self._path(field), analyzer.name, "")
        return phrases.scores(field, phrases.slots(field, analyzer, parts), context.boost)


_FUNCTIONS = {
    "ANALYZER": Search._analyzer,
    "BOOST": Search._boost,
    "IN_RANGE": Search._in_range,
    "MIN_MATCH": Search._min_match,
    "PHRASE": Search._phrase,
    "STARTS_WITH": Search._starts_with,
}
_WRAPPERS = (("call", "ANALYZER"), ("call", "BOOST"), ("call", "MIN_MATCH"))


def _any_term(field, terms, boost):
    """Every term matches, but only the most frequent ones add to the score."""
    terms = sorted(terms, key=field.occurrences, reverse=True)
    return _union(
        field.term_scores(term, boost if place < _SCORED_TERMS else 0)
        for place, term in enumerate(terms)
    )


def _union(found):
    total = {}
    for scores in found:
        for number, score in scores.items():
            total[number] = total.get(number, 0.0) + score
    return total


def _intersection(found):
    total, *others = sorted(found, key=len)
    for other in others:
        total = {
            number: score + other[number] for number, score in total.items() if number in other
        }
    return total


def _bad_search(reason):
    message = f"failed to build filter while querying arangosearch view: {reason}"
    return ArangoError(errors.BAD_PARAMETER, message)
