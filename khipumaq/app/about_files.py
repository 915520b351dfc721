"""Works out a file's history: the sessions that changed it, why, and what came of that."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import chain, groupby, islice, pairwise, takewhile

from msgspec import structs

from khipumaq import times
from khipumaq.app.about_histories import (
    ChangingSession,
    ChangingTurn,
    FileCommit,
    FileHistory,
    Since,
    Size,
)
from khipumaq.app.about_said import announces
from khipumaq.app.asking import Question
from khipumaq.app.stores import Stores
from khipumaq.app.visibility import Visible
from khipumaq.clients import titles
from khipumaq.insight.file_history import Edit, Made, Sought, commit_after, commits_made
from khipumaq.insight.fixes import leaves_work_open
from khipumaq.marks import MARK_START
from khipumaq.model import Episode, Member, TitleRank
from khipumaq.notices import Notice
from khipumaq.repo.file_log import FileLog, Logged
from khipumaq.search import deeds
from khipumaq.search.filters import scope_name
from khipumaq.search.outline import WholeTurn
from khipumaq.search.plan import ANYTHING_SAID
from khipumaq.search.projects import Project
from khipumaq.search.query import MAX_PHRASE_TERMS
from khipumaq.search.results import Said, said
from khipumaq.store.protocol import EVERYTHING, Filter, Match, Phrase, Scored
from khipumaq.store.terms import LEAD
from khipumaq.text import one_line

MAX_SESSIONS = 50
# The newest sessions have their largest few turns, and the others one.
_DETAILED, _TURNS = 5, 4
# Of the episodes that name the file in a tool's path, and of those that do in a command or output.
_LOOKED_AT = {"path": 2000, "tool": 500}
_EPISODES_OF_A_SESSION = 5000
_COMMITTING = 500
_PROMPTS_BACK = 5
_LENGTH = 240
_MAX_FILES = _MAX_LATER = 5
_MAX_COMMITS = 3
# A shorter line, such as a closing bracket, is in any file.
_TELLING_LINE = 8
# An episode is dated by its reply, which may come long after its steps.
_BEFORE_REPLY = timedelta(hours=1)
# A hook or an editor may format a file once the turn has ended.
_AFTER_REPLY = timedelta(minutes=2)
_SPOKEN = Match((ANYTHING_SAID,), columns=(LEAD, "content"), newest_first=True)
_ON_COMMITS = Match(((Phrase(("commit",)),),), columns=("tool",), newest_first=True)

_ReadLog = Callable[[str, str], FileLog | None]


class FileHistories:
    def __init__(
        self,
        question: Question,
        store: Visible,
        where: Filter,
        project: str,
        in_scope: Callable[[Project], bool],
    ) -> None:
        self._question, self._store, self._where = question, store, where
        self._project, self._in_scope, self._claims = project, in_scope, question.claim_filter
        self._is_here = in_scope(question.checkout.project)
        self.notices: list[Notice] = []
        self._found: dict[str, tuple[list[list[Edit]], _Courses]] = {}

    def fetch(self, path: str) -> None:
        """Have a remote store fetch the file's edits, and then the course of their sessions."""
        self._store.together(self._changes(path)[1].asks)

    def of(self, paths: list[str], read_log: _ReadLog | None) -> list[FileHistory]:
        """Return the histories of those files that a session changed."""
        episodes = _Episodes(self._store)
        read = {path: self._readers(path, read_log, episodes) for path in paths}
        episodes.get([k for _, readers in read.values() for r in readers for k in r.needed_keys()])
        return [
            FileHistory(
                path,
                len(self._changes(path)[0]),
                [reader.session() for reader in readers],
                self._since(log, readers[0]) if log else None,
            )
            for path, (log, readers) in read.items()
            if readers
        ]

    def _readers(
        self, path: str, read_log: _ReadLog | None, episodes: "_Episodes"
    ) -> tuple[FileLog | None, list["_SessionReader"]]:
        newest, courses = self._changes(path)
        if not (shown := newest[:MAX_SESSIONS]):
            return None, []
        files, log = {edit.path for edits in shown for edit in edits}, None
        file = path if len(files) > 1 or self._exists(path) else min(files)
        if read_log and (self._exists(file) or files == {path}):
            log = read_log(file, _moved(min(each[0].episode.ts for each in shown), -_BEFORE_REPLY))
        return log, [
            _SessionReader(
                self._question, episodes, courses, edits, log, _TURNS if n < _DETAILED else 1
            )
            for n, edits in enumerate(shown)
        ]

    def _changes(self, path: str) -> tuple[list[list[Edit]], "_Courses"]:
        """Return the edits by session, the newest session first."""
        if path not in self._found:
            by_session = _grouped(self._edits(path), lambda edit: edit.episode.session_id)
            newest = sorted(by_session, key=lambda edits: edits[-1].episode.ts, reverse=True)
            last = [edits[-1].episode for edits in newest[:MAX_SESSIONS]]
            self._found[path] = newest, _Courses(self._question.stores, self._store, last)
        return self._found[path]

    def _edits(self, path: str) -> list[Edit]:
        """Return the edits that may be shown, the oldest first."""
        question, checkout = self._question, self._question.checkout
        names = {self._project, *(name for name, _ in self._where.projects)}
        names |= {checkout.project.name, checkout.top.name} if self._is_here else set()
        sought = Sought(
            path,
            lambda origin: self._in_scope(Project.of(question.stores.visibility.origin(origin))),
            frozenset(filter(None, map(str.casefold, names))),
            self._exists,
        )
        episodes = list(self._store.unmasked(self._naming(path)).values())
        if not (self._exists(path) or any(sought.edits(episodes))):
            sought = sought._replace(is_shortened=True)
        # Found again once it is masked, so that nobody can confirm a guess at a masked name.
        changing = {edit.episode.key: edit.episode for edit in sought.edits(episodes)}
        masked = sorted(map(self._store.masked, changing.values()), key=lambda e: (e.ts, e.number))
        if self._is_here and self._claims.hides(checkout.project, "", [path]):
            return []
        return list(sought.edits(e for e in masked if not self._claims.hides_episode(e)))

    def _naming(self, path: str) -> list[str]:
        """Return the keys of the episodes that may have changed it, also from other projects."""

        def naming(paths: Iterable[str], column: str, where: Filter) -> "partial[list[Scored]]":
            terms = (self._question.claims.analyzer.terms(each) for each in paths)
            clause = tuple(Phrase(each[-MAX_PHRASE_TERMS:]) for each in terms if each)
            match = Match((clause,), columns=(column,), newest_first=True)
            return partial(self._store.match, match, where, _LOOKED_AT[column], _LOOKED_AT[column])

        if not self._question.claims.analyzer.terms(name := posixpath.basename(path)):
            return []
        # From a folder below the top, a step names only the end of the path.
        spellings = dict.fromkeys([path, name] if self._where.projects else [])
        asks = [naming([each], column, self._where) for each in spellings for column in _LOOKED_AT]
        if folders := self._folder_names():
            asks.append(naming((f"{each}/{path}" for each in folders), "path", EVERYTHING))
        self._store.together(asks)
        found = [ask() for ask in asks]
        cut = [
            hits[-1].ts for ask, hits in zip(asks, found, strict=True) if hits[ask.args[2] - 1 :]
        ]
        if cut:
            day = times.local_day(max(cut))
            text = f"So many episodes name {name} that changes before {day} may be missing."
            self.notices.append(Notice("incomplete", text))
        return list(dict.fromkeys(hit.key for hits in found for hit in hits))

    def _folder_names(self) -> set[str]:
        """Return what the paths of another project's session would call this one.

        Only the caller's own names, since the fleet store must not hear of a local-only one.
        """
        checkout = self._question.checkout
        is_asked = self._is_here and scope_name(self._project)
        return {checkout.project.name, checkout.redacted(checkout.top.name)} if is_asked else set()

    def _exists(self, path: str) -> bool:
        return self._is_here and os.path.lexists(self._question.checkout.top / path)

    def _since(self, log: FileLog, last: "_SessionReader") -> Since | None:
        project, own = self._question.checkout.project, last.own_commits()
        later = [
            _logged(commit)
            for commit in reversed(log.commits)
            if commit.ts > last.changed and _logged(commit) not in own
            if not self._claims.hides(project, commit.subject)
        ]
        is_written = log.modified > _moved(last.ended, _AFTER_REPLY)
        if not (later or is_written or not log.exists):
            return None
        others = len(later[_MAX_LATER:])
        return Since(
            later[:_MAX_LATER], others, log.modified if is_written else None, not log.exists
        )


