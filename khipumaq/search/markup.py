"""Reads a reply's Markdown and a step's edit into data, for the page and for a handover.

No HTML is made, here or there, so stored text cannot become markup.
"""

import difflib
import math
from collections.abc import Sequence
from contextlib import suppress

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from khipumaq.results import Result
from khipumaq.text import regex

# Text, or `[element, attributes, children]`. The page draws the elements `code-block` and `diff`.
Markup = str | tuple[str, dict[str, object], list["Markup"]]

# Before any other sign, a backslash is more likely a path's or a pattern's.
_ESCAPED = "\\`*_~[]|#>"
_PATCH_WRAPPER = regex(r"\*\*\* (?:Begin|End) Patch|@@\Z")
_PATCH_HEADER = regex(
    r"@@|\*\*\* |diff --git |--- (?:a/|/dev/null)|\+\+\+ (?:b/|/dev/null)|\[…\]\Z"
)
# Comparing may take the product of the two sides' lengths.
_MOST_PAIRS = 40_000


class Prose(Result):
    markup: list[Markup]
    # The length of the whole text if this is only its start, and else 0.
    whole_length: int = 0


class DiffLine(Result):
    # "+", "-", " ", or "@" for a line that is not the file's own.
    sign: str
    text: str


class _Markdown(MarkdownIt):
    """A Markdown parser that takes a link's address as it stands, since links are only shown."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url


_PARSER = _Markdown("js-default").disable(
    ["entity", "reference", "autolink", "lheading", "text_join"]
)


def prose(text: str, limit: float = math.inf) -> Prose:
    """Read Markdown. Of a text that is well over the limit, only the start is read."""
    if len(text) <= limit * 1.25:
        return Prose(_markdown(text))
    last_break = text.rfind("\n", 0, int(limit))
    return Prose(_markdown(text[: last_break if last_break > limit / 2 else int(limit)]), len(text))


def _markdown(text: str) -> list[Markup]:
    """Parse Markdown.

    A text stays plain if parsing would drop a table's extra cells or deep nesting.
    """
    with suppress(RecursionError):
        markup = _children(SyntaxTreeNode(_PARSER.parse(text))) if text else []
        if _letters(markup) >= _letters(text):
            return markup
    return [("p", {}, [text])]


def _letters(value: object) -> int:
    match value:
        case str() | int():
            return sum(sign.isalnum() or sign > "\u3000" for sign in str(value))
        case (str(), dict(attributes), list(children)):
            return _letters([*attributes.values(), *children]) - _letters(attributes.get("class"))
        case DiffLine():
            return _letters(value.text)
    return sum(map(_letters, value)) if isinstance(value, list) else 0


def _children(node: SyntaxTreeNode) -> list[Markup]:
    return [each for child in node.children for each in _markup(child)]


def _markup(node: SyntaxTreeNode) -> list[Markup]:
    match node.type:
        case "text":
            return [node.content]
        case "text_special":
            return [node.content if node.content in _ESCAPED else node.markup]
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "inline":
            return _children(node)
        case "strong" | "em" if _is_code_like(node):
            return [node.markup, *_children(node), node.markup]
        case "code_inline":
            return [("code", {}, [node.content])]
        case "fence" | "code_block":
            return [_code_block(node.info.strip(), node.content.removesuffix("\n"))]
        case "link" | "image":
            return _link(node)
    return [_element(node)]


def _is_code_like(emphasis: SyntaxTreeNode) -> bool:
    """Whether the marks are more likely a part of code, as in `__init__` or `2*3*4`."""
    before = emphasis.previous_sibling
    last = before.content[-1:] if before and before.type == "text" else ""
    return emphasis.markup == "__" or (last.isascii() and last.isalnum())


def _element(node: SyntaxTreeNode) -> Markup:
    children = _children(node)
    match node.type:
        case "heading":
            return f"h{min(6, int(node.tag[1]) + 2)}", {}, children
        case "list_item" if node.info:
            return "li", {"value": int(node.info)}, children
        case "th" | "td":
            return (
                node.tag,
                {"class": str(node.attrs.get("style", "left")).rpartition(":")[2]},
                children,
            )
        case "table":
            return "div.wide", {}, [("table", {}, children)]
    return node.tag, {}, children


def _code_block(language: str, code: str) -> Markup:
    if language == "diff":
        return "diff", {"language": language, "lines": diff_lines(code)}, []
    return "code-block", {"language": language}, [code]


def _link(node: SyntaxTreeNode) -> list[Markup]:
    """Show a link or an image with its address. It leads nowhere."""
    label, target = (
        _children(node),
        " ".join(str(v) for name, v in node.attrs.items() if name != "alt"),
    )
    shown: list[Markup] = ["Image: ", *label] if node.type == "image" else label
    if label == [target]:
        return [("span.link", {"title": target}, shown)]
    return [("span.link", {}, shown), ("span.target", {}, [f" ({target})"])]


def diff_lines(edit: str) -> list[DiffLine]:
    """Read an edit. The lines that it only repeats to find its place are given as unchanged."""
    lines: list[DiffLine] = []
    removed: list[str] = []
    added: list[str] = []
    for line in edit.removesuffix("\n").split("\n"):
        if _PATCH_WRAPPER.match(line):
            continue
        sign = "@" if _PATCH_HEADER.match(line) else line[:1]
        if sign != "+" and (sign != "-" or added):
            lines += _compared(removed, added)
            removed, added = [], []
        if sign in ("-", "+"):
            (removed if sign == "-" else added).append(line[1:])
        else:
            lines.append(
                DiffLine("@", line) if sign == "@" else DiffLine(" ", line.removeprefix(" "))
            )
    return lines + _compared(removed, added)


def _compared(old: list[str], new: list[str]) -> list[DiffLine]:
    changes: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
    if len(old) * len(new) <= _MOST_PAIRS:
        changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    lines: list[DiffLine] = []
    for change, start, end, new_start, new_end in changes:
        lines += (DiffLine(" " if change == "equal" else "-", line) for line in old[start:end])
        lines += (DiffLine("+", line) for line in new[new_start:new_end] if change != "equal")
    return lines
