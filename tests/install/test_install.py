"""What `install` puts in, and `uninstall` takes out."""

import json
import shlex

import pytest

from khipumaq.system.program import OUR_VARIABLES
from tests.support.home import said
from tests.support.mcp_client import Mcp
from tests.support.transcripts import Claude, Codex

EVENTS = ("SessionStart", "Stop", "SubagentStop", "SessionEnd", "Interrupt")
FOLDERS = (".claude", ".codex", ".config/Claude", ".cursor", ".config/opencode", ".gemini")
FOLDERS += (".copilot", ".pi/agent", ".omp/agent")
UNSET = dict.fromkeys(OUR_VARIABLES, "")
SERVERS = {
    ".claude.json": "mcpServers",
    ".codex/config.toml": "mcp_servers",
    ".config/Claude/claude_desktop_config.json": "mcpServers",
    ".cursor/mcp.json": "mcpServers",
    ".gemini/settings.json": "mcpServers",
    ".copilot/mcp-config.json": "mcpServers",
    ".pi/agent/mcp.json": "mcpServers",
    ".omp/agent/mcp.json": "mcpServers",
}


@pytest.mark.slow
def test_every_client_that_is_present_gets_a_server_that_starts(home):
    home.have(*FOLDERS)
    report = home.install()
    assert list(report["clients"]) == [
        *("claude-code", "codex", "claude-desktop", "cursor", "opencode", "gemini"),
        *("copilot", "pi", "oh-my-pi"),
    ]
    entry = home.json("install", "--print")["mcpServers"]["khipumaq"]
    command = [entry["command"], *entry["args"]]
    for file, table in SERVERS.items():
        written = home.read(file)[table]["khipumaq"]
        assert [written["command"], *written["args"]] == command
    local = {"type": "local", "command": command, "enabled": True, "environment": UNSET}
    assert home.read(".config/opencode/opencode.json") == {"mcp": {"khipumaq": local}}
    assert command[-2:] == ["serve", "--text"]
    assert "search" in home.tools_of(command)


@pytest.mark.slow
def test_an_entry_without_the_text_form_works_and_is_out_of_date(home):
    home.have(".cursor")
    home.install()
    settings = home.read(".cursor/mcp.json")
    entry = settings["mcpServers"]["khipumaq"]
    entry["args"].remove("--text")
    home.write(".cursor/mcp.json", json.dumps(settings))
    assert "search" in home.tools_of([entry["command"], *entry["args"]])
    assert "out of date" in home.doctor(code=1)["cursor"]["detail"]
    home.install()
    assert home.read(".cursor/mcp.json")["mcpServers"]["khipumaq"]["args"][-1] == "--text"


@pytest.mark.slow
def test_coordinate_reaches_every_client_and_is_kept_until_it_is_taken_back(home):
    def commands():
        entries = [home.read(file)[table]["khipumaq"] for file, table in SERVERS.items()]
        local = home.read(".config/opencode/opencode.json")["mcp"]["khipumaq"]["command"]
        return {tuple(local), *((entry["command"], *entry["args"]) for entry in entries)}

    home.have(*FOLDERS)
    home.install()
    (reading,) = commands()
    assert home.install("--coordinate")["changed"]
    assert not home.install()["changed"]
    (coordinating,) = commands()
    assert home.tools_of(coordinating) - home.tools_of(reading) == {"remember", "claim"}
    assert home.json("install", "--print")["mcpServers"]["khipumaq"]["args"][-1] == "--coordinate"
    assert not [check for check in home.doctor().values() if "install" in str(check)]
    home.install("--no-coordinate")
    assert commands() == {reading}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "unknown"),
    [
        ("1.0.84", {"SessionEnd", "PostToolUseFailure", "StopFailure", "Interrupt"}),
        ("2.0.55", {"PostToolUseFailure", "StopFailure", "Interrupt"}),
        ("2.1.77", {"StopFailure", "Interrupt"}),
        ("2.1.334", {"Interrupt"}),
    ],
)
def test_an_old_claude_code_gets_no_hook_that_would_void_its_settings(home, release, unknown):
    every = {*EVENTS, "PostToolUseFailure", "StopFailure"}
    home.have(".claude")
    home.script("claude", f"echo '{release} (Claude Code)'", home.path / ".local/bin")
    home.install()
    assert home.read(".claude/settings.json")["hooks"].keys() == every - unknown
    assert "claude-code" not in home.doctor()

    home.script("claude", "echo '2.1.335 (Claude Code)'")
    assert "hooks" in home.doctor(code=1)["claude-code"]["detail"]
    home.install()
    assert home.read(".claude/settings.json")["hooks"].keys() == every


