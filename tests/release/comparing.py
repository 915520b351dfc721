"""Compares today's records with the release's, in all that a later release must not change.

Titles, projects, branches and the order of hits are worked out from the record, and may improve.
"""

import re

from tests.release.machines import SECRET

_OF_AN_EPISODE = (
    *("key", "session_id", "turn", "client", "person", "host", "machine_id", "ts", "model"),
    *("subagent", "agent_id", "user_message", "response", "reasoning", "steps"),
)
_OF_A_NOTE = ("id", "text", "person", "host", "ts", "private", "supersedes", "superseded_by")
_MARK = re.compile(r"\[redacted:[^\]]+\]")


def holds(now, then):
    """Whether a JSON value has all that the release's had. A mark may have become other text."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(n in now and holds(now[n], then[n]) for n in then)
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    if isinstance(then, str) and isinstance(now, str):
        pattern = ".+".join(map(re.escape, _MARK.split(then)))
        return SECRET not in now and bool(re.fullmatch(pattern, now))
    return now == then


def assert_same_episodes(found, expected, but=()):
    """No episode is lost, changed, split or doubled. `but` names fields that may differ."""
    _assert_same(found, expected, "key", [name for name in _OF_AN_EPISODE if name not in but])


def assert_same_notes(found, expected):
    _assert_same(found, expected, "id", _OF_A_NOTE)


def _assert_same(found, expected, key, fields):
    assert expected
    assert sorted(each[key] for each in found) == sorted(each[key] for each in expected)
    by_key = {each[key]: each for each in found}
    for then in expected:
        now = by_key[then[key]]
        for name in fields:
            assert holds(now[name], then[name]), f"{name} of {then[key]}: {now[name]!r}"
