"""Which machine this is."""

import errno
import hashlib
import os
import pwd
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from khipumaq import system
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
    return Machine(encodable(host or _host(dirs)), encodable(machine_id or _id(dirs)))


def this_run(dirs: Dirs, login: str) -> Machine:
    """Return an ephemeral machine, which goes by its login's name.

    Two containers may have the same system id, home or host name, but hardly all of them.
    """
    seed = random_once(_run_file(dirs), 16) + os.fsencode(socket.gethostname())
    return Machine(login, hashlib.sha256(seed).hexdigest()[:32])


def has_sent_as_itself(dirs: Dirs) -> bool:
    """Whether a fleet knows this store as a lasting machine's, as it does all from 0.2."""
    return dirs.push_lock.exists() and not _run_file(dirs).exists()


def _run_file(dirs: Dirs) -> Path:
    return dirs.store.with_name("run-id")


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


def account_home() -> Path:
    """Return the home folder that the system has for this account, whatever HOME says."""
    with suppress(KeyError):
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    return Path("/")


def boot_id() -> str:
    """Return a text that changes each time the machine starts."""
    if system.IS_MAC:
        from khipumaq.system import mac

        return mac.boot_id()
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def network_advice(error: OSError) -> str:
    """Return a sentence to add, if the system itself may have refused a connection."""
    if system.IS_MAC and error.errno == errno.EHOSTUNREACH:
        return " On this Mac, allow Python under Privacy & Security, Local Network."
    return ""


def has_screen() -> bool:
    return system.IS_MAC or any(map(os.environ.get, _SIGNS_OF_A_SCREEN))


def _host(dirs: Dirs) -> str:
    if system.IS_MAC:
        from khipumaq.system import mac

        with suppress(OSError):
            return mac.name(dirs, _id(dirs))
    return socket.gethostname()


def _id(dirs: Dirs) -> str:
    return _mac_id() or _system_id() or random_once(dirs.state / "machine-id", 16).hex()


def _system_id() -> str:
    """Return the system's own id. Containers often have none."""
    ids = (read_side_file(file, 64).strip() for file in _ID_FILES)
    return next((each for each in ids if re.fullmatch(r"[0-9a-f]{32}", each)), "")


def _mac_id() -> str:
    if not system.IS_MAC:
        return ""
    from khipumaq.system import mac

    return mac.hardware_id()
