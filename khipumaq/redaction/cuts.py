"""Drops the partial words where a stored text was cut. A later rule cannot find half a secret."""

from msgspec import structs

from khipumaq.config import Settings
from khipumaq.model import Episode
from khipumaq.redaction import printed
from khipumaq.redaction.known import KnownValues
from khipumaq.text import CUT

# Secrets are written in these, and scripts without spaces between their words are not.
_WORD = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_LONGEST = 200
# So little gives no secret away, and is most often a whole word or number.
_HARMLESS = 4


def has_own_rules(settings: Settings) -> bool:
    """Whether this machine has a pattern or a known value, which may be newer than a cut."""
    kinds = set(KnownValues(settings.dirs, with_learned=settings.redact).kinds.values())
    return bool((settings.redact and settings.patterns) or kinds - {printed.ALONE, printed.MIXED})


def without_cut_words(title: str) -> str:
    return f"{_before(title[:-1])}…" if title.endswith("…") else title


def without_cut_words_in(episode: Episode) -> Episode:
    """Return the episode without the partial words at each of its cuts."""
    steps = tuple(
        structs.replace(
            step,
            input=_without_cut_words(step.input),
            output=_without_cut_words(step.output),
            command=_without_cut_words(step.command),
            edit=_without_cut_words(step.edit),
            paths=tuple(map(_without_cut_words, step.paths)),
            folder=_without_cut_words(step.folder),
        )
        for step in episode.steps
    )
    prompt, reasoning = (
        _without_cut_words(episode.user_message),
        _without_cut_words(episode.reasoning),
    )
    return structs.replace(episode, user_message=prompt, reasoning=reasoning, steps=steps)


def _without_cut_words(text: str) -> str:
    pieces = text.split(CUT)
    pieces[:-1] = map(_before, pieces[:-1])
    pieces[1:] = (_before(piece[::-1])[::-1] for piece in pieces[1:])
    return CUT.join(pieces)


def _before(text: str) -> str:
    rest = text[:-_LONGEST] + text[-_LONGEST:].rstrip(_WORD)
    return rest if len(text) - len(rest) > _HARMLESS else text
