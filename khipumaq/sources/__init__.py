"""One source per client: it finds the client's files and turns their records into episodes."""

from khipumaq.model import Chain
from khipumaq.sources.claude.files import ClaudeCode
from khipumaq.sources.codex.files import Codex
from khipumaq.sources.cowork import Cowork
from khipumaq.sources.outlines import OutlineParser
from khipumaq.sources.parser import Parser
from khipumaq.sources.source import Source

SOURCES: dict[str, Source] = {source.client: source for source in (ClaudeCode(), Cowork(), Codex())}


def new_parser(chain: Chain) -> Parser:
    """For reading a chain of the archive from its start."""
    if chain.of_outlines:
        return OutlineParser(ts=chain.modified)
    return SOURCES[chain.origin.client].new_parser(chain)
