from datetime import timedelta

import pytest

from khipumaq import times
from tests.support.home import said
from tests.support.transcripts import START, Claude, Codex


def keys(answer):
    return [hit["key"] for hit in answer["hits"]]


def test_what_is_searched_of_steps(home):
    middle = "filler " * 1000
    session = Claude().user("Go").bash("run", f"alpha {middle} hidden {middle} omega")
    session.bash("run", f"{middle} buried {middle}", failed=True)
    session.tool("Read", "unread", file_path="/srv/visited.py").tool(
        "WebFetch", "downloaded", url="asked"
    )
    home.swept(session.reply("Done."))
    where = {
        word: [hit["found_in"] for hit in home.search(word)["hits"]]
        for word in (
            "alpha",
            "omega",
            "hidden",
            "buried",
            "unread",
            "visited",
            "downloaded",
            "asked",
        )
    }
    assert where == {
        "alpha": ["output"],
        "omega": ["output"],
        "hidden": ["output"],
        "buried": ["error"],
        "unread": ["file"],
        "visited": ["path"],
        "downloaded": ["output"],
        "asked": ["tool"],
    }


@pytest.mark.parametrize("needle", ["walruses", "getWalrusName", "海象"])
def test_the_snippet_is_around_the_match(home, needle):
    home.swept(
        Claude().turn("Ask", f"{'early words ' * 500}the {needle} here {'late words ' * 500}")
    )
    (hit,) = home.search("walrus 海象")["hits"]
    assert f"early words the {needle} here late words" in hit["snippet"]
    assert (hit["snippet"][0], hit["snippet"][-1], len(hit["snippet"]) <= 202) == ("…", "…", True)


def test_one_turn_does_not_fill_the_page(home):
    long_turn = Claude().user("walrus walrus")
    for number in range(300):
        long_turn.reply(f"walrus walrus {number}")
    others = [Claude().turn("Other", f"One walrus among {'many words ' * 5}") for _ in range(12)]
    home.swept(long_turn, *others)
    answer = home.search("walrus")
    assert answer["total"] == 312
    assert 1 <= sum(hit["session_id"] == long_turn.id for hit in answer["hits"]) <= 2


def test_a_prompt_is_one_hit_and_still_lifts_the_reply_that_matches_too(home):
    asked = (
        Claude().user("About the walrus").reply("Looking.").reply("Still looking.").reply("A tusk.")
    )
    noise = [Claude().turn("Other", "Nothing.") for _ in range(9)]
    home.swept(asked, Claude().turn("About the narwhal", "A tusk."), *noise)
    assert home.search("walrus")["total"] == 1
    assert keys(home.search("walrus tusk"))[0] == asked.records[-1]["uuid"]


def test_pages_join_up_to_every_match_once_in_falling_order(home):
    session = Claude()
    for number in range(260):
        session.turn("Ask", f"walrus {'tusk ' * (number % 3)}{'pad ' * (number % 17)}")
    home.swept(session)
    hits, offset = [], 0
    while offset is not None:
        page = home.search("walrus tusk", "--limit", 45, "--offset", offset)
        hits, offset = hits + page["hits"], page["next_offset"]
    assert len({hit["key"] for hit in hits}) == len(hits) == page["total"] == 260
    assert hits == home.search("walrus tusk", "--limit", 300)["hits"]
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    assert page["total_all"] == 173


def test_lenses_can_be_weighed_and_say_what_they_gave(home):
    failure = Claude().user("Go").bash("make", "walrus", failed=True).reply("Done.")
    home.swept(failure, Claude().turn("Go", "walrus"), *(Claude().turn("A", "B") for _ in range(4)))
    for lens in ("error", "content"):
        best = home.search("walrus", "--lens", f"{lens}=5")["hits"][0]
        assert best["lenses"] == {
            "content": 0,
            "tool": 0,
            "path": 0,
            "error": 0,
            "code": 0,
            lens: best["score"],
        }


@pytest.fixture
def three_sessions(home):
    home.swept(
        Claude("/srv/shop").turn("walrus", "march"),
        Claude("/srv/all", at=START + timedelta(days=31)).turn("walrus", "april"),
    )
    home.configure("[khipumaq]\nperson = Bo\n")
    recent = home.save(
        Codex("/srv/warehouse", at=times.now() - timedelta(days=3)).turn("walrus", "recent")
    )
    home.run("ingest", "codex", recent, "--host", "server")


@pytest.mark.parametrize(
    ("options", "responses"),
    [
        ("--scope all", "april march recent"),
        ("--scope SHOP", "march"),
        ("--scope project:all", "april"),
        ("--since 2026-03-02", "april recent"),
        ("--until 2026-03-01", "march"),
        ("--until 2026-03-01T09:00:00Z", ""),
        ("--until 2026-03-01T09:00:00-01:00", "march"),
        ("--since 2026-04 --until 2026-04", "april"),
        ("--since 7d", "recent"),
        ("--since 48h", ""),
        ("--until 1w", "april march"),
        ("--host server", "recent"),
        ("--client claude-code", "april march"),
        ("--person bo", "recent"),
    ],
)
@pytest.mark.usefixtures("three_sessions")
def test_filters_narrow_searches_and_sessions(home, options, responses):
    answer = home.search("walrus", *options.split())
    assert sorted(home.json("recall", key)["response"] for key in keys(answer)) == responses.split()
    assert (
        answer["total"]
        == home.json("sessions", *options.split())["total"]
        == len(responses.split())
    )


