"""The administrator's work: setting up a database, logins, retiring machines, and chores."""

import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from msgspec import structs

from khipumaq import times
from khipumaq.config import Database, Settings, ini
from khipumaq.config.database import (
    DATABASE_NAME,
    USER_NAME,
    read_address,
    read_database,
    write_database,
)
from khipumaq.errors import ConfigError, NotFoundError, SilentError, UnreachableError, UsageError
from khipumaq.fleet.status import MachineView, machine_views
from khipumaq.fleet.upgrading import upgrade_abandoned
from khipumaq.redaction import Redactor
from khipumaq.results import Result
from khipumaq.store.arango import ArangoStore, Connection, connect, failures, schema, users
from khipumaq.store.arango.failures import NoConnectionError, ServerError
from khipumaq.store.arango.schema import Layout
from khipumaq.store.fleet import open_fleet
from khipumaq.store.local import Chore
from khipumaq.store.timeouts import ADMINISTRATION
from khipumaq.system.machine import this_machine
from khipumaq.text import encodable, one_line, regex

PASSWORD_VARIABLE = "ARANGO_ROOT_PASSWORD"

_COMPOSED = {"host": "127.0.0.1", "user_name": "unset", "user_password": "unset"}
# Docker takes connections while the server in it starts; nobody takes them if it does not run.
_START_SECONDS = 45
_REFUSAL_SECONDS = 3

_CHORE_NAME = regex(r"[a-z][a-z0-9-]{0,39}")
_MAX_DETAIL = 400


@dataclass(frozen=True)
class Target:
    """The server as given on the command line. The settings file supplies the rest."""

    url: str | None = None
    database: str | None = None
    ca_file: Path | None = None

    def resolve(self, settings: Settings) -> Database:
        """Fill in the rest from the settings, or else with the server that docker-compose.yml
        starts here.
        """
        written = {key: value for key, value in settings.database_section.items() if value}
        found = read_database(_COMPOSED | written, settings.dirs)
        if self.url:
            try:
                scheme, host, port = read_address(self.url)
            except ValueError:
                raise UsageError(
                    "--url must be like https://db.example:8529, with no login or path."
                ) from None
            tls = scheme == "https" if scheme else found.tls
            ca_file = found.ca_file if tls else None
            found = replace(found, host=host, port=port, tls=tls, ca_file=ca_file)
        if self.ca_file:
            found = replace(found, tls=True, ca_file=self.ca_file.absolute())
        if self.database and not DATABASE_NAME.fullmatch(self.database):
            raise UsageError("--database must be a letter, then letters, digits, `_` or `-`.")
        set_in = f"the command's options or {found.set_in}"
        return replace(found, name=self.database or found.name, set_in=set_in)


def stored_password(settings: Settings, folder: Path) -> str | None:
    """Return the root password where Docker Compose finds it: in the environment, or else in
    `.env`.
    """
    if password := settings.dirs.environ.get(PASSWORD_VARIABLE):
        return password
    path = folder / ".env"
    lines = ini.LINE_END.split((ini.read_text(path) if path.is_file() else "") or "")
    pattern = re.compile(rf"\s*(?:export\s+)?{PASSWORD_VARIABLE}\s*=(.*)")
    values = [ini.plain(found[1]) for found in map(pattern.match, lines) if found]
    return values[-1] or None if values else None


def as_administrator(database: Database, user: str, password: str) -> Database:
    set_in = f"--admin-user, and in {PASSWORD_VARIABLE} or --admin-password-file"
    return replace(database, user=user, passwords=(password,), login_set_in=set_in)


@contextmanager
def open_system(admin: Database, on_wait: Callable[[], None]) -> Iterator[Connection]:
    """Open the `_system` database, once the server has started."""
    with connect(replace(admin, name="_system"), ADMINISTRATION) as system:
        began, has_told = time.monotonic(), False
        while True:
            try:
                system.db.version()
                break
            except UnreachableError as error:
                limit = _REFUSAL_SECONDS if isinstance(error, NoConnectionError) else _START_SECONDS
                if isinstance(error, SilentError) or time.monotonic() - began > limit:
                    raise
            if not has_told:
                on_wait()
                has_told = True
            time.sleep(0.5)
        yield system


class Provision(Result):
    """What was done to a database and its logins."""

    address: str
    database: str
    changed: bool
    user: str | None
    # The settings file that the user's login was written to.
    config: str | None


def _done(
    target: Database, changed: bool, user: str | None = None, config: str | None = None
) -> Provision:
    return Provision(target.address, target.name, changed, user, config)


def init(
    system: Connection, target: Database, layout: Layout, settings: Settings | None
) -> Provision:
    """Set up the database.

    With `settings` this machine gets a login too, unless it is in another fleet.
    """
    changed = users.create_database(system, target.name)
    with connect(replace(system.database, name=target.name), ADMINISTRATION) as connection:
        changed |= _set_up(connection, layout)
    for user in users.agents(system, target.name):
        changed |= users.grant(system, target.name, user)
    if not settings:
        return _done(target, changed)
    if not (own := own_login(settings)):
        host = re.sub(r"[^A-Za-z0-9]+", "-", this_machine(settings.dirs).host).strip("-")
        # Host names repeat, and a namesake's password must not be reset.
        user = f"{host[:40] or 'machine'}-{secrets.token_hex(3)}"
        return add_user(system, target, user, None, settings.dirs.config_file)
    if (own.address, own.name) != (target.address, target.name):
        return _done(target, changed)
    password = next((p for p in own.passwords if users.is_password(system, own.user, p)), None)
    added = add_user(system, target, own.user, password or own.passwords[0], None)
    return _done(target, changed or added.changed, own.user)


