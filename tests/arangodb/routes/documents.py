"""Reading and writing documents, one at a time or as an array."""

from collections import Counter
from urllib.parse import quote

from tests.arangodb import errors, values
from tests.arangodb.documents import RevisionError, Writer, handle_of
from tests.arangodb.errors import ArangoError
from tests.arangodb.routes.call import Reply, route

_FLAGS = (
    "ignoreRevs",
    "isRestore",
    "keepNull",
    "mergeObjects",
    "onlyget",
    "overwrite",
    "refillIndexCaches",
    "returnNew",
    "returnOld",
    "silent",
    "waitForSync",
)
_PARAMETERS = (*_FLAGS, "overwriteMode", "versionAttribute")


def _writer(call, name, level="rw"):
    options = call.parameters | {
        flag: call.flag(flag) for flag in _FLAGS if flag in call.parameters
    }
    if "if-match" in call.headers:
        options["ignoreRevs"] = False
    return Writer(call.collection(name, level), options, call.instance.refuse)


def _selector(call, key, body=None):
    revision = body.get("_rev") if isinstance(body, dict) else None
    return {"_key": key, "_rev": call.headers.get("if-match", "").strip('"') or revision}


def _etag(document):
    return {"etag": f'"{document["_rev"]}"'}


def _precondition_failed(error):
    body = error.as_body() | {"code": 412} | handle_of(error.current)
    return Reply(412, body, _etag(error.current))


def _status(call, writer):
    if not (call.flag("waitForSync") or writer.collection.wait_for_sync):
        return 202
    return 200 if call.method == "DELETE" else 201


def _outcome(call, old, new):
    outcome = handle_of(new or old)
    if old is new and call.parameters.get("overwriteMode") == "ignore":
        return outcome
    if old and new:
        outcome["_oldRev"] = old["_rev"]
    if old and call.flag("returnOld"):
        outcome["old"] = old
    if new and call.flag("returnNew"):
        outcome["new"] = new
    return outcome


def _write_one(call, writer, write, *arguments):
    try:
        outcome = _outcome(call, *write(*arguments))
    except RevisionError as error:
        return _precondition_failed(error)
    location = f"/_db/{call.database.name}/_api/document/{quote(outcome['_id'])}"
    headers = _etag(outcome) | {"location": location}
    return Reply(_status(call, writer), {} if call.flag("silent") else outcome, headers)


def _each(items, act):
    """Returns an outcome for every item, the failures alone, and the header that counts them."""
    if not isinstance(items, list):
        raise ArangoError(errors.BAD_DOCUMENT_TYPE, "invalid document type")
    outcomes, failures = [], []
    for item in items:
        try:
            outcomes.append(act(item))
        except ArangoError as error:
            failures.append(error.as_item())
            outcomes.append(failures[-1])
    counts = Counter(failure["errorNum"] for failure in failures)
    return outcomes, failures, {"x-arango-error-codes": values.to_json(counts)} if counts else {}


def _write_many(call, writer, write, items):
    outcomes, failures, headers = _each(items, lambda item: _outcome(call, *write(item)))
    status = 202 if items and len(failures) == len(items) else _status(call, writer)
    return Reply(status, failures if call.flag("silent") else outcomes, headers)


@route("POST", "/_api/document/{}", _PARAMETERS)
def insert(call, name):
    body, writer = call.json(), _writer(call, name)
    if isinstance(body, list):
        return _write_many(call, writer, writer.insert, body)
    return _write_one(call, writer, writer.insert, body)


@route("GET HEAD", "/_api/document/{}/{}")
def read(call, name, key):
    try:
        document = _writer(call, name, "ro").current(_selector(call, key))
    except RevisionError as error:
        return _precondition_failed(error)
    if call.headers.get("if-none-match", "").strip('"') == document["_rev"]:
        return Reply(304, None, _etag(document))
    return Reply(200, document, _etag(document))


@route("PUT PATCH", "/_api/document/{}/{}", _PARAMETERS)
def change(call, name, key):
    body, writer = call.json(), _writer(call, name)
    write = writer.replace if call.method == "PUT" else writer.update
    return _write_one(call, writer, write, _selector(call, key, body), body)


@route("PUT PATCH", "/_api/document/{}", _PARAMETERS)
def read_or_change_many(call, name):
    if call.method == "PUT" and call.flag("onlyget"):
        documents, _, headers = _each(call.json(), _writer(call, name, "ro").current)
        return Reply(200, documents, headers)
    writer = _writer(call, name)
    write = writer.replace if call.method == "PUT" else writer.update
    return _write_many(call, writer, lambda item: write(item, item), call.json())


@route("DELETE", "/_api/document/{}/{}", _PARAMETERS)
def remove(call, name, key):
    writer = _writer(call, name)
    return _write_one(call, writer, writer.remove, _selector(call, key))


@route("DELETE", "/_api/document/{}", _PARAMETERS)
def remove_many(call, name):
    writer = _writer(call, name)
    return _write_many(call, writer, writer.remove, call.json())
