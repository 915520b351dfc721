"""Lose or damage a store whose clients' files are gone, and expect it back."""

import json
import os
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from khipumaq.check import repair
from khipumaq.check.rebuilding import merged
from khipumaq.errors import ReplacedError
from khipumaq.model import Attachment, Batch, Chain, Origin
from khipumaq.store import archive
from khipumaq.store.arango import documents
from khipumaq.store.sqlite import connection, open_store
from khipumaq.store.sqlite.bodies import plain_lines
from khipumaq.store.sqlite.originals import Archived
from tests.support.backup import doctor, files, fill, flip, has_trace, is_back, lose, rot, told
from tests.support.client_homes import CLAUDE, CODEX, OTHERS
from tests.support.forgetting import PHRASE, leaking, notes, put_note
from tests.support.home import by_key, said
from tests.support.transcripts import Claude, Codex

LOSSES = {
    "deleted": lose,
    "deleted with the state folder": lambda h: (lose(h), shutil.rmtree(h.path / ".local/state")),
    "emptied": lambda h: h.store.write_bytes(b""),
    "cut short": lambda h: h.store.write_bytes(h.store.read_bytes()[:50_000]),
    "overwritten": lambda h: h.store.write_bytes(b"no database " * 999),
    "a chunk": lambda h: h.sql("UPDATE chunks SET data = x'00' WHERE rowid = 1"),
    "a chain": lambda h: h.sql("DELETE FROM chains WHERE rowid = 1"),
    "a note's row": lambda h: h.sql("DELETE FROM cards WHERE kind = 'note'"),
    "the tokens": lambda h: h.sql("UPDATE meta SET value = '{' WHERE name = 'backup_tokens'"),
    "a note": lambda h: h.sql("UPDATE cards SET body = x'00' WHERE kind = 'note'"),
}


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_store_is_not_called_sound_and_the_next_sweep_rebuilds_it(home, loss):
    before = fill(home)
    LOSSES[loss](home)
    assert doctor(home)["store"]["status"] == "failed"
    home.run("check", code=1)
    is_back(home, before)


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_a_sweep_finds_the_loss_by_itself(home, loss):
    before = fill(home)
    LOSSES[loss](home)
    is_back(home, before)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_random_damage_is_repaired(home, seed):
    before, chance = fill(home), random.Random(seed)
    data = bytearray(home.store.read_bytes())
    for at in chance.sample(range(4096, len(data), 64), 60):
        data[at : at + 8] = chance.randbytes(8)
    home.store.write_bytes(data)
    home.sweep()
    home.run("check", "--repair")
    assert (by_key(home.dump()), notes(home)) == (before, ["Prices are Decimal"])


def test_a_question_says_that_the_store_was_lost(home):
    fill(home)
    lose(home)
    answer = told(home.search("walrus"))
    assert ("was lost" in answer, "is empty" in answer) == (True, False)
    error = home.run("recall", "abcdef12", code=1).stderr
    assert ("was lost" in error, "is empty" in error) == (True, False)


def test_a_note_reaches_the_backup_at_once_and_leaves_it_at_once(home, backup):
    note_id = home.json("remember", f"It is {PHRASE}")["id"]
    assert has_trace(backup, PHRASE)
    home.run("remember", "--forget", note_id)
    assert not has_trace(backup, PHRASE)


def test_what_a_new_store_took_in_meanwhile_is_kept(home):
    before = fill(home)
    lose(home)
    put_note(home, "Written after", "n2")
    home.run("check", code=1)
    home.run("ingest", "claude-session", path := home.save(Claude().turn("Later", "Three")))
    path.unlink()
    assert "was rebuilt" in told(home.sweep())
    lose(home)
    assert by_key(home.swept()).keys() > before.keys()
    assert sorted(notes(home)) == ["Prices are Decimal", "Written after"]


def test_an_older_copy_gets_what_came_later_and_forgets_again(home):
    home.swept(session := Claude().turn("One", "Two"), leak := leaking())
    older = home.store.read_bytes()
    home.run("forget", leak.id, "--yes")
    before = by_key(home.swept(session.turn("Three", "Four")))
    shutil.rmtree(home.path / ".claude")
    lose(home)
    home.store.write_bytes(older)
    assert "older copy" in home.run("check", code=1).stdout
    assert (by_key(home.swept()), home.has_trace_of(PHRASE)) == (before, False)
    home.assert_sound()


@pytest.mark.slow
@pytest.mark.parametrize("then", ["lost", "an older copy", "a damaged older copy"])
def test_what_was_redacted_stays_out(home, backup, then):
    home.swept(session := leaking(), Codex().turn(f"Use {PHRASE}", "Done"))
    put_note(home, f"It is {PHRASE}")
    older = home.store.read_bytes()
    home.swept(session.reply("Later"))
    home.run("redact", PHRASE, "--yes")
    assert not has_trace(backup, PHRASE)
    before, noted = by_key(home.dump()), notes(home)
    lose(home)
    # So that only the backup knows of the redaction.
    shutil.rmtree(home.path / ".local/state")
    if then != "lost":
        home.store.write_bytes(older)
    if then == "a damaged older copy":
        home.sql("UPDATE chunks SET data = x'00'")
    assert (by_key(home.swept()), notes(home)) == (before, noted)
    assert not home.has_trace_of(PHRASE)
    home.assert_sound()


