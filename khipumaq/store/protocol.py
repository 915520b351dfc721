"""The protocol of a store. `contract.py` proves it for each one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import field

from khipumaq.model import Batch, Card, Chain, Chunk, Episode, Member, Origin, Record, Session

LENS_WEIGHTS = {"content": 1.0, "tool": 0.5, "path": 1.0, "error": 1.0, "code": 0.5}

# How many of the person's next turns a `Sequel` has, and how many characters of what was said.
NEXT_TURNS = 3
SEQUEL_LENGTH = 4000


class Phrase(Record, frozen=True):
    """Terms that stand next to each other, as `terms.py` makes them."""

    terms: tuple[str, ...]
    # The last term is only the start of one.
    prefix: bool = False

    @property
    def spelled(self) -> str:
        """The phrase as it appears in the output of `Analyzer.indexed`."""
        return f" {' '.join(self.terms)}{'' if self.prefix else ' '}"


# One thing asked for, in each of the forms that satisfy it.
Clause = tuple[Phrase, ...]


class Match(Record, frozen=True):
    """An episode matches if it holds every required clause, no excluded one, and some clause.

    The prompt counts in every episode of its turn, but alone it makes only the first one match.
    """

    wanted: tuple[Clause, ...] = ()
    required: tuple[Clause, ...] = ()
    excluded: tuple[Clause, ...] = ()
    weights: Mapping[str, float] = field(default_factory=lambda: LENS_WEIGHTS)
    # These raise the score of a match, and make none.
    hints: tuple[Clause, ...] = ()
    # If any are given, the wanted and required clauses count only in these of `terms.COLUMNS`.
    columns: tuple[str, ...] = ()
    # The order is by time, and every score is 0.
    newest_first: bool = False


class Filter(Record, frozen=True):
    """An empty field allows everything. `since` is inclusive and `until` is not."""

    # Pairs of project and repository.
    projects: tuple[tuple[str, str], ...] = ()
    host: str = ""
    client: str = ""
    person: str = ""
    since: str = ""
    until: str = ""
    # The origins to take and to leave out, as `Readable.origins` gives them.
    origins: tuple[Origin, ...] = ()
    other_than: tuple[Origin, ...] = ()
    # The only session to take; the caller's own, to leave out; and hidden ones, to leave out.
    session_id: str = ""
    without: str = ""
    other_sessions: tuple[str, ...] = ()
    # The only sessions to take.
    sessions: tuple[str, ...] = ()
    # Other names under which the person's records were stored.
    old_names: tuple[str, ...] = ()

    @property
    def people(self) -> list[str]:
        return [self.person, *self.old_names] if self.person else []

    def covers(self, ts: str) -> bool:
        """Whether a time is within the period."""
        return self.since <= ts and not "" < self.until <= ts


NO_LIMIT = 2**31 - 1
EVERYTHING = Filter()
NOTHING = Filter(session_id="none", without="none")


class Scored(NamedTuple):
    key: str
    turn: str
    ts: str
    session_id: str
    agent_id: str
    number: int
    # No episode follows it in its turn.
    ends_turn: bool
    score: float

    def scoring(self, score: float) -> "Scored":
        return Scored(*self[:-1], score)


class Sequel(NamedTuple):
    """What followed an episode. Its episodes have only the start of their prompt and reply."""

    session: Session | None
    # The last episode of its own turn.
    conclusion: Episode | None
    # The last episode of each of the person's next turns in its session.
    turns: list[Episode]


class Stretch(NamedTuple):
    """Episodes of one agent in one session, by the first and the last of their numbers."""

    session_id: str
    agent_id: str
    first: int
    last: int


class Tally(NamedTuple):
    origin: Origin
    episodes: int
    oldest: str
    newest: str


class Written(NamedTuple):
    """The keys of the episodes that are new, and of the open ends that gave way."""

    added: list[str]
    removed: list[str]


class Readable(Protocol):
    """What a question needs. In ArangoDB, matches, counts and all of a colleague's lag writes."""

    def get(self, keys: Sequence[str]) -> dict[str, Episode]:
        """Return the episodes that exist, in the order asked.

        A replaced key gives its replacement.
        """

    def keys(self, prefix: str, limit: int) -> list[str]:
        """Return the keys that start with the prefix, in order."""

    def episodes(self) -> Iterator[Episode]:
        """Yield every episode, oldest first."""

    def around(self, stretches: Sequence[Stretch]) -> list[Episode]:
        """Return the episodes of these stretches, in any order."""

    def members(self, session_id: str) -> list[Member]:
        """Return a session's episodes, in order."""

    def sessions(
        self, where: Filter, limit: int, offset: int = 0, prefix: str = ""
    ) -> list[tuple[Session, int]]:
        """Return sessions with their numbers of episodes, the most recently active first."""

    def count_sessions(self, where: Filter) -> int: ...

    def match(
        self, match: Match, where: Filter, limit: int, read_ahead: int = 0, sequels: bool = False
    ) -> list[Scored]:
        """Return the best of all matches by BM25, best first.

        The first `read_ahead` of them are read as that method does.
        """

    def sequels(self, episodes: Sequence[Episode]) -> list[Sequel]: ...

    def read_ahead(self, keys: Sequence[str], sequels: bool = False) -> None:
        """Fetch episodes and perhaps their sequels, if the store is remote, for later calls."""

    def together(self, asks: Iterable[Callable[[], object]]) -> None:
        """Fetch in one request what each of these will ask first, if the store is remote.

        Each may be run as far as that, so it must change nothing. The caller then asks as usual.
        """

    def count(self, match: Match, where: Filter, limit: int | None = None) -> int:
        """Return how many episodes match, counting no further than `limit`."""

    def vocabulary(
        self, terms: Sequence[str] = (), prefix: str = "", unless: str = ""
    ) -> dict[str, int]:
        """Count the episodes in which each of these terms, or each term with this prefix, occurs.

        If an episode has the term `unless`, nothing is counted.
        ArangoDB does not list its terms, so it finds those of a prefix in a sample of episodes.
        """

    def origins(self) -> list[Origin]:
        """Return the distinct origins of episodes, without their `source_file`."""

    def tally(self, where: Filter = EVERYTHING) -> list[Tally]:
        """Count the episodes of each of those origins."""

    def activity_counts(self, where: Filter) -> dict[str, int]:
        """Return the number of episodes in each ten minutes that has any, as `2026-01-31T09:3`."""

    def card_versions(self, kind: str, where: Filter, tags: Sequence[str] = ()) -> dict[str, int]:
        """Return the version of each card by its id.

        With tags, of the cards that have one of them.
        """

    def cards(self, kind: str, ids: Sequence[str]) -> Iterator[Card]:
        """Yield the cards that exist, in the order asked."""

    def value(self, name: str) -> str | None: ...


class Archived(Readable, Protocol):
    """What reading the transcripts' own lines needs."""

    def chains(self, session_ids: Sequence[str] | None = None) -> list[Chain]:
        """Return the archive's chains, or those of some sessions, oldest first: by arrival in
        SQLite, by `modified` in ArangoDB.
        """

    def chunks(self, chain_id: str) -> Iterator[Chunk]: ...

    def shared(self, session_ids: Iterable[str]) -> list[tuple[str, str]]:
        """Return pairs of an episode's own session and another that has that episode too.

        It has at least those that lead to these sessions, however indirectly.
        """


class Store(Archived, Protocol):
    def put(self, batch: Batch) -> Written:
        """Write the batch by `rules.py`. Repeating it changes nothing.

        Whatever belongs to a session with a tombstone is removed, and is not taken again; an
        episode that a fork shares passes to the fork. If it fails, SQLite has written none of the
        batch and ArangoDB perhaps a part, which repeating it completes.
        """

    def settle(self) -> None:
        """Wait until what this store has written can be searched."""

    def swap(self, name: str, old: str | None, new: str) -> bool:
        """Set a named value if it is still `old`. Of racing callers exactly one succeeds."""
