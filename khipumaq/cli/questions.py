"""The commands that put a question to the store."""

import sys
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

import click

from khipumaq.app import queries, status
from khipumaq.cli import render
from khipumaq.cli.caller import context, local_only_option
from khipumaq.cli.completing import session_ids
from khipumaq.cli.options import filters, lens_option
from khipumaq.cli.output import json_option, print_answer, print_json, print_lines
from khipumaq.search.filters import Criteria
from khipumaq.text import printable


class _Search(click.Command):
    """`-word` and `--no-verify` are queries, but a mistyped option is a mistake."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args == ["-h"]:
            args = ["--help"]
        meant = {flag: flag for p in self.params for flag in p.opts} | {"--project": "--scope"}
        given = (arg.partition("=")[0] for arg in takewhile(lambda arg: arg != "--", args))
        for flag in given:
            is_unknown = flag.startswith("--") and flag not in meant.values() and len(args) > 1
            if is_unknown and (near := get_close_matches(flag, meant, 1, cutoff=0.85)):
                raise click.UsageError(
                    f"No such option: {printable(flag)}. Did you mean {meant[near[0]]}? To search"
                    " for it, put -- before the query.",
                    ctx,
                )
        return super().parse_args(ctx, args)


@click.command(
    cls=_Search, context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@click.argument("query", nargs=-1, required=True, type=click.UNPROCESSED)
@filters(default_limit=10)
@lens_option
@local_only_option
@json_option
def search(
    query: tuple[str, ...],
    limit: int,
    offset: int,
    lens: dict[str, float],
    as_json: bool,
    **criteria: Any,
) -> None:
    """Find episodes, notes, rules, decisions and commits.

    QUERY is any text: words, a question, a path, a pasted error. '"A phrase"' is required, -word
    is excluded and 'prefix*' is completed. Put -- before a query that is one of these options.
    """
    answer = queries.search(
        context(),
        " ".join(query),
        Criteria(**criteria),
        limit,
        offset,
        lens,
        highlights=not as_json,
    )
    print_answer(answer, as_json, lambda answer: render.hits(answer, offset))


@click.command()
@click.argument("key")
@click.option(
    "--context", "neighbours", default=0, help="Also show this many episodes before and after."
)
@local_only_option
@json_option
def recall(key: str, neighbours: int, as_json: bool) -> None:
    """Show one episode in full. The start of its KEY is enough."""
    print_answer(queries.recall(context(), key, neighbours), as_json, render.recalled)


@click.command()
@click.argument("session", shell_complete=session_ids)
@local_only_option
@json_option
def show(session: str, as_json: bool) -> None:
    """Show a session turn by turn. The start of its id is enough."""
    print_answer(queries.show(context(), session), as_json, render.conversation)


@click.command()
@local_only_option
@json_option
def describe(as_json: bool) -> None:
    """Say what the store holds (as JSON when piped)."""
    answer = status.describe(context())
    if as_json or not sys.stdout.isatty():
        print_json(answer, indent=2)
    else:
        print_lines(render.description(answer))


@click.command()
@local_only_option
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def dump() -> None:
    """Print every episode, one JSON object a line."""
    for episode in queries.dump(
        context(), lambda notice: click.echo(printable(notice.text), err=True)
    ):
        print_json(episode)
    sys.stdout.flush()
