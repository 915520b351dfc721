"""Which database an administrator means, and their login to it."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from khipumaq.config import Database, Settings, ini
from khipumaq.config.database import DATABASE_NAME, read_address, read_database
from khipumaq.errors import AwayError, SilentError, UsageError
from khipumaq.store.arango import Connection, connect
from khipumaq.store.arango.failures import NoConnectionError
from khipumaq.store.timeouts import ADMINISTRATION

PASSWORD_VARIABLE = "ARANGO_ROOT_PASSWORD"

_COMPOSED = {"host": "127.0.0.1", "user_name": "unset", "user_password": "unset"}
# Docker takes connections while the server in it starts; nobody takes them if it does not run.
_START_SECONDS = 45
_REFUSAL_SECONDS = 3


@dataclass(frozen=True)
class Target:
    """As given on the command line. The settings file supplies the rest."""

    url: str | None = None
    database: str | None = None
    ca_file: Path | None = None

    def resolve(self, settings: Settings) -> Database:
        """Without settings, the server that docker-compose.yml starts on this machine."""
        written = {key: value for key, value in settings.database_section.items() if value}
        found = read_database(_COMPOSED | written, settings.places)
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
    """The root password where Docker Compose finds it: in the environment, or else in `.env`."""
    if password := settings.places.environ.get(PASSWORD_VARIABLE):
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
    """The `_system` database, once the server has started."""
    with connect(replace(admin, name="_system"), ADMINISTRATION) as system:
        began, has_told = time.monotonic(), False
        while True:
            try:
                system.db.version()
                break
            except AwayError as error:
                limit = _REFUSAL_SECONDS if isinstance(error, NoConnectionError) else _START_SECONDS
                if isinstance(error, SilentError) or time.monotonic() - began > limit:
                    raise
            if not has_told:
                on_wait()
                has_told = True
            time.sleep(0.5)
        yield system
