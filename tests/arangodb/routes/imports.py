"""The bulk import API, through which khipumaq 0.1 writes."""

from tests.arangodb import errors, values
from tests.arangodb.documents import Writer
from tests.arangodb.errors import ArangoError
from tests.arangodb.routes.call import Reply, route

_PARAMETERS = ("collection", "complete", "details", "onDuplicate", "overwrite", "type")


@route("POST", "/_api/import", (*_PARAMETERS, "waitForSync"))
def import_documents(call):
    collection = call.collection(call.parameters.get("collection"), "rw")
    mode = call.parameters.get("onDuplicate", "error")
    options = {"overwriteMode": "conflict" if mode == "error" else mode}
    writer = Writer(collection, options, call.instance.refuse)
    documents, empty = _documents(call)
    before = dict(collection.documents)
    if call.flag("overwrite"):
        collection.reset_to({})
    counts = {"created": 0, "errors": 0, "empty": empty, "updated": 0, "ignored": 0}
    details = []
    for position, document in enumerate(documents):
        try:
            old, new = writer.insert(document)
            counts["created" if old is None else "ignored" if old is new else "updated"] += 1
        except ArangoError as error:
            if call.flag("complete"):
                collection.reset_to(before)
                raise
            counts["errors"] += 1
            details.append(_detail(position, error, document))
    body = {"error": False, **counts}
    return Reply(201, body | {"details": details} if call.flag("details") else body)


def _documents(call):
    """Returns the documents and the number of empty lines."""
    kind = call.parameters.get("type")
    errors.refuse_unknown([kind], ("array", "auto", "documents", "list"), "import type")
    if kind == "documents" or (kind == "auto" and not call.body.lstrip().startswith(b"[")):
        lines = call.body.splitlines()
        documents = [values.parse_json(line) for line in lines if line.strip()]
        return documents, len(lines) - len(documents)
    if not isinstance(documents := call.json(), list):
        raise ArangoError(errors.HTTP_BAD_PARAMETER, "expecting a JSON array in the request")
    return documents, 0


def _detail(position, error, document):
    reason = error.message.partition(" - ")[0]
    return (
        f"at position {position}: creating document failed with error '{reason}', "
        f"offending document: {values.to_json(document)}"
    )
