"""The commands that wire a machine, check it, and serve its clients."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import click
from click import style

from khipumaq.cli.context import context, with_progress
from khipumaq.cli.output import json_option, label, print_answer, print_json, print_lines
from khipumaq.clients.hooks import CALLS
from khipumaq.clients.table import FOLDER_VARIABLES
from khipumaq.errors import KhipumaqError
from khipumaq.system import spool
from khipumaq.system.paths import Dirs
from khipumaq.text import counted, printable
from khipumaq.times import local_time

if TYPE_CHECKING:
    from khipumaq.app.welcome import Welcome
    from khipumaq.doctor import Diagnosis
    from khipumaq.install.plan import WiringReport

_dry_run_option = click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")

_STATUS_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _print_report(report: "WiringReport", as_json: bool, dirs: Dirs) -> None:
    if as_json:
        print_json(report)
    else:
        print_lines(_render_report(report, dirs))


def _fail_if_need_be(report: "WiringReport") -> None:
    for failure in report.failures:
        click.echo(f"Error: {printable(failure)}", err=True)
    if report.failures:
        sys.exit(1)


@click.command()
@click.option(
    "--every",
    metavar="TIME",
    help="How often to sweep, such as 5m or 2h: a divisor of an hour or a day. It starts as"
    " 15m, and later runs keep it.",
)
@click.option("--no-codex", is_flag=True, help="Leave Codex alone.")
@click.option(
    "--coordinate/--no-coordinate",
    default=None,
    help="Let agents remember and claim. Later runs keep it.",
)
@_dry_run_option
@click.option(
    "--print", "only_print", is_flag=True, help="Only print the MCP entry, for any client."
)
@json_option
def install(
    every: str | None,
    no_codex: bool,
    coordinate: bool | None,
    dry_run: bool,
    only_print: bool,
    as_json: bool,
) -> None:
    """Set up your clients and a timer, so that sessions are stored.

    Run it again after an upgrade, or after adding a client. It replaces what any other version set
    up. If one client fails, the others are still set up and it exits with 1.
    """
    from khipumaq.install.commands import install
    from khipumaq.system import timer

    minutes = None if every is None else timer.read_interval(every)
    if only_print:
        _print_entry(Dirs(dict(os.environ)), coordinate)
        return
    settings = context().settings
    report = install(settings, minutes, ["codex"] if no_codex else [], dry_run, coordinate)
    _print_report(report, as_json, settings.dirs)
    if not (as_json or dry_run):
        _print_welcome(settings.dirs)
    _fail_if_need_be(report)


def _print_welcome(dirs: Dirs) -> None:
    from khipumaq.app.welcome import welcome
    from khipumaq.system.program import command_name

    def show(line: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{line}", err=True, nl=False)

    click.echo()
    try:
        found = welcome(context(), lambda count: show(f"Reading your sessions… {count or ''}"))
        lines = list(_render_welcome(found, command_name(dirs)))
    except KhipumaqError as error:
        # The wiring is done, whatever is wrong with the store.
        lines = [style(printable(str(error)), fg="yellow")]
    finally:
        show("")
    print_lines(lines)


def _render_welcome(found: "Welcome", command: str) -> Iterator[str]:
    held, command = found.held, printable(command)
    if found.reading:
        count, size = found.reading
        yield (
            f"Found {counted(count, 'transcript')} ({size / 1e6:,.0f} MB)."
            " They are being read in the background."
        )
    if held.newest and held.oldest:
        clients = ", ".join(label(each.client) for each in held.clients)
        first, last = (local_time(stamp)[:10] for stamp in (held.oldest, held.newest))
        yield (
            f"You can {'already ' * bool(found.reading)}search {counted(held.sessions, 'session')}"
            f" in {counted(len(held.projects), 'project')} ({clients}),"
            f" {f'of {last}' if first == last else f'from {first} to {last}'}."
        )
    elif not found.reading:
        if failures := spool.since(held.last_sweep or ""):
            yield style(printable(f"Nothing is stored yet: {failures[-1]}"), fg="yellow")
            words = "doctor"
        else:
            yield "No past sessions were found. New ones are kept from now on."
            words = "demo"
        yield f"Try: {style(f'{command} {words}', bold=True)}"
        return
    words = f"search {found.query}" if found.query else "sessions"
    yield f"Try: {style(f'{command} {words}', bold=True)}"


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@json_option
def join(file: BinaryIO | None, as_json: bool) -> None:
    """Join a fleet: check the login, install, and upload.

    FILE is what `fleet add-user --output` wrote, or - for standard input. Without it,
    KHIPUMAQ_LOGIN is used. A login that does not work changes nothing. A machine that belongs to
    another person or fleet is refused, since it would upload their history.
    """
    from khipumaq.app import joining
    from khipumaq.cli.ingest import render_report

    def render(joined: joining.Joined) -> Iterator[str]:
        yield printable(f"Joined {joined.database} at {joined.address} as {joined.user}.")
        yield printable(f"This machine's sessions go there, and are those of {joined.person}.\n")
        yield from _render_report(joined.wiring, working.dirs)
        yield from render_report(joined.swept, dry_run=False)

    with with_progress() as working:
        answer = joining.join(working, file)
    print_answer(answer, as_json, render)
    if failures := answer.failures:
        raise KhipumaqError(" ".join(failures))


def _print_entry(dirs: Dirs, coordinate: bool | None) -> None:
    from khipumaq.clients.wiring import setup
    from khipumaq.system import installed, program

    coordinate = installed.load(dirs).coordinate if coordinate is None else coordinate
    entry = setup.server_entry(program.this_program(dirs, FOLDER_VARIABLES, coordinate))
    print_json({"mcpServers": {setup.SERVER_NAME: entry}}, indent=2)
    if program.is_fleeting(dirs) and not program.copy_is_current(dirs):
        click.echo(
            "Run `khipumaq install` too: it makes the copy that this entry starts.", err=True
        )


@click.command()
@_dry_run_option
@json_option
def uninstall(dry_run: bool, as_json: bool) -> None:
    """Take out the hooks, MCP entries and timer.

    The program goes too, if install.py put it there. The store, the backup and the settings stay.
    """
    from khipumaq.install.commands import uninstall

    dirs = Dirs(dict(os.environ))
    _print_report(report := uninstall(dirs, dry_run), as_json, dirs)
    _fail_if_need_be(report)


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check that sessions are being stored, and suggest fixes.

    It changes nothing. It exits with 1 if a check fails, but not for a warning.
    """
    from khipumaq.app.doctor import diagnose

    diagnosis = diagnose(context())
    print_answer(diagnosis, as_json, _render_checks)
    if not diagnosis.ok:
        sys.exit(1)


