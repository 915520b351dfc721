"""The one sentence that tells a model about the store, unasked."""

import re

from khipumaq.config import DEFAULT_PERSON
from khipumaq.errors import KhipumaqError
from khipumaq.search import Memory
from khipumaq.search.overview import freshness
from khipumaq.text import counted

# Codex shows no more than this in its first request.
STANDS_ALONE = 250
_NAME = re.compile(r"\w[\w .,@+'’-]{0,39}")


def sentence(memory: Memory, person: str) -> str:
    """Our own words, numbers and a validated name; nothing that the store's text could shape."""
    try:
        held = memory.describe()
    except (KhipumaqError, OSError):
        return (
            "khipumaq's store of past coding sessions cannot be read, so its tools will fail:"
            " have the user run `khipumaq describe`, which says what is wrong and how to mend it."
        )
    name = person if _NAME.fullmatch(person) else DEFAULT_PERSON
    if not held["episodes"]:
        return (
            f"khipumaq's store of past coding sessions is empty: have {name} run `khipumaq sweep`,"
            f" then search it before asking {name} what happened or was decided."
        )
    phrase, stale = freshness(held["newest"], held["last_sweep"], memory.clock())
    core = (
        f"khipumaq holds {counted(held['episodes'], 'episode')} from"
        f" {counted(held['sessions'], 'past coding session')}, word for word ({phrase}"
        f"{', so ingestion looks stale' if stale else ''}); search it before asking {name} what"
        " happened or was decided"
    )
    further = ", and before proposing a design or a fix."
    return core + (further if len(core + further) <= STANDS_ALONE else ".")
