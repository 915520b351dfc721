"""The commands for the fleet store that any of its machines may run.

They import what does the work only when they run.
"""

import click

from khipumaq.app.status import fleet_status
from khipumaq.cli import fleet_admin, render_fleet
from khipumaq.cli.context import context, with_progress
from khipumaq.cli.output import json_option, notices, print_answer
from khipumaq.config.database import DATABASE_NAME
from khipumaq.errors import FleetError
from khipumaq.results import Answer, Upload


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder)
def fleet() -> None:
    """Set up and look after the database that machines share."""


@click.command()
@json_option
def status(as_json: bool) -> None:
    """List the machines, and say how full the database is."""
    print_answer(fleet_status(context()), as_json, render_fleet.status)


@click.command()
@click.option("--compare", is_flag=True, help="Send whatever the database lacks, however old.")
@json_option
def push(compare: bool, as_json: bool) -> None:
    """Send this machine's outbox now. Every sweep does it too."""
    from khipumaq.app.fleet import push_now

    with with_progress() as working:
        answer = push_now(working, compare)
    _report(answer, answer.upload, [], as_json)


@click.command()
@click.argument("machine")
@click.option("--undo", is_flag=True, help="Expect to hear from it again.")
@json_option
def retire(machine: str, undo: bool, as_json: bool) -> None:
    """Stop reporting a MACHINE that is gone for good. Its sessions stay."""
    from khipumaq.fleet.admin import retire

    answer = retire(context().require_database(), machine, retired=not undo)
    said = f"{answer.name} is {'no longer ' if undo else ''}retired."
    print_answer(answer, as_json, lambda _: [said])


@click.command()
@click.argument("chore")
@click.option("--failed", is_flag=True, help="It did not succeed.")
@click.option("--detail", default="", metavar="TEXT", help="What it did, or what went wrong.")
@click.option("--due", default="36h", show_default=True, help="How soon it must report again.")
@click.option("--remove", is_flag=True, help="Stop expecting it.")
@json_option
def report(chore: str, failed: bool, detail: str, due: str, remove: bool, as_json: bool) -> None:
    """Record how a CHORE went, so that one that stops is noticed."""
    from khipumaq.fleet import admin

    here = context()
    database = here.require_database()
    if remove:
        answer = admin.remove_chore(database, chore)
    else:
        answer = admin.report_chore(here.settings, database, chore, failed, detail, due)
    print_answer(answer, as_json, lambda _: [])


@click.command("import-0.1")
@click.option("--from", "source", metavar="DATABASE", help="Another database on the same server.")
@json_option
def import_old(source: str | None, as_json: bool) -> None:
    """Bring over what khipumaq 0.1 stored. Its collections are left as they are."""
    from khipumaq.app.fleet import import_from_0_1

    if source and not DATABASE_NAME.fullmatch(source):
        raise click.UsageError("--from must be a letter, then letters, digits, `_` or `-`.")
    with with_progress() as working:
        source = source or working.require_database().name
        answer = import_from_0_1(working, source)
    assert answer.fleet
    _report(answer, answer.fleet, [render_fleet.imported(answer, source)], as_json)


def _report(answer: Answer, upload: Upload, lines: list[str], as_json: bool) -> None:
    lines = [*lines, *render_fleet.uploaded(upload), *notices(answer.notices)]
    print_answer(answer, as_json, lambda _: lines)
    if upload.failure or upload.refused:
        raise FleetError(upload.failure or "The fleet store refused some records.")


for command in (
    *(fleet_admin.init, fleet_admin.check, fleet_admin.add_user, fleet_admin.remove_user),
    *(status, push, retire, report, import_old),
):
    fleet.add_command(command)
