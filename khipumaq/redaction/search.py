"""Runs all the built-in rules over a text, which is scanned for all their triggers at once."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from typing import Any

import re2

from khipumaq.redaction import assignments, commands, printed, prose, rules, values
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
from khipumaq.text import encodable, regex

# The kind of a span that is no secret, but near what the caller searches for in the same pass.
ALSO = "also"

# Colours, carriage returns and escapes that JSON allows but does not need, can hide a trigger.
_DISGUISE = (
    r"\\(?=[\\ur/])(\\{0,15}+)"
    r"(?:u00(?:1[bB]\[[0-9;]{0,20}[mK]|(?!5[cC])[2-7][0-9a-fA-F]|0[9aAdD])|u2192|/"
    r"|r(?=\\\1n))"
)
_DISGUISED = regex(rf"{_DISGUISE}|\x1b\[[0-9;]{{0,20}}[mK]|\r(?=\n)")
_DISGUISED_BYTES = regex(_DISGUISE.encode())
_RESPELLED = {'"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}

# How much of a long line is examined around a trigger.
_BEFORE, _AFTER = 300, 300
_NEWLINES = (b"\n", b"\\n")
_REST_OF_WORD = regex(rb"[^\s\"\\]*+[\s\"\\]{0,20}")
_CACHED_BYTES = 2000
# An escape, a class, a bracket or a bar in a pattern.
_SYNTAX = regex(r"\\.|\[(?:\\.|[^\]\\])*\]|[()|]")

# Four characters of base64 that encode three of printable ASCII.
_ENCODED_TEXT = "[CI-Za-f][CDE-HSTU-Xijk-nyz0-3Agw][014589ABEFIJMNQRUVYZcdghklopstwx][A-Za-z0-9+/]"
_ENCODED = regex(rf"(?<![\w+/])(?:{_ENCODED_TEXT}){{5}}[A-Za-z0-9+/]*+={{0,2}}")


def _encoded_secrets(text: str) -> Iterator[Span]:
    """Find Base64 whose decoded text holds a secret."""
    for found in _ENCODED.finditer(text):
        if secrets_in(values.from_base64(found[0])):
            yield Span(*found.span(), "secret")


# Their triggers count characters. In one automaton with the others' words, the states multiply.
_BY_SHAPE = (
    rules.UNKNOWN_VENDOR,
    prose.FINDER,
    Finder(rf"""[ "'=](?:{_ENCODED_TEXT}){{5}}""", _encoded_secrets),
)
_BY_WORDS = (
    *rules.FINDERS,
    *assignments.FINDERS,
    *commands.FINDERS,
    *printed.FINDERS,
    *prose.FINDERS,
    printed.FINDER,
)


def _trigger_of(*finders: Finder) -> str:
    triggers = [finder.trigger for finder in finders if finder.trigger]
    if tails := "|".join(finder.after_name for finder in finders if finder.after_name):
        triggers.append(f"{TELLING_END}(?:{tails})")
    return "|".join(triggers)


class _Group:
    """Finders whose triggers are searched for in one pass. They are compiled on first use."""

    def __init__(self, *finders: Finder) -> None:
        self.finders = finders

    @cached_property
    def any_trigger(self) -> Any:
        return compile_bytes("|".join(sorted(_alternatives(_trigger_of(*self.finders)))))

    @cached_property
    def each_trigger(self) -> Any:
        triggers = re2.Set.SearchSet(byte_options())
        for finder in self.finders:
            triggers.Add(_trigger_of(finder).encode())
        triggers.Compile()
        return triggers


def _alternatives(pattern: str) -> list[str]:
    """Split a pattern into alternatives, which when sorted let RE2 merge their common starts."""
    branches: list[str] = []
    depth = start = first_end = 0
    for token in _SYNTAX.finditer(pattern + "|"):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == ")" and not depth and first_end <= start:
            first_end = token.end()
        elif token[0] == "|" and not depth:
            branch, rest = pattern[start : token.start()], pattern[first_end : token.start()]
            if branch.startswith("(?:") and len(rest) < 30 and not rest.startswith(tuple("?*+{")):
                branches += (
                    each + rest for each in _alternatives(pattern[start + 3 : first_end - 1])
                )
            else:
                branches.append(branch)
            start = token.end()
    return branches


_WORDS = _Group(*_BY_WORDS)


