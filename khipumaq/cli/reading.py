"""The commands that read transcripts into the store.

They import what does the work only when they run, so that a search need not load it.
"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from khipumaq import installed
from khipumaq.cli import render, render_fleet
from khipumaq.cli.caller import caller, local_only_option
from khipumaq.cli.lines import notices
from khipumaq.cli.output import Command, json_option, print_json, print_lines
from khipumaq.config import Places, Settings, load_settings
from khipumaq.errors import FleetError
from khipumaq.text import counted

if TYPE_CHECKING:
    from khipumaq.ingest.job import Found, Job, Report
    from khipumaq.ingest.push import Delivery


def _finish(job: "Job", report: "Report", delivery: "Delivery | None", as_json: bool) -> None:
    """A fleet store that is away is only a notice. One that needs mending fails the command."""
    failure = delivery.failure if delivery else ""
    own = list(dict.fromkeys(report.notices))
    sent = [each for each in delivery.notices if each not in own] if delivery else []
    result: dict[str, Any] = report.as_json() | {
        "fleet": delivery.as_json() if delivery else None,
        "notices": own + [failure] * bool(failure) + sent,
    }
    if report.problems:
        _name_files_for_caller(job.settings, result["problems"])
    if as_json:
        print_json(result)
    else:
        print_lines([*render.report(result, job.dry_run), *notices(own)])
    if delivery and not as_json:
        passing = [failure] if failure and not delivery.needs_mending else []
        print_lines(render_fleet.delivered(delivery.as_json(), passing + sent))
    if delivery and delivery.needs_mending:
        raise FleetError(failure)


def _name_files_for_caller(settings: Settings, problems: list[dict[str, Any]]) -> None:
    """A transcript's path often holds the name of its project, which may be local-only."""
    from khipumaq.search.visibility import Visibility
    from khipumaq.store.sqlite import open_store

    with open_store(settings.places.store) as local:
        rules = Visibility(settings, caller(), local)
        for problem in problems:
            problem["file"] = rules.file(problem["file"])


def _notices_of(settings: Settings) -> list[str]:
    if not settings.entries:
        return list(settings.doubts)
    from khipumaq.search.visibility import Visibility
    from khipumaq.store.sqlite import open_store

    with open_store(settings.places.store) as local:
        return Visibility(settings, caller(), local).notices_of_settings()


def _push(job: "Job", compare: bool = False) -> "Delivery | None":
    if not job.settings.database_section:
        return None
    from khipumaq.cli.progress import progress_bar
    from khipumaq.ingest.machine import this_machine
    from khipumaq.ingest.mending import mended
    from khipumaq.ingest.push import push

    with progress_bar("Sending", in_bytes=False) as progress:
        # The job's machine may be one that was named by hand.
        settings, machine = job.settings, this_machine(job.settings.places)
        return mended(settings, progress, lambda: push(settings, machine, progress, compare))


def _keep_up(settings: Settings) -> None:
    from khipumaq.ingest.job import Progress
    from khipumaq.ingest.mending import mended
    from khipumaq.insight.upkeep import keep_up

    mended(settings, Progress(), lambda: keep_up(settings))


def push_later(settings: Settings) -> None:
    """In a process of its own, so that the fleet store cannot make a client wait for its hook."""
    from khipumaq.spool.queue import DELIVER

    if settings.database_section:
        DELIVER.add()
        DELIVER.start_worker()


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
    """Read what is new in this machine's transcripts."""
    from khipumaq import backup
    from khipumaq.cli.progress import progress_bar
    from khipumaq.ingest.job import Job
    from khipumaq.ingest.machine import this_machine
    from khipumaq.ingest.sweep import restore, sweep
    from khipumaq.insight import upkeep

    settings = load_settings(os.environ)
    job = Job(settings, this_machine(settings.places), thorough)
    if restored:
        with progress_bar("Restoring", in_bytes=False) as progress:
            restore(settings, restored, progress)
    with progress_bar("Reading", in_bytes=True) as progress:
        report = sweep(job, progress)
    _keep_up(settings)
    delivery = _push(job, compare=thorough)
    report.notices += _notices_of(settings) + backup.take_news(settings.places)
    _finish(job, report, delivery, as_json)
    if installed.file(settings.places).exists():
        from khipumaq.background import refresh_greeting

        refresh_greeting()
    # Only where a server has claimed something, since the claims' code is slow to load.
    if any(settings.places.claim_holders.glob("*")):
        from khipumaq.cli.knowledge import desk

        desk().tidy()
    upkeep.embed_if_service(settings)


@click.command()
@json_option
def reindex(as_json: bool) -> None:
    """Rebuild episodes and the index from the archive."""
    from khipumaq.cli.progress import progress_bar
    from khipumaq.ingest.reindex import reindex
    from khipumaq.insight.derive import derive

    places = Places(dict(os.environ))
    with progress_bar("Rebuilding", in_bytes=False) as progress:
        result = reindex(places, progress)
    derive(places, anew=True)
    if as_json:
        print_json(result)
    else:
        episodes, files = (
            counted(result["episodes"], "episode"),
            counted(result["files"], "archived file"),
        )
        print_lines([f"Rebuilt {episodes} from {files}."])


@click.group()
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
    """Read a Claude Code or Cowork session with its subagents."""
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
    """Read a Codex rollout."""
    from khipumaq.ingest import named

    if path and everything:
        raise click.UsageError("Give either PATH or --all.")
    if everything:
        files = named.codex_rollouts(root, Places(dict(os.environ)))
    else:
        fields = ("agent_transcript_path", "transcript_path")
        files = named.codex_rollout(path or named.from_hook(_hook_input(), *fields))
    _ingest(files, "codex", is_hook=not (path or everything), **options)


def _hook_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("Give PATH, or a hook's JSON on standard input.")
    return sys.stdin.buffer.read()


def _ingest(
    files: "Found",
    kind: str,
    is_hook: bool,
    label: str | None,
    host: str | None,
    machine_id: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    from khipumaq.cli.progress import progress_bar
    from khipumaq.ingest.job import Job
    from khipumaq.ingest.machine import this_machine
    from khipumaq.ingest.sweep import ingest

    settings = load_settings(os.environ)
    machine = this_machine(settings.places, host, machine_id)
    job = Job(settings, machine, dry_run=dry_run, label=label or "", event_kind=kind)
    with progress_bar("Reading", in_bytes=True) as progress:
        report = ingest(job, files, progress)
    if not dry_run:
        _keep_up(settings)
    if is_hook and not dry_run:
        push_later(settings)
    _finish(job, report, None if is_hook or dry_run else _push(job), as_json)
