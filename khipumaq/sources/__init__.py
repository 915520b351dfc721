"""One source per format: it finds a client's files and turns their records into episodes."""

from pathlib import PurePath

from khipumaq.model import Chain, Origin
from khipumaq.sources.claude.files import ClaudeCode
from khipumaq.sources.codex.files import Codex
from khipumaq.sources.cowork import Cowork
from khipumaq.sources.history import HISTORIES
from khipumaq.sources.outlines import OutlineParser
from khipumaq.sources.parser import Parser
from khipumaq.sources.source import Source

# Each client's main format.
SOURCES: dict[str, Source] = {source.client: source for source in (ClaudeCode(), Cowork(), Codex())}
# Its other formats, which are told apart by their files' names.
_OTHERS: tuple[Source, ...] = (*HISTORIES,)
# In the order in which they are read.
ALL_SOURCES = (*SOURCES.values(), *_OTHERS)


def source_for(client: str, path: PurePath) -> Source:
    others = (source for source in _OTHERS if source.client == client and source.owns(path))
    return next(others, SOURCES[client])


def source_of(origin: Origin) -> Source:
    return source_for(origin.client, PurePath(origin.source_file))


def new_parser(chain: Chain) -> Parser:
    """For reading a chain of the archive from its start."""
    if chain.of_outlines:
        return OutlineParser(ts=chain.modified)
    return source_of(chain.origin).new_parser(chain)
