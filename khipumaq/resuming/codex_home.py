"""What a restore needs to know of Codex's folder on this machine."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import tomli

from khipumaq.ingest.decode import decode_line, is_whole
from khipumaq.ingest.labels import peek_records
from khipumaq.ingest.stream import UnreadableError, open_stream
from khipumaq.sources.fields import Json, mapping, text
from khipumaq.sources.source import read_side_file
from khipumaq.sources.table import SOURCES

_CODEX = SOURCES["codex"]
_CONFIG_LIMIT = 2**22
_BUILT_IN_PROVIDERS = ("ollama", "lmstudio", "amazon-bedrock")


class CodexSettings(NamedTuple):
    """What Codex is set to use here."""

    providers: set[str]
    approval_policy: object


def rollouts_in(root: Path) -> dict[str, Path]:
    """By name. Codex reads a plain file before its compressed twin."""
    files = sorted(_CODEX.find(root, lambda *_: None), key=lambda file: file.suffix != ".zst")
    return {_CODEX.name(file): file for file in files}


def header_of(file: Path) -> Json:
    return next(peek_records(file, _CODEX), {})


def settings_in(root: Path) -> CodexSettings:
    config = _read_config(root / "config.toml")
    # OpenAI counts unless another has taken its place. A profile is a file of its own.
    providers = {*_BUILT_IN_PROVIDERS, text(config.get("model_provider")) or "openai"}
    for each in [config, *map(_read_config, root.glob("*.config.toml"))]:
        providers |= {text(each.get("model_provider")), *mapping(each.get("model_providers"))}
    return CodexSettings(providers, config.get("approval_policy", "on-request"))


def _read_config(file: Path) -> Json:
    with suppress(tomli.TOMLDecodeError):
        return tomli.loads(read_side_file(Path(os.path.realpath(file)), _CONFIG_LIMIT))
    return {}


def offset_of(file: Path, end: int) -> int | None:
    """Where the lines with ordinals below `end` stop. None if the file does not get that far."""
    offset, last = 0, None
    with suppress(OSError, UnreadableError), open_stream(file, _CODEX) as stream:
        for block in stream.blocks(is_whole):
            for line in block.data.splitlines(keepends=True):
                for record in decode_line(line).records:
                    if isinstance(ordinal := record.get("ordinal"), int):
                        if ordinal >= end:
                            return offset
                        last = ordinal
                offset += len(line)
            # A line that is too long is not in its block as it is in the file.
            offset = stream.mark.offset
    return offset if last == end - 1 else None
