"""Proves a live server: the store contract, then what khipumaq takes from ArangoDB's manual.

All of it happens in a database of its own, which is dropped at the end.
"""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import msgspec

from khipumaq.config import Database
from khipumaq.errors import FleetError, UnreachableError
from khipumaq.results import Result
from khipumaq.store import contract
from khipumaq.store.arango import (
    ArangoStore,
    Connection,
    PersonsFleet,
    connect,
    grants,
    opening,
    queries,
    schema,
    sending,
    users,
)
from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.catalogue import routine_queries
from khipumaq.store.arango.documents import EPISODE
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.schema import Layout
from khipumaq.store.arango.spaces import CHORES, ORDERS, SCHEMA, VALUES, Person, first_id
from khipumaq.store.arango.users import Agent
from khipumaq.store.contract import (
    HERE,
    UnmetError,
    archived,
    batch,
    clauses,
    day,
    episode,
    expect,
    matched,
    put,
)
from khipumaq.store.protocol import EVERYTHING, Filter, Match
from khipumaq.store.timeouts import ADMINISTRATION
from khipumaq.text import one_line

_RACERS = 8
_PLANNED_FOR = 20

# The programs read it themselves, which keeps it off their command lines.
_PASSWORD = "ARANGO_PASSWORD"
# As docker-compose.yml has it.
_INNER_ENDPOINT = "tcp://127.0.0.1:8530"
_RUN_SECONDS = 300
_INDEX_SECONDS = 10

Outcome = Literal["pass", "warn", "fail", "skip"]


class NotRunError(Exception):
    """A check cannot be run from here. The message says what it needs."""


class ScratchDatabase(NamedTuple):
    system: Connection
    # All of the database that is thrown away: its administrator, two people, and the backup.
    admin: Connection
    fleet: PersonsFleet
    colleague: PersonsFleet
    backup: Connection

    @property
    def store(self) -> ArangoStore:
        return self.fleet.own


def _no_query_scans(scratch: ScratchDatabase) -> None:
    # A plan for an empty collection says little.
    put(scratch.store, batch(*(episode(f"k{n}", session_id=f"s{n}") for n in range(_PLANNED_FOR))))
    for query in routine_queries(scratch.fleet.person):
        plan = scratch.admin.db.aql.explain(query.text, bind_vars=query.values)
        if "EnumerateCollectionNode" in msgspec.json.encode(plan).decode():
            raise UnmetError(f"no index serves {one_line(query.text, 300)}")


def _view_is_linked(scratch: ScratchDatabase) -> None:
    person = scratch.fleet.person
    expect([schema.is_linked(scratch.admin, s) for s in (person.own, person.shared)], [True, True])


def _own_records_are_private(scratch: ScratchDatabase) -> None:
    put(scratch.store, batch(episode("k", "walrus")))
    space = scratch.store.space
    for other in (scratch.colleague.connection, scratch.backup):
        _expect_refusal(other.db.collection(space.collection).count, "counted another's records")
        handle = f"{space.collection}/{EPISODE.key('k')}"
        for query in (
            Aql("FOR d IN @@source RETURN d", {"@source": space.collection}),
            Aql("FOR d IN @@source RETURN d", {"@source": space.view}),
            Aql('FOR at IN [@handle] RETURN DOCUMENT(CONCAT(at, "")).record', {"handle": handle}),
        ):
            _expect_refusal(partial(other.rows, query, object), f"let another run {query.text}")
    expect(scratch.colleague.reader().count(Match(clauses("walrus")), EVERYTHING), 0)


def _shared_records_are_only_read(scratch: ScratchDatabase) -> None:
    put(scratch.fleet.shared, batch(episode("k", "walrus")))
    reader, person = scratch.colleague.reader(), scratch.fleet.person
    expect([hit.key for hit in reader.match(Match(clauses("walrus")), EVERYTHING, 9, 9)], ["k"])
    expect([(s.origin.person, n) for s, n in reader.sessions(EVERYTHING, 9)], [(person.name, 1)])
    expect([m.key for m in reader.members("s")], list(scratch.colleague.reader().get(["k"])))
    for name in (person.own.collection, person.shared.collection):
        theirs = scratch.colleague.connection.db.collection(name)
        _expect_refusal(partial(theirs.insert, {}), "let another add a record")
        _expect_refusal(theirs.truncate, "let another remove records")


def _only_the_backup_reports(scratch: ScratchDatabase) -> None:
    chores = scratch.fleet.connection.db.collection(CHORES)
    _expect_refusal(partial(chores.insert, {}), "let a person's login report on a backup")
    scratch.backup.db.collection(CHORES).insert({})


def _stale_write_is_passed_over(scratch: ScratchDatabase) -> None:
    connection, collection = scratch.store.connection, scratch.store.space.collection
    documents = [
        {"_key": "k", "edition": edition, "by": by} for by, edition in enumerate((1, 1, 2))
    ]
    written = [
        sending.write(connection, collection, [each])[0].is_written for each in documents[:2]
    ]
    expect((written, next(sending.read(connection, collection, ["k"]))["by"]), ([True, False], 0))
    expect(sending.write(connection, collection, documents[2:])[0].is_written, True)


