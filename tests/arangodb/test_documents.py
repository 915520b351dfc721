import pytest

PATH = "/_api/document/items"


@pytest.fixture
def api(root):
    root.collection("items", [{"_key": "a", "version": 2, "inner": {"kept": 1}}])
    return root


def numbers(answer):
    return [item.get("errorNum") for item in answer.body]


def stored(api, key="a"):
    return api.ok("GET", f"{PATH}/{key}")


def test_bad_items_fail_alone_and_the_request_succeeds(api):
    keys = ["", "a/b", "a b", "é", "x" * 255, "x\n", 1, "a", "x" * 254, "_-.@()+,=;$!*'%:"]
    answer = api.send("POST", PATH, [*({"_key": key} for key in keys), "text"])
    assert (answer.status, numbers(answer)) == (202, [1221] * 7 + [1210, None, None, 1227])
    assert api.query("RETURN LENGTH(items)") == [3]


def test_silent_loses_the_positions(api):
    assert numbers(api.send("POST", f"{PATH}?silent=1", [{}, {"_key": "a"}, {}])) == [1210]


@pytest.mark.parametrize(
    "value", [rb'"\ud83d"', rb'"\ude00x"', b'"\xff"', b'"\x01"', b"NaN", b"-Infinity", b"1e999"]
)
def test_one_bad_value_refuses_the_whole_request(api, value):
    assert api.send("POST", PATH, b'[{}, {"v": %s}]' % value).error == (400, 600)
    assert api.query("RETURN LENGTH(items)") == [1]


def test_nul_surrogate_pairs_and_64_bit_integers_are_kept(api):
    api.ok("PUT", f"{PATH}/a", {"v": ["\0😀", "\\ud83d", 2**64 - 1, 2**64 + 1, 1.0]})
    assert repr(stored(api)["v"]) == repr(["\0😀", "\\ud83d", 2**64 - 1, float(2**64), 1])


@pytest.mark.parametrize(
    ("parameters", "version", "inner"),
    [
        ("overwriteMode=ignore", 2, {"kept": 1}),
        ("overwriteMode=replace", 1, {"new": None}),
        ("overwriteMode=update", 1, {"kept": 1, "new": None}),
        ("overwriteMode=update&keepNull=0", 1, {"kept": 1}),
        ("overwriteMode=update&mergeObjects=0", 1, {"new": None}),
        ("overwriteMode=replace&versionAttribute=version", 2, {"kept": 1}),
    ],
)
def test_overwrite_modes(api, parameters, version, inner):
    document = {"_key": "a", "version": 1, "inner": {"new": None}}
    assert numbers(api.send("POST", f"{PATH}?{parameters}", [document])) == [None]
    assert (stored(api)["version"], stored(api)["inner"]) == (version, inner)


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_a_revision_in_the_body_counts_only_without_ignore_revs(api, method):
    first = stored(api)
    assert api.send(method, f"{PATH}/a?ignoreRevs=0", first).status == 202
    assert api.send(method, f"{PATH}/a?ignoreRevs=0", first).error == (412, 1200)
    assert numbers(api.send(method, f"{PATH}?ignoreRevs=0", [first])) == [1200]
    assert api.send(method, f"{PATH}/a", first).status == 202


def test_reading_many_marks_the_missing_ones(api):
    assert numbers(api.send("PUT", f"{PATH}?onlyget=1", ["gone", "a"])) == [1202, None]


def test_a_complete_import_is_all_or_nothing_and_overwrite_empties_first(api):
    path = "/_api/import?type=array&collection=items&complete=1&overwrite=1"
    assert api.send("POST", path, [{"_key": "b"}, {"_key": "b b"}]).error == (400, 1221)
    assert api.query("FOR d IN items RETURN d._key") == ["a"]
    api.ok("POST", path, [{"_key": "b"}])
    assert api.query("FOR d IN items RETURN d._key") == ["b"]


def test_an_index_is_made_once_and_may_be_unique(api):
    index = {"type": "persistent", "fields": ["version", "other"], "unique": True}
    statuses = [api.send("POST", "/_api/index?collection=items", index).status for _ in "12"]
    assert statuses == [201, 200]
    assert numbers(api.send("POST", PATH, [{"version": 2}, {"version": 2, "other": 1}])) == [
        1210,
        None,
    ]


def test_collections_and_views_share_their_names(api):
    view = {"name": "items", "type": "arangosearch"}
    assert api.send("POST", "/_api/view", view).error == (409, 1207)
    assert api.send("POST", "/_api/collection", {"name": "1 x"}).error == (400, 1208)


def test_unknown_parameters_and_attributes_are_not_ignored(api):
    assert api.send("POST", f"{PATH}?overwritemode=replace", {}).error == (501, 9)
    assert api.send("POST", "/_api/collection", {"name": "c", "schema": {}}).error == (501, 9)
