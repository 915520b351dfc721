"""The commands for the fleet store that any of its machines may run.

They import what does the work only when they run.
"""

from typing import Any

import click

from khipumaq.app.status import fleet_status
from khipumaq.cli import fleet_admin, render_fleet
from khipumaq.cli.context import context, with_progress
from khipumaq.cli.guessing import GuessingGroup
from khipumaq.cli.output import json_option, notices, print_answer
from khipumaq.config.database import DATABASE_NAME
from khipumaq.errors import FleetError
from khipumaq.fleet.status import MachineView
from khipumaq.results import Answer, Upload
from khipumaq.store.fleet import open_fleet
from khipumaq.store.timeouts import ADMINISTRATION

_GUESSES = {
    ("fleet init", "Create, upgrade or repair the database."): (
        "create setup new upgrade migrate repair"
    ),
    ("join FILE", "Join a fleet, with the file that `fleet add-user` wrote."): "join login connect",
    ("fleet status", "List the machines and what you share."): (
        "list ls machines hosts members users info stats health"
    ),
    ("fleet push", "Upload now."): "sync upload send",
    ("fleet add-user NAME", "Give a machine a login."): "add invite",
    ("fleet remove-user NAME", "Take a machine's login away."): "remove rm delete revoke leave",
    ("fleet retire MACHINE", "Stop reporting a machine that is gone."): "remove rm delete leave",
    ("fleet check", "Prove the server."): "test verify",
    ("search WORDS", "Search every machine's sessions; nothing needs fetching."): "pull fetch",
    ("snapshot export FILE", "Copy the record to one file."): "backup export",
    ("fleet --help", "List these commands."): "help",
}


class _Fleet(GuessingGroup):
    guesses = _GUESSES


@click.group(cls=_Fleet)
def fleet() -> None:
    """Set up and look after the database that machines share."""


@click.command()
@json_option
def status(as_json: bool) -> None:
    """List the machines and what you share.

    It exits with 1 while a backup or another chore has failed or is overdue.
    """
    print_answer(answer := fleet_status(context()), as_json, render_fleet.status)
    if failing := [chore.name for chore in answer.fleet.chores if chore.state != "ok"]:
        raise FleetError(f"Failed or overdue: {', '.join(failing)}.")


@click.command()
@click.option("--compare", is_flag=True, help="Compare everything, not just what is new.")
@json_option
def push(compare: bool, as_json: bool) -> None:
    """Upload now what the server lacks from this machine.

    Every sweep does this too. It exits with 1 unless everything arrived.
    """
    from khipumaq.app.fleet import push_now

    with with_progress() as working:
        answer = push_now(working, compare)
    _report(answer, answer.upload, [], as_json)


@click.command()
@click.argument("machine")
@click.option("--undo", is_flag=True, help="Expect to hear from it again.")
@fleet_admin.server_options
def retire(machine: str, undo: bool, as_json: bool, **options: Any) -> None:
    """Stop reporting a MACHINE that is gone for good.

    MACHINE is its name or id. It counts again if it uploads. Another person's machine takes the
    administrator's login.
    """
    from khipumaq.fleet import admin

    administrator, answer = fleet_admin.Administrator(**options), None
    if not (options["url"] or options["database"]) and (
        context().settings.database_section or not administrator.password
    ):
        with open_fleet(context().require_database(), ADMINISTRATION) as own:
            answer = admin.retire(own, machine, retired=not undo)
    if isinstance(answer, MachineView) and not administrator.password:
        raise FleetError(
            f"{answer.name} is {answer.person}'s machine, so retiring it takes the administrator's"
            " password. Set ARANGO_ROOT_PASSWORD, or give --admin-password-file."
        )
    if not isinstance(answer, admin.Retired):
        with administrator.fleet() as whole:
            answer = admin.retire(whole, machine, retired=not undo)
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
    """Record how a CHORE went, so that one that stops is noticed.

    A chore is a regular job such as `backup`. In a team, this takes the login from `add-user
    --backup`.
    """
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
    """Bring over what khipumaq 0.1 stored.

    The old collections are not changed. It can be repeated, and adds only what is new.
    """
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
    *(fleet_admin.rename, status, push, retire, report, import_old),
):
    fleet.add_command(command)
