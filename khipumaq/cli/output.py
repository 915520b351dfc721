"""Writing to standard output."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import click
import msgspec

# JSON allows these raw, but a terminal may obey them and `splitlines` cuts at them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def print_json(value: object, indent: int = 0) -> None:
    data = msgspec.json.encode(value)
    text = (msgspec.json.format(data, indent=indent) if indent else data).decode()
    escaped = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    sys.stdout.buffer.write(escaped.encode() + b"\n")


def print_lines(lines: Iterable[str]) -> None:
    """Colours are dropped where the output is no terminal, or NO_COLOR is set."""
    for line in lines:
        click.echo(line, color=False if os.environ.get("NO_COLOR") else None)


def print_answer(
    answer: dict[str, Any], as_json: bool, lines: Callable[[dict[str, Any]], Iterable[str]]
) -> None:
    if as_json:
        print_json(answer)
    else:
        print_lines(lines(answer))
    sys.stdout.flush()
