"""The connection that arangodump and arangorestore share."""

import base64
import http.client
import json
import ssl
from contextlib import closing
from urllib.parse import quote

from tests.arangodb.programs.options import ProgramError, parse_endpoint

OPTIONS = {
    "server.database": "_system",
    "server.endpoint": "tcp://127.0.0.1:8529",
    "server.password": None,
    "server.request-timeout": 1200,
    "server.username": "root",
    "collection": [],
    "include-system-collections": False,
    # These change only the speed or the chatter of the real programs.
    "batch-size": 0,
    "log.level": [],
    "progress": True,
    "threads": 2,
}
ANALYZERS = "_analyzers"


class Client:
    def __init__(self, options, database=None):
        if options["server.password"] is None:
            raise ProgramError("no --server.password: the real program would prompt for one")
        self.database = database or options["server.database"]
        self._options = options
        login = f"{options['server.username']}:{options['server.password']}"
        self._headers = {"authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}

    def _connect(self):
        uses_tls, address = parse_endpoint(self._options["server.endpoint"])
        timeout = self._options["server.request-timeout"]
        if not uses_tls:
            return http.client.HTTPConnection(*address, timeout=timeout)
        # ArangoDB's tools do not check the server's certificate.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return http.client.HTTPSConnection(*address, timeout=timeout, context=context)

    def send(self, method, path, body=None):
        url = f"/_db/{quote(self.database)}/_api/{path}"
        try:
            with closing(self._connect()) as connection:
                data = None if body is None else json.dumps(body)
                connection.request(method, url, data, self._headers)
                response = connection.getresponse()
                answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            endpoint = self._options["server.endpoint"]
            raise ProgramError(f"Could not connect to endpoint '{endpoint}': {error}") from None
        if response.status >= 400 or "x-arango-error-codes" in response.headers:
            problem = response.getheader("x-arango-error-codes") or answer.decode()
            raise ProgramError(f"got HTTP {response.status} from '{self.database}': {problem}")
        return json.loads(answer)

    def names(self, kind):
        return [each["name"] for each in self.send("GET", kind)["result"]]
