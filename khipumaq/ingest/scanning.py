"""Finds what a redactor would change in the archive."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from khipumaq.ingest import archive, rewriting
from khipumaq.ingest.scrub import Scrubber
from khipumaq.model import Chain
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_origin
from khipumaq.store.protocol import Store


class Change(NamedTuple):
    """The lines of one chunk that would change, as they are and as they would be."""

    chain: Chain
    lines: list[tuple[bytes, bytes]]

    @property
    def session_id(self) -> str:
        """A file's own session is the last that it names."""
        return self.chain.session_ids[-1] if self.chain.session_ids else ""


def changes(
    store: Store, chains: Iterable[Chain], redactor: Redactor, progress: Progress | None = None
) -> Iterator[Change]:
    """A change without lines is one in the name of the chain's file or folder."""
    scrubber = Scrubber(redactor)
    for chain in chains:
        if masked_origin(chain.origin, redactor) != chain.origin:
            yield Change(chain, [])
        for plain in archive.intact_chunks(store, chain):
            if (clean := rewriting.scrubbed(plain, scrubber)) != plain:
                yield Change(chain, list(rewriting.changed_lines(plain, clean)))
        if progress:
            progress.advance(1)
