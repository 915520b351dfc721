"""The stored failures that say in other words what an error says. It needs the embedding model."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from statistics import mean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from khipumaq.config import Settings
from khipumaq.insight.fixes import Failure
from khipumaq.insight.signature import Signature, error_lines, normalised
from khipumaq.model import Card
from khipumaq.notices import Notice
from khipumaq.semantic import failure_kind_of, meaning, model, model_name
from khipumaq.semantic.vectors import failure_cosines
from khipumaq.store.cards import FAILURE, unpacked
from khipumaq.store.protocol import Filter, Readable
from khipumaq.text import regex

# Chosen with tests/benchmarks/seen_errors.py, for the default model.
LEAST_COSINE = 0.7

# What a message is about. A name with no mark of its own is known by the words around it.
_SUBJECT = regex(
    r"(?<!\w)['\"`‘]([^\s'\"`’]+)['\"`’]"
    r"|(?<!\S)(\S+)(?:: (?:command )?not found(?!:)|: no such file| is not (?:defined|a function))"
    r"|(?:undefined:|found:|no such file or directory:|module named) (\S+)",
    re.IGNORECASE,
)
_IDENTIFIER = regex(r"\b[^\W_]+(?:[._]+[^\W_]+)+|\b[a-z]+[A-Z]\w*")
_CLASS = regex(r"\w*(?:error|exception)")


class Reworded(NamedTuple):
    card: Card
    failure: Failure
    # The mean cosine of the lines that match.
    closeness: float


def reworded(
    store: Readable, settings: Settings, text: str, asked: Signature, where: Filter
) -> tuple[list[Reworded], list[Notice]]:
    """Find failures by meaning: those with a fix first, then the closest.

    A notice says what was not compared.
    """
    try:
        loaded = model.load(settings)
    except model.ModelError as error:
        return [], [meaning.without_model(error)]
    kind = failure_kind_of(model_name(settings))
    stored = store.card_versions(FAILURE, where)
    ids = sorted(stored.keys() & store.card_versions(kind, where).keys())
    vectors = np.array([loaded.embed(line) for line in asked.lines])
    near = {
        card_id: cosines
        for card_id, cosines in failure_cosines(store, kind, ids, vectors)
        if (cosines >= LEAST_COSINE).any()
    }
    said = list(_names("\n".join(error_lines(text))))
    named = {line: [name for name in said if _has(line, name)] for line in asked.lines}
    found = [
        Reworded(card, failure, closeness)
        for card, failure in unpacked(store.cards(FAILURE, list(near)), Failure)
        if (closeness := _closeness(asked, named, failure, near[card.id]))
    ]
    found.sort(key=lambda each: (bool(each.failure.fix), each.closeness), reverse=True)
    return found, meaning.coverage(len(ids), len(stored), "failures")


def _closeness(
    asked: Signature, named: dict[str, list[str]], failure: Failure, cosines: NDArray[np.float32]
) -> float:
    """Score a failure by meaning.

    It is 0 unless more than half of the lines of either are in the other.
    """
    # Assertions read alike whatever they test.
    if asked.is_of_other_tests(failure.signature):
        return 0
    # To the model one missing module is much like another, so names are compared as words.
    alike = [
        (line, other, cosine)
        for line, row in zip(asked.lines, cosines.tolist(), strict=True)
        for other, cosine in zip(failure.lines, row, strict=False)
        if cosine >= LEAST_COSINE and all(_has(other, name) for name in named[line])
    ]
    names = list(_names(failure.error)) if alike else []
    pairs = [
        (line, other, cosine)
        for line, other, cosine in alike
        if _has_subject(line, other, names) and not _fill_one_template(line, other)
    ]
    if not pairs:
        return 0
    ours, theirs, values = zip(*pairs, strict=True)
    share = max(len(set(ours)) / len(asked.lines), len(set(theirs)) / len(failure.lines))
    return mean(values) if share > 0.5 else 0


def _has_subject(asked: str, stored: str, names: list[str]) -> bool:
    """Whether the description names the stored line's subject.

    It leaves out details, so the first name is enough.
    """
    return next((_has(asked, name) for name in names if _has(stored, name)), True)


def _names(text: str) -> Iterator[str]:
    """Yield the names in the text, spelled as in a signature."""
    subjects = ("".join(groups) for groups in _SUBJECT.findall(text))
    for name in dict.fromkeys((*subjects, *_IDENTIFIER.findall(text))):
        # Of a path, a signature keeps at most the last part.
        if words := normalised(name.lower()) or normalised(name.lower().rsplit("/", 1)[-1]):
            yield " ".join(words)


def _has(line: str, phrase: str) -> bool:
    return f" {phrase} " in f" {line} "


def _fill_one_template(line: str, other: str) -> bool:
    """Whether two lines differ only in what fills one template, which makes them different
    errors.
    """
    parts = [_parts(line), _parts(other)]
    one, two = (" ".join(each).split() for each in parts)
    if not (set(one) - set(two) and set(two) - set(one)):
        return False
    return bool(set(parts[0]) & set(parts[1])) or SequenceMatcher(None, one, two).ratio() > 0.5


def _parts(line: str) -> list[str]:
    """Split the line, and drop an exception's class, which says little about which error it is."""
    return [part for part in line.split(" : ") if not _CLASS.fullmatch(part)]
