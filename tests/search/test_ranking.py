"""What lifts one match above another."""

import itertools
from contextlib import chdir
from datetime import UTC, date, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from khipumaq.search.query import named_period
from khipumaq.store.terms import Analyzer, written_start
from tests.support.transcripts import Claude

# A Friday.
TODAY = date(2026, 5, 15)

_ENDINGS = " ies ied ying ing ed ly le ly bly ally ational bility ization ancy ency iveness ogist y"
ENDINGS = _ENDINGS.split(" ")


@pytest.fixture(params=["sqlite", "arangodb"])
def machine(request, home):
    """With enough other episodes that a word can be rare."""
    machine = home if request.param == "sqlite" else request.getfixturevalue("fleet").join("laptop")
    others = Claude("/srv/other")
    for number in range(20):
        others.turn(f"Question {number}", "Nothing to do with it.")
    machine.save(others)
    return machine


def at(month):
    return datetime(2026, month, 10, tzinfo=UTC)


def replies(machine, query, *options):
    hits = machine.search(query, *options)["hits"]
    return [machine.json("recall", hit["key"])["response"] for hit in hits]


@pytest.mark.slow
def test_the_episode_after_a_good_match_beats_its_like_elsewhere_in_the_session(machine):
    session = Claude().turn("Go", "walrus narwhal").turn("Go", "seal after").turn("Go", "No.")
    machine.swept(session.turn("Go", "No.").turn("Go", "seal apart"))
    assert replies(machine, "walrus narwhal seal")[1:] == ["seal after", "seal apart"]


def test_a_match_in_a_session_on_the_subject_beats_its_like_in_another(machine):
    session = (
        Claude(at=at(1)).turn("Go", "walrus narwhal").turn("Go", "No.").turn("Go", "seal here")
    )
    machine.swept(session, Claude(at=at(2)).turn("Go", "seal there"))
    assert replies(machine, "walrus narwhal seal")[1:] == ["seal here", "seal there"]


@pytest.mark.slow
def test_a_long_session_leaves_room_for_one_that_matches_nearly_as_well(machine):
    long = Claude()
    for _ in range(40):
        long.turn("Go", "walrus again")
    machine.swept(long, Claude(at=at(1)).turn("Go", "walrus once"))
    assert "walrus once" in replies(machine, "walrus")


@pytest.mark.slow
@pytest.mark.parametrize(("when", "month"), [("on 2026-02-09", 2), ("in January 2026", 1)])
def test_a_time_in_the_query_lifts_what_is_from_then(machine, when, month):
    machine.swept(
        *(Claude(at=at(number)).turn("walrus", f"Reply {'I' * number}") for number in (1, 2, 3))
    )
    assert replies(machine, f"walrus {when}")[0] == f"Reply {'I' * month}"


def test_the_first_line_of_a_prompt_counts_more_than_the_rest(machine):
    first, later = "walrus tusks\nand seal", "seal tusks\nand walrus"
    machine.swept(Claude(at=at(1)).turn(first, "First."), Claude(at=at(2)).turn(later, "Later."))
    assert replies(machine, "walrus") == ["First.", "Later."]


def test_the_parts_of_a_compound_lift_a_match_and_make_none(machine):
    texts = ["ZipCodec fails", "the codec fails", "the parser fails", "the codec works"]
    machine.swept(*(Claude(at=at(number)).turn("Go", text) for number, text in enumerate(texts, 1)))
    assert replies(machine, "ZipCodec fails") == texts[:3]


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    ["/home/ada/shop/src/cart.py", "/elsewhere/x/src/cart.py:12:5", "C:\\shop\\src\\cart.py"],
)
def test_a_path_finds_its_file_in_every_clone(machine, path):
    for cwd, file in (
        ("/home/ada/shop", "src/cart.py"),
        ("/srv/checkout", "src/cart.py"),
        ("/home/ada/shop", "tests/cart.py"),
    ):
        machine.save(Claude(cwd).user("Go").tool("Read", file_path=f"{cwd}/{file}").reply(cwd))
    machine.sweep()
    assert sorted(replies(machine, path)) == ["/home/ada/shop", "/srv/checkout"]


