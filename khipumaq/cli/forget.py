"""The commands that take something out of the record: `forget` and `redact`."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click
from click import style

from khipumaq.app import forgetting
from khipumaq.cli.context import context, local_only_option, with_progress
from khipumaq.cli.fleet_admin import administered_fleet, server_options
from khipumaq.cli.options import session_ids
from khipumaq.cli.output import (
    id_column,
    is_agreed,
    is_standard_input,
    label,
    notices,
    print_answer,
    print_lines,
    text_from_input,
    width,
)
from khipumaq.errors import KhipumaqError
from khipumaq.forget.choosing import ListedSession
from khipumaq.forget.forgetting import ForgetRequest, ForgetResult
from khipumaq.forget.matching import TextMatcher
from khipumaq.forget.redacting import RedactResult
from khipumaq.text import counted, each_counted
from khipumaq.times import local_day

_ID_LENGTH = 18


@click.command()
@click.argument("session", shell_complete=session_ids, required=False)
@click.option("--project", metavar="NAME", help="Every session of this project. Its notes stay.")
@click.option("--person", metavar="NAME", help="Every session and note of this person.")
@click.option("--host", metavar="NAME", help="Every session and note from this host.")
@click.option(
    "--matching",
    metavar="TEXT",
    help="Every session, note and claim with this text (4 bytes or more). - reads it in.",
)
@click.option("--ignore-case", is_flag=True, help="With --matching: in any case.")
@click.option("--everywhere", is_flag=True, help="On every machine, as the administrator.")
@click.option("--renew", is_flag=True, help="Repeat the orders that a restored server has lost.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@local_only_option
@server_options
def forget(
    session: str | None,
    project: str | None,
    person: str | None,
    host: str | None,
    matching: str | None,
    ignore_case: bool,
    everywhere: bool,
    renew: bool,
    yes: bool,
    as_json: bool,
    **server: Any,
) -> None:
    """Remove a SESSION for good, or those of a project or person.

    It lists the sessions and asks first. Their subagents and forks go too, and later sweeps keep
    them out. In a fleet it removes what this machine uploaded. The clients' own files are not
    touched.

    --everywhere takes the administrator's login, and also takes a note as note:ID. --yes is refused
    for a text that is in most sessions and in more than ten.
    """
    if [session, project, matching, host if person is None else person].count(None) != 3 + renew:
        raise click.UsageError(
            "Give one of SESSION, --project, --matching, and --person or --host."
        )
    if renew and not everywhere:
        raise click.UsageError("--renew goes with --everywhere.")
    if ignore_case and matching is None:
        raise click.UsageError("--ignore-case goes with --matching.")
    password_is_piped = is_standard_input(server["admin_password_file"])
    text = matching
    if matching == "-":
        text = text_from_input("Text to forget", server["admin_password_file"])
    matcher = None if text is None else TextMatcher(text, ignore_case)

    def confirm(answer: ForgetResult, is_common: bool) -> None:
        if yes and is_common:
            raise KhipumaqError(
                f"Nothing was forgotten: the text is in most sessions ({len(answer.sessions)}),"
                " perhaps as a part of a path or of their files' format. Give more of it, or leave"
                " out --yes to see them and answer."
            )
        if yes:
            return
        working.progress.end()
        print_lines(_sessions_to_forget(answer), err=True)
        is_taken = matching == "-" or password_is_piped
        if not (agreed := is_agreed(_forget_question(answer), is_taken)):
            advice = " There was no answer: to forget without one, give --yes."
            raise KhipumaqError(
                f"Nothing was forgotten.{advice * (agreed is None and not is_common)}"
            )

    with with_progress() as working, administered_fleet(everywhere, server) as fleet:
        request = ForgetRequest(session, project, matcher, renew, person, host)
        answer = forgetting.forget(working, request, confirm, fleet)
    print_answer(answer, as_json, lambda answer: _render_forgotten(answer, is_listed=not yes))


@click.command()
@click.argument("text", required=False)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--everywhere", is_flag=True, help="On every machine, as the administrator.")
@local_only_option
@server_options
def redact(text: str | None, yes: bool, everywhere: bool, as_json: bool, **server: Any) -> None:
    """Replace TEXT wherever it is stored; - reads it in.

    It shows where the text is and asks first. The sessions stay, and the text is kept out of later
    ones. Case, accents and the punctuation between its words are ignored. If it is interrupted, run
    it again.

    Without TEXT, it applies the current redaction rules to what is stored, and forgets the sessions
    of excluded projects. --yes is refused as for `forget`.
    """

    is_input_taken = text == "-" or is_standard_input(server["admin_password_file"])
    if text == "-":
        text = text_from_input("Text to redact", server["admin_password_file"])
    matcher = None if text is None else TextMatcher(text, ignore_case=True, with_remains=True)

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
        if not (agreed := is_agreed(_redact_question(answer), is_input_taken)):
            advice = " There was no answer: to redact without one, give --yes."
            raise KhipumaqError(f"Nothing was redacted.{advice * (agreed is None)}")

    with with_progress() as working, administered_fleet(everywhere, server) as fleet:
        answer = forgetting.redact(working, matcher, confirm, fleet)
    print_answer(
        answer, as_json, lambda answer: _render_redacted(answer, matcher is not None, not yes)
    )


def _places(answer: RedactResult, with_texts: bool = False) -> Iterator[str]:
    for row in answer.sessions:
        yield from list_records([row], with_hosts=answer.everywhere)
        for number, excerpt in enumerate(row.excerpts):
            yield f"    {label(excerpt, width() - 4)}"
            if with_texts and row.replaced and any(row.replaced):
                yield f"      replaces {label(row.replaced[number], fg='red')}"
    yield from list_records([], answer.notes, answer.claims)
    if answer.excluded:
        yield "Sessions of excluded projects, to be forgotten whole:"
        yield from list_records(answer.excluded)


def _redact_amount(answer: RedactResult) -> str:
    count = sum(row.count for row in answer.sessions)
    sessions = f"{counted(count, 'place')} in {counted(len(answer.sessions), 'session')}"
    notes = counted(len(answer.notes), "note")
    return " and ".join([sessions] * bool(answer.sessions) + [notes] * bool(answer.notes))


def _redact_question(answer: RedactResult) -> str:
    where = " on every machine" if answer.everywhere else ""
    deeds = [f"redact {amount}{where}"] if (amount := _redact_amount(answer)) else []
    for verb, count, noun in (
        ("end", len(answer.claims), "claim"),
        ("forget", len(answer.excluded), "session"),
    ):
        deeds += [f"{verb} {counted(count, noun)}"] * bool(count)
    if not deeds:
        return "There is nothing to replace. Keep the text out from now on?"
    return f"{', and '.join(deeds).capitalize()}? This cannot be undone."


def _render_redacted(answer: RedactResult, is_named: bool, is_listed: bool) -> Iterator[str]:
    if not is_listed:
        yield from _places(answer)
    fleet = answer.fleet
    where = ", here and in the fleet store" if fleet and not fleet.failure else ""
    if amount := _redact_amount(answer):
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


def list_records(
    sessions: Sequence[ListedSession],
    notes: Sequence[str] = (),
    claims: Sequence[str] = (),
    with_hosts: bool = False,
) -> Iterator[str]:
    """List all of these, however many, since the person is asked to agree to them."""
    with_hosts = with_hosts or len({row.host for row in sessions}) > 1
    places = [label(f"{r.project}@{r.host}" if with_hosts else r.project, 32) for r in sessions]
    place_width = max(map(len, places), default=0)
    for row, place in zip(sessions, places, strict=True):
        fork = f"(goes with {row.fork_of[:8]}) " if row.fork_of else ""
        yield "  ".join(
            [
                id_column(row.session_id, _ID_LENGTH),
                style(label(local_day(row.ended)).ljust(10), dim=True),
                style(place.ljust(place_width), fg="cyan"),
                style(f"{row.episodes:>4}", dim=True),
                label(fork + row.title, max(20, width() - place_width - 40)),
            ]
        ).rstrip()
    yield from (f"{label(name, fg='yellow')}  a note" for name in notes)
    yield from (f"{label(name, fg='yellow')}  a claim" for name in claims)


def _sessions_to_forget(answer: ForgetResult) -> Iterator[str]:
    return list_records(answer.sessions, answer.notes, answer.claims, answer.everywhere)


def _forget_amount(answer: ForgetResult) -> str:
    parts = each_counted(
        session=len(answer.sessions), note=len(answer.notes), claim=len(answer.claims)
    )
    if answer.sessions:
        parts[0] += f" ({counted(sum(row.episodes for row in answer.sessions), 'episode')})"
    return " and ".join(parts)


def _forget_question(answer: ForgetResult) -> str:
    where = " on every machine" if answer.everywhere else ""
    return f"Forget {_forget_amount(answer)}{where}? This cannot be undone."


def _render_forgotten(answer: ForgetResult, is_listed: bool) -> Iterator[str]:
    if not is_listed:
        yield from _sessions_to_forget(answer)
    amount, fleet = _forget_amount(answer), answer.fleet
    is_registered = answer.everywhere or (fleet and not (fleet.failure or fleet.refused))
    where = ", here and in the fleet store" if is_registered else ""
    yield f"Forgot {amount}{where}." if amount else "There is nothing to forget."
    yield from notices(answer.notices)
