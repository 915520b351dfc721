"""What reads people's files and subjects, against any input."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.claims.subjects import Subject, from_top
from khipumaq.repo import passages
from khipumaq.search.entries import Entry, EntryQuery
from khipumaq.store.terms import Analyzer
from khipumaq.text import decode_prose

LINES = st.sampled_from(["", "# A", "### B #", "===", "---", "```", "~~~", "- x", "| y", " z", "w"])
PIECES = st.sampled_from(
    [*'/.*" [](:\\', "..", "**", "src", "pay", "retry", ".py", "fix", "1", "é"]
)
SUBJECTS = st.lists(PIECES, max_size=8).map("".join) | st.text(max_size=20)


def subject(text):
    return Subject(text, Analyzer())


@given(
    st.lists(LINES | st.text(max_size=5), max_size=40).map("\n".join).map(str.encode) | st.binary()
)
def test_every_passage_is_at_the_line_that_it_cites(data):
    text = decode_prose(data)
    lines = text.split("\n")
    for passage in passages.split(passages.numbered(text, str)):
        for number, part in enumerate(passage.text.split("\n"), passage.line):
            assert part in lines[number - 1]


@given(SUBJECTS, SUBJECTS)
def test_an_overlap_is_the_same_either_way_round_and_a_subject_has_one_with_itself(one, other):
    assert subject(one).overlaps(subject(other)) == subject(other).overlaps(subject(one))
    assert subject(one).overlaps(subject(one)) == bool(subject(one))


@given(SUBJECTS)
def test_any_subject_can_be_asked_from_a_subfolder(text):
    top = Path.home()
    wanted = EntryQuery(from_top(text, top / "src", top), Analyzer())
    assert wanted.among([]) == []
    assert wanted.among([Entry("note", "k", "")]) == []


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("payment retries", "Retry the payments", True),
        ("payment retries", "payment", True),
        ("payment retries", "payment page colours", False),
        ("fix the parser", "fix the lexer", False),
        ("migration step 1", "migration step 2", False),
        ("src/pay/", "src/pay/retry.py", True),
        ("src/pay/", "src/payroll/", False),
        ("src/pay/a.py", "src/pay/b.py", False),
        ("src/*.py", "src/pay/", True),
        ("src/*.py", "src/*.ts", False),
        ("app/[id]/page.tsx", "app/i/page.tsx", False),
        ("retry", "src/pay/retry.py", True),
        (".", "anything", True),
    ],
)
def test_which_subjects_overlap(one, other, overlap):
    assert subject(one).overlaps(subject(other)) == overlap
