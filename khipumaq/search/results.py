"""The results of reading, and how records become them."""

from collections.abc import Callable
from typing import ClassVar, Protocol

from msgspec import UNSET, UnsetType, field, structs

from khipumaq.model import FILE_READERS, Episode, Session, Step
from khipumaq.results import QueryAnswer, Quoting, Result
from khipumaq.search.gist import gist
from khipumaq.search.projects import Projects
from khipumaq.search.usage import TokenCounts, token_counts
from khipumaq.text import ends

# In characters. What a step was given and why it failed say more than what it printed.
# What `dump` prints is a stable interface, so these are fixed.
GIVEN_LENGTH = 16_384
OUTPUT_LENGTH = 1_200
READ_LENGTH = 500

# Whether another agent's claim withholds an episode, together with these words from it.
Hides = Callable[[Episode, str], bool]


class Located(Protocol):
    @property
    def host(self) -> str | None: ...
    @property
    def colleague(self) -> str | UnsetType: ...


class Said(Result):
    """The first sentences of a prompt or a reply."""

    # It is judged when it is chosen, while its episode is at hand.
    is_claimable: ClassVar[bool] = False

    key: str
    # The time of its episode, which is when the reply came.
    ts: str
    text: str


class StepView(Result):
    # It is judged with its episode.
    is_claimable: ClassVar[bool] = False

    tool: str
    input: str
    output: str
    failed: bool
    command: str | None
    paths: list[str]
    edit: str | None
    # A command whose end is not on record.
    unfinished: bool


class EpisodeView(Result, kw_only=True):
    key: str
    # The client's own. A subagent has its parent's.
    session_id: str
    project: str
    branch: str | None
    client: str
    person: str
    host: str
    machine_id: str
    # Where it was first found. So are `project`, `client`, `person` and `host`.
    source_file: str
    ts: str
    model: str | None
    subagent: bool
    agent_id: str | None
    # The same for all episodes that answer one prompt.
    turn: str
    # Only what the person typed. For a subagent, its parent's instructions.
    user_message: str
    # Empty if no reply followed.
    response: str
    reasoning: str
    steps: list[StepView]
    # The `person`, if that is not you.
    colleague: str | UnsetType = UNSET


class SessionView(Result, kw_only=True):
    session_id: str
    project: str
    title: str
    branch: str | None
    cwd: str | None
    client: str
    person: str
    host: str
    started: str
    ended: str
    episodes: int
    forked_from: str | None
    # None where its client reported no tokens.
    usage: TokenCounts | None
    colleague: str | UnsetType = UNSET


class SessionList(QueryAnswer):
    total: int = 0
    next_offset: int | None = None
    sessions: list[SessionView] = field(default_factory=list)

    @property
    def found_nothing(self) -> bool:
        return not self.total


class Conversation(Quoting):
    inline: ClassVar[str] = "session"

    session: SessionView
    # In the JSON they take the place of the session's count.
    episodes: list[EpisodeView]


class RecalledEpisode(Quoting):
    inline: ClassVar[str] = "episode"

    episode: EpisodeView
    # The key of the last reply to the same prompt.
    turn_end: str
    # The start of that reply, unless it is this episode's own.
    conclusion: Said | None
    # The person's next three prompts.
    next_prompts: list[Said]
    # Given for `KEY#N`. `steps` then has only that step.
    step: int | UnsetType = UNSET
    before: list[EpisodeView] | UnsetType = UNSET
    after: list[EpisodeView] | UnsetType = UNSET


class RecalledEntry(Quoting):
    kind: str
    key: str
    source: str
    title: str | None
    ts: str | None
    project: str
    text: str


class Refused(Quoting):
    """All that is left of a recalled record that is on a claimed subject."""

    key: str


def machine_of(view: Located) -> str:
    """Say where something is from, and whose it is if it is a colleague's."""
    return f"{view.colleague} on {view.host}" if view.colleague else view.host or ""


def said(episode: Episode, text: str, length: int) -> Said | None:
    return Said(episode.key, episode.ts, gist(text, length)) if text.strip() else None


def episode_view(episode: Episode, projects: Projects) -> EpisodeView:
    origin = episode.origin
    return EpisodeView(
        key=episode.key,
        session_id=episode.session_id,
        project=projects.label(origin),
        branch=episode.branch or None,
        client=origin.client,
        person=origin.person,
        host=origin.host,
        machine_id=origin.machine_id,
        source_file=origin.source_file,
        ts=episode.ts,
        model=episode.model or None,
        subagent=episode.subagent,
        agent_id=episode.agent_id or None,
        turn=episode.turn,
        user_message=episode.user_message,
        response=episode.response,
        reasoning=episode.reasoning,
        steps=[step_view(step) for step in episode.steps],
        colleague=projects.colleague(origin),
    )


def step_view(step: Step) -> StepView:
    return StepView(
        tool=step.tool,
        input=step.input,
        output=step.output,
        failed=step.failed,
        command=step.command or None,
        paths=list(step.paths),
        edit=step.edit or None,
        unfinished=not step.has_ended,
    )


def shortened_step(step: StepView) -> StepView:
    """Return a step with only the ends of its long texts, for where many are shown at once."""
    printed = READ_LENGTH if step.tool in FILE_READERS else OUTPUT_LENGTH
    return structs.replace(
        step,
        input=ends(step.input, GIVEN_LENGTH),
        output=ends(step.output, GIVEN_LENGTH if step.failed else printed),
        command=step.command and ends(step.command, GIVEN_LENGTH),
        edit=step.edit and ends(step.edit, GIVEN_LENGTH),
    )


def session_view(session: Session, episodes: int, projects: Projects) -> SessionView:
    origin = session.origin
    return SessionView(
        session_id=session.session_id,
        project=projects.label(origin),
        title=session.title,
        branch=session.branch or None,
        cwd=origin.cwd or None,
        client=origin.client,
        person=origin.person,
        host=origin.host,
        started=session.started,
        ended=session.ended,
        episodes=episodes,
        forked_from=session.forked_from or None,
        usage=token_counts(session.usage) if session.usage else None,
        colleague=projects.colleague(origin),
    )
