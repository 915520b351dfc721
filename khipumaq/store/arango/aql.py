"""A query with its values, and how several are made into one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from khipumaq.text import regex

_PARAMETER = regex(r"@(@?\w+)")
_ATTRIBUTE = regex(r"\.@(\w+)")
# A query may have 1,000 variables, named or not, and each of these words makes up to two.
_VARIABLE, _MAX_VARIABLES = regex(r"\b(?:FOR|LET|COLLECT|RETURN)\b"), 480


class Aql(NamedTuple):
    text: str
    values: dict[str, Any]


def parameters_in(text: str) -> list[str]:
    return list(dict.fromkeys(_PARAMETER.findall(text)))


def joined(queries: Sequence[Aql]) -> Iterator[tuple[Aql, list[int]]]:
    """Join queries into as few as the server's limits allow, which is nearly always one.

    Each row of a joined query lists the rows of one of the given, whose places come with it.
    A lone query stays as it is.
    """
    if len(queries) == 1:
        yield queries[0], [0]
        return
    alike: dict[bytes, list[int]] = {}
    for place, query in enumerate(queries):
        alike.setdefault(msgspec.json.encode([query.text, _fixed(query)]), []).append(place)
    loops, places, size = list[Aql](), list[int](), 0
    for group in alike.values():
        loop = _in_a_loop([queries[place] for place in group])
        if loops and size + len(_VARIABLE.findall(loop.text)) > _MAX_VARIABLES:
            yield _side_by_side(loops), places
            loops, places, size = [], [], 0
        loops.append(loop)
        places += group
        size += len(_VARIABLE.findall(loop.text)) + 1
    yield _side_by_side(loops), places


def _fixed(query: Aql) -> dict[str, Any]:
    """Return the values that no variable can stand for: sources, attributes and limits."""
    attributes = _ATTRIBUTE.findall(query.text)
    return {
        name: value
        for name, value in query.values.items()
        if name.startswith("@") or name in attributes or not isinstance(value, str | list | tuple)
    }


def _in_a_loop(alike: Sequence[Aql]) -> Aql:
    """Build an expression with a list of rows for each of these, which differ only in values."""
    text, values = alike[0]
    if len(alike) == 1:
        return Aql(f"[({text})]", values)
    varying = [name for name in values if any(q.values[name] != values[name] for q in alike)]
    body = _renamed(text, {name: f"given[{at}]" for at, name in enumerate(varying)})
    rest = {name: value for name, value in values.items() if name not in varying}
    given = [[query.values[name] for name in varying] for query in alike]
    return Aql(f"(FOR given IN @given RETURN ({body}))", rest | {"given": given})


def _side_by_side(expressions: Sequence[Aql]) -> Aql:
    """A value that several have is sent once."""
    names: dict[tuple[bool, bytes], str] = {}
    parts, values = list[str](), dict[str, Any]()
    for text, own in expressions:
        renamed = {}
        for name, value in own.items():
            is_source = name.startswith("@")
            new = f"{'@' * is_source}p{len(names)}"
            new = names.setdefault((is_source, msgspec.json.encode(value)), new)
            renamed[name], values[new] = f"@{new}", value
        parts.append(f"LET part{len(parts)} = {_renamed(text, renamed)}")
    listed = ", ".join(f"part{number}" for number in range(len(parts)))
    return Aql(f"{' '.join(parts)} FOR part IN [{listed}] FOR rows IN part RETURN rows", values)


def _renamed(text: str, names: dict[str, str]) -> str:
    return _PARAMETER.sub(lambda found: names.get(found[1], found[0]), text)
