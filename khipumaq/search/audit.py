"""Shows how well the parsers fit the transcripts: how prompts begin, and what they do not know.

A client's own text repeats word for word, so where it passes for a prompt it heads the list.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator

from khipumaq.model import Chain, Episode
from khipumaq.results import Quoting, Result
from khipumaq.store import archive
from khipumaq.store.protocol import Store
from khipumaq.text import one_line, regex

_OPENING_WORDS = 3
_EXAMPLE_LENGTH = 120
_WORD = regex(r"[</][\w:-]+|[^\W\d_]+")


class Opening(Result):
    opening: str
    client: str
    count: int
    # Of one such prompt.
    key: str
    session_id: str
    example: str


class UnknownRecords(Result):
    type: str
    client: str
    count: int
    # One session that has such a record.
    session_id: str


class Audit(Quoting):
    prompts: int
    openings: list[Opening]
    unknown_records: list[UnknownRecords]


def openings(episodes: Iterable[Episode]) -> list[Opening]:
    """Group the people's prompts by their first words, the commonest first."""
    found: dict[tuple[str, str], Opening] = {}
    for episode in episodes:
        if episode.opens_turn and episode.user_message and not episode.subagent:
            example, client = one_line(episode.user_message, _EXAMPLE_LENGTH), episode.origin.client
            opening = _opening(example)
            first = Opening(opening, client, 0, episode.key, episode.session_id, example)
            found.setdefault((client, opening), first).count += 1
    return sorted(found.values(), key=lambda each: (-each.count, each.opening))


def _opening(prompt: str) -> str:
    # What follows a tag, a command or a first JSON field differs each time.
    length = 1 if prompt.startswith(("<", "/")) else 2 if prompt[:1] == "{" else _OPENING_WORDS
    return " ".join(_WORD.findall(prompt.lower())[:length])


def unknown_records(store: Store, chains: Iterable[Chain]) -> list[UnknownRecords]:
    counts, sessions = Counter[tuple[str, str]](), dict[tuple[str, str], str]()
    for chain in chains:
        for kind in _unknown_kinds(store, chain):
            counts[kind, chain.origin.client] += 1
            sessions[kind, chain.origin.client] = chain.session_ids[-1] if chain.session_ids else ""
    return [UnknownRecords(*kind, count, sessions[kind]) for kind, count in counts.most_common()]


def _unknown_kinds(store: Store, chain: Chain) -> Iterator[str]:
    # Every search would pay for loading the parsers.
    from khipumaq.clients.lines import decode_line
    from khipumaq.clients.table import has_parser, new_parser

    if chain.of_outlines or not has_parser(chain):
        return
    parser = new_parser(chain)
    for plain in archive.intact_chunks(store, chain):
        for record in (each for line in io.BytesIO(plain) for each in decode_line(line).records):
            kind = parser.kind_of(record)
            if kind not in parser.known_kinds and not kind.startswith("khipumaq."):
                yield kind or "(none)"
