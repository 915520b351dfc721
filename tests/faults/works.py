"""The work that faults interrupt. Each function readies a lab, and returns the command."""

import shutil

from khipumaq.store.sqlite import open_store
from tests.support.fleet import Machine
from tests.support.forgetting import PHRASE, put_note
from tests.support.old_store import keep, old_episodes, old_lines
from tests.support.transcripts import Claude, Codex, fork_of


def sweep(lab):
    lab.live_a_while()
    lab.write_sessions(6)
    return ("sweep",)


def rebuild(lab):
    """The store is emptied, and a note then makes a new one, whose log is still beside it."""
    lab.live_a_while()
    lab.write_sessions(4)
    to_forget = Claude("/srv/p0").turn("To be", "forgotten")
    lab.machine.swept(to_forget)
    lab.machine.run("forget", to_forget.id, "--yes")
    put_note(lab.machine, "From before", "n1")
    lab.machine.sweep()
    shutil.rmtree(lab.machine.path / ".claude")
    lab.machine.save(to_forget)
    lab.machine.store.write_bytes(b"")
    with open_store(lab.machine.store, create=True):
        put_note(lab.machine, "From after", "n2")
        left = {file: file.read_bytes() for file in lab.machine.store.parent.glob("store.db*")}
    for file, data in left.items():
        file.write_bytes(data)
    return ("sweep",)


def redact(lab):
    lab.live_a_while()
    claude, codex = Claude("/srv/p0"), Codex("/srv/p1")
    for _ in range(2):
        for session in (claude, codex):
            lab.add_turn(session.turn(f"Use {PHRASE}", "Done."))
        lab.machine.swept(claude, codex)
    lab.machine.swept(fork_of(claude).turn("Forked", f"With {PHRASE}."))
    put_note(lab.machine, f"It is {PHRASE}")
    lab.machine.sweep()
    return ("redact", PHRASE, "--yes")


def push(lab):
    lab.join_fleet()
    lab.live_a_while()
    lab.write_sessions(1)
    lab.fleet.server.stop()
    lab.machine.sweep()
    lab.fleet.server.start()
    return ("fleet", "push")


def snapshot_import(lab):
    lab.live_a_while()
    lab.machine.sweep()
    other, file = Machine(lab.folder / "other", "other"), lab.folder / "snapshot"
    other.swept(*(lab.session() for _ in range(6)))
    other.run("snapshot", "export", file)
    return ("snapshot", "import", file)


def old_import(lab):
    lab.join_fleet()
    outlined, whole, swept = lab.session(1), lab.session(1), lab.session(1)
    lab.machine.swept(swept)
    for session in (outlined, whole, swept):
        keep(lab.fleet, old_episodes(session))
    keep(lab.fleet, old_lines(whole, [line.rstrip() for line in whole.lines()]), "raw")
    return ("fleet", "import-0.1")