def _terms_are_only_parted(scratch: ScratchDatabase) -> None:
    terms = ["walrus", "¦", "Über", "数据", "42"]
    expect(scratch.admin.one(queries.tokens(" ".join(terms), schema.ANALYZER), list[str]), terms)


def _machine_can_search(scratch: ScratchDatabase) -> None:
    put(scratch.store, batch(episode("k", "walrus")))
    expect(matched(scratch.store, Match(clauses("walrus"))), ["k"])


def _machine_cannot_change_the_schema(scratch: ScratchDatabase) -> None:
    db = scratch.store.connection.db
    _expect_refusal(lambda: db.create_collection("intruder"), "created a collection")
    _expect_refusal(lambda: db.delete_collection(VALUES), "dropped a collection")
    _expect_refusal(lambda: db.collection(SCHEMA).insert({}), "wrote the schema's version")


def _machine_can_only_read_orders(scratch: ScratchDatabase) -> None:
    orders = scratch.store.connection.db.collection(ORDERS)
    _expect_refusal(lambda: orders.insert({}), "wrote an order to forget")
    expect(scratch.fleet.orders(), [])


def _one_racer_wins(scratch: ScratchDatabase) -> None:
    working = scratch.store.connection

    def claim(old: str | None, name: str) -> bool:
        with connect(working.database, working.timeouts) as connection:
            return ArangoStore(connection, scratch.store.space).swap("claim", old, name)

    with ThreadPoolExecutor(_RACERS) as pool:
        for heat in ("first", "second"):
            olds = [scratch.store.value("claim")] * _RACERS
            expect(sum(pool.map(claim, olds, [f"{heat} {n}" for n in range(_RACERS)])), 1)


def _bad_key_fails_alone(scratch: ScratchDatabase) -> None:
    documents = [{"_key": key} for key in ("first", "bad key/", "third")]
    results = sending.write(scratch.store.connection, VALUES, documents)
    expect([result.is_written for result in results], [True, False, True])


def _logins_are_required(scratch: ScratchDatabase) -> None:
    expect(scratch.admin.transport.status_without_login(), 401)
    empty = replace(scratch.system.database, user="root", passwords=("",))
    with connect(empty, scratch.system.timeouts) as connection:
        _expect_refusal(connection.db.collections, "let root in with an empty password")


def _filters_leave_scores_alone(scratch: ScratchDatabase) -> None:
    texts = ["walrus", "walrus and walrus", "a narwhal"]
    put(scratch.store, batch(*(episode(f"k{n}", t, ts=day(n)) for n, t in enumerate(texts, 1))))
    match = Match(clauses("walrus"))
    filtered = Filter(since=day(1), until=day(9), host=HERE.host)
    scores = [
        [round(hit.score, 4) for hit in scratch.store.match(match, where, 9)]
        for where in (filtered, EVERYTHING)
    ]
    expect(scores[0], scores[1])


def _machine_can_read_the_view(scratch: ScratchDatabase) -> None:
    expect(schema.is_linked(scratch.store.connection, scratch.store.space), True)


def _disk_use_is_reported(scratch: ScratchDatabase) -> None:
    expect(scratch.fleet.disk() is not None, True)


def _expect_refusal(attempt: Callable[[], object], otherwise: str) -> None:
    try:
        attempt()
    except ServerError as error:
        if error.status in (401, 403):
            return
        raise
    raise UnmetError(f"it {otherwise}")


# Storage, authentication and search.
ESSENTIAL: dict[str, Callable[[ScratchDatabase], None]] = {
    "every routine query is accepted, and none reads a whole collection": _no_query_scans,
    "the view links every field": _view_is_linked,
    "the analyzer parts terms and changes none": _terms_are_only_parted,
    "a machine's user can write and search": _machine_can_search,
    "a machine's user cannot change the schema": _machine_cannot_change_the_schema,
    "a machine's user can read orders and give none": _machine_can_only_read_orders,
    "nobody can read another person's own records": _own_records_are_private,
    "colleagues can read what is shared, and change nothing": _shared_records_are_only_read,
    "only the backup's login can report on backups": _only_the_backup_reports,
    "a write that another has overtaken is passed over": _stale_write_is_passed_over,
    "of racing claims exactly one wins": _one_racer_wins,
    "a bad key fails alone in its batch": _bad_key_fails_alone,
    "no login and an empty root password are refused": _logins_are_required,
}
# khipumaq works without these.
GUESSES: dict[str, Callable[[ScratchDatabase], None]] = {
    "filters leave scores unchanged": _filters_leave_scores_alone,
    "a machine's user can read the view's links": _machine_can_read_the_view,
    "a machine's user can read the disk use": _disk_use_is_reported,
}


