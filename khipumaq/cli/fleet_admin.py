"""The commands for the fleet store's administrator. No option takes a password itself."""

import dataclasses
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from click.core import ParameterSource

from khipumaq.cli import render_fleet
from khipumaq.cli.context import with_progress
from khipumaq.cli.output import (
    Command,
    is_agreed,
    is_standard_input,
    json_option,
    print_answer,
    print_lines,
)
from khipumaq.clients.table import load_settings
from khipumaq.config import Database
from khipumaq.errors import FleetError, KhipumaqError
from khipumaq.store.fleet import open_whole_fleet
from khipumaq.text import decode_unicode

if TYPE_CHECKING:
    from khipumaq.fleet.assigning import Plan
    from khipumaq.store.arango import Connection, Fleet

_MAX_PASSWORD_BYTES = 4096


def server_options(command: Command) -> Command:
    for option in (
        json_option,
        click.option(
            "--admin-password-file",
            type=click.File("rb"),
            help="- is standard input. By default ARANGO_ROOT_PASSWORD, from the environment or"
            " ./.env, or else a prompt.",
        ),
        click.option(
            "--admin-user",
            metavar="NAME",
            default="root",
            show_default=True,
            help="The administrator.",
        ),
        click.option("--ca-file", type=click.Path(path_type=Path), help="The CA to trust for TLS."),
        click.option("--database", metavar="NAME", help="By default as configured, or khipumaq."),
        click.option(
            "--url", metavar="URL", help="By default as configured, or http://127.0.0.1:8529."
        ),
    ):
        command = option(command)
    return command


def _layout_options(command: Command) -> Command:
    for name, text in (("--replication", "copies of each shard"), ("--shards", "shards")):
        told = f"In a cluster: the number of {text}, for new collections."
        command = click.option(name, type=click.IntRange(1, 1000), metavar="N", help=told)(command)
    return command


class Administrator:
    def __init__(
        self,
        url: str | None,
        database: str | None,
        ca_file: Path | None,
        admin_user: str,
        admin_password_file: BinaryIO | None,
    ) -> None:
        from khipumaq.fleet import admin

        self.settings = load_settings(os.environ, may_be_new=True)
        self.target: Database = admin.Target(url, database, ca_file).resolve(self.settings)
        self._user = admin_user
        self.password = _read_password(admin_password_file) or admin.stored_password(
            self.settings, Path()
        )

    @contextmanager
    def system(self) -> Iterator["Connection"]:
        from khipumaq.fleet import admin

        if not self.password and not (sys.stdin and sys.stdin.isatty()):
            raise FleetError(
                "This takes the database administrator's password. Set ARANGO_ROOT_PASSWORD, run it"
                " in the folder with Docker Compose's .env, or give --admin-password-file."
            )
        asked = f"Password of {self._user} at {self.target.address}"
        password = self.password or click.prompt(asked, hide_input=True, err=True)
        login = admin.as_administrator(self.target, self._user, password)
        with admin.open_system(
            login, lambda: click.echo("Waiting for the server…", err=True)
        ) as db:
            yield db

    @contextmanager
    def fleet(self) -> Iterator["Fleet"]:
        with self.system() as system:
            login = dataclasses.replace(system.database, name=self.target.name)
        with open_whole_fleet(login) as fleet:
            yield fleet


@contextmanager
def administered_fleet(everywhere: bool, server: dict[str, Any]) -> Iterator["Fleet | None"]:
    """With --everywhere, open the fleet store with the administrator's login from `server`."""
    if not everywhere:
        source = click.get_current_context().get_parameter_source
        if given := [name for name in server if source(name) is not ParameterSource.DEFAULT]:
            raise click.UsageError(f"--{given[0].replace('_', '-')} goes with --everywhere.")
        yield None
        return
    with Administrator(**server).fleet() as fleet:
        yield fleet


def _read_password(file: BinaryIO | None) -> str | None:
    if not file:
        return None
    try:
        password = decode_unicode(file.read(_MAX_PASSWORD_BYTES + 1), "strict").rstrip("\r\n")
    except UnicodeDecodeError:
        password = ""
    if not password or not password.isprintable() or len(password) > _MAX_PASSWORD_BYTES // 4:
        raise click.UsageError("A password file must hold just the password, as one line of UTF-8.")
    return password


