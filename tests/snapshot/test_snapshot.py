import base64
import fcntl
import hashlib
import io
import json
import os
import stat
import termios

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from khipumaq.model import Card, Chain, Tombstone
from khipumaq.snapshot import format
from khipumaq.snapshot.format import (
    AttachmentEntry,
    ChainEntry,
    NoteEntry,
    SnapshotWriter,
    TombstoneEntry,
)
from khipumaq.store.contract import HERE, THERE, day
from tests.support.client_homes import CLAUDE, CODEX, OTHERS
from tests.support.forgetting import PHRASE, cards, ids, leaking, notes, put_note
from tests.support.home import Home, by_key, said
from tests.support.transcripts import Claude, Codex


@pytest.fixture
def other(tmp_path):
    return Home(tmp_path / "other")


@pytest.fixture
def file(home, tmp_path):
    home.swept(Claude().turn("walrus", "One"), Codex("/srv/api").turn("narwhal", "Two"))
    put_note(home, "Prices are Decimal")
    home.run("snapshot", "export", tmp_path / "snapshot")
    return tmp_path / "snapshot"


@pytest.mark.slow
def test_the_real_clients_sessions_arrive_as_they_were(home, other, client_homes, tmp_path):
    for name in CLAUDE + CODEX + OTHERS:
        client_homes.copy(name, home)
        home.sweep()
    written = home.json("snapshot", "export", tmp_path / "all")
    read = other.json("snapshot", "import", tmp_path / "all")
    assert (read["sessions"], read["episodes"]) == (written["sessions"], len(home.dump()))
    assert by_key(other.dump()) == by_key(home.dump())
    assert sorted(other.archived()) == sorted(home.archived())
    assert cards(other) == cards(home) != set()
    other.assert_sound()


def test_importing_again_or_where_it_came_from_adds_nothing(home, other, file):
    assert other.json("snapshot", "import", file)["notes"] == 1
    for each in (home, other):
        answer = each.json("snapshot", "import", file)
        assert (answer["episodes"], answer["files"], answer["notes"]) == (0, 0, 0)
        assert (len(each.dump()), notes(each)) == (2, ["Prices are Decimal"])


def test_it_is_private_and_zstd_reads_it_as_json_lines(file):
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    reader = zstandard.ZstdDecompressor().stream_reader(file.read_bytes(), read_across_frames=True)
    assert "walrus" in str([json.loads(line) for line in reader.read().splitlines()])


def test_format_1_is_read_as_the_first_release_wrote_it(home):
    """Spelled without our own writer, which a change would alter along with the reader."""
    kept, gone = Claude().turn("walrus", "One"), Claude().turn("narwhal", "Two")
    lines, text = bytes(kept), base64.b64encode(b'{"text":"Prices are Decimal"}').decode()
    whose = {"client": "claude-code", "person": "Ada", "host": "tower", "machine_id": "m"}
    origin = whose | {"source_file": "/a.jsonl", "project": "shop", "cwd": "/srv/shop"}
    chain = {"id": "c", "origin": origin, "modified": day(1), "session_ids": [kept.id], "chunks": 1}
    card = {"kind": "note", "id": "n", "origin": origin, "ts": day(1), "version": 1, "data": text}
    entries = [
        {"khipumaq": "forgotten", "tombstone": {"session_id": gone.id, "ts": day(1)}},
        {"khipumaq": "note", "card": card},
        {"khipumaq": "transcript", "chain": chain},
        {"khipumaq": "lines", "digest": hashlib.sha256(lines).hexdigest(), "size": len(lines)},
    ]
    plain = "".join(json.dumps(entry) + "\n" for entry in entries).encode() + lines
    start = b"P*M\x18\x17\0\0\0khipumaq snapshot 0001\n" + zstandard.compress(plain)
    whole = start + b"P*M\x18\x20\0\0\0" + hashlib.sha256(start).digest()
    home.run("snapshot", "import", home.write("old", whole))
    (episode,) = home.swept(gone)
    assert said([episode]) == [("walrus", "One")]
    assert {name: episode[name] for name in whose} == whose
    assert notes(home) == ["Prices are Decimal"]