def test_a_redaction_reaches_a_disk_that_was_away_even_through_a_rebuild(home, disk):
    home.swept(leaking())
    away = disk.rename(disk.with_name("away"))
    assert "Could not reach the backup" in told(home.json("redact", PHRASE, "--yes"))
    before = by_key(home.dump())
    away.rename(disk)
    home.sql("UPDATE positions SET body = x'00'")
    assert by_key(home.swept()) == before
    assert (has_trace(disk, PHRASE), home.has_trace_of(PHRASE)) == (False, False)


def test_a_rebuilt_store_goes_on_with_a_file_where_it_was(home):
    home.swept(session := Claude().turn("One", "Two").user("Open").bash("ls"))
    lose(home)
    assert said(home.swept(session.reply("Closed"))) == [("One", "Two"), ("Open", "Closed")]
    (lines,) = home.archived()
    assert lines.count(b"\n") == len(session.records)


@pytest.mark.slow
def test_the_real_clients_sessions_come_back_without_doubles(home, client_homes):
    for name in CLAUDE + CODEX + OTHERS:
        client_homes.copy(name, home)
    home.sweep()
    before, archived = by_key(home.dump()), home.archived()
    assert home.sweep()["notices"] == []
    lose(home)
    assert home.sweep()["episodes"] == 0
    assert (by_key(home.dump()), home.archived()) == (before, archived)


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE bodies SET body = x'00'",
        "UPDATE sessions SET body = x'00'",
        "UPDATE cards SET body = x'00'",
        "UPDATE positions SET body = x'00'",
        "UPDATE files SET body = x'c1'",
        "UPDATE meta SET value = '{' WHERE name = 'seq'",
        "UPDATE search_data SET block = x'ffffffff'",
    ],
)
@pytest.mark.parametrize("by_hook", [False, True])
def test_damage_to_what_is_derived_holds_up_nothing(home, statement, by_hook, monkeypatch):
    # As for a store that is too large to be examined by every sweep.
    monkeypatch.setattr(repair, "_SMALL_BYTES", 0)
    home.swept(session := Claude().turn("kafka", "yes").user("Still running"))
    rot(home, statement)
    paths = home.save(session.reply("finished")), home.save(Claude("/x").turn("walrus", "new"))
    for words in [("ingest", "claude-session", path) for path in paths] if by_hook else [["sweep"]]:
        home.run(*words)
    assert (home.search("walrus")["total"], len(home.dump())) == (1, 3)
    home.assert_sound()


def test_damage_that_a_question_meets_is_repaired_by_the_next_sweep(home, monkeypatch):
    monkeypatch.setattr(repair, "_SMALL_BYTES", 0)
    before = fill(home)
    rot(home, "UPDATE bodies SET body = x'00'")
    assert "next `khipumaq sweep`" in home.run("search", "walrus", code=1).stderr
    assert "made again from the archive" in told(home.sweep())
    assert by_key(home.dump()) == before


def test_a_large_store_is_examined_daily_and_when_another_program_wrote_to_it(home, monkeypatch):
    monkeypatch.setattr(repair, "_SMALL_BYTES", 0)
    before = fill(home)
    home.sql("UPDATE chunks SET data = x'00' WHERE rowid = 1")
    is_back(home, before)
    rot(home, "UPDATE chunks SET data = substr(data, 2) || x'00' WHERE rowid = 1")
    assert home.sweep()["notices"] == []
    os.utime(home.store.with_name("examined"), (0, 0))
    is_back(home, before)


def test_a_sweep_writes_only_what_is_new(home, backup):
    home.swept(session := Claude().turn("One", "Two"), Codex().turn("Three", "Four"))
    before = files(backup)
    home.sweep()
    assert files(backup) == before
    home.swept(session.turn("Five", "Six"))
    written = sorted(path.name for path, _ in files(backup).items() - before.items())
    assert [name[:6] for name in written] == ["000001", "backup", "chain."]
    assert {path.stat().st_mode & 0o777 for path in [backup, *backup.rglob("*")]} == {0o600, 0o700}


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern",
    ["archive/*/0*", "archive/*/chain*", "notes/*", "tombstones/*", "identity*", "backup.json"],
)
@pytest.mark.parametrize("harm", [lambda path: flip(path, 0), lambda path: path.unlink()])
def test_damage_to_the_backup_is_found_and_repaired(home, backup, pattern, harm):
    before = fill(home)
    harm(next(backup.glob(f"*/{pattern}")))
    assert json.loads(home.run("check", "--json", code=1).stdout)["problems"][0]["area"] == "backup"
    home.sweep()
    home.run("check")
    lose(home)
    is_back(home, before)


