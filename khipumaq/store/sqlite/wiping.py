"""Overwrites the unused bytes of a store's pages with zeros, and writes no other page.

SQLite's `secure_delete` misses the copies that are left when rows move between pages, and `VACUUM`
writes the whole file. The layout is that of https://sqlite.org/fileformat2.html.

This runs as a program of its own: a process that closes a file loses all its locks on it, SQLite's
too. It holds SQLite's write lock itself, so it is safe whoever else is killed meanwhile.
"""

import os
import sqlite3
import struct
import sys
from collections.abc import Iterable, Iterator

# The exit code for when the log still has pages that the file lacks.
LOG_NOT_EMPTY = 3

_FILE_HEADER_BYTES = 100
# By a b-tree page's first byte: interior pages of an index and a table, and their leaves.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}


class _Pages:
    def __init__(self, path: str, size: int) -> None:
        self.file, self._size = os.open(path, os.O_RDWR), size
        self._count = os.fstat(self.file).st_size // size
        self._seen: set[int] = set()

    def wipe_trees(self, roots: Iterable[int]) -> None:
        """Wipe what no cell uses. A page that is not as it should be is left for a repair."""
        waiting = list(roots)
        while waiting:
            number = waiting.pop()
            page, at = self._take(number), _FILE_HEADER_BYTES if number == 1 else 0
            if not (page and (header := _HEADER_BYTES.get(page[at]))):
                continue
            free, count, content = struct.unpack_from(">HHH", page, at + 1)
            gap = at + header + 2 * count
            if not gap <= content <= self._size:
                continue
            cells = struct.unpack_from(f">{count}H", page, at + header)
            if cells and not content <= min(cells) <= max(cells) <= self._size - 4:
                continue
            for start, end in ((gap, content), *self._free_blocks(page, free, content, cells)):
                self._wipe(number, page, start, end)
            if header == 12:
                waiting += (int.from_bytes(page[c : c + 4]) for c in (*cells, at + 8))

    def wipe_free_list(self) -> None:
        """Call it after `wipe_trees`, so that a damaged list cannot lead to a page of those."""
        trunk, total = struct.unpack(">II", os.pread(self.file, 8, 32))
        unused: list[tuple[int, int]] = []
        while (page := self._take(trunk)) and (
            count := int.from_bytes(page[4:8])
        ) < self._size // 4:
            unused += [(trunk, 8 + 4 * count)]
            unused += ((leaf, 0) for leaf in struct.unpack_from(f">{count}I", page, 8))
            trunk = int.from_bytes(page[:4])
        if trunk == 0 and len(unused) == total:
            for number, start in unused:
                page = self._read(number) if start else self._take(number)
                self._wipe(number, page, start, len(page))

    def _free_blocks(
        self, page: bytes, at: int, least: int, cells: tuple[int, ...]
    ) -> Iterator[tuple[int, int]]:
        while least <= at <= self._size - 4:
            following, size = struct.unpack_from(">HH", page, at)
            if size < 4 or at + size > self._size:
                return
            if any(page[at + 4 : at + size]) and not any(at <= cell < at + size for cell in cells):
                yield at + 4, at + size
            at, least = following, at + size

    def _take(self, number: int) -> bytes:
        """Return the page, or nothing if there is none or it has been met before."""
        if number in self._seen or not 1 <= number <= self._count:
            return b""
        self._seen.add(number)
        return self._read(number)

    def _read(self, number: int) -> bytes:
        return os.pread(self.file, self._size, (number - 1) * self._size)

    def _wipe(self, number: int, page: bytes, start: int, end: int) -> None:
        if page.count(0, start, end) < end - start:
            os.pwrite(self.file, bytes(end - start), (number - 1) * self._size + start)


def main(path: str) -> int:
    db = sqlite3.connect(path, timeout=60, isolation_level=None)
    db.execute("PRAGMA fullfsync = ON")
    db.execute("BEGIN IMMEDIATE")
    if os.path.exists(log := f"{os.path.realpath(path)}-wal") and os.path.getsize(log):
        return LOG_NOT_EMPTY
    pages = _Pages(path, db.execute("PRAGMA page_size").fetchone()[0])
    pages.wipe_trees([1, *(root for (root,) in db.execute("SELECT rootpage FROM sqlite_master"))])
    pages.wipe_free_list()
    os.fsync(pages.file)
    # The commit also makes other connections drop the pages that they have cached.
    db.execute("DELETE FROM meta WHERE name = 'residue'")
    db.execute("COMMIT")
    db.close()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1]))
    except (OSError, sqlite3.Error) as error:
        sys.exit(str(error))
