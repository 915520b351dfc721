"""The fleet's database as the role's modules reach it: over HTTP, and by `khipumaq fleet`.

It runs on the host's own Python, which may be older than khipumaq's.
"""

from __future__ import annotations

import base64
import json
import ssl
import tempfile
import unicodedata
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any

from ansible.module_utils.basic import AnsibleModule

SERVER_OPTION = {
    "type": "dict",
    "required": True,
    "options": {
        "url": {"type": "str", "required": True},
        "ca_certificate": {"type": "str", "default": ""},
        "database": {"type": "str", "required": True},
        "user": {"type": "str", "required": True},
        "password": {"type": "str", "required": True, "no_log": True},
    },
}


class UnloggedModule(AnsibleModule):
    """For nested passwords. Ansible's mask misses one that it has escaped for the host's log."""

    def log(self, msg: str, log_args: object = None) -> None:
        pass


class FleetError(Exception):
    pass


def folded(name: str) -> str:
    """Return the form in which khipumaq compares names."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)


def _headers(login: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}


class Fleet:
    def __init__(self, module: AnsibleModule, ca_file: str | None) -> None:
        self._module, self._server, self._ca_file = module, module.params["server"], ca_file
        self.url, self.database = self._server["url"], self._server["database"]
        context = ssl.create_default_context(cafile=ca_file)
        self._http = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )

    def read(self, database: str, path: str, body: object = None) -> dict[str, Any]:
        """Ask as the administrator. What does not exist is empty."""
        login = f"{self._server['user']}:{self._server['password']}"
        return self._ask(f"_db/{database}/_api/{path}", body, _headers(login), unless=404)

    def status(self, path: str, login: str) -> int:
        """Return 200, or the status with which the server refuses this `USER:PASSWORD`."""
        request = urllib.request.Request(f"{self.url}/_api/{path}", headers=_headers(login))
        try:
            with self._http.open(request, timeout=120) as answer:
                return answer.status
        except (OSError, HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code in (401, 403):
                return error.code
            raise FleetError(
                f"{self.url} cannot be asked: {error}. Check that the server runs, its address and"
                " its certificate."
            ) from None

    def is_password(self, user: str, password: str) -> bool:
        login = {"username": user, "password": password}
        return bool(self._ask("_open/auth", login, {}, unless=401))

    def _ask(self, path: str, body: object, headers: dict[str, str], unless: int) -> dict[str, Any]:
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"{self.url}/{path}", data, headers)
        try:
            with self._http.open(request, timeout=120) as answer:
                return json.load(answer)
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code == unless:
                return {}
            raise FleetError(
                f"The logins at {self.url} cannot be read: {error}. Check that the server runs, and"
                " the administrator's password."
            ) from None

    def run(self, command: str, *arguments: str, given: str | None = None) -> dict[str, Any]:
        """Run a command of `khipumaq fleet`, and return its answer."""
        options = ["--json", f"--url={self.url}", f"--database={self.database}"]
        options += [f"--admin-user={self._server['user']}"]
        options += [f"--ca-file={self._ca_file}"] if self._ca_file else []
        status, output, errors = self._module.run_command(
            [self._module.params["program"], "fleet", command, *options, *arguments],
            data=given,
            environ_update={"ARANGO_ROOT_PASSWORD": self._server["password"]},
            expand_user_and_vars=False,
        )
        if status:
            raise FleetError(errors.strip() or output)
        return json.loads(output)


@contextmanager
def open_fleet(module: AnsibleModule) -> Iterator[Fleet]:
    """In check mode the CA's certificate may not be on the host yet, so it is given as text."""
    certificate = module.params["server"]["ca_certificate"]
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificate.encode())
        file.flush()
        yield Fleet(module, file.name if certificate else None)
