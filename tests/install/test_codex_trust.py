"""Trust in hooks, as the real Codex judges it."""

import json
import shlex

import pytest

from khipumaq.clients.codex import wiring
from khipumaq.clients.wiring.hook_lists import EVENTS
from khipumaq.system.paths import Dirs
from tests.support.home import append
from tests.support.real_clients import RealClients, codex_program

GROUP = {"hooks": [{"type": "command", "command": "'/é 合/x' \"y\"", "timeout": 3}]}
GROUPS = {"SessionEnd": GROUP}


def statuses(clients):
    """By command; ours are all called `ours`."""
    found = {}
    for hook in clients.codex_hooks():
        name = "ours" if hook["command"].endswith("hook codex") else hook["command"]
        found.setdefault(name, []).append(hook["trustStatus"] if hook["enabled"] else "off")
    return found


def add_hooks(home, clients, *commands, trusted):
    path = home.path / ".codex/hooks.json"
    listed = home.read(path) if path.exists() else {"hooks": {"SessionEnd": []}}
    for command in commands:
        listed["hooks"]["SessionEnd"].append({"hooks": [{"type": "command", "command": command}]})
    path.write_text(json.dumps(listed))
    with (home.path / ".codex/config.toml").open("a") as config:
        for hook in clients.codex_hooks():
            if hook["command"] in trusted:
                key, digest = json.dumps(hook["key"]), hook["currentHash"]
                config.write(f'\n[hooks.state.{key}]\ntrusted_hash = "{digest}"\n')


@pytest.mark.clients
@pytest.mark.parametrize("more", [{}, {"matcher": "startup"}])
def test_the_computed_hash_is_the_one_that_codex_gives(home, more):
    groups = dict.fromkeys(EVENTS, GROUP | more)
    assert wiring.asked(groups, codex_program(), Dirs(home.env)) == wiring.computed(groups)


@pytest.mark.clients
def test_a_matcher_that_is_added_to_our_hook_is_trusted_by_the_next_install(home):
    clients = RealClients(home)
    home.install()
    listed = home.read(".codex/hooks.json")
    listed["hooks"]["SessionStart"][0]["matcher"] = "startup"
    home.write(".codex/hooks.json", json.dumps(listed))
    home.script("khipumaq", "")
    assert home.doctor(code=1)["codex"]["fix"] == "khipumaq install"
    home.install()
    assert statuses(clients) == {"ours": ["trusted"] * 6}


@pytest.mark.clients
def test_a_config_in_toml_1_1_is_wired_and_given_back(home):
    clients, path = RealClients(home), home.path / ".codex/config.toml"
    append(path, b'[mcp_servers.other]\ncommand = "x"\nenv = {\n  A = "1", # mine\n}\n')
    before = path.read_bytes()
    home.install()
    assert statuses(clients) == {"ours": ["trusted"] * 6}
    append(path, b"# later\n")
    home.run("uninstall")
    assert path.read_bytes() == before + b"# later\n"


def test_where_codex_is_found_its_answer_comes_first(home):
    listed = {"key": "'$CODEX_HOME'/hooks.json:session_end:0:0", "currentHash": "sha512:new"}
    reply = json.dumps({"id": 2, "result": {"data": [{"hooks": [listed]}]}})
    script = f"read a; echo '{{\"id\": 1}}'; read b; read c; echo '{reply}'"
    home.script("codex", script, home.path / ".nvm/versions/node/v22/bin")
    assert wiring.hashes(GROUPS, Dirs(home.env)) == {"SessionEnd": "sha512:new"}


@pytest.mark.parametrize("script", ["exit 2", "echo Usage", "echo []", "read a; read b"])
def test_a_codex_that_does_not_answer_is_done_without(home, script, monkeypatch):
    monkeypatch.setattr(wiring, "_SECONDS", 0.5)
    home.script("codex", script)
    assert wiring.hashes(GROUPS, Dirs(home.env)) == wiring.computed(GROUPS)


@pytest.mark.clients
def test_the_persons_hooks_keep_their_trust_through_upgrade_and_uninstall(home):
    clients = RealClients(home)
    home.script("codex", f'exec {shlex.quote(str(codex_program()))} "$@"')
    old = ["uvx khipumaq codex-hook", "codex-hook-ingest"]
    add_hooks(home, clients, "first", *old, "second", "doubtful", trusted=["first", "second", *old])
    theirs = {"first": ["trusted"], "second": ["trusted"], "doubtful": ["untrusted"]}

    home.install()
    assert statuses(clients) == theirs | {"ours": ["trusted"] * 6}
    add_hooks(home, clients, "later", trusted=["later"])
    assert not home.install()["changed"]
    home.run("uninstall")
    assert statuses(clients) == theirs | {"later": ["trusted"]}
    assert len(home.read(".codex/config.toml")["hooks"]["state"]) == 3


@pytest.mark.clients
@pytest.mark.parametrize("named", [False, True])
def test_a_linked_folder_with_any_name_is_trusted(home, named):
    home.have('dot "é" files')
    (home.path / ".codex").symlink_to('dot "é" files')
    home.variables["XDG_DATA_HOME"] = str(home.path / ".local/données")
    if named:
        home.variables["CODEX_HOME"] = str(home.path / ".codex")
    clients = RealClients(home)
    home.install()
    assert statuses(clients) == {"ours": ["trusted"] * 6}


@pytest.mark.clients
def test_lost_trust_is_noticed_and_repaired(home):
    clients = RealClients(home)
    home.install()
    config = home.path / ".codex/config.toml"
    text = config.read_text().replace('"sha256:', '"sha256:0', 1)
    config.write_text(text.replace(':session_end:0:0"]', ':session_end:0:0"]\nenabled = false'))
    assert sorted(statuses(clients)["ours"]) == ["modified", "off", *["trusted"] * 4]
    assert home.doctor(code=1)["codex"]["detail"].endswith(": trust.")
    home.install()
    assert statuses(clients) == {"ours": ["trusted"] * 6}
