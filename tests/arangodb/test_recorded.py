"""Replays answers that a real ArangoDB 3.12.10 gave while its manual was built."""

import json
import re
from fnmatch import fnmatch

import pytest

from tests.support.isolation import TEST_DATA

FILE = TEST_DATA / "arangodb-recorded.json"
if not FILE.exists():
    pytest.skip(f"{FILE} is absent; set KHIPUMAQ_TEST_DATA", allow_module_level=True)
RECORDED = json.loads(FILE.read_text())

# The stand-in must refuse each of these, which the last test checks.
NOT_IMPLEMENTED = {
    "RestAccessToken*": "access tokens",
    "RestCollectionCreateCollection": "its second half makes an edge collection",
    "RestCollectionIdentifierPropertiesSync": "changing a collection's properties",
    "RestCursorMissingCursorIdentifier": "PUT without a cursor",
    "RestIndexCreateNewInverted": "inverted indexes",
    "RestIndexCreateNewTtlIndex": "TTL indexes",
    "RestTransaction*": "stream transactions",
    "RestViewPostViewSearchAlias": "search-alias views",
    "RestViewPutRename": "renaming a view",
}
LEFT_OUT = {
    "RestAnalyzersGet": "lists built-in analyzers for eleven more languages",
    "RestCollectionGetAllCollections": "lists system collections",
    "RestCursorMemoryLimit": "memoryLimit is accepted but not enforced",
    "RestFetchUserDatabaseListFull": "lists system collections",
    "RestViewGetAllViews": "lists a search-alias view",
    "RestView*Properties*SearchAlias": "needs a search-alias view",
    "aqlSubstringBytes_*": "SUBSTRING_BYTES() is not implemented",
    "aqlTokens_1": "German stemming is not implemented",
    "analyzerMultiDelimiter*": "analyzer type not implemented",
    "analyzerNgram*": "analyzer type not implemented",
    "analyzerNorm*": "analyzer type not implemented",
    "analyzerPipeline*": "analyzer type not implemented",
    "analyzerSegmentation*": "analyzer type not implemented",
    "analyzerStem": "analyzer type not implemented",
    "analyzerTextEdgeNgram": "edgeNgram is not implemented",
    "analyzerWildcard*": "analyzer type not implemented",
}
# Only the type of these is compared.
VARYING = {"_id", "_key", "_oldRev", "_rev", "ast", "errorMessage", "globallyUniqueId", "id"}
VARYING |= {"lastValue", "objectId"}
REPORTED_STATISTICS = ("fullCount", "writesExecuted", "writesIgnored")


def listed(recording, table):
    return any(fnmatch(recording["name"], pattern) for pattern in table)


def each(recordings):
    return pytest.mark.parametrize("recording", recordings, ids=lambda one: one["name"])


def replayed(kind):
    return each([one for one in RECORDED[kind] if not listed(one, LEFT_OUT | NOT_IMPLEMENTED)])


def comparable(value, name=None):
    if name in VARYING or (isinstance(value, str) and value.startswith("idx_")):
        return type(value)
    if name == "stats":
        return {key: value.get(key) for key in REPORTED_STATISTICS}
    if name == "identifiers":
        return comparable(list(value.values()))
    if isinstance(value, dict):
        return {key: comparable(item, key) for key, item in value.items()}
    return [comparable(item) for item in value] if isinstance(value, list) else value


class Stage:
    """Rebuilds what each example's set-up script left, which the recording lacks."""

    def __init__(self, api, recording):
        self.api = api
        self.recording = recording
        self.request, self.response = recording["exchanges"][0].values()
        self.last_name = self.request["path"].partition("?")[0].rpartition("/")[2]
        self.own_id = None

    def nothing(self):
        pass

    def products(self, documents=()):
        # An unasked 200 or 201 shows that the collection waited for each write.
        synced = self.response["status"] < 202 and "waitForSync" not in self.request["path"]
        self.api.collection("products", documents, waitForSync=synced)

    def addressed_product(self):
        revision = self.response["headers"]["etag"].strip('"')
        content = {"one": "world"} if "Patch" in self.recording["name"] else {"hello": "world"}
        self.products([{"_key": self.last_name, "_rev": revision, **content}])

    def two_products(self):
        self.products([{"_key": "1", "_rev": "_l6zhVc----"}, {"_key": "2", "_rev": "_l6zhVc---_"}])

    def five_products(self):
        self.products([{f"hello{number}": "world1"} for number in range(1, 6)])
        if request := self.recording.get("cursor_created_with"):
            self.own_id = self.api.ok("POST", "/_api/cursor", request)["id"]

    def indexes(self):
        self.products()
        for options in ({"fields": ["name"]}, {"fields": ["price"], "sparse": True}):
            index = self.api.ok(
                "POST", "/_api/index?collection=products", {"type": "persistent", **options}
            )
            self.own_id = index["id"].partition("/")[2]

    def view(self):
        self.api.collection("books")
        links = {"books": {"fields": {"title": {"analyzers": ["text_en"]}}}}
        self.own_id = self.api.view("productsView", links)["id"]

    def tuned_view(self):
        self.api.collection("products")
        self.api.collection("users")
        links = {name: {"includeAllFields": True} for name in ("products", "users")}
        self.api.view("productsView", links, commitIntervalMsec=666, consolidationIntervalMsec=666)

    def user(self):
        name = self.request["path"].split("/")[3]
        self.api.collection("reports")
        self.api.ok("POST", "/_api/user", {"user": name})
        self.api.ok("PUT", f"/_api/user/{name}/database/_system", {"grant": "rw"})

    def three_users(self):
        self.api.ok("POST", "/_api/user", {"user": "admin"})
        self.api.ok("POST", "/_api/user", {"user": "tester", "active": False})
        self.response["json"]["result"].sort(
            key=lambda u: ["root", "admin", "tester"].index(u["user"])
        )

    def analyzer(self):
        self.api.ok("POST", "/_api/analyzer", {"name": "testAnalyzer", "type": "identity"})


