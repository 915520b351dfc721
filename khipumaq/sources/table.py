"""Every source, and which one a file or a chain belongs to."""

from pathlib import PurePath

from khipumaq.model import Chain, Origin
from khipumaq.sources.claude.files import ClaudeCode
from khipumaq.sources.codex.files import Codex
from khipumaq.sources.cowork import Cowork
from khipumaq.sources.cursor import Cursor
from khipumaq.sources.gemini.files import Gemini, GeminiDocument
from khipumaq.sources.history import HISTORIES
from khipumaq.sources.opencode.files import OpenCode
from khipumaq.sources.opencode.mirror import Mirror
from khipumaq.sources.outlines import OutlineParser
from khipumaq.sources.parser import Parser
from khipumaq.sources.source import Source

# Each client's main format.
SOURCES: dict[str, Source] = {
    source.client: source
    for source in (ClaudeCode(), Cowork(), Codex(), OpenCode(), Gemini(), Cursor())
}
# Its other formats, which are told apart by their files' names.
_OTHERS: tuple[Source, ...] = (GeminiDocument(), Mirror(), *HISTORIES)
# In the order in which they are read.
ALL_SOURCES = (*SOURCES.values(), *_OTHERS)


def source_for(client: str, path: PurePath) -> Source:
    others = (source for source in _OTHERS if source.client == client and source.owns(path))
    return next(others, SOURCES[client])


def source_of(origin: Origin) -> Source:
    return source_for(origin.client, PurePath(origin.source_file))


def has_parser(chain: Chain) -> bool:
    """A newer khipumaq may have archived a client that this one does not know."""
    return chain.of_outlines or chain.origin.client in SOURCES


def new_parser(chain: Chain) -> Parser:
    """For reading a chain of the archive from its start."""
    if chain.of_outlines:
        return OutlineParser(ts=chain.modified)
    return source_of(chain.origin).new_parser(chain)
