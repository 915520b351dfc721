"""Gives the records of schema 1 to their people. It can be killed and repeated.

All of them first go into a collection that no login can read, and from there to whoever the
administrator has named. What nobody is given stays there, and can be given later.
"""

from collections.abc import Sequence
from functools import partial

from msgspec import structs

from khipumaq.fleet.assigning import Homes, Plan, plan_for
from khipumaq.fleet.moving import copy_chains, copy_sessions
from khipumaq.model import NOTE, Batch, Origin
from khipumaq.progress import Progress
from khipumaq.store.arango import ArangoStore, Connection, first_schema, grants, schema, users
from khipumaq.store.arango.documents import HEARTBEAT, REPLACEMENT, TOMBSTONE, Replacement
from khipumaq.store.arango.first_schema import Trace
from khipumaq.store.arango.schema import Builder, Layout
from khipumaq.store.arango.spaces import UNASSIGNED, Directory, Given, Migration, Person
from khipumaq.store.arango.workspace import Workspace
from khipumaq.store.local import Heartbeat, Token
from khipumaq.store.protocol import EVERYTHING

_REPLACEMENTS_PER_PAGE = 500


def is_due(connection: Connection) -> bool:
    """Whether there are records of schema 1 that the administrator has not been asked about.

    An old backup may also have been restored beside the new collections.
    """
    is_agreed = schema.read_directory(connection).migration is not None
    return not is_agreed and bool(first_schema.collections_left(connection))


def plan(system: Connection, connection: Connection, assignments: Sequence[str]) -> Plan:
    """List the accounts and logins that are nobody's yet, with whose they would be."""
    agents = users.agents(system, connection.database.name)
    logins = [agent.user for agent in agents if not (agent.person or agent.is_backup)]
    return plan_for(list(first_schema.traces(connection)), logins, assignments, is_due(connection))


def agreed(plan: Plan) -> Migration:
    accounts = (Given(a.host, a.machine_id, a.home, a.person or "") for a in plan.accounts)
    return Migration(tuple(accounts), {e.user: e.person for e in plan.logins if e.person})


def carry_out(
    system: Connection,
    connection: Connection,
    layout: Layout,
    migration: Migration,
    progress: Progress,
) -> None:
    directory, builder = schema.read_directory(connection), Builder(connection, layout)
    builder.common()
    if is_upgrade := bool(first_schema.collections_left(connection) or directory.migration):
        # From here on machines of either version keep their outbox, and a repeat asks nothing.
        directory = structs.replace(directory, version=schema.VERSION, migration=migration)
        schema.write_directory(connection, directory)
    builder.space(UNASSIGNED)
    people = _people(system, connection, directory, migration)
    for agent in users.agents(system, connection.database.name):
        if (name := migration.logins.get(agent.user)) and not agent.person:
            users.record(system, structs.replace(agent, person=people[name]))
    grants.arrange(system, connection, layout, people.values())
    if is_upgrade:
        progress.stage("Moving")
        first_schema.convert(connection)
    progress.stage("Assigning")
    _Giving(connection, migration, people).run(progress)
    done = structs.replace(schema.read_directory(connection), migration=None)
    schema.write_directory(connection, done)


def _people(
    system: Connection, connection: Connection, directory: Directory, migration: Migration
) -> dict[str, Person]:
    """Return the people by the names that the migration has for them. Some are new."""
    agents = users.agents(system, connection.database.name)
    directory = grants.with_people(directory, (agent.person for agent in agents if agent.person))
    people = {}
    for name in filter(None, [*(a.person for a in migration.accounts), *migration.logins.values()]):
        people[name] = directory.named(name) or directory.new_person(name)
        directory = grants.with_people(directory, [people[name]])
    return people


