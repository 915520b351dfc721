"""Keeps an answer under the size at which clients cut it off, with a way to ask for the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

from msgspec import UNSET, UnsetType, structs

from khipumaq.app.about import About
from khipumaq.insight.results import (
    Bridge,
    Cluster,
    FailureMatches,
    ProjectGap,
    SimilarSessions,
    Topology,
)
from khipumaq.notices import Notice, distinct
from khipumaq.results import Answer, QueryAnswer, Quoting, Result, encode
from khipumaq.search.hits import Hits
from khipumaq.search.outline import Outline, part_of
from khipumaq.search.overview import Description
from khipumaq.search.parts import chosen, part_with, position
from khipumaq.search.results import (
    EpisodeView,
    RecalledEntry,
    RecalledEpisode,
    Said,
    SessionList,
    StepView,
)
from khipumaq.text import ends

# Codex cuts a result at about 40 KB.
ANSWER_BYTES = 36_000
MAX_HITS = 50
MAX_NEIGHBOURS = 5
_MAX_LISTED = 50
_MAX_USAGE = 7
_MAX_SHAPES = 20
_CLUSTER_PROJECTS = 5
_NEIGHBOUR_BYTES = 10_000
_NEIGHBOUR_LENGTH = 1_500
# A character takes at most seven bytes, so a piece always fits in a part.
_PIECE_LENGTH = 1_000
_ENTRY_LENGTH = 4_500
_Page = TypeVar("_Page", Hits, SessionList, SimilarSessions)
_Sessions = TypeVar("_Sessions", SessionList, SimilarSessions)
_Answer = TypeVar("_Answer", bound=Answer)


class Shapes(Result):
    clusters: list[Cluster]
    bridges: list[Bridge]
    gaps: list[ProjectGap]


class DescriptionWithTopology(QueryAnswer):
    inline: ClassVar[str] = "description"

    description: Description
    topology: Shapes


class ShortEpisode(Result):
    """A neighbour of a long episode."""

    key: str
    ts: str
    user_message: str
    response: str
    shortened: bool = True


class StepPart(StepView):
    """A step, or the piece of it that one part holds."""

    number: int


class EpisodePart(Quoting):
    """A recalled episode that had to be shortened or divided."""

    inline: ClassVar[str] = "episode"

    episode: EpisodeView
    turn_end: str
    conclusion: Said | None
    next_prompts: list[Said]
    step: int | UnsetType
    before: Sequence[EpisodeView | ShortEpisode] | UnsetType
    after: Sequence[EpisodeView | ShortEpisode] | UnsetType
    part: int | UnsetType = UNSET
    parts: int | UnsetType = UNSET


def _size(value: object) -> int:
    # An answer is JSON inside a string of the protocol's JSON, so it is escaped twice.
    return len(encode(encode(value).decode()))


def fit_page(answer: _Page, items: list[Any], offset: int) -> _Page:
    """Drop the last of the answer's items until it fits. They come with the next page."""
    while _size(answer) > ANSWER_BYTES and len(items) > 1:
        items.pop()
        answer.next_offset = offset + len(items)
    return answer


def fit_sessions(ask: Callable[[int], _Sessions], limit: int, offset: int) -> _Sessions:
    """Ask for a page of sessions that fits."""
    answer = ask(min(limit, MAX_HITS))
    count = len(answer.sessions)
    fit_page(answer, answer.sessions, offset)
    if answer.withheld and len(answer.sessions) < count:
        # The withheld ones have places in the list too, so only the query can tell the next offset.
        return ask(len(answer.sessions))
    return answer


def fit_list(answer: _Answer, items: list[Any], name: str) -> _Answer:
    """Drop the last of the answer's items until it fits, where there are no further pages."""
    if _size(answer) > ANSWER_BYTES and len(items) > 1:
        _tell(answer, f"The last {name} did not fit; a shell's `khipumaq` lists all.")
    while _size(answer) > ANSWER_BYTES and len(items) > 1:
        items.pop()
    return answer


def fit_about(answer: About) -> About:
    """Drop the earliest sessions of the longest history until it fits."""
    if _size(answer) > ANSWER_BYTES and answer.histories:
        _tell(answer, "The earliest sessions did not fit; a shell's `khipumaq about` lists more.")
    while _size(answer) > ANSWER_BYTES and any(each.sessions for each in answer.histories):
        max((each.sessions for each in answer.histories), key=len).pop()
    return answer


def fit_matches(answer: FailureMatches) -> FailureMatches:
    for match in fit_list(answer, answer.matches, "matches").matches:
        while _size(answer) > ANSWER_BYTES and match.fix:
            match.fix.remove(min(match.fix, key=lambda step: step.mattered))
            match.shortened = True
        while _size(answer) > ANSWER_BYTES and match.followed:
            del match.followed[-1]
    return answer


def with_topology(description: Description, shape: Topology) -> DescriptionWithTopology:
    """Add as many clusters, bridges and gaps as fit. The graph is for `khipumaq topology`."""
    whole = Shapes(shape.clusters, shape.bridges, shape.gaps)
    answer = DescriptionWithTopology(description, whole, withheld=shape.withheld)
    for cluster in shape.clusters:
        del cluster.projects[_CLUSTER_PROJECTS:]
    for listed in range(_MAX_SHAPES, -1, -1):
        answer.topology = Shapes(
            whole.clusters[:listed], whole.bridges[:listed], whole.gaps[:listed]
        )
        answer.notices = distinct(description.notices + shape.notices)
        if answer.topology != whole:
            _tell(
                answer,
                f"Up to {listed} of each are listed; `khipumaq topology` in a shell has all.",
            )
        if _size(answer) <= ANSWER_BYTES:
            break
    return answer


