"""JSON values as the server reads, orders and converts them."""

import json
import math
import re
import unicodedata
from functools import cmp_to_key, lru_cache
from itertools import zip_longest

from tests.arangodb import errors

_RANKS = {type(None): 0, bool: 1, int: 2, float: 2, str: 3, list: 4, dict: 5}
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")

# ICU's order of the ASCII characters that are not letters. Other control characters weigh nothing.
_ASCII_ORDER = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789"
_WEIGHTS = dict.fromkeys([*range(32), 127]) | {
    ord(character): 2 * place + 1 for place, character in enumerate(_ASCII_ORDER)
}
_SYMBOL_WEIGHT = chr(_WEIGHTS[ord("$")] - 1)


def parse_json(data):
    try:
        text = data.decode()
        value = json.loads(text, parse_constant=_real, parse_float=_real, parse_int=_integer)
        if _SURROGATE_ESCAPE.search(text):
            # Only a lone surrogate fails to encode.
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        message = f"VPackError error: {type(error).__name__}"
        raise errors.ArangoError(errors.CORRUPTED_JSON, message) from None
    return value


def _real(text):
    if (number := tidy(float(text))) is None:
        raise ValueError(text)
    return number


def _integer(text):
    return int(text) if -(2**63) <= int(text) < 2**64 else _real(text)


def tidy(number):
    """A double as the server prints it: whole ones without a fraction, infinite ones as null."""
    if not math.isfinite(number):
        return None
    return int(number) if number == int(number) and abs(number) < 2**63 else number


def to_json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def is_number(value):
    return type(value) in (int, float)


@lru_cache(maxsize=100_000)
def collation_key(text):
    """Approximates ICU's en_US order: base characters, then accents, then upper case first."""
    if text.isascii():
        return text.lower().translate(_WEIGHTS), "", text
    decomposed = unicodedata.normalize("NFD", text.casefold())
    base = "".join(map(_weight, decomposed))
    return base, "" if decomposed.isascii() else decomposed, text


def _weight(character):
    if character.isascii():
        return character.translate(_WEIGHTS)
    if character == "\uffff":
        return "\U0010ffff"
    if unicodedata.combining(character):
        return ""
    if unicodedata.category(character)[0] in "PSZ":
        return _SYMBOL_WEIGHT + character
    return character


def compare(left, right):
    """Negative, zero or positive. Types order as null, bool, number, string, array, object."""
    if difference := _RANKS[type(left)] - _RANKS[type(right)]:
        return difference
    match left:
        case None:
            return 0
        case str():
            left, right = collation_key(left), collation_key(right)
        case list():
            return _first_difference(zip_longest(left, right))
        case dict():
            names = sorted(left.keys() | right.keys(), key=collation_key)
            return _first_difference((left.get(name), right.get(name)) for name in names)
    return (left > right) - (left < right)


def _first_difference(pairs):
    return next(filter(None, (compare(left, right) for left, right in pairs)), 0)


def sort_key(value):
    if isinstance(value, str):
        return _RANKS[str], collation_key(value)
    if isinstance(value, list | dict):
        return _RANKS[type(value)], cmp_to_key(compare)(value)
    return _RANKS[type(value)], value


def hash_key(value):
    """Hashable, and equal exactly when the values are equal in AQL, where true is not 1."""
    match value:
        case bool():
            return "bool", value
        case list():
            items = [hash_key(item) for item in value]
            while items and items[-1] is None:
                items.pop()
            return "array", *items
        case dict():
            return frozenset((name, hash_key(v)) for name, v in value.items() if v is not None)
    return value


def distinct(items):
    return list({hash_key(item): item for item in items}.values())


def at_path(value, path):
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def to_bool(value):
    return isinstance(value, list | dict) or bool(value)


def to_number(value):
    match value:
        case bool():
            return int(value)
        case int() | float():
            return value
        case [only]:
            return to_number(only)
        case str():
            try:
                return tidy(float(value)) or 0
            except ValueError:
                return 0
    return 0


def to_string(value):
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value)
