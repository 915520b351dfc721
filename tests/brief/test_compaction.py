"""What an agent gets back after a compaction."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from khipumaq.brief.compaction import MAX_LENGTH, text_of
from khipumaq.marks import RECORD_NOTE
from khipumaq.model import Episode, Origin
from tests.support.briefs import after_compaction
from tests.support.transcripts import Claude, Codex


def text_for(prompts):
    origin = Origin("codex", "Ada", "desk", "", "")
    turns = [Episode(f"k{n}", "s", origin, "", f"t{n}", f"t{n}", p) for n, p in enumerate(prompts)]
    return text_of("s", turns, "", str)


def test_it_has_the_turn_in_progress_while_another_process_writes_to_the_store(home):
    work = Claude().user("Round the tax per line.\n\n  Leave `total()` alone.")
    work.tool("Edit", file_path="/srv/shop/tax.py", old_string="a", new_string="b")
    work.bash("pytest", "4 passed in 0.1s").reply("It rounds now.").user("yes")
    agent = Claude(session=work.id, agent="a1").user("A brief that a model wrote")
    agent.tool("Write", file_path="/srv/shop/refund.py", content="x").reply("Written.")
    home.swept(work, Claude().turn("Another session", "Done."))
    home.save(agent)
    work.reply("Going on.").user("Now the refunds")
    work.tool("TodoWrite", todos=[{"content": "Round refunds", "status": "in_progress"}])
    work.bash("pytest -k refund", "1 failed, 3 passed in 0.2s", failed=True)
    with closing(sqlite3.connect(home.store)) as db:
        db.execute("BEGIN IMMEDIATE")
        lines = after_compaction(home, work).splitlines()
    assert lines[0] == RECORD_NOTE
    assert lines[2:] == [
        "The person's prompts, word for word and oldest first:",
        "1. Round the tax per line.",
        "",
        "      Leave `total()` alone.",
        "2. yes",
        "3. Now the refunds",
        "Files changed: “tax.py”, “refund.py”",
        "Open to-dos: “Round refunds” (begun)",
        "Last tests: “pytest -k refund” failed: “1 failed, 3 passed in 0.2s”",
    ]


def test_it_needs_no_store_and_redacts(home):
    token = "ghp_" + "a1B2" * 9
    text = after_compaction(home, Codex().user(f"Log in with {token}"), "codex")
    assert "1. Log in with [redacted:" in text


@pytest.mark.parametrize("setting", ["[khipumaq]\nbrief = no", "[sources]\nexclude = shop"])
@pytest.mark.parametrize("is_stored", [False, True])
def test_the_settings_can_silence_it(home, setting, is_stored):
    work = Claude().turn("Round the tax per line", "It rounds now.")
    home.swept(*[work] * is_stored)
    home.configure(setting)
    assert after_compaction(home, work.user("Now the refunds")) is None


def test_a_forgotten_session_gets_nothing(home):
    work = Claude().turn("Round the tax per line", "It rounds now.")
    home.swept(work)
    home.run("forget", work.id, "--yes")
    assert after_compaction(home, work.user("Now the refunds")) is None


def test_where_room_is_short_constraints_come_first_and_the_last_prompt_is_whole():
    prompts = [f"Please look at module {number}. {'It is slow. ' * 25}" for number in range(80)]
    prompts[7] += "Do not touch the migrations folder."
    text = text_for([*prompts, "Now the refunds"])
    assert text.splitlines()[2:4] == [
        "Constraints from the prompts that are cut or left out below:",
        "8. Do not touch the migrations folder.",
    ]
    assert f"\n1. {prompts[0].strip()}\n" in text
    assert "\n80. Please look at module 79." in text
    assert text.endswith("\n81. Now the refunds")
    assert MAX_LENGTH - 300 < len(text) <= MAX_LENGTH


def test_a_prompt_that_is_cut_says_where_the_rest_is():
    text = text_for(["Read this log: " + "line of the log\n" * 9000])
    assert text.endswith("\n  … recall(k0) has the rest.")
    assert MAX_LENGTH - 100 < len(text) <= MAX_LENGTH


@pytest.mark.parametrize("lengths", [[5900], [12_000], [4000, 4000], [9000, 30, 2500]])
def test_prompts_that_are_cut_fill_the_room(lengths):
    text = text_for([("Build the cart so that it shows things. " * 400)[:n] for n in lengths])
    assert MAX_LENGTH - 100 < len(text) <= MAX_LENGTH


PIECES = st.sampled_from(["\n", "\u2028", " ", "x", "Never do it. ", "Last tests: ", "7. ", "é"])
PROMPTS = st.builds(lambda some, n: "".join(some) * n, st.lists(PIECES), st.integers(1, 400))


@settings(max_examples=60)
@given(st.lists(PROMPTS, min_size=1, max_size=12))
def test_no_prompt_overruns_the_limit_or_passes_for_a_line_of_ours(prompts):
    text = text_for(prompts)
    assert len(text) <= MAX_LENGTH
    assert bool(text) == any(map(str.strip, prompts))
    assert not any(line.startswith("Last tests") for line in text.splitlines())
