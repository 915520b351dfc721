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
from khipumaq.cli.options import filters, lens_option
from khipumaq.cli.output import (
    folded,
    json_option,
    label,
    notices,
    print_answer,
    width,
)
from khipumaq.search.filters import Criteria
from khipumaq.search.hits import Hits
from khipumaq.text import printable
from khipumaq.times import local_time

_KEY_LENGTH = 8


def hits(answer: Hits, offset: int = 0) -> Iterator[str]:
    yield from notices(answer.notices)
    for hit in answer.hits:
        is_episode = hit.kind == "episode"
        parts = [hit.client, hit.host] if is_episode else [hit.source or "", hit.title or ""]
        where = "  ".join(filter(None, [hit.ts and local_time(hit.ts), *parts]))
        yield "  ".join(
            [
                *([label(hit.key[:_KEY_LENGTH], fg="yellow")] if is_episode else []),
                label(hit.project, fg="cyan", bold=True),
                label(hit.found_in, fg="red" if hit.found_in == "error" else "green"),
                style(printable(where).replace("\n", " "), dim=True),
            ]
        )
        yield from _highlighted(hit.snippet, hit.highlights or [])
        yield ""
    if shown := len(answer.hits):
        more = f" Next: --offset {answer.next_offset}." if answer.next_offset else ""
        best = answer.hits[0]
        key = best.key[:_KEY_LENGTH] if best.kind == "episode" else shlex.quote(best.key)
        first = label(key)
        summary = f"{offset + 1}–{offset + shown} of {answer.total:,}.{more}"
        yield style(f"{summary} Read one with: khipumaq recall {first}", dim=True)


def _highlighted(snippet: str, highlights: list[tuple[int, int]]) -> Iterator[str]:
    lit = {index for start, end in highlights for index in range(start, end)}
    end = 0
    for row in folded(snippet, width() - 2):
        start = snippet.index(row, end)
        end = start + len(row)
        line = "  "
        for is_lit, indexes in groupby(range(start, end), lit.__contains__):
            piece = printable("".join(snippet[index] for index in indexes))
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
    answer = searching.search(
        context(),
        " ".join(query),
        Criteria(**criteria),
        limit,
        offset,
        lens,
        highlights=not as_json,
    )
    print_answer(answer, as_json, lambda answer: hits(answer, offset))
