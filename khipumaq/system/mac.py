"""What a Mac says about itself."""

import ctypes
import os
import socket

from khipumaq.system.files import read_side_file, replace_private
from khipumaq.system.paths import Dirs
from khipumaq.system.processes import run_tool

_WAIT_SECONDS = 5


def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def hardware_id() -> str:
    """Return the hardware's UUID, or "" if the system does not tell it."""
    found, wait = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(_WAIT_SECONDS, 0)
    return "" if _library().gethostuuid(found, wait) else found.raw.hex()


def boot_id() -> str:
    found = ctypes.create_string_buffer(64)
    size = (ctypes.c_size_t * 1)(len(found))
    _library().sysctlbyname(b"kern.bootsessionuuid", found, size, None, ctypes.c_size_t(0))
    return found.value.decode()


def name(dirs: Dirs, machine_id: str) -> str:
    """Return the name that this Mac had when it was first asked.

    Its host name follows the network, and its local name gets a number when a neighbour has it too.
    """
    file = dirs.state / "host-name"
    owner, _, known = read_side_file(file, 1024).partition(" ")
    # A home that has moved to a new Mac brings the file along.
    if owner == machine_id and known:
        return known
    tools = Dirs(
        {"HOME": str(dirs.home), "PATH": f"{dirs.environ.get('PATH', os.defpath)}:/usr/sbin"}
    )
    local = run_tool(tools, "scutil", "--get", "LocalHostName").stdout.strip()
    found = local or socket.gethostname().partition(".")[0]
    replace_private(file, f"{machine_id} {found}".encode(errors="replace"))
    return found
