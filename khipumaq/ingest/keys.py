"""Keeps an episode's key when its words are redacted otherwise than they were.

Codex, OpenCode and Cursor give a message no lasting id, so its key is a digest of its redacted
words. A `khipumaq.keys` line in the archive says which key to use in the place of that digest.
"""

from collections.abc import Callable, Iterator, Mapping

import msgspec

from khipumaq.model import Batch, Episode
from khipumaq.redaction import Redactor
from khipumaq.redaction.marks import has_mark, replaced_texts
from khipumaq.sources.parser import KEYS_RECORD
from khipumaq.store.sqlite import SqliteStore

_LINE_START = b'{"type":"%s"' % KEYS_RECORD.encode()


def keys_line(keys: Mapping[str, str]) -> bytes:
    return msgspec.json.encode({"type": KEYS_RECORD, "keys": keys})


def is_keys_line(line: bytes) -> bool:
    return line.startswith(_LINE_START)


def key_pairs(new: Episode, old: Episode) -> dict[str, str]:
    """For two readings of one episode: each key that it has or names, with what that was."""
    pairs = [(new.key, old.key), (new.turn, old.turn), (new.opener, old.opener)]
    pairs += [(new.twin, old.twin)]
    if len(new.replaces) == len(old.replaces):
        pairs += zip(new.replaces, old.replaces, strict=True)
    pairs += ((ours.id, theirs.id) for ours, theirs in zip(new.steps, old.steps, strict=False))
    return {now: before for now, before in reversed(pairs) if now and before}


class StoredKeys:
    """Finds the stored episodes that a fork or a rewritten file repeats under other keys."""

    def __init__(self, store: SqliteStore, redactor: Redactor, commit: Callable[[], None]) -> None:
        """`commit` stores what has been read so far."""
        self._store, self._redactor, self._commit = store, redactor, commit

    def of(self, batch: Batch, may_repeat: bool) -> dict[str, str]:
        """Without `may_repeat`, only history that is known to be copied is looked for."""
        suspects = [episode for episode in batch.episodes if may_repeat or episode.copied]
        if any(episode.copied and _is_marked(episode) for episode in suspects):
            self._commit()
        named = {i for s in batch.sessions for i in (s.session_id, s.forked_from) if i}
        related = [m.key for i in sorted(named) if suspects for m in self._store.members(i)]
        at_hand = {episode.key for episode in batch.episodes}
        others = [key for key in related if key not in at_hand]
        unknown = [
            episode
            for episode in suspects
            if (others or _may_be_unnamed_fork(episode)) and not self._store.get([episode.key])
        ]
        stored = list(self._store.get(others).values()) if unknown else []
        keys: dict[str, str] = {}
        for episode in unknown:
            for old in self._candidates(episode, stored):
                if old.key not in at_hand and self._is_same(episode, old):
                    keys = key_pairs(episode, old) | keys
                    at_hand.add(old.key)
                    break
        return {now: before for now, before in keys.items() if now != before}

    def _candidates(self, episode: Episode, stored: list[Episode]) -> Iterator[Episode]:
        yield from (old for old in stored if old.number == episode.number)
        if _may_be_unnamed_fork(episode):
            keys = self._store.keys_at(episode.origin.client, episode.ts)
            yield from (e for e in self._store.get(keys).values() if e.number == episode.number)

    def _is_same(self, new: Episode, old: Episode) -> bool:
        """Whether something of them is redacted, and they differ in nothing else."""
        pairs = zip(_words(new), _words(old), strict=True)
        return (_is_marked(new) or _is_marked(old)) and all(
            replaced_texts(ours, self._redactor.text(theirs)) is not None
            or replaced_texts(theirs, ours) is not None
            for ours, theirs in pairs
        )


def _words(episode: Episode) -> tuple[str, str, str]:
    """What its keys can be made from."""
    first_call = episode.steps[0].input if episode.steps else ""
    return episode.user_message, episode.response, first_call


def _is_marked(episode: Episode) -> bool:
    return any(map(has_mark, _words(episode)))


def _may_be_unnamed_fork(episode: Episode) -> bool:
    """OpenCode's forks do not name their parent, but they keep its times."""
    return episode.origin.client == "opencode" and _is_marked(episode)
