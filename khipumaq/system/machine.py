"""Which machine this is."""

import os
import pwd
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from khipumaq.system.files import random_once, read_side_file
from khipumaq.system.paths import Dirs
from khipumaq.text import encodable

_ID_FILES = (Path("/etc/machine-id"), Path("/var/lib/dbus/machine-id"))
# With none of these, `webbrowser` would start a text browser in this very terminal.
_SIGNS_OF_A_SCREEN = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME")


class Machine(NamedTuple):
    host: str
    machine_id: str


def this_machine(dirs: Dirs, host: str | None = None, machine_id: str | None = None) -> Machine:
    return Machine(encodable(host or socket.gethostname()), encodable(machine_id or _id(dirs)))


def lasting_identity() -> tuple[str, str]:
    """Return a label and an id for this machine, made of nothing that a lost disk takes along."""
    if hardware := _mac_id():
        # A Mac's host name changes with its network.
        return "mac", hardware
    host = socket.gethostname()
    return host, host + _system_id()


def user_name() -> str:
    """Return this account's name, or "" if it has none, as in some containers."""
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return ""


def has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, _SIGNS_OF_A_SCREEN))


def _id(dirs: Dirs) -> str:
    return _system_id() or random_once(dirs.state / "machine-id", 16).hex()


def _system_id() -> str:
    """Return the system's own id. Containers often have none."""
    ids = (read_side_file(file, 64).strip() for file in _ID_FILES)
    return next((each for each in ids if re.fullmatch(r"[0-9a-f]{32}", each)), "")


def _mac_id() -> str:
    if sys.platform == "darwin":
        import ctypes

        found, wait = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
        if ctypes.CDLL(None).gethostuuid(found, wait) == 0:
            return found.raw.hex()
    return ""
