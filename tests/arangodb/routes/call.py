"""What a route is given, what it returns, and how it is declared."""

import re
from dataclasses import dataclass, field

from tests.arangodb import errors, values
from tests.arangodb.errors import ArangoError

ROUTES = []


def route(methods, path, parameters=()):
    """Each `{}` in `path` is passed to the function. Other query parameters are refused."""

    def register(function):
        pattern = re.compile(path.replace("{}", "([^/]+)") + "/?")
        ROUTES.append((methods.split(), pattern, parameters, function))
        return function

    return register


@dataclass(frozen=True)
class Call:
    instance: object
    database: object
    user: object
    method: str
    parameters: dict
    headers: object
    body: bytes

    def json(self):
        return values.parse_json(self.body) if self.body else None

    def object(self, known=None):
        body = self.json()
        if not isinstance(body, dict):
            raise ArangoError(errors.HTTP_BAD_PARAMETER, "expecting a JSON object in the request")
        if known is not None:
            errors.refuse_unknown(body, known, "attribute")
        return body

    def flag(self, name):
        return self.parameters.get(name, "").lower() in ("1", "true", "yes", "on", "y")

    def collection(self, name, level):
        collection = self.database.collection(name)
        self.user.require_collection(self.database.name, name, level)
        return collection

    def require_database_rw(self):
        self.user.require_database_rw(self.database.name)


@dataclass(frozen=True)
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


def success(body, status=200):
    return Reply(status, {"error": False, "code": status, **body})
