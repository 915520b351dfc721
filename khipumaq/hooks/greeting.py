"""The store's sentence for a session that starts. It is written ahead, so a hook only reads it."""

import os

from khipumaq.hooks import state_folder
from khipumaq.text import counted

_HOUR = 3600
_STALE_SECONDS = 48 * _HOUR
_UNTIL_WRITTEN = (
    "khipumaq keeps past coding sessions word for word; search it before asking the user what"
    " happened or was decided, and before proposing a design or a fix."
)


def file() -> str:
    return os.path.join(state_folder(), "sentence")


def read(now: float) -> str:
    """The sentence tells ages as they were when it was written, so an old one is dated."""
    try:
        with open(file(), encoding="utf-8", errors="replace") as saved:
            sentence, age = saved.read(2000).strip(), now - os.fstat(saved.fileno()).st_mtime
    except OSError:
        return _UNTIL_WRITTEN
    if not sentence:
        return _UNTIL_WRITTEN
    if age < 60:
        return sentence
    if age < _HOUR:
        return f"As of {counted(int(age // 60), 'minute')} ago, {sentence}"
    if age < _STALE_SECONDS:
        return f"As of {counted(int(age // _HOUR), 'hour')} ago, {sentence}"
    return (
        f"As of {counted(int(age // (24 * _HOUR)), 'day')} ago, {sentence} Nothing has been read"
        " since, so ingestion looks stale: `khipumaq doctor` says why."
    )