class _Episodes:
    """Keeps what was read, so that the fleet store is asked for most episodes at once."""

    def __init__(self, store: Visible) -> None:
        self.store = store
        self._read: dict[str, Episode] = {}

    def get(self, keys: Sequence[str]) -> list[Episode]:
        """Return the episodes, which are not masked."""
        if missing := [key for key in keys if key not in self._read]:
            self._read |= self.store.unmasked(missing)
        return [self._read[key] for key in keys if key in self._read]


class _Courses:
    """How some sessions ran. They are asked for together, and a local-only one only here."""

    def __init__(self, stores: Stores, store: Visible, episodes: list[Episode]) -> None:
        self._stores = {
            each.session_id: stores.own if stores.stays_here(each.origin) else store
            for each in episodes
        }
        self._parts = [
            (each, Filter(sessions=tuple(i for i, its in self._stores.items() if its is each)))
            for each in dict.fromkeys(self._stores.values())
        ]
        self.asks: list[Callable[[], object]] = [partial(self.members, i) for i in self._stores]
        self.asks += (lambda: self.spoken, lambda: self.committing, lambda: self.titles)

    def members(self, session_id: str) -> list[Member]:
        return self._stores[session_id].members(session_id)

    @cached_property
    def spoken(self) -> list[Scored]:
        return self._matching(_SPOKEN, _EPISODES_OF_A_SESSION)

    @cached_property
    def committing(self) -> list[Scored]:
        return self._matching(_ON_COMMITS, _COMMITTING)

    @cached_property
    def titles(self) -> dict[str, str]:
        rows = (row for store, where in self._parts for row in store.sessions(where, MAX_SESSIONS))
        return {session.session_id: session.title for session, _ in rows}

    def _matching(self, match: Match, of_each: int) -> list[Scored]:
        found = (s.match(match, where, of_each * len(where.sessions)) for s, where in self._parts)
        return sorted(chain.from_iterable(found), key=lambda hit: (hit.ts, hit.number))


