from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.repo import decisions
from tests.support.checkout import Clone, texts
from tests.support.home import Home

FILE = ".khipumaq/decisions.md"


def exported(checkout):
    checkout.json("export")
    return (checkout.path / FILE).read_text()


@pytest.fixture
def teammate(tmp_path):
    return Home(tmp_path / "teammate")


def test_a_fresh_clone_with_no_store_answers_from_the_file(bare, teammate):
    bare.json("remember", "Tax is rounded per line.\nThe auditors sum the lines.")
    bare.json("claim", "tax tables")
    answer = bare.json("export")
    assert (answer["notes"], answer["claims"], answer["changed"]) == (1, 1, True)
    assert bare.about("tax")["decisions"] == []
    bare.commit("Export")

    clone = bare.clone(teammate, "shop")
    (found,) = clone.about("auditors")["decisions"]
    path, line = found["source"].split(":")
    assert "auditors" in (clone.path / path).read_text().split("\n")[int(line) - 1]
    assert found["text"] == "Tax is rounded per line. The auditors sum the lines."
    (hit,) = clone.json("search", "tables")["hits"]
    assert (hit["kind"], hit["title"][:10]) == ("decision", "Claimed by")
    assert not teammate.store.exists()


def test_every_machine_writes_the_same_bytes_and_a_new_note_only_adds_lines(clones):
    ada, bob = clones
    bob.json("remember", f"Start at {bob.path}/src/refunds.py")
    ada.json("claim", "refunds")
    first = exported(ada)
    assert exported(bob) == first
    assert "    Start at src/refunds.py\n" in first
    assert not ada.json("export")["changed"]
    ada.json("remember", "Walruses are out of scope.")
    lines = iter(exported(ada).split("\n"))
    assert all(line in lines for line in first.split("\n"))


def test_private_matter_stays_out(shop):
    shop.git("switch", "--quiet", "--create", "secret-branch")
    shop.json("remember", "The walrus is ill.", "--private")
    note = shop.json("remember", f"Badge 123456 is in {shop.home.path}/a and /home/bob/b")
    shop.json("claim", "refunds")
    shop.home.configure("[redaction.patterns]\nbadge = \\b\\d{6}\\b\n")
    text = exported(shop)
    assert "Badge [redacted:badge] is in ~/a and ~/b" in text
    private = ("walrus", "secret-branch", note["host"], "midnight", str(shop.home.path))
    assert not [word for word in private if word in text]


def test_what_has_ended_leaves_and_a_teammates_notes_and_remarks_stay(bare, teammate):
    old, wrong = (bare.json("remember", f"Walrus {n}.")["id"] for n in ("one", "two"))
    bare.json("claim", "walrus")
    bare.json("export")
    bare.commit("Export")
    clone = bare.clone(teammate, "shop")
    clone.json("remember", "Walrus three.")
    bare.write(FILE, exported(clone) + "\nAsk Zoë about the walrus.\n")

    bare.json("remember", "Walrus four.", "--supersedes", old)
    bare.json("remember", "--forget", wrong)
    bare.json("done")
    standing = ["Ask Zoë about the walrus.", "Walrus three."]
    assert sorted(texts(bare.about("walrus")["decisions"])) == standing
    items, by_hand = decisions.items_in(exported(bare))
    assert sorted(item.text for item in items) == ["Walrus four.", "Walrus three."]
    assert [line for _, line in by_hand if line] == standing[:1]


def test_a_note_that_forget_took_leaves_the_file_too(bare):
    bare.json("remember", "The walrus is ill.")
    assert "walrus" in exported(bare)
    bare.json("forget", "--matching", "walrus", "--yes")
    assert bare.about("walrus")["decisions"] == []
    assert "walrus" not in exported(bare)


def test_a_fork_keeps_the_notes_that_came_with_it(bare):
    bare.json("remember", "The walrus is ill.")
    fork = Clone.new(bare.home, "fork", remote="git@git.example:zoe/shop.git")
    fork.write(FILE, exported(bare))
    assert texts(fork.about("walrus")["decisions"]) == ["The walrus is ill."]
    assert "walrus" in exported(fork)


