"""Stored text as lines that a terminal shows and does not obey."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from khipumaq.text import one_line, printable


def width() -> int:
    return max(40, min(shutil.get_terminal_size((100, 24)).columns, 120))


def label(value: object, limit: int = 200, **styles: Any) -> str:
    line = one_line(printable(str(value)), limit)
    return style(line, **styles) if styles else line


def notices(sentences: Sequence[str]) -> Iterator[str]:
    for notice in sentences:
        folded = textwrap.wrap(
            label(notice, 5000), width(), break_on_hyphens=False, break_long_words=False
        )
        yield style("\n".join(folded), fg="yellow")