def test_a_client_that_is_absent_gets_no_files(home):
    assert "No client was found" in home.install()["notices"][0]
    assert home.files() == {}
    home.script("claude", "exit 1")
    assert list(home.install()["clients"]) == ["claude-code"]
    home.run("uninstall")
    assert [path.name for path in home.path.iterdir()] == [".local"]


def test_the_first_sweep_runs_in_the_background(home):
    home.save(Claude().turn("One", "Uno."), Codex().turn("Two", "Dos."))
    assert home.install()["sweep"]
    assert sorted(said(home.dump())) == [("One", "Uno."), ("Two", "Dos.")]


@pytest.mark.slow
def test_a_second_run_changes_nothing(home):
    def times():
        return {path: path.lstat().st_mtime_ns for path in home.path.rglob("*")}

    home.have(*FOLDERS)
    home.with_systemd()
    assert home.install()["changed"]
    before = times()
    again = home.install()
    assert (again["changed"], again["changes"], again["sweep"]) == (False, [], False)
    assert times() == before
    assert not home.install("--dry-run")["changed"]


@pytest.mark.slow
def test_uninstall_leaves_the_store_and_nothing_else(home):
    home.have(*FOLDERS)
    home.with_systemd()
    home.save(Claude().turn("One", "Uno."))
    before = home.files()
    home.install()
    assert home.json("uninstall")["changed"]
    assert home.files() == before
    assert not (home.path / ".config/systemd").exists()
    assert said(home.dump()) == [("One", "Uno.")]
    assert not home.json("uninstall")["changed"]


@pytest.mark.slow
def test_a_dry_run_shows_the_diff_without_others_keys_and_writes_nothing(home):
    key = "ghp_" + "a1B2c3" * 6
    home.write(".cursor/mcp.json", json.dumps({"mcpServers": {"hub": {"env": {"TOKEN": key}}}}))
    home.with_systemd()
    before = home.files()
    shown = home.run("install", "--dry-run").stdout
    assert f"+++ {home.path}/.cursor/mcp.json" in shown
    assert "+OnCalendar=*:0/15" in shown
    assert '"hub"' in shown
    assert key not in shown
    assert home.files() == before
    assert not (home.path / ".local").exists()
    assert not [call for call in home.calls() if " enable " in call or "reload" in call]

    home.install()
    wired = home.files()
    assert "-OnCalendar=*:0/15" in home.run("uninstall", "--dry-run").stdout
    assert home.files() == wired
    assert home.doctor() == {}


@pytest.mark.slow
def test_no_codex_leaves_it_alone_and_doctor_accepts_that(home):
    home.have(".claude", ".codex")
    home.with_systemd()
    home.install("--no-codex")
    assert not list((home.path / ".codex").iterdir())
    assert home.doctor() == {}
    assert "codex" in home.install()["clients"]


