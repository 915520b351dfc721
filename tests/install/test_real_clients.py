"""From one real client to the other, with no sweep in between."""

import json

import pytest

from tests.support.real_clients import RealClients
from tests.support.scripted_model import ScriptedModel
from tests.support.transcripts import Claude
from tests.support.workstation import PATIENCE

pytestmark = pytest.mark.clients

DECISION = "We keep walrus prices as Decimal because floats drift."
NAMES = {"claude": "claude-code", "codex": "codex"}


@pytest.mark.parametrize(("first", "second"), [("claude", "codex"), ("codex", "claude")])
def test_what_one_client_was_told_the_other_finds(home, first, second):
    home.save(Claude().turn("An earlier question", "An earlier answer."))
    with ScriptedModel() as model:
        clients = RealClients(home, model.url)
        home.install()
        # For a loaded machine.
        config, header = home.path / ".codex/config.toml", "[mcp_servers.khipumaq]\n"
        patient = f"{header}startup_timeout_sec = {PATIENCE}\n"
        config.write_text(config.read_text().replace(header, patient))
        last_sweep = home.json("describe")["last_sweep"]

        model.reply = DECISION
        assert DECISION in getattr(clients, first)("How should we store prices?")
        assert any("holds 1 episode from 1 past" in request for request in model.requests)
        home.settle()
        (stored,) = home.dump()[1:]
        assert (stored["client"], stored["project"]) == (NAMES[first], "shop")
        assert (stored["user_message"], stored["response"]) == (
            "How should we store prices?",
            DECISION,
        )

        model.requests.clear()
        said = getattr(clients, second)("Please look up: walrus")
        (hit,) = json.loads(said.partition("Found: ")[2])["hits"]
        assert hit["key"] == stored["key"]
        assert "floats drift" in hit["snippet"]
        assert any("holds 2 episodes from 2 past" in request for request in model.requests)
    home.settle()
    assert home.dump()[-1]["client"] == NAMES[second]
    assert home.json("describe")["last_sweep"] == last_sweep
    # The clients have rewritten their settings meanwhile.
    assert set(home.doctor()) == {"timer"}
    home.run("uninstall")
    assert "khipumaq" not in home.read(".claude.json").get("mcpServers", {})
    assert clients.codex_hooks() == []