def test_a_chunk_that_is_lost_in_both_costs_no_other_and_may_turn_up_again(home, backup):
    home.swept(session := Claude().turn("One", "Two"), Codex().turn("Other", "Session"))
    before = by_key(home.swept(session.turn("Three", "Four")))
    shutil.rmtree(home.path / ".claude")
    (late,) = backup.glob("*/archive/*/000001-*")
    late.rename(home.path / "not yet synced")
    lose(home)
    assert "Lines of 1 transcript were lost" in told(home.sweep())
    assert sorted(said(home.dump())) == [("One", "Two"), ("Other", "Session")]
    home.run("check")
    (home.path / "not yet synced").rename(late)
    home.run("check", "--repair")
    assert (by_key(home.dump()), len(home.archived())) == (before, 2)


def test_a_session_is_forgotten_though_its_header_in_the_backup_is_damaged(home, backup):
    home.swept(leak := leaking())
    flip(next(backup.glob("*/archive/*/chain*")))
    home.run("forget", leak.id, "--yes")
    assert not has_trace(backup, PHRASE)


def test_an_attachment_comes_back_and_goes_with_its_session(home, backup):
    home.swept(session := Claude().turn("One", "Two"))
    image = archive.chunk_of("", 0, PHRASE.encode())
    with open_store(home.store) as store:
        attached = Attachment(image.digest, PHRASE.encode(), store.chains()[0].id)
        store.put(Batch(attachments=[attached]))
    home.sweep()
    home.sql("UPDATE attachments SET data = x'00'")
    home.sweep()
    assert home.sql("SELECT data FROM attachments") == [(attached.data,)]
    home.run("forget", session.id, "--yes")
    assert not has_trace(backup, PHRASE)


def test_a_renamed_chain_is_kept_once(home, backup):
    home.swept(Claude().turn("One", "Two"))
    with open_store(home.store) as store:
        store.rename_chain(store.chains()[0].id)
    home.run("check")
    home.sweep()
    (chunk,) = backup.glob("*/archive/*/0*")
    assert plain_lines(chunk.read_bytes(), home.sql("SELECT digest FROM links")[0][0])


def test_deleting_the_data_folder_starts_afresh_and_is_said_once(home):
    fill(home)
    for folder in (home.store.parent, home.path / ".claude"):
        shutil.rmtree(folder)
    home.run("check", code=1)
    assert "its backup is gone" in told(home.sweep())
    assert (home.dump(), home.sweep()["notices"]) == ([], [])
    home.run("check")


def test_a_rebuild_that_stops_between_the_two_files_loses_nothing(home, monkeypatch):
    def interrupt(path):
        path.with_name("store.db-wal").unlink()
        raise KeyboardInterrupt

    fill(home)
    lose(home)
    with open_store(home.store, create=True), monkeypatch.context() as patch:
        # While this is open, the note is only in the log.
        put_note(home, "Written after", "n2")
        patch.setattr(connection, "_finish_replacing", interrupt)
        home.run("sweep", code=1)
    home.run("check")
    assert sorted(notes(home)) == ["Prices are Decimal", "Written after"]


def test_whoever_has_the_old_file_open_cannot_write_to_it(home):
    fill(home)
    with open_store(home.store) as store:
        home.sql("UPDATE chunks SET data = x'00'")
        home.sweep()
        with pytest.raises(ReplacedError):
            store.swap("name", None, "value")
    home.assert_sound()


@pytest.mark.parametrize("is_away", [False, True])
def test_a_rebuilt_store_is_the_same_machine_to_its_fleet(standin, is_away):
    laptop = standin.join("laptop")
    before = fill(laptop)
    lose(laptop)
    if is_away:
        standin.server.stop()
        assert "was rebuilt" in told(laptop.sweep())
        standin.server.start()
    laptop.sweep()
    assert (by_key(laptop.dump()), len(standin.documents(documents.HEARTBEAT))) == (before, 1)
    laptop.run("check")


@given(st.lists(st.tuples(st.sampled_from(["", "2026"]), st.text("ab", min_size=1)), min_size=1))
def test_merged_copies_keep_every_chunk_that_no_later_redaction_replaces(copies):
    chain = Chain("id", Origin("codex", "Ada", "laptop", "m", "file"), "")
    versions = [
        Archived(replace(chain, redacted=at, chunks=len(text)), tuple(at + c for c in text))
        for at, text in copies
    ]
    kept, last = merged(versions), max(at for at, _ in copies)
    reach = max(len(text) for at, text in copies if at == last)
    for each in versions:
        start, end = 0 if each.chain.redacted == last else reach, len(each.digests)
        assert end <= start or any(k.digests[start:end] == each.digests[start:] for k in kept)
    for each in kept:
        assert (each.chain.redacted, each.chain.chunks) == (last, len(each.digests))
        assert all(digest.startswith(last) for digest in each.digests[:reach])