# `khipumaq.__main__` answers these two without loading click. Here they get their help.
@click.command(hidden=True)
@click.argument("client", type=click.Choice(list(CALLS)))
def hook(client: str) -> None:
    """Answer the client's hook whose JSON is on standard input."""
    from khipumaq.hook import answer

    answer(client)


@click.command("codex-hook", hidden=True)
@click.pass_context
def codex_hook(parsed: click.Context) -> None:
    """What khipumaq 0.1 called `hook codex`."""
    parsed.invoke(hook, client="codex")


def _render_report(done: "WiringReport", dirs: Dirs) -> Iterator[str]:
    for change in done.changes:
        for line in printable(change.diff).split("\n") if change.diff else ():
            yield style(line, fg=_DIFF_COLOURS.get(line[:1]))
    if any(change.diff for change in done.changes):
        yield ""
    width = max((len(change.client) for change in done.changes), default=0)
    for change in done.changes:
        action = f"would be {change.action}" if done.dry_run else change.action
        yield f"{style(change.client.ljust(width), bold=True)}  {action}  {printable(change.file)}"
    if done.changes:
        yield ""
    yield from _outcome(done, dirs)
    for notice in done.notices:
        yield style(printable(notice.text), fg="yellow")
    if done.cron:
        yield printable(done.cron)


def _outcome(done: "WiringReport", dirs: Dirs) -> Iterator[str]:
    if done.dry_run:
        yield "This was a dry run." if done.changed else "Nothing would change."
        return
    if not (done.changed or done.failures):
        yield "Nothing to change."
    if done.clients:
        wired = (f"{name} ({', '.join(parts)})" for name, parts in done.clients.items())
        yield f"Wired: {', '.join(wired)}."
    if any(change.backup for change in done.changes):
        yield printable(f"Copies of the files from before are in {dirs.state / 'backups'}.")


def _render_checks(diagnosis: "Diagnosis") -> Iterator[str]:
    found = diagnosis.checks
    width = max(len(check.name) for check in found)
    for check in found:
        status = style(check.status.ljust(7), fg=_STATUS_COLOURS[check.status])
        yield f"{status}  {check.name.ljust(width)}  {printable(check.detail)}"
        if check.fix:
            yield f"{'':{width + 11}}fix: {style(printable(check.fix), bold=True)}"
    broken = sum(check.status == "failed" for check in found)
    warnings = sum(check.status == "warning" for check in found)
    yield ""
    if broken or warnings:
        yield f"{counted(broken, 'check')} failed; {counted(warnings, 'warning')}."
    else:
        yield "All is well."


@click.command()
@click.option("--coordinate", is_flag=True, help="Also let the agent remember and claim.")
@click.option("--text", "as_text", is_flag=True, help="Answer in compact text, and not in JSON.")
@click.option("--sweep", is_flag=True, help="Also sweep every 15 minutes, in the place of a timer.")
def serve(coordinate: bool, as_text: bool, sweep: bool) -> None:
    """Give an agent the store's tools over MCP (stdio)."""
    from khipumaq.system import installed, upkeep
    from khipumaq.system.program import ZONE

    # Some clients pass on only a few variables, and a desktop's never had those of the shell.
    if zone := installed.load(Dirs(os.environ)).variables.get(ZONE):
        os.environ.setdefault(ZONE, zone)
    if sweep:
        upkeep.keep_sweeping(Dirs(dict(os.environ)))
    from khipumaq.mcp.server import serve

    serve(os.environ, coordinate, as_text)
