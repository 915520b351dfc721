"""Keeps every test away from the real clients' files, the real environment and the network."""

import ipaddress
import os
import re
import sys
import time
from pathlib import Path

REAL_HOME = Path.home()
_DEFAULT_DATA = Path(__file__).resolve().parents[3] / "shared/data"
TEST_DATA = Path(os.environ.get("KHIPUMAQ_TEST_DATA", _DEFAULT_DATA))
# The files in that folder, each with what goes untested without it.
PUBLIC_DATA = {
    "arangodb-recorded.json": "that the stand-in answers as a real ArangoDB does",
    "public-home.tar.xz": "reading and restoring real people's sessions",
    "second-home.tar.xz": "reading real people's sessions of Copilot CLI and Pi",
}
# A real ArangoDB on loopback, to be used in the place of the stand-in.
ARANGO_URL = os.environ.get("KHIPUMAQ_TEST_ARANGO_URL")
ARANGO_PASSWORD = os.environ.get("KHIPUMAQ_TEST_ARANGO_PASSWORD")
# Set by `.ci/web`: without a browser the page's tests fail, and do not skip.
NEEDS_CHROMIUM = bool(os.environ.get("KHIPUMAQ_TEST_NEEDS_CHROMIUM"))


def hub_variables(environ):
    """What a download from the model hub needs here."""
    wanted = re.compile(
        r"HF_(HUB_(?!CACHE).*|ENDPOINT)|SSL_CERT_.*|(HTTPS|NO)_PROXY", re.IGNORECASE
    )
    return {name: value for name, value in environ.items() if wanted.fullmatch(name)}


# Only for the one process that downloads the embedding model.
HUB_VARIABLES = hub_variables(os.environ)

_PRIVATE = (
    *(REAL_HOME / name for name in (".claude", ".claude.json", ".codex", ".config")),
    *(REAL_HOME / ".local" / name for name in ("share/khipumaq", "state")),
    *filter(None, map(os.environ.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "KHIPUMAQ_CONFIG"))),
)
_PREFIXES = tuple(f"{os.path.abspath(path)}/" for path in _PRIVATE)
_KEPT = ("PATH", "TMPDIR", "LD_LIBRARY_PATH")


class IsolationError(BaseException):
    """Not an Exception, so that no handler in the product can swallow it."""


def enforce(scratch_home):
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    os.environ.clear()
    os.environ.update(kept, HOME=scratch_home, LANG="C.UTF-8", TZ="UTC")
    # The tests may well run in a container.
    os.environ["KHIPUMAQ_EPHEMERAL"] = "no"
    time.tzset()
    sys.addaudithook(_audit)


def _audit(event, args):
    if event in ("open", "os.scandir", "os.listdir", "os.mkdir", "sqlite3.connect"):
        path = args[0]
        if isinstance(path, str | bytes | os.PathLike):
            name = os.path.abspath(os.fsdecode(path))
            if f"{name}/".startswith(_PREFIXES):
                raise IsolationError(f"a test touched {name}")
    elif event in ("socket.connect", "socket.sendto"):
        if isinstance(args[1], tuple) and not _is_loopback(args[1][0]):
            raise IsolationError(f"a test reached for {args[1][0]}")
    elif event == "subprocess.Popen":
        environment = os.environ if args[3] is None else args[3]
        if Path(environment.get("HOME") or REAL_HOME) == REAL_HOME:
            raise IsolationError("a test started a program without a scratch HOME")


def _is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