def test_it_goes_through_a_pipe(home, other, file):
    exporting = home.start("snapshot", "export", "-")
    importing = other.start("snapshot", "import", "-", stdin=exporting.stdout)
    assert b"Added 2 sessions" in importing.communicate(timeout=120)[0]
    exporting.communicate(timeout=120)
    assert other.dump() == home.dump()


def test_a_project_goes_alone_with_its_notes(home, other, file):
    for project, turn, kept in (("api", "narwhal", []), ("shop", "walrus", ["Prices are Decimal"])):
        part = file.with_name(project)
        assert home.json("snapshot", "export", part, "--project", project)["sessions"] == 1
        assert other.json("snapshot", "import", part)["episodes"] == 1
        assert (other.search(turn)["total"], notes(other)) == (1, kept)


def test_a_session_that_has_grown_is_continued(home, other, tmp_path):
    session = Claude().user("walrus")
    for name in ("early", "late"):
        home.swept(session)
        home.run("snapshot", "export", tmp_path / name)
        session.reply("One")
    for name in ("early", "late", "early"):
        other.run("snapshot", "import", tmp_path / name)
    assert (other.dump(), other.archived()) == (home.dump(), home.archived())


def test_a_chain_that_follows_a_file_here_is_not_taken_over(home, tmp_path):
    session = Claude().turn("One", "Two")
    home.swept(session)
    backup, start = home.store.read_bytes(), list(session.records)
    home.swept(session.turn("Three", "Four"))
    home.run("snapshot", "export", tmp_path / "later")
    home.store.write_bytes(backup)
    home.run("snapshot", "import", tmp_path / "later")
    session.records = start
    assert len(home.swept(session.turn("Five", "Six"))) == 3
    home.assert_sound()


def test_it_moves_between_sqlite_and_arangodb_both_ways(home, other, file, fleet, tmp_path):
    laptop, desktop = fleet.join("laptop"), fleet.join("desktop")
    laptop.run("snapshot", "import", file)
    assert by_key(desktop.dump()) == by_key(home.dump())
    desktop.swept(Claude().turn("manatee", "Three"))
    assert desktop.json("snapshot", "export", tmp_path / "own", "--local")["sessions"] == 1
    desktop.run("snapshot", "export", tmp_path / "fleet")
    other.run("snapshot", "import", tmp_path / "fleet")
    assert (by_key(other.dump()), notes(other)) == (by_key(desktop.dump()), notes(home))
    assert len(other.dump()) == 3
    desktop.run("snapshot", "import", tmp_path / "fleet")
    assert len(fleet.holdings()["archive"]) == 3
    for each in (laptop, desktop, other):
        each.run("check")


def test_a_fleet_that_is_away_is_not_left_out_in_silence(standin, tmp_path):
    laptop = standin.join("laptop")
    standin.server.stop()
    assert "--local" in laptop.run("snapshot", "export", tmp_path / "out", code=1).stderr
    assert not list(tmp_path.glob("*out*"))


def test_tombstones_hold_in_both_directions(home, other, tmp_path):
    home.swept(leak := leaking())
    put_note(home, PHRASE)
    home.run("snapshot", "export", tmp_path / "old")
    other.run("snapshot", "import", tmp_path / "old")
    home.run("forget", "--matching", PHRASE, "--yes")
    home.run("snapshot", "export", tmp_path / "new")
    # There is no terminal here.
    for options in (["--keep"], [], ["--keep", "--yes"]):
        answer = other.json("snapshot", "import", tmp_path / "new", *options)
        assert (answer["removed"], ids(answer["kept"])) == ([], {leak.id})
        assert answer["kept"]["notes"] == ["n1"]
        assert (len(other.dump()), notes(other)) == (2, [PHRASE])
    told = other.run("snapshot", "import", "-", input=(tmp_path / "new").read_bytes()).stdout
    assert all(words in told for words in (leak.id, "note n1", "--yes"))
    assert other.json("snapshot", "import", tmp_path / "new", "--yes")["removed"] == [leak.id, "n1"]
    for each in (home, other):
        assert each.json("snapshot", "import", tmp_path / "old")["forgotten"] == 1
        assert not each.has_trace_of(PHRASE)


