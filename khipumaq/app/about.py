"""The project's records that are not episodes, and `about`, which quotes a few of each kind."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice

from khipumaq import times
from khipumaq.app.about_commands import WorkingCommand, working_commands
from khipumaq.app.about_files import FileHistories
from khipumaq.app.about_histories import FileHistory
from khipumaq.app.about_said import Remark, Remarks
from khipumaq.app.asking import Question, ask
from khipumaq.app.context import Context
from khipumaq.app.visibility import Visible
from khipumaq.claims.claims import claim_view
from khipumaq.claims.ledger import Claim
from khipumaq.claims.subjects import Subject, from_top, required_subject, without_top
from khipumaq.errors import NotFoundError
from khipumaq.model import Origin
from khipumaq.notes import notes
from khipumaq.notices import Notice
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.documents import folders_of
from khipumaq.repo.file_log import FileLog, read_file_log
from khipumaq.repo.repository import Repository
from khipumaq.results import ClaimView, Quoting
from khipumaq.search.entries import Entry, EntryQuery, RankedEntry
from khipumaq.search.entry_hits import brief_item
from khipumaq.search.filters import ALL, HERE, scope_name
from khipumaq.search.find import fetch_together
from khipumaq.search.hits import Excerpt
from khipumaq.search.projects import Project
from khipumaq.store.protocol import Filter
from khipumaq.text import one_line, regex

KEY_KINDS = ("note:", "commit:", "file:", "claim:")
_MAX_PROBLEMS = 3

InScope = Callable[[Project], bool]

_TILDE = regex(r"""(?<![^\s"])~(?=/)""")

_EACH = 4
_PER_RECORD = 2
_MAX_CLAIMS = 10
_MAX_PATHS = 4
# What scores less than this share of its group's best is only noise beside it.
_FLOOR = 0.55


def scope_test(scope: str | None, question: Question) -> InScope:
    """Return the test of whether a project is in the scope. It need not have an episode yet."""
    if not (name := scope_name(question.scope_named(scope or ALL))):
        return lambda project: True
    named = [Project(*pair) for pair in question.projects.named(name)]
    joins = question.stores.settings.joins
    return lambda found: found.is_called(name, joins) or any(found.same_as(p, joins) for p in named)


class ProjectRecords:
    def __init__(self, question: Question) -> None:
        self._question, self._stores = question, question.stores
        self.checkout, self.claims, self.claim_filter = (
            question.checkout,
            question.claims,
            question.claim_filter,
        )
        self.repository, self.notes = Repository(self.checkout), question.notes

    def read_repository(self, near: Iterable[str] = ()) -> None:
        # Without the settings, what to redact and what to exclude is not known.
        if self._stores.has_settings and not self._is_hidden(""):
            self.repository.read(self._question.context.repository_seconds, list(near))

    def file_log(self, path: str, since: str) -> FileLog | None:
        """Read a file or a folder of the checkout, unless it may not be read."""
        checkout = self.checkout
        if checkout.is_excluded or checkout.is_outside_projects or not self._stores.has_settings:
            return None
        if path.startswith(("/", "~", "..")) or self._is_hidden(path):
            return None
        if self.repository.is_invisible(path):
            return None
        log = read_file_log(checkout, path, since)
        return log._replace(commits=[each for each in log.commits if self._may_show(each.hash)])

    def _may_show(self, commit: str) -> bool:
        if not self._stores.visibility.hides_any:
            return True
        named = self.repository.commits_named(commit)
        return bool(named and named[0].paths) and not self._is_of_hidden_folder(named[0])

    def asks(self, wanted: EntryQuery, in_scope: InScope) -> list[Callable[[], object]]:
        """Return what `gather` asks of the fleet store."""
        return [
            partial(self.notes.matching, wanted, self._is_private(in_scope)),
            partial(self.notes.known, self._exported()),
        ]

    def gather(
        self, wanted: EntryQuery, in_scope: InScope, period: tuple[str, str] = ("", "")
    ) -> list[RankedEntry]:
        """Return the entries on the subject, best first, before any claim is applied.

        The repository's are among them if it has been read, and are only those of the period.
        """
        cards = self.notes.matching(wanted, self._is_private(in_scope))
        entries = [*map(notes.as_entry, cards), *map(self._claim_entry, self.claims.live)]
        found = wanted.among([entry for entry in entries if in_scope(entry.project)])
        found += self.repository.matching(wanted, period)
        found.sort(key=lambda each: (round(each.score, 1), each.entry.ts), reverse=True)
        # The store knows better than an exported file what still stands.
        known = self.notes.known(self._exported()) | self.claims.ids
        return [each for each in found if each.entry.exported not in known]

    def _exported(self) -> list[str]:
        return [each for file in self.repository.files.values() for each in file.exported]

    def notices(self, is_about_files: bool) -> list[Notice]:
        """Say what the repository lacks."""
        told = (
            file.problem
            for path, file in self.repository.files.items()
            if file.problem and not self._is_hidden(posixpath.dirname(path))
        )
        unread = (Notice("incomplete", text) for text in islice(told, _MAX_PROBLEMS))
        return [*unread, *self.repository.notices(is_about_files)]

    def is_shown(self, entry: Entry) -> bool:
        if self._is_of_hidden_folder(entry):
            return False
        if not self.claim_filter:
            return True
        text = f"{entry.title}\n{entry.text}"
        if entry.origin:
            text = without_top(text, entry.origin, self.checkout)
        return not self.claim_filter.hides_entry(entry.project, text, entry.paths)

    def entry(self, key: str) -> tuple[Entry, list[Notice]]:
        """Return the entry with this key from a search, and any notices."""
        kind, _, name = key.partition(":")
        found = []
        if kind == "note":
            card = self.notes.named(name)
            if card.version == notes.FORGOTTEN:
                raise NotFoundError(f"Note {card.id} has been forgotten.")
            newer = notes.body(card).superseded_by
            notices = [Notice("note", f"This note is superseded by note:{newer}.")] if newer else []
            return notes.as_entry(card), notices
        if kind == "claim":
            found = [self._claim_entry(c) for c in self.claims.live if c.id.startswith(name)]
        elif kind == "commit" and len(name) > 3:
            self.read_repository()
            found = self.repository.commits_named(name)
        elif kind == "file":
            self.read_repository()
            found = self._passage_at(*name.rpartition(":")[::2])
        if not found or self._is_of_hidden_folder(found[0]):
            raise NotFoundError(
                f"There is no {one_line(key, 80)!r} in this project now. Keys come from `search`."
            )
        return found[0], []

    def _is_of_hidden_folder(self, entry: Entry) -> bool:
        """Whether the entry lies in a local-only or excluded folder inside the caller's
        repository.
        """
        if not self._stores.visibility.hides_any:
            return False
        return any(self._is_hidden(posixpath.dirname(path)) for path in entry.paths)

    def _is_hidden(self, folder: str) -> bool:
        return self._stores.visibility.hides_folder(self.checkout.top / folder)

    def _passage_at(self, path: str, line: str) -> list[Entry]:
        with suppress(ValueError):
            return [
                entry
                for name, file in self.repository.files.items()
                if file.shown == path
                for entry in self.repository.passages_of(name)
                if 0 <= int(line) - entry.line <= entry.text.count("\n")
            ]
        return []

    def _is_private(self, in_scope: InScope) -> bool:
        """Whether the question is only about projects that the fleet store must not hear of."""
        stores, checkout = self._stores, self.checkout
        if not stores.fleet or not checkout.privacy.has_entries:
            return False
        if in_scope(Project("", "any/other/project")):
            return False
        if in_scope(checkout.project):
            return checkout.is_private
        origins = stores.local.origins()
        return any(stores.stays_here(origin) and in_scope(Project.of(origin)) for origin in origins)

    def _claim_entry(self, claim: Claim) -> Entry:
        holder, until = claim.holder, times.local_time(claim.until, with_zone=True)
        return Entry(
            kind="claim",
            key=f"claim:{claim.id}",
            source=f"claimed by {holder.name} on {holder.host} until {until}",
            project=claim.project,
            text=claim.subject,
            ts=claim.since,
            origin=Origin(holder.client, holder.person, holder.host, "", ""),
        )


class About(Quoting):
    subject: str
    project: str
    claims: list[ClaimView]
    rules: list[Excerpt]
    decisions: list[Excerpt]
    notes: list[Excerpt]
    commits: list[Excerpt]
    episodes: list[Remark]
    # The newest passage on the subject, or None for a file that a session has changed since.
    latest: Remark | None
    histories: list[FileHistory]
    commands: list[WorkingCommand]


def about(context: Context, subject: str, scope: str | None = None) -> About:
    """Gather what is on record about a topic, a path or a symbol."""
    subject = required_subject(subject)
    expanded = _TILDE.sub(lambda _: str(context.dirs.home), subject)

    def answer_to(question: Question) -> About:
        checkout = question.checkout
        name = scope or (ALL if checkout.is_outside_projects else None)
        in_scope = scope_test(name, question) if name else checkout.is_of
        shown = name if name and name != HERE else checkout.project.name
        answer = _gather(question, expanded, shown, in_scope)
        answer.subject = subject
        groups = (answer.rules, answer.decisions, answer.notes, answer.commits, answer.episodes)
        others = (answer.latest, answer.histories, answer.commands, answer.claims)
        if not (any(groups) or any(others) or question.claim_filter.has_withheld):
            text = "Nothing is on record about it. `search` looks wider."
            answer.notices += [Notice("no-match", text), *question.stores.privacy_notices]
        return answer

    return ask(context, answer_to, expanded, scope)


def _gather(question: Question, subject: str, project: str, in_scope: InScope) -> About:
    records, checkout, claims = ProjectRecords(question), question.checkout, question.claims
    words = from_top(subject, checkout.folder, checkout.top)
    wanted, is_here, notices = EntryQuery(words, claims.analyzer), in_scope(checkout.project), []
    paths = wanted.paths[:_MAX_PATHS] if is_here else []
    if is_here:
        records.read_repository(paths)
    if invisible := [path for path in paths if records.repository.is_invisible(path)]:
        text = f"{invisible[0]} is ignored by git or may hold secrets, so it is not read."
        notices.append(Notice("private", text))
    if pattern := next((path for path in wanted.paths if "*" in path), None):
        text = f"Patterns such as {one_line(pattern, 80)} are not read. Name a file or a folder."
        notices.append(Notice("note", text))
    paths = [path for path in paths if path not in invisible]
    store, where = sessions_in(question, in_scope)
    remarks, named = (
        Remarks(question, store, where, words, wanted),
        _files_named(words, wanted, checkout),
    )
    files = FileHistories(question, store, where, project, in_scope)
    sendable = [path for path in named if question.stores.fit_to_send(path)[0] == path]
    commands = cache(partial(working_commands, question, store, where, words, named))
    asks: list[Callable[[], object]] = [*records.asks(wanted, in_scope), commands]
    asks += (partial(files.fetch, path) for path in sendable)
    fetch_together(question.store, remarks.searches() if where.projects else [], *asks)
    found, asked = records.gather(wanted, in_scope), Subject(words, wanted.analyzer)
    claimed = (c for c in claims.live if in_scope(c.project) and claims.subject(c).overlaps(asked))

    def excerpts(entries: list[Entry]) -> list[Excerpt]:
        distinct = {entry.key: entry for entry in entries}.values()
        shown = islice(filter(records.is_shown, _spread(distinct)), _EACH)
        return [brief_item(entry, wanted) for entry in shown]

    episodes = remarks.best() if where.projects else []
    # Other projects have files of the same name.
    read_log = records.file_log if is_here and scope_name(project) else None
    histories = files.of(sendable, read_log)
    latest = remarks.latest() if where.projects else None
    # What was said of a file before its last change is not the latest word.
    if latest and any(each.sessions[0].ts > (latest.ts or "") for each in histories):
        latest = None
    return About(
        subject=subject,
        project=project,
        claims=[claim_view(claim) for claim in islice(claimed, _MAX_CLAIMS)],
        rules=excerpts(_best(found, "rule") + _rules_above(records, paths)),
        decisions=excerpts(_best(found, "decision")),
        notes=excerpts(_best(found, "note")),
        commits=excerpts(_with_changes(records, wanted, paths, _best(found, "commit"))),
        episodes=episodes,
        latest=latest,
        histories=histories,
        commands=commands(),
        notices=notices + files.notices + records.notices(bool(paths)),
    )


def sessions_in(question: Question, in_scope: InScope) -> tuple[Visible, Filter]:
    """Return the store that may be asked about these projects, and the filter for them."""
    stores, checkout = question.stores, question.checkout
    pairs = {(o.project, o.repository) for o in question.origins if in_scope(Project.of(o))}
    where = Filter(projects=tuple(sorted(pairs)))
    is_private = in_scope(checkout.project) and checkout.is_private
    return stores.own if is_private else stores.store_for(where), where


def _files_named(words: str, wanted: EntryQuery, checkout: Checkout) -> list[str]:
    """Return the subject's paths. One word, such as `Makefile` or `go.mod`, may be one too."""
    if wanted.paths or " " in words:
        return list(dict.fromkeys(wanted.paths))[:_MAX_PATHS]
    looks_like_one = "." in words.strip(".") or words.endswith("file")
    return [words] * (looks_like_one or os.path.isfile(checkout.top / words))


def _best(found: list[RankedEntry], kind: str) -> list[Entry]:
    group = [each for each in found if each.entry.kind == kind]
    best = [each.entry for each in group if each.score >= _FLOOR * group[0].score]
    if group and kind in ("note", "commit"):
        # The latest may overrule those that match better.
        newest = max(group, key=lambda each: (each.share, each.entry.ts)).entry
        best.insert(_EACH - 1, newest)
    return best


def _spread(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Limit the passages of each decision record, which all match its title."""
    taken: Counter[tuple[str, ...]] = Counter()
    texts = set()
    for entry in entries:
        is_record = entry.kind == "decision" and not entry.paths[0].lower().endswith("decisions.md")
        taken[entry.paths] += is_record
        # `AGENTS.md` is often a copy of `CLAUDE.md`.
        if taken[entry.paths] <= _PER_RECORD and not (entry.line and entry.text in texts):
            yield entry
        texts.add(entry.text)


def _rules_above(records: ProjectRecords, paths: list[str]) -> list[Entry]:
    """Return the rules of the folders that hold these paths, the nearest first."""
    rules = sorted(name for name, file in records.repository.files.items() if file.kind == "rule")
    return [
        entry
        for path in paths
        for folder in folders_of(path)
        for name in rules
        if posixpath.dirname(name) == folder
        for entry in records.repository.passages_of(name)
    ]


def _with_changes(
    records: ProjectRecords, wanted: EntryQuery, paths: list[str], mentioning: list[Entry]
) -> list[Entry]:
    """Put the commits that changed the paths before those that only mention them."""
    changes = [e for path in paths for e in records.repository.commits_changing(path, 5 * _EACH)]
    if len(wanted.clauses) > len(paths):
        changes.sort(key=lambda entry: -wanted.held(entry.text))
    return changes + mentioning
