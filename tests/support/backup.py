"""Fills, loses and damages a store and its backup."""

import json
import os

from tests.support.forgetting import PHRASE, leaking, notes, put_note
from tests.support.home import _frames_in, by_key
from tests.support.transcripts import Claude, Codex


def fill(home):
    """Two sessions, a note and a tombstone. Only the forgotten session's file is left."""
    kept = Claude().user("walrus").bash("ls", "tusks").reply("One"), Codex().turn("narwhal", "Two")
    home.swept(*kept, leak := leaking())
    put_note(home, "Prices are Decimal")
    home.run("forget", leak.id, "--yes")
    for each in kept:
        (home.path / each.name).unlink()
    return by_key(home.swept())


def told(answer):
    return " ".join(answer["notices"])


def doctor(home):
    with home.start("doctor", "--json") as process:
        return {check["name"]: check for check in json.loads(process.stdout.read())["checks"]}


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def has_trace(folder, word):
    data = [data for data, _ in files(folder).values()]
    return any(word.encode() in each for raw in data for each in (raw, *_frames_in(raw)))


def flip(path, at=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    path.write_bytes(data)


def rot(home, statement):
    """Damage the store as its disk would, which leaves the file's time as it is."""
    before = home.store.stat()
    home.sql(statement)
    os.utime(home.store, ns=(before.st_atime_ns, before.st_mtime_ns))


def lose(home):
    for file in home.store.parent.glob("store.db*"):
        file.unlink()


def is_back(home, before):
    assert "was rebuilt from the backup" in told(home.sweep())
    assert (by_key(home.dump()), notes(home)) == (before, ["Prices are Decimal"])
    assert not home.has_trace_of(PHRASE)
    assert not home.store.with_name("set-aside").exists()
    home.assert_sound()
    assert home.sweep()["notices"] == []
