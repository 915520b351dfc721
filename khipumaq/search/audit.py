"""Shows how well the parsers fit the transcripts: how prompts begin, and what they do not know.

A client's own text repeats word for word, so where it passes for a prompt it heads the list.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator

from khipumaq.model import Chain, Episode
from khipumaq.results import Quoting, Result
from khipumaq.store import archive
from khipumaq.store.protocol import Readable, Store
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


def openings(store: Readable, page: slice) -> tuple[int, list[Opening]]:
    """Count the people's prompts, and group them by their first words, the commonest first."""
    counts, firsts = Counter[str](), dict[str, str]()
    for episode in store.episodes():
        if episode.opens_turn and episode.user_message and not episode.subagent:
            # Nearly every prompt may begin in its own way, so little is kept of each.
            group = f"{_opening(_example(episode))}\0{episode.origin.client}"
            counts[group] += 1
            firsts.setdefault(group, episode.key)
    shown = sorted(sorted(counts), key=counts.__getitem__, reverse=True)[page]
    examples = store.get([firsts[group] for group in shown])
    return counts.total(), [
        _listed(examples[firsts[group]], counts[group])
        for group in shown
        if firsts[group] in examples
    ]


def _listed(first: Episode, count: int) -> Opening:
    example = _example(first)
    return Opening(
        _opening(example), first.origin.client, count, first.key, first.session_id, example
    )


def _example(episode: Episode) -> str:
    return one_line(episode.user_message, _EXAMPLE_LENGTH)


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
