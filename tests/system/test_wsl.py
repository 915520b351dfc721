"""WSL, on a made-up Windows tree with stand-ins for wslpath, cmd.exe, reg.exe and wsl.exe."""

import codecs
import json
import os
from collections import Counter

import pytest

from tests.support.home import Home
from tests.support.other_clients import Copilot, Cursor, Gemini, OpenCode, OpenCode2, Pi
from tests.support.transcripts import Claude, Codex

GUID = "4C4C4544-0042-3510-8052-B4C04F564433"
PROFILE = "C:\\Users\\Zoë 李"
CLASSIC = "AppData/Roaming/Claude"
MSIX = "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude"
DESKTOP = "claude_desktop_config.json"


class Windows:
    def __init__(self, home):
        self.home, self.profile = home, home.system / "mnt/c/Users/Zoë 李"
        self.profile.mkdir(parents=True)
        home.variables["WSL_DISTRO_NAME"] = "Ubuntu-24.04"
        home.stand_in("wslpath")
        for program in ("cmd.exe", "reg.exe"):
            # As with `appendWindowsPath = false`.
            home.stand_in(program, home.system / "mnt/c/Windows/System32")
        self.facts = {"interop": True, "unicode": "utf-16-le", "guid": GUID}
        variables = {"=C:": "C:\\", "COMPUTERNAME": "ZOE-PC", "USERPROFILE": PROFILE}
        self.change(distribution="Ubuntu-24.04", variables=variables)

    def change(self, **facts):
        self.facts |= facts
        (self.home.system / "windows.json").write_text(json.dumps(self.facts))

    def write(self, name, content):
        return self.home.write(self.profile / name, content)

    def save(self, transcript):
        return self.write(transcript.name, transcript)

    def cowork(self, folder, prompt):
        task = Claude("/sessions/brave").turn(prompt, "Done.")
        self.write(f"{folder}/local-agent-mode-sessions/o/a/local_{task.id}/{task.name}", task)


@pytest.fixture
def windows(home):
    return Windows(home)


def session(prompt="Question", cwd=f"{PROFILE}\\source\\shop"):
    return Claude(cwd).turn(prompt, "Answer.")


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16", "utf-8"])
def test_the_windows_side_is_read_under_its_own_identity(home, windows, encoding):
    windows.change(unicode=encoding)
    windows.save(session("claude"))
    windows.save(Codex(f"{PROFILE}\\source\\shop").turn("codex", "Answer."))
    windows.cowork(CLASSIC, "classic")
    windows.cowork(MSIX, "msix")
    episodes = {episode["user_message"]: episode for episode in home.swept(session("linux", "/a"))}
    linux = episodes.pop("linux")
    assert {name: (e["client"], e["project"]) for name, e in episodes.items()} == {
        "claude": ("claude-code", "shop"),
        "codex": ("codex", "shop"),
        "classic": ("cowork", "cowork"),
        "msix": ("cowork", "cowork"),
    }
    identity = ("ZOE-PC", "4c4c4544004235108052b4c04f564433")
    assert {(e["host"], e["machine_id"]) for e in episodes.values()} == {identity}
    assert (linux["host"], linux["machine_id"]) != identity
    events = (home.path / ".local/state/llm-memory/events.jsonl").read_text().splitlines()
    assert {json.loads(event)["kind"] for event in events} == {
        *("sweep-claude", "sweep-windows-claude", "sweep-windows-codex", "cowork")
    }


@pytest.mark.slow
def test_the_timer_reads_it_without_starting_any_windows_program(home, windows):
    windows.write(".claude.json", "{}")
    line = home.install()["cron"].split(" ", 5)[-1]
    windows.change(interop=False)
    windows.save(session())
    home.calls()
    assert home.shell(line).returncode == 0
    assert [episode["host"] for episode in home.dump()] == ["ZOE-PC"]
    assert home.calls() == []
    assert not home.install()["changed"]


