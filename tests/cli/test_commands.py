import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.home import said
from tests.support.transcripts import Claude, Codex

HOSTILE = "walrus \x1b]0;title\x07\x1b[2J\x9b31m\r\x08\u202e\x1bc tusk"


def in_terminal(home, *args):
    """What the command writes to a terminal."""
    ours, theirs = pty.openpty()
    home.variables["TERM"] = "xterm"
    process = home.start(*args, stdout=theirs, stderr=theirs)
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while data := os.read(ours, 65536):
            output += data
    os.close(ours)
    assert process.wait() == 0
    return output.decode().replace("\r\n", "\n")


@pytest.mark.slow
def test_stored_text_cannot_send_escape_codes_to_a_terminal(home):
    session = Claude(f"/srv/{HOSTILE}").user(HOSTILE, gitBranch=HOSTILE).think(HOSTILE)
    session.bash(HOSTILE, HOSTILE, failed=True).tool(HOSTILE, file_path=HOSTILE)
    session.tool("Write", content=HOSTILE).reply(HOSTILE, model=HOSTILE)
    home.write(f".claude/projects/{HOSTILE}/s.jsonl", bytes(session) + b"bad\n")
    outputs = [home.run("sweep", color=True).stdout]
    for args in (
        ["search", "walrus"],
        ["search", "walrus", "--scope", "x"],
        ["search", "walrus", "--json"],
        ["recall", session.records[-1]["uuid"]],
        ["show", session.id],
        ["sessions"],
        ["describe"],
        ["dump"],
    ):
        outputs.append(in_terminal(home, *args))
    for output in outputs:
        assert "tusk" in output
        without_our_colours = re.sub(r"\x1b\[\d+m", "", output)
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", without_our_colours)


def test_a_terminal_gets_progress_and_colour_and_a_pipe_gets_neither(home):
    home.save(Claude().turn("About the walrus", "Done."))
    swept = in_terminal(home, "sweep")
    assert "Reading" in swept
    assert swept.endswith("Read 1 file, stored 1 new episode.\n")
    assert re.search(r"\x1b\[1mwalrus\x1b\[0m", in_terminal(home, "search", "walrus"))
    assert "1 episode in 1 session" in in_terminal(home, "describe")
    assert home.run("sweep", "--all").stderr == ""
    assert "  About the walrus\n" in home.run("search", "walrus").stdout
    assert json.loads(home.run("describe").stdout)["episodes"] == 1


def test_a_query_may_be_several_arguments_and_look_like_options(home):
    home.swept(Claude().turn("commit --no-verify", "Done."), Claude().turn("commit hash", "Done."))
    assert home.json("search", "--no-verify")["total"] == 1
    assert home.json("search", "commit", "-hash", "--limit", 5)["total"] == 1


def test_dump_ends_quietly_when_its_reader_does(home):
    home.swept(*(Claude().turn("Ask " * 9999, "Done.") for _ in range(9)))
    process = home.start("dump")
    assert json.loads(process.stdout.readline())["response"] == "Done."
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_output_survives_a_locale_that_is_not_utf8(home):
    home.swept(Claude().turn("walrus 合計", "Done."))
    home.variables["PYTHONIOENCODING"] = "latin-1"
    assert b"walrus ??" in home.start("search", "walrus").communicate()[0]
    assert "合計".encode() in home.start("dump").communicate()[0]


@pytest.mark.parametrize(
    ("command", "needless"),
    [("search walrus", {"khipumaq.clients.parser"}), ("sweep", {"khipumaq.search", "re2"})],
)
def test_a_search_and_an_idle_sweep_load_only_what_they_need(home, command, needless):
    home.swept(Claude().turn("walrus", "Tusks."))
    code = "import sys, khipumaq.cli.main as m; m.main(standalone_mode=False); print(*sys.modules)"
    line = [sys.executable, "-c", code, *command.split()]
    loaded = subprocess.check_output(line, env=home.env, cwd=home.path, text=True).split()
    assert "khipumaq.store" in loaded
    heavy = {"mcp", "pydantic", "rich", "numpy", "arango", "khipumaq.ingest.workers"}
    assert not (heavy | needless).intersection(loaded)