@click.command()
@click.option("--no-config", is_flag=True, help="Give this machine no login of its own.")
@click.option("--person", metavar="NAME", help="Whose this machine's login is.")
@click.option(
    "--assign",
    metavar="WHO=PERSON",
    multiple=True,
    help="In an upgrade from 0.2: give a host, HOST:USER, an id from the list, login:NAME or *"
    " to a person, or with no PERSON to nobody. A later one wins.",
)
@click.option("--dry-run", is_flag=True, help="Only list who would be given what.")
@click.option("--yes", is_flag=True, help="Agree to that list without being asked.")
@_layout_options
@server_options
def init(
    no_config: bool,
    person: str | None,
    assign: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    shards: int | None,
    replication: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Create, upgrade or repair the database, and join it.

    It writes a new login into this machine's settings if they have none. Without the
    administrator's password it tries the configured login. After an upgrade it also reparses the
    sessions of silent and retired machines.
    """
    from khipumaq.fleet import logins
    from khipumaq.store.arango.schema import Layout

    def confirm(plan: "Plan") -> None:
        if yes:
            return
        print_lines(render_fleet.plan(plan), err=True)
        is_input_taken = is_standard_input(options["admin_password_file"])
        if not (
            agreed := is_agreed("Give these records and logins to these people?", is_input_taken)
        ):
            advice = " There was no answer: to agree without one, give --yes." * (agreed is None)
            raise KhipumaqError(f"Nothing was changed. Say who is who with --assign.{advice}")

    login, layout = Administrator(**options), Layout(shards, replication)
    settings, target = login.settings, login.target
    needs_administrator = login.password or assign or dry_run or person
    outcome = None if needs_administrator else logins.init_with_own_login(settings, target, layout)
    if not outcome:
        with login.system() as system, with_progress() as working:
            upgrade, own = (
                logins.Upgrade(assign, confirm, working.progress),
                None if no_config else settings,
            )
            outcome = (
                logins.preview(system, target, assign)
                if dry_run
                else logins.init(system, target, layout, upgrade, own, person)
            )
    render = render_fleet.previewed if dry_run else render_fleet.initialised
    print_answer(outcome, as_json, render)


@click.command()
@click.option("--container", metavar="NAME", help="Dump and restore in this Docker container.")
@_layout_options
@server_options
def check(
    container: str | None,
    shards: int | None,
    replication: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Test the server, in a database that is then thrown away.

    It exits with 1 if storage, logins, the separation of people, search or indexes do not work as
    khipumaq needs. Dump and restore are tried only with --container, or with arangodump and
    arangorestore on the PATH.
    """
    from khipumaq.fleet import proving
    from khipumaq.store.arango.schema import Layout

    findings = []
    with Administrator(**options).system() as system:
        version = system.db.version()
        for finding in proving.check(system, Layout(shards, replication), container):
            findings.append(finding)
            if not as_json:
                print_lines(render_fleet.finding(finding))
    passed = all(finding.result != "fail" for finding in findings)
    print_answer(proving.ServerChecked(passed, version, findings), as_json, render_fleet.verdict)
    if not passed:
        raise FleetError("The check failed. Point no machine at this server until it passes.")


@click.command("add-user")
@click.argument("name")
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the file for `khipumaq join` here, with a new password unless one is given.",
)
@click.option("--password-file", type=click.File("rb"), help="Set its password from this file.")
@click.option("--person", metavar="NAME", help="Whose it is. Needed once there are two people.")
@click.option("--backup", is_flag=True, help="A login that only reports on backups.")
@click.option("--ephemeral", is_flag=True, help="Mark the file as one for containers and CI.")
@_layout_options
@server_options
def add_user(
    name: str,
    output: Path | None,
    password_file: BinaryIO | None,
    person: str | None,
    backup: bool,
    ephemeral: bool,
    shards: int | None,
    replication: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Give one of a person's machines a login.

    For a login that exists, it renews the rights.
    """
    from khipumaq.fleet import logins
    from khipumaq.store.arango.schema import Layout

    if backup and person is not None:
        raise click.UsageError("The backup's login is nobody's. Give --person or --backup.")
    if ephemeral and not output:
        raise click.UsageError("--ephemeral is a setting in the login's file. Give --output too.")
    login, password = Administrator(**options), _read_password(password_file)
    owner, layout = logins.Owner(person, backup, ephemeral), Layout(shards, replication)
    with login.system() as system:
        outcome = logins.add_user(system, login.target, name, password, output, owner, layout)
    print_answer(outcome, as_json, lambda _: render_fleet.user_added(login.target, outcome))


@click.command("remove-user")
@click.argument("name")
@server_options
def remove_user(name: str, as_json: bool, **options: Any) -> None:
    """Take a machine's login away. Its sessions stay."""
    from khipumaq.fleet import logins

    login = Administrator(**options)
    with login.system() as system:
        outcome = logins.remove_user(system, login.target, name)
    said = f"Removed the user {name}." if outcome.changed else f"There is no user {name}."
    print_answer(outcome, as_json, lambda _: [said])


@click.command()
@click.argument("person")
@click.argument("name")
@server_options
def rename(person: str, name: str, as_json: bool, **options: Any) -> None:
    """Give a PERSON another NAME. Their sessions and logins stay theirs."""
    from khipumaq.fleet import logins

    login = Administrator(**options)
    with login.system() as system:
        outcome = logins.rename(system, login.target, person, name)
    print_answer(outcome, as_json, lambda _: [f"That person is now called {outcome.person}."])
