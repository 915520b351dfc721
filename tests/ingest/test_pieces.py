"""Ingesting a file in arbitrary pieces equals ingesting it whole."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.home import Home, append, by_key
from tests.support.transcripts import Claude, Codex

pytestmark = pytest.mark.slow

CUTS = st.lists(st.floats(0, 1), min_size=1, max_size=6)
WORDS = st.sampled_from(["yes", "go on", "größe 合計 🚀", "a\u2028b", "/clear"])
CALLS = st.sampled_from("abc")


def outcome(home):
    sessions = home.json("sessions")["sessions"]
    return {
        "episodes": by_key(home.dump()),
        "order": {
            s["session_id"]: [e["key"] for e in home.json("show", s["session_id"])["episodes"]]
            for s in sessions
        },
        "archive": home.archived(),
        "problems": home.sweep("--all")["problems"],
    }


def assert_pieces_equal_whole(name, data, cuts):
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch))
        path = home.write(name, data)
        home.sweep()
        whole = outcome(home)
        shutil.rmtree(home.path / ".local")
        path.write_bytes(b"")
        # Half of the cuts fall anywhere, inside characters too, and half at the end of a line.
        offsets = [int(cut * len(data)) for cut in cuts]
        offsets[::2] = [data.rfind(b"\n", 0, offset) + 1 for offset in offsets[::2]]
        for offset in [*sorted(offsets), len(data)]:
            append(path, data[path.stat().st_size : offset])
            home.sweep()
        assert outcome(home) == whole
        home.assert_sound()


@settings(max_examples=80)
@given(data=st.data(), cuts=CUTS)
def test_the_real_clients_files(client_homes, data, cuts):
    plain = [(name, path) for name, path in client_homes.transcripts() if path.suffix == ".jsonl"]
    name, path = data.draw(
        st.sampled_from([file for file in plain if file[1].stat().st_size > 1000])
    )
    assert_pieces_equal_whole(name, path.read_bytes(), cuts)


def acts(*alternatives):
    return st.lists(
        st.one_of(*(st.tuples(st.just(act), *rest) for act, *rest in alternatives)),
        min_size=4,
        max_size=25,
    )


def played(transcript, script):
    for act, *arguments in script:
        act(transcript, *arguments)
    return transcript


@settings(max_examples=120)
@given(
    agent=st.sampled_from([None, None, "a1"]),
    script=acts(
        (Claude.user, WORDS),
        (Claude.reply, WORDS),
        (Claude.think, WORDS),
        (Claude.queued, WORDS),
        (Claude.call, CALLS, st.just("Bash")),
        (Claude.result, CALLS, WORDS, st.booleans()),
        (lambda session, words: session.queue("enqueue", content=words), WORDS),
        (Claude.queue, st.sampled_from(["dequeue", "remove", "popAll"])),
        (lambda session, words: session.user(words, isMeta=True), WORDS),
    ),
    cuts=CUTS,
)
def test_any_claude_code_session(agent, script, cuts):
    session = played(Claude(agent=agent).entry("system"), script)
    assert_pieces_equal_whole(session.name, bytes(session), cuts)


@settings(max_examples=120)
@given(
    generation=st.sampled_from([{"turn_ids": False}, {}, {"paginated": True}]),
    script=acts(
        (Codex.user, WORDS, st.booleans()),
        (Codex.reply, WORDS),
        (Codex.message, st.sampled_from(["user", "assistant"]), WORDS),
        (Codex.bash, WORDS, WORDS, st.booleans()),
        (Codex.call, CALLS, st.just("shell")),
        (Codex.result, CALLS, WORDS),
        (lambda rollout, call: rollout.completed("CommandExecution", id=call, exit_code=1), CALLS),
        (lambda rollout, words: rollout.event("agent_reasoning", text=words), WORDS),
    ),
    cuts=CUTS,
)
def test_any_codex_session(generation, script, cuts):
    rollout = played(Codex(**generation), script)
    assert_pieces_equal_whole(rollout.name, bytes(rollout), cuts)


@settings(max_examples=40)
@given(
    damage=st.lists(
        st.sampled_from([b"", b"\0\0\0\n", b"{cut\n", b'{"type":"x","y', b"\xff\n"]),
        min_size=6,
        max_size=6,
    ),
    cuts=CUTS,
)
def test_a_damaged_file(damage, cuts):
    session = Claude().turn("One", "Two").user("Three").bash("make").reply("Four")
    data = b"".join(line for pair in zip(damage, session.lines(), strict=True) for line in pair)
    assert_pieces_equal_whole(session.name, data, cuts)
