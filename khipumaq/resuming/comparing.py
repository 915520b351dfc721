"""Compares transcripts by what was said in them.

Their bytes would not do: a move, a migration or a redaction changes those and nothing that counts.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from khipumaq.ingest.decode import is_whole
from khipumaq.ingest.labels import peek_records
from khipumaq.ingest.scrub import Scrubber
from khipumaq.ingest.stream import UnreadableError, open_stream
from khipumaq.model import Chain
from khipumaq.resuming.archived import Version
from khipumaq.sources.fields import BadRecordError, Json
from khipumaq.sources.table import SOURCES, new_parser
from khipumaq.sources.trail import LEFT_OUT

_RECORDS_PER_HARVEST = 500


class Gist(NamedTuple):
    # The time of the last episode.
    latest: str
    # A hash for each prompt and each reply.
    said: frozenset[int]


def gist_of(chain: Chain, records: Iterable[Json]) -> Gist:
    parser, latest = new_parser(chain), ""
    said: set[int] = set()

    def harvest(open_end: bool) -> None:
        nonlocal latest
        for episode in parser.harvest(chain.origin, open_end).episodes:
            latest = max(latest, episode.ts)
            # The mark of a turn that was left out is in no client's file.
            if episode.user_message not in ("", LEFT_OUT):
                said.add(hash(episode.turn))
            if episode.response:
                said.add(hash((episode.key, episode.response)))

    for number, record in enumerate(records, 1):
        with suppress(BadRecordError):
            parser.read(record)
        if number % _RECORDS_PER_HARVEST == 0:
            harvest(open_end=False)
    harvest(open_end=True)
    return Gist(latest, frozenset(said))


def best_of(versions: list[Version], person: str) -> tuple[Version, list[Version]]:
    """The version that went on the longest, and those of the others that have what it lacks."""
    if len(versions) == 1:
        return versions[0], []
    gists = {version: gist_of(version.chain, version.records()) for version in versions}

    def rank(version: Version) -> tuple[object, ...]:
        chain, gist = version.chain, gists[version]
        is_whole_file = not version.is_cut, not chain.origin.imported
        is_own = chain.origin.person == person
        return *is_whole_file, gist.latest, len(gist.said), is_own, chain.modified

    # Of equals, the one that was archived last: a migration may keep the file's time.
    best = max(reversed(versions), key=rank)
    others = (version for version in versions if version is not best)
    return best, [v for v in others if v.is_cut or not gists[v].said <= gists[best].said]


def lacks(file: Path, version: Version, scrubber: Scrubber) -> int:
    """How many of the version's prompts and replies are not in the file."""
    wanted = gist_of(version.chain, version.records()).said
    source = SOURCES[version.chain.origin.client]

    def redacted() -> Iterator[Json]:
        with suppress(OSError, UnreadableError), open_stream(file, source) as stream:
            for block in stream.blocks(is_whole):
                yield from (line.record for line in scrubber.lines(block))

    # A restored file is as the archive has it, and an original has its secrets still.
    missing = wanted - gist_of(version.chain, peek_records(file, source)).said
    return len(missing - gist_of(version.chain, redacted()).said) if missing else 0
