import pytest

from tests.support.checkout import texts

TOKEN = "ghp_" + "a1B2" * 9


def noted(checkout, subject="walrus"):
    return texts(checkout.about(subject)["notes"])


def test_a_note_says_who_where_and_when_and_is_no_episode(bare):
    bare.home.configure("[khipumaq]\nperson = Ada\n")
    note = bare.json("remember", "The walrus", f"uses {TOKEN}")
    assert note["text"] == "The walrus uses [redacted:github-token]"
    assert [note[name] for name in ("person", "project", "branch")] == ["Ada", "shop", "main"]
    assert note["notices"] == ["A secret in the note was redacted."]
    (found,) = bare.about("walrus")["notes"]
    assert found["source"] == f"note {note['id']} by Ada (shell) on {note['host']}"
    assert found["ts"] == note["ts"]
    assert (bare.home.dump(), bare.json("describe")["episodes"]) == ([], 0)
    assert TOKEN.encode() not in bare.home.everything_stored()
    bare.run("reindex")
    assert len(noted(bare)) == 1


def test_a_superseded_note_gives_way_and_points_to_the_new_one(bare):
    old = bare.json("remember", "The walrus eats at six.")["id"]
    new = bare.json("remember", "The walrus eats at seven.", "--supersedes", old[:6])["id"]
    assert noted(bare) == ["The walrus eats at seven."]
    assert len(bare.json("notes")["notes"]) == 1
    assert f"superseded by {new}" in bare.run("notes", "--all").stdout
    assert new in bare.json("recall", f"note:{old}")["notices"][0]
    assert f"Supersede {new}" in bare.run("remember", "x", "--supersedes", old, code=1).stderr


def test_a_forgotten_note_leaves_no_text(bare):
    name = bare.json("remember", "The walrus eats at six.")["id"]
    assert "Forgot" in bare.run("remember", "--forget", name).stdout
    assert noted(bare) == bare.json("notes", "--all")["notes"] == []
    assert "forgotten" in bare.run("recall", f"note:{name}", code=1).stderr
    assert b"walrus" not in bare.home.everything_stored()


def test_a_note_can_come_from_standard_input_however_it_is_encoded(bare):
    bare.run("remember", "-", input="The wälrus\r\neats.\r\n".encode("utf-16"))
    assert texts(bare.json("notes")["notes"]) == ["The wälrus\neats."]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "The note is empty"),
        (["x" * 4001], 2, "at most 4,000 characters"),
        (["x", "--forget", "1"], 2, "goes alone"),
        (["--forget", ""], 2, "id is empty"),
        (["x", "--supersedes", "nothing"], 1, "No note starts with"),
    ],
)
def test_a_mistake_is_explained_and_stores_nothing(bare, arguments, code, message):
    assert message in bare.run("remember", *arguments, code=code).stderr
    assert bare.json("notes")["notes"] == []


def test_nothing_is_written_while_the_settings_cannot_be_read(bare):
    bare.home.configure("[redaction.patterns\nbadge = EMP")
    assert "db-config.ini" in bare.run("remember", "EMP", code=1).stderr
    assert not bare.home.store.exists()


def test_another_machine_finds_supersedes_and_forgets_a_note(clones):
    ada, bob = clones
    first = ada.json("remember", "The walrus eats at six.")
    assert first["shared"]
    assert ada.json("describe")["fleet"]["backlog"] == 0
    assert noted(bob) == ["The walrus eats at six."]
    second = bob.json("remember", "The walrus eats at seven.", "--supersedes", first["id"])
    assert noted(ada) == noted(bob) == ["The walrus eats at seven."]
    ada.json("remember", "--forget", second["id"])
    bob.json("sweep", "--all")
    assert noted(ada) == noted(bob) == []


def test_a_note_waits_for_the_fleet_store_and_a_forgotten_one_outlasts_a_restore(
    standin, standin_clones
):
    ada, bob = standin_clones
    standin.server.stop()
    note = ada.json("remember", "The walrus eats at six.")
    assert (note["shared"], len(noted(ada))) == (False, 1)
    assert "the next sweep sends it" in note["notices"][1]
    standin.server.start()
    ada.json("sweep")
    assert len(noted(bob)) == 1
    backup = standin.server.snapshot(standin.name)
    ada.json("remember", "--forget", note["id"])
    standin.server.restore(standin.name, backup)
    assert noted(ada) == []
    ada.json("sweep")
    assert noted(bob) == []
