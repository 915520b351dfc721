"""What `restore` writes on one machine, and what it refuses."""

import json
import os
import pty
import shlex
import shutil
import stat
import subprocess
import tracemalloc
from pathlib import Path

import pytest
import zstandard

from khipumaq.restore import restore_command, resume_command
from khipumaq.system import wsl
from khipumaq.system.files import write_record
from khipumaq.system.paths import Dirs
from tests.support.client_homes import CLAUDE, CODEX, unpack
from tests.support.home import append, by_key
from tests.support.isolation import TEST_DATA
from tests.support.transcripts import Claude, Codex, line, spawned_by

TOKEN = "ghp_" + "aB3" * 12
BOTH = pytest.mark.parametrize("client", [Claude, Codex])


def wipe(home):
    for name in (".claude", ".codex"):
        shutil.rmtree(home.path / name, ignore_errors=True)


def lose(home, *transcripts):
    """Archive them, and delete the clients' folders."""
    home.swept(*transcripts)
    wipe(home)
    return transcripts[0]


def records(file):
    return [json.loads(each) for each in Path(file).read_bytes().split(b"\n") if each]


def files(folder):
    """All but khipumaq's own. A folder stands for itself."""
    found = (path for path in folder.rglob("*") if ".local" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in found}


def refused(home, *args, code=1):
    before = files(home.path.parent)
    result = home.run("restore", *args, code=code)
    assert files(home.path.parent) == before
    assert result.stdout == ""
    return " ".join(result.stderr.split())


def folder(home, name="src/shop"):
    (home.path / name).mkdir(parents=True, exist_ok=True)
    return home.path / name


@BOTH
def test_a_session_comes_back_byte_for_byte_private_and_new(home, client):
    session = client(str(folder(home))).user("walrus\u2028é").bash("ls").reply("Done.")
    os.utime(home.save(session), (1e9, 1e9))
    home.sweep()
    wipe(home)
    shown = home.run("restore", session.id[:8]).stdout
    file = home.path / session.name
    assert file.read_bytes() == bytes(session)
    # Claude Code deletes by the file's time.
    assert file.stat().st_mtime >= home.store.stat().st_mtime - 3600
    made = [path for path in files(home.path) if "src" not in path.parts]
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o600, 0o700}
    assert [path for path in made if path.is_file()] == [file]
    program = "claude --resume" if client is Claude else "codex resume"
    assert shown.splitlines()[-1] == f"  cd {home.path}/src/shop && {program} {session.id}"
    assert home.sweep()["episodes"] == 0
    assert len(home.archived()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CLAUDE, *CODEX, "public-home"])
def test_every_session_of_a_home_comes_back_and_a_sweep_changes_nothing(home, client_homes, name):
    if name != "public-home":
        client_homes.copy(name, home)
    elif (TEST_DATA / "public-home.tar.xz").exists():
        unpack(TEST_DATA / "public-home.tar.xz", home.path)
    else:
        pytest.skip("public-home.tar.xz is not in $KHIPUMAQ_TEST_DATA")
    home.sweep()
    before, sessions = by_key(home.dump()), home.json("sessions", "--limit", 1000)["sessions"]
    found = [*home.path.glob(".claude/projects/*/*.jsonl"), *home.path.glob(".codex/**/rollout-*")]
    main_files = " ".join(file.name for file in found if file.stat().st_size)
    whole = {s["session_id"] for s in sessions if s["session_id"] in main_files}
    wipe(home)
    for session in sessions:
        if session["session_id"] in whole:
            home.run("restore", session["session_id"], "--cwd", folder(home, "new place"))
        else:
            assert "cannot be restored" in home.run("restore", session["session_id"], code=1).stderr
    assert home.sweep()["episodes"] == 0
    assert by_key(home.dump()) == before
    # The restored files alone give the same episodes, the subagents' too.
    shutil.rmtree(home.store.parent)
    assert home.sweep()["problems"] == []
    again = by_key(home.dump())
    expected = {key: e for key, e in before.items() if e["session_id"] in whole}
    assert expected
    for key, episode in expected.items():
        assert [again[key][field] for field in ("user_message", "response")] == [
            episode["user_message"],
            episode["response"],
        ]
        assert len(again[key]["steps"]) == len(episode["steps"])


