"""A hit shows whole passages, and how it went on."""

import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.search import cutting
from khipumaq.search.query import parse
from khipumaq.search.wanted import Wanted, Word
from khipumaq.store.terms import Analyzer
from tests.release.machines import Release
from tests.support.local_only import including_local_only
from tests.support.mcp_client import Mcp
from tests.support.transcripts import Claude

ADVICE = "Set `gc.auto 0`, so that git never collects garbage in a worktree."
FILLER = "Nothing of note happened in this sentence, nor is it short. "
FOLLOWING = "It was never more than a guess."


def texts(hit):
    return [passage["text"] for passage in hit["passages"]]


def then(home, query):
    return [(each["kind"], each["text"]) for each in home.search(query)["hits"][0]["then"]]


def test_a_passage_is_whole_sentences_with_who_said_them(pair):
    laptop, asker = pair
    reply = f"## Cause\n\n{FILLER * 4}\n\n{ADVICE} {FOLLOWING}\n\n## Next\n\n{FILLER * 3}"
    laptop.swept(Claude().turn("Why is the index broken?", reply))
    (hit,) = asker.search("garbage worktree")["hits"]
    best = hit["passages"][0]
    assert (best["text"], best["about"]) == (f"{ADVICE} {FOLLOWING}", "Cause")
    assert (best["said_by"], best["concludes"], best["key"]) == ("assistant", True, hit["key"])
    assert hit["title"] == "Why is the index broken?"


@pytest.mark.parametrize(
    ("step", "found_in", "about"),
    [
        ({"name": "Bash", "command": "pytest", "output": "{}"}, "output", "pytest"),
        ({"name": "Read", "file_path": "/srv/shop/a.py", "output": "{}"}, "file", "a.py"),
        ({"name": "Write", "file_path": "/srv/shop/a.py", "content": "{}"}, "edit", "a.py"),
        ({"name": "ExitPlanMode", "plan": "{}"}, "tool", None),
    ],
)
def test_the_middle_of_a_long_text_is_found_and_can_be_read(pair, step, found_in, about):
    laptop, asker = pair
    rows = "\n".join("KeyError: zanzibar" if n == 1500 else f"row {n} is fine" for n in range(3000))
    session = Claude().user("Go").bash("ls").tool(**{k: v.format(rows) for k, v in step.items()})
    laptop.swept(session.reply("Done."))
    (hit,) = asker.search("zanzibar")["hits"]
    (found,) = [each for each in hit["passages"] if "KeyError: zanzibar" in each["text"]]
    assert (found["found_in"], found["about"], found["key"]) == (found_in, about, f"{hit['key']}#2")
    assert "zanzibar" in asker.run("recall", found["key"]).stdout


def test_a_prompt_that_matches_comes_with_its_answer(pair):
    laptop, asker = pair
    laptop.swept(Claude().turn("Is the walrus fed?", "Looking.").bash("ls").reply("Yes, at noon."))
    assert then(asker, "walrus") == [("answer", "Yes, at noon.")]


@pytest.mark.parametrize(
    ("prompts", "told"),
    [
        (["no don't set it, let's wait"], ["no don't set it, let's wait"]),
        (["It still fails."], ["It still fails."]),
        (["commit", "revert that"], ["revert that", "Reply 1."]),
        (["commit", "no, garbage in a worktree is fine"], ["no, garbage in a worktree is fine"]),
        (["no problem, go on"], []),
        (["Paint the button", "no, the other blue"], []),
        (["a", "b", "c", "revert that"], []),
    ],
)
def test_the_persons_objection_is_shown_with_what_it_objects_to(pair, prompts, told):
    laptop, asker = pair
    session = Claude().turn("Why is the index broken?", ADVICE)
    for number, prompt in enumerate(prompts):
        session.turn(prompt, f"Reply {number}.")
    laptop.swept(session)
    assert [text for _, text in then(asker, "gc.auto")] == told


@pytest.mark.parametrize(
    ("later", "is_told"),
    [
        ("I renamed `walrus_limit` to `herd_limit`.", True),
        ("If you like, `walrus_limit` can be renamed.", False),
        ("I renamed `seal_limit`, and fed the walrus.", False),
    ],
)
def test_a_later_change_to_what_a_hit_names_is_shown(pair, later, is_told):
    laptop, asker = pair
    first = Claude().turn("Cap the herd", "The walrus cap is `walrus_limit`, in the settings file.")
    laptop.swept(first, Claude(at=first.now).turn("Tidy up", later))
    assert then(asker, "walrus cap settings file") == [("change", later)] * is_told


