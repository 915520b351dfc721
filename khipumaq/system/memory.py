"""Gives back the memory that a long-lived process no longer uses."""

import ctypes
import gc
import time
from collections.abc import Callable
from contextlib import suppress


def _return_free_pages() -> None:
    # Only the GNU C library has this. It otherwise keeps the most that each thread has used.
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)


# In seconds of CPU time. Collecting costs a few milliseconds, and taking the pages again about 20.
_LEAST_WORK: dict[Callable[[], object], float] = {gc.collect: 0.03, _return_free_pages: 0.5}
_done_at = dict.fromkeys(_LEAST_WORK, 0.0)


def release() -> None:
    """Collect what is left in cycles, and have the C library return its free pages.

    Call it after each answer. Either step waits until there has been enough work to pay for it.
    """
    for step, least in _LEAST_WORK.items():
        if time.process_time() - _done_at[step] >= least:
            step()
            _done_at[step] = time.process_time()