def test_side_files_come_back_and_the_transcript_points_at_them(home, client_homes):
    client_homes.copy("claude-2.1.358", home)
    session = "4613d2fc-ccf7-4ee0-a993-5e12ca375f34"
    (old,) = home.path.glob(f".claude/projects/*/{session}")
    output = (old / "tool-results/bgzc7g2wc.txt").read_bytes()
    meta = records(old / "subagents/agent-a38d4a477e2a61bd5.meta.json")
    home.sweep()
    wipe(home)
    file = Path(home.json("restore", session, "--cwd", folder(home))["file"])
    new = file.with_suffix("")
    assert (new / "tool-results/bgzc7g2wc.txt").read_bytes() == output
    assert records(new / "subagents/agent-a38d4a477e2a61bd5.meta.json") == meta
    assert f"saved to: {new}/tool-results/bgzc7g2wc.txt" in file.read_text()
    assert "khipumaq." not in file.read_text()


@pytest.mark.parametrize(
    ("old", "below", "elsewhere"),
    [
        ("/srv/shop", "/srv/shop/api/v2", "/srv/shopping"),
        (r"C:\Users\ada\shop", r"c:\Users\ada\shop\api\v2", r"D:\shop"),
    ],
)
def test_the_folder_and_those_below_it_are_moved_and_no_words(home, old, below, elsewhere):
    session = (
        Claude(old).user(f"Look in {old}").reply("One.", cwd=below).reply("Two.", cwd=elsewhere)
    )
    lose(home, session)
    new = folder(home, "my site_v2.é")
    file = Path(home.json("restore", session.id, "--cwd", new)["file"])
    assert file.parent.name.endswith("-home-my-site-v2--")
    assert [record["cwd"] for record in records(file)] == [str(new), f"{new}/api/v2", elsewhere]
    assert [r["message"] for r in records(file)] == [r["message"] for r in session.records]


def test_on_wsl_a_windows_folder_is_reached_through_its_drive(home):
    session = lose(home, Codex(r"C:\Users\ada\shop").turn("walrus", "Done."))
    shop = folder(home, "mnt/c/Users/ada/shop")
    side = wsl.Windows("pc", "1", "Ubuntu", home.path / "mnt", *[shop.parent] * 3)
    write_record(wsl.file(Dirs(home.env)), side)
    restored = home.json("restore", session.id)
    assert restored["cwd"] == records(home.path / session.name)[0]["payload"]["cwd"] == str(shop)


@pytest.mark.parametrize("typed", [".", "../link", "~/link/"])
def test_cwd_may_be_relative_or_a_link(home, monkeypatch, typed):
    session = lose(home, Codex().turn("walrus", "Done."))
    (home.path / "link").symlink_to(folder(home, "shop"))
    monkeypatch.chdir(home.path / "shop")
    restored = home.json("restore", session.id, "--cwd", typed)
    assert restored["cwd"] == records(restored["file"])[0]["payload"]["cwd"] == f"{home.path}/shop"


@pytest.mark.parametrize("name", ["missing", "", "two\nlines", "\x1b[2J", "back\\slash"])
def test_a_cwd_that_cannot_be_used_is_wrong_usage(home, name):
    session = lose(home, Claude().turn("walrus", "Done."))
    if name not in ("missing", ""):
        folder(home, name)
    assert "--cwd" in refused(home, session.id, "--cwd", name and home.path / name, code=2)


def test_the_command_holds_an_odd_folder_as_one_word(home):
    odd = folder(home, 'it\'s  "a" $(touch x) `y`; é')
    session = lose(home, Claude(str(odd)).turn("\x1b]0;title\x07walrus", "Done."))
    shown = home.run("restore", session.id).stdout
    assert "\x1b" not in shown
    words = shlex.split(shown.splitlines()[-1])
    assert words == ["cd", str(odd), "&&", "claude", "--resume", session.id]


@BOTH
def test_without_its_folder_it_is_written_as_it_was(home, client):
    session = lose(home, client("/srv/no such shop").turn("walrus", "Done."))
    restored = home.json("restore", session.id)
    assert (home.path / session.name).read_bytes() == bytes(session)
    assert restored["cwd"] is None
    assert "cd " not in restored["command"]
    assert "--cwd" in restored["notices"][0]


def test_without_its_folder_it_takes_the_checkout_that_one_is_in(home, monkeypatch):
    session = lose(home, Claude("/srv/gone/shop").turn("walrus", "Done."))
    monkeypatch.chdir(folder(home))
    assert home.json("restore", session.id)["cwd"] == str(folder(home))


