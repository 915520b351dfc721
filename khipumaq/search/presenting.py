"""Turns ranked passages into hits. Nothing is shown before it is masked."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import structs

from khipumaq.marks import MARK_START
from khipumaq.model import Episode, Step
from khipumaq.search import cutting
from khipumaq.search.hits import Hit, Passage
from khipumaq.search.passages import Ranked, Ranker, sources_of
from khipumaq.search.projects import Projects
from khipumaq.search.wanted import Wanted
from khipumaq.store.protocol import LENS_WEIGHTS, Readable
from khipumaq.store.terms import lens_of, texts_of
from khipumaq.text import one_line, without_escapes

SNIPPET_LENGTH = 200
_RUN_UP = 50
_ABOUT_LENGTH = 80
# So many points less give a score of 1/e.
_SCALE = 8.0
_NO_STEP = Step("")


class Searchable(Readable, Protocol):
    def unmasked(self, keys: Sequence[str]) -> dict[str, Episode]: ...
    def masked(self, episode: Episode) -> Episode: ...


class Found(NamedTuple):
    """An episode with its passages, the best first."""

    episode: Episode
    ends_turn: bool
    passages: list[Ranked]


def as_shown(store: Searchable, found: Found, ranker: Ranker, needs_word: bool) -> Found | None:
    """Mask what was found, and see to it that a passage has a word of the query if any can.

    Returns None if only masked text matches. To list that would confirm a guess at the text.
    """
    episode, passages = found.episode, found.passages
    used = {passage.source.text.step for passage in passages}
    steps = (step if n in used else _NO_STEP for n, step in enumerate(episode.steps, 1))
    is_reasoned = any(passage.source.kind == "reasoning" for passage in passages)
    reasoning = episode.reasoning if is_reasoned else ""
    quoted = structs.replace(episode, steps=tuple(steps), reasoning=reasoning)
    shown = store.masked(quoted)
    is_unchanged = shown.said == quoted.said
    if is_unchanged and (not needs_word or any(passage.words for passage in passages)):
        return found._replace(episode=shown)
    shown = store.masked(episode)
    again = list(ranker.ranked(sources_of(shown, passages[0].source.points, found.ends_turn)))
    worded = [passage for passage in again if passage.words]
    if needs_word and not worded and any(MARK_START in each.text for each in texts_of(shown)):
        return None
    kept = passages[:1] + worded[:1] if is_unchanged else worded[:1] or again[:1]
    lowered = [each._replace(score=min(each.score, passages[0].score)) for each in kept]
    return Found(
        shown, found.ends_turn, [lowered[0]._replace(score=passages[0].score), *lowered[1:]]
    )


def relative(score: float, best: float) -> float:
    return round(math.exp((score - best) / _SCALE), 3)


def episode_hit(found: Found, title: str, best: float, wanted: Wanted, projects: Projects) -> Hit:
    episode, origin = found.episode, found.episode.origin
    passages = [passage_of(each, best, episode) for each in found.passages]
    matching = fullest(found.passages, wanted)
    return Hit(
        kind="episode",
        key=episode.key,
        title=title or None,
        session_id=episode.session_id,
        project=projects.label(origin),
        host=origin.host,
        client=origin.client,
        ts=episode.ts,
        score=passages[0].score,
        lenses=lens_shares(found.passages, passages[0].score, wanted),
        found_in=matching.source.text.name,
        snippet=snippet(matching, wanted),
        passages=passages,
        then=[],
    )


def passage_of(ranked: Ranked, best: float, episode: Episode | None = None) -> Passage:
    source, step = ranked.source, ranked.source.text.step
    about = source.context if step else ranked.span.under
    if episode and (cwd := episode.origin.cwd):
        about = about.removeprefix(f"cd {cwd} && ").replace(f"{cwd}/", "")
    return Passage(
        key=f"{source.key}#{step}" if step else source.key,
        said_by=speaker(episode, source.text.name) if episode and not step else None,
        found_in=source.text.name,
        about=one_line(about, _ABOUT_LENGTH) or None,
        text=cutting.tidied(without_escapes(ranked.text)),
        start=ranked.span.start,
        end=ranked.span.end,
        concludes=source.kind in ("conclusion", "report"),
        repeats=ranked.is_repeat,
        score=relative(ranked.score, best),
    )


def speaker(episode: Episode, name: str) -> str:
    if name == "prompt":
        return "person"
    return "subagent" if episode.subagent and name != "brief" else "assistant"


def fullest(passages: Sequence[Ranked], wanted: Wanted) -> Ranked:
    """Return the passage that has the most of the query."""
    return max(passages, key=lambda each: wanted.shares(wanted.held(each.text))[0])


def lens_shares(passages: Sequence[Ranked], score: float, wanted: Wanted) -> dict[str, float]:
    """Divide a score by where the query's words are."""
    totals = dict.fromkeys(LENS_WEIGHTS, 0.0)
    for passage in passages:
        totals[lens_of(passage.source.text.column)] += wanted.shares(passage.words)[0]
    if not any(totals.values()):
        totals["content"] = 1.0
    whole = sum(totals.values())
    return {lens: round(score * total / whole, 3) or 0 for lens, total in totals.items()}


def snippet(passage: Ranked, wanted: Wanted) -> str:
    """Return one line from around the passage's first match."""
    whole, span = passage.source.text.text, passage.span
    at = span.start + wanted.first_place(passage.text)
    start = max(0, min(at - _RUN_UP, len(whole) - SNIPPET_LENGTH))
    start = whole.find(" ", start - 1, at) + 1 or start if start else 0
    line = one_line(without_escapes(whole[start : start + 4 * SNIPPET_LENGTH]), SNIPPET_LENGTH)
    return f"…{line}" if start else line
