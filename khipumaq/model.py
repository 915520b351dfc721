"""The records that khipumaq keeps.

They are stored by field name, so a new field needs a default and a renamed one a migration.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct, field, structs

Json = dict[str, Any]

# What these tools return is the repository's text, and not the session's own work.
FILE_READERS = (
    "Read",
    "NotebookRead",
    "view_image",
    "view",
    "read",
    "read_file",
    "read_many_files",
)

# Raise it when a parser reads the same lines differently. Each store then parses its archive again,
# and what a later revision made wins over what an earlier one did.
REVISION = 1


def derived_key(*parts: object) -> str:
    """Make a key for something that its client gave no lasting id.

    Stored keys depend on this function.
    """
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()
    return f"{digest[:8]}-{digest[8:12]}-{digest[12:16]}-{digest[16:20]}-{digest[20:32]}"


_IMPORT_MARK = "-imported"


def import_key(*parts: object) -> str:
    """Make the key of an episode that one client has imported from another, or may import."""
    return derived_key(*parts)[:23] + _IMPORT_MARK


def is_import_key(key: str) -> bool:
    return key.endswith(_IMPORT_MARK)


class Record(Struct, frozen=True, omit_defaults=True):
    """An immutable value."""


class Place(Record, frozen=True):
    """A folder that a session worked in, with the project that it belonged to then."""

    cwd: str
    # Empty where only the folder is known.
    project: str = ""
    repository: str = ""
    checkout: str = ""


@lru_cache(maxsize=4096)
def _implied_by(place: Place) -> frozenset[Place]:
    """Return the places that no entry can name without naming this one too."""
    above = (place.cwd[:at] for at, sign in enumerate(place.cwd) if at and sign in "/\\")
    within = (structs.replace(place, cwd=folder) for folder in above if place.project)
    return frozenset([place, Place(place.cwd), *within])


def new_places(known: Iterable[Place], places: Iterable[Place]) -> Iterator[Place]:
    """Yield each place that neither a known one nor one before it implies."""
    implied = set[Place]().union(*map(_implied_by, known))
    for place in places:
        if place not in implied:
            implied |= _implied_by(place)
            yield place


class Visit(Record, frozen=True):
    """A place where a session worked, and the start of its first turn there."""

    place: Place
    since: str


def first_visits(*visits: Visit) -> tuple[Visit, ...]:
    """Sort visits by time, and drop those to a place that an earlier one implies."""
    since: dict[Place, str] = {}
    for visit in sorted(visits, key=lambda visit: (visit.since, _depth_first(visit.place))):
        since.setdefault(visit.place, visit.since)
    return tuple(Visit(place, since[place]) for place in new_places((), since))


def _depth_first(place: Place) -> tuple[object, ...]:
    return -len(place.cwd), not place.project, structs.astuple(place)


class Origin(Record, frozen=True):
    """Where a transcript was found, and whose it is."""

    client: str
    person: str
    host: str
    machine_id: str
    source_file: str
    project: str = ""
    # The remote as host/owner/name. It tells apart two projects that share a name.
    repository: str = ""
    cwd: str = ""
    # The main checkout, where `cwd` is a worktree outside it.
    checkout: str = ""
    # Taken over from khipumaq 0.1, and not read from the transcript.
    imported: bool = False
    # What khipumaq 0.1 called the project, if it had this record too.
    old_label: str = ""
    # Where the session worked besides `cwd`: in this episode's turn, and before that. A session's
    # own origin has them all in `earlier`. They are never sent to the fleet store.
    current: tuple[Place, ...] = ()
    earlier: tuple[Place, ...] = ()

    @property
    def start(self) -> Place:
        """Where the session began."""
        return Place(self.cwd, self.project, self.repository, self.checkout)

    def with_places(self, current: Iterable[Place] = (), earlier: Iterable[Place] = ()) -> "Origin":
        """Add places. Only those are kept that an entry could tell from the rest."""

        def added(known: Iterable[Place], places: set[Place]) -> tuple[Place, ...]:
            elsewhere = (place for place in places if place.cwd not in ("", self.cwd))
            return tuple(new_places(known, sorted(elsewhere, key=_depth_first)))

        now = added([self.start], {*self.current, *current})
        before = added([self.start, *now], {*self.earlier, *earlier})
        return structs.replace(self, current=now, earlier=before)

    def without_places(self) -> "Origin":
        has_places = self.current or self.earlier
        return structs.replace(self, current=(), earlier=()) if has_places else self

    def without_file(self) -> "Origin":
        return structs.replace(self, source_file="")

    def fingerprint(self) -> str:
        """A digest that stands for one file on one machine, without naming either."""
        place = "\0".join((self.host, self.machine_id, self.source_file))
        return hashlib.sha256(place.encode()).hexdigest()[:16]


class Step(Record, frozen=True):
    """One tool call with its result."""

    tool: str
    input: str = ""
    output: str = ""
    failed: bool = False
    command: str = ""
    paths: tuple[str, ...] = ()
    edit: str = ""
    # A question put to khipumaq itself. Indexing the answer would make the store quote itself.
    recalled: bool = False
    # A command whose end is not on record, so that it may yet have failed.
    unfinished: bool = False
    # The client's id of the call.
    id: str = ""
    # Where the command was told to start, if the call says so. It may be relative to the session's.
    folder: str = ""

    @property
    def has_ended(self) -> bool:
        return not (self.unfinished or self.output.startswith("Command running in background"))


class Episode(Record, frozen=True):
    """One assistant message with prose, the prompt before it, and the steps that led to it.

    With an empty `response` it is an open end: a prompt or steps that no prose has followed.
    """

    key: str
    session_id: str
    origin: Origin
    ts: str
    # Shared by the episodes that answer one prompt.
    turn: str
    # The key that this episode had, or would have had, as an open end.
    opener: str
    user_message: str = ""
    response: str = ""
    reasoning: str = ""
    steps: tuple[Step, ...] = ()
    model: str = ""
    branch: str = ""
    subagent: bool = False
    agent_id: str = ""
    # Counts the episodes of its agent in its transcript, which tells what stands next to it.
    number: int = 0
    # Rises as the episode gains parts, such as a late tool result. See `is_outline` for 0.
    version: int = 1
    # Known to be history that a fork, a resume or a subagent copied from another file.
    copied: bool = False
    # Keys of the open ends, outlines and imported copies that this episode makes obsolete.
    replaces: tuple[str, ...] = ()
    # What a Codex reply has in common with its outline, since their keys differ.
    twin: str = ""
    # Set where one client imported it from another: a key that leads to the original session.
    # It is kept only as long as no episode of that session replaces it.
    stands_in_for: str = ""
    # The `REVISION` of the parser that made it.
    revision: int = 0

    @property
    def is_outline(self) -> bool:
        """Whether it has only the prompt and the reply, as khipumaq 0.1 kept them."""
        return self.version == 0

    @property
    def said(self) -> tuple[object, ...]:
        """What it records, without where it was found and how it was pieced together."""
        words = (self.user_message, self.response, self.reasoning, self.steps)
        return (*words, self.model, self.branch)

    @property
    def opens_turn(self) -> bool:
        return self.opener == self.turn


class Member(Record, frozen=True):
    """An episode's place in a session. A fork shares the episodes that it copied."""

    session_id: str
    key: str
    # Sorts the episodes of a session, also where the clock stood still or went back.
    place: str
    agent_id: str = ""

    @property
    def ts(self) -> str:
        """The episode's time, or the latest before it where the clock went back."""
        return self.place.partition(" ")[0]


