"""Running, explaining and validating queries."""

from dataclasses import dataclass

from tests.arangodb import errors
from tests.arangodb.aql.parser import parse
from tests.arangodb.aql.query import Query
from tests.arangodb.documents import next_tick
from tests.arangodb.errors import ArangoError
from tests.arangodb.routes.call import route, success

_MEMORY_OPTIONS = ("cache", "fillBlockCache", "memoryLimit", "stream")
_OPTIONS = ("allowRetry", "failOnWarning", "fullCount", "maxRuntime", *_MEMORY_OPTIONS)
_ATTRIBUTES = ("query", "bindVars", "options", "count", "batchSize", "ttl")


@dataclass
class Cursor:
    id: str
    owner: tuple
    batches: list
    summary: dict
    ttl: float
    allows_retry: bool
    last_sent: int = 0
    expires: float = 0


def _owner(call):
    return call.database.name, call.user.name


def _query(call, body, known_options):
    options = body.get("options") or {}
    errors.refuse_unknown(options, known_options, "query option")
    program = parse(body.get("query"), body.get("bindVars") or {})
    return program, Query(call.instance, call.database, call.user, program, options)


@route("POST", "/_api/cursor")
def create_cursor(call):
    # python-arango repeats the options at the top level, where the server does not read them.
    body = call.object((*_ATTRIBUTES, *_OPTIONS)) if call.body else {}
    batch_size = body.get("batchSize", 1000)
    if type(batch_size) is not int or batch_size < 1:
        raise ArangoError(errors.BAD_PARAMETER, "expecting non-zero value for <batchSize>")
    _, query = _query(call, body, _OPTIONS)
    results = query.run()
    summary = {"cached": False, "extra": {"warnings": query.warnings, "stats": query.statistics}}
    options = body.get("options") or {}
    if body.get("count") and not options.get("stream"):
        summary["count"] = len(results)
    batches = [results[at : at + batch_size] for at in range(0, len(results), batch_size)] or [[]]
    ttl, allows_retry = body.get("ttl") or 30, bool(options.get("allowRetry"))
    cursor = Cursor(str(next_tick()), _owner(call), batches, summary, ttl, allows_retry)
    return _send_batch(call, cursor, 1, status=201)


def _send_batch(call, cursor, number, status=200):
    if number > len(cursor.batches):
        raise _no_such_batch()
    cursor.last_sent, cursor.expires = number, call.instance.now() + cursor.ttl
    has_more = number < len(cursor.batches)
    body = {"result": cursor.batches[number - 1], "hasMore": has_more, **cursor.summary}
    if has_more:
        body |= {"id": cursor.id, "nextBatchId": str(number + 1)}
    if has_more or cursor.allows_retry:
        call.instance.cursors[cursor.id] = cursor
    else:
        call.instance.cursors.pop(cursor.id, None)
    return success(body, status)


def _no_such_batch():
    return ArangoError(errors.HTTP_BAD_PARAMETER, "batch with this id not found")


def _cursor(call, identifier):
    cursor = call.instance.cursors.get(identifier)
    if cursor is None or cursor.owner != _owner(call) or cursor.expires < call.instance.now():
        raise ArangoError(errors.CURSOR_NOT_FOUND, "cursor not found")
    return cursor


@route("POST PUT", "/_api/cursor/{}")
def next_batch(call, identifier):
    cursor = _cursor(call, identifier)
    return _send_batch(call, cursor, cursor.last_sent + 1)


@route("POST", "/_api/cursor/{}/{}")
def numbered_batch(call, identifier, number):
    cursor = _cursor(call, identifier)
    is_retry = cursor.allows_retry and number == str(cursor.last_sent)
    if not is_retry and number != str(cursor.last_sent + 1):
        raise _no_such_batch()
    return _send_batch(call, cursor, int(number))


@route("DELETE", "/_api/cursor/{}")
def delete_cursor(call, identifier):
    del call.instance.cursors[_cursor(call, identifier).id]
    return success({"id": identifier}, 202)


@route("POST", "/_api/explain")
def explain(call):
    """Makes every check that comes before running. Of the plan's nodes it has only the loops."""
    body = call.object(("query", "bindVars", "options"))
    if (body.get("options") or {}).get("allPlans"):
        raise errors.unsupported("allPlans")
    program, query = _query(call, body, (*_OPTIONS, "allPlans"))
    collections = [
        {"name": name, "type": "write" if name in program.written else "read"}
        for name in sorted(program.sources | program.written)
    ]
    nodes = [
        {"type": loop.type, "view" if "View" in loop.type else "collection": loop.source}
        for loop in query.loops()
    ]
    plan = {"nodes": nodes, "rules": [], "collections": collections, "variables": []}
    plan["isModificationQuery"] = bool(program.written)
    return success({"plan": plan, "cacheable": False, "warnings": [], "stats": {}})


@route("POST", "/_api/query")
def validate(call):
    program = parse(call.object(["query"]).get("query"))
    names = sorted(name for name in program.sources | program.written if not name.startswith("@"))
    found = {"collections": names, "bindVars": sorted(program.bind_names)}
    return success({"parsed": True, **found, "ast": [], "warnings": []})
