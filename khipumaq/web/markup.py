"""Coloured code, diffs and files for the page, as data that it turns into elements."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

from pygments import lexers, token
from pygments.lexer import Lexer
from pygments.util import ClassNotFound

from khipumaq.model import FILE_READERS
from khipumaq.results import Result
from khipumaq.search.markup import diff_lines
from khipumaq.text import regex

_TOKEN_KINDS = {
    token.Comment: "comment",
    token.String: "string",
    token.Number: "number",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.Name.Function: "call",
    token.Name.Builtin: "call",
}
# How the reading tools of Claude Code, OpenCode and Copilot CLI number a file's lines.
_NUMBERED = {
    "Read": regex(r"(?s) *([0-9]+)[→\t](.*)"),
    "read": regex(r"(?s)(?:<content>)?([0-9]+)(?:: ?|\| ?)(.*)"),
    "view": regex(r"(?s)([0-9]+)\. ?(.*)"),
}


class FileLine(Result):
    # None where the client gave no numbers, and for what it added to the file.
    number: int | None
    text: str


class Coloured(Result):
    """Highlighted code: for each piece, its stretches as pairs of a kind and a text."""

    pieces: list[list[tuple[str, str]]]


def coloured(pieces: Sequence[str], language: str) -> Coloured:
    """Colour consecutive pieces of one program. `language` is its name, or the file's path."""
    code = "\n".join(pieces) + "\n"
    kinds = [""] * len(code)
    lexer = _lexer(re.split(r"[/\\]", language)[-1])
    for start, kind, text in lexer.get_tokens_unprocessed(code) if lexer else ():
        name = next(
            (name for family, name in _TOKEN_KINDS.items() if token.is_token_subtype(kind, family)),
            "",
        )
        kinds[start : start + len(text)] = [name] * len(text)
    answer, start = Coloured([]), 0
    for piece in pieces:
        runs = groupby(zip(kinds[start:], piece, strict=False), key=lambda pair: pair[0])
        answer.pieces.append([(kind, "".join(sign for _, sign in run)) for kind, run in runs])
        start += len(piece) + 1
    return answer


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    with suppress(ClassNotFound):
        return lexers.get_lexer_by_name(name.partition(" ")[0])
    with suppress(ClassNotFound):
        return lexers.get_lexer_for_filename(name)
    return None


def file_lines(tool: str, output: str) -> list[FileLine]:
    """Divide what a reading tool returned into lines, with the numbers apart if it gave any."""
    lines = output.split("\n")
    found = [tool in _NUMBERED and _NUMBERED[tool].fullmatch(line) for line in lines]
    # OpenCode puts tags around the file. Pi's tool has the same name, and gives no numbers.
    is_numbered = output.startswith(("<file>", "<path>")) if tool == "read" else found[0]
    return [
        FileLine(int(parts[1][:9]), parts[2]) if is_numbered and parts else FileLine(None, line)
        for line, parts in zip(lines, found, strict=True)
    ]


def with_lines(value: Any) -> Any:
    """Give each step in an answer's JSON the lines of its edit as `diff`, or of its `file`."""
    if isinstance(value, list):
        return list(map(with_lines, value))
    if not isinstance(value, dict):
        return value
    if isinstance(edit := value.get("edit"), str):
        return value | {"diff": diff_lines(edit)}
    if value.get("tool") in FILE_READERS and value.get("paths") and "output" in value:
        return value | {"file": file_lines(value["tool"], value["output"])}
    return {name: with_lines(each) for name, each in value.items()}
