"""Writes stored text as Markdown in which it stays text, inside the block that it was given.

What is written has no heading, HTML, image or link of the text's own making.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import cast

from khipumaq.search.markup import DiffLine, Markup, prose
from khipumaq.text import printable, regex

_BACKTICKS = regex("`+")
# An underscore within a word marks nothing.
_SPECIAL = regex(r"[\\`*\[|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
# A backslash would not do here: a renderer that links bare addresses takes it into the address.
_TAG_START = regex(r"<(?! )")
_BLOCK_START = regex(r"^(?:\d+(?=[.)])|(?=[#>+=:-]|~~~))")
_LANGUAGE = regex(r"[\w+-]{0,30}", re.ASCII)
_EMPHASIS = {"strong": "**", "em": "*", "s": "~~"}
_HEADINGS = ("h3", "h4", "h5", "h6")


def escaped(text: str) -> str:
    """Return the text on one line, for within a line of ours."""
    return _escaped(" ".join(printable(text).split())).replace("#", "\\#")


def code(text: str) -> str:
    """Return the text on one line, as a code span."""
    text = printable(text).replace("\n", " ").strip() or " "
    marks, space = _marks_around(text, 1), " " * ("`" in text[0] + text[-1])
    return f"{marks}{space}{text}{space}{marks}"


def fenced(text: str, language: str = "text") -> str:
    """Return the text as it is, in a fence that none of its lines can close."""
    text = printable(text)
    marks = _marks_around(text, 3)
    return f"{marks}{language if _LANGUAGE.fullmatch(language) else ''}\n{text}\n{marks}"


def diff_text(lines: Iterable[DiffLine]) -> str:
    return "\n".join(line.text if line.sign == "@" else line.sign + line.text for line in lines)


def item(text: str, marker: str = "-") -> str:
    """Return our own Markdown as an item of a list."""
    return _behind(f"{marker} ", " " * (len(marker) + 1), text)


def quoted(reply: str) -> str:
    """Quote a text that is Markdown itself.

    Its lists, tables, code and emphasis stay. A heading becomes bold, and HTML and links text.
    """
    return _behind("> ", "> ", _blocks(prose(printable(reply)).markup))


def _marks_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def _escaped(text: str) -> str:
    return _TAG_START.sub("&lt;", _SPECIAL.sub(r"\\\g<0>", text))


def _behind(first: str, others: str, text: str) -> str:
    lines = enumerate(text.split("\n"))
    margins = ((others if number else first, line) for number, line in lines)
    return "\n".join(margin + line if line else margin.rstrip() for margin, line in margins)


def _blocks(markup: list[Markup]) -> str:
    return "\n\n".join(filter(None, map(_block, markup)))


def _block(markup: Markup) -> str:
    match markup:
        case ("code-block", {"language": str(language)}, [str(text)]):
            return fenced(text, language)
        case ("diff", {"lines": lines}, _):
            return fenced(diff_text(cast("list[DiffLine]", lines)), "diff")
        case ("blockquote", _, children):
            return _behind("> ", "> ", _blocks(children))
        case ("ul" | "ol", _, children):
            return "\n".join(map(_block, children))
        case ("li", attributes, children):
            return item(_blocks(children), f"{attributes['value']}." if attributes else "-")
        case ("div.wide" | "table" | "tbody", _, children):
            return "\n".join(map(_block, children))
        case ("thead", _, [(_, _, cells) as row]):
            return f"{_block(row)}\n|{'---|' * len(cells)}"
        case ("tr", _, cells):
            return f"| {' | '.join(_inline([cell], in_table=True) for cell in cells)} |"
        case ("hr", _, _):
            return "***"
        case (tag, _, children) if tag in _HEADINGS and children:
            markup = "strong", {}, children
    lines = (line.strip() for line in _inline([markup]).split("\n"))
    # Two spaces keep a line's end, as the clients do.
    return "  \n".join(_BLOCK_START.sub(r"\g<0>\\", line) for line in lines if line)


def _inline(markup: list[Markup], in_table: bool = False) -> str:
    written, word = [], ""
    for is_text, pieces in groupby(_pieces(markup), key=lambda piece: piece[0] == "text"):
        if is_text:
            text = "".join(each for _, each in pieces)
            written.append(_escaped(text))
            word = re.split(r"[ \n]", word + written[-1])[-1]
            continue
        for kind, text in pieces:
            if kind == "code":
                # Its opening marks must not become a part of other marks, or of an address.
                is_joined = word.endswith("`") or "://" in word or "www." in word
                text = " " * is_joined + (
                    code(text).replace("|", "\\|") if in_table else code(text)
                )
                word = ""
            written.append(text)
            word += text[-1]
    return "".join(written)


def _pieces(markup: list[Markup], within: tuple[str, ...] = ()) -> Iterable[tuple[str, str]]:
    """Yield each piece of a paragraph behind its kind: `text`, `code` or `mark`."""
    for each in markup:
        match each:
            case str():
                yield "text", each
            case ("code", _, [str(text)]):
                yield "code", text
            case (tag, _, children) if tag in _EMPHASIS and tag not in within:
                yield "mark", _EMPHASIS[tag]
                yield from _pieces(children, (*within, tag))
                yield "mark", _EMPHASIS[tag]
            case (_, _, children):
                yield from _pieces(children, within)