@BOTH
def test_a_file_that_has_it_all_is_kept(home, client):
    session = client().turn(f"Use {TOKEN}", f"I will use {TOKEN}.")
    home.swept(session)
    for step in ("the original", "restored", "continued"):
        if step == "restored":
            wipe(home)
            home.run("restore", session.id, "--cwd", folder(home))
        (file,) = home.path.glob(".c*/**/*.jsonl")
        if step == "continued":
            done = len(session.records)
            append(file, b"".join(session.turn("More", "More.").lines()[done:]))
        before = files(home.path)
        again = home.json("restore", session.id)
        assert (again["written"], again["kept"]) == ([], [str(file)])
        assert files(home.path) == before
        assert (TOKEN in file.read_text()) == (step == "the original")
    assert home.run("restore", session.id).stdout.startswith("Already here")


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("other", ["shorter", "edited", "unrelated", "empty", "dead link"])
def test_a_different_file_is_never_overwritten_and_nothing_else_is_written(home, client, other):
    session = client().turn("walrus", "One.").turn("narwhal", "Two.")
    helper = (
        Claude(session=session.id, agent="a1")
        if client is Claude
        else Codex(source=spawned_by(session))
    )
    lose(home, session, helper.turn("Count", "Three."))
    file = home.write(
        session.name,
        {
            "shorter": b"".join(session.lines()[:-2]),
            "edited": bytes(session).replace(b"One.", b"Uno."),
            "unrelated": b"my notes\n",
        }.get(other, b""),
    )
    if other == "dead link":
        file.unlink()
        file.symlink_to(home.path / "elsewhere")
    assert f"{file} is there already" in refused(home, session.id)
    file.unlink()
    assert len(home.json("restore", session.id)["written"]) == 2


def test_a_second_folder_gets_a_copy_from_claude_code_and_none_from_codex(home):
    claude, codex = Claude().turn("walrus", "Done."), Codex().turn("narwhal", "Done.")
    home.swept(claude, codex)
    copied, kept = (home.json("restore", s.id, "--cwd", folder(home)) for s in (claude, codex))
    assert records(copied["file"])[0]["cwd"] == str(folder(home))
    assert "also in" in copied["notices"][0]
    assert kept["written"] == []
    assert "names another folder" in kept["notices"][0]
    for session in (claude, codex):
        assert (home.path / session.name).read_bytes() == bytes(session)


def test_only_what_is_missing_is_written(home):
    session = Claude().turn("walrus", "Done.")
    helper = Claude(session=session.id, agent="a1").turn("Count", "Three.")
    home.swept(session, helper)
    (home.path / helper.name).unlink()
    assert home.json("restore", session.id)["written"] == [str(home.path / helper.name)]


def test_a_compressed_or_archived_rollout_counts_as_there(home):
    session = lose(home, Codex().turn("walrus", "Done."))
    name = f".codex/archived_sessions/{Path(session.name).name}.zst"
    home.write(name, zstandard.compress(bytes(session)))
    restored = home.json("restore", session.id)
    assert restored["written"] == []
    assert restored["command"] == f"codex unarchive {session.id} && codex resume {session.id}"


@BOTH
def test_the_fullest_version_of_a_file_that_was_cut_down_is_taken(home, client):
    session = client().turn("walrus", "One.").turn("narwhal", "Two.")
    home.swept(session)
    home.write(session.name, b"".join(session.lines()[:-2]).replace(b"main", b"trunk") + b"\n")
    home.sweep()
    assert len(home.archived()) == 2
    wipe(home)
    home.run("restore", session.id)
    assert (home.path / session.name).read_bytes() == bytes(session)


def test_of_a_migrated_rollout_the_new_form_is_taken(home, client_homes):
    for name in ("codex-0.124.0", "codex-0.169.0-migrated"):
        client_homes.copy(name, home)
        home.sweep()
        wipe(home)
    restored = home.json("restore", "01a2acfa-22f9")
    assert [records(f)[0]["payload"]["history_mode"] for f in restored["written"]] == [
        "paginated"
    ] * 2
    assert not any("Another version" in notice for notice in restored["notices"])


FORK, PARENT = "01a2acf4-0a26", "01a2acf3-81cc"


@pytest.fixture
def forked(home, client_homes):
    client_homes.copy("codex-0.169.0", home)
    return [next(home.path.glob(f".codex/sessions/**/*{each}*")) for each in (FORK, PARENT)]


