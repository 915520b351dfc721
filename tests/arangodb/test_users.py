import secrets

import pytest

UNAUTHORIZED, FORBIDDEN, READ_ONLY = (401, 11), (403, 11), (403, 1004)


@pytest.fixture
def user_with(root, shop, connect):
    shop.collection("items", [{"_key": "a"}])
    shop.view("found", {"items": {}})

    def create(grants):
        password = secrets.token_hex(8)
        root.ok("POST", "/_api/user", {"user": "ann", "passwd": password})
        for target, level in grants.items():
            root.ok("PUT", f"/_api/user/ann/database/{target}", {"grant": level})
        return connect(root.port, "ann", password, "shop")

    return create


def test_only_availability_is_open_without_a_login(server, password, connect):
    for login in [(None, None), ("root", ""), ("nobody", password)]:
        stranger = connect(server.port, *login)
        assert stranger.send("GET", "/_api/version").error == UNAUTHORIZED
        assert stranger.send("GET", "/_admin/server/availability").status == 200


@pytest.mark.parametrize(
    ("grants", "database", "collection"),
    [
        ({}, "none", "none"),
        ({"shop": "ro"}, "ro", "ro"),
        ({"shop": "ro", "shop/items": "rw"}, "ro", "rw"),
        ({"shop": "ro", "shop/*": "rw"}, "ro", "rw"),
        ({"shop": "rw", "shop/*": "none"}, "rw", "rw"),
        ({"shop": "rw", "shop/items": "none"}, "rw", "none"),
        ({"*": "ro", "*/*": "rw"}, "ro", "rw"),
        ({"_system": "rw"}, "rw", "rw"),
        ({"_system": "rw", "shop": "ro"}, "ro", "rw"),
    ],
)
def test_levels_fall_back_to_the_highest_wider_grant(user_with, root, grants, database, collection):
    user_with(grants)
    assert root.ok("GET", "/_api/user/ann/database/shop")["result"] == database
    assert root.ok("GET", "/_api/user/ann/database/shop/items")["result"] == collection


def test_a_machine_writes_documents_but_not_the_schema(user_with):
    ann = user_with({"shop": "ro", "shop/items": "rw"})
    ann.ok("POST", "/_api/document/items", {})
    ann.ok("GET", "/_api/view/found/properties")
    assert ann.query("FOR d IN found COLLECT WITH COUNT INTO n RETURN n") == [2]
    ann.ok("PUT", "/_api/collection/items/truncate")
    for request in [
        ("POST", "/_api/collection", {"name": "other"}),
        ("DELETE", "/_api/collection/items"),
        ("POST", "/_api/index?collection=items", {"type": "persistent", "fields": ["x"]}),
        ("POST", "/_api/analyzer", {"name": "other", "type": "identity"}),
        ("POST", "/_api/view", {"name": "other", "type": "arangosearch"}),
        ("PATCH", "/_api/view/found/properties", {}),
        ("DELETE", "/_api/view/found"),
        ("POST", "/_api/user", {"user": "bob"}),
        ("GET", "/_api/user/root"),
        ("PUT", "/_api/user/ann/database/shop", {"grant": "rw"}),
    ]:
        assert ann.send(*request).error == FORBIDDEN


def test_a_reader_cannot_write(user_with):
    ann = user_with({"shop": "ro"})
    ann.ok("GET", "/_api/document/items/a")
    assert ann.send("POST", "/_api/document/items", [{}]).error == READ_ONLY
    assert ann.cursor("REMOVE 'a' IN items").error == READ_ONLY


def test_a_closed_collection_is_closed_by_every_way(user_with):
    ann = user_with({"shop": "ro", "shop/items": "none"})
    assert ann.send("GET", "/_api/document/items/a").error == FORBIDDEN
    for query in (
        "FOR d IN items RETURN d",
        "FOR d IN found RETURN d",
        "RETURN DOCUMENT('items/a')",
    ):
        assert ann.cursor(query).error == FORBIDDEN
    assert ann.ok("GET", "/_api/collection")["result"] == []


def test_only_a_user_with_rights_learns_that_a_database_is_missing(user_with, root):
    ann = user_with({"shop": "ro"})
    assert ann.on("missing").send("GET", "/_api/version").error == UNAUTHORIZED
    assert ann.on("_system").send("GET", "/_api/database").error == UNAUTHORIZED
    assert root.on("missing").send("GET", "/_api/version").error == (404, 1228)


def test_databases_are_managed_from_system_only(shop):
    assert shop.send("POST", "/_api/database", {"name": "other"}).error == (403, 1230)


def test_grants_go_with_their_collection_and_database(user_with, root, shop):
    ann = user_with({"shop": "ro", "shop/items": "rw"})
    shop.ok("DELETE", "/_api/collection/items")
    regrant = root.send("PUT", "/_api/user/ann/database/shop/items", {"grant": "rw"})
    assert regrant.error == (404, 1203)
    shop.collection("items")
    assert ann.send("POST", "/_api/document/items", {}).error == READ_ONLY
    root.ok("DELETE", "/_api/database/shop")
    root.ok("POST", "/_api/database", {"name": "shop"})
    assert ann.send("GET", "/_api/version").error == UNAUTHORIZED


@pytest.mark.parametrize(
    ("method", "body", "status"),
    [
        ("PATCH", {"extra": {"note": 1}}, 200),
        ("PATCH", {"active": False}, 401),
        ("PUT", {"extra": {"note": 1}}, 401),
        ("DELETE", None, 401),
    ],
)
def test_changing_a_user_takes_effect_at_once(user_with, root, method, body, status):
    ann = user_with({"shop": "ro"})
    root.ok(method, "/_api/user/ann", body)
    assert ann.send("GET", "/_api/version").status == status