def test_a_sweep_with_nothing_new_costs_one_operation_a_file_or_folder(home, windows, monkeypatch):
    for _ in range(20):
        path = windows.save(session())
    windows.write(path.with_suffix("") / "tool-results/big.txt", "x")
    for junk in ("AppData/Local/Packages/Other_1/a/b", "Documents/a/b", f"{MSIX}/Cache/a"):
        windows.write(junk, "x")
    home.swept()
    touched = Counter()

    def counting(operation):
        def counted(path, *arguments, **options):
            if "/mnt/c/" in str(path):
                touched[str(path)] += 1
            return operation(path, *arguments, **options)

        return counted

    for name in ("stat", "lstat", "scandir", "listdir", "open"):
        monkeypatch.setattr(os, name, counting(getattr(os, name)))
    assert home.sweep()["unchanged"] == 20
    assert set(touched.values()) == {1}
    others = (
        ".claude/transcripts",
        ".gemini/tmp",
        ".cursor/projects",
        "opencode",
        "storage/session",
        ".copilot/session-state",
        ".pi/agent",
        ".omp/agent",
    )
    of_other_clients = [path for path in touched if path.endswith(others)]
    assert len(of_other_clients) == len(others)
    assert 20 < len(touched) - len(others) < 32
    assert not [p for p in touched if "tool-results" in p or "Other_1" in p or "/Documents" in p]


def test_projects_and_exclusions_are_those_of_the_linux_side(home, windows):
    windows.write("work/.git/config", '[remote "origin"]\nurl = git@example.org:acme/shop.git\n')
    windows.save(session("kept", f"{PROFILE}\\work\\src"))
    windows.save(session("on a drive", "D:\\Payroll\\2026"))
    windows.save(session("inside WSL", "\\\\wsl.localhost\\Ubuntu-24.04\\srv\\clients\\a"))
    home.configure("[sources]\nexclude = D:\\Payroll, /srv/clients\n")
    assert [(e["user_message"], e["project"]) for e in home.swept()] == [("kept", "shop")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [OpenCode, OpenCode2, Gemini, Cursor, Copilot, Pi])
def test_the_other_clients_are_read_there_too(home, windows, kind):
    home.configure("[sources]\nexclude = D:\\Payroll\n")
    for cwd in ("D:\\Payroll\\2026", "C:\\source\\shop"):
        kind(cwd).turn("Question", "Answer.").save(Home(windows.profile))
    assert [(e["host"], e["project"]) for e in home.swept()] == [("ZOE-PC", "shop")]


def test_local_only_takes_a_folder_in_either_form(home, windows, standin):
    config = home.path / ".config/khipumaq/db-config.ini"
    standin.administer("add-user", "zoe", "--output", config)
    config.write_text(f"{config.read_text()}\n[sources]\nlocal_only = D:\\Payroll, /srv/clients\n")
    windows.save(session("shared"))
    windows.save(session("on a drive", "D:\\Payroll\\2026"))
    windows.save(session("inside WSL", "\\\\wsl$\\Ubuntu-24.04\\srv\\clients\\a"))
    assert home.sweep()["episodes"] == 3
    (sent,) = standin.holdings()["episodes"]
    assert (sent.user_message, sent.origin.host) == ("shared", "ZOE-PC")


@pytest.mark.slow
def test_windows_clients_get_an_entry_that_starts_through_wsl(home, windows):
    code = windows.write(".claude.json", '{"numStartups": 3}')
    saved = codecs.BOM_UTF8 + b'{\r\n  "mcpServers": {}\r\n}'
    desktop = windows.write(f"{CLASSIC}/{DESKTOP}", saved)
    home.variables["XDG_DATA_HOME"] = str(home.path / "my data")
    del home.variables["WSL_DISTRO_NAME"]
    home.install()

    entry = home.read(desktop)["mcpServers"]["khipumaq"]
    assert entry == home.read(code)["mcpServers"]["khipumaq"]
    assert entry["args"][:2] == ["-d", "Ubuntu-24.04"]
    assert f"XDG_DATA_HOME={home.path}/my data" in entry["args"]
    home.stand_in("wsl.exe")
    assert "search" in home.tools_of([entry["command"], *entry["args"]])
    assert set(home.doctor()) == {"timer"}

    windows.change(interop=False)
    home.run("uninstall")
    assert (code.read_text(), desktop.read_bytes()) == ('{"numStartups": 3}', saved)


