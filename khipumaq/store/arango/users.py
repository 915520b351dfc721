"""Databases and the machines' users. All of this takes an administrator's login to `_system`."""

from dataclasses import replace

from khipumaq.errors import FleetError
from khipumaq.store.arango import failures, schema
from khipumaq.store.arango.connection import Connection, connect

# In a user's `extra`: the databases that khipumaq made it for. Grants vanish with a dropped
# database or collection, so they cannot tell which users are to have them again.
_OURS = "khipumaq"


def create_database(system: Connection, name: str) -> bool:
    return not system.db.has_database(name) and bool(system.db.create_database(name))


def agents(system: Connection, database: str) -> list[str]:
    return [user for user, databases in _users(system).items() if database in databases]


def exists(system: Connection, user: str) -> bool:
    return user in _users(system)


def add_agent(system: Connection, database: str, user: str, password: str | None) -> bool:
    """Let the user write records but not change the schema. Says whether anything changed.

    A user that khipumaq did not make keeps its password, and any higher rights that it has.
    """
    databases = _users(system).get(user)
    if databases is None:
        system.db.create_user(user, password, active=True, extra={_OURS: [database]})
        grant(system, database, user)
        return True
    is_changed = password is not None and not is_password(system, user, password)
    if is_changed and not databases:
        raise FleetError(
            f"{failures.named(system.database)} has a user `{user}` with another password, which"
            " khipumaq did not make and will not change. Give that password, or another name."
        )
    if is_changed:
        system.db.update_user(user, password=password)
    if databases and database not in databases:
        system.db.update_user(user, extra={_OURS: [*databases, database]})
    return grant(system, database, user) or is_changed


def grant(system: Connection, database: str, user: str) -> bool:
    db, is_changed = system.db, False
    if db.permission(user, database) not in ("ro", "rw"):
        is_changed = db.update_permission(user, "ro", database)
    # By name and not by wildcard, so that a collection is closed to machines unless it is listed.
    for collection in schema.INDEXES:
        if db.permission(user, database, collection) != "rw":
            is_changed = db.update_permission(user, "rw", database, collection)
    return bool(is_changed)


def remove_agent(system: Connection, database: str, user: str) -> bool:
    databases = _users(system).get(user)
    if databases is None:
        return False
    if database not in databases:
        raise FleetError(
            f"khipumaq did not make the user `{user}` for the database `{database}`, and will not"
            " remove it. Remove it with ArangoDB's own tools."
        )
    if others := [name for name in databases if name != database]:
        system.db.update_permission(user, "none", database)
        system.db.update_user(user, extra={_OURS: others})
    else:
        system.db.delete_user(user)
    return True


def _users(system: Connection) -> dict[str, list[str]]:
    return {user["username"]: (user["extra"] or {}).get(_OURS, []) for user in system.db.users()}


def is_password(system: Connection, user: str, password: str) -> bool:
    login = replace(system.database, user=user, passwords=(password,))
    with connect(login, system.patience) as connection:
        return connection.transport.is_password_right()