class _SessionReader:
    """Reads only those episodes of a session that explain its edits."""

    def __init__(
        self,
        question: Question,
        episodes: _Episodes,
        courses: _Courses,
        edits: list[Edit],
        log: FileLog | None,
        turn_count: int,
    ) -> None:
        self._question, self._episodes, self._edits, self._log = question, episodes, edits, log
        self._turns, self._last = _grouped(edits, lambda edit: edit.episode.turn), edits[-1].episode
        # The last turn says how the session left the file.
        chosen = [self._turns[-1]] * (turn_count > 1) + sorted(self._turns, key=_weight)[::-1]
        self._chosen = list(islice({id(each): each for each in chosen}.values(), turn_count))
        self.changed, self._courses, own = self._last.ts, courses, self._last.session_id
        self._members = courses.members(own)
        self._spoken = [hit for hit in courses.spoken if hit.session_id == own]
        since = edits[0].episode.ts
        self._committing = [
            h.key for h in courses.committing if h.session_id == own and h.ts >= since
        ]

    @cached_property
    def _made(self) -> list[Made]:
        return commits_made(self._episodes.get(self._committing))

    @property
    def ended(self) -> str:
        """When its last turn that changed the file ended."""
        return max([self.changed, *(hit.ts for hit in self._spoken if hit.turn == self._last.turn)])

    def needed_keys(self) -> Iterator[str]:
        yield from self._committing
        for edits in self._chosen:
            episode = edits[-1].episode
            yield from (*self._ending(episode.turn), *self._after_ending(episode))
            for opener in self._openers(episode)[:3]:
                yield from (opener.key, *self._ending(opener.turn))

    def session(self) -> ChangingSession:
        last, question = self._last, self._question
        title = self._courses.titles.get(last.session_id, "")
        return ChangingSession(
            last.session_id,
            "" if question.claim_filter.hides(Project.of(last.origin), title) else title,
            question.projects.label(last.origin),
            last.branch or None,
            last.origin.client,
            last.origin.host,
            last.ts,
            list(dict.fromkeys(edit.path for edit in reversed(self._edits)))[:_MAX_FILES],
            _size(self._edits),
            sorted(map(self._turn, self._chosen), key=lambda turn: turn.ts, reverse=True),
            len(self._turns) - len(self._chosen),
            question.projects.colleague(last.origin),
        )

    def own_commits(self) -> list[FileCommit]:
        return [commit for edits in self._turns for commit in self._commits(edits)]

    def _turn(self, edits: list[Edit]) -> ChangingTurn:
        episode = edits[-1].episode
        end = self._shown(self._ending(episode.turn))
        return ChangingTurn(
            episode.key,
            edits[-1].step,
            episode.ts,
            *self._prompts(episode),
            said(end[0], end[0].response, _LENGTH) if end else None,
            self._has_stopped(episode),
            _size(edits),
            self._commits(edits)[-_MAX_COMMITS:],
            self._kept(edits),
        )

    def _ending(self, turn: str) -> list[str]:
        return [hit.key for hit in self._spoken if hit.turn == turn][-1:]

    def _after_ending(self, episode: Episode) -> list[str]:
        """Return the key of the agent's episode that follows the last words of this one's turn."""
        thread = [each.key for each in self._members if each.agent_id == episode.agent_id]
        ending = self._ending(episode.turn)
        return [after for key, after in pairwise(thread) if key in ending]

    def _has_stopped(self, episode: Episode) -> bool:
        """Whether its turn, or the session right after it, ends with steps and no reply."""
        ending = self._episodes.get([*self._ending(episode.turn), *self._after_ending(episode)])
        is_last = not any(
            hit.ts > each.ts for each in ending[-1:] for hit in self._spoken if not hit.agent_id
        )
        last = [episode, *(each for each in ending if is_last or each.turn == episode.turn)]
        return WholeTurn(last, last).is_unfinished

    def _was_under_way(self, opener: Scored) -> bool:
        """Whether the turn's last words led up to more work, or steps followed them."""
        ending = self._episodes.get(self._ending(opener.turn))
        later = self._episodes.get([key for each in ending for key in self._after_ending(each)])
        last = [each for each in ending + later if each.turn == opener.turn][-1:]
        return any(announces(each.response) or leaves_work_open(each) for each in last)

    def _openers(self, episode: Episode) -> list[Scored]:
        """Return the first episode of the person's turn that holds this one, and of each before."""
        main = [hit for hit in self._spoken if not hit.agent_id]
        # A subagent works within the turn that goes on after it.
        after = (hit.turn for hit in main if hit.ts >= episode.ts)
        turn = next(after, main[-1].turn) if episode.subagent and main else episode.turn
        first: dict[str, Scored] = {}
        for hit in main:
            first.setdefault(hit.turn, hit)
            if hit.turn == turn:
                return list(reversed(first.values()))
        return []

    def _prompts(self, episode: Episode) -> tuple[Said | None, Said | None, Said | None]:
        """Return the last prompt that says something, an answer to it, and a question meanwhile."""
        openers, own, aside = self._openers(episode), None, None
        if openers[1:] and (asking := next(iter(self._shown([openers[0].key])), None)):
            is_question = asking.user_message.rstrip().endswith("?")
            earlier = openers[1:_PROMPTS_BACK] if is_question else []
            if count := len(list(takewhile(self._was_under_way, earlier))):
                aside, openers = said(asking, asking.user_message, _LENGTH), openers[count:]
        for opener in openers[:_PROMPTS_BACK]:
            if not (asking := next(iter(self._shown([opener.key])), None)):
                break
            prompt = said(asking, asking.user_message, _LENGTH)
            if titles.of_prompt(asking.user_message, opener is openers[-1])[1] >= TitleRank.COMMAND:
                return prompt, own, aside
            own = prompt if opener is openers[0] else own
        if own:
            return own, None, aside
        return said(episode, episode.user_message, _LENGTH), None, None

    def _shown(self, keys: Sequence[str]) -> list[Episode]:
        """Return the episodes' words, unless a claim withholds them."""
        claims, store = self._question.claim_filter, self._episodes.store
        shown = (each for each in self._episodes.get(keys) if not claims.hides_episode(each))
        return [store.masked(structs.replace(each, steps=(), reasoning="")) for each in shown]

    def _commits(self, edits: list[Edit]) -> list[FileCommit]:
        """Return the commits that hold the edits: as git has them now, or else as recorded."""
        recorded = [commit_after(edit, self._made) for edit in edits]
        found = []
        for made, pairs in groupby(zip(recorded, edits, strict=True), key=lambda pair: pair[0]):
            shown = self._masked(made) if made else None
            found.append(self._in_log([edit for _, edit in pairs], shown) or shown)
        project, claims = Project.of(self._last.origin), self._question.claim_filter
        distinct = {(each.hash, each.subject): each for each in found if each}.values()
        return [each for each in distinct if not claims.hides(project, each.subject)]

    def _masked(self, made: Made) -> FileCommit | None:
        episode = made.episode
        bare = structs.replace(episode, steps=(episode.steps[made.commit.step - 1],))
        found = deeds.commits([self._episodes.store.masked(bare)])
        commit = next((each for each in found if each.hash == made.commit.hash), None)
        return FileCommit(commit.hash, commit.subject, episode.ts) if commit else None

    def _in_log(self, edits: list[Edit], recorded: FileCommit | None) -> FileCommit | None:
        """Return the commit that has these edits, whoever made it and however it was rebased."""
        added, removed = _net(edits)
        earliest = _moved(edits[0].episode.ts, -_BEFORE_REPLY)
        for commit in self._log.commits if self._log else ():
            held = len(added & commit.added) + len(removed & commit.removed)
            has_lines = 2 * held >= max(1, len(added) + len(removed))
            is_recorded = recorded and _logged(commit).subject == recorded.subject
            if commit.ts >= earliest and (has_lines or is_recorded):
                return _logged(commit)
        return None

    def _kept(self, edits: list[Edit]) -> float | None:
        added, lines = _net(edits)[0], self._log.lines if self._log else None
        return round(len(added & lines) / len(added), 2) if added and lines is not None else None


