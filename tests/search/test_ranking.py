"""What lifts one match above another."""

from datetime import UTC, date, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from khipumaq.search.query import named_period
from khipumaq.store.terms import Analyzer, written_start
from tests.support.transcripts import Claude

# A Friday.
TODAY = date(2026, 5, 15)

_ENDINGS = " ies ied ying ing ed ly ational bility ization ancy ency iveness ogist y"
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


def test_a_word_that_is_nearly_everywhere_is_left_out_for_a_rarer_one(machine, monkeypatch):
    monkeypatch.setattr("khipumaq.search.plan.MATCH_BUDGET", 10)
    machine.swept(Claude().turn("Question", "walrus"))
    answer = machine.search("question walrus")
    assert (answer["total"], "`question`" in answer["notices"][0]) == (1, True)
    assert machine.search("question nothing")["total"] == 21


@pytest.mark.slow
def test_of_too_many_matches_those_of_the_rarest_words_lead_and_all_can_be_reached(
    machine, monkeypatch
):
    machine.swept(Claude().turn("Question", "walrus"), Claude().turn("Other", "walrus"))
    machine.swept(*(Claude().turn("Question", "Stored later.") for _ in range(10)))
    whole = machine.search("question walrus", "--limit", 50)
    for module in ("search.plan", "store.sqlite.queries"):
        monkeypatch.setattr(f"khipumaq.{module}.MAX_SCORED", 10)
    answer = machine.search("question walrus", "--limit", 50)
    keys, expected = ([hit["key"] for hit in each["hits"]] for each in (answer, whole))
    assert (keys[:2], set(keys), answer["total"]) == (expected[:2], set(expected), 32)


def test_where_every_leading_match_is_excluded_the_others_are_found(machine, monkeypatch):
    machine.swept(*(Claude().turn("Other", "A walrus met a seal.") for _ in range(2)))
    monkeypatch.setattr("khipumaq.search.plan.MAX_SCORED", 10)
    answer = machine.search("question walrus -seal", "--limit", 50)
    assert (answer["total"], len(answer["hits"]), answer["hits"][0]["score"]) == (20, 20, 1)


def test_where_plenty_hold_every_word_those_lead_and_all_can_be_reached(machine, monkeypatch):
    both = [f"A walrus met a seal. {'Then more happened. ' * 30 * n}" for n in (1, 2, 3)]
    machine.swept(*(Claude().turn("Go", text) for text in ["walrus walrus", "seal", *both]))
    both = [text.strip() for text in both]
    assert replies(machine, "seal walrus")[:3] != both
    monkeypatch.setattr("khipumaq.search.find._PLENTY", 3)
    assert replies(machine, "seal walrus") == [*both, "walrus walrus", "seal"]


def test_plenty_that_hold_every_word_in_a_lens_of_no_weight_do_not_lead(machine, monkeypatch):
    failed = Claude().user("Go").bash("make", "no walrus here", failed=True).reply("It failed")
    others = ["A walrus met a seal."] * 3 + ["Nothing."] * 8
    machine.swept(failed, *(Claude().turn("Go", text) for text in others))
    monkeypatch.setattr("khipumaq.search.find._PLENTY", 3)
    assert replies(machine, "seal walrus", "--lens", "content=0")[0] == "It failed"


@given(st.text("abeilnorstuyz", min_size=1, max_size=6), st.sampled_from(ENDINGS))
@example("d", "ying")
@example("sk", "ies")
@example("possi", "bility")
def test_a_word_starts_as_snippets_expect_from_its_term(start, ending):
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
