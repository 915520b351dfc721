"""Collections, indexes, analyzers and views."""

from dataclasses import asdict

from tests.arangodb import analyzers, errors
from tests.arangodb.errors import ArangoError
from tests.arangodb.routes.call import Reply, route, success

# A single server accepts these and does not report them back.
_CLUSTER_OPTIONS = ("numberOfShards", "replicationFactor", "writeConcern")
_ONLY_DEFAULTS = {
    "isSystem": False,
    "keyOptions": {"type": "traditional", "allowUserKeys": True},
    "shardKeys": ["_key"],
    "type": 2,
}


def _summary(collection):
    names = {
        "id": collection.id,
        "name": collection.name,
        "globallyUniqueId": f"h0/{collection.id}",
    }
    return {**names, "status": 3, "type": 2, "isSystem": False}


def _properties(collection):
    return _summary(collection) | {
        "cacheEnabled": False,
        "computedValues": None,
        "internalValidatorType": 0,
        "isSmartChild": False,
        "keyOptions": _ONLY_DEFAULTS["keyOptions"] | {"lastValue": 0},
        "objectId": collection.id,
        "schema": None,
        "statusString": "loaded",
        "supportsRBAC": True,
        "syncByRevision": True,
        "usesRevisionsAsDocumentIds": True,
        "waitForSync": collection.wait_for_sync,
        "writeConcern": 1,
    }


def _may_read(call, collection):
    return call.user.collection_level(call.database.name, collection) != "none"


@route("GET", "/_api/collection", ["excludeSystem"])
def list_collections(call):
    collections = call.database.collections.values()
    return success({"result": [_summary(c) for c in collections if _may_read(call, c.name)]})


@route("POST", "/_api/collection", ["waitForSyncReplication", "enforceReplicationFactor"])
def create_collection(call):
    call.require_database_rw()
    body = call.object(("name", "waitForSync", *_CLUSTER_OPTIONS, *_ONLY_DEFAULTS))
    for name, default in _ONLY_DEFAULTS.items():
        if body.get(name, default) != default:
            raise errors.unsupported(f"collections with this {name}")
    for name in _CLUSTER_OPTIONS:
        if type(body.get(name, 1)) is not int or body.get(name, 1) < 1:
            raise ArangoError(errors.BAD_PARAMETER, f"{name} must be a positive number")
    collection = call.database.create_collection(body.get("name"), bool(body.get("waitForSync")))
    call.user.grants[f"{call.database.name}/{collection.name}"] = "rw"
    return success(_properties(collection))


@route("GET", "/_api/collection/{}")
def get_collection(call, name):
    return success(_summary(call.collection(name, "ro")))


@route("GET", "/_api/collection/{}/properties")
def collection_properties(call, name):
    return success(_properties(call.collection(name, "ro")))


@route("GET", "/_api/collection/{}/count")
def count(call, name):
    collection = call.collection(name, "ro")
    return success(_properties(collection) | {"count": len(collection.documents)})


@route("PUT", "/_api/collection/{}/truncate", ["waitForSync", "compact"])
def truncate(call, name):
    collection = call.collection(name, "rw")
    collection.reset_to({})
    return success(_summary(collection))


@route("DELETE", "/_api/collection/{}", ["isSystem"])
def drop_collection(call, name):
    call.require_database_rw()
    collection = call.collection(name, "rw")
    call.database.drop_collection(name)
    call.instance.revoke_everywhere(f"{call.database.name}/{name}")
    return success({"id": collection.id})


@route("GET", "/_api/index", ["collection"])
def list_indexes(call):
    indexes = call.collection(call.parameters.get("collection"), "ro").index_definitions()
    return success({"indexes": indexes, "identifiers": {index["id"]: index for index in indexes}})


@route("POST", "/_api/index", ["collection"])
def create_index(call):
    call.require_database_rw()
    collection = call.collection(call.parameters.get("collection"), "rw")
    definition, is_new = collection.ensure_index(call.object())
    return success(definition | {"isNewlyCreated": is_new}, 201 if is_new else 200)


