"""The regular sweep. systemctl and crontab are stand-ins; systemd itself reads the units."""

import os
import shutil
import subprocess
import sys

import pytest

from khipumaq.clients.wiring.setup import Wiring
from khipumaq.install.plan import plan
from khipumaq.system import systemd
from khipumaq.system.installed import Setup
from khipumaq.system.paths import Dirs
from khipumaq.system.program import Program
from tests.support.home import said
from tests.support.transcripts import Codex

UNITS = ".config/systemd/user"
ANALYZE = shutil.which("systemd-analyze", path=os.defpath)
needs_systemd = pytest.mark.skipif(not ANALYZE, reason="systemd-analyze is not installed")


def unit(home, kind):
    return (home.path / UNITS / f"khipumaq-sweep.{kind}").read_text().splitlines()


def test_the_timer_is_persistent_of_low_priority_and_started(home):
    home.with_systemd()
    report = home.install()
    assert (report["clients"], report["cron"]) == ({"timer": ["sweep every 15 minutes"]}, None)
    assert {"OnCalendar=*:0/15", "Persistent=true"} < set(unit(home, "timer"))
    assert "Nice=15" in unit(home, "service")
    assert "systemctl --user enable --now khipumaq-sweep.timer" in home.calls()
    home.run("uninstall")
    assert "systemctl --user disable --now khipumaq-sweep.timer" in home.calls()


@pytest.mark.slow
def test_the_interval_is_kept_by_a_later_install(home):
    home.with_systemd()
    home.install("--every", "2h")
    assert not home.install()["changed"]
    assert "OnCalendar=0/2:00" in unit(home, "timer")
    home.calls()
    assert home.install("--every", "5 min")["changed"]
    assert "OnCalendar=*:0/5" in unit(home, "timer")
    assert "systemctl --user daemon-reload" in home.calls()


@pytest.mark.parametrize(
    "text", ["0", "-5m", "90m", "45m", "5h", "25h", "2d", "soon", "1.5h", "", "30s"]
)
def test_an_interval_that_no_calendar_has_is_refused(home, text):
    assert "such as 5m or 2h" in home.run("install", f"--every={text}", code=2).stderr


@needs_systemd
@pytest.mark.parametrize("folder", ["with space", "100% é", 'o\'brien "$HOME" \\n'])
@pytest.mark.parametrize("minutes", [7, 60, 24 * 60])
def test_systemd_reads_the_units_as_they_were_meant(home, folder, minutes):
    home.have(folder, "run")
    python = home.path / folder / "python"
    python.symlink_to(sys.executable)
    program = Program(str(python), {"CODEX_HOME": str(python.parent)})
    setup = Setup("timer", home.path / UNITS, home.path / UNITS / systemd.TIMER)
    for change in plan(setup, Wiring(Dirs(home.env), program, minutes, None), {}).changes:
        home.write(change.path, change.new)

    def verify(**variables):
        env = home.env | {"XDG_RUNTIME_DIR": str(home.path / "run")} | variables
        command = [ANALYZE, "--user", "--man=no", "verify", systemd.TIMER, systemd.SERVICE]
        return subprocess.run(command, env=env, cwd=setup.folder, capture_output=True, text=True)

    checked = verify()
    assert (checked.returncode, "khipumaq-sweep" in checked.stderr) == (0, False), checked.stderr
    assert f"Environment: CODEX_HOME={python.parent}\n" in verify(SYSTEMD_LOG_LEVEL="debug").stdout


@pytest.mark.slow
def test_without_systemd_the_cron_line_that_is_offered_sweeps(home):
    home.script("systemctl", "echo 'Failed to connect to bus: No medium found' >&2; exit 1")
    home.variables["CODEX_HOME"] = str(home.path / "100% codex")
    report = home.install()
    assert "no user systemd" in report["notices"][-1]
    assert not (home.path / UNITS).exists()

    session = Codex().turn("One", "Uno.")
    home.write(session.name.replace(".codex", "100% codex"), session)
    *when, command = report["cron"].split(" ", 5)
    assert when == ["*/15", "*", "*", "*", "*"]
    # cron ends the command at a bare percent sign.
    assert "%" not in command.replace("\\%", "")
    assert home.shell(command.replace("\\%", "%")).returncode == 0
    assert said(home.dump()) == [("One", "Uno.")]

    home.with_crontab(f"MAILTO=ada\n{report['cron']}\n")
    assert home.install()["cron"] is None
    assert home.doctor() == {}
    assert "crontab -e" in home.run("uninstall").stdout


def test_the_systemd_of_another_home_is_not_touched(home):
    home.with_systemd()
    (home.system / "systemd-home").write_text("/home/someone")
    assert home.install()["cron"]
    home.run("uninstall")
    assert set(home.calls()) == {"systemctl --user show-environment"}


def test_units_go_where_systemd_looks_and_carry_this_shells_variables(home):
    home.with_systemd()
    home.variables["XDG_CONFIG_HOME"] = str(home.path / "etc")
    home.install()
    assert f'Environment="XDG_CONFIG_HOME={home.path}/etc"' in unit(home, "service")


@pytest.mark.slow
def test_a_timer_that_cannot_be_enabled_fails_the_install_and_is_tried_again(home):
    home.with_systemd()
    (home.system / "refuse-enable").touch()
    assert "Failed to enable unit" in home.install(code=1)["failures"][0]
    assert "not enabled" in home.doctor(code=1)["timer"]["detail"]
    (home.system / "refuse-enable").unlink()
    assert home.install()["changed"]
    assert home.doctor() == {}
