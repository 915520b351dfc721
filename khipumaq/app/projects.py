"""The queries about projects as wholes: their files, their notes, and the tokens they took."""

from collections.abc import Iterator
from datetime import tzinfo
from functools import partial
from typing import ClassVar

from msgspec import field, structs

from khipumaq.app.about import scope_test, sessions_in
from khipumaq.app.about_files import FileHistories
from khipumaq.app.about_histories import FileHistory
from khipumaq.app.asking import Question, ask, ask_within
from khipumaq.app.context import Context
from khipumaq.app.visibility import Visible
from khipumaq.insight.changes import Change, changes_in
from khipumaq.insight.file_history import from_top
from khipumaq.model import Episode
from khipumaq.notes.notes import NoteView, note_view
from khipumaq.results import QueryAnswer, Result
from khipumaq.search.filters import ALL, Criteria, scope_name
from khipumaq.search.usage import UsageReport, no_usage, usage_report
from khipumaq.slices import slices
from khipumaq.store.protocol import Filter, Tally
from khipumaq.text import encodable

# Changes are counted in the latest sessions, as many as have so many episodes.
_COUNTED_SESSIONS, _COUNTED_EPISODES = 200, 2000
_EPISODES_AT_ONCE = 250


class ProjectSummary(Result):
    # It is only counts and names.
    is_claimable: ClassVar[bool] = False

    project: str
    episodes: int
    oldest: str
    newest: str
    people: list[str]
    hosts: list[str]
    clients: list[str]


class ProjectList(QueryAnswer):
    projects: list[ProjectSummary] = field(default_factory=list)


class FileCount(Result):
    # Its episodes are judged as they are counted.
    is_claimable: ClassVar[bool] = False

    path: str
    sessions: int = 0
    edits: int = 0
    # When it was last changed.
    ts: str = ""


class ChangedFiles(QueryAnswer):
    # How many of the latest sessions were counted, and of how many.
    counted: int = 0
    total: int = 0
    files: list[FileCount] = field(default_factory=list)


class Histories(QueryAnswer):
    histories: list[FileHistory]


class ProjectNotes(QueryAnswer):
    notes: list[NoteView]


class UsageAnswer(QueryAnswer):
    usage: UsageReport = field(default_factory=no_usage)


def list_projects(context: Context, criteria: Criteria) -> ProjectList:
    """List the projects, the most recently active first."""

    def answer_to(question: Question, where: Filter) -> ProjectList:
        by_label: dict[str, list[Tally]] = {}
        for tally in question.store.tally(where):
            by_label.setdefault(question.projects.label(tally.origin), []).append(tally)
        found = (_summary(*each) for each in sorted(by_label.items()))
        return ProjectList(sorted(found, key=lambda each: each.newest, reverse=True))

    return ask_within(context, criteria, answer_to, ProjectList)


def _summary(project: str, tallies: list[Tally]) -> ProjectSummary:
    return ProjectSummary(
        project=project,
        episodes=sum(each.episodes for each in tallies),
        oldest=min(each.oldest for each in tallies),
        newest=max(each.newest for each in tallies),
        people=sorted({each.origin.person for each in tallies}),
        hosts=sorted({each.origin.host for each in tallies}),
        clients=sorted({each.origin.client for each in tallies}),
    )


def changed_files(context: Context, criteria: Criteria) -> ChangedFiles:
    """List the files that the latest sessions edited, those that most of them changed first."""

    def answer_to(question: Question, where: Filter) -> ChangedFiles:
        store = question.stores.store_for(where)
        total = partial(store.count_sessions, where)
        store.together([total, partial(store.sessions, where, _COUNTED_SESSIONS)])
        ids = list(_latest_sessions(store, where))
        files, changing = dict[str, FileCount](), set[tuple[str, str]]()
        edited = set[str]()
        for episode in _episodes_of(store, ids):
            for path, change in _changed_by(question, episode):
                file = files.setdefault(path, FileCount(path))
                file.sessions += (path, episode.session_id) not in changing
                file.edits, file.ts = file.edits + 1, max(file.ts, episode.ts)
                changing.add((path, episode.session_id))
                if change.is_edit:
                    edited.add(path)
        listed = (files[path] for path in edited)
        ordered = sorted(listed, key=lambda file: (-file.sessions, -file.edits, file.path))
        return ChangedFiles(len(ids), total(), ordered)

    return ask_within(context, criteria, answer_to, ChangedFiles)


def _changed_by(question: Question, episode: Episode) -> list[tuple[str, Change]]:
    """Return each change that may be shown, by its path. Only steps that made one are masked."""
    steps = tuple(filter(changes_in, episode.steps))
    if not steps or question.claim_filter.hides_episode(episode):
        return []
    shown = question.store.masked(structs.replace(episode, steps=steps))
    found = ((from_top(c.path, shown.origin), c) for step in shown.steps for c in changes_in(step))
    # A command may name a pattern, which is no file.
    return [(path, change) for path, change in found if path and "*" not in path]


def _latest_sessions(store: Visible, where: Filter) -> Iterator[str]:
    left = _COUNTED_EPISODES
    for session, episodes in store.sessions(where, _COUNTED_SESSIONS):
        yield session.session_id
        if (left := left - episodes) <= 0:
            return


def _episodes_of(store: Visible, session_ids: list[str]) -> Iterator[Episode]:
    """Yield each episode once, though a fork shares some. They are not masked."""
    members = [partial(store.members, each) for each in session_ids]
    store.together(members)
    keys = list(dict.fromkeys(member.key for each in members for member in each()))
    for some in slices(keys, _EPISODES_AT_ONCE):
        yield from store.unmasked(some).values()


def file_history(context: Context, scope: str | None, path: str) -> Histories:
    """Tell a file's history as `about` does, without reading any checkout."""
    path = encodable(path)

    def answer_to(question: Question) -> Histories:
        in_scope = scope_test(scope, question)
        store, where = sessions_in(question, in_scope)
        if question.stores.fit_to_send(path)[0] != path:
            store = question.stores.own
        files = FileHistories(question, store, where, scope_name(scope) or ALL, in_scope)
        files.fetch(path)
        return Histories(files.of([path], None), notices=files.notices)

    return ask(context, answer_to, path, scope)


def notes_in(context: Context, scope: str | None) -> ProjectNotes:
    """List the notes that stand in a project, the newest first."""

    def answer_to(question: Question) -> ProjectNotes:
        cards = question.notes.current(scope_test(scope, question))
        return ProjectNotes(list(map(note_view, reversed(cards))))

    return ask(context, answer_to, scope=scope)


def usage(context: Context, criteria: Criteria, zone: tzinfo) -> UsageAnswer:
    """Add up the tokens as `describe` does, with the days of this time zone."""

    def answer_to(question: Question, where: Filter) -> UsageAnswer:
        return UsageAnswer(usage_report(question.store, where, question.projects, zone))

    return ask_within(context, criteria, answer_to, UsageAnswer)