@pytest.mark.slow
def test_the_best_hit_is_first_however_many_later_episodes_match(home):
    home.swept(Claude("/srv/old").turn("How to deploy?", "To deploy, run deploy.sh."))
    later = [Claude(at=at(4)) for _ in range(110)]
    for session, number in itertools.product(later, range(100)):
        session.turn(f"ask {number}", "filler words of no interest " * 6 + "deploy")
    home.save(*later)
    home.sweep()
    answer = home.search("deploy")
    assert (answer["total"], answer["hits"][0]["project"]) == (11_001, "old")


@pytest.mark.parametrize(
    ("question", "found_in"),
    [
        ("did I want a walrus", "prompt"),
        ("what became of the walrus", "response"),
        ("how do I feed the walrus", "command"),
        ("how many walrus errors were there", "error"),
    ],
)
def test_the_form_of_a_question_favours_the_kind_of_text_that_answers_it(home, question, found_in):
    session = Claude().user("Get a walrus").bash("walrus --feed", "walrus: 3 errors", failed=True)
    home.swept(session.reply("The walrus is here."))
    assert home.search(question)["hits"][0]["passages"][0]["found_in"] == found_in


def test_the_callers_project_is_favoured_unless_a_scope_is_given(machine):
    (here := machine.path / "shop").mkdir()
    other = Claude("/srv/api", at=at(4)).turn("Go", "The walrus is there, the walrus.")
    machine.swept(Claude(str(here)).turn("Go", "A walrus is here."), other)

    def projects(*options):
        with chdir(here):
            return [hit["project"] for hit in machine.search("walrus", *options)["hits"]]

    assert (projects(), projects("--scope", "all")) == (["shop", "api"], ["api", "shop"])
    assert projects("--scope", ".") == ["shop"]
    assert projects("--scope", "other", "--scope", "api") == ["api"]
    assert projects("--scope", ".", "--scope", "api") == ["api", "shop"]


@given(st.text("abeilnorstuyz", min_size=1, max_size=6), st.sampled_from(ENDINGS))
@example("d", "ying")
@example("sk", "ies")
@example("possi", "bility")
def test_a_word_starts_as_passages_expect_from_its_term(start, ending):
    assert (start + ending).startswith(written_start(Analyzer().stem(start + ending)))


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("the fix of 2026-03-08", (2026, 3, 8), (2026, 3, 8)),
        ("On 8th of March, 2025?", (2025, 3, 8), (2025, 3, 8)),
        ("Sept 3, 2025", (2025, 9, 3), (2025, 9, 3)),
        ("february 2024", (2024, 2, 1), (2024, 2, 29)),
        ("in May", (2026, 5, 1), (2026, 5, 31)),
        ("on June 2", (2025, 6, 2), (2025, 6, 2)),
        ("yesterday's bug", (2026, 5, 14), (2026, 5, 14)),
        ("last Friday", (2026, 5, 8), (2026, 5, 8)),
        ("3 days ago", (2026, 5, 12), (2026, 5, 12)),
        ("last week", (2026, 5, 2), (2026, 5, 14)),
    ],
)
def test_named_times(query, first, last):
    assert named_period(query, TODAY) == (date(*first), date(*last))


@pytest.mark.parametrize(
    "query",
    ["it may fail", "in marchant", "port 2026", "logs/2026-03-08/x", "2026-13-40", "30 feb 2026x"],
)
def test_what_is_no_time(query):
    assert named_period(query, TODAY) is None


WORDS = ["in", "on", "last", "may", "feb", "31", "0", "29th", "2026", "999", "months ago", "-", ","]


@given(
    st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=6),
    st.dates(date(2000, 1, 1), date(2100, 1, 1)),
)
def test_any_text_names_a_period_in_order_or_none(words, today):
    period = named_period(" ".join(words), today)
    assert period is None or period[0] <= period[1]
