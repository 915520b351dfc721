"""The commands that read transcripts into the store."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from khipumaq.app import ingesting
from khipumaq.app.ingesting import Ingested
from khipumaq.cli import render_fleet
from khipumaq.cli.context import local_only_option, with_progress
from khipumaq.cli.guessing import GuessingGroup
from khipumaq.cli.output import Command, json_option, label, notices, print_answer
from khipumaq.errors import FleetError
from khipumaq.ingest.job import Found, Job
from khipumaq.notices import without
from khipumaq.system.machine import this_machine
from khipumaq.system.paths import Dirs
from khipumaq.text import counted

_MAX_PROBLEMS = 20


def _finish(result: Ingested, dry_run: bool, as_json: bool) -> None:
    """Print an ingest's result.

    An unreachable fleet store is a notice; a damaged one is a failure.
    """
    print_answer(result, as_json, lambda result: render_report(result, dry_run))
    for notice in result.notices:
        if notice.code == "upload-failed":
            raise FleetError(notice.text)


@click.command()
@click.option(
    "--all",
    "thorough",
    is_flag=True,
    help="Check every byte of every file and the fleet's copy, and list every problem on record.",
)
@click.option(
    "--restore",
    "restored",
    metavar="FOLDER",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    help="First take in the backup of another store, such as that of your old machine.",
)
@local_only_option
@json_option
def sweep(thorough: bool, restored: Path | None, as_json: bool) -> None:
    """Read what is new in this machine's transcripts.

    It also updates the backup, repairs a lost or damaged store, and uploads in a fleet. A second
    sweep waits for the first.
    """
    with with_progress() as working:
        result = ingesting.sweep(working, thorough, restored)
    _finish(result, False, as_json)
    ingesting.after_sweep(working)


@click.command()
@json_option
def reindex(as_json: bool) -> None:
    """Rebuild episodes and the index from the archive.

    It does not need the clients' files. Searches go on meanwhile, and a failure changes nothing. It
    needs free disk space about the size of the store.
    """
    with with_progress() as working:
        result = ingesting.reindex(working)
    episodes, files = counted(result.episodes, "episode"), counted(result.files, "archived file")
    print_answer(result, as_json, lambda _: [f"Rebuilt {episodes} from {files}."])


@click.group(cls=GuessingGroup)
def ingest() -> None:
    """Read one transcript.

    It is PATH, or the one that a hook's JSON on standard input names.
    """


def _ingest_options(command: Command) -> Command:
    for option in (
        json_option,
        local_only_option,
        click.option("--dry-run", is_flag=True, help="Count what is new, and store nothing."),
        click.option("--machine-id", metavar="ID", help="Record this machine id."),
        click.option("--host", metavar="NAME", help="Record this host."),
        click.option("--label", metavar="PROJECT", help="Record this project."),
        click.argument("path", required=False, type=click.Path(path_type=Path, readable=False)),
    ):
        command = option(command)
    return command


@ingest.command("claude-session")
@_ingest_options
def claude_session(path: Path | None, **options: Any) -> None:
    """Read a Claude Code or Cowork session with its subagents.

    It is PATH, or the transcript_path in a hook's JSON on standard input. A file that was read
    before keeps its project and host.
    """
    from khipumaq.ingest import named

    files = named.claude_session(path or named.from_hook(_hook_input(), "transcript_path"))
    _ingest(files, "claude-session", is_hook=not path, **options)


@ingest.command()
@click.option("--all", "everything", is_flag=True, help="Read every rollout.")
@click.option(
    "--root",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    help="With --all: the folder to look in, instead of Codex's own.",
)
@_ingest_options
def codex(path: Path | None, everything: bool, root: Path | None, **options: Any) -> None:
    """Read a Codex rollout.

    It is PATH, or the agent_transcript_path or transcript_path in a hook's JSON on standard input.
    """
    from khipumaq.ingest import named

    if path and everything:
        raise click.UsageError("Give either PATH or --all.")
    if everything:
        files = named.codex_rollouts(root, Dirs(dict(os.environ)))
    else:
        fields = ("agent_transcript_path", "transcript_path")
        files = named.codex_rollout(path or named.from_hook(_hook_input(), *fields))
    _ingest(files, "codex", is_hook=not (path or everything), **options)


def _hook_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("Give PATH, or a hook's JSON on standard input.")
    return sys.stdin.buffer.read()


def _ingest(
    files: Found,
    kind: str,
    is_hook: bool,
    label: str | None,
    host: str | None,
    machine_id: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    with with_progress() as working:
        here = working.machine
        machine = this_machine(working.dirs, host or here.host, machine_id or here.machine_id)
        job = Job(working.settings, machine, dry_run=dry_run, label=label or "", event_kind=kind)
        result = ingesting.ingest(working, job, files, later=is_hook)
    _finish(result, dry_run, as_json)


def render_report(result: Ingested, dry_run: bool) -> Iterator[str]:
    yield from _files_read(result, dry_run)
    if result.fleet:
        yield from render_fleet.uploaded(result.fleet)
    # That one is the command's error.
    yield from notices(without(result.notices, "upload-failed", "profile"))
    # These end in a command to be pasted, so they are not wrapped.
    yield from (label(n.text, 10_000, fg="yellow") for n in result.notices if n.code == "profile")


def _files_read(result: Ingested, dry_run: bool) -> Iterator[str]:
    problems = result.problems
    for problem in problems[:_MAX_PROBLEMS]:
        line = f":{problem.line}" if problem.line else ""
        yield label(f"{problem.file}{line}: {problem.reason}", 1000, fg="yellow")
    if rest := problems[_MAX_PROBLEMS:]:
        yield f"… and {len(rest):,} more; `khipumaq sweep --all --json` lists all."
    if not (result.files or result.unchanged or result.excluded):
        yield "No transcripts were found. `khipumaq demo` shows what it does with some."
        return
    counts = {"unchanged": result.unchanged, "excluded": result.excluded}
    notes = [f"{count:,} {name}" for name, count in counts.items() if count]
    notes += [counted(len(problems), "problem")] if problems else []
    stored = f"{'would store' if dry_run else 'stored'} {counted(result.episodes, 'new episode')}"
    aside = f" ({', '.join(notes)})" if notes else ""
    yield f"Read {counted(result.files, 'file')}, {stored}{aside}."
