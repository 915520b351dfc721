"""No question of the page's gives what is local-only, excluded or masked."""

from urllib.parse import urlencode

import pytest

from khipumaq.web.server import QUESTIONS
from tests.support.browsing import serving
from tests.support.transcripts import Claude

QUOTING = {"search", "thread", "landing", "markdown", "files", "history", "usage", "work"}


def launching(session):
    session.user("Launch the rocket").tool("mcp__rocket__fuel", "Full.", litres=9)
    for name in ("rocket.py", "pad.py"):
        session.tool("Write", file_path=f"/srv/shop/{name}", content="go")
    return session.billed("The rocket is up.", session.id, "rocket-model", output_tokens=7)


def telling(site, word, sessions, keys):
    """Return the questions of which some answer has the word."""
    found = set()
    for session, key in zip(sessions, keys, strict=True):
        given = {"id": session.id, "like": session.id, "key": key, "q": "launch"}
        given |= {"in": "prompt", "end": 99, "field": "response", "text": "no", "scope": "all"}
        for name in QUESTIONS:
            # To a search, `path` is the weight of a lens.
            path = {"path": "pad.py"} if name == "history" else {}
            answer = site.request(f"/api/{name}?{urlencode(given | path)}", site.credentials)
            assert answer.status != 500, name
            if word in answer.text.lower():
                found.add(name)
    return found


@pytest.mark.parametrize(
    "settings",
    [
        "[sources]\nlocal_only = moonshot",
        "[sources]\nexclude = moonshot",
        "[redaction.patterns]\nsecret = (?i)rocket",
    ],
    ids=["local-only", "excluded", "masked"],
)
def test_a_new_rule_holds_for_every_question_at_once(standin, settings):
    laptop = standin.join("laptop")
    whole = launching(Claude("/srv/moonshot"))
    part = launching(Claude("/srv/shop").turn("Hello", "Hi.").cd("/srv/moonshot"))
    keys = [each["key"] for each in laptop.swept(whole, part) if "rocket" in each["response"]]
    with serving(laptop) as site:
        assert telling(site, "rocket", (whole, part), keys) >= QUOTING
        laptop.add_settings(settings)
        assert telling(site, "rocket", (whole, part), keys) == set()