def fit_description(answer: Description) -> Description:
    lists: dict[str, list[Any]] = {
        "projects": answer.projects,
        "hosts": answer.hosts,
        "people": answer.people,
    }
    for name, counts in lists.items():
        if len(counts) > _MAX_LISTED:
            _tell(
                answer,
                f"Only the {_MAX_LISTED} largest of {len(counts)} {name} are listed;"
                " `khipumaq describe` in a shell lists all.",
            )
            del counts[_MAX_LISTED:]
    if answer.usage:
        usage: list[list[Any]] = [answer.usage.projects, answer.usage.models, answer.usage.days]
        if any(len(rows) > _MAX_USAGE for rows in usage):
            _tell(answer, f"`usage` lists {_MAX_USAGE} of each; give `scope` or `until` for more.")
        for rows in usage:
            del rows[_MAX_USAGE:]
    machines = answer.fleet.machines if answer.fleet else []
    if machines and _size(answer) > ANSWER_BYTES:
        _tell(answer, "Not every machine is listed; `khipumaq fleet status` lists all.")
        while machines and _size(answer) > ANSWER_BYTES:
            machines.pop()
    return answer


def fit_entry(answer: RecalledEntry) -> RecalledEntry:
    """Shorten a commit's message or a passage, whose whole is in the repository."""
    if len(answer.text) > _ENTRY_LENGTH:
        answer.text = ends(answer.text, _ENTRY_LENGTH)
        _tell(answer, f"This is shortened; the whole is at {answer.source}.")
    return answer


def fit_outline(whole: Outline, part: int) -> Outline:
    bare = structs.replace(whole, turns=[], files=[], commits=[], todos=[])
    answer = part_of(whole, part, _size, ANSWER_BYTES - _size(bare))
    if answer.parts:
        _tell(answer, position(part, answer.parts))
    return answer


def fit_episode(recalled: RecalledEpisode, part: int, find: str = "") -> EpisodePart:
    """Return the episode if it fits, and else that part of it. The parts join up to the whole.

    With `find` it is the first part from that one on which has these words.
    """
    answer = EpisodePart(**structs.asdict(recalled))
    if (
        _size(answer) > ANSWER_BYTES
        and recalled.before is not UNSET
        and recalled.after is not UNSET
    ):
        _shorten_neighbours(answer, recalled.before, recalled.after)
    parts = [answer.episode] if _size(answer) <= ANSWER_BYTES else list(_parts(answer))
    answer.episode = chosen(parts, part)
    part = part if part > 0 else len(parts) + 1 + part
    if find:
        part = part_with(find, list(map(_text_of, parts)), part)[0]
        answer.episode = chosen(parts, part)
    if len(parts) > 1:
        answer.part, answer.parts = part, len(parts)
        more = f" Call recall again with part={part + 1} for more." if part < len(parts) else ""
        _tell(answer, f"This is part {part} of {len(parts)} of a long episode.{more}")
    return answer


def _text_of(part: EpisodeView) -> str:
    return "".join(piece for _, _, piece in _pieces(part) if isinstance(piece, str))


def _tell(answer: Answer, text: str) -> None:
    answer.notices.append(Notice("shortened", text))


def _shorten_neighbours(
    answer: EpisodePart, before: list[EpisodeView], after: list[EpisodeView]
) -> None:
    length = _NEIGHBOUR_LENGTH
    while _size([answer.before, answer.after]) > _NEIGHBOUR_BYTES and length > 10:
        answer.before, answer.after = (
            [
                ShortEpisode(e.key, e.ts, ends(e.user_message, length), ends(e.response, length))
                for e in side
            ]
            for side in (before, after)
        )
        length //= 2


def _parts(answer: EpisodePart) -> Iterator[EpisodeView]:
    whole, first = answer.episode, (answer.step or 1) - 1

    def empty() -> EpisodeView:
        return structs.replace(whole, response="", user_message="", reasoning="", steps=[])

    part, last = empty(), None
    room = budget = ANSWER_BYTES - _size(structs.replace(answer, episode=part))
    for number, name, piece in _pieces(whole):
        step = None if number is None else _empty_step(whole.steps[number], first + number)
        is_new = not part.steps or last != number
        cost = _size(piece) + (_size(step) + 1 if is_new else 0)
        if cost > room and room < budget:
            yield part
            part, room, is_new = empty(), budget, True
            cost += _size(step)
        if step and is_new:
            part.steps.append(step)
        target, last = part.steps[-1] if step else part, number
        setattr(target, name, getattr(target, name) + piece if getattr(target, name) else piece)
        room -= cost
    yield part


def _pieces(episode: EpisodeView) -> Iterator[tuple[int | None, str, str | list[str]]]:
    """Yield the step's number if it is a step's, the field's name, and a piece of its value."""
    for name in ("response", "user_message", "reasoning"):
        yield from ((None, name, piece) for piece in _cut(getattr(episode, name)))
    for number, step in enumerate(episode.steps):
        # Even a step with no text at all must appear.
        yield number, "input", ""
        yield from ((number, "paths", [path]) for path in step.paths)
        for name in ("input", "command", "edit", "output"):
            yield from ((number, name, piece) for piece in _cut(getattr(step, name) or ""))


def _empty_step(step: StepView, number: int) -> StepPart:
    return StepPart(step.tool, "", "", step.failed, None, [], None, step.unfinished, number)


def _cut(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE_LENGTH] for start in range(0, len(text), _PIECE_LENGTH))
