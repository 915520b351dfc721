"""Remembers, between commands, that the fleet store did not answer."""

import os
from contextlib import suppress

from khipumaq.config import Places
from khipumaq.errors import SilentError
from khipumaq.private import open_private


class SilenceMark:
    """It only saves time, so a state folder that cannot be written is no failure."""

    def __init__(self, places: Places) -> None:
        self._path = places.silence_mark

    def is_set(self) -> bool:
        return os.path.exists(self._path)

    def note(self, failure: Exception) -> None:
        if isinstance(failure, SilentError):
            with suppress(OSError):
                os.close(open_private(self._path))

    def clear(self) -> None:
        with suppress(OSError):
            self._path.unlink()
