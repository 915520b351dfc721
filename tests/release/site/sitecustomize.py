"""Makes a command believe that it runs on the machine that `TEST_HOST` names.

Python imports this at its start. Without the system's machine id, khipumaq takes the one in its
state folder, so a home keeps its identity wherever it is unpacked.
"""

import os
import socket
import sys


def _hide_machine_id(event, args):
    if event == "open" and str(args[0]) in ("/etc/machine-id", "/var/lib/dbus/machine-id"):
        raise FileNotFoundError(args[0])


socket.gethostname = lambda: os.environ["TEST_HOST"]
sys.addaudithook(_hide_machine_id)
