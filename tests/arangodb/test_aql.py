import time

import pytest

from tests.arangodb.aql.lexer import RESERVED

ITEMS = [
    {"_key": "a", "kind": "tool", "price": 3},
    {"_key": "b", "kind": "food", "price": 1},
    {"_key": "c", "kind": "tool", "price": 5},
    {"_key": "d"},
]


@pytest.fixture
def api(root):
    root.collection("items", ITEMS)
    return root


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("-7 % 3", -1),
        ('"1" + "2"', 3),
        ("9007199254740993 + 0", 9007199254740992),
        ("NOT 1 == 2", False),
        ("NOT (1 == 2)", True),
        ('[0 || "x", 1 && null, [] ? 1 : 2, "" ?: 3]', ["x", None, 1, 3]),
        ("[true == 1, 1 == 1.0, {a: 1, b: 2} == {b: 2, a: 1}]", [False, True, True]),
        ('[1 IN [true], 2 NOT IN 1..3, "a" IN "abc"]', [False, False, False]),
        (
            "[[1, 2] ANY == 2, [1, 2] ALL > 1, [1] NONE IN [2], [] ALL == 1]",
            [True, False, True, True],
        ),
        ("[{a: {b: 1}}, {}][*].a.b", [1, None]),
        (
            '[[1, 2][-1], [1][4], {"for": 1}["for"], {`all`: 1}.`all`, null.x]',
            [2, None, 1, 1, None],
        ),
        (r'"\u00e9\ud83d\ude00\n" /* note */', "é😀\n"),
        (
            "[MIN([null, 2, 1]), MAX([]), FIRST([]), LENGTH(items), count(null)]",
            [1, None, None, 4, 0],
        ),
        ('CONCAT("a", null, 1.0, [2])', "a1[2]"),
        ('MERGE(KEEP({a: 1, b: 2}, "a"), UNSET({c: 3, d: 4}, ["d"]))', {"a": 1, "c": 3}),
        ('[HAS({a: null}, "a"), HAS({}, "a")]', [True, False]),
        ('DOCUMENT("items", ["a", "gone", "items/b"])[*].price', [3, 1]),
        ("DATE_ISO8601(86400001)", "1970-01-02T00:00:00.001Z"),
        ("FIRST(FOR i IN 3..1 RETURN i)", 3),
    ],
)
def test_expressions(api, expression, value):
    # Compared as text, since Python holds True equal to 1.
    assert repr(api.query(f"RETURN {expression}")) == repr([value])


@pytest.mark.parametrize(
    ("query", "results"),
    [
        ("FOR d IN items SORT d.kind DESC, d.price LIMIT 1, 2 RETURN d._key", ["c", "b"]),
        ("FOR d IN items FILTER d.price < 2 SORT d._key RETURN d._key", ["b", "d"]),
        ("FOR d IN items SORT d.kind RETURN DISTINCT d.kind", [None, "food", "tool"]),
        (
            "FOR d IN items COLLECT k = d.kind WITH COUNT INTO n RETURN [k, n]",
            [[None, 1], ["food", 1], ["tool", 2]],
        ),
        (
            "FOR d IN items COLLECT AGGREGATE n = COUNT(d.price), low = MIN(d.price), "
            "high = MAX(d.price), total = SUM(d.price) RETURN [n, low, high, total]",
            [[4, 1, 5, 9]],
        ),
        ("LET x = 7 FOR d IN [] COLLECT WITH COUNT INTO n RETURN {x, n}", [{"x": 7, "n": 0}]),
        ("FOR d IN [] COLLECT AGGREGATE total = SUM(d) RETURN total", [None]),
        ("FOR d IN [] COLLECT k = d WITH COUNT INTO n RETURN n", []),
        ("FOR i IN 1..3 COLLECT odd = i % 2 INTO all_ = i RETURN all_", [[2], [1, 3]]),
        ("FOR i IN 1..2 RETURN (FOR j IN 1..i RETURN i * j)", [[1], [2, 4]]),
    ],
)
def test_operations(api, query, results):
    assert api.query(query) == results


def test_collections_attributes_and_limits_can_be_bound(api):
    query = "FOR d IN @@from SORT d.@by DESC LIMIT @skip, @limit RETURN d._key"
    assert api.query(query, {"@from": "items", "by": "price", "skip": 1, "limit": 2}) == ["a", "b"]


@pytest.mark.parametrize(
    "ordered",
    [
        [None, False, True, -1, 0.5, "", "a", [], [0], [0, 1], {}, {"b": 1}, {"a": 1}],
        [" ", "_", "-", ":", ".", "/", "~", "0", "9", "A", "a", "á", "ab", "B", "z"],
        ["p", "p/z", "p0", "pZ", "p中", "p\uffff"],
    ],
)
def test_values_sort_by_type_and_collation(root, ordered):
    assert root.query("FOR v IN @all SORT v RETURN v", {"all": ordered[::-1]}) == ordered
    pairs = "FOR i IN 1..LENGTH(@all) - 1 RETURN DISTINCT @all[i - 1] < @all[i]"
    assert root.query(pairs, {"all": ordered}) == [True]


