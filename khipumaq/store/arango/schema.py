"""The collections, their indexes and the view. Migrations are only ever appended.

The names start with `kq_`, since khipumaq 0.1's collections may be in the same database.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from khipumaq.errors import FleetError
from khipumaq.store.arango import failures
from khipumaq.store.arango.connection import Aql, Connection
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.terms import COLUMNS

ORIGINS = "kq_origins"
EPISODES = "kq_episodes"
REPLACED = "kq_replaced"
MEMBERS = "kq_members"
SESSIONS = "kq_sessions"
CHAINS = "kq_chains"
CHUNKS = "kq_chunks"
TOMBSTONES = "kq_tombstones"
CARDS = "kq_cards"
MACHINES = "kq_machines"
CHORES = "kq_chores"
VALUES = "kq_values"
# Machines may only read these.
SCHEMA = "kq_schema"
ORDERS = "kq_orders"

# Neither can be changed once made, so a new form needs a new name.
VIEW = "kq_search_1"
ANALYZER = "kq_terms_1"

# What machines write, with the fields of each index.
INDEXES: dict[str, list[list[str]]] = {
    ORIGINS: [],
    EPISODES: [["order"], ["origin", "ts"], ["session_id", "opens", "time"], ["turn", "number"]],
    REPLACED: [],
    MEMBERS: [["session_id"], ["key"]],
    SESSIONS: [["ended"], ["session_id"]],
    CHAINS: [],
    CHUNKS: [],
    TOMBSTONES: [],
    CARDS: [["kind", "person"], ["session_id"]],
    MACHINES: [],
    CHORES: [],
    VALUES: [],
}
_SHARDED = (EPISODES, REPLACED, MEMBERS, CHUNKS, CARDS)
_EXACT_FIELDS = (
    "key",
    "digest",
    "session_id",
    "time",
    "origin",
    "project",
    "host",
    "client",
    "person",
)
_LINK = {
    "fields": {
        **{column: {"analyzers": [ANALYZER]} for column in COLUMNS},
        **{field: {"analyzers": ["identity"]} for field in _EXACT_FIELDS},
    }
}

VERSION_QUERY = Aql("FOR d IN @@schema RETURN d.version", {"@schema": SCHEMA})
# Whether there are episodes and the view has none, as it has when its link is gone.
IS_UNLINKED = Aql(
    "RETURN LENGTH(FOR d IN @@episodes LIMIT 1 RETURN 1)"
    " > LENGTH(FOR d IN @@view LIMIT 1 RETURN 1)",
    {"@episodes": EPISODES, "@view": VIEW},
)
MARK_OPENINGS = Aql(
    "FOR d IN @@episodes FILTER d.opens == null"
    ' UPDATE d WITH {opens: d.record.opener == d.turn AND d.agent_id == ""} IN @@episodes',
    {"@episodes": EPISODES},
)
VOID_TOKENS = Aql(
    'FOR d IN @@machines UPDATE d WITH {record: {token: {generation: 0, nonce: ""}}} IN @@machines',
    {"@machines": MACHINES},
)


class NotSetUpError(FleetError):
    def __init__(self, connection: Connection) -> None:
        super().__init__(
            f"{failures.named(connection.database)} has not been set up for this khipumaq, or lacks"
            f" a part. {failures.INIT}"
        )


class Layout(NamedTuple):
    """How new collections are spread over a cluster. None leaves it to the server."""

    shards: int | None = None
    replication: int | None = None


def m001_initial(connection: Connection) -> None:
    """Do nothing, since a new database has no records to change."""


def m002_second_schema(connection: Connection) -> None:
    """Mark the episodes that open the person's turns, and drop indexes that wider ones cover."""
    connection.rows(MARK_OPENINGS, str)
    episodes = connection.db.collection(EPISODES)
    for index in episodes.indexes():
        if index["fields"] in (["session_id"], ["turn"]):
            episodes.delete_index(index["id"], ignore_missing=True)


# Each changes the records of the version before it, once `_build` has added what is new.
MIGRATIONS: list[Callable[[Connection], None]] = [m001_initial, m002_second_schema]


