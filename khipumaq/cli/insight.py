"""The commands that compare sessions."""

import os
from typing import Any

import click

from khipumaq.cli import render
from khipumaq.cli.options import filters
from khipumaq.cli.output import json_option, print_answer
from khipumaq.config import Places
from khipumaq.search import Criteria, Memory


def _memory() -> Memory:
    return Memory(Places(dict(os.environ)))


@click.command()
@filters(default_limit=50)
@json_option
def sessions(limit: int, offset: int, as_json: bool, **criteria: Any) -> None:
    """List sessions, the most recently active first."""
    print_answer(_memory().sessions(Criteria(**criteria), limit, offset), as_json, render.sessions)


COMMANDS = (sessions,)
