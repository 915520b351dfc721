"""State beside the records: read positions, the outbox, and the fleet's heartbeats and chores."""

from typing import Any

from msgspec import Struct, field, structs

from khipumaq.model import Batch, Chain, Problem, Record
from khipumaq.text import counted

_GIB = 2**30
# The server measures twice a day, and goes read-only two days after it is full.
_WARN_FROM = 0.8

# The named value that holds the time at which the last sweep ended.
LAST_SWEEP = "last_sweep"
# And the one by which the fleet store tells this store from others.
STORE_ID = "store_id"
# How far the outbox has been sent, as a `PushState`.
PUSH_STATE = "push"
# The sessions and notes that other machines have forgotten, as a JSON list.
FORGOTTEN_ELSEWHERE = "forgotten_elsewhere"
# What the fleet store last told of itself, as a `Heard`.
HEARD = "heard"
# The `REVISION` of the parsers by which the whole archive has been read.
PARSED_BY = "parsed_by"


class Token(Record, frozen=True):
    """A value left in the fleet store with each push.

    A machine that finds another one there compares the stores.
    """

    generation: int = 0
    nonce: str = ""


class Heartbeat(Record, frozen=True):
    """A machine's latest report to the fleet.

    It is kept by store, since machine ids and host names can be cloned.
    """

    store_id: str
    host: str
    person: str
    machine_id: str
    version: str
    # By the database's clock.
    seen: str
    silent_after_hours: int
    token: Token
    # Records that it has yet to send, and those that the database refused.
    backlog: int = 0
    refused: int = 0
    # Lines and files of its transcripts that could not be read as written.
    bad_lines: int = 0
    # Its last problem, and when that was.
    problem: str = ""
    problem_ts: str = ""
    retired: bool = False
    # Its login, and the patterns of its `share`.
    user: str = ""
    share: tuple[str, ...] = ()
    # When another of the person's machines last withdrew from the team what this one may list.
    overruled: str = ""
    # The administrator has forgotten its records, so it sends no more.
    dismissed: bool = False
    # It is one run of a login that comes and goes.
    ephemeral: bool = False

    @property
    def shown_as(self) -> tuple[str, str]:
        """The same for the heartbeats that are shown as one machine."""
        return self.person, self.user if self.ephemeral else self.store_id


class Chore(Record, frozen=True):
    """The latest result of regular work on the database, such as its backup."""

    name: str
    # By the database's clock.
    ts: str
    failed: bool
    detail: str
    due_hours: int
    last_success: str = ""


class Disk(Record, frozen=True):
    """Disk use, as ArangoDB's free licence counts and limits it."""

    used: int = field(name="bytesUsed")
    limit: int = field(name="bytesLimit")
    status: str = "good"

    @property
    def share(self) -> str:
        return f"{self.used / _GIB:.1f} of {self.limit / _GIB:.0f} GiB"

    @property
    def is_filling(self) -> bool:
        return self.status != "good" or self.used >= self.limit * _WARN_FROM

    @property
    def warning(self) -> str:
        return (
            f"The fleet store uses {self.share} that ArangoDB's free licence allows. Two days over"
            " that it turns read-only, and after two more it shuts down. Remove what you can spare,"
            " such as khipumaq 0.1's collections once they are imported, or get a licence."
        )


class Heard(Record, frozen=True):
    """What a push has learned of the fleet, for the hooks and greetings that use no network."""

    # The machines that have gone silent, and whether a chore had failed or was overdue.
    silent: tuple[str, ...] = ()
    has_failing_chore: bool = False
    # When the rest was asked for, which takes more of the server.
    counted: str = ""
    disk: Disk | None = None
    # What the person can read from other machines.
    episodes: int = 0
    sessions: int = 0
    newest: str = ""


class Mark(Record, frozen=True):
    """A place in a file's plain bytes, with checksums that tell if it is still the same file."""

    offset: int = 0
    lines: int = 0
    # CRC-32 of everything before the offset, and of just the start and the end of that.
    whole: int = 0
    edges: int = 0