@pytest.mark.parametrize(("is_away", "options"), [(False, []), (True, []), (False, ["--keep"])])
def test_what_is_kept_is_kept_in_the_fleet_too(standin, tmp_path, is_away, options):
    laptop, desktop = standin.join("laptop"), standin.join("desktop")
    desktop.swept(leak := leaking())
    before = standin.holdings()
    with (tmp_path / "file").open("wb") as made:
        (writer := SnapshotWriter(made)).add(TombstoneEntry(Tombstone(leak.id, day(1))))
        writer.finish()
    if is_away:
        standin.server.stop()
    laptop.run("snapshot", "import", tmp_path / "file", *options)
    if is_away:
        standin.server.start()
    laptop.sweep()
    assert standin.holdings() == before


def test_a_piped_snapshot_asks_at_the_terminal_before_it_removes(home, other, file):
    other.run("snapshot", "import", file)
    home.run("forget", "--project", "api", "--yes")
    home.run("snapshot", "export", file)
    ours, theirs = os.openpty()
    with file.open("rb") as given:
        importing = other.start(
            *("snapshot", "import", "-"),
            stdin=given,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(theirs, termios.TIOCSCTTY, 0),
        )
    os.write(ours, b"n\n")
    assert b"Kept 1 session" in importing.communicate(timeout=120)[0]
    os.close(ours)
    os.close(theirs)
    assert len(other.dump()) == 2


def test_this_machines_redaction_and_exclusions_apply(home, other, tmp_path):
    home.swept(leaking(), Claude("/srv/diary").turn("Dear", "Diary"))
    put_note(home, f"Use {PHRASE}")
    home.run("snapshot", "export", tmp_path / "file")
    other.configure(f"[sources]\nexclude = diary\n[redaction.patterns]\nword = {PHRASE}\n")
    for files in (1, 0):
        answer = other.json("snapshot", "import", tmp_path / "file")
        assert (answer["files"], answer["excluded"]) == (files, 1)
    assert said(other.dump())[0] == ("Use [redacted:word]", "Tried [redacted:word].")
    assert not other.has_trace_of(PHRASE)
    other.assert_sound()


@settings(max_examples=60)
@given(data=st.data())
def test_a_cut_or_altered_file_is_refused_before_anything_is_written(other, file, data):
    whole = file.read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1) | st.integers(-45, -1))
    flipped = bytearray(whole)
    flipped[at] ^= data.draw(st.integers(1, 255))
    bad = data.draw(st.sampled_from([whole[:at], bytes(flipped), whole + whole[at:]]))
    other.run("snapshot", "import", other.write("bad", bad), code=1)
    assert not other.store.parent.exists()


CHAIN = Chain("c", HERE, day(1), ("s",), 1)


