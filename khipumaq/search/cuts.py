"""Drops the pieces of words where a text was shortened, since no rule can tell a secret by them."""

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
    kinds = set(KnownValues(settings.places, with_learned=settings.redact).kinds.values())
    return bool((settings.redact and settings.patterns) or kinds - {printed.ALONE, printed.MIXED})


def without_cut_words(title: str) -> str:
    return f"{_before(title[:-1])}…" if title.endswith("…") else title


def mended_episode(episode: Episode) -> Episode:
    """Return the episode without the partial words at each of its cuts."""
    steps = tuple(
        structs.replace(
            step,
            input=_mended(step.input),
            output=_mended(step.output),
            command=_mended(step.command),
            edit=_mended(step.edit),
            paths=tuple(map(_mended, step.paths)),
        )
        for step in episode.steps
    )
    prompt, reasoning = _mended(episode.user_message), _mended(episode.reasoning)
    return structs.replace(episode, user_message=prompt, reasoning=reasoning, steps=steps)


def _mended(text: str) -> str:
    pieces = text.split(CUT)
    pieces[:-1] = map(_before, pieces[:-1])
    pieces[1:] = (_before(piece[::-1])[::-1] for piece in pieces[1:])
    return CUT.join(pieces)


def _before(text: str) -> str:
    rest = text[:-_LONGEST] + text[-_LONGEST:].rstrip(_WORD)
    return rest if len(text) - len(rest) > _HARMLESS else text
