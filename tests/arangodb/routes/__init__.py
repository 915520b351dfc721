"""The HTTP API: authenticates a request and hands it to its route."""

import re
from urllib.parse import parse_qsl, unquote

from tests.arangodb import errors, values
from tests.arangodb.errors import ArangoError
from tests.arangodb.routes import administration, cursors, documents, imports, schema, users
from tests.arangodb.routes.call import ROUTES, Call, Reply, success
from tests.arangodb.users import SYSTEM

# Importing these modules declares their routes.
__all__ = ["administration", "answer", "cursors", "documents", "imports", "schema", "users"]


def answer(instance, request, password, headers):
    prefix = re.match(r"/_db/([^/]+)", request.path)
    name = unquote(prefix[1]) if prefix else SYSTEM
    path = request.path[prefix.end() :] if prefix else request.path
    if path == "/_admin/server/availability":
        return success({"mode": "default"})
    try:
        if (request.method, path) == ("POST", "/_open/auth"):
            return _token_for(instance, values.parse_json(request.body))
        user = _admitted(instance, request.user, password, name, path)
        if name not in instance.databases:
            raise ArangoError(errors.DATABASE_NOT_FOUND, "database not found")
        parameters = dict(parse_qsl(request.query, keep_blank_values=True))
        database = instance.databases[name]
        # Indexing at every request spares the first search after a bulk load from doing it all.
        for view in database.views.values():
            view.index.catch_up(instance.view_lag)
        call = Call(instance, database, user, request.method, parameters, headers, request.body)
        return _dispatch(call, path)
    except ArangoError as error:
        return Reply(error.status, error.as_body())


def _token_for(instance, login):
    """Needs no right to any database. The token is of no use here: only Basic logins are taken."""
    user = instance.users.get(login.get("username"))
    if user and user.active and user.password == login.get("password"):
        return Reply(200, {"jwt": "not.a.token"})
    raise ArangoError(401, "Wrong credentials", status=401)


def _admitted(instance, name, password, database, path):
    """A wrong login, a closed database and a missing one look alike, so none can be probed."""
    user = instance.users.get(name)
    if user and user.active and user.password == password:
        manages_account = path.startswith("/_api/user/") and database in instance.databases
        if manages_account or user.database_level(database) != "none":
            return user
    raise ArangoError(errors.FORBIDDEN, "not authorized to execute this request", status=401)


def _dispatch(call, path):
    for header in ("x-arango-trx-id", "x-arango-async"):
        if header in call.headers:
            raise errors.unsupported(f"the header {header}")
    for methods, pattern, parameters, function in ROUTES:
        if call.method in methods and (match := pattern.fullmatch(path)):
            errors.refuse_unknown(call.parameters, parameters, "query parameter")
            return function(call, *map(unquote, match.groups()))
    raise errors.unsupported(f"{call.method} {path}")