@pytest.mark.parametrize(
    ("entries", "told"),
    [
        ([b"{}\n"], "lines of no transcript"),
        ([ChainEntry(CHAIN)], "incomplete"),
        ([ChainEntry(CHAIN), b"{}"], "digest"),
        ([ChainEntry(replace(CHAIN, modified="soon")), b"{}\n"], "no valid time"),
        ([ChainEntry(replace(CHAIN, origin=replace(HERE, client="x"))), b"{}\n"], "newer khipumaq"),
        ([NoteEntry(Card("vector", "v", HERE, day(1), 1))], "malformed"),
        ([TombstoneEntry(Tombstone("", day(1)))], "names no session"),
        ([{"khipumaq": "other"}], "no part of a snapshot"),
        ([AttachmentEntry("0", 2**40)], "over 20 MiB"),
        ([AttachmentEntry("0", 7), "QUJD"], "attachment in it does not match"),
        ([AttachmentEntry("0", 7), "!!!!"], "no part of a snapshot"),
    ],
)
def test_a_file_with_a_right_checksum_and_wrong_contents_is_refused(other, entries, told):
    writer = SnapshotWriter(made := io.BytesIO())
    for entry in entries:
        (writer.add_lines if isinstance(entry, bytes) else writer.add)(entry)
    writer.finish()
    assert told in other.run("snapshot", "import", "-", input=made.getvalue(), code=1).stderr
    assert not other.store.parent.exists()


@pytest.mark.parametrize("is_forgotten_first", [False, True])
def test_a_session_that_its_header_leaves_out_is_still_forgotten(home, is_forgotten_first):
    session, writer = leaking(), SnapshotWriter(made := io.BytesIO())
    if is_forgotten_first:
        writer.add(TombstoneEntry(Tombstone(session.id, day(1))))
    writer.add(ChainEntry(replace(CHAIN, origin=THERE, session_ids=("another",))))
    writer.add_lines(bytes(session))
    writer.finish()
    home.run("snapshot", "import", "-", input=made.getvalue())
    if not is_forgotten_first:
        home.run("forget", session.id, "--yes")
    assert not home.has_trace_of(PHRASE)


def test_a_newer_format_is_refused(home, other, file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(format, "FORMAT", format.FORMAT + 1)
        home.run("snapshot", "export", file)
    assert "Upgrade khipumaq" in other.run("snapshot", "import", file, code=1).stderr


def test_it_replaces_no_file_but_a_snapshot(home, file, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (home.store, tmp_path, tmp_path / "pipe"):
        assert "not a snapshot" in home.run("snapshot", "export", path, code=1).stderr
    assert "no folder" in home.run("snapshot", "export", tmp_path / "a/b", code=1).stderr
    assert "no file" in home.run("snapshot", "import", tmp_path / "none", code=1).stderr
    before = file.read_bytes()
    home.run("snapshot", "export", file, "--project", "none", code=1)
    assert (file.read_bytes(), len(home.dump())) == (before, 2)


def test_it_replaces_no_snapshot_that_has_more(home, other, file):
    before = file.read_bytes()
    assert "lacks (3)" in other.run("snapshot", "export", file, code=1).stderr
    assert "lacks (2)" in home.run("snapshot", "export", file, "--project", "api", code=1).stderr
    assert (file.read_bytes(), list(file.parent.glob(".snapshot*"))) == (before, [])
    for text in ("walrus", "Decimal"):
        home.run("forget", "--matching", text, "--yes")
    assert home.json("snapshot", "export", file)["sessions"] == 1


def test_a_damaged_archive_is_named_and_the_rest_is_written(home, other, file):
    home.sql("UPDATE chunks SET data = x'00' WHERE rowid = 1")
    assert "so it stays" in home.run("snapshot", "export", file, code=1).stderr
    file.unlink()
    result = home.run("snapshot", "export", file, "--json", code=1)
    assert len(json.loads(result.stdout)["incomplete"]) == 1
    assert other.json("snapshot", "import", file)["episodes"] == 1


def test_a_session_that_is_not_yet_swept_is_not_kept_out_unasked(home, tmp_path):
    other, session = Home(tmp_path / "other"), Claude().turn("walrus", "Kept.")
    other.swept(session)
    other.run("forget", session.id, "--yes")
    other.run("snapshot", "export", tmp_path / "file")
    home.save(session)
    assert ids(home.json("snapshot", "import", tmp_path / "file")["kept"]) == {session.id}
    assert said(home.swept()) == [("walrus", "Kept.")]