class Position(Record, frozen=True):
    """How far a chain has followed its file, and the parser's state there."""

    chain: Chain
    # The chains of files with one name are numbered from 0.
    name: str
    number: int
    # Changes with every write, so that of two readers who began here only one can go on.
    token: str
    mark: Mark
    state: bytes
    side_digest: str = ""
    # Its latest marks before this one. A file that ends at one is an old copy, with nothing new.
    earlier: tuple[Mark, ...] = ()


class FileSignature(Record, frozen=True):
    """What `stat` says about a file. While it stays the same, the file is not opened."""

    size: int
    modified: int
    changed: int
    inode: int
    # The exclusions that kept the file out. It is looked at again when they change.
    excluded_by: str = ""


class SeenFile(Record, frozen=True):
    signature: FileSignature
    chain_id: str = ""


class Reading(Struct):
    """One stretch of a file, ready to be committed."""

    path: str
    # The path as problems name it.
    file: str
    # Of the archive lines in it.
    size: int = 0
    batch: Batch = field(default_factory=Batch)
    position: Position | None = None
    # The token of the position that this continues; empty for a new chain.
    follows: str = ""
    # Set on the stretch that ends the file.
    seen: SeenFile | None = None
    # These take the place of the file's problems from `first_line` on.
    problems: list[Problem] = field(default_factory=list)
    first_line: int = 1
    # Set by the commit: its session has a tombstone, so nothing may be kept of it.
    is_forgotten: bool = False


class Refusal(Record, frozen=True):
    """A stretch of the outbox of which the fleet store refused some records."""

    after: int
    last: int
    refused: int
    reason: str


class Terms(Record, frozen=True):
    """What the settings said about the team, from a time on."""

    start: str
    share: tuple[str, ...]
    since: str
    # The patterns that kept a project on this machine.
    kept: tuple[str, ...]


class PushState(Record, frozen=True):
    """How far the outbox has been sent."""

    cursor: int = 0
    # The token last left in the fleet store. The next may be there too, if a reply was lost.
    token: Token = Token()
    next_token: Token = Token()
    # An episode that the fleet store had. It shows a loss that left the token in place.
    last_sent: str = ""
    # When a comparison is to be repeated.
    compare_again: str = ""
    # Stands for the `local_only` setting under which the cursor passed over records.
    local_only: str = ""
    # Likewise for `share`, and its earlier patterns, by which the team's copy is yet to be judged.
    sharing: str = ""
    shared: tuple[str, ...] = ()
    # What the settings have said over time, and the sessions that were handed private text.
    terms: tuple[Terms, ...] = ()
    quoting: tuple[str, ...] = ()
    # The heartbeat's `overruled` that has been answered.
    overruled: str = ""
    # The team may be able to read what it should not.
    must_withdraw: bool = False
    # Stands for the orders and tombstones that have been taken in.
    orders: tuple[int, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    # The host name and machine id that this store has pushed as.
    machine: tuple[str, ...] = ()
    # The person's other machines in that database, so that one which loses them can be told again.
    database: str = ""
    peers: tuple[Heartbeat, ...] = ()
    # The sessions that another machine had sent first. The fleet store knows where they are from.
    copies: tuple[str, ...] = ()
    # Why the last push failed, if it did.
    failure: str = ""
    # The last failure that there ever was, and its time.
    problem: str = ""
    problem_ts: str = ""

    @property
    def unsent(self) -> int:
        """The cursor before all that the fleet store lacks."""
        return min([self.cursor, *(each.after for each in self.refusals)])

    @property
    def refused(self) -> int:
        return sum(refusal.refused for refusal in self.refusals)

    @property
    def refusal_notice(self) -> str:
        return (
            f"The fleet store refused {counted(self.refused, 'record')} of this machine:"
            f" {self.refusals[0].reason}. They are kept here, and each sweep offers them again."
        )

    def rewound(self, **changes: Any) -> "PushState":
        """Go back to the outbox's start. The orders are then taken in again too."""
        return structs.replace(self, cursor=0, orders=(), **changes)

    def expects(self, found: Heartbeat | None) -> bool:
        return (found.token if found else Token()) in (self.token, self.next_token)
