"""One source per client: it finds the client's files and turns their records into episodes."""

from khipumaq.sources.claude.files import ClaudeCode
from khipumaq.sources.codex.files import Codex
from khipumaq.sources.cowork import Cowork
from khipumaq.sources.source import Source

SOURCES: dict[str, Source] = {source.client: source for source in (ClaudeCode(), Cowork(), Codex())}
