import math

import pytest

NOTES = [
    {"_key": "a", "text": "red fox red den", "tag": "Z", "size": 1, "loose": "fox"},
    {"_key": "b", "text": "fox red", "tag": "a", "size": 2},
    {"_key": "c", "text": "reed bed of foxes", "tag": ["b c", "d"], "size": 3},
    {"_key": "d"},
]
LINK = {"fields": {"text": {"analyzers": ["terms"]}, "tag": {}, "size": {}}}


def prepare(api, features=("frequency", "norm", "position")):
    analyzer = {"type": "delimiter", "properties": {"delimiter": " "}, "features": features}
    api.ok("POST", "/_api/analyzer", {"name": "terms", **analyzer})
    api.collection("notes", NOTES)
    api.view("found", {"notes": LINK})
    return api


@pytest.fixture
def api(root):
    return prepare(root)


def scores(api, condition):
    return dict(api.query(f"FOR d IN found SEARCH {condition} RETURN [d._key, BM25(d)]"))


def terms(condition):
    return f'ANALYZER({condition}, "terms")'


@pytest.mark.parametrize(
    ("condition", "keys"),
    [
        (terms('d.text == "fox"'), "ab"),
        (terms('d.text IN ["den", "bed"]'), "ac"),
        (terms('["fox", "den"] ALL IN d.text'), "a"),
        (terms('d.text == "fox" AND NOT (d.text == "den")'), "b"),
        (terms('d.text != "fox"'), "cd"),
        (terms('STARTS_WITH(d.text, "fox")'), "abc"),
        (terms('MIN_MATCH(d.text == "fox", d.text == "den", d.text == "bed", 2)'), "a"),
        (terms('PHRASE(d.text, "red fox")'), "a"),
        ('PHRASE(d.text, "fox red", "terms")', "ab"),
        ('PHRASE(d.text, "red", 2, "den", "terms")', "a"),
        ('PHRASE(d.text, "red", 1, "den", "terms")', ""),
        ('PHRASE(d.text, ["of", {STARTS_WITH: ["fox"]}], "terms")', "c"),
        ('PHRASE(d.text, [{TERM: "reed"}, 1, ["of", "in"]], "terms")', "c"),
        ('PHRASE(d.text, {TERM: "red fox"}, "terms")', ""),
        ('d.tag == "b c" OR d["tag"] == "Z"', "ac"),
        ("d.size >= 2 AND 3 > d.size", "b"),
        ("d.size IN 2..9", "bc"),
        ("IN_RANGE(d.size, 1, 3, false, true)", "bc"),
        ("d.tag IN []", ""),
        ("true AND d.size < 2", "a"),
        # Bytes, not collation, and no order across types.
        ('d.tag < "a"', "a"),
        ('d.size < "a"', ""),
        ("d.tag == null", ""),
        # A field or analyzer that the link lacks.
        ('d.loose == "fox"', ""),
        ('d.text == "fox"', ""),
        (terms('d.tag == "a"'), ""),
    ],
)
def test_conditions(api, condition, keys):
    assert "".join(sorted(scores(api, condition))) == keys


@pytest.mark.parametrize(
    "condition",
    [
        'ANALYZER(d.text == "fox", "missing")',
        'NOT d.tag == "a"',
        "d.size == d.tag",
        'd.tag IN "a"',
        'PHRASE(d.text, "red", "fox", "terms")',
    ],
)
def test_bad_conditions_are_refused(api, condition):
    assert api.cursor(f"FOR d IN found SEARCH {condition} RETURN d").error == (400, 10)


def test_bm25_follows_the_formula(api):
    # Three documents have the field, with ten terms in all. Two hold "red".
    idf = math.log(1 + 1.5 / 2.5)
    expected = {
        "a": 3 * idf * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 4 / (10 / 3))),
        "b": 3 * idf * 1 * 2.2 / (1 + 1.2 * (0.25 + 0.75 * 2 / (10 / 3))),
    }
    assert scores(api, terms('BOOST(d.text == "red", 3)')) == pytest.approx(expected)


