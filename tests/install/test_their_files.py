"""Other programs' files stay theirs, however they were saved."""

import codecs
import json
import os
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from khipumaq.clients.wiring import jsonc
from khipumaq.install import saving

SETTINGS = ".claude/settings.json"
THEIR_HOOK = {"matcher": "", "hooks": [{"type": "command", "command": "say fertig ✓"}]}
THEIRS = {"zebra": 1.50, "hooks": {"Stop": [THEIR_HOOK], "SessionEnd": []}, "apple": None}
PRETTY = json.dumps(THEIRS, indent=2, ensure_ascii=False)

FORMS = {
    "plain": PRETTY.encode(),
    "tabs": json.dumps(THEIRS, indent="\t").encode() + b"\n",
    "one line": json.dumps(THEIRS, separators=(",", ":")).encode(),
    "BOM and CRLF": codecs.BOM_UTF8 + PRETTY.replace("\n", "\r\n").encode(),
    "UTF-16": PRETTY.encode("utf-16"),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_only_our_entry_changes_and_uninstall_gives_the_bytes_back(home, form):
    path = home.write(SETTINGS, FORMS[form])
    # A locale in which Python would not take files for UTF-8.
    home.variables |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    report = json.loads(home.start("install", "--json").communicate()[0])

    data = path.read_bytes()
    assert data.startswith(b"{")
    assert data.count(b"\r\n") == (data.count(b"\n") if "CRLF" in form else 0)
    wired = json.loads(data)
    assert list(wired) == list(THEIRS)
    assert wired["hooks"]["Stop"][0] == THEIR_HOOK
    assert len(wired["hooks"]["Stop"]) == 2
    backup = Path(report["changes"][0]["backup"])
    assert (backup.read_bytes(), stat.S_IMODE(backup.stat().st_mode)) == (FORMS[form], 0o600)

    home.run("uninstall")
    assert path.read_bytes() == FORMS[form]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["", "\n", "{}", "{ }\n", '{"hooks": null}', '{"hooks": {}}'])
def test_a_file_that_says_nothing_is_wired_and_given_back(home, text):
    path = home.write(SETTINGS, text)
    home.install()
    assert len(home.commands(SETTINGS, "SessionEnd")) == 1
    home.run("uninstall")
    assert path.read_text() == text


def test_the_bytes_come_back_after_several_installs(home):
    path = home.write(SETTINGS, FORMS["BOM and CRLF"])
    home.install()
    home.variables["XDG_DATA_HOME"] = str(home.path / ".local/elsewhere")
    assert home.install()["changed"]
    home.run("uninstall")
    assert path.read_bytes() == FORMS["BOM and CRLF"]


@pytest.mark.slow
@pytest.mark.parametrize("installed_again", [False, True])
def test_edits_made_since_survive_uninstall(home, installed_again):
    settings, config = home.write(SETTINGS, PRETTY), home.write(".codex/config.toml", "a = 1\n")
    home.install()
    edited = home.read(SETTINGS) | {"model": "opus"}
    edited["hooks"]["SubagentStop"][0]["hooks"].append(THEIR_HOOK["hooks"][0])
    settings.write_text(json.dumps(edited, indent=4))
    addition = '\n# My notes.\n[mcp_servers.notes]\ncommand = "notes"\n'
    config.write_text(config.read_text() + addition)
    if installed_again:
        home.variables["XDG_DATA_HOME"] = str(home.path / ".local/elsewhere")
        home.install()

    home.run("uninstall")
    hooks = THEIRS["hooks"] | {"SubagentStop": [{"hooks": THEIR_HOOK["hooks"]}]}
    assert settings.read_text() == json.dumps(THEIRS | {"hooks": hooks, "model": "opus"}, indent=4)
    assert config.read_text() == f"a = 1\n{addition}"


def test_comments_stay_and_opencode_gets_no_second_file(home):
    text = (
        '// Mine.\n{\n  "mcp": {\n    "notes": {"url": "http://x"}, // flaky\n  }, /* end */\n}\n'
    )
    path = home.write(".config/opencode/opencode.jsonc", text)
    home.install()
    assert os.listdir(path.parent) == [path.name]
    assert list(jsonc.loads(path.read_text())["mcp"]) == ["notes", "khipumaq"]
    assert set(text.splitlines()) < set(path.read_text().splitlines())
    path.write_text(path.read_text() + "// Later.\n")
    home.run("uninstall")
    assert path.read_text() == text + "// Later.\n"


