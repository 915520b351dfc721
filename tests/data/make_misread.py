"""Has khipumaq 0.2.0 store the sessions of tests/support/misread.py.

    PYTHONPATH=. CHECKOUT/.venv/bin/python -B tests/data/make_misread.py

CHECKOUT is a checkout of commit 526db4c, installed in its own environment.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

from tests.release.machines import DATA, Fleet, Machine, set_login
from tests.support import misread


def store(machine):
    for session in misread.sessions():
        machine.write(session.name, session)
    machine.write(*misread.cursor_file(7, "Mend the feed"))
    machine.run("sweep")
    machine.remove_transcripts()
    return machine.dump()


def write_homes(folder):
    solo, forgetful, laptop = (Machine(folder / name) for name in ("solo", "forgetful", "laptop"))
    expected = {"solo": store(solo)}
    solo.run("snapshot", "export", folder / "solo.snapshot")
    store(forgetful)
    forgetful.run("forget", "transcript", "--yes")
    fleet = Fleet(folder)
    with fleet.server as server:
        fleet.upgrade()
        fleet.administer("fleet", "add-user", "laptop", "--output", laptop.config)
        expected["laptop"] = store(laptop)
        user = server.users["laptop"]
        saved = {
            "databases": {name: server.snapshot(name) for name in server.databases},
            "users": {"laptop": {"grants": user.grants, "extra": user.extra}},
        }
    set_login(laptop, 1, "none")
    shutil.rmtree(fleet.administrator.path)
    for machine in (solo, forgetful, laptop):
        shutil.rmtree(machine.path / "bin")
    (folder / "fleet.json").write_text(json.dumps(saved))
    (folder / "expected.json").write_text(json.dumps(expected))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ada-", dir="/tmp") as scratch:
        write_homes(Path(scratch))
        with tarfile.open(DATA / "misread-0.2.0.tar.xz", "w:xz") as archive:
            for path in sorted(Path(scratch).iterdir()):
                archive.add(path, path.name, filter=anonymous)
