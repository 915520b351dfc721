"""Gives back the memory that a long-lived process no longer uses."""

import ctypes
import gc
import time
from contextlib import suppress

# Of CPU time. Less work than this leaves little behind, and a release takes a few milliseconds.
_LEAST_WORK_SECONDS = 0.03
_released_at = 0.0


def release() -> None:
    """Collect what is left in cycles, and have the C library return its free pages.

    Call it after each answer. It does nothing if little work was done since it last did.
    """
    global _released_at
    if time.process_time() - _released_at < _LEAST_WORK_SECONDS:
        return
    gc.collect()
    # Only the GNU C library has this, and it otherwise keeps the most that each thread has used.
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)
    _released_at = time.process_time()
