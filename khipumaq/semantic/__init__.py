"""Search by meaning. Its modules need the `semantic` extra, and this one does not."""

from pathlib import Path

from khipumaq.config import Settings
from khipumaq.results import Result
from khipumaq.store.cards import FAILURE_VECTORS, VECTORS

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


class VectorsMade(Result):
    model: str
    vectors: int


def model_name(settings: Settings) -> str:
    return settings.semantic_model or DEFAULT_MODEL


def kind_of(model: str) -> str:
    """Return the kind of card for a model's vectors. Vectors of two models do not compare."""
    return f"{VECTORS} {model}"


def failure_kind_of(model: str) -> str:
    return f"{FAILURE_VECTORS} {model}"


def lock_file(settings: Settings) -> Path:
    """Return the file that a process locks while it makes vectors."""
    return settings.dirs.store.with_name("embed.lock")
