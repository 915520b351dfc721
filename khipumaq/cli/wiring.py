"""The commands that wire a machine and check it. They import the work only when they run."""

import os
import sys
from typing import TYPE_CHECKING

import click

from khipumaq.cli import render_wiring
from khipumaq.cli.caller import context
from khipumaq.cli.output import json_option, print_answer, print_json, print_lines
from khipumaq.config import Places

if TYPE_CHECKING:
    from khipumaq.wiring.report import WiringReport

_dry_run_option = click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")


def _finish(report: "WiringReport", as_json: bool, places: Places) -> None:
    if as_json:
        print_json(report)
    else:
        print_lines(render_wiring.report(report, places))
    for line in render_wiring.failures(report):
        click.echo(line, err=True)
    if report.failures:
        sys.exit(1)


@click.command()
@click.option("--every", metavar="TIME", help="How often to sweep, such as 5m or 2h. It is kept.")
@click.option("--no-codex", is_flag=True, help="Leave Codex alone.")
@click.option(
    "--coordinate/--no-coordinate", default=None, help="Let agents remember and claim. It is kept."
)
@_dry_run_option
@click.option("--print", "only_print", is_flag=True, help="Print the MCP entry, for any client.")
@json_option
def install(
    every: str | None,
    no_codex: bool,
    coordinate: bool | None,
    dry_run: bool,
    only_print: bool,
    as_json: bool,
) -> None:
    """Wire the clients and a timer, so that the store stays current."""
    from khipumaq.wiring import timer
    from khipumaq.wiring.install import install

    minutes = None if every is None else timer.read_interval(every)
    if only_print:
        _print_entry(Places(dict(os.environ)), coordinate)
        return
    settings = context().settings
    report = install(settings, minutes, ["codex"] if no_codex else [], dry_run, coordinate)
    _finish(report, as_json, settings.places)


def _print_entry(places: Places, coordinate: bool | None) -> None:
    from khipumaq import installed
    from khipumaq.wiring import program, servers

    coordinate = installed.load(places).coordinate if coordinate is None else coordinate
    entry = servers.entry(program.this_program(places, coordinate))
    print_json({"mcpServers": {servers.NAME: entry}}, indent=2)
    if program.runs_from_cache() and not program.copy_is_current(places):
        click.echo(
            "Run `khipumaq install` too: it makes the copy that this entry starts.", err=True
        )


@click.command()
@_dry_run_option
@json_option
def uninstall(dry_run: bool, as_json: bool) -> None:
    """Take out the hooks, MCP entries and timer. The store stays."""
    from khipumaq.wiring.uninstall import uninstall

    places = Places(dict(os.environ))
    _finish(uninstall(places, dry_run), as_json, places)


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check that sessions are kept, and say what mends a fault."""
    from khipumaq.app.doctor import diagnose

    diagnosis = diagnose(context())
    print_answer(diagnosis, as_json, render_wiring.checks)
    if not diagnosis.ok:
        sys.exit(1)


# `khipumaq.__main__` answers these two without loading click. Here they get their help.
@click.command(hidden=True)
@click.argument("client", type=click.Choice(["claude-code", "codex"]))
def hook(client: str) -> None:
    """Answer the client's hook whose JSON is on standard input."""
    from khipumaq.hook import answer

    answer(client)


@click.command("codex-hook", hidden=True)
@click.pass_context
def codex_hook(parsed: click.Context) -> None:
    """What khipumaq 0.1 called `hook codex`."""
    parsed.invoke(hook, client="codex")