@pytest.mark.parametrize("parent_is_here", [False, True])
def test_a_fork_points_at_the_right_byte_of_its_parent(home, forked, parent_is_here):
    fork, parent = forked
    home.sweep()
    fork.unlink()
    if not parent_is_here:
        parent.unlink()
    restored = home.json("restore", FORK, "--cwd", folder(home))
    assert len(restored["written"]) == 2 - parent_is_here
    base = records(fork)[0]["payload"]["history_base"]
    rest = parent.read_bytes()[base["end_byte_offset"] :]
    assert json.loads(rest.partition(b"\n")[0])["ordinal"] == base["end_ordinal_exclusive"]


@pytest.mark.parametrize("lines", [0, 50])
def test_a_fork_without_its_history_is_refused(home, forked, lines):
    parent = forked[1]
    parent.write_bytes(b"".join(parent.read_bytes().splitlines(keepends=True)[:lines]))
    home.sweep()
    wipe(home)
    assert f"earlier turns are in the rollout {PARENT}" in refused(home, FORK)


def test_a_fork_that_is_here_and_would_lose_its_place_is_named(home, forked):
    fork, parent = forked
    home.sweep()
    parent.unlink()
    notices = home.json("restore", PARENT, "--cwd", folder(home))["notices"]
    assert any(notice.startswith(f"{fork} builds on the old bytes") for notice in notices)


def test_a_session_in_a_file_of_another_name_ends_where_it_did(home):
    first = Claude().turn("walrus", "One.")
    second = Claude().turn("narwhal", "Two.")
    home.write(second.name, bytes(first) + bytes(second))
    home.sweep()
    wipe(home)
    home.run("restore", first.id)
    assert (home.path / first.name).read_bytes() == bytes(first)


def test_altered_thinking_goes_and_the_rest_stays_linked(home):
    spoilt = {"type": "thinking", "thinking": f"It is {TOKEN}", "signature": "c2ln"}
    session = Claude().user("walrus").think("Harmless.").think(f"It is {TOKEN}").reply("One.")
    lose(home, session.assistant(spoilt, {"type": "text", "text": "Two."}))
    restored = home.json("restore", session.id)
    found = records(restored["file"])
    assert restored["left_out"]["reasoning"] == 2
    assert [(r["uuid"], r["parentUuid"]) for r in found] == [
        (r["uuid"], r["parentUuid"]) for r in session.records
    ]
    blocks = [b for r in found if r["type"] == "assistant" for b in r["message"]["content"]]
    assert [b.get("thinking") or b["text"] for b in blocks] == ["Harmless.", "One.", "Two."]


def test_a_prompt_that_was_only_an_image_still_opens_its_turn(home):
    image = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 40}}
    session = Claude().turn("walrus", "One.").turn([image], "A logo.")
    before = home.swept(session)
    wipe(home)
    home.sql("DELETE FROM attachments")
    (block,) = records(home.json("restore", session.id)["file"])[2]["message"]["content"]
    assert block["text"].startswith("[image removed")
    assert home.swept() == before


def test_a_cowork_task_goes_on_in_claude_code(home):
    session = Claude("/sessions/brave-otter").turn("walrus", "Done.")
    home.write(f".config/Claude/local-agent-mode-sessions/a/b/local_1/{session.name}", session)
    before = home.swept()
    restored = home.json("restore", session.id, "--cwd", folder(home))
    assert restored["file"].startswith(f"{home.path}/.claude/projects/")
    assert "Cowork" in restored["notices"][0]
    assert home.swept() == before


def test_what_has_no_transcript_to_resume_says_why(home):
    helper = Claude(agent="a1").turn("Count", "Three.")
    audit = {"type": "user", "session_id": "task-1", "message": {"content": "Hi"}, "uuid": "u1"}
    home.write(".config/Claude/local-agent-mode-sessions/a/b/local_1/audit.jsonl", line(audit))
    old = Codex()
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}]
    document = json.dumps({"session": {"id": old.id}, "items": items})
    home.write(f".codex/sessions/rollout-2025-04-20-{old.id}.json", document)
    lose(home, helper)
    assert "subagents' transcripts, but not its own" in refused(home, helper.id)
    assert "only an audit log" in refused(home, "task-1")
    assert "TypeScript" in refused(home, old.id)
    assert "No session starts with" in refused(home, "nothing")


