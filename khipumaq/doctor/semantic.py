"""Whether semantic search, if it is turned on, has its model and its vectors."""

from collections.abc import Iterator

from khipumaq.config import Settings
from khipumaq.doctor.check import Check, ok, warning
from khipumaq.errors import KhipumaqError
from khipumaq.private import is_locked
from khipumaq.semantic import lock_file, model_name
from khipumaq.text import counted

_EMBED = "khipumaq embed"


def checks(settings: Settings) -> Iterator[Check]:
    if not settings.semantic:
        return
    from khipumaq.semantic import embedding, model

    # Whoever makes the vectors also fetches the model.
    if is_locked(lock_file(settings)):
        yield ok("semantic", f"Vectors are being made with {model_name(settings)}.")
        return
    try:
        model.load(settings)
        waiting = embedding.waiting(settings)
    except (KhipumaqError, OSError) as error:
        yield warning("semantic", f"Only words are compared. {error}", _EMBED)
        return
    if lacking := [counted(count, noun) for noun, count in waiting.items() if count]:
        yield warning("semantic", f"No vector yet for {' and '.join(lacking)}.", _EMBED)
    else:
        yield ok("semantic", f"{model_name(settings)}, with a vector for every episode here.")
