"""Which machine this is."""

import re
import socket
from pathlib import Path
from typing import NamedTuple

from khipumaq.config import Places
from khipumaq.private import random_once
from khipumaq.sources.source import read_side_file
from khipumaq.text import encodable

_ID_FILES = (Path("/etc/machine-id"), Path("/var/lib/dbus/machine-id"))


class Machine(NamedTuple):
    host: str
    machine_id: str


def this_machine(places: Places, host: str | None = None, machine_id: str | None = None) -> Machine:
    return Machine(encodable(host or socket.gethostname()), encodable(machine_id or _id(places)))


def _id(places: Places) -> str:
    for file in _ID_FILES:
        if re.fullmatch(r"[0-9a-f]{32}", known := read_side_file(file, 64).strip()):
            return known
    # Containers often have none.
    return random_once(places.state / "machine-id", 16).hex()