def init_with_own_login(settings: Settings, target: Database, layout: Layout) -> Provision | None:
    """Set up the database with this machine's own login, or return None if that does not administer
    it.
    """
    own = own_login(settings)
    if not own or own.address != target.address:
        return None
    try:
        with connect(replace(own, name=target.name), ADMINISTRATION) as connection:
            return _done(target, _set_up(connection, layout), own.user)
    except ServerError as error:
        if error.status == 403 or error.number == failures.NO_DATABASE:
            return None
        raise


def _set_up(connection: Connection, layout: Layout) -> bool:
    return schema.migrate(connection, layout) | upgrade_abandoned(ArangoStore(connection))


def own_login(settings: Settings) -> Database | None:
    try:
        return settings.database()
    except ConfigError:
        # What else is wrong with the section was raised when the target was read from it.
        return None


def add_user(
    system: Connection, target: Database, user: str, password: str | None, config: Path | None
) -> Provision:
    """Create a login. Without a password, one is made up if there is a file to write it to."""
    check_name(user)
    is_new = not users.exists(system, user)
    if not password and is_new and not config:
        raise UsageError(f"`{user}` is new and needs a password. Give --output or --password-file.")
    if not password and not is_new and config:
        raise UsageError(
            f"There is a user `{user}` already, and a new password would lock its machine out."
            f" Choose another name, or first run `khipumaq fleet remove-user {user}`."
        )
    with connect(replace(system.database, name=target.name), ADMINISTRATION) as connection:
        schema.require(connection)
    if not config:
        return _done(target, users.add_agent(system, target.name, user, password), user)
    # Letters and digits survive every shell, config file and tool.
    password = password or secrets.token_hex(20)
    # First, so that a password that was made up cannot be lost.
    write_database(config, replace(target, user=user, passwords=(password,)))
    users.add_agent(system, target.name, user, password)
    return _done(target, True, user, str(config))


def remove_user(system: Connection, target: Database, user: str) -> Provision:
    check_name(user)
    return _done(target, users.remove_agent(system, target.name, user), user)


def check_name(user: str) -> None:
    if not USER_NAME.fullmatch(user):
        raise UsageError("A user's name is made of letters, digits and `_ . @ -`. Choose another.")


class Retired(Result):
    name: str
    id: str
    retired: bool
    changed: bool


class ChoreReported(Result):
    name: str
    changed: bool


def retire(database: Database, name: str, retired: bool) -> Retired:
    """Stop expecting a machine. Its records stay, and its next push makes it active again."""
    with open_fleet(database, ADMINISTRATION) as fleet:
        machine = _named(machine_views(fleet.heartbeats(), "", times.now()), name)
        fleet.change_heartbeat(
            machine.id, lambda stored: stored and structs.replace(stored, retired=retired)
        )
    return Retired(machine.name, machine.id, retired, retired != (machine.state == "retired"))


def _named(machines: list[MachineView], name: str) -> MachineView:
    wanted = name.strip().casefold()
    found = [m for m in machines if wanted in (m.name.casefold(), m.host.casefold())]
    found = found or [m for m in machines if wanted and m.id.startswith(wanted)]
    if len(found) == 1:
        return found[0]
    names = ", ".join(machine.name for machine in found or machines) or "none yet"
    problem = "names more than one machine" if found else "is no machine of this fleet"
    raise NotFoundError(f"`{one_line(name, 80)}` {problem}. Give one of: {names}.")


def report_chore(
    settings: Settings, database: Database, name: str, failed: bool, detail: str, due: str
) -> ChoreReported:
    _check_name(name)
    if not (span := times.read_span(due)):
        raise UsageError("--due must be a length of time such as 36h or 9d.")
    # A failure's text often quotes a URL with its password.
    detail = one_line(Redactor(settings).text(encodable(detail)), _MAX_DETAIL)
    with open_fleet(database, ADMINISTRATION) as fleet:
        now = fleet.now()

        def renewed(stored: Chore | None) -> Chore:
            success = (stored.last_success if stored else "") if failed else now
            return Chore(name, now, failed, detail, span // timedelta(hours=1), success)

        fleet.change_chore(name, renewed)
    return ChoreReported(name, changed=True)


def remove_chore(database: Database, name: str) -> ChoreReported:
    _check_name(name)
    with open_fleet(database, ADMINISTRATION) as fleet:
        return ChoreReported(name, fleet.remove_chore(name))


def _check_name(name: str) -> None:
    if not _CHORE_NAME.fullmatch(name):
        raise UsageError("A chore's name is made of small letters, digits and `-`, such as backup.")
