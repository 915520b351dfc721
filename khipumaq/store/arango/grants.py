"""The rights that keep people apart, and bringing a database in line with its logins.

A user who may enter a database can read each of its collections, unless that one is closed to it
by name. So a collection is closed to all others before anything is put into it, and a user is let
in only after all has been closed to it.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec import structs

from khipumaq import times
from khipumaq.store.arango import legacy, queries, schema, users
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.schema import Builder, Layout
from khipumaq.store.arango.spaces import (
    CHORES,
    ORDERS,
    SCHEMA,
    SHARED_PREFIX,
    VALUES,
    Directory,
    Login,
    Person,
)
from khipumaq.store.arango.users import Agent

_LEVELS = ("none", "ro", "rw")


class _Grant(NamedTuple):
    user: str
    level: str
    # None stands for the database itself.
    collection: str | None = None


def arrange(
    system: Connection,
    connection: Connection,
    layout: Layout,
    people: Iterable[Person] = (),
    only: Collection[str] | None = None,
    new_passwords: Collection[str] = (),
) -> bool:
    """Give the logins' people and these their collections, and every user its rights.

    With `only`, no more is looked at than those users need. Returns whether anything changed.
    """
    agents = users.agents(system, connection.database.name)
    old, builder = schema.read_directory(connection), Builder(connection, layout)
    directory = with_people(old, [*people, *(agent.person for agent in agents if agent.person)])
    if only is None:
        builder.common()
    for person in directory.people:
        has_both = {person.own.collection, person.shared.collection} <= builder.collections
        if only is None or person not in old.people or not has_both:
            builder.person(person)
    now = times.read_time(connection.one(queries.NOW, float) / 1000)
    directory = _with_logins(directory, agents, dict.fromkeys(new_passwords, now))
    # A new collection concerns every user, and so does who reports on chores. The directory is
    # written last, so a person who is not in it may have been cut off half-way.
    is_news = builder.changed or directory.people != old.people
    is_news |= any(agent.is_backup for agent in agents if agent.user in (only or ()))
    chosen = users.names(system) & set(only) if only is not None and not is_news else None
    rights = _Rights(system, connection.database.name, directory, agents, builder.collections)
    due = [
        g
        for user in sorted(users.names(system) if chosen is None else chosen)
        for g in rights.due(user)
    ]
    for grant in sorted(due, key=lambda each: (each.collection is None, each.level == "rw")):
        system.db.update_permission(grant.user, grant.level, rights.database, grant.collection)
    if directory != old:
        schema.write_directory(connection, directory)
    return builder.changed or bool(due) or directory != old


def with_people(directory: Directory, people: Iterable[Person]) -> Directory:
    """Add people, or give them the names that they have now. One whose name it has stays as is."""
    for person in people:
        if not directory.named(person.name):
            known = {each.id: each for each in directory.people} | {person.id: person}
            directory = structs.replace(directory, people=tuple(known.values()))
    return structs.replace(directory, version=schema.VERSION)


def _with_logins(directory: Directory, agents: list[Agent], since: dict[str, str]) -> Directory:
    """List the logins. One that is gone stays as nobody's, so that its machine shows as refused."""
    since = {login.user: login.since for login in directory.logins} | since
    owners = {a.user: directory.named(a.person.name) for a in agents if a.person}
    backups = {agent.user for agent in agents if agent.is_backup}
    logins = (
        Login(
            user,
            owner.id if (owner := owners.get(user)) else "",
            since.get(user, ""),
            user in backups,
        )
        for user in sorted({*since, *(agent.user for agent in agents)})
    )
    return structs.replace(directory, logins=tuple(logins))


class _Rights:
    def __init__(
        self,
        system: Connection,
        database: str,
        directory: Directory,
        agents: list[Agent],
        collections: set[str],
    ) -> None:
        self._db, self.database, self._directory = system.db, database, directory
        self._agents = {agent.user: agent for agent in agents}
        self._is_team = len(directory.people) > 1
        # khipumaq 0.1 kept everyone's sessions together.
        old = {legacy.EPISODES, legacy.RAW} if self._is_team else set()
        self._collections = sorted(c for c in collections if c.startswith("kq_") or c in old)

    def due(self, user: str) -> Iterator[_Grant]:
        """Yield the grants that the user lacks. An administrator's cannot be narrowed."""
        agent, level = self._agents.get(user), self._db.permission(user, self.database)
        if (level == "none" and not agent) or self._db.permission(user, "_system") == "rw":
            return
        if (agent and level == "none") or (self._is_team and level == "rw"):
            yield _Grant(user, level := "ro")
        every = self._db.permissions(user)
        given = every.get(self.database, {}).get("collections", {})
        wide = (given.get("*"), every.get("*", {}).get("permission"), level)
        fallback = max((each for each in wide if each in _LEVELS), key=_LEVELS.index)
        for collection in self._collections:
            wanted, own = self._level(user, collection), given.get(collection)
            if wanted and wanted != (own if own in _LEVELS else fallback):
                yield _Grant(user, wanted, collection)

    def _level(self, user: str, collection: str) -> str:
        """Return the level that the user is to have, or "" to leave it as it is."""
        agent, person = self._agents.get(user), self._directory.person_of(user)
        if collection in (SCHEMA, ORDERS):
            # Whoever administers a lone person's database may go on setting it up.
            return "ro" if self._is_team or (agent and collection == ORDERS) else ""
        if collection == CHORES and agent and agent.is_backup:
            return "rw"
        if not person:
            return "none"
        is_own = collection in (person.own.collection, person.shared.collection, VALUES)
        has_backup = any(each.is_backup for each in self._agents.values())
        if is_own or (collection == CHORES and not (self._is_team or has_backup)):
            # A user that is no login keeps what it has, as long as there is only one person.
            return "rw" if agent else ""
        return "ro" if collection == CHORES or collection.startswith(SHARED_PREFIX) else "none"
