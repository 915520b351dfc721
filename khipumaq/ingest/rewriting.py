"""Redacts lines that are already archived, so that they yield the same keys as before."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import structs

from khipumaq.clients.lines import Block, decode_line
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.table import new_parser
from khipumaq.errors import KhipumaqError
from khipumaq.ingest.chains import is_keys_line, key_pairs, keys_line
from khipumaq.ingest.replay import feed
from khipumaq.model import Chain, Episode
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_origin
from khipumaq.redaction.spans import MARK, replaced_texts
from khipumaq.store import archive
from khipumaq.store.protocol import Store
from khipumaq.text import without_escapes


class StructureError(KhipumaqError):
    """Redacting would remove something that is needed to parse the transcript."""


def rewritten(chain: Chain, chunks: Iterable[bytes], scrubber: Scrubber) -> Iterator[bytes]:
    """Yield each of the chain's chunks, redacted by today's rules."""
    masked = structs.replace(chain, origin=masked_origin(chain.origin, scrubber.redactor))
    return with_keys(chain, masked, ((plain, scrubbed(plain, scrubber)) for plain in chunks))


def scrubbed(plain: bytes, scrubber: Scrubber) -> bytes:
    """Redact one chunk. Its keys may have changed: see `with_keys`."""
    lines = (line.data for line in scrubber.lines(Block(_joined(_content(plain)), 1)))
    return _with_content(plain, lines)


def with_keys(
    chain: Chain, redacted: Chain, chunks: Iterable[tuple[bytes, bytes]], strict: bool = False
) -> Iterator[bytes]:
    """Yield the second of each pair of an old and a redacted chunk, with the line that keeps its
    keys.

    With `strict` it raises StructureError if the two do not yield the same episodes.
    """
    old, new = new_parser(chain), new_parser(redacted)
    kept: dict[str, str] = {}
    for plain, clean in chunks:
        feed(old, plain)
        feed(new, _joined(_content(clean)))
        for line in filter(is_keys_line, clean.split(b"\n")):
            kept |= msgspec.json.decode(line).get("keys", {})
        before = _by_place(old.harvest(chain.origin, open_end=True).episodes)
        after = _by_place(new.harvest(redacted.origin, open_end=True).episodes)
        if strict and _shape(before) != _shape(after):
            raise StructureError(chain.session_ids[-1] if chain.session_ids else chain.id)
        keys: dict[str, str] = {}
        for place in sorted(before.keys() & after.keys()):
            keys = key_pairs(after[place], before[place]) | keys
        changed = {now: key for now, key in sorted(keys.items()) if kept.get(now, now) != key}
        kept |= changed
        yield clean + _joined([keys_line(changed)] if changed else [])


def with_marks_of(plain: bytes, other: bytes, sizes: Collection[int] | None = None) -> bytes:
    """Return the chunk, with each line that another copy has further redacted taken from that copy.

    With `sizes`, only texts of these lengths may have been replaced.
    """
    own, others = _content(plain), _content(other)
    taken = [
        theirs if replacements(ours, theirs, sizes) else ours
        for ours, theirs in zip(own, others, strict=False)
    ]
    return _with_content(plain, taken + own[len(taken) :])


def is_same_but_for_marks(plain: bytes, other: bytes) -> bool:
    """Whether two chunks differ only in that one has some lines further redacted."""
    own, others = _content(plain), _content(other)
    return len(own) == len(others) and all(
        ours == theirs or replacements(ours, theirs) or replacements(theirs, ours)
        for ours, theirs in zip(own, others, strict=True)
    )


def has_same_lines(plain: bytes, other: bytes) -> bool:
    """Whether two chunks are equal, apart from the lines that keep keys."""
    return _content(plain) == _content(other)


def changed_lines(plain: bytes, clean: bytes) -> Iterator[tuple[bytes, bytes]]:
    pairs = zip(_content(plain), _content(clean), strict=False)
    return (pair for pair in pairs if pair[0] != pair[1])


def replacements(line: bytes, redacted: bytes, sizes: Collection[int] | None = None) -> list[str]:
    """Return the texts that became marks.

    Empty if the lines are equal, or differ in anything else.
    """
    found: list[str] = []
    for text, marked in changed_strings(line, redacted):
        texts = _texts(text, marked, sizes) or _texts(without_escapes(text), marked, sizes)
        if not texts:
            return []
        found += (each for each in texts if not MARK.fullmatch(each))
    return found


def changed_strings(line: bytes, redacted: bytes) -> Iterator[tuple[str, str]]:
    """Yield the values of two JSON lines that differ, side by side."""
    if line == redacted:
        return
    pairs: list[tuple[object, object]] = [
        (decode_line(line).records, decode_line(redacted).records)
    ]
    while pairs:
        match pairs.pop():
            case dict(ours), dict(theirs) if len(ours) == len(theirs):
                pairs.append(([*map(list, ours.items())], [*map(list, theirs.items())]))
            case list(ours), list(theirs) if len(ours) == len(theirs):
                pairs += reversed([*zip(ours, theirs, strict=True)])
            case ours, theirs if ours != theirs:
                yield str(ours), theirs if isinstance(theirs, str) else ""


def _texts(text: str, marked: str, sizes: Collection[int] | None) -> list[str] | None:
    """Return what each mark stands for, where each text has one of these lengths or is a mark."""
    if sizes is None:
        return replaced_texts(text, marked)

    def sizes_at(at: int) -> Collection[int]:
        return [*sizes, len(mark[0])] if (mark := MARK.match(text, at)) else sizes

    first, *pieces = MARK.split(marked)
    # By how much of the text they explain.
    readings: dict[int, list[str]] = {len(first): []} if text.startswith(first) else {}
    for piece in pieces:
        readings = {
            at + size + len(piece): [*texts, text[at : at + size]]
            for at, texts in readings.items()
            for size in sizes_at(at)
            if text.startswith(piece, at + size)
        }
    return readings.get(len(text))


def _content(plain: bytes) -> list[bytes]:
    return [line for line in plain.split(b"\n") if line and not is_keys_line(line)]


def _with_content(plain: bytes, lines: Iterable[bytes]) -> bytes:
    """Return the chunk with new content. The lines that keep keys stay at its end."""
    return _joined([*lines, *filter(is_keys_line, plain.split(b"\n"))])


def _joined(lines: list[bytes]) -> bytes:
    return b"\n".join([*lines, b""])


def _by_place(episodes: list[Episode]) -> dict[tuple[str, str, int], Episode]:
    return {(each.session_id, each.agent_id, each.number): each for each in episodes}


def _shape(episodes: dict[tuple[str, str, int], Episode]) -> dict[object, tuple[object, ...]]:
    return {
        place: (each.ts, bool(each.user_message), bool(each.response), len(each.steps))
        for place, each in episodes.items()
    }


class Change(NamedTuple):
    """The lines of one chunk that would change, as they are and as they would be."""

    chain: Chain
    lines: list[tuple[bytes, bytes]]

    @property
    def session_id(self) -> str:
        """Return the file's own session, which is the last that it names."""
        return self.chain.session_ids[-1] if self.chain.session_ids else ""


def changes(
    store: Store, chains: Iterable[Chain], redactor: Redactor, progress: Progress | None = None
) -> Iterator[Change]:
    """Yield what today's rules would redact.

    A change without lines is in the name of a file or folder.
    """
    scrubber = Scrubber(redactor)
    for chain in chains:
        if masked_origin(chain.origin, redactor) != chain.origin:
            yield Change(chain, [])
        for plain in archive.intact_chunks(store, chain):
            if (clean := scrubbed(plain, scrubber)) != plain:
                yield Change(chain, list(changed_lines(plain, clean)))
        if progress:
            progress.advance(1)