@pytest.mark.parametrize("mode", [0o644, 0o600, 0o444])
def test_a_link_to_dotfiles_and_the_mode_stay(home, mode):
    target = home.write("dotfiles/claude.json", PRETTY)
    target.chmod(mode)
    home.have(".claude")
    (home.path / SETTINGS).symlink_to("../dotfiles/claude.json")
    for command in ("install", "uninstall"):
        home.run(command)
        assert (home.path / SETTINGS).is_symlink()
        assert ("khipumaq" in target.read_text()) == (command == "install")
        assert stat.S_IMODE(target.stat().st_mode) == mode
        assert os.listdir(target.parent) == [target.name]


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        (SETTINGS, '{"model": "opus",}', "not valid JSON"),
        (SETTINGS, "[]", "not a JSON object"),
        (SETTINGS, '{"hooks": []}', "`hooks` does not hold"),
        (SETTINGS, '{"hooks": {"SessionEnd": {}}}', "`hooks.SessionEnd` is not a list"),
        (".claude.json", '{"projects": {"/a": {"hist', "line 1 column"),
        (".claude.json", '{"mcpServers": "none"}', "`mcpServers` does not hold"),
        (".codex/hooks.json", "\0\0\0", "not valid JSON"),
        (".codex/config.toml", "[model\n", "not valid TOML"),
        (".cursor/mcp.json", "{ /* never closed }", "not valid JSON"),
    ],
)
def test_a_file_that_does_not_parse_is_named_and_left_alone(home, file, text, reason):
    home.have(".gemini")
    path = home.write(file, text)
    for command in ("install", "uninstall"):
        error = home.run(command, code=1).stderr
        assert error.count(f"{path} was left alone") == 1
        assert reason in error
        assert path.read_text() == text
        assert (home.path / ".gemini/settings.json").exists() == (command == "install")


def test_damaged_utf16_is_named_and_left_alone(home):
    path = home.write(SETTINGS, data := FORMS["UTF-16"] + b"\n")
    assert "damaged UTF-16" in home.run("install", code=1).stderr
    home.settle()
    assert "damaged UTF-16" in home.run("doctor", code=1).output
    assert path.read_bytes() == data


def test_something_that_is_no_file_is_not_replaced(home):
    home.have(".claude")
    os.mkfifo(home.path / SETTINGS)
    assert "not an ordinary file" in home.install(code=1)["failures"][0]
    assert (home.path / SETTINGS).is_fifo()


def test_what_a_running_client_writes_meanwhile_is_kept(home, monkeypatch):
    path = home.write(".cursor/mcp.json", '{"turn": 0}')
    turns, sync = iter([1, 2]), os.fsync

    def write_during(descriptor):
        if turn := next(turns, None):
            path.write_text(json.dumps({"turn": turn}))
        sync(descriptor)

    monkeypatch.setattr(saving.os, "fsync", write_during)
    home.install()
    assert home.read(path)["turn"] == 2
    assert "khipumaq" in home.read(path)["mcpServers"]


def test_a_full_disk_leaves_the_file_whole(home, monkeypatch):
    path, sync = home.write(".copilot/mcp-config.json", "{}"), os.fsync

    def fail_beside_it(descriptor):
        if ".copilot" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(28, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(saving.os, "fsync", fail_beside_it)
    assert f"Cannot write {path}: No space" in home.install(code=1)["failures"][0]
    assert (path.read_text(), os.listdir(path.parent)) == ("{}", [path.name])


def test_claude_code_is_let_finish_its_own_write(home, monkeypatch):
    path, lock = home.write(".claude.json", "{}"), home.path / ".claude.json.lock"
    lock.mkdir()

    def finish(seconds):
        path.write_text('{"turn": 1}')
        lock.rmdir()

    with monkeypatch.context() as patch:
        patch.setattr(saving, "time", SimpleNamespace(sleep=finish, monotonic=lambda: 0))
        home.run("install")
    assert list(home.read(path)) == ["turn", "mcpServers"]
    assert not lock.exists()


@pytest.mark.parametrize(
    "command",
    [
        "backup && python -m llm_memory.ingest",
        "backup\nuvx --from khipumaq==0.1.5 khipumaq codex-hook",
    ],
)
def test_a_hook_that_does_more_than_run_the_old_khipumaq_is_named_and_kept(home, command):
    theirs = {"hooks": [{"type": "command", "command": command}]}
    silenced = {"hooks": [{"command": "khipumaq ingest claude-session 2>/dev/null || true"}]}
    home.write(".claude/settings.json", json.dumps({"hooks": {"SessionEnd": [theirs, silenced]}}))
    assert "still runs the old khipumaq" in "".join(home.install()["notices"])
    home.run("uninstall")
    assert home.commands(".claude/settings.json", "SessionEnd") == [command]


def test_claude_codes_file_is_not_replaced_while_it_is_truncated(home):
    with home.write(".claude.json", "{}").open("w") as being_written:
        assert "is empty" in home.install(code=1)["failures"][0]
        being_written.write('{"oauthAccount": 1}')
    assert home.read(".claude.json") == {"oauthAccount": 1}
