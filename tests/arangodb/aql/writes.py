"""INSERT, UPDATE, REPLACE, REMOVE and UPSERT."""

from tests.arangodb import errors, values
from tests.arangodb.aql.evaluator import evaluate
from tests.arangodb.documents import Writer, key_of
from tests.arangodb.errors import ArangoError

_OPTIONS = (
    "exclusive",
    "ignoreErrors",
    "ignoreRevs",
    "keepNull",
    "mergeObjects",
    "overwrite",
    "overwriteMode",
    "versionAttribute",
    "waitForSync",
)


def write(query, rows, name, action, options):
    options = evaluate(query, {}, options)
    errors.refuse_unknown(options, _OPTIONS, "write option")
    writer = Writer(query.database.collection(name), options, query.instance.refuse)
    verb, *operands = action
    results = []
    # Reading everything first keeps a query from seeing its own writes.
    for row in list(rows):
        try:
            old, new = _ACTIONS[verb](query, row, writer, *operands)
        except ArangoError as error:
            if not options.get("ignoreErrors") or error.number == errors.NOT_IMPLEMENTED:
                raise
            query.statistics["writesIgnored"] += 1
            continue
        query.statistics["writesExecuted"] += 1
        if new is not old:
            query.undo_log.append((writer.collection, (old or new)["_key"], old))
        # An insert that overwriteMode "ignore" skipped gives no documents.
        skipped = verb == "insert" and new is old
        results.append({**row, "OLD": None if skipped else old, "NEW": None if skipped else new})
    return results


def _selector(value):
    """Unlike the HTTP API, AQL does not take a whole `_id` for a key."""
    if isinstance(value, str):
        return {"_key": value}
    if isinstance(value, dict) and "_key" not in value:
        raise ArangoError(errors.KEY_MISSING, "missing document key")
    key_of(value)
    return value


def _insert(query, row, writer, document):
    return writer.insert(evaluate(query, row, document))


def _remove(query, row, writer, selector):
    return writer.remove(_selector(evaluate(query, row, selector)))


def _change(method):
    def change(query, row, writer, selector, document):
        document = evaluate(query, row, document)
        selector = document if selector is None else evaluate(query, row, selector)
        return method(writer, _selector(selector), document)

    return change


def _upsert(query, row, writer, example, inserted, verb, changed):
    old = _first_match(writer.collection, evaluate(query, row, example))
    if old is None:
        return writer.insert(evaluate(query, row, inserted))
    document = evaluate(query, {**row, "OLD": old}, changed)
    selector = {"_key": old["_key"]}
    if isinstance(document, dict) and "_rev" in document:
        selector["_rev"] = document["_rev"]
    return (writer.update if verb == "update" else writer.replace)(selector, document)


def _first_match(collection, example):
    if not isinstance(example, dict):
        raise ArangoError(errors.BAD_DOCUMENT_TYPE, "invalid document type")
    candidates = collection.documents.values()
    if "_key" in example:
        candidates = collection.find(("_key",), [example["_key"]])
    for document in candidates:
        if all(values.compare(document.get(name), value) == 0 for name, value in example.items()):
            return document
    return None


_ACTIONS = {
    "insert": _insert,
    "remove": _remove,
    "replace": _change(Writer.replace),
    "update": _change(Writer.update),
    "upsert": _upsert,
}
