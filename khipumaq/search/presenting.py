"""Turns ranked passages into hits. Nothing is shown before it is masked."""

import math
from collections.abc import Sequence
from typing import Protocol, TypeVar

from msgspec import structs

from khipumaq.marks import MARK_START
from khipumaq.model import Episode, Step
from khipumaq.search import cutting
from khipumaq.search.followed import Changes, followed, speaker
from khipumaq.search.hits import Followed, Hit, Passage
from khipumaq.search.passages import Found, Ranked, Ranker, sources_of
from khipumaq.search.projects import Project, Projects
from khipumaq.search.wanted import Wanted
from khipumaq.store.protocol import LENS_WEIGHTS, Readable
from khipumaq.store.terms import Analyzer, lens_of, texts_of
from khipumaq.text import one_line, without_escapes

SNIPPET_LENGTH = 200
_RUN_UP = 50
_ABOUT_LENGTH = 80
# So many points less give a score of 1/e.
_SCALE = 8.0
_NO_STEP = Step("")
_Item = TypeVar("_Item")
# So many of the best hits are checked for later changes.
_CHECKED = 3


class Searchable(Readable, Protocol):
    def unmasked(self, keys: Sequence[str]) -> dict[str, Episode]: ...
    def masked(self, episode: Episode) -> Episode: ...


class Withholder(Protocol):
    """Tells what is on a subject that another agent has claimed."""

    def has_claims_in(self, project: Project) -> bool: ...
    def hides(self, project: Project, text: str) -> bool: ...
    def hides_episode(self, episode: Episode, shown: str = "") -> bool: ...


class Presenter:
    def __init__(
        self, store: Searchable, ranker: Ranker, projects: Projects, claims: Withholder | None
    ) -> None:
        self._store, self._ranker, self._projects = store, ranker, projects
        self._claims = claims
        self._analyzer = Analyzer()

    def hits(
        self, ranked: Sequence[Found], best: float, needs_word: bool, others: Sequence[Episode]
    ) -> dict[str, Hit]:
        """Return the hits that may be shown. Later changes to them are sought among `others`."""
        masked = filter(None, (self._as_shown(found, needs_word) for found in ranked))
        shown = self._unclaimed(
            [(f, f.episode, "\n".join(p.text for p in f.passages)) for f in masked]
        )
        as_stored = {found.episode.key: found.episode for found in ranked}
        sequels = self._store.sequels([as_stored[found.episode.key] for found in shown])
        changes, hits = Changes(others, self._ranker.wanted), dict[str, Hit]()
        later: list[tuple[tuple[Hit, Followed], Episode, str]] = []
        for place, (found, sequel) in enumerate(zip(shown, sequels, strict=True)):
            title = sequel.session.title if sequel.session else ""
            if self._claims and self._claims.hides(Project.of(found.episode.origin), title):
                title = ""
            hit = episode_hit(found, title, best, self._ranker.wanted, self._projects)
            then = list(followed(found, sequel, self._analyzer))
            if place < _CHECKED and (change := self._masked(changes.after(found))):
                then += [change] * all(episode.key != change[0].key for episode, _ in then)
            later += (((hit, said), episode, said.text) for episode, said in then)
            hits[hit.key] = hit
        for hit, said in self._unclaimed(later):
            hit.then.append(said)
        return hits

    def _unclaimed(self, items: Sequence[tuple[_Item, Episode, str]]) -> list[_Item]:
        """Keep the items whose episode and text are not claimed. Episodes are judged whole."""
        if not (claims := self._claims):
            return [item for item, _, _ in items]
        doubtful = {e.key for _, e, _ in items if claims.has_claims_in(Project.of(e.origin))}
        whole = self._store.get(sorted(doubtful))
        return [
            item
            for item, episode, text in items
            if episode.key not in doubtful
            or not claims.hides_episode(whole.get(episode.key, episode), text)
        ]

    def _masked(self, change: tuple[Episode, Followed] | None) -> tuple[Episode, Followed] | None:
        """Return the change, unless something of its sentence is masked."""
        if not change:
            return None
        shown, said = self._store.masked(structs.replace(change[0], steps=())), change[1]
        return (shown, said) if said.text in f"{shown.user_message}\n{shown.response}" else None

    def _as_shown(self, found: Found, needs_word: bool) -> Found | None:
        """Mask what was found, and see to it that a passage has a word of the query if any can.

        Returns None if only masked text matches. To list that would confirm a guess at the text.
        """
        episode, passages = found.episode, found.passages
        used = {passage.source.text.step for passage in passages}
        steps = (step if n in used else _NO_STEP for n, step in enumerate(episode.steps, 1))
        is_reasoned = any(passage.source.kind == "reasoning" for passage in passages)
        quoted = structs.replace(
            episode, steps=tuple(steps), reasoning=episode.reasoning if is_reasoned else ""
        )
        shown = self._store.masked(quoted)
        is_unchanged = shown.said == quoted.said
        if is_unchanged and (not needs_word or any(passage.words for passage in passages)):
            return found._replace(episode=shown)
        shown, first = self._store.masked(episode), passages[0]
        again = list(self._ranker.ranked(sources_of(shown, first.source.points, found.ends_turn)))
        worded = [passage for passage in again if passage.words]
        if needs_word and not worded and any(MARK_START in each.text for each in texts_of(shown)):
            return None
        kept = [first, *worded[:1]] if is_unchanged else worded[:1] or again[:1]
        return Found(shown, found.ends_turn, [each._replace(score=first.score) for each in kept])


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
        colleague=projects.colleague(origin),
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
