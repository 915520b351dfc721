"""The code that runs on a Mac, with stand-ins for launchctl, scutil and the C library."""

import fcntl
import os
import plistlib
import subprocess
import unicodedata
from pathlib import Path
from unittest import mock

import pytest

from khipumaq import system
from khipumaq.app import deriving, ingesting
from khipumaq.app.context import Context
from khipumaq.ingest import workers
from khipumaq.system import mac, machine, processes
from khipumaq.system.paths import is_temporary
from tests.support.checkout import Clone
from tests.support.home import Home, said
from tests.support.transcripts import Claude, Codex

AGENT = "Library/LaunchAgents/org.khipumaq.sweep.plist"


class Library:
    """The two functions of libSystem, as gethostuuid(2) and sysctl(3) describe them."""

    uuid = bytes(range(16))

    def gethostuuid(self, found, wait):
        assert (len(found), len(wait)) == (16, 2)
        found.raw = self.uuid
        return 0

    def sysctlbyname(self, name, found, size, new, new_size):
        assert (name, size[0], new, new_size.value) == (
            b"kern.bootsessionuuid",
            len(found),
            None,
            0,
        )
        found.value = b"FIRST-BOOT"
        return 0


@pytest.fixture(autouse=True)
def library(home, monkeypatch):
    library = Library()
    monkeypatch.setattr(system, "IS_MAC", True)
    monkeypatch.setattr(mac, "_library", lambda: library)
    monkeypatch.setattr(machine, "account_home", lambda: home.path)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    monkeypatch.setattr("khipumaq.system.spool.SWEEP.start_worker", lambda python: None)
    (home.system / "local-host-name").write_text("Adas-MacBook")
    for program in ("launchctl", "scutil"):
        home.stand_in(program)
    return library


def loaded(home):
    return plistlib.loads((home.system / "job.plist").read_bytes())


@pytest.mark.slow
def test_the_launchd_agent_sweeps_and_is_taken_out_again(home):
    home.variables["CODEX_HOME"] = str(home.path / "<R&D> é")
    home.have("<R&D> é")
    report, session = home.install(), Codex().turn("One", "Uno.")
    assert (report["clients"]["timer"], report["cron"]) == (["sweep every 15 minutes"], None)
    job = loaded(home)
    assert [each["Minute"] for each in job["StartCalendarInterval"]] == [0, 15, 30, 45]
    home.write(session.name.replace(".codex", "<R&D> é"), session)
    variables = {"HOME": str(home.path), **job["EnvironmentVariables"]}
    subprocess.run(job["ProgramArguments"], env=variables, check=True, capture_output=True)
    assert said(home.dump()) == [("One", "Uno.")]
    assert (home.doctor(), home.install()["changed"]) == ({}, False)

    home.install("--every", "12h")
    assert [each["Hour"] for each in loaded(home)["StartCalendarInterval"]] == [0, 12]
    for end in (home.system / "service-failed", home.system / "killed"):
        end.touch()
        assert "launchctl kickstart" in home.doctor(code=1)["timer"]["fix"]
        end.unlink()
    home.run("uninstall")
    assert not (home.system / "job.plist").exists()
    assert not (home.path / "Library").exists()


def test_over_ssh_the_agent_waits_for_the_next_login(home):
    (home.system / "logged-out").touch()
    assert home.install()["failures"] == []
    assert plistlib.loads((home.path / AGENT).read_bytes())["RunAtLoad"]


def test_the_launchd_of_another_home_is_not_touched(home, monkeypatch):
    monkeypatch.setattr(machine, "account_home", lambda: Path("/Users/someone"))
    assert home.install()["cron"]
    assert not any(call.startswith("launchctl") for call in home.calls())


def test_claude_desktop_is_wired_and_cowork_is_read(home):
    folder, task = "Library/Application Support/Claude", Claude().turn("One", "Uno.")
    home.write(f"{folder}/local-agent-mode-sessions/org/account/local_1/{task.name}", task)
    assert "claude-desktop" in home.install()["clients"]
    assert "khipumaq" in home.read(f"{folder}/claude_desktop_config.json")["mcpServers"]
    assert [episode["client"] for episode in home.swept()] == ["cowork"]


def test_it_is_one_machine_on_every_network_and_another_on_new_hardware(home, library):
    def after_a_turn(name):
        (home.system / "local-host-name").write_text(name)
        with mock.patch("socket.gethostname", return_value=f"{name}.cafe.example"):
            return {(e["host"], e["machine_id"]) for e in home.swept(Claude().turn(name, "Hi."))}

    first = {("Adas-MacBook", library.uuid.hex())}
    assert after_a_turn("Adas-MacBook") == after_a_turn("Adas-MacBook-2") == first
    library.uuid = bytes(16)
    assert after_a_turn("Studio") - first == {("Studio", "0" * 32)}
    assert machine.boot_id() == "FIRST-BOOT"


@pytest.mark.slow
def test_workers_start_without_a_fork_and_import_nothing_from_the_project(
    home, tmp_path, monkeypatch
):
    sessions = [Claude().turn(f"Turn {number}", "Done.") for number in range(4)]
    with monkeypatch.context() as linux:
        linux.setattr(system, "IS_MAC", False)
        expected = said(Home(tmp_path / "linux").swept(*sessions))
    monkeypatch.chdir(home.write("shop/signal.py", "raise SystemExit(1)").parent)
    monkeypatch.setattr(os, "fork", None)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "COMMIT_BYTES", 1)
    monkeypatch.setattr(deriving, "_SHARED_FROM", 1)
    with mock.patch.object(processes, "process_context", wraps=processes.process_context) as pools:
        assert sorted(said(home.swept(*sessions))) == sorted(expected)
    assert pools.call_count == 2
    home.assert_sound()


def test_the_backup_is_flushed_from_the_drives_cache(home):
    home.save(Claude().turn("One", "Uno."))
    calls = mock.Mock()
    with mock.patch.object(fcntl, "fcntl", calls.flush), mock.patch.object(os, "fsync", calls.sync):
        ingesting.read_everything(Context(home.env))
    # Many files are handed to the drive, and one order then empties its cache.
    assert "sync sync sync flush" in " ".join(call[0] for call in calls.mock_calls)
    assert {call.args[1] for call in calls.flush.mock_calls} == {51}


@pytest.mark.parametrize(
    ("entry", "folder", "is_kept"),
    [
        ("/tmp/pay", "/private/tmp/pay/src", False),
        ("/private/var/pay", "/var/pay", False),
        ("/Users/ada/CAFÉ", unicodedata.normalize("NFD", "/Users/Ada/café"), False),
        ("private", "/private/tmp/shop", True),
        ("private", "/Users/ada/private/shop", False),
    ],
)
def test_an_entry_covers_a_folder_however_a_mac_spells_it(home, entry, folder, is_kept):
    home.configure(f"[sources]\nexclude = {entry}\n")
    assert bool(home.swept(Claude(folder).turn("One", "Uno."))) == is_kept


def test_its_scratch_folders_are_known():
    scratch = Path("/private/var/folders/zz/a1_b2/T")
    assert [is_temporary(p) for p in (scratch / "tmp.x", scratch / "a/b", scratch.parent)] == [
        True,
        False,
        False,
    ]


def test_a_typed_path_is_spelled_as_the_disk_does(home):
    home.variables["PATH"] += os.pathsep + os.defpath
    shop = Clone.new(home)
    (shop.path / "src").mkdir(exist_ok=True)
    (shop.path / "src/tax.py").touch()
    assert shop.json("claim", "SRC/Tax.py")["subject"] == "src/tax.py"
