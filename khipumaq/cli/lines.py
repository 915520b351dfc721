"""Stored text as lines that a terminal shows and does not obey."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from click import style

from khipumaq.notices import Notice
from khipumaq.text import printable_line

# Codex's ids start with the time, so those of one minute share their first eight characters.
_ID_LENGTH = 13


def width() -> int:
    return max(40, min(shutil.get_terminal_size((100, 24)).columns, 120))


def label(value: object, limit: int = 200, **styles: Any) -> str:
    line = printable_line(str(value), limit)
    return style(line, **styles) if styles else line


def folded(line: str, room: int) -> list[str]:
    return textwrap.wrap(line, room, break_on_hyphens=False, break_long_words=False)


def when(ts: str) -> str:
    return f"{ts[:10]} {ts[11:16]}"


def id_column(value: str, length: int = _ID_LENGTH) -> str:
    return style(label(value[:length]).ljust(length), fg="yellow")


def notices(given: Iterable[Notice]) -> Iterator[str]:
    for notice in given:
        yield style("\n".join(folded(label(notice.text, 5000), width())), fg="yellow")