@pytest.mark.slow
def test_hooks_and_servers_carry_the_variables_that_move_our_files(home):
    data = home.path / "it's 100% $HOME `data`"
    home.variables |= {"XDG_DATA_HOME": str(data), "XDG_CONFIG_HOME": f"{home.path}/.config"}
    home.have(".claude", ".codex")
    home.install()
    home.fire("Stop", home.save(Claude().turn("One", "Uno.")))
    home.settle()
    assert said(home.dump()) == [("One", "Uno.")]
    assert not home.store.exists()
    entry = home.read(".codex/config.toml")["mcp_servers"]["khipumaq"]
    assert entry["env"] == UNSET | {"XDG_DATA_HOME": str(data)}

    del home.variables["XDG_DATA_HOME"]
    assert "XDG_DATA_HOME" in home.doctor()["program"]["detail"]
    home.install()
    assert home.read(".codex/config.toml")["mcp_servers"]["khipumaq"]["env"] == UNSET


def test_a_moved_claude_folder_is_the_one_edited_and_is_remembered(home):
    usual = home.write(".claude.json", "{}")
    home.write("work/.claude.json", "{}")
    home.variables["CLAUDE_CONFIG_DIR"] = str(home.path / "work")
    home.install()
    assert usual.read_text() == "{}"
    assert "khipumaq" in home.read("work/.claude.json")["mcpServers"]
    assert home.commands("work/settings.json", "Stop")

    del home.variables["CLAUDE_CONFIG_DIR"]
    session = Claude().turn("One", "Uno.")
    home.write(session.name.replace(".claude", "work"), session)
    assert said(home.swept()) == [("One", "Uno.")]
    home.run("uninstall")
    assert (home.path / "work/.claude.json").read_text() == "{}"
    assert not (home.path / "work/settings.json").exists()


def hook(command):
    return {"hooks": [{"type": "command", "command": command}]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "prefix",
    ["/home/a/.local/bin/uvx --from khipumaq==0.1.5 khipumaq", "/o'brien/.venv/bin/khipumaq"],
)
def test_what_0_1_and_its_forerunner_wired_is_replaced(home, prefix):
    forerunner = {"llm-memory": {"command": "uv", "args": ["run", "-m", "llm_memory.mcp_server"]}}
    theirs = f"notify-send done && {shlex.quote(prefix)} ingest claude-session"
    ending = [f"{prefix} ingest claude-session", theirs, "cd x && python -m llm_memory.ingest"]
    home.write(".claude/settings.json", json.dumps({"hooks": {"SessionEnd": [*map(hook, ending)]}}))
    servers = {"khipumaq": {"type": "stdio", "command": "uvx", "args": ["serve"], "env": {}}}
    projects = {"/a": {"mcpServers": forerunner, "trusted": True}}
    home.write(
        ".claude.json", json.dumps({"mcpServers": servers | forerunner, "projects": projects})
    )
    old = {
        "SessionEnd": [hook(f"{prefix} codex-hook")],
        "SubagentStop": [hook("codex-hook-ingest")],
    }
    home.write(".codex/hooks.json", json.dumps({"hooks": old}))
    home.write(".config/systemd/user/khipumaq-sweep.timer", "[Timer]\nOnCalendar=daily\n")
    home.write(".config/systemd/user/khipumaq-sweep.service", f"ExecStart={prefix} sweep\n")

    home.install()
    ours, kept = home.commands(".claude/settings.json", "SessionEnd")
    assert (ours.endswith("hook claude-code"), kept) == (True, theirs)
    for event in EVENTS:
        (command,) = home.commands(".codex/hooks.json", event)
        assert command.endswith("hook codex")
    everything = b"".join(home.files().values()).decode()
    assert everything.count("ingest claude-session") == 1
    assert not [word for word in ("llm_memory", '"uvx"', "daily") if word in everything]
    assert not home.install()["changed"]

    home.run("uninstall")
    assert home.read(".claude/settings.json") == {"hooks": {"SessionEnd": [hook(theirs)]}}
    assert home.read(".claude.json") == {"projects": {"/a": {"trusted": True}}}
    assert home.read(".codex/hooks.json") == {}