def test_every_config_that_the_desktop_app_might_read_is_wired(home, windows):
    variables = windows.facts["variables"] | {"APPDATA": "D:\\Roaming"}
    windows.change(variables=variables)
    folders = [MSIX, MSIX.replace("pzs8", "beta"), home.system / "mnt/d/Roaming/Claude"]
    files = [windows.write(f"{folder}/{DESKTOP}", "{}") for folder in folders]
    unused = windows.write(f"{MSIX.replace('pzs8', 'bare')}/Cookies", "")
    home.install()
    assert all("khipumaq" in home.read(file)["mcpServers"] for file in files)
    assert os.listdir(unused.parent) == ["Cookies"]


def test_a_desktop_app_without_a_config_gets_one(home, windows):
    windows.write(f"{MSIX}/Cookies", "")
    home.install()
    assert "khipumaq" in home.read(windows.profile / MSIX / DESKTOP)["mcpServers"]
    assert not (windows.profile / CLASSIC).exists()


@pytest.mark.slow
def test_a_windows_side_out_of_reach_is_reported_and_stops_nothing(home, windows):
    windows.change(interop=False)
    home.save(session("linux", "/a"))
    (problem,) = home.sweep()["problems"]
    assert "cmd.exe ended with code 1" in problem["reason"]
    assert len(home.dump()) == 1
    report = home.install(code=1)
    assert "`windows = no`" in report["failures"][0]
    assert "claude-code" in report["clients"]
    assert "windows" in home.doctor(code=1)


def test_where_the_registry_is_forbidden_the_id_is_still_steady(home, windows):
    windows.change(guid="")
    windows.save(session())
    home.swept()
    (home.state / "windows.json").unlink()
    windows.save(session())
    (machine_id,) = {episode["machine_id"] for episode in home.swept()}
    assert len(bytes.fromhex(machine_id)) == 16


def test_the_setting_turns_it_all_off(home, windows):
    home.configure("[sources]\nwindows = no\n")
    windows.save(session())
    code = windows.write(".claude.json", "{}")
    home.install()
    assert (home.swept(), code.read_text(), home.calls()) == ([], "{}", [])


def test_the_demo_does_not_read_it(home, windows):
    windows.save(session())
    home.run("demo", "--text")
    assert home.calls() == []


def test_a_file_that_both_sides_share_is_wired_once(home, windows):
    (home.path / ".claude.json").symlink_to(windows.write(".claude.json", "{}"))
    assert list(home.install()["clients"]) == ["claude-code"]
    assert not home.install()["changed"]


@pytest.mark.slow
def test_a_registry_that_fails_later_leaves_the_id_as_it_was(home, windows):
    home.install()
    (home.system / "mnt/c/Windows/System32/reg.exe").unlink()
    windows.save(Claude("C:\\src").turn("One", "Two"))
    home.install()
    assert [episode["machine_id"] for episode in home.swept()] == [GUID.lower().replace("-", "")]


def test_uninstall_spares_another_distributions_entry(home, windows):
    file = windows.write(f"{CLASSIC}/{DESKTOP}", "{}")
    home.install()
    theirs = file.read_text().replace("Ubuntu-24.04", "Debian")
    file.write_text(theirs)
    home.run("uninstall")
    assert file.read_text() == theirs


def test_uninstall_says_so_when_windows_is_out_of_reach_and_can_be_repeated(home, windows):
    file = windows.write(f"{CLASSIC}/{DESKTOP}", "{}")
    home.install()
    (home.system / "mnt/c").rename(home.system / "away")
    assert "out of reach" in home.run("uninstall", code=1).stderr
    (home.system / "away").rename(home.system / "mnt/c")
    home.run("uninstall")
    assert file.read_text() == "{}"