def _index(collection, number):
    for definition in collection.index_definitions():
        if definition["id"] == f"{collection.name}/{number}" or definition["name"] == number:
            return definition
    raise ArangoError(errors.INDEX_NOT_FOUND, "index not found")


@route("GET", "/_api/index/{}/{}")
def get_index(call, name, number):
    return success(_index(call.collection(name, "ro"), number))


@route("DELETE", "/_api/index/{}/{}")
def drop_index(call, name, number):
    call.require_database_rw()
    collection = call.collection(name, "rw")
    definition = _index(collection, number)
    if definition["type"] == "primary":
        raise ArangoError(errors.FORBIDDEN, "forbidden")
    collection.indexes = [each for each in collection.indexes if each.definition is not definition]
    return success({"id": definition["id"]})


def _described(call, analyzer):
    prefix = "" if analyzer.name in analyzers.BUILT_IN else f"{call.database.name}::"
    return asdict(analyzer) | {"name": prefix + analyzer.name}


def _analyzer(call, name):
    if analyzer := call.database.find_analyzer(name):
        return analyzer
    raise ArangoError(errors.DOCUMENT_NOT_FOUND, f"Unable to get analyzer: {name}")


@route("GET", "/_api/analyzer")
def list_analyzers(call):
    found = (analyzers.BUILT_IN | call.database.analyzers).values()
    return success({"result": [_described(call, analyzer) for analyzer in found]})


@route("GET", "/_api/analyzer/{}")
def get_analyzer(call, name):
    return success(_described(call, _analyzer(call, name)))


@route("POST", "/_api/analyzer")
def create_analyzer(call):
    call.require_database_rw()
    analyzer = analyzers.define(call.object())
    existing = call.database.find_analyzer(analyzer.name)
    if existing is None:
        call.database.analyzers[analyzer.name] = analyzer
    elif existing != analyzer:
        message = "Name collision detected while registering an arangosearch analyzer"
        raise ArangoError(errors.BAD_PARAMETER, message)
    return Reply(200 if existing else 201, _described(call, analyzer))


@route("DELETE", "/_api/analyzer/{}", ["force"])
def drop_analyzer(call, name):
    call.require_database_rw()
    analyzer = _analyzer(call, name)
    if analyzer.name in analyzers.BUILT_IN:
        raise ArangoError(errors.FORBIDDEN, "built-in analyzers cannot be removed")
    if any(view.uses(analyzer.name) for view in call.database.views.values()):
        if call.flag("force"):
            raise errors.unsupported("removing an analyzer that is in use")
        raise ArangoError(errors.CONFLICT, "analyzer in-use while removing arangosearch analyzer")
    del call.database.analyzers[analyzer.name]
    return success({"name": _described(call, analyzer)["name"]})


def _view(call, name):
    by_id = {view.id: view for view in call.database.views.values()}
    view = by_id.get(name) or call.database.view(name)
    _require_readable(call, view.links)
    return view


def _require_readable(call, links):
    for collection in links or ():
        call.user.require_collection(call.database.name, collection, "ro")


@route("GET", "/_api/view")
def list_views(call):
    views = call.database.views.values()
    visible = [view for view in views if all(_may_read(call, name) for name in view.links)]
    return success({"result": [view.summary() for view in visible]})


@route("POST", "/_api/view")
def create_view(call):
    call.require_database_rw()
    body = call.object()
    errors.refuse_unknown([body.get("type")], ["arangosearch"], "view type")
    _require_readable(call, body.get("links"))
    return Reply(201, call.database.create_view(body).properties())


@route("GET", "/_api/view/{}")
def get_view(call, name):
    return success(_view(call, name).summary())


@route("GET", "/_api/view/{}/properties")
def view_properties(call, name):
    return success(_view(call, name).properties())


@route("PUT PATCH", "/_api/view/{}/properties")
def change_view(call, name):
    view, body = _view(call, name), call.object()
    call.require_database_rw()
    _require_readable(call, body.get("links"))
    view.change(body, partial=call.method == "PATCH")
    return Reply(200, view.properties())


@route("DELETE", "/_api/view/{}")
def drop_view(call, name):
    view = _view(call, name)
    call.require_database_rw()
    del call.database.views[view.name]
    return success({"result": True})