def test_0_1s_hook_in_the_usual_folder_is_replaced_although_the_folder_has_moved(home):
    old = {"hooks": {"SessionEnd": [hook("uvx khipumaq ingest claude-session")]}}
    home.write(".claude/settings.json", json.dumps(old))
    home.variables["CLAUDE_CONFIG_DIR"] = str(home.path / "work")
    home.install()
    (command,) = home.commands(".claude/settings.json", "SessionEnd")
    assert command.endswith("hook claude-code")


def test_what_the_person_added_to_our_entry_stays(home):
    home.write(
        ".codex/config.toml",
        '[mcp_servers.khipumaq]\ncommand = "old"  # pinned\nstartup_timeout_sec = 90\n'
        'env = { MINE = "1", XDG_DATA_HOME = "/gone" }\n',
    )
    home.install()
    entry = home.read(".codex/config.toml")["mcp_servers"]["khipumaq"]
    assert (entry["startup_timeout_sec"], entry["env"]) == (90, UNSET | {"MINE": "1"})
    assert entry["command"] != "old"
    assert "# pinned" in (home.path / ".codex/config.toml").read_text()


def test_settings_that_cannot_be_read_stop_install_but_not_uninstall(home):
    home.have(".claude")
    home.install()
    home.configure("[sources]\nexclud = x\n")
    assert "exclud" in home.run("install", code=1).stderr
    home.run("uninstall")
    assert not (home.path / ".claude.json").exists()


def test_uninstall_needs_no_record_of_the_install(home):
    home.write(".claude/settings.json", '{"model": "opus"}')
    home.install()
    (home.state / "installed.json").write_text("{")
    home.run("uninstall")
    assert (home.path / ".claude/settings.json").read_text() == '{"model": "opus"}'


def test_a_hook_ignores_variables_that_only_its_client_has(home):
    path = home.save(Claude())
    home.install()
    home.write(path, Claude().turn("walrus", "Done."))
    event = json.dumps({"hook_event_name": "Stop", "transcript_path": str(path)}).encode()
    (line,) = home.commands(".claude/settings.json", "Stop")
    home.shell(f"export XDG_DATA_HOME=$HOME/snap XDG_STATE_HOME=$HOME/snap; {line}", event)
    home.settle()
    assert (len(home.dump()), (home.path / "snap").exists()) == (1, False)


def test_a_profile_that_lost_its_servers_file_still_loses_its_hooks(home):
    home.have("work")
    home.variables["CLAUDE_CONFIG_DIR"] = str(home.path / "work")
    home.install()
    del home.variables["CLAUDE_CONFIG_DIR"]
    (home.path / "work/.claude.json").unlink()
    home.run("uninstall")
    assert home.files() == {}


def test_0_1s_server_is_replaced_where_the_variable_names_the_usual_folder(home):
    home.have(".claude")
    home.variables["CLAUDE_CONFIG_DIR"] = str(home.path / ".claude")
    home.write(".claude.json", '{"mcpServers": {"khipumaq": {"args": ["khipumaq==0.1.5"]}}}')
    assert [home.install()["changed"] for _ in range(2)] == [True, False]
    assert not any(b"0.1.5" in data for data in home.files().values())


@pytest.mark.slow
def test_the_timer_and_a_server_without_variables_have_the_persons_zone(home):
    home.save(Claude().turn("walrus", "At 23:00 on 28 February in Honolulu."))
    home.with_systemd()
    home.variables["TZ"] = "Pacific/Honolulu"
    home.install()
    unit = home.path / ".config/systemd/user/khipumaq-sweep.service"
    assert "Environment=TZ=Pacific/Honolulu\n" in unit.read_text()
    assert home.doctor() == {}

    def hits():
        with Mcp(home) as server:
            return server.call("search", query="walrus", until="2026-02-28")["total"]

    home.variables["TZ"] = "Asia/Tokyo"
    assert hits() == 0
    assert "TZ has changed" in home.doctor()["program"]["detail"]
    del home.variables["TZ"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TZ")
        assert hits() == 1
