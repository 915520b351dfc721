"""The commands for the fleet store that any of its machines may run.

They import what does the work only when they run.
"""

import os
from typing import TYPE_CHECKING

import click

from khipumaq.cli import administering, render_fleet
from khipumaq.cli.output import json_option, print_json, print_lines
from khipumaq.config import Database, Settings, load_settings
from khipumaq.config.database import DATABASE_NAME
from khipumaq.errors import ConfigError, FleetError
from khipumaq.search import TRUSTED, Memory
from khipumaq.text import counted

if TYPE_CHECKING:
    from khipumaq.ingest.push import Delivery


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder)
def fleet() -> None:
    """Set up and look after the database that machines share."""


def _configured() -> tuple[Settings, Database]:
    settings = load_settings(os.environ)
    if not (database := settings.database()):
        raise ConfigError(
            f"{settings.places.config_file} has no [database] section, so this machine is in no"
            " fleet. Run `khipumaq fleet init`, or copy here what `fleet add-user` wrote."
        )
    return settings, database


@click.command()
@json_option
def status(as_json: bool) -> None:
    """List the machines, and say how full the database is."""
    described = Memory(_configured()[0].places, caller=TRUSTED).describe(is_patient=True)
    if failure := described["fleet"]["failure"]:
        raise FleetError(failure)
    answer = described["fleet"] | {"notices": described["notices"]}
    if as_json:
        print_json(answer)
    else:
        print_lines(render_fleet.status(answer))


@click.command()
@click.option("--compare", is_flag=True, help="Send whatever the database lacks, however old.")
@json_option
def push(compare: bool, as_json: bool) -> None:
    """Send this machine's outbox now. Every sweep does it too."""
    from khipumaq.cli.progress import progress_bar
    from khipumaq.ingest.machine import this_machine
    from khipumaq.ingest.push import push

    settings = _configured()[0]
    with progress_bar("Sending", in_bytes=False) as progress:
        delivery = push(settings, this_machine(settings.places), progress, compare)
    _report(delivery, delivery.as_json(), [], as_json)


@click.command()
@click.argument("machine")
@click.option("--undo", is_flag=True, help="Expect to hear from it again.")
@json_option
def retire(machine: str, undo: bool, as_json: bool) -> None:
    """Stop reporting a MACHINE that is gone for good. Its sessions stay."""
    from khipumaq.fleet.marking import retire

    answer = retire(_configured()[1], machine, retired=not undo)
    if as_json:
        print_json(answer)
    else:
        print_lines([f"{answer['name']} is {'no longer ' if undo else ''}retired."])


@click.command()
@click.argument("chore")
@click.option("--failed", is_flag=True, help="It did not succeed.")
@click.option("--detail", default="", metavar="TEXT", help="What it did, or what went wrong.")
@click.option("--due", default="36h", show_default=True, help="How soon it must report again.")
@click.option("--remove", is_flag=True, help="Stop expecting it.")
@json_option
def report(chore: str, failed: bool, detail: str, due: str, remove: bool, as_json: bool) -> None:
    """Record how a CHORE went, so that one that stops is noticed."""
    from khipumaq.fleet import marking

    settings, database = _configured()
    changed = True
    if remove:
        changed = marking.remove_chore(database, chore)
    else:
        marking.report_chore(settings, database, chore, failed, detail, due)
    if as_json:
        print_json({"name": chore, "changed": changed})


@click.command("import-0.1")
@click.option("--from", "source", metavar="DATABASE", help="Another database on the same server.")
@json_option
def import_old(source: str | None, as_json: bool) -> None:
    """Bring over what khipumaq 0.1 stored. Its collections are left as they are."""
    from khipumaq.cli.progress import progress_bar
    from khipumaq.fleet.importing import import_old_store
    from khipumaq.ingest.machine import this_machine

    if source and not DATABASE_NAME.fullmatch(source):
        raise click.UsageError("--from must be a letter, then letters, digits, `_` or `-`.")
    settings, database = _configured()
    source, machine = source or database.name, this_machine(settings.places)
    with progress_bar("Importing", in_bytes=False) as progress:
        result = import_old_store(settings, database, source, machine, progress)
    counts = {
        name: getattr(result, name) for name in ("episodes", "files", "excluded", "local_only")
    }
    if kept := result.excluded + result.local_only:
        result.delivery.notices.append(
            f"This machine's `exclude` and `local_only` keep {counted(kept, 'old episode')} from"
            " the fleet. If they are other people's, import on their machines too."
        )
    answer = {**counts, "fleet": result.delivery.as_json()}
    _report(result.delivery, answer, [render_fleet.imported(counts, source)], as_json)


def _report(
    delivery: "Delivery", answer: dict[str, object], lines: list[str], as_json: bool
) -> None:
    if as_json:
        print_json(answer | {"notices": delivery.notices})
    else:
        print_lines([*lines, *render_fleet.delivered(delivery.as_json(), delivery.notices)])
    if delivery.failure or delivery.refused:
        raise FleetError(delivery.failure or "The fleet store refused some records.")


for command in (
    *(administering.init, administering.check, administering.add_user, administering.remove_user),
    *(status, push, retire, report, import_old),
):
    fleet.add_command(command)
