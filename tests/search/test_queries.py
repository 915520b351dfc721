"""Whatever is typed is a query."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.home import Home
from tests.support.transcripts import Claude

TRACE = """Traceback (most recent call last):
  File "{}/ledger/export.py", line {}, in write_rows
    total = row["amount"] -fee
KeyError: 'amount'"""
COMMIT = "9b7cfcee1d4a2f6b8c0d3e5f7a9b1c2d4e6f8a0b"
SESSIONS = {
    "kafka": Claude().turn(
        "The kafka consumer keeps rebalancing in refreshAccessToken", "Raise max.poll.interval.ms."
    ),
    "producer": Claude().turn("Tune the kafka producer", "The configuration is in GitHub."),
    "snake": Claude().turn("Rename parse_transcript_session", "Renamed in HTTPServer."),
    "accents": Claude().turn("Größe prüfen im Café", "Tiếng Việt, Łódź и Привет, हिन्दी भाषा."),
    "cjk": Claude().turn("数据库备份失败了", "東京都に行きます。데이터베이스를 확인"),
    "flag": Claude()
    .user("Commit")
    .bash("git commit --no-verify", f"[main {COMMIT}] done")
    .reply("OK."),
    "no-flag": Claude().turn("Verify nothing", "No commit; see 3fa85f6."),
    "pytest": Claude()
    .user("Test")
    .bash("pytest -xvs tests", "\x1b[32mall green\x1b[0m")
    .reply("OK."),
    "edit": Claude()
    .user("Edit")
    .tool("Edit", file_path="/srv/shop/src/app/main.py", old_string="tapir()", new_string="okapi()")
    .reply("OK."),
    "trace": Claude()
    .user("Export")
    .bash("make", TRACE.format("/srv", 41), failed=True)
    .reply("OK."),
    "import": Claude().turn(
        'No module named "yaml" in sandbox', "Logging, authentication and the harness are ready."
    ),
    "thought": Claude().user("Hm").think("Perhaps a quokka.").reply("OK."),
    "stop": Claude().turn("To be or not to be", "Quite so, error[E0502] in C++."),
}
NAMES = {session.id: name for name, session in SESSIONS.items()}


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    memory = Home(tmp_path_factory.mktemp("queries"))
    memory.swept(*SESSIONS.values())
    return memory


def found(answer):
    return [NAMES[hit["session_id"]] for hit in answer["hits"]]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("why does the kafka consumer keep rebalancing?", "kafka producer"),
        ("rebalance", "kafka"),
        ("KAFKA's consumers", "kafka producer"),
        ('"kafka consumer"', "kafka"),
        ("“kafka producer”", "producer"),
        ("kafka -consumer", "producer"),
        ('kafka -"kafka producer"', "kafka"),
        ("kafka -cons*", "producer"),
        ("rebal*", "kafka"),
        ("configurat*", "producer"),
        ("logg*", "import"),
        ("harn*", "import"),
        ("3fa85f6ab", "no-flag"),
        ("access token", "kafka"),
        ("refresh_access_token", "kafka"),
        ("refreshaccesstoken", "kafka"),
        ("parseTranscriptSession", "snake"),
        ("parse transcript", "snake"),
        ("http server", "snake"),
        ("github", "producer"),
        ("max.poll.interval.ms", "kafka"),
        ("--no-verify", "flag"),
        ("-xvs", "pytest"),
        ("src/app/main.py", "edit"),
        ("tapir okapi", "edit"),
        ("quokka", "thought"),
        ('"all green"', "pytest"),
        (COMMIT[:7], "flag"),
        (COMMIT[:8].upper(), "flag"),
        ("3fa85f6" + "0" * 33, "no-flag"),
        ("error[E0502]", "stop"),
        ("to be or not to be", "stop"),
        ("grosse prufen cafe", "accents"),
        ("Cafe\u0301", "accents"),
        ("viet lodz привет", "accents"),
        ("भाषा", "accents"),
        ("备份", "cjk"),
        ("数据库", "cjk"),
        ("京", "cjk"),
        ("了", "cjk"),
        ("데이터베이스", "cjk"),
    ],
)
def test_a_query_finds_what_it_should_as_typed(memory, query, names):
    answer = memory.search(query)
    if " or " in query:
        answer["hits"] = answer["hits"][:1]
    assert (found(answer), answer["notices"]) == (names.split(), [])


@pytest.mark.parametrize(
    ("query", "first", "notice"),
    [
        ("kafak", "producer kafka", "near spellings: `kafka` for `kafak`"),
        ("consumre rebalancing", "kafka", "`consumer` for `consumre`"),
        ("transkriptt", "snake", "near spellings"),
        ("kafka rebalancing zeppelin", "kafka", "No episode holds `zeppelin`"),
        ('"consumer kafka"', "kafka", "the phrase `consumer kafka`"),
        ("quokka tapir", "thought edit", "No match holds every word"),
        ("clone/src/app/main.py", "edit", "relaxed to the parts"),
        ("为什么数据库备份会失败", "cjk", "relaxed to the parts"),
        ("pytest -xvs", "pytest", "Read `-xvs` as a flag"),
        ("why did we run tests with -xvs", "pytest", "Read `-xvs` as a flag"),
        ("why is the kafka -producer slow", "kafka", "`-producer` excluded 1 episode"),
        ('No module named "quokka" in sandbox', "import", "quotes are optional"),
        ('"kafka consumer" "all green"', "kafka pytest", "quotes are optional"),
        ('"in GitHub Tune"', "producer", "relaxed to its words"),
        ("authentcaton", "import", "`authentication` for"),
        (TRACE.format("/home/bo/clone", 97), "trace", "relaxed"),
    ],
)
def test_a_query_that_matches_nothing_as_typed_is_relaxed_and_says_so(memory, query, first, notice):
    answer = memory.search(query)
    assert found(answer)[0] in first.split()
    assert notice in " ".join(answer["notices"])


@pytest.mark.parametrize(
    ("query", "notice"),
    [
        ("zeppelin", "Nothing matches"),
        ("redis", "Nothing matches"),
        ("", "no letters or digits"),
        ('?! "" * -', "no letters or digits"),
        ("rebalancing -kafka", "excluded word"),
    ],
)
def test_no_match_says_why(memory, query, notice):
    answer = memory.search(query)
    assert (answer["total"], answer["hits"]) == (0, [])
    assert notice in answer["notices"][0]


def test_a_phrase_of_several_words_stays_required(memory):
    assert found(memory.search('"all green" kafka consumer rebalancing')) == ["pytest"]


def test_of_a_very_long_query_the_rarest_words_are_used(home):
    common = " ".join(f"word{number}" for number in range(60))
    rare = Claude().turn(common, "walrus")
    home.swept(rare, *(Claude().turn(common, "Done.") for _ in range(3)))
    answer = home.search(f"{common} {'filler ' * 50_000} walrus")
    assert answer["hits"][0]["session_id"] == rare.id
    assert "rarest words" in " ".join(answer["notices"])


PIECES = st.sampled_from(
    [
        *"\"'*-():^{}\\\n \0%_",
        "AND",
        "OR",
        "NOT",
        "NEAR(",
        "kafka",
        "数",
        "echo:",
        "\ud83d",
        "ﷺ",
        "İ",
        "\u0301",
        "½",
    ]
)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(PIECES | st.text(max_size=4), max_size=8).map("".join))
def test_any_text_is_a_valid_query(memory, query):
    answer = memory.search(query, "--limit", 100)
    assert len(answer["hits"]) == answer["total"]
    assert answer["hits"] or answer["notices"]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.text(
        st.characters(categories=["L", "Nd", "Zs", "Po"], exclude_characters='"*'),
        min_size=1,
        max_size=30,
    )
)
def test_any_stored_text_is_found_by_quoting_it(tmp_path_factory, text):
    home = Home(tmp_path_factory.mktemp("quoted"))
    home.swept(Claude().turn("Ask", f"start {text} end"))
    answer = home.search(f'"start {text} end"')
    assert (answer["total"], answer["notices"]) == (1, [])
