"""The store's sentence for a session that starts. It is written ahead, so a hook only reads it."""

import os

from khipumaq.spool import state_folder

_HOUR = 3600
_STALE_SECONDS = 48 * _HOUR
_STALE = "Nothing has been read since, so ingestion looks stale: `khipumaq doctor` says why."
_UNTIL_WRITTEN = (
    "khipumaq keeps past coding sessions word for word; search it before asking the user what"
    " happened or was decided, and before proposing a design or a fix."
)


def greeting_file() -> str:
    return os.path.join(state_folder(), "sentence")


def read_greeting(now: float) -> str:
    """The sentence tells ages as they were when it was written, so an old one is dated."""
    try:
        with open(greeting_file(), encoding="utf-8", errors="replace") as saved:
            sentence, age = saved.read(2000).strip(), now - os.fstat(saved.fileno()).st_mtime
    except OSError:
        return _UNTIL_WRITTEN
    if not sentence:
        return _UNTIL_WRITTEN
    if age < 60:
        return sentence
    dated = f"As of {_in_words(age)} ago, {sentence}"
    return dated if age < _STALE_SECONDS else f"{dated} {_STALE}"


def _in_words(seconds: float) -> str:
    """As `times.age` puts it, which takes too long to import."""
    size, unit = (60, "minute") if seconds < _HOUR else (_HOUR, "hour")
    if seconds >= _STALE_SECONDS:
        size, unit = 24 * _HOUR, "day"
    number = int(seconds // size)
    return f"{number} {unit}{'' if number == 1 else 's'}"
