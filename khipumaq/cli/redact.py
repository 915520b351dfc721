"""The command that takes a secret out of what is stored."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from khipumaq.app import keeping
from khipumaq.cli import render_custody
from khipumaq.cli.administering import administered_fleet, server_options
from khipumaq.cli.caller import context, local_only_option, with_progress
from khipumaq.cli.lines import label, notices, width
from khipumaq.cli.output import (
    is_agreed,
    is_standard_input,
    print_answer,
    print_lines,
    text_from_input,
)
from khipumaq.custody.needle import Needle
from khipumaq.custody.redacting import RedactResult
from khipumaq.errors import KhipumaqError
from khipumaq.text import counted


@click.command()
@click.argument("text", required=False)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--everywhere", is_flag=True, help="On every machine, as the administrator.")
@local_only_option
@server_options
def redact(text: str | None, yes: bool, everywhere: bool, as_json: bool, **server: Any) -> None:
    """Replace TEXT wherever it is stored; - reads it in.

    Without TEXT, apply today's rules and exclusions to what is stored.
    """

    is_input_taken = text == "-" or is_standard_input(server["admin_password_file"])
    if text == "-":
        text = text_from_input("Text to redact", server["admin_password_file"])
    needle = None if text is None else Needle(text, ignore_case=True, with_remains=True)

    def confirm(answer: RedactResult, is_common: bool) -> None:
        if yes and is_common:
            raise KhipumaqError(
                "Nothing was redacted: the text is in most sessions, perhaps as a part of a path or"
                " of their files' format. Give more of it, or leave out --yes to see them first."
            )
        if yes:
            return
        working.progress.end()
        is_person = sys.stderr.isatty() and context(sys.stderr).caller.is_trusted
        print_lines(_places(answer, with_texts=is_person), err=True)
        if not (agreed := is_agreed(_question(answer), is_input_taken)):
            advice = " There was no answer: to redact without one, give --yes."
            raise KhipumaqError(f"Nothing was redacted.{advice * (agreed is None)}")

    with with_progress() as working, administered_fleet(everywhere, server) as fleet:
        answer = keeping.redact(working, needle, confirm, fleet)
    print_answer(answer, as_json, lambda answer: _redacted(answer, needle is not None, not yes))


def _places(answer: RedactResult, with_texts: bool = False) -> Iterator[str]:
    for row in answer.sessions:
        yield from render_custody.records([row], with_hosts=answer.everywhere)
        for number, excerpt in enumerate(row.excerpts):
            yield f"    {label(excerpt, width() - 4)}"
            if with_texts and row.replaced and any(row.replaced):
                yield f"      replaces {label(row.replaced[number], fg='red')}"
    yield from render_custody.records([], answer.notes, answer.claims)
    if answer.excluded:
        yield "Sessions of excluded projects, to be forgotten whole:"
        yield from render_custody.records(answer.excluded)


def _amount(answer: RedactResult) -> str:
    count = sum(row.count for row in answer.sessions)
    sessions = f"{counted(count, 'place')} in {counted(len(answer.sessions), 'session')}"
    notes = counted(len(answer.notes), "note")
    return " and ".join([sessions] * bool(answer.sessions) + [notes] * bool(answer.notes))


def _question(answer: RedactResult) -> str:
    where = " on every machine" if answer.everywhere else ""
    deeds = [f"redact {amount}{where}"] if (amount := _amount(answer)) else []
    for verb, count, noun in (
        ("end", len(answer.claims), "claim"),
        ("forget", len(answer.excluded), "session"),
    ):
        deeds += [f"{verb} {counted(count, noun)}"] * bool(count)
    if not deeds:
        return "There is nothing to replace. Keep the text out from now on?"
    return f"{', and '.join(deeds).capitalize()}? This cannot be undone."


def _redacted(answer: RedactResult, is_named: bool, is_listed: bool) -> Iterator[str]:
    if not is_listed:
        yield from _places(answer)
    fleet = answer.fleet
    where = ", here and in the fleet store" if fleet and not fleet.failure else ""
    if amount := _amount(answer):
        yield f"Redacted {amount}{where}."
    elif not answer.excluded:
        yield "There is nothing to redact."
    if answer.excluded:
        yield f"Forgot {counted(len(answer.excluded), 'excluded session')}."
    if is_named:
        yield "The text is kept out of whatever this machine reads from now on."
    if answer.files:
        yield "These files of the clients still hold it. Revoke a leaked secret all the same."
        yield from (f"  {label(file, 1000)}" for file in answer.files)
    yield from notices(answer.notices)
