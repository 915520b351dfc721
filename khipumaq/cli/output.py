"""Prints results and asks questions. Stored text is shown, and cannot control the terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, TypeVar

import click
import msgspec
from click import style

from khipumaq.notices import Notice
from khipumaq.results import Result, encode
from khipumaq.text import decode_unicode, printable_line, regex

# Codex's ids start with the time, so those of one minute share their first eight characters.
_ID_LENGTH = 13

# JSON allows these raw, but a terminal may act on them and `splitlines` cuts at them.
_UNSAFE = regex("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

# What an option decorates.
Command = Callable[..., None]
_Result = TypeVar("_Result", bound=Result)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def width() -> int:
    return max(40, min(shutil.get_terminal_size((100, 24)).columns, 120))


def label(value: object, limit: int = 200, **styles: Any) -> str:
    line = printable_line(str(value), limit)
    return style(line, **styles) if styles else line


def folded(line: str, room: int) -> list[str]:
    return textwrap.wrap(line, room, break_on_hyphens=False, break_long_words=False)


def id_column(value: str, length: int = _ID_LENGTH) -> str:
    return style(label(value[:length]).ljust(length), fg="yellow")


def notices(given: Iterable[Notice]) -> Iterator[str]:
    for notice in given:
        yield style("\n".join(folded(label(notice.text, 5000), width())), fg="yellow")


def print_json(value: object, indent: int = 0) -> None:
    data = encode(value)
    text = (msgspec.json.format(data, indent=indent) if indent else data).decode()
    escaped = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    sys.stdout.buffer.write(escaped.encode() + b"\n")


def print_lines(lines: Iterable[str], err: bool = False) -> None:
    """Print the lines. Colours are dropped where the output is no terminal, or NO_COLOR is set."""
    for line in lines:
        click.echo(line, err=err, color=False if os.environ.get("NO_COLOR") else None)


def print_answer(answer: _Result, as_json: bool, lines: Callable[[_Result], Iterable[str]]) -> None:
    if as_json:
        print_json(answer)
    else:
        print_lines(lines(answer))
    sys.stdout.flush()


def is_standard_input(file: object) -> bool:
    """Whether a file option was given as `-`."""
    return getattr(file, "name", "") == "<stdin>"


def text_from_input(prompt: str, password_file: object) -> str:
    """Read a secret from standard input, or from a terminal without showing it."""
    from khipumaq.redaction.known import MAX_BYTES

    if is_standard_input(password_file):
        raise click.UsageError("Standard input can hold the text or the password, but not both.")
    if sys.stdin and sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    data = sys.stdin.buffer.read(MAX_BYTES + 3) if sys.stdin else b""
    return decode_unicode(data).rstrip("\r\n")


def is_agreed(question: str, on_terminal: bool = False) -> bool | None:
    """Ask yes or no, or return None if nobody is there.

    Use `on_terminal` if standard input held data.
    """
    try:
        with open("/dev/tty", "rb") if on_terminal else nullcontext(sys.stdin.buffer) as answers:
            # `click.confirm` would write a part of its prompt to standard output.
            click.echo(f"{question} [y/N] ", err=True, nl=False)
            answer = answers.readline(100)
    except (OSError, AttributeError):
        return None
    if not answer:
        # Nobody pressed Enter, so the question's line is still open.
        click.echo(err=True)
        return None
    return answer.strip().lower() in (b"y", b"yes")
