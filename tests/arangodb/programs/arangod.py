"""The server as a program that keeps its data on disk, and the image's entry point."""

import json
import os
import resource
import signal
from dataclasses import asdict
from pathlib import Path

from tests.arangodb.listener import Listener
from tests.arangodb.programs.options import ProgramError, parse, parse_endpoint
from tests.arangodb.server import Server
from tests.arangodb.users import User

_OPTIONS = {
    "database.directory": "/var/lib/arangodb3",
    "server.endpoint": ["tcp://0.0.0.0:8529"],
    "ssl.keyfile": "",
    # The stand-in neither records queries nor reports to anyone, whatever these say.
    "query.tracking-with-bindvars": True,
    "query.tracking-with-querystring": True,
    "server.aql-query-recording": True,
    "server.telemetrics-api": True,
}
_LEAST_OPEN_FILES = 8192
# A real server's views lag by up to a second, which `fleet check` waits out some fifty times.
_COMMIT_INTERVAL = float(os.environ.get("STANDIN_VIEW_LAG", 1.0))
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class DurableServer(Server):
    """Saves its whole state before it acknowledges a change, which suits small data only."""

    def __init__(self, file, root_password):
        super().__init__(root_password, view_lag=_COMMIT_INTERVAL)
        self.refuses_scans = not os.environ.get("STANDIN_ALLOWS_SCANS")
        self._file = file
        self._saved = None
        if file.exists():
            state = json.loads(file.read_text())
            self.users = {user["name"]: User(**user) for user in state["users"]}
            for name, dump in state["databases"].items():
                self.restore(name, dump)
        self._save()

    def execute(self, request, password, headers):
        with self.lock:
            self.requests.clear()
            reply = super().execute(request, password, headers)
            if request.method not in ("GET", "HEAD"):
                self._save()
            return reply

    def _save(self):
        state = {
            "users": [asdict(user) for user in self.users.values()],
            "databases": {name: self.snapshot(name) for name in self.databases},
        }
        if state != self._saved:
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps(state))
            draft.replace(self._file)
            self._saved = state


def entrypoint(arguments):
    if arguments and arguments[0] != "arangod" and not arguments[0].startswith("-"):
        os.execvp(arguments[0], arguments)
    if os.environ.get("ARANGO_NO_AUTH"):
        raise ProgramError("the stand-in does not run without authentication")
    options = parse(arguments[1:] if arguments[:1] == ["arangod"] else arguments, _OPTIONS)
    password = os.environ.get("ARANGO_ROOT_PASSWORD")
    if password is None and not _state_file(options).exists():
        raise ProgramError("a new database needs ARANGO_ROOT_PASSWORD")
    _serve(options, password)


def main(arguments):
    """Without the entry point, a new server's root has an empty password."""
    _serve(parse(arguments, _OPTIONS), "")


def _state_file(options):
    return Path(options["database.directory"], "SERVER")


def _serve(options, first_root_password):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] in range(_LEAST_OPEN_FILES):
        raise ProgramError(f"the limit on open files is below {_LEAST_OPEN_FILES}")
    endpoints = list(map(parse_endpoint, options["server.endpoint"]))
    keyfile = options["ssl.keyfile"]
    if any(uses_tls for uses_tls, _ in endpoints) and not os.path.isfile(keyfile):
        raise ProgramError(f"an ssl endpoint needs --ssl.keyfile, and '{keyfile}' is no file")
    # Threads inherit the mask, so only sigwait below sees these signals.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    _state_file(options).parent.mkdir(parents=True, exist_ok=True)
    server = DurableServer(_state_file(options), first_root_password)
    listeners = [
        Listener(address, keyfile if uses_tls else None, server.serve)
        for uses_tls, address in endpoints
    ]
    print("The ArangoDB stand-in is ready on ports", *(each.port for each in listeners), flush=True)
    signal.sigwait(_STOP_SIGNALS)
    for listener in listeners:
        listener.close()
