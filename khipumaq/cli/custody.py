"""The commands that forget, copy and verify the record."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import click

from khipumaq.app import keeping
from khipumaq.cli import render_custody
from khipumaq.cli.administering import administered_fleet, server_options
from khipumaq.cli.caller import local_only_option, with_progress
from khipumaq.cli.completing import session_ids
from khipumaq.cli.output import (
    is_agreed,
    is_standard_input,
    json_option,
    print_answer,
    print_lines,
    text_from_input,
)
from khipumaq.custody.checking import Checker
from khipumaq.custody.forgetting import ForgetRequest, ForgetResult
from khipumaq.custody.importing import Removals
from khipumaq.custody.needle import Needle
from khipumaq.custody.snapshot_file import SnapshotReader
from khipumaq.errors import KhipumaqError, SnapshotError
from khipumaq.text import counted

_STANDARD = "-"


@click.command()
@click.argument("session", shell_complete=session_ids, required=False)
@click.option("--project", metavar="NAME", help="Every session of this project.")
@click.option("--matching", metavar="TEXT", help="Every session that holds it; - reads it in.")
@click.option("--ignore-case", is_flag=True, help="With --matching: in any case.")
@click.option("--everywhere", is_flag=True, help="On every machine, as the administrator.")
@click.option("--renew", is_flag=True, help="Give again the orders that a restore has lost.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@local_only_option
@server_options
def forget(
    session: str | None,
    project: str | None,
    matching: str | None,
    ignore_case: bool,
    everywhere: bool,
    renew: bool,
    yes: bool,
    as_json: bool,
    **server: Any,
) -> None:
    """Remove a SESSION for good, or a project's, or all with a text."""

    if [session, project, matching].count(None) != 2 + renew:
        raise click.UsageError("Give one of SESSION, --project and --matching.")
    if renew and not everywhere:
        raise click.UsageError("--renew goes with --everywhere.")
    if ignore_case and matching is None:
        raise click.UsageError("--ignore-case goes with --matching.")
    password_is_piped = is_standard_input(server["admin_password_file"])
    text = matching
    if matching == _STANDARD:
        text = text_from_input("Text to forget", server["admin_password_file"])
    needle = None if text is None else Needle(text, ignore_case)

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
        print_lines(render_custody.to_forget(answer), err=True)
        is_taken = matching == _STANDARD or password_is_piped
        if not (agreed := is_agreed(render_custody.question(answer), is_taken)):
            advice = " There was no answer: to forget without one, give --yes."
            raise KhipumaqError(
                f"Nothing was forgotten.{advice * (agreed is None and not is_common)}"
            )

    with with_progress() as working, administered_fleet(everywhere, server) as fleet:
        request = ForgetRequest(session, project, needle, renew)
        answer = keeping.forget(working, request, confirm, fleet)
    print_answer(
        answer, as_json, lambda answer: render_custody.forgotten(answer, is_listed=not yes)
    )


@click.group()
def snapshot() -> None:
    """Copy the record to one file, or merge such a file into it."""


@snapshot.command()
@click.argument("file", type=click.Path(allow_dash=True, path_type=Path, readable=False))
@click.option("--project", metavar="NAME", help="Only this project.")
@click.option("--local", "is_local", is_flag=True, help="Without the fleet store's sessions.")
@json_option
def export(file: Path, project: str | None, is_local: bool, as_json: bool) -> None:
    """Write every session and note to FILE; - is standard output."""

    is_piped = str(file) == _STANDARD
    if is_piped and (as_json or sys.stdout.isatty()):
        raise click.UsageError("With -, the snapshot is the output. Pipe it, and leave out --json.")
    with with_progress() as working:
        answer = keeping.write_snapshot(
            working, sys.stdout.buffer if is_piped else file, project, is_local
        )
    if is_piped:
        print_lines(render_custody.exported(answer), err=True)
    else:
        print_answer(answer, as_json, render_custody.exported)
    if incomplete := answer.incomplete:
        raise SnapshotError(
            f"The archive of {counted(len(incomplete), 'session')} is damaged or still being sent,"
            " so the snapshot has only a part. Run `khipumaq check --repair`, then export again."
        )


@contextmanager
def _seekable(file: Path) -> Iterator[BinaryIO]:
    """A snapshot is read once to check it and again to store it, which a pipe does not allow."""
    if str(file) == _STANDARD and (not sys.stdin or sys.stdin.isatty()):
        raise click.UsageError("Give a file, or pipe a snapshot in.")
    if str(file) != _STANDARD and (file.is_dir() or not file.exists()):
        raise SnapshotError(f"There is no file {file}. Give one that `snapshot export` wrote.")
    with nullcontext(sys.stdin.buffer) if str(file) == _STANDARD else file.open("rb") as given:
        if given.seekable():
            yield given
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(given, copy)
            yield copy


@snapshot.command("import")
@click.argument("file", type=click.Path(allow_dash=True, path_type=Path, readable=False))
@click.option("--keep", is_flag=True, help="Keep sessions and notes that it has as forgotten.")
@click.option("--yes", is_flag=True, help="Remove those without asking, also with no terminal.")
@click.option("--reclaim", is_flag=True, help="Take even what another machine has forgotten.")
@json_option
def import_(file: Path, keep: bool, yes: bool, reclaim: bool, as_json: bool) -> None:
    """Merge FILE, or with - standard input, into the store."""

    is_piped = str(file) == _STANDARD

    def may_remove(answer: Removals) -> bool:
        # Where the snapshot is the input, the terminal shows only in where the question would go.
        terminal = sys.stderr if is_piped else sys.stdin
        if keep or yes or not (terminal and terminal.isatty()):
            return yes and not keep
        working.progress.end()
        print_lines(render_custody.records(answer.sessions, answer.notes), err=True)
        question = "The snapshot has these as forgotten. Forget them here too?"
        return bool(is_agreed(question, is_piped))

    with with_progress() as working, _seekable(file) as given:
        reader = SnapshotReader(given, "The input" if is_piped else str(file))
        answer = keeping.read_snapshot(working, reader, may_remove, reclaim)
    print_answer(answer, as_json, render_custody.imported)


@click.command()
@click.option("--repair", is_flag=True, help="Put right what it finds.")
@click.option("--reclaim", is_flag=True, help="Also send again what another machine has forgotten.")
@click.option("--local", "is_local", is_flag=True, help="Leave the fleet store out of it.")
@json_option
def check(repair: bool, reclaim: bool, is_local: bool, as_json: bool) -> None:
    """Verify the store, its archive, and the fleet's copy of both."""

    if reclaim and (is_local or not repair):
        raise click.UsageError("--reclaim goes with --repair, and without --local.")
    with with_progress() as working:
        checker = Checker(working, is_local)
        answer = checker.repair(reclaim) if repair else checker.check()
    print_answer(answer, as_json, render_custody.checked)
    if problems := answer.problems:
        advice = "left, which --repair cannot mend by itself" if repair else "found"
        then = "" if repair else " Run `khipumaq check --repair`."
        raise KhipumaqError(f"{counted(len(problems), 'problem')} {advice}.{then}")
