"""Finds the sessions that were handed private text, and that `share` has come to cover since.

An agent is answered from all that its session may know at the time, and what it is told is in its
transcript. So each answer is judged by the settings that were in force when it was given.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from khipumaq import times
from khipumaq.config import Settings
from khipumaq.config.entries import EVERY_PROJECT, Entry
from khipumaq.marks import HINT_START
from khipumaq.model import Origin, Session
from khipumaq.privacy import Privacy, Unshared
from khipumaq.redaction import Redactor
from khipumaq.store import archive
from khipumaq.store.local import Terms
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system import containers


def with_todays(
    history: tuple[Terms, ...], settings: Settings, privacy: Privacy
) -> tuple[Terms, ...]:
    """Return the history of the settings, with today's at its end."""
    today = Terms("", settings.share, settings.share_since, privacy.kept_patterns)
    if any(each.kept for each in (*history, today)):
        # A private project's name may be a secret, and is then stored only as its mark.
        mask = Redactor(settings).text
        *masked, today = (
            structs.replace(each, kept=tuple(map(mask, each.kept))) for each in (*history, today)
        )
        history = tuple(masked)
    if history and structs.replace(history[-1], start="") == today:
        return history
    # They were in force once the file was put there, or the container was made with its variable.
    files = containers.MARKS if settings.uses_variable else [settings.dirs.config_file]
    start = min(times.read_time(containers.changed_at(files)), times.stamp(times.now()))
    return *(history or [Terms("", (), "", today.kept)]), structs.replace(today, start=start)


class Quoting:
    def __init__(self, local: SqliteStore, settings: Settings, history: Sequence[Terms]) -> None:
        self._local, self._start = local, history[-1].start
        self._rules = [(each.start, _rules_under(each, settings, local)) for each in history]

    def may_quote(self, session: Session) -> bool:
        """Whether it got an answer or a hint at a time when the team could not read it."""
        if session.started >= self._start:
            return False
        for ts, origin in self._answers(session):
            rules = [rules for start, rules in self._rules if start <= ts][-1]
            if ts < self._start and (
                rules.is_local_only(origin) or rules.is_too_early(session.started)
            ):
                return True
        return False

    def _answers(self, session: Session) -> Iterator[tuple[str, Origin]]:
        local, name = self._local, session.session_id
        for episode in local.get([member.key for member in local.members(name)]).values():
            if any(step.recalled for step in episode.steps):
                yield episode.ts, episode.origin
        for chunk in (each for chain in local.chains([name]) for each in local.chunks(chain.id)):
            for line in (archive.unpack(chunk) or b"").splitlines():
                if HINT_START.encode() in line:
                    yield times.read_time(json.loads(line).get("timestamp")), session.origin


def _rules_under(terms: Terms, settings: Settings, local: SqliteStore) -> Unshared:
    # Where everything is shared now, only what stays on this machine can still be private.
    is_all = EVERY_PROJECT in settings.share
    share, since = (settings.share, "") if is_all else (terms.share, terms.since)
    then = replace(settings, entries=(), exclude=(), local_only=terms.kept, share_since=since)
    return Unshared(replace(then, shared_entries=(Entry("share", "", share),)), local)
