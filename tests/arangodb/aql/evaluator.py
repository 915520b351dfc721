"""Evaluates an expression for one row. A row maps variable names to values."""

import math
import operator

from tests.arangodb import errors, values
from tests.arangodb.aql import functions
from tests.arangodb.errors import ArangoError
from tests.arangodb.values import hash_key, to_bool, to_number

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
}
_QUANTIFIERS = {"ANY": any, "ALL": all, "NONE": lambda results: not any(results)}
_CURRENT = object()


def evaluate(query, row, node):
    return _EVALUATORS[node[0]](query, row, *node[1:])


def score_slot(variable):
    """Where a row keeps the BM25 score of a view's document."""
    return "score", variable


def _source(query, row, name):
    raise ArangoError(errors.COLLECTION_AS_OPERAND, f"collection '{name}' used as operand")


def _object(query, row, *entries):
    return {
        values.to_string(evaluate(query, row, name)): evaluate(query, row, value)
        for name, value in entries
    }


def _member(query, row, owner, selector):
    owner, selector = evaluate(query, row, owner), evaluate(query, row, selector)
    if isinstance(owner, dict):
        return owner.get(values.to_string(selector))
    if isinstance(owner, list) and values.is_number(selector):
        return owner[int(selector)] if -len(owner) <= selector < len(owner) else None
    return None


def _expand(query, row, items, projection):
    items = evaluate(query, row, items)
    if not isinstance(items, list):
        return []
    return [evaluate(query, {**row, _CURRENT: item}, projection) for item in items]


def _and(query, row, *operands):
    for operand in operands:
        if not to_bool(value := evaluate(query, row, operand)):
            break
    return value


def _or(query, row, *operands):
    for operand in operands:
        if to_bool(value := evaluate(query, row, operand)):
            break
    return value


def _ternary(query, row, condition, chosen, otherwise):
    return evaluate(query, row, chosen if to_bool(evaluate(query, row, condition)) else otherwise)


def _holds(query, comparison, left, right):
    if comparison in ("==", "!="):
        return (hash_key(left) == hash_key(right)) == (comparison == "==")
    if comparison in ("IN", "NOT IN"):
        found = isinstance(right, list) and hash_key(left) in query.members(right)
        return found == (comparison == "IN")
    return _ORDERINGS[comparison](values.compare(left, right), 0)


def _compare(query, row, comparison, left, right):
    return _holds(query, comparison, evaluate(query, row, left), evaluate(query, row, right))


def _quantified(query, row, quantifier, comparison, items, right):
    items, right = evaluate(query, row, items), evaluate(query, row, right)
    if not isinstance(items, list):
        return False
    return _QUANTIFIERS[quantifier](_holds(query, comparison, item, right) for item in items)


def _arithmetic(query, row, symbol, left, right):
    left, right = (float(to_number(evaluate(query, row, side))) for side in (left, right))
    if symbol in "/%" and right == 0:
        return query.warn(errors.DIVISION_BY_ZERO, "division by zero")
    return values.tidy(_ARITHMETIC[symbol](left, right))


def _range(query, row, first, last):
    first, last = (int(to_number(evaluate(query, row, end))) for end in (first, last))
    step = 1 if first <= last else -1
    return list(range(first, last + step, step))


def _call(query, row, name, *arguments):
    match name, arguments:
        case "BM25", [("variable", variable)] if score_slot(variable) in row:
            return values.tidy(row[score_slot(variable)])
        case "BM25", _:
            raise errors.unsupported("BM25() of anything but a view's loop variable")
        case "LENGTH" | "COUNT", [("source", collection)]:
            return len(query.database.collection(collection).documents)
        case "DOCUMENT", [("source", collection), wanted]:
            arguments = ("value", collection), wanted
    return functions.call(query, name, [evaluate(query, row, each) for each in arguments])


_EVALUATORS = {
    "and": _and,
    "arithmetic": _arithmetic,
    "array": lambda query, row, *items: [evaluate(query, row, item) for item in items],
    "call": _call,
    "compare": _compare,
    "current": lambda query, row: row[_CURRENT],
    "expand": _expand,
    "member": _member,
    "not": lambda query, row, operand: not to_bool(evaluate(query, row, operand)),
    "object": _object,
    "or": _or,
    "quantified": _quantified,
    "range": _range,
    "source": _source,
    "subquery": lambda query, row, operations: query.results(operations, row),
    "ternary": _ternary,
    "value": lambda query, row, value: value,
    "variable": lambda query, row, name: row[name],
}
