"""How long to wait for the fleet store, and remembering that it did not answer."""

import math
import os
import time
from contextlib import suppress
from typing import NamedTuple

from khipumaq.errors import SilentError
from khipumaq.system.files import open_private
from khipumaq.system.paths import Dirs

# A server that is back but far away fails every short try, so it must get its full time again.
_OPEN_SECONDS = 300


class Timeouts(NamedTuple):
    """How long to wait for the fleet store, in seconds."""

    # For any sign of life.
    silence: float
    # For one answer from a server that shows signs of life, besides the time to send the request.
    answer: float
    # For all answers together.
    total: float = math.inf


# For checks and rebuilds, some of whose queries read a whole collection.
LONG_WORK = Timeouts(silence=5, answer=600)
# Building an index over a full collection takes long.
ADMINISTRATION = Timeouts(silence=10, answer=3600)


class CircuitBreaker:
    """Remembers between commands that the fleet store was silent, so that few wait for it.

    It only saves time, so a state folder that cannot be written is no failure.
    """

    def __init__(self, dirs: Dirs) -> None:
        self._path = dirs.fleet_down_file

    def is_open(self) -> bool:
        with suppress(OSError):
            return abs(time.time() - self._path.stat().st_mtime) < _OPEN_SECONDS
        return False

    def record(self, failure: Exception) -> None:
        if isinstance(failure, SilentError) and not self.is_open():
            with suppress(OSError):
                os.close(open_private(self._path))
                os.utime(self._path)

    def reset(self) -> None:
        with suppress(OSError):
            self._path.unlink()
