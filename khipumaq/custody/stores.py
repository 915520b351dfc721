"""Reaching the fleet store, and listing what one store or two hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from khipumaq.config import Database
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.model import NOTE, Card, Origin, Session
from khipumaq.search.projects import Projects, nearest_names
from khipumaq.store.protocol import EVERYTHING, Store
from khipumaq.text import encodable, one_line

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore

_SILENCE_SECONDS = 5
# Some of these questions read a whole collection.
_ANSWER_SECONDS = 600
_NO_LIMIT = 2**31 - 1


@contextmanager
def open_fleet(database: Database) -> Iterator["ArangoStore"]:
    # Only a machine with a fleet store loads its driver.
    from khipumaq.store.arango import ArangoStore, Patience, connect, schema

    with connect(database, Patience(_SILENCE_SECONDS, _ANSWER_SECONDS)) as connection:
        schema.require(connection)
        yield ArangoStore(connection)


def sessions_of(store: Store) -> dict[str, tuple[Session, int]]:
    return {row[0].session_id: row for row in store.sessions(EVERYTHING, _NO_LIMIT)}


def notes_of(store: Store) -> Iterator[Card]:
    return store.cards(NOTE, list(store.stamps(NOTE, EVERYTHING)))


def project_named(name: str, origins: Sequence[Origin]) -> set[tuple[str, str]]:
    """The pairs of project and repository that are this one project."""
    projects, name = Projects(origins), encodable(name).strip()
    if not name:
        # It would be the repository of every project that has no remote.
        raise UsageError("The project's name is empty. `khipumaq describe` lists them.")
    if not (pairs := set(projects.named(name))):
        nearest = ", ".join(nearest_names(name, projects.names))
        advice = f"Nearest: {nearest}." if nearest else "The store is empty."
        raise NotFoundError(f"There is no project `{one_line(name, 60)}`. {advice}")
    by_label: dict[str, set[tuple[str, str]]] = {}
    for origin in origins:
        if (pair := (origin.project, origin.repository)) in pairs:
            by_label.setdefault(projects.label(origin), set()).add(pair)
    if len(by_label) > 1 and name not in by_label:
        labels = ", ".join(sorted(by_label))
        raise NotFoundError(f"`{name}` could be any of {labels}. Give one of those.")
    return by_label.get(name, pairs)
