"""Making other people's text safe to store and to show."""

from khipumaq.patterns import regex

# Stands where the middle of a text was left out.
CUT = "\n[…]\n"
# The start of the mark that stands in the place of a secret, as in `[redacted:password]`.
MARK_START = "[redacted:"
_SURROGATE = regex("[\ud800-\udfff]")
_ESCAPE_SEQUENCE = regex(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# Control characters other than tab and newline, and the marks that reorder a line.
_CONTROL = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def without_escapes(text: str) -> str:
    """Drop the colours and cursor movements in a program's output."""
    return _ESCAPE_SEQUENCE.sub("", text) if "\x1b" in text else text


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    lines = without_escapes(encodable(text)).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("\ufffd", lines)


def one_line(text: str, limit: int) -> str:
    """The start of the text, on one line of at most `limit` characters."""
    line = " ".join(text.lstrip()[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def printable_line(text: str, limit: int) -> str:
    return one_line(printable(text), limit)


def ends(text: str, limit: int) -> str:
    """The text, or its start and end when it is longer than `limit` characters."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return text[:half] + CUT + text[-half:]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def all_counted(amounts: dict[str, int]) -> str:
    """Such as "2 sessions and 1 note". A noun of which there is none is left out."""
    return " and ".join(counted(number, noun) for noun, number in amounts.items() if number > 0)
