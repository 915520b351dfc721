"""Where OpenCode keeps its sessions."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from khipumaq.config import Places
from khipumaq.sources.bundle import Bundle, Opened, Strand
from khipumaq.sources.opencode import database, tree
from khipumaq.sources.opencode.parser import OpenCodeParser
from khipumaq.sources.opencode.rows import FAMILY
from khipumaq.sources.source import OnError, children
from khipumaq.windows import Windows


class OpenCode(Bundle):
    """The database and the tree may both have a session, which then has one chain."""

    client = "opencode"
    family = FAMILY
    parser = OpenCodeParser
    folders = ("opencode.db", "storage")

    def roots(self, places: Places) -> list[Path]:
        folder = places.data_home / "opencode"
        moved = places.environ.get("OPENCODE_DB")
        return [folder, folder / moved] if moved else [folder]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.profile / ".local/share/opencode"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        # A setting may name the database itself.
        if root.name != self.client and os.path.isfile(root):
            yield root
        # A release channel other than the usual one has a database of its own.
        yield from (path for path in children(root, on_error)[1] if path.match("opencode*.db"))
        for project in children(root / "storage/session", on_error)[0]:
            yield from (path for path in children(project, on_error)[1] if path.match("ses_*.json"))

    def stats(self, path: Path) -> list[os.stat_result]:
        if path.suffix == ".json":
            return tree.stats(path)
        found = [path.stat()]
        with suppress(FileNotFoundError):
            found.append(database.log_of(path).stat())
        return found

    def may_be_of(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)

    def strands(self, file: Opened) -> Iterator[Strand]:
        return tree.strands(file) if file.path.suffix == ".json" else database.strands(file)
