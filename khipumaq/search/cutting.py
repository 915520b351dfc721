"""Cuts text into passages: a few whole sentences or lines, which can be understood alone."""

from collections.abc import Iterator
from typing import NamedTuple

from khipumaq.text import one_line, regex

# In characters, without indentation. A passage is longer only to keep a thought together.
PASSAGE_LENGTH = 300
_LONGEST = 520
# A shorter paragraph goes with the next one.
_PARAGRAPH = 100
_SHORTEST = 60
_HEADING_LENGTH = 60
# Long text is first cut into blocks, most of which need no closer look.
BLOCK_LENGTH = 2400

_LINE = regex(r"\S[^\n]*")
_SENTENCE = regex(
    rf"\S.{{0,{_LONGEST}}}?(?:[.!?](?=\s+[A-Z`*\"(\[])|[。！？]|$)"
    rf"|\S.{{0,{PASSAGE_LENGTH}}}(?=\s)|\S{{1,{PASSAGE_LENGTH}}}"
)
_HEADING = regex(r"#{1,6} +(.+)|\*\*([^*]+)\*\*:?\s*$")
# Such a sentence makes no sense without the one before it.
_GOES_ON = regex(r"(?:That|This|These|Those|It|They|So|But|Otherwise|Instead|Then|Which|Both)\b")
_HAS_WORD = regex(r"(?!```\w*\s*$).*?\w")
_BLANK_LINES = regex(r"[ \t\r]*\n\s*\n")


class Span(NamedTuple):
    start: int
    end: int
    # The heading under which it stands.
    under: str = ""
    is_first: bool = False


def blocks(text: str) -> Iterator[Span]:
    start = 0
    while len(text) - start > BLOCK_LENGTH:
        half, limit = start + BLOCK_LENGTH // 2, start + BLOCK_LENGTH
        breaks = (text.rfind(sign, half, limit) + 1 for sign in ("\n\n", "\n", ". ", " "))
        end = next(filter(None, breaks), limit)
        yield Span(start, end, is_first=not start)
        start = end
    yield Span(start, len(text), is_first=not start)


def passages(text: str, block: Span, is_prose: bool) -> Iterator[Span]:
    start = end = length = 0
    heading = under = ""
    leads_on, is_first = False, block.is_first
    for unit_start, unit_end in _units(text, block):
        unit = text[unit_start:unit_end]
        title = _HEADING.match(unit) if is_prose and unit[0] in "#*" else None
        # In code, such a line is a comment.
        if title and (
            text[unit_start - 1 : unit_start] in (" ", "\t")
            or text.count("```", block.start, unit_start) % 2
        ):
            title = None
        is_paragraph = is_prose and text.count("\n", end, unit_start) > 1
        if length + len(unit) > _LONGEST:
            is_break = length >= _SHORTEST
        elif leads_on or (is_prose and _GOES_ON.match(unit)):
            is_break = False
        else:
            is_full = length >= _SHORTEST and (title or length + len(unit) > PASSAGE_LENGTH)
            is_break = bool(is_full) or (is_paragraph and length >= _PARAGRAPH)
        if is_break:
            yield Span(start, end, under, is_first)
            length, is_first = 0, False
        if not length:
            start, under = unit_start, "" if title else heading
        leads_on = is_prose and bool(title or unit.rstrip("* ").endswith(":"))
        if title:
            heading = one_line(title[1] or title[2], _HEADING_LENGTH)
        end, length = unit_end, length + len(unit) + 1
    if length or is_first:
        yield Span(start, end or min(block.end, PASSAGE_LENGTH), under, is_first)


def tidied(text: str) -> str:
    """Return a passage without blank lines, and without a fence that lacks its other half."""
    lines = _BLANK_LINES.sub("\n", text).split("\n")
    if sum(line.lstrip().startswith("```") for line in lines) % 2:
        lines = [line for line in lines if not line.lstrip().startswith("```")]
    return "\n".join(lines).strip()


def is_old_side(passage: str) -> bool:
    """Whether a passage of an edit has only lines from before it."""
    return passage.startswith("-") and "\n+" not in passage


def _units(text: str, block: Span) -> Iterator[tuple[int, int]]:
    """Yield the lines that have a word, and of a long line its sentences."""
    for line in _LINE.finditer(text, block.start, block.end):
        if len(line[0]) > PASSAGE_LENGTH:
            yield from (found.span() for found in _SENTENCE.finditer(text, *line.span()))
        elif _HAS_WORD.match(line[0]):
            yield line.span()
