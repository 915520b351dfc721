"""Runs all the built-in rules over a text, which is scanned once for any of their triggers."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import re2

from khipumaq.patterns import regex
from khipumaq.redaction import assignments, commands, documents, printed, prose, rules, values
from khipumaq.redaction.finder import Finder, plain_view
from khipumaq.redaction.names import TELLING_END
from khipumaq.redaction.spans import (
    Span,
    View,
    byte_options,
    compile_bytes,
    in_bytes,
    in_characters,
    unescaped,
)
from khipumaq.text import encodable

# The kind of a span that is no secret, but may be a command that prints one.
COMMAND = "command"

# Colours, and escapes that JSON allows but does not need, can hide a trigger.
_DISGUISE = (
    r"\\\\{0,15}+(?:u00(?:1[bB]\[[0-9;]{0,20}[mK]|(?!22|5[cC])[2-7][0-9a-fA-F]|0[9aAdD]|22)|/)"
)
HIDDEN = r"\\u00[0-7][0-9a-fA-F]|\\/|\x1b"
_DISGUISED = regex(rf"{_DISGUISE}|\x1b\[[0-9;]{{0,20}}[mK]")
_DISGUISED_BYTES = regex(_DISGUISE.encode())
_RESPELLED = {'"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}

# How much of a long line is examined around a trigger.
_BEFORE, _AFTER = 300, 600
_REST_OF_WORD = regex(rb"[^\s\"\\]*+[\s\"\\]{0,20}")
_CACHED_BYTES = 2000

# Four characters of base64 that encode three of printable ASCII.
_ENCODED_TEXT = "[CI-Za-f][CDE-HSTU-Xijk-nyz0-3Agw][014589ABEFIJMNQRUVYZcdghklopstwx][A-Za-z0-9+/]"
_ENCODED = regex(rf"(?<![\w+/])(?:{_ENCODED_TEXT}){{5}}[A-Za-z0-9+/]*+={{0,2}}")


def _encoded_secrets(text: str) -> Iterator[Span]:
    """Base64 is a secret if what it encodes holds one."""
    for found in _ENCODED.finditer(text):
        if secrets_in(values.from_base64(found[0])):
            yield Span(*found.span(), "secret")


# Their triggers count characters. In one automaton with the others' words, the states multiply.
_BY_SHAPE = (
    rules.UNKNOWN_VENDOR,
    prose.NEARBY,
    Finder(rf"""[ "'=](?:{_ENCODED_TEXT}){{5}}""", _encoded_secrets),
)
_BY_WORDS = (
    *rules.FINDERS,
    *assignments.FINDERS,
    *commands.FINDERS,
    *documents.FINDERS,
    *prose.FINDERS,
    Finder(printed.TRIGGER, lambda text: [Span(0, len(text), COMMAND)]),
)
FINDERS = (*_BY_WORDS, *_BY_SHAPE)


def _trigger_of(*finders: Finder) -> str:
    triggers = [finder.trigger for finder in finders if finder.trigger]
    if tails := "|".join(finder.after_name for finder in finders if finder.after_name):
        triggers.append(f"{TELLING_END}(?:{tails})")
    return "|".join(triggers)


TRIGGER = _trigger_of(*FINDERS)


@cache
def _any_trigger(by_shape: bool) -> Any:
    return compile_bytes(_trigger_of(*(_BY_SHAPE if by_shape else _BY_WORDS)))


@cache
def _each_trigger() -> Any:
    triggers = re2.Set.SearchSet(byte_options())
    for finder in _BY_WORDS:
        triggers.Add(_trigger_of(finder).encode())
    triggers.Compile()
    return triggers


def secrets_in(text: str) -> list[Span]:
    """Where the secrets are, those of the more telling rules first."""
    view = View(text, _DISGUISED, _undisguised) if "\\" in text or "\x1b" in text else None
    data = (view.text if view else text).encode()
    spans = in_characters(data, (span for span in scan(data) if span.kind != COMMAND))
    return list(map(view.original, spans)) if view else spans


def without_disguises(data: bytes) -> bytes:
    """Lines of JSON as `scan` needs them. They stay as many, but may no longer be JSON."""
    return _DISGUISED_BYTES.sub(lambda found: _undisguised(found[0].decode()).encode(), data)


def _undisguised(piece: str) -> str:
    if "[" in piece:
        return ""
    character = unescaped("\\" + piece.lstrip("\\"))
    return _RESPELLED.get(character, character)


def scan(data: bytes) -> Iterator[Span]:
    """Apply each rule to the lines around its triggers."""
    for index, regions in sorted(_regions(data).items()):
        for start, end in regions:
            examine = _examine if end - start > _CACHED_BYTES else _examine_again
            for span in examine(index, data[start:end]):
                yield span._replace(start=start + span.start, end=start + span.end)


def _triggers(data: bytes, by_shape: bool) -> Iterator[tuple[int, int, int]]:
    """Each finder whose trigger is in a line, with the start of the line's first and its end."""
    search, at = _any_trigger(by_shape).search, 0
    while at < len(data) and (found := search(data, at)):
        start, end = found.span()
        at = _line_end(data, end - 1, end + _BEFORE)
        if by_shape:
            indexes = list(range(len(_BY_WORDS), len(FINDERS)))
        else:
            indexes = _each_trigger().Match(data[start : at + 40]) or []
        for index in indexes:
            yield index, start, at
        if not data.endswith((b"\n", b"\\n"), 0, at) and at < len(data):
            # The line goes on, and a trigger may lie across this point.
            at = max(end, at - 100)


def _regions(data: bytes) -> dict[int, list[list[int]]]:
    """By the index of each finder, the stretches that it must see. They do not overlap."""
    regions: dict[int, list[list[int]]] = defaultdict(list)
    for index, start, end in chain(_triggers(data, False), _triggers(data, True)):
        finder, known = FINDERS[index], regions[index]
        first = _line_start(data, max(0, start - finder.before))
        last = _line_end(data, end - 1 + finder.after, end + finder.after + _AFTER)
        if known and last <= known[-1][1]:
            continue
        if not data.endswith((b"\n", b"\\n"), 0, last) and (
            word := _REST_OF_WORD.match(data, last)
        ):
            last = word.end()
        if known and first <= known[-1][1]:
            known[-1][1] = last
        else:
            known.append([first, last])
    return regions


def _line_start(data: bytes, at: int) -> int:
    limit = max(0, at - _BEFORE)
    escaped = data.rfind(b"\\n", limit, at)
    return max(limit, data.rfind(b"\n", limit, at) + 1, escaped + 2 if escaped >= 0 else 0)


def _line_end(data: bytes, at: int, limit: int) -> int:
    """Just after the next newline, escaped or not."""
    if (real := data.find(b"\n", at, limit)) >= 0:
        limit = real + 1
    escaped = data.find(b"\\n", max(0, at - 1), limit)
    return escaped + 2 if escaped >= 0 else min(limit, len(data))


def _examine(index: int, region: bytes) -> list[Span]:
    text = region.decode(errors="surrogateescape")
    view = plain_view(text)
    spans = FINDERS[index].find(view.text if text.isascii() else encodable(view.text))
    return in_bytes(text, [view.original(span) for span in spans if span.start < span.end])


# A transcript repeats itself: a file is read again, and a result is recorded twice.
_examine_again = lru_cache(maxsize=4096)(_examine)
