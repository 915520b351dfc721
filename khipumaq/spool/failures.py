"""What went wrong where nobody was watching, kept for `doctor`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from khipumaq.errors import KhipumaqError
from khipumaq.spool import open_in_state, state_folder

_LOG = "failures.log"
_ROTATE_AT_BYTES = 64 * 2**10
_CLOCK_SLACK_SECONDS = 3600


def log_file() -> str:
    return os.path.join(state_folder(), _LOG)


@contextmanager
def recorded(doer: str) -> Iterator[None]:
    """A failure inside is written down and goes no further."""
    try:
        yield
    except Exception as error:
        record(doer, _explain(error))


def record(doer: str, reason: str) -> None:
    line = f"{_stamp(time.time())} {doer} failed: {' '.join(reason.split())[:1000]}\n"
    with suppress(OSError):
        if os.path.getsize(log_file()) >= _ROTATE_AT_BYTES:
            os.replace(log_file(), f"{log_file()}.1")
    with suppress(OSError), open(open_in_state(_LOG, os.O_WRONLY | os.O_APPEND), "wb") as log:
        log.write(line.encode(errors="replace"))


def since(stamp: str) -> list[str]:
    """The failures after this time, oldest first."""
    lines: list[str] = []
    # What a clock that ran ahead has dated would come after every sweep.
    latest = _stamp(time.time() + _CLOCK_SLACK_SECONDS)
    for path in (f"{log_file()}.1", log_file()):
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as log:
            lines += (line.strip() for line in log if stamp < line.partition(" ")[0] <= latest)
    return lines


def _stamp(now: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"


def _explain(error: Exception) -> str:
    if isinstance(error, KhipumaqError | OSError | ImportError):
        return str(error)
    import traceback

    # A bug's message could quote a transcript before it was redacted.
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}."