def _grouped(edits: Iterable[Edit], by: Callable[[Edit], str]) -> list[list[Edit]]:
    """Group the edits. The groups are in the order of their last edits."""
    groups: dict[str, list[Edit]] = {}
    for edit in edits:
        group = groups[by(edit)] = groups.pop(by(edit), [])
        group.append(edit)
    return list(groups.values())


def _size(edits: list[Edit]) -> Size:
    changes = [edit.change for edit in edits]
    return Size(
        edits=len(edits),
        by_command=sum(each.added is None for each in changes),
        added=sum(len(each.added or ()) for each in changes),
        removed=sum(len(each.removed) for each in changes),
    )


def _weight(edits: list[Edit]) -> int:
    return sum(structs.astuple(_size(edits)))


def _net(edits: list[Edit]) -> tuple[set[str], set[str]]:
    """Return the telling lines that the edits added and removed, when all were done."""
    added, removed = set[str](), set[str]()
    for edit in edits:
        new, old = (
            {line for line in lines if len(line) >= _TELLING_LINE and MARK_START not in line}
            for lines in (edit.change.added or (), edit.change.removed)
        )
        added, removed = (added - old) | (new - removed), (removed - new) | (old - added)
    return added, removed


def _logged(commit: Logged) -> FileCommit:
    return FileCommit(commit.hash[:12], one_line(commit.subject, 200), commit.ts)


def _moved(ts: str, span: timedelta) -> str:
    try:
        return times.stamp(datetime.fromisoformat(ts) + span)
    except (ValueError, OverflowError):
        return ts
