"""The part of a store that cannot be derived again, as a backup and a rebuild need it."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec import structs

from khipumaq.model import NOTE, Card, Chain, Record
from khipumaq.store.local import STORE_ID, FileSignature, Position, PushState, SeenFile, Token
from khipumaq.store.sqlite.connection import StoreFile, explained
from khipumaq.store.sqlite.store import SqliteStore

# The named value that lists the tokens which this store has lately left in its backup.
_TOKENS = "backup_tokens"
_TOKENS_KEPT = 16
# The mark of a session or prompt that was met in a client's own record, so that no mirror of it is
# read instead. Once that session is forgotten, nothing else remembers it.
MET = msgspec.msgpack.encode(SeenFile(FileSignature(0, 0, 0, 0)))


class Archived(Record, frozen=True):
    """What one store or backup has of a chain, without the chunks' data."""

    chain: Chain
    # Of each chunk. It is empty where a damaged store no longer knows it.
    digests: tuple[str, ...]
    attachments: tuple[str, ...] = ()
    # Without the parser's state, which reading the chain gives again.
    position: Position | None = None
    # Chains are read again in this order.
    order: int = 0


class Identity(Record, frozen=True):
    """Who a store is to the fleet, and what it must keep out besides its tombstones."""

    store_id: str = ""
    push: PushState = PushState()
    forgotten_elsewhere: tuple[str, ...] = ()
    forgotten_notes: tuple[str, ...] = ()
    forgotten_claims: tuple[str, ...] = ()

    def joined(self, other: "Identity") -> "Identity":
        """Return this identity, with all that either has forgotten."""
        names = ("forgotten_elsewhere", "forgotten_notes", "forgotten_claims")
        both = {
            name: tuple(sorted({*getattr(self, name), *getattr(other, name)})) for name in names
        }
        return structs.replace(self, **both)


@contextmanager
def open_originals(path: Path | None) -> Iterator["Originals"]:
    """Open a store as it is. One that does not exist reads as empty."""
    with explained(path or Path("in memory")):
        database = StoreFile(path if path and path.exists() else None)
        with closing(database.db):
            yield Originals(database)


class Originals(SqliteStore):
    def last_number(self) -> int:
        """Return the sequence number of the latest write."""
        return self._number("SELECT CAST(value AS INTEGER) FROM meta WHERE name = 'seq'")

    def chain_ids(self, until: int = 2**62) -> list[str]:
        """Return the ids of the chains that were begun by this sequence number."""
        rows = self._db.execute("SELECT id FROM chains WHERE first_seq <= ?", [until])
        return [chain_id for (chain_id,) in rows]

    def changed_chains(self, after: int) -> list[str]:
        rows = self._db.execute(
            "SELECT id FROM chains WHERE seq > :after"
            " UNION ALL SELECT chain FROM links WHERE seq > :after"
            " UNION ALL SELECT chain FROM attached WHERE seq > :after",
            {"after": after},
        )
        return list(dict.fromkeys(chain_id for (chain_id,) in rows))

    def archived(self, chain_id: str) -> Archived | None:
        if not (chain := self.chain(chain_id)):
            return None
        position = self.position(chain_id)
        attached = "SELECT digest FROM attached WHERE chain = ? ORDER BY seq"
        return Archived(
            chain,
            tuple(self.digests(chain_id)),
            tuple(digest for (digest,) in self._db.execute(attached, [chain_id])),
            position and structs.replace(position, state=b"", token=""),
            self._number("SELECT first_seq FROM chains WHERE id = ?", [chain_id]),
        )

    def chunk_data(self, digest: str) -> bytes:
        row = self._db.execute("SELECT data FROM chunks WHERE digest = ?", [digest]).fetchone()
        return row[0] if row else b""

    def attachment_digests(self) -> set[str]:
        return {digest for (digest,) in self._db.execute("SELECT digest FROM attachments")}

    def notes(self, after: int = 0, until: int = 2**62) -> list[Card]:
        rows = self._db.execute(
            "SELECT body FROM cards WHERE kind = ? AND seq > ? AND seq <= ?", (NOTE, after, until)
        )
        return [self._codec.unpack(body, Card) for (body,) in rows]

    def departed(self) -> set[str]:
        """Return the ids of the chains that were renamed, or removed for a tombstone."""
        return {chain_id for (chain_id,) in self._db.execute("SELECT chain FROM departed")}

    def add_departed(self, chain_id: str) -> None:
        with self._transaction():
            self._db.execute("INSERT OR IGNORE INTO departed VALUES (?)", [chain_id])

    def count_departed(self) -> int:
        return self._number("SELECT count(*) FROM departed")

    def marks(self) -> set[bytes]:
        rows = self._db.execute("SELECT path_digest FROM files WHERE body = ?", [MET])
        return {digest for (digest,) in rows}

    def add_marks(self, digests: Iterable[bytes]) -> None:
        with self._transaction():
            rows = ((digest, MET) for digest in digests)
            self._db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", rows)

    def identity(self) -> Identity:
        forgotten = self.forgotten()
        return Identity(
            self.value(STORE_ID) or "",
            self.push_state(),
            tuple(sorted(self.forgotten_elsewhere())),
            tuple(sorted(forgotten.note_ids)),
            tuple(sorted(forgotten.claim_ids)),
        )

    def tokens(self) -> list[Token]:
        """Return the store's tokens.

        A backup with one of them was made from this store, and not from another state of it.
        """
        return msgspec.json.decode(self.value(_TOKENS) or "[]", type=list[Token])

    def add_token(self, token: Token) -> int:
        """Record a token. Returns the sequence number that any store with it has reached."""
        with self._transaction(durable=True):
            tokens = msgspec.json.encode([*self.tokens(), token][-_TOKENS_KEPT:]).decode()
            self.swap(_TOKENS, self.value(_TOKENS), tokens)
            return self.last_number()
