"""Cuts a Markdown, reStructuredText or AsciiDoc file into passages that can be cited by line."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from khipumaq.marks import MARK_START
from khipumaq.text import regex

# A longer paragraph or block of code is cited in pieces.
_MAX_LINES = 12
_HEADING = regex(r" {0,3}(#{1,6}|={1,6})[ \t]+(\S.*)")
_UNDERLINE = regex(r"([=~^-])\1{2,}\s*")
_FENCE = regex(r"\s*(```|~~~)")
_ITEM = regex(r" ?(?:[-*+]|\d{1,3}[.)])\s|\s*\|")
_STATUS = regex(r"[\s*_:-]*status[*_]*:[\s*_\"']*(\w.*)", re.IGNORECASE)


class FilePassage(NamedTuple):
    line: int
    headings: tuple[str, ...]
    text: str


def numbered(text: str, redact: Callable[[str], str]) -> list[tuple[int, str]]:
    """Return the redacted lines with the numbers that they had: a secret may span several."""
    old, new = text.split("\n"), redact(text).split("\n")
    lines, lost, shift = [], len(old) - len(new), 0
    for index, line in enumerate(new):
        if shift < lost and line.strip():
            shift = next((n for n in range(shift, lost + 1) if _was(old[index + n], line)), shift)
        lines.append((index + shift + 1, line))
    return lines


def _was(original: str, line: str) -> bool:
    """Whether redaction could have made the line from the original."""
    start, mark, rest = line.partition(MARK_START)
    if not mark:
        return original == line
    return original.startswith(start) and original.endswith(rest.rpartition("]")[2])


def split(lines: list[tuple[int, str]]) -> Iterator[FilePassage]:
    """Split a document into passages: paragraphs, list items, table rows and bare headings."""
    headings: dict[int, str] = {}
    bare: FilePassage | None = None
    for number, level, text in _blocks(lines):
        if level:
            if bare and level <= max(headings):
                yield bare
            headings = {n: title for n, title in headings.items() if n < level}
            bare = FilePassage(number, tuple(headings.values()), text)
            headings[level] = text
        else:
            bare = None
            yield FilePassage(number, tuple(headings.values()), text)
    if bare:
        yield bare


def status(passages: list[FilePassage]) -> str:
    """Return what a decision record says of itself, such as "Superseded by ADR 12"."""
    for passage in passages[:20]:
        if passage.headings and passage.headings[-1].lower() == "status":
            return passage.text
        for line in passage.text.split("\n"):
            if found := _STATUS.match(line):
                return found[1].strip("\"'* ")
    return ""


def _blocks(lines: list[tuple[int, str]]) -> Iterator[tuple[int, int, str]]:
    """Yield the first line's number, the level if it is a heading, and the text."""
    block: list[str] = []
    first, fence = 0, ""
    for number, line in [*lines, (0, "")]:
        heading = None if fence else _HEADING.fullmatch(line)
        underline = None if fence else _UNDERLINE.fullmatch(line)
        if underline and len(block) == 1 and not _STATUS.match(block[0]):
            yield first, 1 if underline[1] == "=" else 2, block.pop().strip()
        is_break = heading or underline or not number or not (line.strip() or fence)
        if block and (is_break or len(block) == _MAX_LINES or (not fence and _ITEM.match(line))):
            yield first, 0, "\n".join(block).rstrip()
            block = []
        if heading:
            yield number, len(heading[1]), heading[2].rstrip("# \t") or heading[2]
        elif not is_break and (block or line.strip()):
            first = first if block else number
            block.append(line)
        if mark := _FENCE.match(line):
            is_inline = not fence and mark[1] in line[mark.end() :].lstrip(mark[1][0])
            fence = "" if fence == mark[1] or is_inline else fence or mark[1]