def test_sort_does_not_keep_the_order_of_ties(root):
    assert root.query("FOR i IN 1..3 SORT i > 0 RETURN i") != [1, 2, 3]


@pytest.mark.parametrize(
    ("query", "bind", "error"),
    [
        ("RETURN @a", {}, (400, 1551)),
        ("RETURN 1", {"a": 1}, (400, 1552)),
        ("FOR d IN @@c RETURN d", {"c": "items"}, (400, 1551)),
        ("FOR d IN @@c RETURN d", {"@c": 1}, (400, 1553)),
        ("FOR d IN @c RETURN d", {"c": "items"}, (400, 1563)),
        ("FOR d IN items", {}, (400, 1501)),
        ("RETURN 1 RETURN 2", {}, (400, 1501)),
        ("RETURN 1;", {}, (400, 1501)),
        ("LET a = 1 LET a = 2 RETURN a", {}, (400, 1511)),
        ("FOR d IN [] RETURN (FOR d IN [] RETURN d)", {}, (400, 1511)),
        ("FOR d IN [] RETURN NO_SUCH(d)", {}, (400, 1540)),
        ("FOR d IN [] RETURN LENGTH(d, d)", {}, (400, 1541)),
        ("RETURN DATE_NOW(1)", {}, (400, 1541)),
        ("FOR d IN [] FOR e IN missing RETURN e", {}, (404, 1203)),
        ("FOR d IN [] COLLECT k = d RETURN d", {}, (404, 1203)),
        ("FOR d IN [] COLLECT AGGREGATE n = MAX(d) + 1 RETURN n", {}, (400, 1574)),
        ("FOR d IN items LIMIT d.price RETURN d", {}, (400, 1504)),
        ("FOR d IN items LIMIT @n RETURN d", {"n": -1}, (400, 1504)),
        ("FOR d IN items SEARCH d.price == 1 RETURN d", {}, (400, 1501)),
        ("INSERT {} INTO items FOR d IN items RETURN d", {}, (400, 1579)),
        ("INSERT {} INTO items REMOVE 'a' IN items", {}, (400, 1579)),
        ("REMOVE 'a' IN items RETURN DOCUMENT('items/b')", {}, (400, 1579)),
        ("REMOVE 'a' IN items RETURN NEW", {}, (404, 1203)),
        ("REMOVE {price: 1} IN items", {}, (400, 1226)),
        ("RETURN 'a' LIKE 'a'", {}, (501, 9)),
        ("REMOVE 'a' IN items OPTIONS {ignoreError: true}", {}, (501, 9)),
    ],
)
def test_bad_queries_are_refused(api, query, bind, error):
    assert api.cursor(query, bind).error == error


def test_reserved_words_need_quotes_except_in_bind_names(root):
    for word in map(str.lower, RESERVED):
        for query in (f"RETURN {{{word}: 1}}", f"RETURN {{}}.{word}", f"LET {word} = 1 RETURN 1"):
            assert root.cursor(query).error == (400, 1501)
        assert root.query(f'RETURN {{"{word}": @{word}}}.`{word}`', {word: 1}) == [1]


def test_explain_checks_a_query_without_running_it(api):
    assert api.send("POST", "/_api/explain", {"query": "REMOVE 'a' IN gone"}).error == (404, 1203)
    api.ok("POST", "/_api/explain", {"query": "REMOVE 'a' IN items"})
    assert api.query("RETURN LENGTH(items)") == [4]


@pytest.mark.parametrize(("query", "number"), [("RETURN 1 / 0", 1562), ("RETURN FIRST(1)", 1542)])
def test_a_warning_gives_null_unless_it_is_to_fail(root, query, number):
    body = root.cursor(query).body
    assert (body["result"], body["extra"]["warnings"][0]["code"]) == ([None], number)
    assert root.cursor(query, options={"failOnWarning": True}).error == (400, number)


def test_a_failed_query_writes_nothing(api, server):
    before = {each["_key"]: each for each in server.documents("_system", "items")}
    assert api.cursor("FOR k IN ['a', 'gone'] REMOVE k IN items").error == (404, 1202)
    assert api.cursor("FOR k IN ['new', 'b'] INSERT {_key: k} INTO items").error == (409, 1210)
    assert {each["_key"]: each for each in server.documents("_system", "items")} == before


def test_a_query_checks_revisions_only_when_asked(api):
    update = "UPDATE {_key: 'a', _rev: 'stale'} WITH {price: 4} IN items"
    assert api.cursor(update + " OPTIONS {ignoreRevs: false}").error == (409, 1200)
    assert api.query(update + " RETURN [OLD.price, NEW.price, NEW.kind]") == [[3, 4, "tool"]]
    assert api.query("REPLACE {_key: 'a'} IN items RETURN NEW.kind") == [None]


