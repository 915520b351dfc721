"""Takes secrets out of stored sessions, in this machine's store or in the fleet's.

The archive's lines are redacted, and the episodes are made from them again. Masking an episode
would not do: a long output is stored shortened, perhaps in the middle of the secret.
"""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee

import msgspec
from msgspec import structs

from khipumaq import times
from khipumaq.clients.scrub import Scrubber
from khipumaq.config import Settings
from khipumaq.ingest import rewriting
from khipumaq.ingest.families import Family, families
from khipumaq.ingest.replay import Replay
from khipumaq.ingest.rewriting import changes
from khipumaq.model import Batch, Card, Chain, Episode, Origin, Session
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_episode, masked_origin, masked_session
from khipumaq.store import archive
from khipumaq.store.cards import notes_of
from khipumaq.store.protocol import Filter, Store
from khipumaq.store.sqlite import SqliteStore, scratch_store
from khipumaq.system.paths import Dirs


@dataclass(frozen=True)
class Redaction:
    """One way to redact what is stored."""

    redactor: Redactor
    # When it was decided on.
    ts: str
    # Given a chunk's chain, number and lines, it redacts what the redactor would not.
    also: Callable[[Chain, int, bytes], bytes] = lambda chain, number, plain: plain
    # Raise `StructureError` where a transcript would no longer yield the same episodes.
    strict: bool = False

    def chunks(self, store: Store, chain: Chain) -> Iterator[tuple[bytes, bytes]]:
        """Yield each chunk's lines as they are stored and as they will be."""
        scrubber = Scrubber(self.redactor)
        # The fleet store can have a chain's header ahead of its last chunks.
        read = archive.chunks_of if isinstance(store, SqliteStore) else archive.leading_chunks
        stored, again = tee(read(store, chain))
        pairs = (
            (plain, rewriting.scrubbed(self.also(chain, number, plain), scrubber))
            for number, plain in enumerate(again)
        )
        cleaned = rewriting.with_keys(chain, self.header(chain), pairs, self.strict)
        return zip(stored, cleaned, strict=True)

    def header(self, chain: Chain) -> Chain:
        origin = masked_origin(chain.origin, self.redactor)
        return structs.replace(chain, origin=origin, redacted=max(chain.redacted, self.ts))


def redact_local(
    local: SqliteStore, session_ids: Collection[str], redaction: Redaction, progress: Progress
) -> None:
    """Redact sessions in this machine's store, a family in each transaction.

    Purge the store afterwards.
    """
    progress.start(len(session_ids))
    for family in families(local, session_ids):
        with local.transaction():
            # A hook may have added to them since they were listed.
            chains = list(filter(None, (local.chain(chain.id) for chain in family.chains)))
            batch, states = redacted_records(local, family._replace(chains=chains), redaction)
            if batch.chains or batch.episodes or batch.sessions:
                # All are written again, which has their profiles, errors and vectors made anew.
                episodes = _episodes(local, family) | {each.key: each for each in batch.episodes}
                batch.episodes = list(episodes.values())
                local.overwrite(batch, family.session_ids)
                for chain in batch.chains:
                    local.replace_state(chain.id, states[chain.id], uuid.uuid4().hex)
        progress.advance(len(set(family.session_ids).intersection(session_ids)))


def redact_remembered(local: SqliteStore, dirs: Dirs) -> bool:
    """Take out again the texts that were given to `redact`. Returns whether any was there."""
    from khipumaq.notes.notes import redacted_note

    redactor, now = Redactor(Settings(dirs), only_remembered=True), times.stamp(times.now())
    session_ids = {change.session_id for change in changes(local, local.chains(), redactor)}
    redact_local(local, session_ids, Redaction(redactor, now), Progress())
    notes = notes_of(local)
    cards = [stamped(new, now) for note in notes if (new := redacted_note(note, redactor)) != note]
    local.overwrite(Batch(cards=cards), ())
    return bool(session_ids or cards)


def stamped(note: Card, ts: str) -> Card:
    return structs.replace(note, redacted=max(note.redacted, ts))


def redacted_records(
    store: Store,
    family: Family,
    redaction: Redaction,
    is_own: Callable[[Origin], bool] = lambda origin: True,
) -> tuple[Batch, dict[str, bytes]]:
    """Return those of one's own records that change, and each chain's final parser state."""
    batch, states = Batch(), {}
    with scratch_store() as fresh:
        replay = Replay(fresh, Progress())
        for chain in family.chains:
            changed, header = Batch(), redaction.header(chain)
            lines = _noting_changes(chain, redaction.chunks(store, chain), changed)
            states[chain.id] = msgspec.msgpack.encode(replay.read(header, lines))
            if is_own(chain.origin) and (changed.chunks or header.origin != chain.origin):
                batch.chains.append(header)
                batch.chunks += changed.chunks
        replay.finish()
        for stored in _episodes(store, family).values():
            episode = _episode(stored, fresh.episode(stored.key), redaction.redactor)
            batch.episodes += [episode] * (episode != stored and is_own(stored.origin))
        for session_id in family.session_ids:
            for old, _ in store.sessions(Filter(session_id=session_id), 1):
                session = _session(old, fresh.session(session_id), redaction.redactor)
                batch.sessions += [session] * (session != old and is_own(old.origin))
    return batch, states


def _noting_changes(
    chain: Chain, chunks: Iterable[tuple[bytes, bytes]], changed: Batch
) -> Iterator[bytes]:
    for number, (plain, clean) in enumerate(chunks):
        if clean != plain:
            changed.chunks.append(archive.chunk_of(chain.id, number, clean))
        yield clean


def _episodes(store: Store, family: Family) -> dict[str, Episode]:
    keys = dict.fromkeys(m.key for each in family.session_ids for m in store.members(each))
    return {episode.key: episode for episode in store.get(list(keys)).values()}


def _episode(stored: Episode, made: Episode | None, redactor: Redactor) -> Episode:
    stored = structs.replace(stored, origin=masked_origin(stored.origin, redactor))
    # The fleet store can have an episode ahead of its lines.
    if not made or len(made.steps) != len(stored.steps) or (stored.response and not made.response):
        return masked_episode(stored, redactor)
    words = ("user_message", "response", "reasoning", "steps", "model", "branch")
    return structs.replace(stored, **{name: getattr(made, name) for name in words})


def _session(stored: Session, made: Session | None, redactor: Redactor) -> Session:
    # A title is cut short too.
    title = made.title if made and made.title_rank == stored.title_rank else stored.title
    return masked_session(structs.replace(stored, title=title), redactor)
