"""The form of the exported file. People's text is indented, so Markdown shows it as it is."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from khipumaq.errors import KhipumaqError
from khipumaq.repo import locations
from khipumaq.repo.checkout import Checkout
from khipumaq.text import decode_prose, one_line, regex

MAX_BYTES = 16 * 2**20

_MARK = "<!-- khipumaq export:"
_HEAD = ("# Decisions", f"{_MARK} change notes with `khipumaq remember`, then export again. -->")
_SECTIONS = {"note": "## Notes", "claim": "## Claims"}
_OTHER = "## Added by hand"
_INDENT = "    "
_ITEM = regex(r"### (\d{4}-\d\d-\d\d), (.+): (note|claim) ([0-9a-f]{12})\s*")
_CONFLICT = regex(r"(?:<{7}|={7}|>{7}|\|{7})(?: .*)?")
_HOME = regex(
    r"(?<![\w.~/-])(?:(?:/mnt/[a-z]|[A-Za-z]:)?[/\\](?:home|Users)[/\\][\w.-]*\w|/root(?=/))"
)

_Lines = list[tuple[int, str]]


class Item(NamedTuple):
    day: str
    kind: str
    id: str
    person: str
    text: str
    line: int = 0


def is_ours(text: str) -> bool:
    return _MARK in text[:1000]


def text_in(top: Path) -> str:
    """Return the exported file's text, or "" if there is no such file."""
    path = top / locations.EXPORTED
    if not path.exists():
        return ""
    if not locations.real_path(top, locations.EXPORTED):
        raise KhipumaqError(f"{path} is not a file of this checkout. Move it aside.")
    if path.stat().st_size > MAX_BYTES:
        raise KhipumaqError(f"{path} is over {MAX_BYTES >> 20} MiB. Move it aside.")
    return decode_prose(path.read_bytes())


def items_in(text: str) -> tuple[list[Item], _Lines]:
    return parse(list(enumerate(text.split("\n"), 1)))


def parse(lines: _Lines) -> tuple[list[Item], _Lines]:
    """Return the items, each once, and the lines that someone else put there."""
    bodies: list[tuple[re.Match[str], _Lines]] = []
    others: _Lines = []
    is_inside = False
    for number, line in lines:
        if heading := _ITEM.fullmatch(line):
            bodies.append((heading, []))
            is_inside = True
        elif is_inside and (line.startswith(_INDENT) or not line.strip()):
            bodies[-1][1].append((number, line.removeprefix(_INDENT)))
        elif not _CONFLICT.fullmatch(line):
            is_inside = False
            if line.rstrip() not in (*_HEAD, *_SECTIONS.values(), _OTHER):
                others.append((number, line))
    items = {}
    for heading, said in bodies:
        day, person, kind, name = heading.groups()
        if first := next((number for number, line in said if line.strip()), 0):
            text = "\n".join(line for number, line in said if number >= first).rstrip()
            items[name] = Item(day, kind, name, person, text, first)
    return list(items.values()), others


def render(items: Sequence[Item], others: _Lines) -> str:
    """Render the items. The same ones give the same bytes, in any order and on any machine."""
    blocks = list(_HEAD)
    for kind, heading in _SECTIONS.items():
        blocks.append(heading)
        for item in sorted(item for item in items if item.kind == kind):
            blocks.append(f"### {item.day}, {plain_name(item.person)}: {kind} {item.id}")
            blocks.append("\n".join((_INDENT + line).rstrip() for line in item.text.split("\n")))
    if by_hand := "\n".join(line for _, line in others).strip("\n").rstrip():
        blocks += [_OTHER, by_hand]
    return "\n\n".join(blocks) + "\n"


def plain_name(person: str) -> str:
    """Return the person's name without an email address or any Markdown syntax."""
    name = re.sub(r"<[^<>]*>|@\S*", "", person)
    return one_line(re.sub(r"[^\w .'’-]|_", " ", name), 60) or "someone"


def public(text: str, checkout: Checkout, writers_top: str = "") -> str:
    """Return the text redacted by today's rules, and without anyone's home folder."""
    text = checkout.cleaned(text)
    for folder in filter(_is_deep, (writers_top, str(checkout.top))):
        text = text.replace(f"{folder}/", "")
    if _is_deep(home := str(checkout.settings.dirs.home)):
        text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)
    return _HOME.sub("~", text)


def _is_deep(folder: str) -> bool:
    return folder.count("/") > 1
