"""What only a machine's own store keeps: how far each of its files has been read."""

from msgspec import Struct, field

from khipumaq.model import Batch, Chain, Problem, Record

# The named value that holds the time at which the last sweep ended.
LAST_SWEEP = "last_sweep"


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


class Signature(Record, frozen=True):
    """What `stat` says about a file. While it stays the same, the file is not opened."""

    size: int
    modified: int
    changed: int
    inode: int
    # The exclusions that kept the file out. It is looked at again when they change.
    excluded_by: str = ""


class Seen(Record, frozen=True):
    signature: Signature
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
    seen: Seen | None = None
    # These take the place of the file's problems from `first_line` on.
    problems: list[Problem] = field(default_factory=list)
    first_line: int = 1
