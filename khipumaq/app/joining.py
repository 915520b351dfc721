"""The command that makes this machine part of a fleet."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from khipumaq.app.context import Context
from khipumaq.app.ingesting import Ingested, sweep
from khipumaq.config import ini
from khipumaq.config.joining import VARIABLE, text_in_variable
from khipumaq.errors import UsageError
from khipumaq.fleet.joining import take_login
from khipumaq.install.commands import install
from khipumaq.install.plan import WiringReport
from khipumaq.results import Result
from khipumaq.system import installed
from khipumaq.system.containers import LOGIN_VARIABLE


class Joined(Result):
    address: str
    database: str
    user: str
    person: str
    wiring: WiringReport
    swept: Ingested

    @property
    def failures(self) -> list[str]:
        unsent = (notice.text for notice in self.swept.notices if notice.code == "upload-failed")
        return [*self.wiring.failures, *unsent]


def join(context: Context, file: BinaryIO | None) -> Joined:
    """Take the login from the file, or else from the variable. Then wire the machine and sweep."""
    if file:
        source = Path(getattr(file, "name", "<stdin>"))
        text = ini.decoded(source, file.read(ini.MAX_BYTES + 1))
    elif not (text := text_in_variable(context.environ)):
        raise UsageError(f"Give the file that `fleet add-user` wrote, or set {LOGIN_VARIABLE}.")
    database, person = take_login(context.dirs, source if file else VARIABLE, text)
    environ = {name: value for name, value in context.environ.items() if name != LOGIN_VARIABLE}
    joined, skipped = replace(context, environ=environ), installed.load(context.dirs).skipped
    wiring = install(joined.settings, None, skipped, dry_run=False, then_sweep=False)
    # Anew, since a container that now has a timer is not ephemeral.
    swept = sweep(replace(joined))
    return Joined(database.address, database.name, database.user, person, wiring, swept)
