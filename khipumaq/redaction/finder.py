"""What a rule is, and the pieces of pattern that the rules share.

A rule has a trigger, which is searched for in raw text however often JSON has escaped it, and a
function, which sees only the lines around a trigger, with their escapes undone.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from khipumaq.redaction.spans import Span, View, unescaped
from khipumaq.text import regex


class Finder(NamedTuple):
    # In RE2, which takes linear time on any input. Counted repeats and `\b` slow its start down.
    trigger: str
    find: Callable[[str], Iterable[Span]]
    # How many bytes it needs to see beyond the trigger's line.
    after: int = 0
    before: int = 0
    # Another trigger, which counts only right after a name that tells of a secret.
    after_name: str = ""


# For triggers.
RAW_QUOTE = r"""\\*["'`]"""
RAW_BLANK = r"(?:[ \t]|\\+t)"
# What nearly every random value has, and few names do.
RAW_JUMBLE = r"(?:[0-9][a-zA-Z]+[0-9]|[a-z][0-9]+[a-z]|[A-Z][0-9]+[A-Z]|[a-z][A-Z][a-z]?[A-Z0-9])"
RAW_NEWLINE = r"(?:[\r\n]|\\+[rn])"

# For the functions. What a listing, a diff or grep puts before a line:
MARGIN = r"(?:[ ]{0,8}\d{1,7}(?:→|\t|\|[ ]?|[:-])|[\w./@-]{1,200}?(?::\d{1,7}:|-\d{1,7}-))?[+>-]?"
# A string in JSON starts a line too, and a patch may be a list of lines.
LINE_START = rf"""(?:^|(?<=[\n"])){MARGIN}"""
NEXT_LINE = rf"""(?:[ \t]{{0,80}}\n|",[ ]?"){MARGIN}"""
LINE_END = r"""(?=[ \t]{0,80}(?:\n|\Z|"(?:[,}\])]|\Z)))"""
# No value runs from one string of JSON into the next. A quote that a letter follows does not close.
_IN_QUOTES = r"""(?:(?!(?P=quote)|"[,:}\]])[^\n])"""
QUOTED = (
    r"""[bruNL@]?(?P<quote>"{3}|'{3}|["'`])"""
    rf"(?P<quoted>(?>{_IN_QUOTES}{{1,8000}})(?:(?P=quote)(?=\w)(?>{_IN_QUOTES}{{1,60}}))?)"
    r"(?P=quote)(?!\w)"
)
VALUE = rf"""(?:{QUOTED}|(?P<bare>[^\s"'`]++))"""

# JSON doubles the backslashes before an `n` at each depth, so any other number continues a line.
_ESCAPE = regex(
    rf"""\\(?:(?:\n|(?:\\\\|\\{{5}}|\\{{11}})n)(?:[ ]{{0,8}}\d+\\+t|{MARGIN}(?<!-)|-(?=[ ]))?"""
    r"""|\\{0,15}+(?:[nrt"]|u[0-9a-fA-F]{4}))|\r"""
)


def plain_view(text: str) -> View:
    """Return the text as it was before any depth of JSON escaped it, with continued lines
    joined.
    """
    return View(text, _ESCAPE, _plain)


@lru_cache(maxsize=1024)
def _plain(escape: str) -> str:
    rest = escape.lstrip("\\")
    is_continued = "\n" in rest or (rest[0] == "n" and (len(escape) - len(rest)) % 3 == 0)
    if is_continued:
        return " "
    return "" if rest in ("r", "\r") else unescaped(f"\\{rest}")


def value_of(found: re.Match[str], kind: str) -> tuple[str, Span]:
    """Return what a pattern's `VALUE` matched, and where, without the punctuation after it."""
    if found["quoted"]:
        return found["quoted"], Span(*found.span("quoted"), kind)
    value, start = found["bare"].rstrip(",;.:)]}\\"), found.start("bare")
    return value, Span(start, start + len(value), kind)
