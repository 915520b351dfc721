"""Version, licence and databases."""

from tests.arangodb import errors
from tests.arangodb.database import Database, check_name
from tests.arangodb.errors import ArangoError
from tests.arangodb.routes.call import Reply, route, success
from tests.arangodb.users import SYSTEM, User

VERSION = "3.12.10"


@route("GET", "/_api/version", ["details"])
def version(call):
    if call.flag("details"):
        raise errors.unsupported("version details")
    versions = {"apiVersions": ["v0"], "deprecatedApiVersions": [], "requestedApiVersion": "v0"}
    return Reply(200, {"server": "arango", "license": "enterprise", "version": VERSION, **versions})


@route("GET", "/_admin/license")
def licence(call):
    return Reply(200, {"upgrading": False, "diskUsage": call.instance.disk_usage})


@route("GET", "/_api/database/current")
def current_database(call):
    name = call.database.name
    result = {"id": call.database.id, "name": name, "isSystem": name == SYSTEM, "path": "none"}
    return success({"result": result})


@route("GET", "/_api/database/user")
def accessible_databases(call):
    names = [name for name in call.instance.databases if call.user.database_level(name) != "none"]
    return success({"result": sorted(names)})


@route("GET", "/_api/database")
def list_databases(call):
    _require_system(call)
    return success({"result": sorted(call.instance.databases)})


@route("POST", "/_api/database")
def create_database(call):
    _require_system(call)
    call.require_database_rw()
    body = call.object(("name", "options", "users"))
    known = ("sharding", "replicationFactor", "writeConcern")
    errors.refuse_unknown(body.get("options") or {}, known, "database option")
    name = body.get("name")
    check_name(name, longest=64)
    if name in call.instance.databases:
        raise ArangoError(errors.DUPLICATE_NAME, "duplicate database name")
    owners = [_listed_user(call, listed) for listed in body.get("users") or ()]
    call.instance.databases[name] = Database(name)
    for user in (call.user, *owners):
        user.grants |= {name: "rw", f"{name}/*": "rw"}
    return success({"result": True}, 201)


def _listed_user(call, listed):
    errors.refuse_unknown(listed, ("username", "passwd", "active", "extra"), "attribute")
    if not isinstance(listed.get("username"), str):
        raise ArangoError(errors.HTTP_BAD_PARAMETER, "a user needs a username")
    active = listed.get("active") is not False
    user = User(listed["username"], listed.get("passwd") or "", active, listed.get("extra") or {})
    return call.instance.users.setdefault(user.name, user)


@route("DELETE", "/_api/database/{}")
def drop_database(call, name):
    _require_system(call)
    call.require_database_rw()
    if name == SYSTEM:
        raise ArangoError(errors.FORBIDDEN, "forbidden")
    if call.instance.databases.pop(name, None) is None:
        raise ArangoError(errors.DATABASE_NOT_FOUND, "database not found")
    call.instance.revoke_everywhere(name)
    return success({"result": True})


def _require_system(call):
    if call.database.name != SYSTEM:
        raise ArangoError(errors.USE_SYSTEM_DATABASE, "operation only allowed in system database")
