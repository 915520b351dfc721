"""Small records that one run leaves for the next, as JSON files in the state folder."""

from pathlib import Path
from typing import TypeVar

import msgspec

from khipumaq.private import replace_private

_Kind = TypeVar("_Kind")


def read(path: Path, kind: type[_Kind]) -> _Kind | None:
    """None if the file is missing or damaged: what it said can be found out again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind, dec_hook=lambda _, at: Path(at))
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def write(path: Path, record: object) -> None:
    """A file that already says this is not touched."""
    data = msgspec.json.format(msgspec.json.encode(record, enc_hook=str)) + b"\n"
    if not path.is_file() or path.read_bytes() != data:
        replace_private(path, data)