class _Giving:
    def __init__(
        self, connection: Connection, migration: Migration, people: dict[str, Person]
    ) -> None:
        self._connection, self._source = connection, ArangoStore(connection, UNASSIGNED)
        self._owners = {
            (each.host, each.machine_id, each.home): people.get(each.person)
            for each in migration.accounts
        }
        self._homes = Homes(self._owners)
        self._stores = {person: ArangoStore(connection, person.own) for person in people.values()}

    def run(self, progress: Progress) -> None:
        """Copy everything first, and only then remove it, since sessions share episodes."""
        source, chains = self._source, self._source.chains()
        found = [(t.session_id, self._owner_of(t)) for t in first_schema.traces(self._connection)]
        found += ((i, self._owner_of(chain.origin)) for chain in chains for i in chain.session_ids)
        owners: dict[str, set[Person | None]] = {}
        for session_id, person in (each for each in found if each[0]):
            owners.setdefault(session_id, set()).add(person)
        notes = source.all_cards(NOTE, EVERYTHING)
        loose = [chain for chain in chains if not chain.session_ids]
        progress.start(len(self._stores))
        for person, store in self._stores.items():
            is_theirs = partial(self._is_of, person)
            store.add(TOMBSTONE, source.readable(TOMBSTONE))
            copy_sessions(
                source, store, sorted(i for i in owners if person in owners[i]), is_theirs
            )
            copy_chains(source, store, [chain for chain in loose if is_theirs(chain.origin)])
            store.put(Batch(cards=[note for note in notes if is_theirs(note.origin)]))
            progress.advance(1)
        self._move_replacements()
        self._move_heartbeats()
        source.withdraw(sorted(i for i in owners if None not in owners[i]))
        for session_id in sorted(i for i in owners if None in owners[i] and owners[i] - {None}):
            source.change(partial(self._withdraw_given, session_id))
        source.withdraw_records(
            Batch(
                cards=[note for note in notes if self._owner_of(note.origin)],
                chains=[chain for chain in loose if self._owner_of(chain.origin)],
            )
        )
        source.remove_unused_origins()
        for store in self._stores.values():
            store.settle()

    def _withdraw_given(self, session_id: str, space: Workspace) -> None:
        """Take out of a session that several accounts have the part that someone was given."""
        found = space.records_of([session_id])
        origins = [*(e.origin for e in found.episodes), *(chain.origin for chain in found.chains)]
        space.withdraw(session_id, {o.fingerprint() for o in origins if self._owner_of(o)})

    def _move_replacements(self) -> None:
        """Move each old key to whoever has the episode that it leads to."""
        start, connection = f"{REPLACEMENT.name}-", self._connection
        moved: list[Replacement] = []
        for page in first_schema.pages(
            connection, UNASSIGNED.collection, start, _REPLACEMENTS_PER_PAGE
        ):
            found = [d["record"] for d in page if d.get("type") == REPLACEMENT.name]
            if not (steps := connection.read(found, list[Replacement])):
                break
            leads = self._source.get([step.new for step in steps])
            for person, store in self._stores.items():
                theirs = [
                    s for s in steps if s.new in leads and self._is_of(person, leads[s.new].origin)
                ]
                store.add(REPLACEMENT, theirs)
                moved += theirs
        self._source.discard(REPLACEMENT, *(step.old for step in moved))

    def _move_heartbeats(self) -> None:
        """Move those whose person is beyond doubt. Each other machine registers anew."""
        for beat in self._source.readable(HEARTBEAT):
            if person := self._owner_of_machine(beat):
                voided = structs.replace(beat, token=Token(), problem="", problem_ts="")
                ArangoStore(self._connection, person.shared).add(HEARTBEAT, [voided])
                self._source.discard(HEARTBEAT, beat.store_id)

    def _owner_of_machine(self, beat: Heartbeat) -> Person | None:
        people = {
            p for place, p in self._owners.items() if place[:2] == (beat.host, beat.machine_id)
        }
        named = {person for person in people if person and person.name == beat.person}
        return next(iter(named or people)) if len(named or people) == 1 else None

    def _owner_of(self, origin: Origin | Trace) -> Person | None:
        place = self._homes.place(origin.host, origin.machine_id, origin.source_file, origin.cwd)
        return self._owners.get(place)

    def _is_of(self, person: Person, origin: Origin) -> bool:
        return self._owner_of(origin) == person
