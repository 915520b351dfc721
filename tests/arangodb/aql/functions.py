"""AQL functions. Each takes the running query first; its signature gives its argument counts."""

import inspect
import math
from datetime import UTC, datetime, timedelta

from tests.arangodb import errors, values
from tests.arangodb.errors import ArangoError
from tests.arangodb.values import sort_key, to_number, to_string

SEARCH_ONLY = {
    "ANALYZER": (2, 2),
    "BOOST": (2, 2),
    "BM25": (1, 3),
    "IN_RANGE": (5, 5),
    "MIN_MATCH": (2, math.inf),
    "PHRASE": (2, math.inf),
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _WrongTypeError(Exception):
    pass


def _checked(value, kind):
    if not isinstance(value, kind):
        raise _WrongTypeError
    return value


def _array(value):
    return _checked(value, list)


def _present(items):
    return [item for item in _array(items) if item is not None]


def _length(query, value):
    if value is None or isinstance(value, bool):
        return int(bool(value))
    return len(to_string(value) if values.is_number(value) else value)


def _sum(query, items):
    numbers = _present(items)
    if not all(map(values.is_number, numbers)):
        raise _WrongTypeError
    return values.tidy(math.fsum(numbers))


def _document(query, first, second=None):
    collection, wanted = (None, first) if second is None else (first, second)
    if isinstance(wanted, list):
        found = (query.document(collection, handle) for handle in wanted)
        return [document for document in found if document is not None]
    return query.document(collection, wanted)


def _starts_with(query, text, prefixes, at_least=1):
    prefixes = prefixes if isinstance(prefixes, list) else [prefixes]
    return sum(_checked(text, str).startswith(_checked(p, str)) for p in prefixes) >= at_least


def _concat(query, first, *rest):
    parts = first if isinstance(first, list) and not rest else [first, *rest]
    return "".join(map(to_string, parts))


def _names(arguments):
    return {name for each in arguments for name in (each if isinstance(each, list) else [each])}


def _keep(query, document, name, *more):
    names = _names([name, *more])
    return {key: value for key, value in _checked(document, dict).items() if key in names}


def _unset(query, document, name, *more):
    names = _names([name, *more])
    return {key: value for key, value in _checked(document, dict).items() if key not in names}


def _merge(query, first, *rest):
    documents = first if isinstance(first, list) and not rest else [first, *rest]
    return {key: value for each in documents for key, value in _checked(each, dict).items()}


def _substring(query, text, offset, length=None):
    tail = to_string(text)[int(to_number(offset)) :]
    return tail if length is None else tail[: max(int(to_number(length)), 0)]


def _flatten(query, items, depth=1):
    for _ in range(depth):
        items = [x for item in _array(items) for x in (item if isinstance(item, list) else [item])]
    return items


def _date_iso8601(query, date):
    try:
        if values.is_number(date):
            moment = _EPOCH + timedelta(milliseconds=int(date))
        else:
            moment = datetime.fromisoformat(_checked(date, str))
    except (ValueError, OverflowError):
        return query.warn(errors.INVALID_DATE, "invalid date value")
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


def _decode_rev(query, revision):
    milliseconds, count = divmod(int(_checked(revision, str).lstrip("_"), 16), 1000)
    return {"date": _date_iso8601(query, milliseconds), "count": count}


def _tokens(query, text, analyzer="identity"):
    if isinstance(text, list):
        return [_tokens(query, item, analyzer) for item in text]
    if not isinstance(text, str):
        raise errors.unsupported("TOKENS() of anything but text")
    return query.database.analyzer(analyzer).tokens(text)


_FUNCTIONS = {
    "CHAR_LENGTH": lambda query, value: len(to_string(value)),
    "CONCAT": _concat,
    "COUNT": _length,
    "COUNT_DISTINCT": lambda query, items: len(values.distinct(_array(items))),
    "DATE_ISO8601": _date_iso8601,
    "DATE_NOW": lambda query: int(query.instance.now() * 1000),
    "DECODE_REV": _decode_rev,
    "DOCUMENT": _document,
    "FIRST": lambda query, items: next(iter(_array(items)), None),
    "FLATTEN": _flatten,
    "FLOOR": lambda query, value: math.floor(to_number(value)),
    "HAS": lambda query, value, name: isinstance(value, dict) and to_string(name) in value,
    "IS_NULL": lambda query, value: value is None,
    "IS_STRING": lambda query, value: isinstance(value, str),
    "JSON_STRINGIFY": lambda query, value: values.to_json(value),
    "KEEP": _keep,
    "LAST": lambda query, items: next(reversed(_array(items)), None),
    "LEFT": lambda query, text, length: _substring(query, text, 0, length),
    "LENGTH": _length,
    "LOWER": lambda query, text: to_string(text).lower(),
    "MAX": lambda query, items: max(_array(items), key=sort_key, default=None),
    "MERGE": _merge,
    "MIN": lambda query, items: min(_present(items), key=sort_key, default=None),
    "NOT_NULL": lambda query, first, *rest: next(iter(_present([first, *rest])), None),
    "PUSH": lambda query, items, item: [*_array([] if items is None else items), item],
    "SLEEP": lambda query, seconds: query.sleep(_checked(seconds, int | float)),
    "STARTS_WITH": _starts_with,
    "SUBSTRING": _substring,
    "SUM": _sum,
    "TOKENS": _tokens,
    "TO_NUMBER": lambda query, value: to_number(value),
    "TO_STRING": lambda query, value: to_string(value),
    "UNIQUE": lambda query, items: values.distinct(_array(items)),
    "UNSET": _unset,
}


def _argument_counts(function):
    spec = inspect.getfullargspec(function)
    named = len(spec.args) - 1
    return named - len(spec.defaults or ()), math.inf if spec.varargs else named


_ARGUMENT_COUNTS = SEARCH_ONLY | {name: _argument_counts(f) for name, f in _FUNCTIONS.items()}


def check_call(name, argument_count):
    if name not in _ARGUMENT_COUNTS:
        message = f"usage of unknown function '{name}()' (or one that the stand-in lacks)"
        raise ArangoError(errors.UNKNOWN_FUNCTION, message)
    least, most = _ARGUMENT_COUNTS[name]
    if not least <= argument_count <= most:
        message = f"invalid number of arguments for function '{name}()'"
        raise ArangoError(errors.ARGUMENT_COUNT, message)


def call(query, name, arguments):
    if name in SEARCH_ONLY:
        raise errors.unsupported(f"{name}() outside SEARCH")
    try:
        return _FUNCTIONS[name](query, *arguments)
    except _WrongTypeError:
        message = f"invalid argument type in call to function '{name}()'"
        return query.warn(errors.ARGUMENT_TYPE, message)


def aggregate(query, name, items):
    """TO_ARRAY stands for `COLLECT ... INTO name = expression`."""
    if name == "TO_ARRAY":
        return items
    if name == "SUM" and not items:
        return None
    return call(query, name, [items])
