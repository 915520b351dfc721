"""The Claude Code plug-in and the Claude Desktop bundle, alone and beside `install`."""

import json
import subprocess
import sys
import tomllib
import zipfile

import pytest

from khipumaq import __version__
from khipumaq.clients.wiring.hook_lists import CLAUDE_EVENTS
from khipumaq.marks import BRIEF_END
from tests.support.home import said
from tests.support.mcp_client import Mcp
from tests.support.npm_clients import PROGRAMS
from tests.support.real_clients import RealClients
from tests.support.scripted_model import SEARCH, ScriptedModel
from tests.support.source import ROOT, Pip, copy_source
from tests.support.transcripts import Claude
from tests.support.workstation import PATIENCE, wait_for

PLUG_INS_SEARCH = "mcp__plugin_khipumaq_khipumaq__search"
DESKTOP = ".config/Claude"


def test_the_plug_in_has_the_packages_version_and_the_hooks_of_install():
    manifest = json.loads((ROOT / ".claude-plugin/plugin.json").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert manifest["version"] == project["version"] == __version__
    timeouts = {
        event: group["hooks"][0]["timeout"] for event, (group,) in manifest["hooks"].items()
    }
    assert timeouts == CLAUDE_EVENTS


class Started:
    """For `Mcp`: a server that is started by a command of its own."""

    def __init__(self, home, **variables):
        self._options = {"env": home.env | variables, "cwd": home.path, "stdout": subprocess.PIPE}

    def start(self, *command, **options):
        return subprocess.Popen(command, **self._options, **options)


def tools(server):
    return [tool["name"] for tool in server.ask("tools/list")["tools"]]


@pytest.mark.slow
def test_the_plug_ins_server_answers_while_it_installs_and_says_why_it_could_not(home, tmp_path):
    pip, source = Pip(home), copy_source(tmp_path / "source")
    variables = {"CLAUDE_PLUGIN_ROOT": str(source), "CLAUDE_PLUGIN_DATA": str(tmp_path / "data")}
    command = (Started(home, **variables), "python3", source / "plugin/start.py", "claude-code")
    home.save(Claude().turn("Weigh the walrus", "A tonne."))

    def told():
        event = json.dumps({"hook_event_name": "SessionStart"}).encode()
        hook = ["sh", source / "plugin/hook.sh"]
        return subprocess.check_output(hook, input=event, env=home.env | variables).decode()

    assert "installing itself" in told()
    pip.offline.touch()
    with Mcp(*command) as server:
        wait_for(lambda: "No matching distribution" in told())
        assert tools(server) == []

    pip.offline.unlink()
    pip.slow.touch()
    with Mcp(*command) as server:
        assert tools(server) == []
        pip.slow.unlink()
        assert b"notifications/tools/list_changed" in server.process.stdout.readline()
        home.settle()
        assert "A tonne." in server.text("search", query="walrus")

    (source / "khipumaq/__init__.py").write_text('__version__ = "9.0.0"\n')
    with Mcp(*command) as server:
        wait_for(lambda: tools(server))
    with Mcp(*command) as server:
        assert server.greeting["serverInfo"]["version"] == "9.0.0"
    assert len(pip.asked()) == 2


class Claudes:
    """The real Claude Code, and what one session shows of khipumaq."""

    def __init__(self, home, model, source):
        self._home, self.model, self.source = home, model, source
        self.clients, self._number = RealClients(home, model.url), 0

    def add_plug_in(self):
        self.clients.claude_command("plugin", "marketplace", "add", self.source)
        self.clients.claude_command("plugin", "install", "khipumaq@khipumaq")

    def assert_has_everything_once(self, tool):
        home, model, self._number = self._home, self.model, self._number + 1
        model.requests.clear()
        model.search, prompt = tool, f"Time {self._number}, look up: walrus"
        assert "A tonne." in self.clients.claude(prompt, "--allowedTools", tool)
        home.settle()
        last = model.requests[-1]
        assert last.count(BRIEF_END) == 1
        assert [name for name in (SEARCH, PLUG_INS_SEARCH) if name in last] == [tool]
        assert last.count("search it before asking") == 1
        assert len([each for each, reply in said(home.dump()) if each == prompt and reply]) == 1


@pytest.fixture
def claudes(home, tmp_path):
    with ScriptedModel() as model:
        claudes = Claudes(home, model, copy_source(tmp_path / "source"))
        home.save(Claude(str(claudes.clients.project)).turn("Weigh the walrus", "A tonne."))
        yield claudes


@pytest.mark.clients
def test_the_plug_in_works_alone_then_stands_by_for_install(home, claudes):
    Pip(home)
    assert "Validation passed" in claudes.clients.claude_command(
        "plugin", "validate", "--strict", claudes.source
    )
    claudes.add_plug_in()
    # In its very first session.
    claudes.model.search = PLUG_INS_SEARCH
    assert "Found:" in claudes.clients.claude("look up: walrus", "--allowedTools", PLUG_INS_SEARCH)
    home.settle()
    claudes.assert_has_everything_once(PLUG_INS_SEARCH)
    assert list(home.doctor()) == ["codex"]

    # Claude Code's shell has the command. Elsewhere, since here the brief holds a script's words.
    elsewhere = RealClients(home, claudes.model.url, "src/other")
    claudes.model.calls = [("Bash", {"command": "khipumaq --version; echo $PATH"})]
    elsewhere.claude("Which is it?", "--allowedTools", "Bash")
    # The person's own would come first.
    assert f"version {__version__}\\n{home.bin}:" in claudes.model.requests[-1]

    home.install()
    claudes.assert_has_everything_once(SEARCH)
    assert "plug-in stands by" in home.run("doctor").stdout
    claudes.clients.claude_command("plugin", "remove", "khipumaq@khipumaq")
    assert not list(home.path.glob(".claude/plugins/data/*/program"))
    claudes.assert_has_everything_once(SEARCH)
    assert "plug-in" not in home.run("doctor").stdout


@pytest.mark.clients
def test_beside_install_the_plug_in_installs_nothing_and_after_uninstall_takes_over(home, claudes):
    pip = Pip(home)
    home.install()
    claudes.add_plug_in()
    claudes.assert_has_everything_once(SEARCH)
    assert pip.asked() == []
    assert "plug-in stays, and takes over" in home.run("uninstall").stdout
    claudes.model.search = PLUG_INS_SEARCH
    claudes.clients.claude("look up: walrus", "--allowedTools", PLUG_INS_SEARCH)
    home.settle()
    claudes.assert_has_everything_once(PLUG_INS_SEARCH)


@pytest.fixture
def bundle(tmp_path):
    command = [sys.executable, ROOT / "plugin/build_bundle.py", tmp_path]
    return subprocess.check_output(command, text=True).strip()


@pytest.mark.clients
def test_the_bundle_passes_its_validator(home, bundle, tmp_path):
    if not (PROGRAMS / "mcpb").exists():
        pytest.skip("mcpb is not installed; run .ci/clients")
    env, folder = home.env | {"PATH": f"{PROGRAMS}:/usr/bin:/bin"}, tmp_path / "unpacked"
    for words in (["unpack", bundle, folder], ["validate", folder / "manifest.json"]):
        subprocess.run([PROGRAMS / "mcpb", *words], env=env, check=True, timeout=PATIENCE)
    assert json.loads((folder / "manifest.json").read_text())["version"] == __version__


@pytest.mark.slow
def test_the_bundle_sweeps_and_serves_unless_install_has_given_the_app_a_server(home, bundle):
    folder = home.path / DESKTOP / "Claude Extensions/local.mcpb.khipumaq.khipumaq"
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(folder)
    # `.ci/installs` runs the manifest's own command, for which uv needs a package index.
    entry_point = json.loads((folder / "manifest.json").read_text())["server"]["entry_point"]
    command = (Started(home), sys.executable, folder / entry_point)
    home.save(Claude().turn("Weigh the walrus", "A tonne."))
    with Mcp(*command) as server:
        home.settle()
        assert "A tonne." in server.text("search", query="walrus")
    assert list(home.doctor()) == ["claude-code"]

    home.install()
    with Mcp(*command) as server:
        assert (tools(server), server.greeting.get("instructions")) == ([], None)
    assert "bundle stands by" in home.run("doctor").stdout
    home.run("uninstall")
    with Mcp(*command) as server:
        assert "search" in tools(server)

    home.write(f"{DESKTOP}/Claude Extensions Settings/{folder.name}.json", '{"isEnabled": false}')
    assert "program" in home.doctor(code=1)
