"""From one real client to the other, with no sweep in between."""

import threading

import pytest

from khipumaq.marks import RECORD_NOTE
from tests.support.real_clients import RealClients
from tests.support.scripted_model import ScriptedModel
from tests.support.transcripts import Claude
from tests.support.workstation import PATIENCE, wait_for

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
        assert any("An earlier answer." in request for request in model.requests)
        home.settle()
        (stored,) = home.dump()[1:]
        assert (stored["client"], stored["project"]) == (NAMES[first], "shop")
        assert (stored["user_message"], stored["response"]) == (
            "How should we store prices?",
            DECISION,
        )

        model.requests.clear()
        said = getattr(clients, second)("Please look up: walrus")
        # As text, with its own line breaks, and not as JSON.
        note, *lines = said.partition("Found: ")[2].splitlines()
        assert note == RECORD_NOTE
        assert any(stored["key"][:8] in line and "floats drift" in line for line in lines)
        assert DECISION in model.requests[0]
    home.settle()
    assert home.dump()[-1]["client"] == NAMES[second]
    assert home.json("describe")["last_sweep"] == last_sweep
    # The clients have rewritten their settings meanwhile.
    assert set(home.doctor()) == {"timer"}
    home.run("uninstall")
    assert "khipumaq" not in home.read(".claude.json").get("mcpServers", {})
    assert clients.codex_hooks() == []


class SilentModel(ScriptedModel):
    """Takes a turn's request, and never answers it."""

    def __init__(self):
        super().__init__()
        self.asked = threading.Event()

    def next_step(self, conversation):
        self.asked.set()
        threading.Event().wait()


def prompts_once_stored(home):
    """The client is still open and no sweep runs, so only the hook for that turn can store it."""
    return [episode["user_message"] for episode in wait_for(home.dump)]


def test_a_turn_that_an_api_error_ends_is_stored_at_once(home):
    with ScriptedModel() as model:
        model.error = "The walrus is too heavy."
        clients = RealClients(home, model.url)
        home.install()
        with clients.open_claude() as send:
            send(type="user", message={"role": "user", "content": "Weigh the walrus"})
            assert prompts_once_stored(home) == ["Weigh the walrus"]


def test_a_turn_that_is_interrupted_in_claude_code_is_stored_at_once(home):
    with SilentModel() as model:
        clients = RealClients(home, model.url)
        home.install()
        with clients.open_claude() as send:
            send(type="user", message={"role": "user", "content": "Weigh the walrus"})
            assert model.asked.wait(PATIENCE)
            assert home.dump() == []
            send(type="control_request", request_id="1", request={"subtype": "interrupt"})
            assert prompts_once_stored(home) == ["Weigh the walrus"]


def test_a_turn_that_is_interrupted_in_codex_is_stored_at_once(home):
    with SilentModel() as model:
        clients = RealClients(home, model.url)
        home.install()
        with clients.codex_server() as ask:
            thread = ask("thread/start", cwd=str(clients.project))["thread"]["id"]
            prompt = [{"type": "text", "text": "Weigh the walrus"}]
            turn = ask("turn/start", threadId=thread, input=prompt)["turn"]["id"]
            assert model.asked.wait(PATIENCE)
            assert home.dump() == []
            ask("turn/interrupt", threadId=thread, turnId=turn)
            assert prompts_once_stored(home) == ["Weigh the walrus"]
