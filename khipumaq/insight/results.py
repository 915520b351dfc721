"""The results of comparing failures and sessions."""

from typing import TYPE_CHECKING, ClassVar, Literal

from msgspec import UNSET, UnsetType, field, structs

from khipumaq.insight.fixes import Proof
from khipumaq.insight.predict import Prediction
from khipumaq.insight.seen import Seen
from khipumaq.model import Step
from khipumaq.notices import Notice
from khipumaq.results import QueryAnswer, Quoting, Result
from khipumaq.search.overview import ProjectCount
from khipumaq.search.projects import Projects
from khipumaq.search.results import SessionView, StepView
from khipumaq.text import ends

if TYPE_CHECKING:
    from khipumaq.insight.reworded import Reworded
    from khipumaq.insight.space import Neighbour

NO_CAUSE = Notice(
    "query",
    "This text names no cause: a refusal, a tool used wrongly or a bare exit code matches nothing."
    " Give the lines with the error, or use `search`.",
)
NOTHING_COMPARABLE = Notice(
    "no-match", "No other session has a comparable point that a step followed."
)
# What to add to a success that no exit status shows.
GOING_BY = {
    "output": ", going by its output",
    "reply": ", going by what the assistant said",
    "person": ", going by what the person said",
}
_SOURCES = 3
_TEXT_LENGTH = 500


class FixStep(StepView):
    # It changed something before the error was gone, and few other steps did.
    mattered: bool


class FailureMatch(Result):
    key: str
    session_id: str
    project: str
    host: str
    person: str
    ts: str
    # How alike the errors are; a cosine if matched by meaning.
    score: float
    matched_by: Literal["words", "meaning"]
    command: str
    error: str
    fixed: bool
    # Up to 30 steps between the failure and the success.
    fix: list[FixStep]
    success: str | None
    success_key: str | None
    # What shows the success: the exit status, the output, the next reply or the person's word.
    evidence: Proof | None
    # The error was pasted into a prompt.
    pasted: bool
    # If it was not fixed, up to six steps that came next.
    followed: list[StepView]
    # What the assistant said of the cause.
    explanation: str | None
    explanation_key: str | None
    # Some steps of the fix did not fit into a tool's answer.
    shortened: bool | UnsetType = UNSET
    colleague: str | UnsetType = UNSET


class FailureMatches(Quoting):
    # Failures that match.
    total: int = 0
    matches: list[FailureMatch] = field(default_factory=list)
    # How many sessions they are in.
    sessions: int = 0

    @property
    def found_nothing(self) -> bool:
        return not self.total


class SimilarSession(SessionView):
    score: float
    # What each lens adds to the score, or takes from it.
    lenses: dict[str, float]


class SimilarSessions(QueryAnswer):
    total: int = 0
    next_offset: int | None = None
    sessions: list[SimilarSession] = field(default_factory=list)

    @property
    def found_nothing(self) -> bool:
        return not self.total


class PredictionSource(Result):
    key: str
    session_id: str
    project: str
    similarity: float


class PredictionView(Result):
    action: str
    # The action's share of the vote.
    score: float
    # Points that voted for it. `key` and `step` are from the closest.
    count: int
    key: str
    session_id: str
    step: StepView
    sources: list[PredictionSource]


class Predictions(Quoting):
    session_id: str | None = None
    # The key of the last episode that was compared.
    after: str | None = None
    predictions: list[PredictionView] = field(default_factory=list)


class Node(SessionView):
    cluster: int | None


class EdgeView(Result):
    # It holds no text.
    is_claimable: ClassVar[bool] = False

    source: str
    target: str
    similarity: float
    # One of a session's nearest neighbours.
    nearest: bool
    # Part of the maximum spanning tree.
    tree: bool


class Cluster(Result):
    id: int
    label: str
    size: int
    words: list[str]
    tools: list[str]
    projects: list[ProjectCount]
    centre: str


class Bridge(Result):
    """The closest two sessions of two projects."""

    projects: list[str]
    sessions: list[str]
    similarity: float
    edges: int
    words: list[str]


class ProjectGap(Result):
    """Two projects that are alike as wholes, and that no bridge joins."""

    projects: list[str]
    similarity: float
    words: list[str]


class Topology(QueryAnswer):
    nodes: list[Node] = field(default_factory=list)
    edges: list[EdgeView] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    bridges: list[Bridge] = field(default_factory=list)
    gaps: list[ProjectGap] = field(default_factory=list)


def match_view(seen: "Seen | Reworded", projects: Projects) -> FailureMatch:
    card, failure = seen.card, seen.failure
    return FailureMatch(
        key=failure.key,
        session_id=card.session_id,
        project=projects.label(card.origin),
        host=card.origin.host,
        person=card.origin.person,
        ts=failure.ts,
        score=round(seen.closeness, 3),
        matched_by="words" if isinstance(seen, Seen) else "meaning",
        command=failure.command,
        error=failure.error,
        fixed=bool(failure.success),
        fix=[
            FixStep(**structs.asdict(_short_step(step)), mattered=number in failure.remedy)
            for number, step in enumerate(failure.fix)
        ],
        success=failure.success or None,
        success_key=failure.success_key or None,
        evidence=failure.evidence,
        pasted=failure.is_pasted,
        followed=list(map(_short_step, failure.followed)),
        explanation=failure.explanation or None,
        explanation_key=failure.explanation_key or None,
        colleague=projects.colleague(card.origin),
    )


def neighbour_view(near: "Neighbour", session: SessionView) -> SimilarSession:
    lenses = {lens: round(part, 3) or 0 for lens, part in near.lenses.items()}
    return SimilarSession(**structs.asdict(session), score=round(near.score, 3), lenses=lenses)


def prediction_view(prediction: Prediction, projects: Projects) -> PredictionView:
    closest = prediction.sources[0]
    distinct = {source.episode.key: source for source in reversed(prediction.sources)}
    return PredictionView(
        action=prediction.action,
        score=round(prediction.score, 3),
        count=len(prediction.sources),
        key=closest.episode.key,
        session_id=closest.episode.session_id,
        step=_short_step(closest.step),
        sources=[
            PredictionSource(
                key=source.episode.key,
                session_id=source.episode.session_id,
                project=projects.label(source.episode.origin),
                similarity=round(source.similarity, 3),
            )
            for source in sorted(distinct.values(), key=lambda each: -each.similarity)[:_SOURCES]
        ],
    )


def _short_step(step: Step) -> StepView:
    return StepView(
        tool=step.tool,
        input=ends(step.input, _TEXT_LENGTH),
        output=ends(step.output, _TEXT_LENGTH),
        failed=step.failed,
        command=ends(step.command, _TEXT_LENGTH) or None,
        paths=list(step.paths[:10]),
        edit=ends(step.edit, _TEXT_LENGTH) or None,
        unfinished=not step.has_ended,
    )