def version(connection: Connection) -> int:
    """Return the schema's version, or 0 if it is not set up. Raises FleetError if it is too new."""
    try:
        found = max(connection.rows(VERSION_QUERY, int), default=0)
    except ServerError as error:
        if error.number != failures.NO_COLLECTION:
            raise
        return 0
    if found > len(MIGRATIONS):
        raise FleetError(
            f"{failures.named(connection.database)} has schema {found}, which is newer than this"
            f" khipumaq knows (up to {len(MIGRATIONS)}). Upgrade khipumaq on this machine; until"
            " then its records wait in its outbox."
        )
    return found


def require(connection: Connection, asks: Iterable[Callable[[], object]] = ()) -> None:
    """Raise NotSetUpError unless it can be searched. What `asks` will ask is fetched meanwhile."""
    connection.together(
        [partial(version, connection), partial(_may_be_unlinked, connection), *asks]
    )
    if version(connection) < len(MIGRATIONS) or (
        _may_be_unlinked(connection) and not _is_ready(connection)
    ):
        raise NotSetUpError(connection)


def _may_be_unlinked(connection: Connection) -> bool:
    try:
        return connection.one(IS_UNLINKED, bool)
    except ServerError as error:
        if error.number != failures.NO_COLLECTION:
            raise
        return True


def prepare(connection: Connection) -> None:
    """Set up or repair the database before writing, if that is needed and this user may."""
    if _is_ready(connection):
        return
    try:
        migrate(connection, Layout())
    except ServerError as error:
        raise NotSetUpError(connection) if error.status == 403 else error from None


def migrate(connection: Connection, layout: Layout) -> bool:
    """Make whatever is missing, and say if anything was. It can be killed and repeated."""
    found = version(connection)
    changed = _build(connection, layout)
    for number, migration in enumerate(MIGRATIONS[found:], found + 1):
        migration(connection)
        marker = {"_key": "version", "version": number}
        connection.db.collection(SCHEMA).insert(marker, overwrite_mode="replace", sync=True)
    return changed or found < len(MIGRATIONS)


def is_linked(connection: Connection) -> bool:
    """Whether the view links every searched field.

    A search on any other finds nothing, with no error.
    """
    link = connection.db.view(VIEW).get("links", {}).get(EPISODES, {})
    fields = link.get("fields", {})
    # The server leaves out of a field what it inherits from the link.
    inherited = link.get("analyzers", ["identity"])
    return all(
        name in fields
        and [full.rpartition("::")[2] for full in fields[name].get("analyzers", inherited)]
        == wanted["analyzers"]
        for name, wanted in _LINK["fields"].items()
    )


def _is_ready(connection: Connection) -> bool:
    if version(connection) < len(MIGRATIONS):
        return False
    try:
        return is_linked(connection)
    except ServerError as error:
        if error.status not in (403, 404):
            raise
        # The manual does not say that a machine's user may read a view's properties.
        return error.status == 403


def _build(connection: Connection, layout: Layout) -> bool:
    db = connection.db
    existing = {collection["name"] for collection in db.collections()}
    changed = False
    if MACHINES in existing and not existing.issuperset(INDEXES):
        # What the missing collections held must be sent again.
        connection.rows(VOID_TOKENS, str)
    for name, indexes in {**INDEXES, ORDERS: [], SCHEMA: []}.items():
        if name not in existing:
            shards = layout.shards if name in _SHARDED else 1
            with unless_another_was_first():
                db.create_collection(
                    name, shard_count=shards, replication_factor=layout.replication
                )
            changed = True
        for fields in indexes:
            index = {"type": "persistent", "fields": fields, "inBackground": True}
            changed |= bool(db.collection(name).add_index(index).get("isNewlyCreated"))
    # The terms are made by `terms.py`, so the server only has to part them.
    db.create_analyzer(ANALYZER, "delimiter", {"delimiter": " "}, ["frequency", "norm", "position"])
    if VIEW not in {view["name"] for view in db.views()}:
        with unless_another_was_first():
            stored = [{"fields": ["key", "turn", "ts", "session_id", "agent_id", "number"]}]
            db.create_arangosearch_view(VIEW, {"storedValues": stored})
    if is_linked(connection):
        return changed
    db.update_arangosearch_view(VIEW, {"links": {EPISODES: _LINK}})
    if not is_linked(connection):
        raise FleetError(
            f"{failures.named(connection.database)} did not link the view {VIEW}, so nothing could"
            " be searched. See the server's log, then run `khipumaq fleet init` again."
        )
    return True


@contextmanager
def unless_another_was_first() -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        if error.number != failures.DUPLICATE_NAME:
            raise
