"""The fleet's database as one login sees it: whose collections there are, and what all share."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import structs

from khipumaq import times
from khipumaq.model import Order
from khipumaq.store.arango import documents, legacy, queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.reader import Reader
from khipumaq.store.arango.sources import Source
from khipumaq.store.arango.spaces import (
    CHORES,
    ORDERS,
    UNASSIGNED,
    VALUES,
    Directory,
    Person,
    Space,
)
from khipumaq.store.arango.store import ArangoStore
from khipumaq.store.local import Chore, Disk, Heartbeat, Token


class Fleet:
    """What needs no person: the orders, the chores, and for the administrator every collection."""

    def __init__(self, connection: Connection, directory: Directory) -> None:
        self.connection, self.directory = connection, directory
        # The claims, which the whole team writes.
        self.values = ArangoStore(connection, Space(VALUES))
        self._chores = ArangoStore(connection, Space(CHORES))
        self._orders = ArangoStore(connection, Space(ORDERS))

    @cached_property
    def stores(self) -> list[ArangoStore]:
        """Every collection of records, for the administrator: the own ones before the shared."""
        people = self.directory.people
        spaces = [*(each.own for each in people), *(each.shared for each in people)]
        spaces += [UNASSIGNED] * self.connection.db.has_collection(UNASSIGNED.collection)
        return [ArangoStore(self.connection, space) for space in spaces]

    def owner_of(self, store: ArangoStore) -> Person | None:
        return next((p for p in self.directory.people if store.space in (p.own, p.shared)), None)

    def heartbeats(self) -> list[Heartbeat]:
        people = {person.shared: person for person in self.directory.people}
        stores = [store for store in self.stores if store.space in people]
        return [
            structs.replace(beat, person=people[store.space].name)
            for store in stores
            for beat in _heartbeats(store)
        ]

    def is_refused(self, beat: Heartbeat) -> bool:
        """Whether the machine's login has been taken away, or has a password that it has not
        used.
        """
        login = self.directory.login(beat.user)
        return bool(login and (not login.person or login.since > beat.seen))

    def chores(self) -> list[Chore]:
        return [each for each in self._chores.readable(documents.CHORE) if _is_time(each.ts)]

    def change_chore(self, name: str, change: Callable[[Chore | None], Chore]) -> None:
        self._chores.update(documents.CHORE, name, change)

    def remove_chore(self, name: str) -> bool:
        return self._chores.discard(documents.CHORE, name)

    def now(self) -> str:
        """Return the time by the database's clock."""
        return times.read_time(self._clock_offset + time.monotonic())

    @cached_property
    def opened(self) -> str:
        """The time at which that clock was first read."""
        return self.now()

    @cached_property
    def _clock_offset(self) -> float:
        return self.connection.one(queries.NOW, float) / 1000 - time.monotonic()

    def disk(self) -> Disk | None:
        """Return the disk use. None under a paid licence, or if only administrators are told."""
        try:
            usage = self.connection.db.license().get("diskUsage")
        except ServerError:
            return None
        return self.connection.read(usage, Disk) if usage else None

    def orders(self) -> list[Order]:
        return self._orders.readable(documents.ORDER)

    def mark_of_orders(self) -> tuple[int, int]:
        return self._orders.mark_of(documents.ORDER)

    def give_orders(self, given: Sequence[Order]) -> None:
        """Store orders, which takes the administrator's login."""
        self._orders.add(documents.ORDER, given)

    def may_give_orders(self) -> bool:
        """Whether this login can write orders. It tries to remove one that cannot exist."""
        try:
            self._orders.discard(documents.ORDER, "none")
        except ServerError as error:
            if error.status != 403:
                raise
            return False
        return True

    def count_old_episodes(self) -> int:
        """Count the episodes in khipumaq 0.1's collections."""
        return legacy.count(self.connection, legacy.EPISODES)

    def count_unimported(self) -> int:
        """Count those of them that `fleet import-0.1` has yet to bring over."""
        imported = self.import_mark()
        return max(0, self.count_old_episodes() - (int(imported) if imported.isdecimal() else 0))

    def import_mark(self) -> str:
        return self.values.value(legacy.imported_mark(self.connection.database.name)) or ""


class PersonsFleet(Fleet):
    """The fleet for one person's login. Their heartbeats are among what they share."""

    def __init__(self, connection: Connection, directory: Directory, person: Person) -> None:
        super().__init__(connection, directory)
        self.person = person
        self.own = ArangoStore(connection, person.own)
        self.shared = ArangoStore(connection, person.shared)
        others = (each for each in directory.people if each != person)
        self._colleagues = {each.shared.collection: each.name for each in others}
        # Until the directory has been read, there may be some.
        has_colleagues = self._colleagues or not directory.version
        self._others = [Source(person.shared, is_others=True)] if has_colleagues else []

    def reader(self, for_team: bool = False) -> Reader:
        """Return all that the person may read, or just what the whole team may."""
        mine = self.person.shared if for_team else self.person.own
        return Reader(self.connection, [Source(mine), *self._others], self._colleagues)

    def colleagues(self) -> Reader:
        """Return just what the others share."""
        return Reader(self.connection, self._others, self._colleagues)

    def heartbeats(self) -> list[Heartbeat]:
        beats, others = _heartbeats(self.reader(for_team=True)), self._colleagues.values()
        name = self.person.name
        return [b if b.person in others else structs.replace(b, person=name) for b in beats]

    def own_heartbeats(self) -> list[Heartbeat]:
        return _heartbeats(self.shared)

    def heartbeat(self, store_id: str) -> Heartbeat | None:
        return self.shared.held(documents.HEARTBEAT, store_id)

    def change_heartbeat(
        self, store_id: str, change: Callable[[Heartbeat | None], Heartbeat | None]
    ) -> bool:
        return self.shared.update(documents.HEARTBEAT, store_id, change)

    def restore_heartbeat(self, remembered: Heartbeat) -> Heartbeat:
        """Put back a heartbeat that the database lost. It has no token, so its machine compares."""
        voided = structs.replace(remembered, token=Token())
        self.change_heartbeat(voided.store_id, lambda stored: None if stored else voided)
        return voided


def _heartbeats(store: Reader) -> list[Heartbeat]:
    return [beat for beat in store.readable(documents.HEARTBEAT) if _is_time(beat.seen)]


def _is_time(text: str) -> bool:
    return bool(text) and times.read_time(text) == text
