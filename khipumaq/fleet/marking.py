"""Telling the fleet that a machine is gone for good, or how a chore went."""

from datetime import timedelta

from msgspec import structs

from khipumaq import times
from khipumaq.config import Database, Settings
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.fleet.admin import open_database
from khipumaq.model import Answer
from khipumaq.patterns import regex
from khipumaq.redaction import Redactor
from khipumaq.search.machines import machine_views
from khipumaq.store.arango import ArangoStore, health
from khipumaq.store.heartbeat import Chore
from khipumaq.text import encodable, one_line

_CHORE_NAME = regex(r"[a-z][a-z0-9-]{0,39}")
_MAX_DETAIL = 400


def retire(database: Database, name: str, retired: bool) -> Answer:
    """Its records stay. Its next push, if there is one, makes it active again."""
    with open_database(database) as connection:
        machine = _named(machine_views(health.heartbeats(connection), "", times.now()), name)
        health.change_heartbeat(
            ArangoStore(connection),
            machine["id"],
            lambda stored: stored and structs.replace(stored, retired=retired),
        )
    changed = retired != (machine["state"] == "retired")
    return {"name": machine["name"], "id": machine["id"], "retired": retired, "changed": changed}


def _named(machines: list[Answer], name: str) -> Answer:
    wanted = name.strip().casefold()
    found = [m for m in machines if wanted in (m["name"].casefold(), m["host"].casefold())]
    found = found or [m for m in machines if wanted and m["id"].startswith(wanted)]
    if len(found) == 1:
        return found[0]
    names = ", ".join(machine["name"] for machine in found or machines) or "none yet"
    problem = "names more than one machine" if found else "is no machine of this fleet"
    raise NotFoundError(f"`{one_line(name, 80)}` {problem}. Give one of: {names}.")


def report_chore(
    settings: Settings, database: Database, name: str, failed: bool, detail: str, due: str
) -> None:
    _check_name(name)
    if not (span := times.read_span(due)):
        raise UsageError("--due must be a length of time such as 36h or 9d.")
    # A failure's text often quotes a URL with its password.
    detail = one_line(Redactor(settings).text(encodable(detail)), _MAX_DETAIL)
    with open_database(database) as connection:
        now = health.now(connection)

        def renewed(stored: Chore | None) -> Chore:
            success = (stored.last_success if stored else "") if failed else now
            return Chore(name, now, failed, detail, span // timedelta(hours=1), success)

        health.change_chore(ArangoStore(connection), name, renewed)


def remove_chore(database: Database, name: str) -> bool:
    _check_name(name)
    with open_database(database) as connection:
        return health.remove_chore(connection, name)


def _check_name(name: str) -> None:
    if not _CHORE_NAME.fullmatch(name):
        raise UsageError("A chore's name is made of small letters, digits and `-`, such as backup.")
