"""Who is in the fleet, and which collections hold whose records.

ArangoDB grants rights by collection, so each person has two. One has all their records, and only
their logins can read it. The other has a copy of what they share, and every login can read it.
The names start with `kq_`, since khipumaq 0.1's collections may be in the same database.
"""

import hashlib
import unicodedata
from typing import NamedTuple

from khipumaq.model import Record

# Every login can read these four. All write the first, and the backup's login the second.
VALUES = "kq_values"
CHORES = "kq_chores"
ORDERS = "kq_orders"
SCHEMA = "kq_schema"
# The view over every person's shared collection.
TEAM = "kq_team"

OWN_PREFIX, SHARED_PREFIX = "kq_own_", "kq_shared_"


class Space(NamedTuple):
    """A collection that holds records of every kind."""

    collection: str
    view: str = ""
    # Where its tombstones are. The team is not told what was forgotten.
    tombstones: str = ""


# What an upgrade has given to nobody. No login but the administrator's can read it.
UNASSIGNED = Space("kq_unassigned", tombstones="kq_unassigned")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def first_id(name: str) -> str:
    """Return the id that a new person of this name gets, unless another has it."""
    return hashlib.sha256(folded(name).encode()).hexdigest()[:12]


class Person(Record, frozen=True):
    # It stays when the name changes.
    id: str
    name: str

    @property
    def own(self) -> Space:
        collection = OWN_PREFIX + self.id
        return Space(collection, f"{collection}_search", collection)

    @property
    def shared(self) -> Space:
        return Space(SHARED_PREFIX + self.id, TEAM, self.own.collection)


class Login(Record, frozen=True):
    user: str
    # The person's id. The backup's login is nobody's.
    person: str = ""
    # When it got its password, by the database's clock.
    since: str = ""
    is_backup: bool = False


class Given(Record, frozen=True):
    """One home folder on one machine, and the name of its person, if it has one."""

    host: str
    machine_id: str
    home: str
    person: str


class Migration(Record, frozen=True):
    """Who is who in the records of schema 1, as the administrator has agreed."""

    accounts: tuple[Given, ...]
    # People's names, by login.
    logins: dict[str, str]


class Directory(Record, frozen=True):
    """The one document of `SCHEMA`, which only the administrator writes."""

    version: int = 0
    people: tuple[Person, ...] = ()
    logins: tuple[Login, ...] = ()
    # Set for as long as those records are being moved.
    migration: Migration | None = None

    def named(self, name: str) -> Person | None:
        return next((each for each in self.people if folded(each.name) == folded(name)), None)

    def login(self, user: str) -> Login | None:
        return next((each for each in self.logins if each.user == user), None)

    def person_of(self, user: str) -> Person | None:
        """Return whose login it is. One that khipumaq did not make can only be a lone person's."""
        if login := self.login(user):
            return next((each for each in self.people if each.id == login.person), None)
        return self.people[0] if len(self.people) == 1 else None

    def new_person(self, name: str) -> Person:
        taken, chosen = {each.id for each in self.people}, first_id(name)
        while chosen in taken:
            chosen = first_id(chosen)
        return Person(chosen, name)
