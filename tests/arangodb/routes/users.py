"""Users and their grants."""

from tests.arangodb import errors
from tests.arangodb.errors import ArangoError
from tests.arangodb.routes.call import route, success
from tests.arangodb.users import LEVELS, SYSTEM, User

_ATTRIBUTES = ("user", "passwd", "active", "extra")


def _managed(call, name):
    call.user.require_database_rw(SYSTEM)
    if name not in call.instance.users:
        raise ArangoError(errors.USER_NOT_FOUND, "user not found")
    return call.instance.users[name]


def _self_or_managed(call, name):
    return call.user if name == call.user.name else _managed(call, name)


def _apply(user, body):
    """A value of the wrong type, such as null, counts as left out."""
    for attribute, name, kind in (
        ("password", "passwd", str),
        ("active", "active", bool),
        ("extra", "extra", dict),
    ):
        if isinstance(body.get(name), kind):
            setattr(user, attribute, body[name])


@route("GET", "/_api/user")
def list_users(call):
    users = call.instance.users.values() if call.user.is_administrator() else [call.user]
    return success({"result": [user.summary() for user in users]})


@route("POST", "/_api/user")
def create_user(call):
    call.user.require_database_rw(SYSTEM)
    body = call.object(_ATTRIBUTES)
    name = body.get("user")
    if not isinstance(name, str) or not name or name.startswith(":role:"):
        raise ArangoError(errors.INVALID_USER_NAME, "invalid user name")
    if name in call.instance.users:
        raise ArangoError(errors.DUPLICATE_USER, "duplicate user")
    user = call.instance.users[name] = User(name, "")
    _apply(user, body)
    return success(user.summary(), 201)


@route("GET", "/_api/user/{}")
def get_user(call, name):
    return success(_self_or_managed(call, name).summary())


@route("PUT PATCH", "/_api/user/{}")
def change_user(call, name):
    user, body = _self_or_managed(call, name), call.object(_ATTRIBUTES)
    if call.method == "PUT":
        _apply(user, {"passwd": "", "active": True, "extra": {}})
    _apply(user, body)
    return success(user.summary())


@route("DELETE", "/_api/user/{}")
def delete_user(call, name):
    _managed(call, name)
    if name == "root":
        raise ArangoError(errors.FORBIDDEN, "forbidden")
    del call.instance.users[name]
    return success({}, 202)


@route("GET", "/_api/user/{}/database", ["full"])
def list_grants(call, name):
    user, databases = _self_or_managed(call, name), call.instance.databases
    if not call.flag("full"):
        levels = {database: user.database_level(database) for database in databases}
        return success({"result": {d: level for d, level in levels.items() if level != "none"}})
    result = {
        database: {
            "permission": user.grants.get(database, "undefined"),
            "collections": {
                collection: user.grants.get(f"{database}/{collection}", "undefined")
                for collection in (*databases[database].collections, "*")
            },
        }
        for database in databases
    }
    return success({"result": result | {"*": {"permission": user.grants.get("*", "none")}}})


@route("GET", "/_api/user/{}/database/{}")
def database_level(call, name, database):
    return success({"result": _self_or_managed(call, name).database_level(database)})


@route("GET", "/_api/user/{}/database/{}/{}")
def collection_level(call, name, database, collection):
    return success({"result": _self_or_managed(call, name).collection_level(database, collection)})


@route("PUT", "/_api/user/{}/database/{}")
@route("PUT", "/_api/user/{}/database/{}/{}")
def grant(call, name, *target):
    user, level = _managed(call, name), call.object(["grant"]).get("grant")
    if level not in LEVELS:
        raise ArangoError(errors.BAD_PARAMETER, "expecting access type 'rw', 'ro' or 'none'")
    if len(target) == 2:
        _check_collection(call, *target)
    user.grants["/".join(target)] = level
    return success({"/".join(target): level})


def _check_collection(call, database, collection):
    if collection.startswith("_") or (database == "*" and collection != "*"):
        raise ArangoError(errors.BAD_PARAMETER, "cannot set rights for this collection")
    if database != "*" and database not in call.instance.databases:
        raise ArangoError(errors.DATABASE_NOT_FOUND, "database not found")
    if collection != "*":
        call.instance.databases[database].collection(collection)


@route("DELETE", "/_api/user/{}/database/{}")
@route("DELETE", "/_api/user/{}/database/{}/{}")
def revoke(call, name, *target):
    _managed(call, name).revoke("/".join(target))
    return success({}, 202)
