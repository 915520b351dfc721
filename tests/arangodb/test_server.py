import http.client
import queue
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from arango import ArangoClient
from arango.http import DeflateRequestCompression

from tests.arangodb import Fault, Request, Server

INSERT = ("POST", "/_api/document/items", {"_key": "a"})


@pytest.fixture
def api(shop):
    shop.collection("items")
    return shop


def keys(server):
    return [document["_key"] for document in server.documents("shop", "items")]


def test_python_arango_works_over_tls(tmp_path, password):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "key")
    with Server(password, keyfile=tmp_path / "key") as server:
        client = ArangoClient(
            server.url,
            verify_override=str(tmp_path / "ca.pem"),
            request_compression=DeflateRequestCompression(),
        )
        database = client.db("_system", "root", password, verify=True)
        items = database.create_collection("items", shard_count=3, replication_factor=2)
        items.insert_many([{"n": n} for n in range(500)], sync=True)
        cursor = database.aql.execute("FOR d IN items SORT d.n RETURN d.n", batch_size=200)
        assert list(cursor) == list(range(500))
        client.close()


@pytest.mark.parametrize(
    ("fault", "error", "stored"),
    [
        (Fault.DROP_REQUEST, http.client.RemoteDisconnected, []),
        (Fault.DROP_REPLY, http.client.RemoteDisconnected, ["a"]),
        (Fault.CUT_REPLY, http.client.IncompleteRead, ["a"]),
    ],
)
def test_broken_connections(api, server, fault, error, stored):
    server.fault = lambda request: fault
    with pytest.raises(error):
        api.send(*INSERT)
    assert keys(server) == stored


def test_an_unavailable_server_executes_nothing(api, server):
    server.fault = lambda request: Fault.UNAVAILABLE
    assert (api.send(*INSERT).error, keys(server)) == ((503, 503), [])


@pytest.mark.parametrize("fault", [Fault.HANG, None])
def test_a_stuck_request_holds_up_no_other_and_ends_with_the_server(api, server, fault):
    arrived = queue.Queue()
    server.fault = lambda request: arrived.put(request) or (fault if request.body else None)
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(api.cursor, "RETURN SLEEP(60)")
        arrived.get(timeout=10)
        api.ok("GET", "/_api/version")
        assert not stuck.done()
        server.stop()
        assert isinstance(stuck.exception(timeout=10), ConnectionError)


def test_a_fault_may_stop_the_server_and_data_outlives_the_stop(api, server):
    api.ok(*INSERT)
    server.fault = lambda request: server.stop() or Fault.DROP_REQUEST
    with pytest.raises(http.client.RemoteDisconnected):
        api.send("DELETE", "/_api/document/items/a")
    with pytest.raises(ConnectionRefusedError):
        api.send("GET", "/_api/version")
    server.fault = lambda request: None
    server.start()
    api.ok("GET", "/_api/document/items/a")


def test_requests_are_logged(api, server):
    server.requests.clear()
    api.ok("POST", "/_api/document/items?silent=1", {})
    path = "/_db/shop/_api/document/items"
    assert server.requests == [Request("POST", path, b"{}", "root", "silent=1")]


def test_a_refused_document_fails_alone(api, server):
    server.refuse = lambda name, document: (1620, name) if document["_key"] == "b" else None
    answer = api.ok("POST", "/_api/document/items", [{"_key": key} for key in "abc"])
    assert answer[1] == {"error": True, "errorNum": 1620, "errorMessage": "items"}
    assert api.cursor("INSERT {_key: 'b'} INTO items").error == (400, 1620)
    assert keys(server) == ["a", "c"]


def test_size_limits(api, server):
    server.max_body_bytes = 5
    assert (api.send(*INSERT).status, keys(server)) == (413, [])
    assert api.send("GET", "/_api/document/items/" + "a" * 16384).status == 414


def test_disk_usage_can_be_set(api, server):
    server.disk_usage["status"] = "read-only"
    assert api.ok("GET", "/_admin/license")["diskUsage"]["status"] == "read-only"


def test_restoring_brings_back_schema_and_revisions_but_not_users(api, root, server):
    api.ok(*INSERT)
    api.ok("POST", "/_api/index?collection=items", {"type": "persistent", "fields": ["n"]})
    api.ok("POST", "/_api/analyzer", {"name": "whole", "type": "identity"})
    api.view("found", {"items": {"includeAllFields": True, "analyzers": ["whole"]}})
    saved, documents = server.snapshot("shop"), server.documents("shop", "items")
    api.ok("PATCH", "/_api/document/items/a", {"n": 1})
    root.ok("POST", "/_api/user", {"user": "ann"})
    root.ok("DELETE", "/_api/database/shop")
    server.restore("shop", saved)
    assert api.query("FOR d IN found SEARCH ANALYZER(d._key == 'a', 'whole') RETURN d") == documents
    assert api.ok("GET", "/_api/index?collection=items")["indexes"][1]["fields"] == ["n"]
    root.ok("GET", "/_api/user/ann")
