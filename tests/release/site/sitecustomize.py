"""Makes a command believe that it runs on the machine that `TEST_HOST` names.

Python imports this at its start. The system's machine id reads as empty, as in many containers.
So khipumaq takes the one in its state folder, and a home keeps its identity wherever it is.
"""

import builtins
import io
import os
import socket


def _without_machine_id(real_open):
    def opened(file, *args, **options):
        is_id = str(file) in ("/etc/machine-id", "/var/lib/dbus/machine-id")
        return real_open(os.devnull if is_id else file, *args, **options)

    return opened


socket.gethostname = lambda: os.environ["TEST_HOST"]
builtins.open = io.open = _without_machine_id(io.open)
