"""Keep the backup on another disk, move it, and share its folder."""

import shutil
import socket

from tests.support.backup import doctor, files, fill, has_trace, is_back, lose, told
from tests.support.forgetting import PHRASE, leaking, notes
from tests.support.home import Home, by_key, said
from tests.support.transcripts import Claude, Codex


def test_a_backup_on_another_disk_is_found_when_the_stores_whole_disk_is_gone(home, disk):
    before = fill(home)
    assert "same disk" in doctor(home)["backup"]["detail"]
    shutil.rmtree(home.path / ".local")
    home.run("check", code=1)
    is_back(home, before)


def test_a_disk_that_is_away_is_not_filled_and_catches_up(home, disk):
    home.swept(leak := leaking())
    away = disk.rename(disk.with_name("away"))
    disk.mkdir()
    assert "Could not reach the backup" in told(home.json("forget", leak.id, "--yes"))
    home.save(Claude().turn("One", "Two"))
    answer = home.sweep()
    assert (answer["episodes"], "Could not reach" in told(answer)) == (1, True)
    assert doctor(home)["backup"]["status"] == "warning"
    disk.rmdir()
    away.rename(disk)
    assert (home.sweep()["notices"], has_trace(disk, PHRASE)) == ([], False)


def test_a_store_that_is_lost_while_the_disk_is_away_waits_for_it(home, disk):
    home.swept(session := Claude().turn("One", "Two"), gone := Codex().turn("Old", "Session"))
    (home.path / gone.name).unlink()
    away = disk.rename(disk.with_name("away"))
    lose(home)
    home.save(session.turn("Three", "Four"))
    assert "out of reach" in told(home.sweep())
    home.run("check", code=1)
    away.rename(disk)
    assert sorted(said(home.swept())) == [("Old", "Session"), ("One", "Two"), ("Three", "Four")]
    home.assert_sound()


def test_a_backup_that_cannot_be_written_stops_nothing(home, disk):
    disk.write_text("a file")
    home.save(Claude().turn("One", "Two"))
    answer = home.sweep()
    assert (answer["episodes"], "Could not reach the backup" in told(answer)) == (1, True)


def test_a_backup_of_a_newer_format_is_not_changed(home, backup):
    home.swept(session := Claude().turn("One", "Two"))
    next(backup.glob("*/backup.json")).write_text('{"format": 2}')
    before = files(backup)
    home.save(session.turn("Three", "Four"))
    assert ("Upgrade khipumaq" in told(home.sweep()), files(backup)) == (True, before)


def test_changing_the_folder_moves_the_backup(home, backup, tmp_path):
    before = fill(home)
    first, second = tmp_path / "first", tmp_path / "second"
    home.configure(f"[backup]\nfolder = {first}")
    assert f"is kept in {first}" in told(home.sweep())
    assert files(backup) == {}
    away = first.rename(tmp_path / "away")
    home.configure(f"[backup]\nfolder = {second}")
    assert "Could not reach the former backup" in told(home.sweep())
    away.rename(first)
    home.sweep()
    assert files(first) == {}
    third = second.rename(tmp_path / "moved by hand")
    home.configure(f"[backup]\nfolder = {third}")
    assert home.sweep()["notices"] == []
    lose(home)
    is_back(home, before)


def test_a_former_backup_is_used_before_it_is_deleted(home, tmp_path):
    before = fill(home)
    lose(home)
    home.configure(f"[backup]\nfolder = {tmp_path / 'disk'}")
    is_back(home, before)


def test_two_accounts_share_a_folder_and_nothing_else(home, disk, tmp_path):
    before = fill(home)
    theirs = files(disk)
    other = Home(shutil.copytree(home.path / ".config", tmp_path / "other/.config").parent)
    assert said(other.swept(Claude().turn("Theirs", "Alone"))) == [("Theirs", "Alone")]
    assert (len(list(disk.iterdir())), files(disk).items() > theirs.items()) == (2, True)
    lose(home)
    is_back(home, before)


def test_a_clone_with_another_name_leaves_the_backup_alone(home, disk, monkeypatch):
    home.swept(session := Claude().turn("One", "Two"))
    original = files(disk)
    monkeypatch.setattr(socket, "gethostname", lambda: "clone")
    assert "renamed, cloned" in told(home.json("forget", session.id, "--yes"))
    assert (len(list(disk.iterdir())), files(disk).items() > original.items()) == (2, True)


def test_clones_with_one_name_part_when_the_second_writes(home, disk, tmp_path):
    home.swept(Claude().turn("Before", "Both"))
    shutil.copytree(home.path, tmp_path / "clone")
    home.swept(Claude().turn("First", "Alone"))
    first = files(disk)
    home.path.rename(tmp_path / "first")
    (tmp_path / "clone").rename(home.path)
    home.swept(Claude().turn("Second", "Alone"))
    assert files(disk).items() > first.items()
    lose(home)
    assert sorted(said(home.swept())) == [("Before", "Both"), ("Second", "Alone")]


def test_a_new_machine_takes_in_the_old_ones_backup(home, disk, tmp_path):
    before = fill(home)
    old, new = files(disk), Home(tmp_path / "new")
    own = by_key(new.swept(Claude().turn("New", "Machine")))
    (folder,) = disk.iterdir()
    assert f"Give one of: {folder}" in new.run("sweep", "--restore", disk, code=2).stderr
    for _ in range(2):
        new.sweep("--restore", folder)
        assert (by_key(new.dump()), notes(new)) == (before | own, ["Prices are Decimal"])
    assert files(disk) == old
    assert new.sql("SELECT * FROM meta WHERE name = 'store_id'") != home.sql(
        "SELECT * FROM meta WHERE name = 'store_id'"
    )
    new.assert_sound()