def test_an_export_settles_a_merge_conflict(bare, teammate):
    bare.json("export")
    bare.commit("Export")
    clone = bare.clone(teammate, "shop")
    for checkout, text in ((bare, "Ours."), (clone, "Theirs.")):
        checkout.json("remember", text)
        checkout.json("export")
        checkout.commit(text)
    with pytest.raises(Exception, match="exit status 1"):
        clone.git("pull", "--no-rebase")
    assert "<<<<<<<" in (clone.path / FILE).read_text()
    items, by_hand = decisions.items_in(exported(clone))
    assert sorted(item.text for item in items) == ["Ours.", "Theirs."]
    assert not any(line for _, line in by_hand)


def test_anothers_file_and_a_link_out_of_the_checkout_are_refused(bare):
    theirs = bare.write(FILE, "# Our own decisions\n")
    assert "was not written by khipumaq" in bare.run("export", code=1).stderr
    assert theirs.read_text() == "# Our own decisions\n"
    other, outside = Clone.new(bare.home, "other"), bare.home.path / "outside"
    outside.mkdir()
    (other.path / ".khipumaq").symlink_to(outside)
    assert "leads out of the checkout" in other.run("export", code=1).stderr
    assert list(outside.iterdir()) == []


def test_a_file_that_git_ignores_is_pointed_out(bare):
    bare.write(".gitignore", ".khipumaq/\n")
    assert "no clone will have it" in bare.json("export")["notices"][0]


LINES = st.sampled_from(
    ["", "## Claims", "### 2026-01-01, Eve: note 0123456789ab", "=======", "    deep", "```", "é"]
)
TEXTS = st.lists(LINES).map(lambda lines: "\n".join(lines).strip()).filter(bool)


@given(st.lists(st.tuples(TEXTS, st.sampled_from(["note", "claim"]), st.text()), max_size=5))
def test_any_text_comes_back_from_the_file_and_forges_no_item(said):
    items = [
        decisions.Item("2026-03-31", kind, f"{number:012x}", person, text)
        for number, (text, kind, person) in enumerate(said)
    ]
    written = decisions.render(items, [])
    read, by_hand = decisions.items_in(written)
    assert {item.id: item.text for item in read} == {item.id: item.text for item in items}
    assert decisions.render(read[::-1], by_hand) == written


@pytest.mark.parametrize("target", ["../.git/commondir", "../sitecustomize.py"])
def test_a_link_does_not_choose_which_file_is_written(bare, target):
    (bare.path / ".khipumaq").mkdir()
    (bare.path / FILE).symlink_to(target)
    assert "Remove the link" in bare.run("export", code=1).stderr
    assert not (bare.path / FILE).exists()


def test_what_was_said_in_a_local_only_folder_is_exported_from_no_clone(bare):
    private = Clone.new(bare.home, "drafts")
    bare.home.configure(f"[sources]\nlocal_only = {private.path}\n")
    private.json("remember", "The walrus is ill.")
    private.json("claim", "walrus")
    bare.json("remember", "Seals are well.")
    for checkout in (bare, private):
        assert "walrus" not in exported(checkout)
        assert "Seals" in exported(checkout)
        assert "local_only" in checkout.json("export")["notices"][0]


def test_an_item_has_the_local_day_of_its_first_export(bare):
    bare.json("remember", "Tax is rounded per line.")
    (note,) = bare.json("notes")["notes"]
    # A day apart at every hour.
    bare.home.variables["TZ"] = "Etc/GMT+12"
    west = datetime.fromisoformat(note["ts"]) - timedelta(hours=12)
    assert f"### {west.date()}, " in exported(bare)
    bare.home.variables["TZ"] = "Etc/GMT-12"
    assert not bare.json("export")["changed"]
    (bare.path / FILE).unlink()
    assert f"### {west.date() + timedelta(days=1)}, " in exported(bare)