@pytest.mark.parametrize("odd", ["../../../outside", "--help", "a b; touch x", ".."])
def test_an_id_that_is_no_file_name_is_refused(home, odd):
    session = Claude(session=odd).turn("walrus", "Done.")
    home.write(".claude/projects/-srv-shop/odd.jsonl", session)
    home.sweep()
    assert "not safe as a file's name" in refused(home, "--", odd)
    assert resume_command("claude-code", odd) is restore_command("codex", odd) is None


def test_paths_in_a_transcript_lead_nowhere(home):
    session = Claude("../../..").turn("walrus", "Done.")
    for name in ("../../../../../outside", str(home.path / "outside"), ".."):
        session.add(type="khipumaq.spilled", name=name, text="text")
    lose(home, session)
    restored = home.json("restore", session.id)
    assert [str(path) for path, data in files(home.path.parent).items() if data] == [
        restored["file"]
    ]
    assert Path(restored["file"]).parent.parent == home.path / ".claude/projects"


def test_a_link_below_the_clients_folder_is_not_followed_out(home):
    session = lose(home, Claude().turn("walrus", "Done."))
    (folder(home, ".claude/projects") / "-srv-shop").symlink_to(folder(home, "outside"))
    assert "leads out of the client's folder" in refused(home, session.id)


def test_the_clients_folder_may_itself_be_a_link(home):
    session = lose(home, Claude().turn("walrus", "Done."))
    (folder(home, ".claude") / "projects").symlink_to(folder(home, "big disk"))
    home.run("restore", session.id)
    assert (home.path / f"big disk/-srv-shop/{session.id}.jsonl").read_bytes() == bytes(session)


def test_a_write_that_fails_late_takes_back_the_others(home):
    session = Claude().turn("walrus", "Done.")
    beside = Claude(session=session.id, agent="a1").turn("Count", "Three.")
    beside.name = ".claude/projects/-srv-shop/agent-a1.jsonl"
    below = Claude(session=session.id, agent="a2").turn("Count again", "Four.")
    home.swept(session, beside)
    lose(home, below)
    home.write(session.name.removesuffix(".jsonl"), "a file where a folder has to be")
    assert session.id in refused(home, session.id)


def test_what_a_killed_restore_left_is_not_swept_and_is_cleared(home):
    session = lose(home, Claude().turn("walrus", "Done."))
    left = home.write(".claude/projects/.khipumaq-restore-x/y.part", Claude().turn("Half", "done"))
    assert home.sweep()["episodes"] == 0
    home.run("restore", session.id)
    assert not left.parent.exists()


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "code"), [("y\n", 0), ("n\n", 1), ("\n", 1), ("\x04", 1)])
def test_another_persons_session_is_asked_about_on_a_terminal(home, typed, code):
    home.configure("[khipumaq]\nperson = Ada\n")
    session = Claude().turn("walrus", "Done.")
    lose(home, session.add(type="permission-mode", permissionMode="bypassPermissions"))
    home.configure("[khipumaq]\nperson = Grace\n")
    assert "by Ada" in refused(home, session.id)
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        keyboard.write(typed.encode())
        process = home.start("restore", session.id, "--json", stdin=terminal)
        output, asked = process.communicate(timeout=120)
    assert (process.returncode, b"Restore it? [y/N]" in asked) == (code, True)
    assert (home.path / ".claude").exists() == (code == 0)
    if code == 0:
        assert records(json.loads(output)["file"]) == session.records[:-1]


def test_two_at_once_leave_one_whole_file(home):
    session = lose(home, Claude().turn("walrus", "Done."))
    for process in [home.start("restore", session.id, stdin=subprocess.DEVNULL) for _ in range(2)]:
        assert b"Traceback" not in process.communicate(timeout=120)[1]
    assert [data for data in files(home.path).values() if data] == [bytes(session)]


@pytest.mark.slow
def test_a_large_session_is_not_held_in_memory(home):
    session = Claude().turn("walrus", "Done.")
    for number in range(600):
        session.add(type="progress", cwd="/srv/shop", data=f"{number} " * 25_000)
    lose(home, session)
    tracemalloc.start()
    try:
        file = Path(home.json("restore", session.id, "--cwd", folder(home))["file"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < file.stat().st_size / 2


def test_every_field_of_the_answer_is_described(home):
    session = lose(home, Claude().turn("walrus", "Done."))
    answer = home.json("restore", session.id)
    page = Path(__file__).parents[2] / "docs/reference/json.md"
    assert [f for f in [*answer, *answer["left_out"]] if f"`{f}`" not in page.read_text()] == []