class Tokens(Record, frozen=True):
    """Tokens as a client reported them. No token is in two of these counts."""

    # Those of the prompt that were neither read from a cache nor written to one.
    input: int = 0
    # With the reasoning.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(sum, zip(structs.astuple(self), structs.astuple(other), strict=True)))


class Request(Record, frozen=True):
    """One request to a model, as one session's transcript has it. A fork's copy has the same id."""

    id: str
    session_id: str
    ts: str
    model: str
    tokens: Tokens
    # Known to be history that a fork, a resume or a subagent copied.
    copied: bool = False


# No zone's midnight falls within such a period.
USAGE_SECONDS = 15 * 60


class Usage(Record, frozen=True):
    """A session's requests to one model in one period of `USAGE_SECONDS`."""

    since: str
    model: str
    requests: int
    tokens: Tokens


class Session(Record, frozen=True):
    """One conversation of one client, with the work of its subagents."""

    session_id: str
    origin: Origin
    started: str
    ended: str
    title: str = ""
    # How deliberate the title is: see `TitleRank`.
    title_rank: int = 0
    branch: str = ""
    forked_from: str = ""
    # Only a subagent's file has been read so far.
    partial: bool = False
    # It opens with turns that its client imported from another. See `Episode.stands_in_for`.
    has_imports: bool = False
    # The other folders that it worked in. They are never sent to the fleet store.
    visits: tuple[Visit, ...] = ()
    # Without the requests that it copied from another. None until it has had any.
    usage: tuple[Usage, ...] | None = None
    revision: int = 0

    def with_visits(self, *visits: Visit) -> "Session":
        origin, every = self.origin.without_places(), first_visits(*self.visits, *visits)
        places = set(new_places([origin.start], (visit.place for visit in every)))
        kept = tuple(v for v in every if v.place in places and v.place.cwd not in ("", origin.cwd))
        origin = origin.with_places(earlier=(visit.place for visit in kept))
        return structs.replace(self, origin=origin, visits=kept)