@cache
def _shapes(also: str) -> _Group:
    return _Group(*_BY_SHAPE, *([Finder(also, _everything)] if also else []))


def _everything(text: str) -> list[Span]:
    return [Span(0, len(text), ALSO)]


def secrets_in(text: str) -> list[Span]:
    """Return where the secrets are, those of the more telling rules first."""
    return list((_secrets_in if len(text) > _CACHED_BYTES else _secrets_in_again)(text))


def _secrets_in(text: str) -> list[Span]:
    view = View(text, _DISGUISED, _undisguised) if _DISGUISED.search(text) else None
    data = (view.text if view else text).encode()
    spans = in_characters(data, (span for span in scan(data) if span.kind != printed.COMMAND))
    return list(map(view.original, spans)) if view else spans


def without_disguises(data: bytes) -> bytes:
    """Undo the escapes that could hide a trigger from `scan`.

    The lines stay as many, but may no longer be JSON.
    """
    return _DISGUISED_BYTES.sub(lambda found: _undisguised(found[0].decode()).encode(), data)


def _undisguised(piece: str) -> str:
    if "[" in piece or piece.endswith(("r", "\r")):
        return ""
    character = unescaped("\\" + piece.lstrip("\\"))
    return _RESPELLED.get(character, character)


def scan(data: bytes, also: str = "") -> Iterator[Span]:
    """Apply each rule to the lines around its triggers."""
    for group in (_WORDS, _shapes(also)):
        for index, regions in sorted(_regions(data, group).items()):
            for start, end in regions:
                if group.finders[index].find is _everything:
                    yield Span(start, end, ALSO)
                    continue
                examine = _examine if end - start > _CACHED_BYTES else _examine_again
                for span in examine(group.finders[index].find, data[start:end]):
                    yield span._replace(start=start + span.start, end=start + span.end)


def _regions(data: bytes, group: _Group) -> dict[int, list[list[int]]]:
    """Return by finder the stretches that it must see. They do not overlap."""
    regions: dict[int, list[list[int]]] = {}
    search, at = group.any_trigger.search, 0
    while at < len(data) and (found := search(data, at)):
        start, end = found.span()
        at = _line_end(data, end - 1, end + _BEFORE)
        for index in group.each_trigger.Match(data[start : at + 40]) or ():
            _widen(regions.setdefault(index, []), data, group.finders[index], start, at)
        if at < len(data) and not data.endswith(_NEWLINES, 0, at):
            # The line goes on, and a trigger may lie across this point.
            at = max(end, at - 100)
    return regions


def _widen(regions: list[list[int]], data: bytes, finder: Finder, start: int, end: int) -> None:
    """Make the regions cover what the finder needs around a trigger, in whole lines or words."""
    last = _line_end(data, end - 1 + finder.after, end + finder.after + _AFTER)
    if regions and last <= regions[-1][1]:
        return
    if not data.endswith(_NEWLINES, 0, last) and (word := _REST_OF_WORD.match(data, last)):
        last = word.end()
    first = _line_start(data, max(0, start - finder.before))
    if regions and first <= regions[-1][1]:
        regions[-1][1] = last
    else:
        regions.append([first, last])


def _line_start(data: bytes, at: int) -> int:
    limit = max(0, at - _BEFORE)
    escaped = data.rfind(b"\\n", limit, at)
    return max(limit, data.rfind(b"\n", limit, at) + 1, escaped + 2 if escaped >= 0 else 0)


def _line_end(data: bytes, at: int, limit: int) -> int:
    """Return the position just after the next newline, escaped or not."""
    if (real := data.find(b"\n", at, limit)) >= 0:
        limit = real + 1
    escaped = data.find(b"\\n", max(0, at - 1), limit)
    return escaped + 2 if escaped >= 0 else min(limit, len(data))


def _examine(find: Callable[[str], Iterable[Span]], region: bytes) -> list[Span]:
    text = region.decode(errors="surrogateescape")
    view = plain_view(text)
    spans = find(view.text if text.isascii() else encodable(view.text))
    return in_bytes(text, [view.original(span) for span in spans if span.start < span.end])


# A transcript repeats itself: a file is read again, and a result is recorded twice.
_secrets_in_again = lru_cache(maxsize=1024)(_secrets_in)
_examine_again = lru_cache(maxsize=4096)(_examine)