def test_a_filter_adds_to_the_score_unless_boosted_to_zero(api):
    red = terms('d.text == "red"')
    alone = scores(api, red)["b"]
    assert scores(api, f'{red} AND d.tag >= "a"')["b"] > alone
    assert scores(api, f'{red} AND BOOST(d.tag >= "a", 0)') == {"b": alone}


def test_missing_features_give_no_score_and_no_phrase(root):
    api = prepare(root, features=[])
    assert scores(api, terms('d.text == "den"')) == {"a": 0}
    assert scores(api, terms('PHRASE(d.text, "red fox")')) == {}


def test_hundreds_of_conditions_are_searched(api):
    condition = " OR ".join(f"d.size == {size}" for size in range(3, 1503))
    assert scores(api, condition) == {"c": 0}


def test_a_view_shows_the_past_until_its_lag_is_over(api, server):
    server.view_lag = 60
    api.ok("POST", "/_api/document/notes", {"_key": "e", "size": 5})
    api.ok("DELETE", "/_api/document/notes/c")
    assert list(scores(api, "d.size > 2")) == ["c"]
    assert list(scores(api, "d.size > 2 OPTIONS {waitForSync: true}")) == ["e"]
    api.ok("PATCH", "/_api/document/notes/e", {"size": 0})
    server.view_lag = 0
    assert scores(api, "d.size > 2") == {}


@pytest.mark.parametrize("links", [{"missing": {}}, {"notes": {"analyzers": ["missing"]}}])
def test_a_bad_link_leaves_the_view_without_it(api, links):
    api.view("other", links)
    assert api.ok("GET", "/_api/view/other/properties")["links"] == {}


def test_a_link_is_reported_without_what_its_fields_inherit(api):
    link = {"inBackground": True, "fields": {"tag": {"analyzers": ["identity"]}}}
    reported = api.view("other", {"notes": link})["links"]["notes"]
    assert reported["fields"] == {"tag": {}}
    assert "inBackground" not in reported


def test_stored_values_are_fixed_at_creation(api):
    changed = api.ok("PATCH", "/_api/view/found/properties", {"storedValues": [["tag"]]})
    assert (changed["storedValues"], list(changed["links"])) == ([], ["notes"])


def test_a_dropped_collection_takes_its_link_for_good(api):
    api.ok("DELETE", "/_api/collection/notes")
    api.collection("notes", NOTES)
    assert scores(api, "true") == {}


def test_an_analyzer_cannot_be_redefined(api):
    same = {"name": "terms", "type": "delimiter", "properties": {"delimiter": " "}}
    same["features"] = ["position", "norm", "frequency"]
    assert api.send("POST", "/_api/analyzer", same).status == 200
    assert api.send("POST", "/_api/analyzer", same | {"features": []}).error == (400, 10)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("a  b", ["a", "", "b"]), ('"a b" c', ["a b", "c"]), ('5" nail gun', ['5" nail gun'])],
)
def test_the_delimiter_analyzer_keeps_empty_tokens_and_heeds_quotes(api, text, tokens):
    assert api.query('RETURN TOKENS(@text, "terms")', {"text": text}) == [tokens]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("read_machine_id os.path.join", "read_machine_id os.path.join"),
        ("src/app/mcp_server.py file2.py", "src app mcp_server.pi file2 py"),
        ("getDatabaseName ubuntu26-test", "getdatabasenam ubuntu26 test"),
        ("std::vector key:value", "std vector key:valu"),
        ("192.168.1.10:8529 C++ C# ?! 😀 Café", "192.168.1.10 8529 c c cafe"),
    ],
)
def test_text_en_breaks_words_as_icu_does(root, text, tokens):
    assert root.query('RETURN TOKENS(@text, "text_en")', {"text": text}) == [tokens.split()]
