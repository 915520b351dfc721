"""Databases and the machines' users. All of this takes an administrator's login to `_system`."""

from dataclasses import replace

from khipumaq.errors import FleetError
from khipumaq.model import Record
from khipumaq.store.arango import failures, queries, schema
from khipumaq.store.arango.connection import Connection, connect
from khipumaq.store.arango.documents import digest

# Grants vanish with a dropped database or collection, so they cannot tell whose are to be renewed.
# Nor can a user's `extra`, which the user may change.
_AGENTS = "kq_agents"


class _Agent(Record, frozen=True):
    """A user that khipumaq made for a database."""

    user: str
    database: str


def create_database(system: Connection, name: str) -> bool:
    return not system.db.has_database(name) and bool(system.db.create_database(name))


def agents(system: Connection, database: str) -> list[str]:
    existing = {user["username"] for user in system.db.users()}
    return sorted(a.user for a in _agents(system) if a.database == database and a.user in existing)


def exists(system: Connection, user: str) -> bool:
    return bool(system.db.has_user(user))


def add_agent(system: Connection, database: str, user: str, password: str | None) -> bool:
    """Let the user write records but not change the schema. Says whether anything changed.

    A user that khipumaq did not make keeps its password and any higher rights, except that only
    an administrator may give orders.
    """
    is_new = not exists(system, user)
    is_ours = is_new or any(agent.user == user for agent in _agents(system))
    is_changed = is_new or (password is not None and not is_password(system, user, password))
    if is_changed and not is_ours:
        raise FleetError(
            f"{failures.named(system.database)} has a user `{user}` with another password, which"
            " khipumaq did not make and will not change. Give that password, or another name."
        )
    if is_ours:
        _record(system, _Agent(user, database))
    if is_new:
        system.db.create_user(user, password, active=True, extra={"khipumaq": [database]})
    elif is_changed:
        system.db.update_user(user, password=password)
    return grant(system, database, user) or is_changed


def grant(system: Connection, database: str, user: str) -> bool:
    db, is_changed = system.db, False
    if db.permission(user, database) not in ("ro", "rw"):
        is_changed = db.update_permission(user, "ro", database)
    # By name and not by wildcard, so that a collection is closed to machines unless it is listed.
    for collection in schema.INDEXES:
        if db.permission(user, database, collection) != "rw":
            is_changed = db.update_permission(user, "rw", database, collection)
    # A collection's own grant overrides the database's, which khipumaq 0.1's user has as `rw`.
    may_order = db.permission(user, database, schema.ORDERS) == "rw"
    if may_order and db.permission(user, "_system") != "rw":
        is_changed = db.update_permission(user, "ro", database, schema.ORDERS)
    return bool(is_changed)


def remove_agent(system: Connection, database: str, user: str) -> bool:
    if not exists(system, user):
        return False
    agent, known = _Agent(user, database), _agents(system)
    if agent not in known:
        raise FleetError(
            f"khipumaq did not make the user `{user}` for the database `{database}`, and will not"
            " remove it. Remove it with ArangoDB's own tools."
        )
    if any(other.user == user and other != agent for other in known):
        system.db.update_permission(user, "none", database)
    else:
        system.db.delete_user(user)
    system.db.collection(_AGENTS).delete(digest(agent))
    return True


def _agents(system: Connection) -> list[_Agent]:
    if not system.db.has_collection(_AGENTS):
        return []
    return system.rows(queries.records(_AGENTS), _Agent)


def _record(system: Connection, agent: _Agent) -> None:
    if not system.db.has_collection(_AGENTS):
        with schema.unless_another_was_first():
            system.db.create_collection(_AGENTS)
    document = {"_key": digest(agent), "record": agent}
    system.db.collection(_AGENTS).insert(document, overwrite_mode="ignore", sync=True)


def is_password(system: Connection, user: str, password: str) -> bool:
    login = replace(system.database, user=user, passwords=(password,))
    with connect(login, system.timeouts) as connection:
        return connection.transport.is_password_right()
