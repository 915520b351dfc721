"""Real people's sessions, with model-labelled probes: see tests/data/README.md."""

import json

import pytest

from tests.support.client_homes import unpack
from tests.support.home import Home, by_key
from tests.support.isolation import TEST_DATA

ARCHIVE = TEST_DATA / "public-home.tar.xz"
pytestmark = pytest.mark.skipif(
    not ARCHIVE.exists(), reason="public-home.tar.xz is not in $KHIPUMAQ_TEST_DATA"
)


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    public = Home(tmp_path_factory.mktemp("public"))
    unpack(ARCHIVE, public.path)
    public.report = public.sweep()
    public.episodes = by_key(public.dump())
    public.probes = list(map(json.loads, (public.path / "probes.jsonl").read_bytes().splitlines()))
    return public


def texts(episode, kind):
    return {
        "user": [] if episode["subagent"] else [episode["user_message"]],
        "assistant": [episode["response"]],
        "error": [step["output"] for step in episode["steps"] if step["failed"]],
        "command": [step["command"] or "" for step in episode["steps"]],
    }[kind]


@pytest.mark.parametrize("kind", ["user", "assistant", "error", "command"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_every_probe_is_among_the_first_three_hits(public, kind, quote):
    probes = [probe for probe in public.probes if probe["kind"] == kind]
    assert probes
    for probe in probes:
        hits = public.search(f"{quote}{probe['phrase']}{quote}", "--limit", 3)["hits"]
        found = (public.episodes[hit["key"]] for hit in hits)
        assert any(
            probe["phrase"] in text and episode["source_file"].endswith(probe["file"])
            for episode in found
            for text in texts(episode, kind)
        ), probe


def test_injected_text_is_in_no_persons_prompt(public):
    typed = "\n".join(text for e in public.episodes.values() for text in texts(e, "user"))
    phrases = [probe["phrase"] for probe in public.probes if probe["kind"] == "not_user"]
    assert phrases
    assert [phrase for phrase in phrases if phrase in typed] == []


def test_only_the_three_glued_lines_are_reported(public):
    reasons = [problem["reason"] for problem in public.report["problems"]]
    assert reasons == ["2 records on one line; all were kept"] * 3
    assert public.report["episodes"] == len(public.episodes)


def test_the_store_is_sound(public):
    public.assert_sound()


def seen(public, text):
    return public.json("seen-error", input=text)["matches"][0]


def seen_at(public, key):
    (episode,) = (each for name, each in public.episodes.items() if name.startswith(key))
    return seen(public, episode["steps"][0]["output"])


def marked(match):
    return [step["command"] or step["tool"] for step in match["fix"] if step["mattered"]]


def test_a_pasted_error_comes_with_its_cause_and_the_edits_that_followed(public):
    match = seen(public, "too many ref-update commands")
    assert (match["pasted"], match["fixed"]) == (True, False)
    assert "Root cause" in match["explanation"]
    assert any(step["edit"] for step in match["followed"])


def test_a_pasted_error_is_fixed_on_the_persons_word(public):
    error = "pkt-line 1: cannot read hash, pkt-line too short (# service=git-receive-pack)"
    match = seen(public, error)
    assert (match["evidence"], match["success"]) == ("person", "the kubernetes test worked now")
    assert "apply_patch" in marked(match)


def test_no_fix_is_claimed_from_a_piped_retry_or_from_unrelated_steps(public):
    lint = seen_at(public, "bec6df1f")
    assert lint["success_key"].startswith("a0599f7e")
    assert any(step["edit"] for step in lint["fix"])
    assert not seen(public, "zsh: no matches found: .goreleaser*")["fixed"]


def test_the_one_change_that_mended_an_error_is_marked(public):
    assert marked(seen_at(public, "8abf4fa8")) == ["Edit"]
    (mended,) = marked(seen(public, "undefined: gitproto"))
    assert "progress.go" in mended
    index = seen(public, "fatal: unable to read e53647ba1f1e5203bedff558b482f178db045555")
    assert marked(index) == ["git read-tree HEAD 2>&1"]
    assert "corrupted index file" in index["explanation"]
