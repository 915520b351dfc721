"""Projects that are searched on their machine and never leave it."""

import pytest

from tests.support.home import said
from tests.support.local_only import including_local_only
from tests.support.transcripts import Claude, Codex, spawned_by

PRIVATE = "/srv/moonshot"


@pytest.fixture
def laptop(standin):
    laptop = including_local_only(standin.join("laptop"))
    laptop.add_settings("[sources]\nlocal_only = moonshot")
    laptop.private = Claude(PRIVATE).turn("walrus", "Unspeakable.").turn("More", "Unspeakable too.")
    laptop.save(
        laptop.private, Codex(f"{PRIVATE}/.claude/worktrees/fix").turn("seal", "Unspeakable.")
    )
    laptop.save(Claude(PRIVATE, session=laptop.private.id, agent="a1").turn("Go", "Unspeakable."))
    laptop.swept(Claude().turn("walrus", "Public."))
    return laptop


def test_they_are_answered_here_with_the_fleets_and_never_named_to_it(standin, laptop):
    standin.join("server").swept(Claude("/srv/api").turn("walrus", "From the server."))
    answer = laptop.search("walrus")
    assert sorted(hit["project"] for hit in answer["hits"]) == ["api", "moonshot", "shop"]
    assert (answer["total"], answer["notices"]) == (3, [])
    (hit,) = laptop.search("walrus", "--scope", "moonshot")["hits"]
    assert laptop.json("recall", hit["key"], "--context", 1)["after"][0]["user_message"] == "More"
    assert len(laptop.json("show", laptop.private.id)["episodes"]) == 3
    assert laptop.json("sessions")["total"] == laptop.json("describe")["sessions"] == 4
    pages = [laptop.json("sessions", "--limit", 1, "--offset", n)["sessions"] for n in range(4)]
    assert len({page[0]["session_id"] for page in pages}) == 4
    assert len(laptop.dump()) == laptop.json("describe")["episodes"] == 6
    laptop.sweep("--all")
    sent = b"".join(request.body for request in standin.server.requests).lower()
    assert not any(word.encode() in sent for word in ("moonshot", "unspeak", laptop.private.id))
    assert [len(each) for each in standin.holdings().values()] == [2, 2, 2, 2]


def test_they_rank_among_the_fleets_by_how_well_they_match(standin, laptop):
    others = Claude("/srv/api")
    for number in range(30):
        others.turn(f"Question {number}", "Nothing to do with it.")
    standin.join("server").swept(others.turn("Long", "orca " + "filler " * 200))
    laptop.swept(Claude(PRIVATE).turn("orca", "orca orca"), Claude().turn("Q", "orca and so on"))
    hits = laptop.search("orca")["hits"]
    assert [hit["project"] for hit in hits] == ["moonshot", "shop", "api"]


def test_a_project_that_stops_being_local_only_is_sent_whole(standin, laptop):
    laptop.config.write_text(laptop.config.read_text().replace("moonshot", "another"))
    laptop.sweep()
    assert standin.holdings() == laptop.holdings()


def test_a_project_that_becomes_local_only_sends_no_more_and_is_not_doubled(standin, laptop):
    session = Claude("/srv/later").turn("narwhal", "One")
    laptop.swept(session)
    laptop.add_settings("  later")
    laptop.swept(session.turn("narwhal", "Two"))
    assert (
        laptop.search("narwhal")["total"] == said(laptop.dump()).count(("narwhal", "One")) + 1 == 2
    )
    assert standin.join("server").search("narwhal")["total"] == 1


@pytest.mark.parametrize(
    "settings",
    [
        "local_only = /srv/moon*",
        "local_only = moonshot ; private",
        "local_only = notes; ./moonshot",
        'local_only = [“moonshot”, "notes"]',
        "local_only = srv",
        "local_only = $HOME/link",
        "[khipumaq]\nLocal-Only = MOONSHOT",
        "[sources]\nlocal_only = moonshot\n[redaction.patterns]\ncodename = moonshot",
    ],
)
def test_however_it_is_written_nothing_is_sent(standin, settings):
    laptop = including_local_only(standin.join("laptop"))
    (laptop.path / "link").symlink_to(PRIVATE)
    laptop.add_settings(settings)
    laptop.save(Claude(PRIVATE).turn("walrus", "Done."))
    assert laptop.sweep()["fleet"]["sent"] == 0
    assert laptop.search("walrus")["total"] == 1


@pytest.mark.parametrize("folder", [PRIVATE, "/srv/shop"])
def test_a_transcript_that_names_no_folder_yet_waits_until_it_does(standin, folder):
    laptop, session = (
        including_local_only(standin.join("laptop")),
        Claude(folder).queue("enqueue", content="walrus"),
    )
    laptop.add_settings("local_only = moonshot")
    session.name = f".claude/projects/elsewhere/{session.id}.jsonl"
    laptop.save(session)
    assert laptop.sweep()["fleet"]["sent"] == 0
    laptop.swept(session.queue("dequeue").turn("walrus", "Done."))
    assert laptop.search("walrus")["total"] == 1
    assert (standin.holdings() == laptop.holdings()) == (folder != PRIVATE)
    assert any(standin.holdings().values()) == (folder != PRIVATE)


def test_no_word_of_a_query_on_a_local_only_project_is_sent(standin, laptop):
    for query in ("unspeakable quokka", "unspeakible", "quokka"):
        laptop.search(query, "--scope", "moonshot")
    laptop.search("unspoiled")
    sent = b"".join(request.body for request in standin.server.requests)
    assert (b"quokka" in sent, b"unspeak" in sent) == (False, False)


def test_a_worktree_outside_the_checkout_stays_local_after_it_is_gone(standin, tmp_path):
    laptop, checkout, worktree = (
        including_local_only(standin.join("laptop")),
        tmp_path / "clients/app",
        tmp_path / "fix",
    )
    laptop.add_settings(f"local_only = {checkout.parent}")
    laptop.write(checkout / ".git/worktrees/fix/commondir", "../..")
    laptop.write(worktree / ".git", f"gitdir: {checkout}/.git/worktrees/fix")
    laptop.swept(Claude(str(worktree)).turn("walrus", "Done."))
    (worktree / ".git").unlink()
    assert (laptop.sweep("--all")["fleet"]["sent"], standin.holdings()["episodes"]) == (0, [])


def test_a_codex_subagent_that_ran_elsewhere_stays_with_its_session(standin):
    laptop, parent = (
        including_local_only(standin.join("laptop")),
        Codex(PRIVATE).turn("Go", "Done."),
    )
    laptop.add_settings("local_only = moonshot")
    laptop.save(parent, Codex("/tmp/scratch", source=spawned_by(parent)).turn("walrus", "Done."))
    assert laptop.sweep()["fleet"]["sent"] == 0
    assert laptop.search("walrus")["total"] == 1
