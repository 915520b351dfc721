"""The commands that compare failures and sessions."""

import sys
from typing import Any

import click

from khipumaq.app import insight, queries
from khipumaq.cli import render, render_insight
from khipumaq.cli.caller import context, local_only_option, with_progress
from khipumaq.cli.completing import session_ids
from khipumaq.cli.options import criteria_options, filters, lens_option
from khipumaq.cli.output import json_option, print_answer
from khipumaq.search.filters import Criteria

_MAX_INPUT_BYTES = 16 * 2**20


@click.command()
@click.option("--like", metavar="SESSION", multiple=True, help="Nearest to this one first.")
@click.option("--unlike", metavar="SESSION", multiple=True, help="Furthest from this one first.")
@filters(default_limit=50)
@lens_option
@local_only_option
@json_option
def sessions(
    like: tuple[str, ...],
    unlike: tuple[str, ...],
    limit: int,
    offset: int,
    lens: dict[str, float],
    as_json: bool,
    **criteria: Any,
) -> None:
    """List the latest sessions, or those most like some others."""
    if like or unlike:
        answer = insight.similar(context(), like, unlike, Criteria(**criteria), limit, offset, lens)
        print_answer(answer, as_json, render_insight.neighbours)
    elif lens:
        raise click.UsageError("--lens weighs a comparison. Give --like or --unlike too.")
    else:
        latest = queries.sessions(context(), Criteria(**criteria), limit, offset)
        print_answer(latest, as_json, render.sessions)


@click.command(
    "seen-error", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@click.argument("text", nargs=-1, type=click.UNPROCESSED)
@criteria_options
@click.option("--limit", default=5, show_default=True, help="How many to list.")
@local_only_option
@json_option
def seen_error(text: tuple[str, ...], limit: int, as_json: bool, **criteria: Any) -> None:
    """Find this error in past sessions, with what fixed it.

    Without TEXT, or with -, it is read from standard input: make 2>&1 | khipumaq seen-error
    """
    given = " ".join(text) if text not in ((), ("-",)) else _standard_input()
    answer = insight.seen_error(context(), given, Criteria(**criteria), limit)
    print_answer(answer, as_json, render_insight.matches)


def _standard_input() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("Give the error as TEXT, or on standard input.")
    data = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if len(data) > _MAX_INPUT_BYTES:
        raise click.UsageError("That is over 16 MiB. Give the part with the error, as `tail` does.")
    return data.decode(
        "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace"
    )


@click.command()
@click.argument("session", shell_complete=session_ids)
@click.option("--at", metavar="KEY", help="After this episode, and not after the last.")
@click.option("--turns", default=2, show_default=True, help="How many last turns to compare.")
@click.option("--horizon", default=1, show_default=True, help="How many steps to look ahead.")
@click.option("--neighbours", default=30, show_default=True, help="How many points to go by.")
@criteria_options
@click.option("--limit", default=5, show_default=True, help="How many actions to list.")
@local_only_option
@json_option
def predict(
    session: str,
    at: str | None,
    turns: int,
    horizon: int,
    neighbours: int,
    limit: int,
    as_json: bool,
    **criteria: Any,
) -> None:
    """Rank what was done next at like points of other sessions."""
    where = Criteria(**criteria)
    answer = insight.next_actions(context(), session, where, turns, horizon, neighbours, limit, at)
    print_answer(answer, as_json, render_insight.predictions)


@click.command()
@click.option("--neighbours", default=5, show_default=True, help="Edges from each session.")
@criteria_options
@click.option("--limit", default=10_000, show_default=True, help="How many latest sessions.")
@lens_option
@local_only_option
@json_option
def topology(
    neighbours: int, limit: int, lens: dict[str, float], as_json: bool, **criteria: Any
) -> None:
    """Show clusters of sessions, and projects' bridges and gaps."""
    answer = insight.topology(context(), Criteria(**criteria), neighbours, limit, lens)
    print_answer(answer, as_json, render_insight.topology)


@click.command()
@json_option
def embed(as_json: bool) -> None:
    """Fetch semantic search's model, and make its missing vectors."""
    from khipumaq.app.ingesting import make_vectors

    with with_progress() as working:
        answer = make_vectors(working)
    print_answer(answer, as_json, render_insight.embedded)