def test_what_followed_is_masked_and_hidden_like_the_rest(home):
    session = Claude().turn("Why is the index broken?", ADVICE).turn("no, ask EMP-123456", "Asked.")
    home.swept(session.cd("/srv/diary").turn("revert that, narwhal", "Reverted."))
    home.configure("[sources]\nexclude = diary\n[redaction.patterns]\nbadge = EMP-\\d{6}\n")
    assert then(home, "gc.auto") == [("objection", "no, ask [redacted:badge]")]


@pytest.fixture
def herd(pair):
    laptop, asker = pair
    one = Claude().turn("Feed the walrus", "Fed.").turn("Go on", "The walrus sleeps.")
    other = Claude(at=one.now).user("Wash it").bash("hose walrus").reply("Washed.")
    laptop.swept(one, other.turn("Count the seals", "No walrus among the seals."))
    return asker, one.id


@pytest.mark.parametrize(
    ("arguments", "first_passages"),
    [
        ("walrus --said-by person", ["Feed the walrus"]),
        (
            "walrus --said-by assistant --order newest",
            ["No walrus among the seals.", "The walrus sleeps."],
        ),
        ("walrus --session ID --order newest", ["The walrus sleeps.", "Feed the walrus"]),
        ("walrus seals --order newest", ["No walrus among the seals."]),
        ("--said-by person", ["Count the seals", "Wash it", "Go on", "Feed the walrus"]),
        ("--said-by person --limit 2 --offset 1", ["Wash it", "Go on"]),
        ("--session ID", ["The walrus sleeps.", "Fed."]),
    ],
)
def test_a_search_can_be_narrowed_and_then_needs_no_query(herd, arguments, first_passages):
    asker, session = herd
    answer = asker.json("search", *arguments.replace("ID", session[:8]).split())
    assert [texts(hit)[0] for hit in answer["hits"]] == first_passages


def test_a_search_with_nothing_to_go_by_says_what_to_give(home):
    home.swept(Claude().turn("One", "Two"))
    assert "--said-by" in home.run("search", code=2).stderr
    assert "No session starts with" in home.run("search", "--session", "x", code=1).stderr


def test_the_text_form_groups_by_session_and_says_a_thing_once(home):
    session = Claude().turn("Why is the index broken?", ADVICE).turn("no don't set it", "Unset.")
    home.swept(session, Claude().turn("Again", ADVICE).turn("no don't", "Fine."))
    with Mcp(home, "serve", "--text") as server:
        text = server.text("search", query="index garbage worktree")
    lines = text.splitlines()
    assert lines[1].startswith('# shop · "Why is the index broken?" · 2026-03-01 · claude-code')
    assert (text.count(ADVICE), text.count("then person: no don't")) == (1, 2)
    assert lines[lines.index(next(e for e in lines if ADVICE in e)) + 1].endswith(
        "then person: no don't set it"
    )


def test_the_text_form_keeps_to_its_size_and_its_pages_leave_nothing_out(home):
    session = Claude()
    for number in range(40):
        words = " ".join(f"w{number}x{n}" for n in range(50))
        session.turn("Go", f"The walrus said mark{number}y {words}.")
    home.swept(session)
    pages, offset = [], 0
    with Mcp(home, "serve", "--text") as server:
        while offset is not None:
            pages.append(server.text("search", query="walrus", offset=offset))
            more = re.search(r"more: offset=(\d+)", pages[-1])
            offset = more and int(more[1])
        assert len(server.text("search", query="walrus", limit=40)) > 8_000
    assert max(map(len, pages)) < 4_400
    assert sorted(map(int, re.findall(r"mark(\d+)y", "".join(pages)))) == list(range(40))


def test_a_projects_name_in_a_question_favours_it_and_matches_no_path(home):
    listing = (
        Claude("/srv/fish-shop").user("Look").bash("ls /srv/fish-shop/tests /srv/fish-shop/run")
    )
    told = [
        Claude(f"/srv/{name}").turn("Go", "Run the tests by make.") for name in ("fish-shop", "api")
    ]
    home.swept(listing, *told)
    best = home.search("what runs the tests in fish-shop")["hits"][0]
    assert (best["project"], texts(best)[0]) == ("fish-shop", "Run the tests by make.")


def test_what_an_edit_took_out_is_called_so_and_ranks_below_what_it_wrote(home):
    old, new = (f"The walrus eats {food}.\n" + "filler line\n" * 30 for food in ("krill", "clams"))
    home.swept(
        Claude()
        .user("Go")
        .tool("Edit", file_path="a.py", old_string=old * 2, new_string=old[25:] + new)
    )
    assert "clams" in texts(home.search("walrus eats")["hits"][0])[0]
    assert "edited `a.py`, the old text" in home.run("search", "krill").stdout