def dump_and_restore(scratch: ScratchDatabase, container: str | None) -> None:
    needed = ["docker"] if container else ["arangodump", "arangorestore"]
    if not all(map(shutil.which, needed)):
        raise NotRunError(
            f"it takes {' and '.join(needed)} on the PATH"
            + ("" if container else ", or --container with the server's Docker container")
        )
    put(scratch.store, batch(episode("k", "red fox")), archived("chain", "s", "d1"))
    original = scratch.admin.database
    copy = replace(original, name=f"{original.name}_restored")
    try:
        with _folder(original, container) as folder:
            _run(original, container, "arangodump", "--output-directory", folder)
            creating = ("--create-database", "true")
            _run(copy, container, "arangorestore", "--input-directory", folder, *creating)
        with connect(copy, scratch.admin.timeouts) as connection:
            _expect_whole(ArangoStore(connection, scratch.store.space))
    finally:
        if scratch.system.db.has_database(copy.name):
            scratch.system.db.delete_database(copy.name)


def _expect_whole(restored: ArangoStore) -> None:
    match, deadline = Match(clauses("red fox")), time.monotonic() + _INDEX_SECONDS
    while not restored.count(match, EVERYTHING) and time.monotonic() < deadline:
        time.sleep(0.1)
    expect(matched(restored, match), ["k"])
    expect([chunk.data for chunk in restored.chunks("chain")], [b"d1"])


@contextmanager
def _folder(database: Database, container: str | None) -> Iterator[str]:
    if not container:
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/dump"
        return
    folder = f"/tmp/{database.name}"
    try:
        yield folder
    finally:
        removal = ["docker", "exec", "--", container, "rm", "-rf", folder]
        subprocess.run(removal, capture_output=True, check=False)


def _run(database: Database, container: str | None, program: str, *options: str) -> None:
    endpoint = f"{'ssl' if database.tls else 'tcp'}://{database.address}"
    command = [
        *(["docker", "exec", "-e", _PASSWORD, "--", container] if container else []),
        *(program, "--server.endpoint", _INNER_ENDPOINT if container else endpoint),
        *("--server.username", database.user, "--server.password", f"@{_PASSWORD}@"),
        # The analyzer is in a system collection.
        *("--server.database", database.name, "--include-system-collections", "true", *options),
    ]
    try:
        ended = subprocess.run(
            command,
            env={**os.environ, _PASSWORD: database.passwords[0]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_RUN_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise UnmetError(f"{program} did not end within {_RUN_SECONDS} seconds") from None
    if ended.returncode:
        said = ended.stdout.decode(errors="replace").replace(database.passwords[0], "…")
        raise UnmetError(f"{program} exited with {ended.returncode}: {one_line(said[-300:], 300)}")


class Verdict(Result):
    name: str
    result: Outcome
    detail: str = ""


class ServerChecked(Result):
    passed: bool
    server_version: str
    points: list[Verdict]


def check(system: Connection, layout: Layout, container: str | None) -> Iterator[Verdict]:
    with _scratch_database(system, layout) as scratch:
        for name, point in contract.POINTS.items():
            yield _try(name, "fail", partial(point, scratch.store), scratch)
        for name, essential in ESSENTIAL.items():
            yield _try(name, "fail", partial(essential, scratch), scratch)
        for name, guess in GUESSES.items():
            yield _try(name, "warn", partial(guess, scratch), scratch)
        restoring = partial(dump_and_restore, scratch, container)
        yield _try("a dump, restored elsewhere, can be searched", "fail", restoring, scratch)


@contextmanager
def _scratch_database(system: Connection, layout: Layout) -> Iterator[ScratchDatabase]:
    name = f"khipumaq_check_{secrets.token_hex(4)}"
    admin = replace(system.database, name=name)
    people = [Person(first_id(each), each) for each in ("First", "Second")]
    agents = [Agent(f"{name}_{person.id}", name, person) for person in people]
    agents.append(Agent(f"{name}_backup", name, is_backup=True))
    users.create_database(system, name)
    try:
        with ExitStack() as stack:
            administering, logins = stack.enter_context(connect(admin, ADMINISTRATION)), []
            for agent in agents:
                users.add_agent(system, agent, password := secrets.token_hex(20))
                login = replace(admin, user=agent.user, passwords=(password,), person_file=None)
                logins.append(stack.enter_context(connect(login, ADMINISTRATION)))
            grants.arrange(system, administering, layout)
            directory = opening.whole_fleet(administering).directory
            first, second = (PersonsFleet(logins[n], directory, people[n]) for n in range(2))
            yield ScratchDatabase(system, administering, first, second, logins[-1])
    finally:
        for agent in agents:
            users.remove_agent(system, name, agent.user)
        system.db.delete_database(name)


def _try(
    name: str, if_unmet: Outcome, run: Callable[[], None], scratch: ScratchDatabase
) -> Verdict:
    try:
        for store in (scratch.store, scratch.fleet.shared):
            store.clear()
        run()
    except UnreachableError:
        raise
    except NotRunError as error:
        return Verdict(name, "skip", str(error))
    except (contract.UnmetError, FleetError) as error:
        return Verdict(name, if_unmet, str(error))
    return Verdict(name, "pass")
