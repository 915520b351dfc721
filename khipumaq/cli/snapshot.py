"""The commands that copy the record to one file, and merge such a file into it."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import click

from khipumaq.app import snapshots
from khipumaq.cli import render_fleet
from khipumaq.cli.context import with_progress
from khipumaq.cli.forget import list_records
from khipumaq.cli.guessing import GuessingGroup
from khipumaq.cli.output import is_agreed, json_option, label, notices, print_answer, print_lines
from khipumaq.errors import SnapshotError
from khipumaq.snapshot.exporting import SnapshotExported
from khipumaq.snapshot.format import SnapshotReader
from khipumaq.snapshot.importing import Removals, SnapshotImported
from khipumaq.text import counted, each_counted

_STANDARD = "-"
_SESSIONS_LISTED = 50


_GUESSES = {
    ("snapshot export FILE", "Copy the record to one file."): "create save backup dump new",
    ("snapshot import FILE", "Merge such a file into this store."): "restore load merge",
}


class _Snapshot(GuessingGroup):
    guesses = _GUESSES


@click.group(cls=_Snapshot)
def snapshot() -> None:
    """Copy all sessions to one file, or merge such a file in."""


@snapshot.command()
@click.argument("file", type=click.Path(allow_dash=True, path_type=Path, readable=False))
@click.option("--project", metavar="NAME", help="Only this project, and no tombstones.")
@click.option("--local", "is_local", is_flag=True, help="Without the fleet store's sessions.")
@json_option
def export(file: Path, project: str | None, is_local: bool, as_json: bool) -> None:
    """Write every session and note to FILE; - is standard output.

    It has this machine's record and what it can read in the fleet, and is not encrypted. An
    existing FILE is replaced only if it is a snapshot with nothing that the new one lacks. If the
    archive is damaged, it writes the rest and exits with 1.
    """

    is_piped = str(file) == _STANDARD
    if is_piped and (as_json or sys.stdout.isatty()):
        raise click.UsageError("With -, the snapshot is the output. Pipe it, and leave out --json.")
    with with_progress() as working:
        answer = snapshots.write_snapshot(
            working, sys.stdout.buffer if is_piped else file, project, is_local
        )
    if is_piped:
        print_lines(_render_exported(answer), err=True)
    else:
        print_answer(answer, as_json, _render_exported)
    if incomplete := answer.incomplete:
        raise SnapshotError(
            f"The archive of {counted(len(incomplete), 'session')} is damaged or still being sent,"
            " so the snapshot has only a part. Run `khipumaq check --repair`, then export again."
        )


@contextmanager
def _seekable(file: Path) -> Iterator[BinaryIO]:
    """Yield the file, or a temporary copy of a pipe: a snapshot is read twice."""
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
@click.option("--keep", is_flag=True, help="Keep what the snapshot marks as forgotten.")
@click.option("--yes", is_flag=True, help="Remove that without asking.")
@click.option("--reclaim", is_flag=True, help="Also take what another machine has forgotten.")
@json_option
def import_(file: Path, keep: bool, yes: bool, reclaim: bool, as_json: bool) -> None:
    """Merge FILE, or with - standard input, into the store.

    A second import adds nothing. This machine's redaction, exclusions and forgotten sessions apply.
    If the snapshot marks something here as forgotten, you are asked; without a terminal it is kept.
    """

    is_piped = str(file) == _STANDARD

    def may_remove(answer: Removals) -> bool:
        # Where the snapshot is the input, the terminal shows only in where the question would go.
        terminal = sys.stderr if is_piped else sys.stdin
        if keep or yes or not (terminal and terminal.isatty()):
            return yes and not keep
        working.progress.end()
        print_lines(list_records(answer.sessions, answer.notes), err=True)
        question = "The snapshot has these as forgotten. Forget them here too?"
        return bool(is_agreed(question, is_piped))

    with with_progress() as working, _seekable(file) as given:
        reader = SnapshotReader(given, "The input" if is_piped else str(file))
        answer = snapshots.read_snapshot(working, reader, may_remove, reclaim)
    print_answer(answer, as_json, _render_imported)


def _render_exported(answer: SnapshotExported) -> Iterator[str]:
    held = [counted(answer.sessions, "session")]
    held += each_counted(
        attachment=answer.attachments, note=answer.notes, tombstone=answer.tombstones
    )
    where = "standard output" if answer.file == "-" else label(answer.file, 1000)
    yield f"Wrote {', '.join(held)} to {where} ({answer.bytes / 1e6:,.1f} MB)."
    for session_id in answer.incomplete[:_SESSIONS_LISTED]:
        yield f"Incomplete: {label(session_id)}"


def _render_imported(answer: SnapshotImported) -> Iterator[str]:
    added = (
        [counted(answer.sessions, "session"), counted(answer.episodes, "episode")]
        if answer.files
        else []
    )
    if added := added + each_counted(attachment=answer.attachments, note=answer.notes):
        *first, last = added
        yield f"Added {', '.join(first)} and {last}." if first else f"Added {last}."
    elif not answer.removed:
        yield "The snapshot has nothing new."
    for name, count in (("forgotten", answer.forgotten), ("excluded", answer.excluded)):
        if count:
            yield f"Left out as {name}: {counted(count, 'session')}."
    for name in answer.removed:
        yield f"Forgot {label(name)}, as the snapshot says."
    for row in answer.kept.sessions:
        about = f"{label(row.project, 32)}: {label(row.title, 50)}"
        yield f"Kept session {label(row.session_id)} ({about})."
    for name in answer.kept.notes:
        yield f"Kept note {label(name)}."
    if answer.fleet:
        yield from render_fleet.uploaded(answer.fleet)
    yield from notices(answer.notices)