class TitleRank:
    """Where a title is from. A higher rank says better what the session was about."""

    # A subagent's brief, a command that steers the client, or a reply where there is no prompt.
    BRIEF = 1
    # A prompt such as `yes` or `9`.
    FILLER = 2
    COMMAND = 3
    PROMPT = 4
    PLAN = 5
    # The client's name for the session, and the person's.
    GENERATED = 6
    CHOSEN = 7


class Chain(Record, frozen=True):
    """The header of one archived transcript: what its lines do not say."""

    id: str
    origin: Origin
    # The file's time, for records that carry none.
    modified: str
    session_ids: tuple[str, ...] = ()
    chunks: int = 0
    # Its lines are khipumaq 0.1's episodes, and not a client's records.
    of_outlines: bool = False
    # When `redact` last rewrote it. Of two copies, the one that was rewritten later is right.
    redacted: str = ""
    # The `REVISION` by which its project and its sessions were named.
    revision: int = 0


class Chunk(Record, frozen=True):
    """Consecutive archive lines, compressed. `digest` is the SHA-256 of the plain lines."""

    chain: str
    number: int
    digest: str
    data: bytes


class Attachment(Record, frozen=True):
    """An image or PDF that the person attached. It never goes to the fleet store."""

    # The SHA-256 of the data, by which the chain's lines name it.
    digest: str
    data: bytes
    chain: str = ""


class Tombstone(Record, frozen=True):
    """The mark that a session must stay forgotten."""

    session_id: str
    ts: str
    # The fingerprints of the origins that whoever forgot it may speak for. None stands for all.
    sources: tuple[str, ...] | None = None
    # It follows from an `Order`.
    ordered: bool = False
    # Keys of episodes that another session shares, and into which this one's words were merged.
    spoiled: tuple[str, ...] = ()


class Retired(Record, frozen=True):
    """An episode that an earlier revision of a parser made, and today's does not."""

    key: str
    # The episode that the key now leads to. Empty where nothing of its session is left.
    successor: str = ""


class Redacted(Record, frozen=True):
    """Points to the fleet's redacted copy of a chunk or a note. It tells nothing of the text.

    A machine finds out what was replaced by comparing that copy with its own.
    """

    # Of the redacted copy.
    digest: str
    # The lengths of what was replaced.
    sizes: tuple[int, ...]
    chain: str = ""
    number: int = 0
    note_id: str = ""
    # The administrator named the text, so it is to go wherever else it stands too.
    is_named: bool = False


class Order(Record, frozen=True):
    """The administrator's instruction that every machine is to forget or redact one thing."""

    ts: str
    session_id: str = ""
    note_id: str = ""
    claim_id: str = ""
    redacted: Redacted | None = None


# The one kind of card that cannot be made again from the archive.
NOTE = "note"
# The last version that a note can have, so that forgetting wins over any other change.
FORGOTTEN_NOTE = 3


class Card(Record, frozen=True):
    """Something kept beside the episodes, such as a note or a session's profile.

    The store does not look into `data`. Of two cards with one kind and id the higher version stays.
    """

    kind: str
    id: str
    origin: Origin
    ts: str
    version: int
    data: bytes = b""
    # The session with which it is forgotten, if it was made from one.
    session_id: str = ""
    # What it can be looked up by.
    tags: tuple[str, ...] = ()
    # When `redact` last rewrote it.
    redacted: str = ""

    def emptied(self) -> "Card":
        """Return what takes a note's place, wherever it is, once it is forgotten."""
        return structs.replace(self, version=FORGOTTEN_NOTE, data=b"", tags=())

    @property
    def is_forgotten_note(self) -> bool:
        return self.kind == NOTE and self.version >= FORGOTTEN_NOTE


# The ends of the reasons that tell only of padding, or of a missing line end.
_ALL_KEPT = (
    "records on one line",
    "all were kept",
    "NUL bytes were dropped",
    "NUL bytes end the file",
)


class Problem(Record, frozen=True):
    """A line or a file that could not be read as it stands."""

    file: str
    # 0 means the whole file.
    line: int
    reason: str

    @property
    def is_loss(self) -> bool:
        """Whether something was lost. Only the reason is stored, so that is what tells."""
        return not all(part.endswith(_ALL_KEPT) for part in self.reason.split("; "))


class Batch(Struct):
    """Records that are written together."""

    episodes: list[Episode] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    sessions: list[Session] = field(default_factory=list)
    chains: list[Chain] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    tombstones: list[Tombstone] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    # The excluded places of records that were left out, by the ids that a fork's copies keep.
    left_out: dict[str, tuple[Place, ...]] = field(default_factory=dict)
    retired: list[Retired] = field(default_factory=list)

    def session_ids(self) -> set[str]:
        """Return the sessions that any of its records belong to."""
        records = (self.episodes, self.members, self.sessions, self.cards)
        named = {record.session_id for some in records for record in some}
        return named.union(*(chain.session_ids for chain in self.chains))
