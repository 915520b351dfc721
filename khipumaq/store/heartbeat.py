"""What the fleet store knows of each machine, of the chores done for it, and of its disk."""

from msgspec import field

from khipumaq.model import Record

_GIB = 2**30
# The server measures twice a day, and goes read-only two days after it is full.
_WARN_FROM = 0.8


class Token(Record, frozen=True):
    """Left in the fleet store with each push. A machine that finds another one there compares."""

    generation: int = 0
    nonce: str = ""


class Heartbeat(Record, frozen=True):
    """One for each local store, since machine ids and host names can be cloned."""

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
