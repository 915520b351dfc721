"""Marking a machine as gone for good, so that its silence is no longer reported."""

from msgspec import structs

from khipumaq import times
from khipumaq.config import Database
from khipumaq.errors import NotFoundError
from khipumaq.fleet.admin import PATIENCE
from khipumaq.search.machines import machine_views
from khipumaq.search.views import Answer
from khipumaq.store.arango import ArangoStore, connect, health, schema
from khipumaq.text import one_line


def retire(database: Database, name: str, retired: bool) -> Answer:
    """Its records stay. Its next push, if there is one, makes it active again."""
    with connect(database, PATIENCE) as connection:
        schema.require(connection)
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
