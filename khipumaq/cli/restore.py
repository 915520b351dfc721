"""The command that brings a session back."""

import sys
from collections.abc import Iterator

import click

from khipumaq.app import restoring
from khipumaq.cli.context import context, local_only_option
from khipumaq.cli.options import session_ids
from khipumaq.cli.output import is_agreed, json_option, label, notices, print_answer
from khipumaq.errors import KhipumaqError
from khipumaq.model import Origin, Session
from khipumaq.restore import Restored, RestoreRequest
from khipumaq.text import counted, printable


@click.command()
@click.argument("session", shell_complete=session_ids)
@click.option("--cwd", metavar="DIR", help="Resume in this folder, not the session's own.")
@click.option("--host", metavar="NAME", help="Take this machine's version, not the latest.")
@click.option("--partial", is_flag=True, help="Restore it even if only its start was uploaded.")
@click.option("--yes", is_flag=True, help="Restore another person's session without asking.")
@local_only_option
@json_option
def restore(
    session: str, cwd: str | None, host: str | None, partial: bool, yes: bool, as_json: bool
) -> None:
    """Write a session back for Claude Code or Codex to resume.

    SESSION is its id, or a key from a search. It may be one that its client has deleted, or another
    machine's. No file is ever overwritten: if the client has an older copy, the command exits with
    1.
    """
    consent = (lambda session, origin: None) if yes else _ask
    request = RestoreRequest(session, cwd, host, partial)
    answer = restoring.restore(context(), request, consent)
    print_answer(answer, as_json, _lines)


def _ask(session: Session, origin: Origin) -> None:
    whose = f"This session is by {label(origin.person, 80)}, from {label(origin.host, 80)}."
    risk = "Once it is resumed, your agent takes their words for yours, with your permissions."
    if sys.stdin is None or not sys.stdin.isatty():
        raise KhipumaqError(f"{whose} {risk} Read it with `khipumaq show`, then add --yes.")
    click.echo(f"{whose}\n  {label(session.title)}\n{risk}", err=True)
    if not is_agreed("Restore it?"):
        raise KhipumaqError("Nothing was written.")


def _lines(answer: Restored) -> Iterator[str]:
    title, file = label(answer.title or answer.session_id, 60, bold=True), answer.file
    others = [each for each in answer.written if each != file]
    if file in answer.written:
        yield f"Restored from {label(answer.host)}: {title}"
        more = f", and {counted(len(others), 'file')} with it" if others else ""
    else:
        yield f"Already here: {title}"
        more = f"; restored {counted(len(others), 'file')} that it lacked" if others else ""
    yield click.style(f"  {printable(file)}{more}", dim=True)
    yield from notices(answer.notices)
    yield "Resume it with:"
    yield f"  {answer.command}"