def test_a_local_only_session_is_searched_without_the_fleet_store(standin):
    laptop = including_local_only(standin.join("laptop"))
    laptop.add_settings("[sources]\nlocal_only = diary")
    laptop.swept(diary := Claude("/srv/diary").turn("A quokka", "Noted."), Claude().turn("A", "B"))
    before = len(standin.server.requests)
    assert laptop.search("quokka", "--session", diary.id[:8])["total"] == 1
    sent = b"".join(each.body for each in standin.server.requests[before:])
    assert (b"quokka" in sent, diary.id[:8].encode() in sent) == (False, False)


def test_a_claim_withholds_what_followed_and_a_title_and_pages_still_join_up(bare):
    def worked(number):
        session = Claude(str(bare.path)).user(f"Rework src/tax.py {number}").reply("Begun.")
        session.turn("And the cache", f"The walrus is mark{number}y.").user("revert that")
        return session.tool("Edit", file_path=f"{bare.path}/src/tax.py", new_string="19").reply(
            "Reverted the rate of the walrus walrus."
        )

    bare.home.swept(*map(worked, range(6)))
    bare.json("claim", "src/tax.py")
    pages, offset = [], 0
    bare.home.variables["CLAUDE_PROJECT_DIR"] = str(bare.path)
    with Mcp(bare.home, "serve", "--text") as server:
        while offset is not None:
            pages.append(server.text("search", query="walrus", limit=3, offset=offset))
            more = re.search(r"more: offset=(\d+)", pages[-1])
            offset = more and int(more[1])
    text = "".join(pages)
    assert sorted(re.findall(r"mark(\d)y", text)) == list("012345")
    assert ("Rework" in text, "Reverted" in text) == (False, False)


def test_an_index_of_the_release_says_that_it_needs_a_sweep(tmp_path):
    solo = Release(tmp_path).machine("solo")
    assert "earlier khipumaq" in " ".join(solo.json("search", "--said-by", "person")["notices"])
    solo.run("sweep")
    assert solo.json("search", "--said-by", "person")["hits"]


def test_the_command_line_shows_the_same_passages(home):
    home.swept(Claude().turn("Why is the index broken?", ADVICE).turn("no don't set it", "Unset."))
    shown = " ".join(home.run("search", "gc.auto").stdout.split())
    assert ADVICE in shown
    assert "then person no don't set it" in shown


@pytest.mark.parametrize(
    "query",
    [
        "walrus",
        "why did the walrus eat all of the fish in getFishStock",
        "walrsu and authentcaton",
        '"ate the" /home/bo/clone/src/fish.py -race "never said" -seal',
        " ".join(f"word{number} fish_{number}" for number in range(150)),
    ],
)
def test_a_search_asks_the_fleet_store_three_times(standin, query):
    laptop, desk = standin.join("laptop"), standin.join("desk")
    session = Claude().user("Feed the walrus").tool("Read", file_path="/srv/shop/src/fish.py")
    laptop.swept(session.reply("It ate the fish, after authentication.").turn("no", "Undone."))
    laptop.run("remember", "The walrus likes fish")
    laptop.run("claim", "seal pool")
    before = len(standin.server.requests)
    assert desk.search(query)["hits"]
    # A slow answer makes the client ask on another connection whether the server is alive.
    asked = [each for each in standin.server.requests[before:] if b'RETURN 1"' not in each.body]
    assert len(asked) == 3


PIECES = st.sampled_from(
    [
        *"\n\n  .:#`*-",
        "walrus",
        "Walrus",
        "ruses",
        "getWalrus",
        "é",
        "海象",
        "file",
        "filing",
        "_",
        "ﬁle",
        "İ",
        "—",
    ]
)
TEXTS = st.lists(PIECES | st.just("long words " * 20), max_size=60).map("".join)


@given(TEXTS, st.booleans())
def test_passages_follow_each_other_and_lose_no_word(text, is_prose):
    spans = [s for block in cutting.blocks(text) for s in cutting.passages(text, block, is_prose)]
    assert all(one.end <= other.start for one, other in itertools.pairwise(spans))
    assert [span.is_first for span in spans] == [True] + [False] * (len(spans) - 1)
    unfenced = re.sub(r"(?m)^\s*```\w*\s*$", "", text)
    kept = "".join(text[span.start : span.end] for span in spans)
    assert len(re.findall(r"\w", kept)) >= len(re.findall(r"\w", unfenced))


@given(TEXTS, st.sampled_from(["walrus", "files", "get_walrus", "海象", "e", "walr*"]))
def test_a_word_is_found_in_a_text_exactly_where_the_index_has_it(text, query):
    (word,), analyzer = parse(query, Analyzer()).words, Analyzer()
    is_indexed = any(phrase.spelled in analyzer.indexed(text) for phrase in word.clause)
    wanted = Wanted([Word(word.clause)])
    assert wanted.may_hold(text) >= wanted.held(text) == is_indexed
