"""The marks that stand for secrets, and finding and replacing their places in a text."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import re2

from khipumaq.marks import ATTACHMENT_MARK, IMAGE_MARK
from khipumaq.text import encodable, regex

MARK = regex(r"\[redacted:[\w-]+\]")

MAX_NESTING = 4
MAX_PATTERN_BYTES = 128 * 2**20

# The bytes of UTF-8 that do not start a character.
_CONTINUING = bytes(range(0x80, 0xC0))
_ESCAPES = r'\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u[0-9a-fA-F]{4}|["\\/bfnrt])'
_ESCAPE, _ESCAPE_IN_BYTES = regex(_ESCAPES), regex(_ESCAPES.encode())
_ANY_MARK = regex(rf"{MARK.pattern}|{ATTACHMENT_MARK.pattern}|{re.escape(IMAGE_MARK)}")


def has_mark(text: str) -> bool:
    return MARK.search(text) is not None


def replaced_texts(original: str, redacted: str) -> list[str] | None:
    """Return what each mark stands for, or None if the texts differ in more than their marks."""
    first, *pieces = MARK.split(redacted)
    if not pieces:
        return [] if original == redacted else None
    if not (original.startswith(first) and original.endswith(pieces[-1])):
        return None
    texts, start, end = [], len(first), len(original) - len(pieces[-1])
    for piece in pieces[:-1]:
        if (at := original.find(piece, start + 1, end)) < 0:
            return None
        texts.append(original[start:at])
        start = at + len(piece)
    return [*texts, original[start:end]] if start < end else None


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    # Whether the value may be learned, and so be redacted wherever else it stands.
    teaches: bool = True


def byte_options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem, options.never_capture = MAX_PATTERN_BYTES, True
    return options


def compile_bytes(pattern: str) -> Any:
    """Compile an RE2 pattern for searching raw bytes, which need not be UTF-8."""
    return re2.compile(pattern.encode(), byte_options())


class View:
    """A text with each match of a pattern rewritten, which knows where everything came from."""

    def __init__(
        self, source: "str | View", pattern: re.Pattern[str], rewrite: Callable[[str], str]
    ) -> None:
        self._parent = None if isinstance(source, str) else source
        self._source: str = source if isinstance(source, str) else source.text
        self._pattern, self._rewrite = pattern, rewrite
        self.text: str = pattern.sub(lambda found: rewrite(found[0]), self._source)

    def original(self, span: Span) -> Span:
        """Return the place in the first text that this span of the view was made from."""
        span = span._replace(start=self._origin(span.start)[0], end=self._origin(span.end - 1)[1])
        return self._parent.original(span) if self._parent else span

    def _origin(self, at: int) -> tuple[int, int]:
        index = bisect_right(self._edits, at, key=lambda edit: edit[0]) - 1
        _, end, source_start, source_end = self._edits[index]
        if at < end:
            return source_start, source_end
        return source_end + at - end, source_end + at - end + 1

    @cached_property
    def _edits(self) -> list[tuple[int, int, int, int]]:
        """The start and end of each rewritten piece, here and in the source."""
        edits = [(0, 0, 0, 0)]
        for found in self._pattern.finditer(self._source):
            start = edits[-1][1] + found.start() - edits[-1][3]
            edits.append((start, start + len(self._rewrite(found[0])), *found.span()))
        return edits


@lru_cache(maxsize=1024)
def unescaped(escape: str) -> str:
    """Return what one of JSON's escapes stands for."""
    try:
        return encodable(json.loads(f'"{escape}"'))
    except ValueError:
        return escape


def decoded_once(data: bytes) -> bytes:
    """Undo one depth of JSON's escapes in much UTF-8, quickly and without keeping track."""
    data = data.replace(b"\\\\", b"\xfe").replace(b"\\n", b"\n").replace(b'\\"', b'"')
    data = data.replace(b"\\t", b"\t")
    data = _ESCAPE_IN_BYTES.sub(lambda found: unescaped(found[0].decode()).encode(), data)
    return data.replace(b"\xfe", b"\\")


def at_every_depth(text: str, find: Callable[[str], Iterable[Span]]) -> Iterator[Span]:
    """Yield what `find` finds in the text, and in what the JSON nested in it decodes to."""
    yield from find(text)
    source: str | View = text
    for _ in range(MAX_NESTING):
        if "\\" not in text or (view := View(source, _ESCAPE, unescaped)).text == text:
            return
        yield from map(view.original, find(view.text))
        source, text = view, view.text


def in_characters(data: bytes, spans: Iterable[Span]) -> list[Span]:
    """Turn spans of UTF-8 bytes into spans of the text."""
    spans = list(spans)
    if not spans or data.isascii():
        return spans
    return _measured(spans, lambda start, end: len(data[start:end].translate(None, _CONTINUING)))


def in_bytes(text: str, spans: list[Span]) -> list[Span]:
    if not spans or text.isascii():
        return spans
    return _measured(
        spans, lambda start, end: len(text[start:end].encode(errors="surrogateescape"))
    )


def _measured(spans: list[Span], length: Callable[[int, int], int]) -> list[Span]:
    moved, done = {0: 0}, 0
    for at in sorted({at for span in spans for at in span[:2]}):
        moved[at], done = moved[done] + length(done, at), at
    return [span._replace(start=moved[span.start], end=moved[span.end]) for span in spans]


def replaced(text: str, spans: list[Span]) -> str:
    """Put a mark in the place of each span. Of spans that start together, the first names it."""
    marks = [found.span() for found in _ANY_MARK.finditer(text)] if spans else []

    def cuts_a_mark(at: int) -> bool:
        before = bisect_left(marks, (at,)) - 1
        return before >= 0 and at < marks[before][1]

    pieces, done = [], 0
    for start, end, kind, _ in sorted(spans, key=lambda span: span.start):
        if cuts_a_mark(start) or cuts_a_mark(end) or _ANY_MARK.fullmatch(text, start, end):
            continue
        if start >= done:
            pieces += [text[done:start], f"[redacted:{kind}]"]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