def test_the_xdg_variables_are_honoured(home):
    home.variables |= {
        f"XDG_{name}_HOME": str(home.path / name) for name in ("DATA", "STATE", "CONFIG")
    }
    home.write("CONFIG/khipumaq/db-config.ini", "[khipumaq]\nperson = Ada\n")
    assert home.swept(Claude().turn("One", "Two"))[0]["person"] == "Ada"
    assert (home.path / "DATA/khipumaq/store.db").exists()
    assert (home.path / "STATE/llm-memory/events.jsonl").exists()
    assert not (home.path / ".local").exists()


def test_a_data_folder_that_cannot_be_made_is_a_clear_failure(home):
    home.write(".local/share", "a file")
    assert "Check permissions" in home.run("sweep", code=1).stderr


def test_the_demo_finds_its_invented_sessions_and_leaves_nothing(home):
    home.save(Claude().turn("My own walrus", "Done."))
    output = home.run("demo", "--text").stdout
    assert output.count("1–1 of 1.") == 4
    assert "[redacted:url-password]" in output
    assert "Nothing matches" in home.run("demo", "--text", "walrus").stdout
    assert [path.name for path in home.path.iterdir()] == [".claude"]


def test_ingest_reads_one_session_with_its_subagents(home):
    parent = Claude().turn("One", "Two")
    nested = Claude(session=parent.id, agent="a1").turn("Brief", "Nested")
    beside, others = (
        Claude(session=s, agent="a2").turn("Brief", "Beside") for s in (parent.id, "x")
    )
    path = home.save(parent, nested, Claude().turn("Not", "This"))
    home.write(path.with_name("agent-a2.jsonl"), beside)
    home.write(path.with_name("agent-a3.jsonl"), others)
    hook = json.dumps({"transcript_path": str(path)})
    assert home.json("ingest", "claude-session", input=hook)["episodes"] == 3
    assert {episode["session_id"] for episode in home.dump()} == {parent.id}
    assert home.sweep()["unchanged"] == 3


def test_ingest_codex_prefers_the_subagents_file_and_takes_labels(home):
    parent, child = (home.save(Codex().turn("Ask", name)) for name in ("Parent", "Child"))
    hook = json.dumps({"transcript_path": str(parent), "agent_transcript_path": str(child)})
    home.run("ingest", "codex", "--label", "L", "--host", "H", "--machine-id", "M", input=hook)
    (episode,) = home.dump()
    assert [episode[name] for name in ("response", "project", "host", "machine_id")] == [
        "Child",
        "L",
        "H",
        "M",
    ]


def test_ingest_codex_all_and_dry_run(home):
    home.save(Codex().turn("One", "Two"))
    home.write("backup/2026/03/01/rollout-x.jsonl", Codex().turn("Three", "Four"))
    assert home.json("ingest", "codex", "--all", "--dry-run")["episodes"] == 1
    assert not home.store.exists()
    home.run("ingest", "codex", "--all", "--root", home.path / "backup")
    assert said(home.dump()) == [("Three", "Four")]


@pytest.mark.parametrize(
    ("args", "stdin"),
    [
        (["claude-session", "missing.jsonl"], ""),
        (["claude-session", "/"], ""),
        (["claude-session"], "not JSON"),
        (["codex"], '{"transcript_path": "/missing"}'),
        (["codex", __file__, "--all"], ""),
    ],
)
def test_ingest_without_a_transcript_is_wrong_usage(home, args, stdin):
    assert "Give" in home.run("ingest", *args, input=stdin, code=2).stderr


def test_ingest_of_the_other_clients_file_is_refused_and_left_for_the_sweep(home):
    rollout, session = home.save(Codex().turn("One", "Two")), home.save(Claude().turn("A", "B"))
    assert "khipumaq ingest codex" in home.run("ingest", "claude-session", rollout, code=2).stderr
    assert "khipumaq ingest claude-session" in home.run("ingest", "codex", session, code=2).stderr
    assert home.sweep()["episodes"] == 2


def test_ingest_runs_as_a_module_too(home):
    path = home.save(Claude().turn("One", "Two"))
    subprocess.run(
        [sys.executable, "-m", "khipumaq.ingest", "claude-session", path], env=home.env, check=True
    )
    assert said(home.dump()) == [("One", "Two")]
