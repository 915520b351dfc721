"""Seen errors, like sessions, next actions and the topology over MCP."""

import json
from functools import partial

import pytest

from khipumaq.app import queries
from khipumaq.app.context import Context
from khipumaq.caller import Caller
from khipumaq.mcp import fitting
from khipumaq.search.filters import Criteria
from tests.support.checkout import Clone
from tests.support.failures import FIX, fixed, missing
from tests.support.mcp_client import Mcp, ToolError
from tests.support.transcripts import Claude, Codex


@pytest.mark.slow
def test_the_tools_give_the_commands_answers(home):
    asking, earlier = Codex().turn("Load the prices", "Which file?"), fixed()
    following = Codex().turn("Load the prices", "Which file?").user("This").bash("make")
    home.swept(asking, earlier, following.reply("Loaded."))
    with Mcp(home) as server:
        found = server.call("seen_error", text=missing(), scope=None)
        assert found == home.json("seen-error", missing())
        assert found["matches"][0]["fix"][-1]["command"] == FIX
        assert server.call("sessions") == home.json("sessions")
        like = server.call("sessions", like=[asking.id], lens={"tool": 0})
        assert like == home.json("sessions", "--like", asking.id, "--lens", "tool=0")
        assert like["sessions"][0]["session_id"] == following.id
        predicted = server.call("predict", _meta={"threadId": asking.id})
        assert predicted == home.json("predict", asking.id)
        assert predicted["predictions"][0]["action"] == "make"
        shape = server.call("describe", topology=True)["topology"]
        assert shape == {name: home.json("topology")[name] for name in shape}
        assert shape["clusters"]
        assert (
            server.call("seen_error", _meta={"threadId": earlier.id}, text=missing())["total"] == 0
        )
        for tool, arguments, said in [
            ("predict", {}, "Give `session`"),
            ("predict", {"session": "nosuch"}, "nosuch"),
            ("sessions", {"like": [asking.id], "lens": {"path": 1e9}}, "from 0 to 100"),
            ("seen_error", {"text": " "}, "empty"),
        ]:
            with pytest.raises(ToolError, match=said):
                server.call(tool, **arguments)


@pytest.mark.slow
def test_long_fixes_are_cut_to_what_a_client_takes(home):
    def laborious():
        session = Claude().user("Load").bash("make", missing(), failed=True)
        for number in range(30):
            session.bash(f"echo {number} > {'长' * 500}", "长" * 500)
        return session.bash("make").reply("Done.")

    home.swept(laborious(), laborious())
    with Mcp(home) as server:
        text = server.text("seen_error", text=missing())
    assert len(text.encode()) < 40_000
    (match,) = json.loads(text)["matches"]
    assert match["shortened"]
    assert match["fix"][-1]["command"].startswith("echo 29")


@pytest.mark.slow
def test_what_is_claimed_is_withheld_by_these_tools_too(home):
    shop = Clone.new(home)
    folder = str(shop.path)
    earlier = fixed(Claude(folder)).turn("Load the prices again", "The prices load.")
    asking = Claude(folder).turn("Read the prices", "Loaded.")
    home.swept(earlier.user("Once more").bash("make load prices").reply("Done."), asking)
    shop.json("claim", "load prices")
    with shop.serve() as server:
        for tool, name, arguments in [
            ("seen_error", "matches", {"text": missing()}),
            ("sessions", "sessions", {"like": [asking.id]}),
            ("predict", "predictions", {"session": asking.id}),
        ]:
            refused = server.call(tool, **arguments)
            assert (refused[name], len(refused["withheld"])) == ([], 1), tool
            assert server.call(tool, **arguments, override_reason="An outage")[name]
    answer = shop.json("seen-error", missing())
    assert answer["matches"]
    assert "load prices" in answer["notices"][0]


@pytest.mark.slow
def test_a_cluster_is_withheld_by_the_claims_of_its_own_projects(home):
    shop, blog = Clone.new(home), Clone.new(home, "blog", "https://example.com/ann/blog")
    for checkout, said in ((shop, "walrus tusks"), (blog, "narwhal horns")) * 3:
        home.swept(Claude(str(checkout.path)).turn(said, said))
    shop.json("claim", "walrus tusks")
    shop.json("claim", "narwhal horns")
    for checkout in (shop, blog):
        with checkout.serve() as server:
            answer = server.call("describe", topology=True)
        assert [c["projects"][0]["project"] for c in answer["topology"]["clusters"]] == ["blog"]
        assert len(answer["withheld"]) == 1
    assert "walrus tusks" in blog.json("topology")["notices"][0]


def test_a_page_that_is_cut_and_partly_withheld_goes_on_without_a_repeat(home, monkeypatch):
    shop = Clone.new(home)
    topics = ["seals", "walrus"] * 6
    home.swept(
        *(Claude(str(shop.path)).turn(f"{topic} {n}", "Done.") for n, topic in enumerate(topics))
    )
    shop.json("claim", "walrus")
    monkeypatch.setattr(fitting, "ANSWER_BYTES", 2_500)
    agent = Context(home.env, Caller(shop.path, project_folder=shop.path, connection="c" * 32))
    titles, offsets = [], [0]
    while (offset := offsets[-1]) is not None:
        ask = partial(queries.sessions, agent, Criteria(), offset=offset)
        page = fitting.fit_sessions(ask, 50, offset)
        titles += [session.title for session in page.sessions]
        offsets.append(page.next_offset)
    assert len(offsets) > 2
    assert sorted(titles) == sorted(f"seals {n}" for n in range(0, 12, 2))