@pytest.mark.usefixtures("three_sessions")
def test_a_filter_that_finds_nothing_says_what_would(home):
    assert home.search("walrus", "--scope", "warehose")["notices"] == [
        "The store has no project `warehose`. Nearest: warehouse."
    ]
    assert "Nearest: claude-code" in home.json("sessions", "--client", "claude")["notices"][0]
    assert home.search("april march", "--scope", "shop")["notices"][0].startswith(
        "Within these filters no episode holds `april`"
    )
    assert "nothing at offset 3" in home.search("walrus", "--offset", 3)["notices"][0]
    assert "1 episode outside them" in home.search("april", "--scope", "shop")["notices"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since soon", "Give a date"),
        ("--until 2026-13-01", "Give a date"),
        ("--since 99999y", "Give a date"),
        ("--since 1d --until 7d", "Swap them"),
        ("--limit 0", "`limit` must be at least 1"),
        ("--offset -1", "`offset` must be at least 0"),
        ("--lens colour=2", "no lens 'colour'"),
        ("--lens error=nan", "must be from 0"),
        ("--lens content=0 --lens tool=0 --lens path=0 --lens error=0 --lens code=0", "Every lens"),
        ("--sinc 7d", "Did you mean --since?"),
        ("--project shop", "Did you mean --scope?"),
        ("--lens error", "as in error=2"),
    ],
)
def test_a_bad_argument_is_wrong_usage(home, options, message):
    assert message in home.run("search", "walrus", *options.split(), code=2).stderr


def test_recall_gives_neighbours_of_the_same_agent_on_request(home):
    session = Claude().turn("One", "A").turn("Two", "B").turn("Three", "C").turn("Four", "D")
    home.swept(session, Claude(session=session.id, agent="a1").turn("Brief", "Sub"))
    key = session.records[3]["uuid"]
    assert "before" not in home.json("recall", key[:8])
    answer = home.json("recall", key, "--context", 2)
    assert said([*answer["before"], answer, *answer["after"]]) == [
        ("One", "A"),
        ("Two", "B"),
        ("Three", "C"),
        ("Four", "D"),
    ]


def test_recall_points_to_the_last_reply_of_the_turn(home):
    session = Claude().turn("One", "Looking.").reply("Concluded.").bash("ls").turn("Two", "Other.")
    first, last, _, other = (episode["key"] for episode in home.swept(session))
    assert [home.json("recall", key)["turn_end"] for key in (first, last, other)] == [
        last,
        last,
        other,
    ]
    assert f"khipumaq recall {last[:8]}" in home.run("recall", first).stdout


def test_an_episode_dated_in_the_future_does_not_hide_staleness(home):
    home.swept(Claude(at=times.now() + timedelta(days=999)).turn("One", "Two"))
    assert home.json("describe")["notices"] == []
    home.sql("UPDATE meta SET value = '2026-03-01T00:00:00.000Z' WHERE name = 'last_sweep'")
    assert "looks stale: the last sweep was" in home.json("describe")["notices"][0]


def test_a_session_keeps_its_order_when_the_clock_goes_back(home):
    session = Claude().turn("One", "A")
    session.now -= timedelta(hours=1)
    home.swept(session.turn("Two", "B"))
    assert said(home.json("show", session.id[:6])["episodes"]) == [("One", "A"), ("Two", "B")]


def test_a_key_or_id_that_names_no_one_thing_says_so(home):
    sessions = [Claude(session=f"s-{n}").user("Ask").reply("Done.", uuid=f"k-{n}") for n in (1, 12)]
    home.swept(*sessions)
    assert (home.json("recall", "k-1")["key"], home.json("show", "s-1")["session_id"]) == (
        "k-1",
        "s-1",
    )
    for args, message in (
        (("recall", "k"), "ambiguous: it starts k-1, k-12"),
        (("show", "s"), "ambiguous"),
        (("recall", "%"), "No episode starts with"),
        (("show", "x"), "khipumaq sessions"),
    ):
        assert message in home.run(*args, code=1).stderr


@pytest.mark.usefixtures("three_sessions")
def test_describe_counts_and_calls_ingestion_stale_only_without_sweeps(home):
    described = home.json("describe")
    assert (described["episodes"], described["sessions"], described["oldest"][:10]) == (
        3,
        3,
        "2026-03-01",
    )
    assert described["projects"] == [
        {"project": name, "count": 1} for name in ("all", "shop", "warehouse")
    ]
    assert {"host": "server", "count": 1} in described["hosts"]
    assert described["notices"] == home.search("walrus")["notices"] == []
    home.sql("UPDATE meta SET value = '2026-03-01T00:00:00.000Z' WHERE name = 'last_sweep'")
    assert "Run `khipumaq sweep`" in home.search("walrus")["notices"][0]


def test_our_own_answers_in_a_transcript_are_not_indexed_again(home):
    home.swept(Claude().turn("The walrus", "Done."))
    answer = home.run("search", "walrus", "--json").stdout
    claude = Claude().user("Recall").tool("mcp__khipumaq__search", "a walrus", query="walrus")
    claude.tool("mcp__renamed__search", answer).bash(
        "cd x && uvx khipumaq search walrus; make tusk", "a walrus"
    )
    codex = Codex(paginated=True).user("Recall")
    codex.item("function_call", namespace="mcp__khipumaq", name="recall", call_id="a").result(
        "a", "a walrus"
    )
    codex.item(
        "custom_tool_call", name="exec", call_id="b", input="tools.mcp__khipumaq__search({})"
    )
    codex.result("b", "Script completed\nOutput:\na walrus")
    home.swept(claude.reply("Found."), codex.reply("Found."))
    assert home.search("walrus")["total"] == home.search("tusk")["total"] == 1
    home.swept(Claude().user("Look").tool("mcp__notes__search", "a walrus").reply("Found."))
    assert home.search("walrus")["total"] == 2
