"""What a store lacks that its backup has, and what is wrong with the backup."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import msgspec

from khipumaq.backup import locating
from khipumaq.backup.copy import Copy, Header
from khipumaq.backup.locating import Location
from khipumaq.config import Settings
from khipumaq.errors import BackupError, DamagedError, KhipumaqError
from khipumaq.model import NOTE, Card, derived_key
from khipumaq.notices import Notice
from khipumaq.store.local import Token
from khipumaq.store.sqlite.originals import Archived, Originals, open_originals
from khipumaq.system.files import locked, shares_disk
from khipumaq.system.paths import Dirs
from khipumaq.text import all_counted, counted

_LOST = "The store was lost, emptied or replaced by an older copy"


@dataclass
class Survey:
    """How a store and its backup stand."""

    location: Location
    # The copies that can be read and hold anything, with the one in use first.
    copies: list[Copy] = field(default_factory=list)
    header: Header | None = None
    # A sentence, if the store is not as the backup last saw it.
    loss: str = ""
    # Why the backup cannot be used now.
    failure: str = ""
    # Whether the store has anything that is yet to be copied.
    is_behind: bool = False
    shares_disk: bool = False
    # A sentence for each kind of damage to the backup.
    damage: list[str] = field(default_factory=list)

    @property
    def can_rebuild(self) -> bool:
        return bool(self.copies) or not self.failure


def survey(settings: Settings, compare: bool = False, verify: bool = False) -> Survey:
    """Find how the store and its backup stand. A store that cannot be read counts as empty.

    Their records are compared if their tokens differ, or with `compare`. With `verify`, every file
    of the backup is read too. It changes nothing.
    """
    dirs = settings.dirs
    with ExitStack() as stack:
        if locating.lock_file(dirs).exists():
            with suppress(OSError):
                stack.enter_context(locked(locating.lock_file(dirs)))
        with (
            suppress(DamagedError, msgspec.DecodeError),
            open_originals(dirs.store) as store,
            store.snapshot(),
        ):
            return _survey(settings, store, compare or verify, verify)
        with open_originals(None) as store:
            return _survey(settings, store, compare=False, verify=False)


def _survey(settings: Settings, store: Originals, compare: bool, verify: bool) -> Survey:
    tokens = store.tokens()
    location = locating.locate(settings, tokens)
    found = Survey(location, failure=location.away_notice() if location.is_away else "")
    for copy in (location.copy, *(Copy(each.path) for each in location.former)):
        try:
            header = copy.header()
            if not (header or copy.has_records()):
                continue
            if (compare or not follows(header, tokens)) and (what := lacking(store, copy)):
                found.loss = found.loss or f"{_LOST}: it lacks {what} that its backup has."
            found.copies.append(copy)
            if copy is location.copy:
                found.header = header
        except (OSError, BackupError) as error:
            found.failure = found.failure or failure_notice(copy, error)
    if not found.copies and _is_lost(settings.dirs, tokens):
        found.loss = f"{_LOST}, and its backup is {'out of reach' if found.failure else 'gone'}."
    if not found.failure:
        found.shares_disk = shares_disk(location.copy.path, settings.dirs.store)
        found.is_behind = is_behind(store, found.header)
        try:
            found.damage = list(_damage(store, found, tokens)) if verify else []
        except OSError as error:
            found.failure = failure_notice(location.copy, error)
    return found


def loss_notices(dirs: Dirs) -> list[Notice]:
    """Tell whether the store is not as it was left, without touching a backup on another disk."""
    with suppress(OSError, KhipumaqError, msgspec.DecodeError):
        # Read first, since a store gets each token before it is remembered.
        last = _last_token(dirs)
        with open_originals(dirs.store) as store:
            if last and _lacks(store.tokens(), last):
                return [
                    Notice(
                        "store-lost",
                        f"{_LOST}, so this answer may lack much. Run `khipumaq sweep`, which"
                        " rebuilds it from its backup.",
                    )
                ]
    return []


def failure_notice(copy: Copy, error: Exception) -> str:
    cause = f"{error.strerror}." if isinstance(error, OSError) and error.strerror else str(error)
    return (
        f"Could not reach the backup {copy.path}: {cause} The next sweep that does brings it up to"
        " date, and finishes any `forget` or `redact`."
    )


def follows(header: Header | None, tokens: Sequence[Token]) -> bool:
    """Whether the backup was made from this very store, so that its cursor means something."""
    return header is not None and header.token in tokens


def is_behind(store: Originals, header: Header | None) -> bool:
    """Whether the store has anything to copy."""
    if not header:
        return store.last_number() > 0
    after = header.cursor
    return (
        not follows(header, store.tokens())
        or bool(store.changed_chains(after) or store.notes(after) or store.outbox.tombstones(after))
        or store.count_departed() != header.departed
    )


def covers(ours: Archived, kept: Archived) -> bool:
    """Whether the store's chain may take the place of the backup's."""
    if ours.chain.redacted == kept.chain.redacted:
        return ours.digests[: len(kept.digests)] == kept.digests
    return ours.chain.redacted > kept.chain.redacted and len(ours.digests) >= len(kept.digests)


def note_covers(ours: Card, kept: Card) -> bool:
    return ours.is_forgotten_note or (
        ours.version >= kept.version and ours.redacted >= kept.redacted
    )


def rest_id(chain_id: str) -> str:
    """Return the id under which a store keeps what is left of a chain that has lost chunks."""
    return derived_key("rest", chain_id)


def is_obsolete(store: Originals, copy: Copy, kept: Archived, departed: set[str]) -> bool:
    """Whether there is evidence that a chain which the store does not have is meant to be gone."""
    rest = store.chain(rest_id(kept.chain.id))
    return (
        copy.is_forgotten(kept.chain.session_ids)
        or kept.chain.id in departed
        or bool(rest and rest.redacted > kept.chain.redacted and _intact(copy, kept) <= rest.chunks)
    )


def lacking(store: Originals, copy: Copy) -> str:
    """Count what the store could get back from this copy, or return "" if there is nothing."""
    forgotten = {each.session_id for each in store.all_tombstones()}
    departed, forgotten_notes = store.departed(), store.forgotten().note_ids
    chains = [
        kept
        for kept in copy.chains()
        if forgotten.isdisjoint(kept.chain.session_ids)
        and _lacks_chain(store, copy, kept, departed)
    ]
    notes = [
        kept
        for kept in copy.notes()
        if kept.id not in forgotten_notes
        and not any(note_covers(ours, kept) for ours in store.cards(NOTE, [kept.id]))
    ]
    tombstones = [each for each in copy.tombstones() if each.session_id not in forgotten]
    counts = {"transcript": len(chains), "note": len(notes), "tombstone": len(tombstones)}
    return all_counted(counts)


def _lacks_chain(store: Originals, copy: Copy, kept: Archived, departed: set[str]) -> bool:
    if ours := store.archived(kept.chain.id):
        missing = set(kept.attachments).difference(ours.attachments)
        return not covers(ours, kept) or any(copy.attachment(each) is not None for each in missing)
    if is_obsolete(store, copy, kept, departed):
        return False
    rest = store.chain(rest_id(kept.chain.id))
    return _intact(copy, kept) > (rest.chunks if rest else 0)


def _intact(copy: Copy, kept: Archived) -> int:
    """Count the chunks of this chain that the backup has whole."""
    return sum(copy.lines(kept.chain.id, *each) is not None for each in enumerate(kept.digests))


def _damage(store: Originals, found: Survey, tokens: Sequence[Token]) -> Iterator[str]:
    """Yield the damage in the backup that the store can repair."""
    copy, header, known = found.location.copy, found.header, found.location.known
    if not header:
        if known and known.before.nonce and not found.loss:
            yield f"The backup {copy.path} is missing, or its `backup.json` is damaged."
        return
    if not follows(header, tokens):
        return
    later = store.outbox.tombstones(header.cursor)
    tombstones = [each for each in store.outbox.tombstones() if each not in later]
    # A chain that was renamed since is not there yet.
    waiting = {i for i in store.changed_chains(header.cursor) if not copy.chain(i)}
    copied = set(store.chain_ids(header.cursor)) - waiting
    counts = {
        "transcript": sum(not _is_whole(store, copy, chain_id) for chain_id in copied),
        "note": sum(not copy.note(each.id) for each in store.notes(until=header.cursor)),
        "tombstone": sum(not copy.tombstone(each.session_id) for each in tombstones),
        "other file": not copy.identity(),
    }
    for noun, count in counts.items():
        if count:
            yield f"The backup {copy.path} has lost {counted(count, noun)}, wholly or in part."


def _is_whole(store: Originals, copy: Copy, chain_id: str) -> bool:
    if not (kept := copy.chain(chain_id)):
        return False
    return all(copy.lines(chain_id, *each) is not None for each in enumerate(kept.digests)) and all(
        copy.attachment(each) is not None or store.attachment(each) is None
        for each in kept.attachments
    )


def _last_token(dirs: Dirs) -> Token | None:
    if known := locating.known_copies(dirs):
        return known[0].token
    headers = filter(None, (copy.header() for copy in locating.in_data_folder(dirs)))
    return next((header.token for header in headers), None)


def _is_lost(dirs: Dirs, tokens: Sequence[Token]) -> bool:
    return any(_lacks(tokens, each.token) for each in locating.known_copies(dirs)[:1])


def _lacks(tokens: Sequence[Token], last: Token) -> bool:
    # A store keeps only its latest tokens.
    return last not in tokens and not (tokens and tokens[0].generation > last.generation)
