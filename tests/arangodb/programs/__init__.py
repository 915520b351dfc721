"""Stand-ins for the programs in ArangoDB's container image."""

import shlex
import sys
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[3]


def install(folder, names=("arangodump", "arangorestore")):
    """Writes an executable for each program into `folder`, which is meant for PATH."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        command = shlex.join([sys.executable, "-P", "-m", "tests.arangodb", name])
        script = f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(_CHECKOUT))} exec {command} "$@"\n'
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return folder
