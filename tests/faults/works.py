"""The work that faults interrupt. Each function readies a lab, and returns the command."""

from tests.support.fleet import Machine
from tests.support.old_store import keep, old_episodes, old_lines


def sweep(lab):
    lab.live_a_while()
    lab.write_sessions(6)
    return ("sweep",)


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
