"""The search command. Stored text is made printable on its way out."""

import shlex
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import groupby, takewhile
from typing import Any

import click
from click import style

from khipumaq.app import searching
from khipumaq.cli.context import context, local_only_option
from khipumaq.cli.options import filters, lens_option, session_ids
from khipumaq.cli.output import (
    folded,
    json_option,
    label,
    notices,
    print_answer,
    width,
)
from khipumaq.search import digest
from khipumaq.search.digest import Item
from khipumaq.search.filters import Criteria
from khipumaq.search.find import ORDERS, SPEAKERS
from khipumaq.search.hits import Hit, Hits, Passage
from khipumaq.search.lookup import short_key, short_session
from khipumaq.search.results import machine_of
from khipumaq.text import counted, printable
from khipumaq.times import local_time

_MARGIN = "    "


def hits(answer: Hits, offset: int = 0) -> Iterator[str]:
    yield from notices(answer.notices)
    sessions = digest.by_session([some for _, some in digest.offers(answer.hits)])
    for items in sessions:
        yield _heading(items[0].hit)
        for before, item in zip([None, *items], items, strict=False):
            if (gap := digest.gap_between(before, item) if before else None) is None:
                yield _lead(item)
            elif gap:
                yield _MARGIN + label(gap, dim=True)
            lit = item.said.highlights if isinstance(item.said, Passage) else None
            yield from _highlighted(item.said.text, lit or [])
        yield ""
    if shown := len(answer.hits):
        more = f" Next: --offset {answer.next_offset}." if answer.next_offset else ""
        first = label(shlex.quote(short_key(answer.hits[0].key)))
        repeats = shown - len({item.hit.key for items in sessions for item in items})
        without = f", without {counted(repeats, 'repeat')}" if repeats else ""
        summary = f"{offset + 1}–{offset + shown} of {answer.total:,}{without}.{more}"
        yield style(f"{summary} Read one with: khipumaq recall {first}", dim=True)


def _heading(hit: Hit) -> str:
    where = (
        [hit.client, machine_of(hit), short_session(hit.session_id)]
        if hit.session_id
        else [hit.source or ""]
    )
    parts = [
        label(hit.project, fg="cyan", bold=True),
        label(hit.title or "", max(20, width() // 2), bold=True) if hit.title else "",
        label(" · ".join(filter(None, where)), dim=True),
    ]
    return "  ".join(filter(None, parts))


def _lead(item: Item) -> str:
    is_warning = not isinstance(item.said, Passage) or item.said.found_in == "error"
    parts = [
        label(item.short_key, fg="yellow") if item.hit.session_id else "",
        style(local_time(item.ts), dim=True) if item.ts else "",
        label(item.role, max(20, width() - 34), fg="red" if is_warning else "green"),
    ]
    return "  " + "  ".join(filter(None, parts))


def _highlighted(text: str, highlights: list[tuple[int, int]]) -> Iterator[str]:
    lit = {index for start, end in highlights for index in range(start, end)}
    end = 0
    for whole in text.split("\n"):
        for row in folded(whole, width() - len(_MARGIN)):
            start = max(end, text.find(row, end))
            line, end = _MARGIN, start + len(row)
            for is_lit, letters in groupby(enumerate(row, start), lambda each: each[0] in lit):
                piece = printable("".join(letter for _, letter in letters))
                line += style(piece, fg="magenta", bold=True) if is_lit else piece
            yield line


class _Search(click.Command):
    """A command for which `-word` and `--no-verify` are queries, but a mistyped option is
    an error.
    """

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
@click.argument("query", nargs=-1, type=click.UNPROCESSED)
@filters(default_limit=10)
@click.option(
    "--session",
    metavar="ID",
    shell_complete=session_ids,
    help="Only this session and its subagents.",
)
@click.option("--said-by", type=click.Choice(list(SPEAKERS)), help="Only prompts, or only replies.")
@click.option(
    "--order",
    type=click.Choice(ORDERS),
    help="By default best. newest lists only what has every word, if anything does.",
)
@lens_option
@local_only_option
@json_option
def search(
    query: tuple[str, ...],
    limit: int,
    offset: int,
    session: str | None,
    said_by: str | None,
    order: str | None,
    lens: dict[str, float],
    as_json: bool,
    **criteria: Any,
) -> None:
    """Find passages in sessions, notes, rules and commits.

    QUERY is any text: words, a question, a path or a pasted error. '"A phrase"' is required, -word
    is excluded and 'prefix*' is completed. Put -- before a query that looks like an option. With
    --session, --said-by or --order, the query may be left out.

    Without --scope, all projects are searched and the current one is favoured. A project that is
    really called all is project:all.
    """
    if not (query or session or said_by or order):
        raise click.UsageError("Give a query, or one of --session, --said-by and --order.")
    answer = searching.search(
        context(),
        " ".join(query),
        Criteria(**criteria),
        limit,
        offset,
        lens,
        highlights=not as_json,
        session=session,
        said_by=said_by,
        order=order,
    )
    print_answer(answer, as_json, lambda answer: hits(answer, offset))
