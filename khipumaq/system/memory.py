"""Gives back the memory that a long-lived process no longer uses."""

import ctypes
import gc
import mmap
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# Taking the pages again costs about 20 ms, so a smaller process keeps them.
_LARGE_BYTES = 120 * 10**6


def return_free_pages() -> None:
    """The GNU C library otherwise keeps the most that each thread has used. Others lack this."""
    with suppress(AttributeError, OSError):
        if _resident_bytes() >= _LARGE_BYTES:
            ctypes.CDLL(None).malloc_trim(0)


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


# In seconds of CPU time.
_LEAST_WORK: dict[Callable[[], object], float] = {gc.collect: 0.03, return_free_pages: 0.5}
_done_at = dict.fromkeys(_LEAST_WORK, 0.0)


def release() -> None:
    """Collect what is left in cycles, and have the C library return its free pages.

    Call it after each answer. Either step waits until there has been enough work to pay for it.
    """
    for step, least in _LEAST_WORK.items():
        if time.process_time() - _done_at[step] >= least:
            step()
            _done_at[step] = time.process_time()