def test_a_claim_is_held_until_the_servers_clock_passes_its_end(api, server):
    claim = """
        LET now = DATE_NOW() / 1000
        UPSERT {_key: "claim"} INSERT {_key: "claim", owner: @me, until: now + 60}
        UPDATE OLD.until <= now ? {owner: @me, until: now + 60} : {}
        IN items OPTIONS {exclusive: true} RETURN NEW.owner
    """
    assert [api.query(claim, {"me": me}) for me in "xy"] == [["x"], ["x"]]
    server.clock_offset = 61
    assert api.query(claim, {"me": "y"}) == ["y"]


@pytest.mark.parametrize(
    "condition",
    ["d.kind == k", "k == d.kind AND d.price > 3", "d.kind IN [k, k, 'food']", "d.kind == d.other"],
)
def test_an_index_does_not_change_the_results(api, condition):
    query = (
        f"FOR k IN ['tool', null] RETURN (FOR d IN items FILTER {condition} SORT d._key RETURN d)"
    )
    index = api.ok(
        "POST", "/_api/index?collection=items", {"type": "persistent", "fields": ["kind"]}
    )
    api.query("UPDATE 'a' WITH {kind: 'food'} IN items")
    indexed = api.query(query)
    api.ok("DELETE", f"/_api/index/{index['id']}")
    assert any(indexed)
    assert indexed == api.query(query)


def test_indexes_and_limits_spare_the_scan(api):
    api.ok("POST", "/_api/index?collection=items", {"type": "persistent", "fields": ["kind"]})
    # Dividing by the missing price of "d" would fail the query, if that document were read.
    for narrowing in ("FILTER d._key IN ['a']", "FILTER d.kind == 'food'", "LIMIT 1"):
        query = f"FOR d IN items FILTER 1 / d.price > 0 {narrowing} RETURN 1"
        assert api.query(query) == [1]


def test_full_count_is_taken_before_the_last_outer_limit(api):
    query = "FOR i IN 1..9 LIMIT 6 LET x = (FOR j IN 1..2 LIMIT 1 RETURN j) LIMIT 1 RETURN i"
    assert api.cursor(query, options={"fullCount": True}).body["extra"]["stats"]["fullCount"] == 6
    assert "fullCount" not in api.cursor(query, fullCount=True).body["extra"]["stats"]


def test_max_runtime_kills_a_query(root):
    assert root.cursor("RETURN SLEEP(60)", options={"maxRuntime": 0.01}).error == (410, 1500)


def test_a_cursor_ends_when_read_deleted_or_idle(root):
    def opened(**attributes):
        body = root.cursor("FOR i IN 1..2 RETURN i", batchSize=1, **attributes).body
        return f"/_api/cursor/{body['id']}"

    read, deleted, idle = opened(), opened(), opened(ttl=0.01)
    assert root.ok("POST", read)["result"] == [2]
    root.ok("DELETE", deleted)
    time.sleep(0.02)
    for cursor in (read, deleted, idle):
        assert root.send("POST", cursor).error == (404, 1600)


@pytest.mark.parametrize(
    ("rest", "is_served"),
    [
        ("FILTER d._key IN ['a']", True),
        ("FILTER d.size > 1 AND d.colour == 'red'", True),
        ("FILTER d.size == 1 OR d._key == 'a'", True),
        ("FILTER 'new' IN d.tags", True),
        ("FILTER d.colour == 'red'", False),
        ("FILTER d.size == 1 OR d.colour == 'red'", False),
        ("FILTER d.size != 1", False),
        ("FILTER d.size == d.weight", False),
        ("FILTER d.tags ANY IN ['new']", False),
        ("FILTER STARTS_WITH(d._key, 'a')", False),
        (
            "LET all_red = (FOR e IN hats FILTER e.colour == 'red' RETURN 1) FILTER d.size == 2",
            False,
        ),
    ],
)
def test_a_filter_that_no_index_serves_is_refused(server, shop, rest, is_served):
    shop.collection("hats", [{"_key": "a", "size": 2, "colour": "red", "tags": ["new", "new"]}])
    for fields in (["size", "colour"], ["tags[*]"]):
        shop.ok("POST", "/_api/index?collection=hats", {"type": "persistent", "fields": fields})
    server.refuses_scans, query = True, f"FOR d IN hats {rest} RETURN d._key"
    answer = shop.cursor(query)
    assert (answer.status, answer.body.get("result")) == (
        (201, ["a"]) if is_served else (501, None)
    )
    nodes = shop.ok("POST", "/_api/explain", {"query": query})["plan"]["nodes"]
    assert all(node["type"] == "IndexNode" for node in nodes) == is_served
