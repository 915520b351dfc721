"""Gives back the memory that a long-lived process no longer uses."""

import ctypes
import gc
import mmap
import time
from contextlib import suppress
from pathlib import Path

# Taking the pages again costs about 20 ms, so a smaller process keeps them.
_LARGE_BYTES = 120 * 10**6
# Of CPU time. Less work than this leaves little behind, and a release takes a few milliseconds.
_LEAST_WORK_SECONDS = 0.03
_released_at = 0.0


def release() -> None:
    """Collect what is left in cycles, and return the free pages.

    Call it after each answer. It does nothing if little work was done since it last did.
    """
    global _released_at
    if time.process_time() - _released_at >= _LEAST_WORK_SECONDS:
        gc.collect()
        return_free_pages()
        _released_at = time.process_time()


def return_free_pages() -> None:
    """Have the GNU C library return them. It otherwise keeps the most that each thread has used."""
    with suppress(AttributeError, OSError):
        if _resident_bytes() >= _LARGE_BYTES:
            ctypes.CDLL(None).malloc_trim(0)


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
