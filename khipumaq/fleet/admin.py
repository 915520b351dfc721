"""The administrator's work: reaching the server, retiring machines, and chores."""

import re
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
    read_address,
    read_database,
)
from khipumaq.errors import FleetError, NotFoundError, SilentError, UnreachableError, UsageError
from khipumaq.fleet.status import MachineView, machine_views
from khipumaq.redaction import Redactor
from khipumaq.results import Result
from khipumaq.store.arango import Connection, Fleet, PersonsFleet, connect
from khipumaq.store.arango.documents import HEARTBEAT
from khipumaq.store.arango.failures import NoConnectionError, ServerError
from khipumaq.store.fleet import open_whole_fleet
from khipumaq.store.local import Chore, Heartbeat
from khipumaq.store.timeouts import ADMINISTRATION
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
        found = read_database(_COMPOSED | written, settings.dirs, settings.login_source)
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


class Retired(Result):
    name: str
    id: str
    retired: bool
    changed: bool


class ChoreReported(Result):
    name: str
    changed: bool


def retire(fleet: Fleet, name: str, retired: bool) -> Retired | MachineView:
    """Stop expecting a machine. Its records stay, and its next push makes it active again.

    Returns the machine instead if it is not this login's to retire.
    """
    machine = _named(machine_views(fleet.heartbeats(), "", times.now()), name)
    stores = [fleet.shared] if isinstance(fleet, PersonsFleet) else fleet.stores

    def changed(beat: Heartbeat | None) -> Heartbeat | None:
        return beat and structs.replace(beat, retired=retired, dismissed=retired and beat.dismissed)

    beats = fleet.heartbeats()
    named = next(beat for beat in beats if beat.store_id.startswith(machine.id))
    runs = [beat.store_id for beat in beats if beat.shown_as == named.shown_as]
    changes = [store.update(HEARTBEAT, run, changed) for store in stores for run in runs]
    is_news = retired != (machine.state == "retired")
    return Retired(machine.name, machine.id, retired, is_news) if any(changes) else machine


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
    with _reporting(database) as fleet:
        now = fleet.now()

        def renewed(stored: Chore | None) -> Chore:
            success = (stored.last_success if stored else "") if failed else now
            return Chore(name, now, failed, detail, span // timedelta(hours=1), success)

        fleet.change_chore(name, renewed)
    return ChoreReported(name, changed=True)


def remove_chore(database: Database, name: str) -> ChoreReported:
    _check_name(name)
    with _reporting(database) as fleet:
        return ChoreReported(name, fleet.remove_chore(name))


@contextmanager
def _reporting(database: Database) -> Iterator[Fleet]:
    with open_whole_fleet(database, ADMINISTRATION) as fleet:
        try:
            yield fleet
        except ServerError as error:
            login = fleet.directory.login(database.user)
            if error.status != 403 or not (login and login.person):
                raise
            raise FleetError(
                f"`{database.user}` is a person's login, and only the backup's may report. Have the"
                " administrator make one with `khipumaq fleet add-user NAME --backup`."
            ) from None


def _check_name(name: str) -> None:
    if not _CHORE_NAME.fullmatch(name):
        raise UsageError("A chore's name is made of small letters, digits and `-`, such as backup.")
