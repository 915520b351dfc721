"""What the real clients pass on to their model, at a start and after a compaction."""

import json
import shutil

import pytest

from khipumaq.marks import RECORD_NOTE
from khipumaq.system import spool
from tests.support.home import said
from tests.support.npm_clients import NpmClient
from tests.support.real_clients import RealClients
from tests.support.scripted_model import ScriptedModel, strings

pytestmark = pytest.mark.clients

TASK, DECISION = "Choose a type for walrus prices", "Walrus prices stay Decimal."
FIRST, SECOND = "Weigh the <walrus>, and never wake it", "Now measure its tusks"
# More than any of their models has room for.
FULL = 5_000_000
SHELL = {
    "claude": ("Bash", {"command": "echo tusk"}),
    "codex": ("exec_command", {"cmd": "echo tusk"}),
    "gemini": ("run_shell_command", {"command": "echo tusk"}),
}
RESUME = {
    "claude": ("--continue",),
    "codex": ("resume", "--last"),
    "gemini": ("--resume", "latest"),
}


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def clients(home, model):
    return RealClients(home, model.url)


@pytest.fixture
def say(home, model, clients):
    """A function that gives a client a prompt, and waits for all that its hooks have started."""
    wired = set()

    def say(name, prompt, *options):
        client = NpmClient(name, home, model.url) if name == "gemini" else None
        if name not in wired:
            wired.add(name)
            home.install()
        model.requests.clear()
        if client:
            client.say(prompt, *options)
        elif name == "codex":
            clients.codex_command("exec", "--skip-git-repo-check", *options, prompt)
        else:
            clients.claude(prompt, *options)
        home.settle()
        assert (model.refusals, spool.since("")) == ([], [])

    return say


def ours(request):
    """The texts of khipumaq's in a request, as they were before Gemini CLI escaped them."""
    sent = json.loads(request)
    texts = strings(sent.get("messages") or sent.get("input") or sent.get("contents"))
    return [
        RECORD_NOTE + part.replace("&lt;", "<").replace("&gt;", ">")
        for text in texts
        for part in text.split(RECORD_NOTE)[1:]
    ]


def overflow(model, name):
    """Have the next turn run three commands, and be compacted before the last."""
    model.calls, model.sizes = [SHELL[name]] * 3, [10, FULL]


def assert_stores_only(home, turns):
    home.run("sweep")
    stored = home.dump()
    assert said(stored) == turns
    assert RECORD_NOTE not in json.dumps(stored)
    assert home.search("khipumaq")["hits"] == []


@pytest.mark.parametrize(
    ("first", "second"),
    [("codex", "claude"), ("claude", "codex"), ("claude", "gemini"), ("gemini", "codex")],
)
def test_one_client_is_briefed_on_the_work_of_another(home, model, say, first, second):
    model.reply = DECISION
    say(first, TASK)
    model.reply = "Noted."
    say(second, FIRST)
    (brief,) = ours(model.requests[-1])
    assert TASK in brief
    assert DECISION in brief
    assert_stores_only(home, [(TASK, DECISION), (FIRST, "Noted.")])
    home.run("forget", home.dump()[0]["session_id"], "--yes")
    assert not home.has_trace_of(DECISION)


@pytest.mark.parametrize("name", SHELL)
def test_a_compaction_in_mid_turn_gives_back_every_prompt(home, model, say, name):
    say(name, FIRST)
    overflow(model, name)
    say(name, SECOND, *RESUME[name])
    assert not any(SECOND in text for text in ours(model.requests[0]))
    (restored,) = [text for text in ours(model.requests[-1]) if "compaction" in text]
    assert FIRST in restored
    assert SECOND in restored
    assert_stores_only(home, [(FIRST, "Noted."), (SECOND, "Noted.")])
    outputs = [step["output"].strip() for step in home.dump()[-1]["steps"]]
    assert outputs == ["tusk"] * 3


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_compaction_in_the_first_turn_gives_back_a_prompt_that_no_hook_stored(model, say, name):
    overflow(model, name)
    say(name, FIRST)
    assert any(FIRST in text for text in ours(model.requests[-1]))


def test_claude_code_gets_its_prompts_back_after_the_person_compacts(model, say):
    say("claude", FIRST)
    say("claude", "/compact", "--continue")
    say("claude", SECOND, "--continue")
    assert any(FIRST in text and "compaction" in text for text in ours(model.requests[-1]))


@pytest.mark.parametrize(("name", "folder"), [("claude", "projects"), ("codex", "sessions")])
def test_a_session_that_holds_both_texts_is_restored_and_goes_on(
    home, model, clients, say, name, folder
):
    say(name, TASK)
    overflow(model, name)
    say(name, FIRST)
    shutil.rmtree(home.path / f".{name}" / folder)
    clients.paste(home.json("restore", home.dump()[-1]["session_id"])["command"], SECOND)
    home.settle()
    assert model.refusals == []
    assert any(FIRST in text for text in ours(model.requests[-1]))
    assert_stores_only(home, [(TASK, "Noted."), (FIRST, "Noted."), (SECOND, "Noted.")])


def test_gemini_gets_its_prompts_with_the_next_if_no_tool_follows_the_compaction(model, say):
    say("gemini", TASK)
    model.calls, model.sizes = [SHELL["gemini"]] * 2, [10, FULL]
    say("gemini", FIRST, *RESUME["gemini"])
    assert not any("compaction" in text for text in ours(model.requests[-1]))
    say("gemini", SECOND, *RESUME["gemini"])
    (restored,) = [text for text in ours(model.requests[-1]) if "compaction" in text]
    assert TASK in restored
    assert FIRST in restored


def test_gemini_still_has_the_prompt_that_came_with_the_brief_when_it_resumes(model, say):
    say("gemini", FIRST)
    assert "<hook_context>khipumaq" in model.requests[-1]
    say("gemini", SECOND, *RESUME["gemini"])
    assert FIRST in strings(json.loads(model.requests[-1])["contents"])
