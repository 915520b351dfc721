"""Other people's text: matching it, shortening it, and making it safe to store and to show."""

import json
import re
from collections.abc import Callable
from typing import Any, AnyStr, cast

# Stands where the middle of a text was left out.
CUT = "\n[…]\n"


class _Deferred:
    def __init__(self, source: Any, flags: int) -> None:
        self._arguments = source, flags

    def __getattr__(self, name: str) -> object:
        # Kept as an attribute, so that this runs only the first time.
        setattr(self, name, getattr(re.compile(*self._arguments), name))
        return self.__dict__[name]


def regex(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Compile a pattern on first use.

    Compiling every constant on import would take a fifth of a search.

    Call its methods: the functions of `re` do not take it.
    """
    return cast("re.Pattern[AnyStr]", _Deferred(source, flags))


_SURROGATE = regex("[\ud800-\udfff]")
_ESCAPE_SEQUENCE = regex(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# Control characters other than tab and newline, and the marks that reorder a line.
_CONTROL = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A model reads these as letters, though a person who checks its transcript sees nothing.
_INVISIBLE = regex("[\U000e0000-\U000e007f]")
_LINE_END = regex(r"\r\n?")
_PROSE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode_unicode(data: bytes, errors: str = "replace") -> str:
    """Decode a program's file or a settings file: UTF-8, or UTF-16 with a byte order mark.

    No other encoding is guessed at, since a misread project's name would let that project out.
    """
    # Three bytes hold the mark. Given more, the library would take a NUL for UTF-16 too.
    return data.decode(json.detect_encoding(data[:3]), errors)


def decode_prose(data: bytes) -> str:
    """Decode a document that a person saved, which may also be in Windows-1252."""
    # It takes a tenth of a second to load, so settings do without it.
    from chardet import detect

    found = detect(
        data, max_bytes=len(data) + 1, include_encodings=_PROSE_ENCODINGS, compat_names=False
    )
    return _LINE_END.sub("\n", data.decode(found["encoding"] or "utf-8", "replace"))


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def without_escapes(text: str) -> str:
    """Drop the colours and cursor movements in a program's output."""
    return _ESCAPE_SEQUENCE.sub("", text) if "\x1b" in text else text


def printable(text: str) -> str:
    """Replace the control characters that a terminal would act on."""
    lines = without_escapes(encodable(text)).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("\ufffd", lines)


def one_line(text: str, limit: int) -> str:
    """Return the start of the text, on one line of at most `limit` characters."""
    line = " ".join(text.lstrip()[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def printable_line(text: str, limit: int) -> str:
    return one_line(printable(text), limit)


def readable(text: str) -> str:
    """Return the text as a model may be given it: printable, and with nothing invisible."""
    return _INVISIBLE.sub("", printable(text))


def ends(text: str, limit: int) -> str:
    """Return the text, or its start and end when it is longer than `limit` characters."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return text[:half] + CUT + text[-half:]


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a JSON value with each of its texts changed, at whatever depth."""
    if isinstance(value, dict):
        return {name: with_texts(each, change) for name, each in value.items()}
    if isinstance(value, list):
        return [with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def each_counted(**amounts: int) -> list[str]:
    """Count each noun of which there is any, as in `["2 sessions", "1 note"]`."""
    return [counted(number, noun) for noun, number in amounts.items() if number > 0]


def all_counted(amounts: dict[str, int]) -> str:
    """Join those counts, as in "2 sessions and 1 note"."""
    return " and ".join(each_counted(**amounts))