SET_UPS = {
    "RestAnalyzer[DG]e*": Stage.analyzer,
    "RestCollectionDelete*": lambda stage: stage.api.collection("products1"),
    "RestCollectionGetCollectionCount": lambda stage: stage.products([{}] * 100),
    "RestCursorDeleteQuery": Stage.two_products,
    "RestCursorModifyArray": lambda stage: stage.api.collection(
        "documents", [{"_key": "test", "arr": [1, 2, 3]}]
    ),
    "RestCursor*": Stage.five_products,
    "RestDatabaseDrop": lambda stage: stage.api.ok("POST", "/_api/database", {"name": "example"}),
    "*UnknownCollection1": Stage.nothing,
    "RestImportJsonInvalidCollection": Stage.nothing,
    "*UnknownHandle": Stage.products,
    "*UnknownMulti": Stage.products,
    "*DeleteDocument*Multi": Stage.two_products,
    "*ReadMultiDocument": lambda stage: stage.products(stage.response["json"]),
    "RestDocumentHandler[DRU]*": Stage.addressed_product,
    "RestDocumentHandlerPatch*": Stage.addressed_product,
    "RestFetchAllUser": Stage.three_users,
    "RestFetchUser*": Stage.user,
    "RestGrant*": Stage.user,
    "RestRevoke*": Stage.user,
    "Rest[DRU]*eUser": Stage.user,
    "RestIndexCreateNewTtlIndex": lambda stage: stage.api.collection("sessions"),
    "RestIndex[AD]*": Stage.indexes,
    "RestViewP*PropertiesArangoSearch": Stage.tuned_view,
    "RestViewPost*": Stage.nothing,
    "RestView*": Stage.view,
    "*": Stage.products,
}


def play(api, recording):
    """Yields each answer beside the recorded one."""
    stage = Stage(api, recording)
    next(step for pattern, step in SET_UPS.items() if fnmatch(recording["name"], pattern))(stage)
    for exchange in recording["exchanges"]:
        request = exchange["request"]
        path = request["path"]
        if stage.own_id:
            path = re.sub(r"(?<=/)\d{5}\b", stage.own_id, path)
        body = request["text"].encode() if "text" in request else request.get("json")
        answer = api.send(request["method"], path, body, request.get("headers", ()))
        if isinstance(answer.body, dict) and answer.body.get("hasMore"):
            stage.own_id = answer.body["id"]
        yield answer, exchange["response"]


@replayed("http")
def test_http_answers_match(root, recording):
    for answer, recorded in play(root, recording):
        assert comparable(answer.body) == comparable(recorded.get("json"))
        assert answer.status == recorded["status"]
        assert ("etag" in answer.headers) == ("etag" in recorded["headers"])
        counts = "x-arango-error-codes"
        assert answer.headers.get(counts) == recorded["headers"].get(counts)


@replayed("aql")
def test_query_results_match(root, recording):
    root.collection("persons", [{"_key": "alice", "_rev": "_l6zhPAK---", "name": "Alice"}])
    assert root.query(recording["query"]) == recording["result"]["json"]


@replayed("analyzers")
def test_analyzer_output_matches(root, recording):
    for analyzer in recording["analyzers"]:
        # The properties are a JavaScript literal, which is valid AQL too.
        (properties,) = root.query(f"RETURN {analyzer['properties_text']}")
        definition = {"name": analyzer["name"], "type": analyzer["type"], "properties": properties}
        root.ok("POST", "/_api/analyzer", definition)
    assert root.query(recording["query_js_escaped"]) == recording["result"]["json"]


@each([one for one in RECORDED["http"] if listed(one, NOT_IMPLEMENTED)])
def test_what_is_not_implemented_is_refused(root, recording):
    *_, (answer, _) = play(root, recording)
    assert answer.error == (501, 9)
