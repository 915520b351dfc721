"""Databases, and the server's users that are machines' logins. It all takes the administrator."""

from dataclasses import replace

from khipumaq.errors import FleetError
from khipumaq.model import Record
from khipumaq.store.arango import failures, schema
from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.connection import Connection, connect
from khipumaq.store.arango.documents import digest
from khipumaq.store.arango.spaces import Person

# Grants vanish with a dropped database or collection, so they cannot tell whose are to be renewed.
# Nor can a user's `extra`, which the user may change.
_AGENTS = "kq_agents"


class Agent(Record, frozen=True):
    """A user that is a login to a database. It is kept in `_system`, and outlives a restore."""

    user: str
    database: str
    # The backup's login has none, nor has one that an upgrade gave to nobody.
    person: Person | None = None
    is_backup: bool = False
    # khipumaq did not make the user, so it leaves its password alone and never removes it.
    is_foreign: bool = False


def create_database(system: Connection, name: str) -> bool:
    return not system.db.has_database(name) and bool(system.db.create_database(name))


def names(system: Connection) -> set[str]:
    return {user["username"] for user in system.db.users()}


def agents(system: Connection, database: str) -> list[Agent]:
    existing = names(system)
    found = (a for a in _agents(system) if a.database == database and a.user in existing)
    return sorted(found, key=lambda agent: agent.user)


def add_agent(system: Connection, agent: Agent, password: str | None) -> bool:
    """Make the user or set its password, and record it. Returns whether the password is new.

    It gets no rights here.
    """
    user = agent.user
    is_new = user not in names(system)
    is_ours = is_new or any(each.user == user and not each.is_foreign for each in _agents(system))
    is_changed = is_new or (password is not None and not is_password(system, user, password))
    if is_changed and not is_ours:
        raise FleetError(
            f"{failures.named(system.database)} has a user `{user}` with another password, which"
            " khipumaq did not make and will not change. Give that password, or another name."
        )
    record(system, Agent(user, agent.database, agent.person, agent.is_backup, not is_ours))
    if is_new:
        system.db.create_user(user, password, active=True, extra={"khipumaq": [agent.database]})
    elif is_changed:
        system.db.update_user(user, password=password)
    return is_changed


def remove_agent(system: Connection, database: str, user: str) -> bool:
    if user not in names(system):
        return False
    own = [agent for agent in _agents(system) if agent.user == user and not agent.is_foreign]
    if not any(agent.database == database for agent in own):
        raise FleetError(
            f"khipumaq did not make the user `{user}` for the database `{database}`, and will not"
            " remove it. Remove it with ArangoDB's own tools."
        )
    if own[1:]:
        system.db.update_permission(user, "none", database)
    else:
        system.db.delete_user(user)
    system.db.collection(_AGENTS).delete(_key(Agent(user, database)))
    return True


def record(system: Connection, agent: Agent) -> None:
    if not system.db.has_collection(_AGENTS):
        with schema.unless_another_was_first():
            system.db.create_collection(_AGENTS)
    document = {"_key": _key(agent), "record": agent}
    system.db.collection(_AGENTS).insert(document, overwrite_mode="replace", sync=True)


def is_password(system: Connection, user: str, password: str) -> bool:
    login = replace(system.database, user=user, passwords=(password,))
    with connect(login, system.timeouts) as connection:
        return connection.transport.is_password_right()


def _key(agent: Agent) -> str:
    return digest(Agent(agent.user, agent.database))


def _agents(system: Connection) -> list[Agent]:
    if not system.db.has_collection(_AGENTS):
        return []
    return system.rows(Aql("FOR d IN @@agents RETURN d.record", {"@agents": _AGENTS}), Agent)
