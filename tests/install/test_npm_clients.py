"""The real OpenCode 2, Copilot CLI and Pi ask our server, and their sessions are stored."""

import time
from contextlib import closing

import pytest

from khipumaq.model import Tokens
from tests.support.home import by_key, said
from tests.support.npm_clients import NpmClient
from tests.support.other_clients import connect, requests, unknown_kinds
from tests.support.scripted_model import ScriptedModel
from tests.support.transcripts import Claude

pytestmark = pytest.mark.clients

MAX_REQUESTS = 40
FAILING = {"command": "echo no rule; exit 3", "description": "Build"}
SEARCH = "return await tools.{}({{query: 'walrus'}})"
CALLS = {
    "opencode": [("shell", FAILING), ("execute", {"code": SEARCH.format("khipumaq.search")})],
    "copilot": [("bash", FAILING), ("khipumaq-search", {"query": "walrus"})],
    "pi": [("bash", FAILING), ("codemode", {"code": SEARCH.format("mcp__khipumaq__search")})],
}
SETTINGS = {
    "opencode": ".config/opencode/opencode.json",
    "copilot": ".copilot/mcp-config.json",
    "pi": ".pi/agent/mcp.json",
}


class Persistent(ScriptedModel):
    """Repeats the last call until it finds something, since a client may not wait for a server."""

    def next_step(self, conversation):
        may_retry = not self.calls and len(self.requests) < MAX_REQUESTS
        if may_retry and "floats drift" not in str(conversation):
            time.sleep(0.5)
            self.calls = [self.last_call]
        return None, self.reply


@pytest.mark.parametrize("name", CALLS)
def test_it_finds_an_earlier_session_and_its_own_is_stored(home, name):
    home.save(Claude().turn("Which type?", "Walrus prices are Decimal: floats drift."))
    with Persistent() as model:
        client = NpmClient(name, home, model.url)
        if name == "opencode":
            # That gives its settings the form of version 2.
            client.run("mcp", "add", "--global", "other", "--url", model.url)
        home.install()
        model.calls, model.last_call, model.thought = [*CALLS[name]], CALLS[name][-1], "Hm."
        assert "Noted." in client.say("Build")
        assert "floats drift" in model.requests[-1]
    (episode,) = [each for each in home.swept() if each["client"] == name]
    assert (*said([episode]), episode["project"]) == (("Build", "Noted."), "shop")
    assert "Hm." in episode["reasoning"]
    built, *_, searched = episode["steps"]
    assert (built["command"], built["failed"]) == (FAILING["command"], True)
    assert "no rule" in built["output"]
    assert not searched["failed"]
    assert {hit["client"] for hit in home.search("drift")["hits"]} == {"claude-code"}
    own = [
        request.tokens for request in requests(home) if request.session_id == episode["session_id"]
    ]
    assert own == [Tokens(10, 10)] * (len(episode["steps"]) + 1)
    assert unknown_kinds(home, name) == set()
    assert name not in home.doctor()
    assert "khipumaq" in str(home.read(SETTINGS[name]))
    home.run("uninstall")
    assert b"khipumaq" not in home.files().get(SETTINGS[name], b"")


def test_opencode_migrates_a_stored_session_and_forks_it(home, client_homes):
    client_homes.copy("opencode-1.19.5", home)
    before = by_key(home.swept())
    (session,) = {episode["session_id"] for episode in before.values()}
    with ScriptedModel() as model:
        client = NpmClient("opencode", home, model.url)
        # The session's own folder is not on this machine.
        with closing(connect(home)) as db, db:
            db.execute("UPDATE session SET directory = ?", [str(client.project)])
        client.say("First")
        client.say(
            "Forked", "--session", session, "--fork", "--model", "anthropic/claude-sonnet-4-5"
        )
    after = by_key(home.swept())
    assert before.keys() <= after.keys()
    new = [episode for key, episode in after.items() if key not in before]
    assert said(new) == [("First", "Noted."), ("Forked", "Noted.")]
    assert session in [each["forked_from"] for each in home.json("sessions")["sessions"]]
