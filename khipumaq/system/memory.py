"""Gives back the memory that a long-lived process no longer uses."""

import ctypes
import gc
from contextlib import suppress


def release() -> None:
    """Collect what is left in cycles, and have the C library return its free pages."""
    gc.collect()
    # Only the GNU C library has this, and it otherwise keeps the most that each thread has used.
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)
