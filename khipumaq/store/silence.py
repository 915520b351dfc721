"""Remembers, between commands, that the fleet store did not answer."""

import os
import time
from contextlib import suppress

from khipumaq.config import Places
from khipumaq.errors import SilentError
from khipumaq.private import open_private

# A server that is back but far away fails every glance, so it must get its full time again.
_LASTS_SECONDS = 300


class SilenceMark:
    """It only saves time, so a state folder that cannot be written is no failure."""

    def __init__(self, places: Places) -> None:
        self._path = places.silence_mark

    def is_set(self) -> bool:
        with suppress(OSError):
            return abs(time.time() - self._path.stat().st_mtime) < _LASTS_SECONDS
        return False

    def note(self, failure: Exception) -> None:
        if isinstance(failure, SilentError) and not self.is_set():
            with suppress(OSError):
                os.close(open_private(self._path))
                os.utime(self._path)

    def clear(self) -> None:
        with suppress(OSError):
            self._path.unlink()
