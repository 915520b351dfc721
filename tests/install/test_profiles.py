"""A second profile is named with a command that adds it, and nothing else is taken for one."""

import os
import shlex
import shutil

import pytest

from tests.support.home import COMMAND, said
from tests.support.transcripts import Claude, Codex


def session_in(home, folder, kind=Claude):
    session = kind().turn(f"Asked in {folder}", "Done.")
    return home.write(f"{folder}/{session.name.partition('/')[2]}", session)


def named(notices):
    return [notice.partition(" is a ")[0] for notice in notices if "profile" in notice]


def paste(home, line):
    home.script("khipumaq", f'exec {shlex.join(COMMAND)} "$@"')
    done = home.shell(f"export TZ=UTC; {line}")
    assert done.returncode == 0, done.stderr
    home.settle()


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        *((name, Claude) for name in (".claude-work", ".claude_gold", ".claude2", ".work-claude")),
        *((name, Claude) for name in (".config/claude-work", ".claude-accounts/a", "job/.claude")),
        (".claude/profiles/work", Claude),
        (".codex-work", Codex),
        (".local/share/codex-homes/work", Codex),
    ],
)
def test_the_usual_spellings_and_places_are_found(home, folder, kind):
    session_in(home, folder, kind)
    assert named(home.sweep()["notices"]) == [str(home.path / folder)]
    assert home.dump() == []


def test_backups_links_and_other_tools_folders_are_no_profiles(home):
    session_in(home, ".claude")
    for backup in (".claude.bak", ".claude-old", ".claude_20260301", ".claude~", "Backup/.claude"):
        session_in(home, backup)
    shutil.copytree(home.path / ".claude", home.path / ".claude-before-the-update")
    (home.path / ".claude-link").symlink_to(".claude")
    (home.path / ".claude-loop").symlink_to(".claude-loop")
    home.write(".claude-mem/projects/shop/observations.jsonl", "{}\n")
    home.write("shop/.claude/settings.json", "{}")
    session_in(home, ".claude-listed")
    home.configure("[sources]\nclaude_code = ~/.claude-listed\n")
    assert home.sweep("--all")["notices"] == []


def test_a_script_is_told_once_and_the_timer_never(home):
    session_in(home, ".claude-work")
    home.variables["SYSTEMD_EXEC_PID"] = str(os.getpid())
    assert named(home.sweep()["notices"]) == []
    del home.variables["SYSTEMD_EXEC_PID"]
    assert [len(named(home.sweep(*more)["notices"])) for more in ([], [], ["--all"])] == [1, 0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "usual"), [(Claude, ".claude"), (Codex, ".codex")])
def test_the_command_adds_it_beside_the_first_and_uninstall_cleans_both(home, kind, usual):
    second = f"{usual}-o'brien & co"
    session_in(home, usual, kind)
    session_in(home, second, kind)
    home.with_systemd()
    before = home.files()
    (notice,) = (each for each in home.install()["notices"] if "profile" in each)
    command, wired = home.doctor()["profile"]["fix"], home.files()
    assert notice.endswith(f"run: {command}")

    paste(home, command)
    assert wired.items() < home.files().items()
    assert len(said(home.dump())) == 2
    assert home.doctor() == {}
    assert (home.install()["changed"], home.sweep("--all")["notices"]) == (False, [])
    hooks = "settings.json" if kind is Claude else "hooks.json"
    assert home.commands(f"{second}/{hooks}", "Stop") == home.commands(f"{usual}/{hooks}", "Stop")
    home.run("uninstall")
    assert home.files() == before


@pytest.mark.slow
def test_before_any_install_the_command_wires_the_first_profile_too(home):
    session_in(home, ".claude")
    session_in(home, ".claude-work")
    paste(home, home.doctor(code=1)["profile"]["fix"])
    assert home.commands(".claude/settings.json", "Stop")
    assert home.commands(".claude-work/settings.json", "Stop")


@pytest.mark.slow
def test_the_usual_folder_is_the_second_profile_where_the_variable_is_always_set(home):
    session_in(home, ".claude")
    home.have("work")
    home.variables["CLAUDE_CONFIG_DIR"] = str(home.path / "work")
    home.install()
    paste(home, f"export CLAUDE_CONFIG_DIR=~/work; {home.doctor()['profile']['fix']}")
    assert "khipumaq" in home.read(".claude.json")["mcpServers"]
    assert "profile" not in home.doctor()


def test_a_narrow_terminal_does_not_break_the_command(home):
    session_in(home, ".claude-work")
    home.script("khipumaq", "")
    home.variables["COLUMNS"] = "40"
    folder = shlex.quote(str(home.path / ".claude-work"))
    assert f"CLAUDE_CONFIG_DIR={folder} khipumaq install\n" in home.run("sweep").stdout
