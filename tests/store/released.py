"""Writes a small home with a store in today's format, which every later release must open.

    python -m tests.store.released tests/data/format-1.tar.xz

Run it once for each new format. The file of a released one is never written again.
"""

import json
import sys
import tarfile
import tempfile
from contextlib import chdir
from unittest import mock

from khipumaq.ingest import machine
from tests.support.custody import fixing, fork_of
from tests.support.home import Home
from tests.support.transcripts import Claude, Codex

KEPT = (".claude", ".codex", ".local/share/khipumaq", "expected.json")


def fill(home):
    parent = fixing(Claude().user("Why does the walrus fail?"), "yaml").reply("It lacked yaml.")
    home.swept(parent)
    fork = fork_of(parent).user("And the seal?")
    codex = Codex().user("Count the tusks").reply("Two tusks.")
    forgotten = Claude().turn("A narwhal", "Noted.")
    home.swept(fork, codex, forgotten)
    home.run("forget", forgotten.id, "--yes")
    home.run("remember", "Prices are Decimal")
    (home.path / parent.name).unlink()
    expected = {"episodes": home.dump(), "deleted": parent.id, "unfinished": fork.name}
    home.write("expected.json", json.dumps(expected, indent=1))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "x:xz") as archive,
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("socket.gethostname", return_value="laptop"),
        mock.patch.object(machine, "_id", return_value="0" * 32),
        mock.patch.dict("os.environ", {"HOME": scratch}, clear=True),
        chdir(scratch),
    ):
        fill(home := Home(scratch))
        for name in KEPT:
            archive.add(home.path / name, name, filter=anonymous)
