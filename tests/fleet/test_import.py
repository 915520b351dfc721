"""Taking over a store of khipumaq 0.1."""

import pytest

from khipumaq.store.arango import documents
from tests.support.failures import fixed, missing
from tests.support.home import by_key, said
from tests.support.old_store import keep, old_episodes, old_lines
from tests.support.transcripts import Claude, Codex

TOKEN = "ghp_" + "aB3" * 12


def waiting(machine):
    return [notice for notice in machine.json("describe")["notices"] if "import-0.1" in notice]


@pytest.fixture
def laptop(fleet):
    return fleet.join("laptop")


def test_old_episodes_wait_are_imported_redacted_and_stay_as_they_were(fleet, laptop):
    claude = Claude().user(f"walrus {TOKEN}").reply("One").reply("Two")
    old = keep(fleet, [*old_episodes(claude), *old_episodes(Codex().turn("narwhal", "Three"))])
    before, server = fleet.documents(collection="episodes"), fleet.join("server")
    assert "3 old episodes" in waiting(server)[0]
    assert laptop.json("fleet", "import-0.1")["episodes"] == 3
    assert (waiting(server), fleet.documents(collection="episodes")) == ([], before)
    for document in old:
        episode = server.json("recall", document["_key"])
        assert (episode["key"], episode["response"]) == (document["_key"], document["response"])
        assert (episode["host"], episode["project"]) == ("old-host", "home-ann-shop")
    assert server.search("walrus", "--scope", "home-ann-shop")["total"] == 1
    assert server.search("narwhal", "--client", "codex")["total"] == 1
    assert TOKEN.encode() not in laptop.everything_stored() + repr(fleet.holdings()).encode()


def test_it_is_repeatable_takes_what_came_since_and_survives_reindex(fleet, laptop):
    session = Codex().turn("walrus", "Done.")
    keep(fleet, old_episodes(session))
    laptop.run("fleet", "import-0.1")
    first = fleet.holdings()
    assert laptop.json("fleet", "import-0.1")["fleet"]["sent"] == 0
    laptop.run("reindex")
    assert laptop.holdings() == fleet.holdings() == first
    keep(fleet, list(old_episodes(session.turn("walrus", "Done.")))[1:])
    assert "1 old episode " in waiting(laptop)[0]
    laptop.run("fleet", "import-0.1")
    assert said(laptop.dump()) == [("walrus", "Done.")] * 2


@pytest.mark.parametrize("client", [Claude, Codex])
@pytest.mark.parametrize("is_swept_first", [True, False])
@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_what_was_also_swept_is_not_doubled(fleet, laptop, client, is_swept_first, where):
    session = client().user("walrus").bash("ls").reply("Done.").turn("Again", "Done.")
    old = keep(fleet, old_episodes(session))
    keep(fleet, old_episodes(client().turn("walrus", "Only 0.1 has this.")))
    sweeper = laptop if where == "here" else fleet.join("server")
    sweeper.save(session, client().turn("walrus", "Since then."))
    steps = [sweeper.sweep, lambda: laptop.run("fleet", "import-0.1")]
    for step in steps if is_swept_first else steps[::-1]:
        step()
    asker = fleet.join("asker")
    episodes = asker.dump()
    assert len(episodes) == 4
    recalled = [asker.json("recall", document["_key"]) for document in old]
    assert [(e["user_message"], len(e["steps"])) for e in recalled] == [("walrus", 1), ("Again", 0)]
    for scope in ("home-ann-shop", "shop"):
        assert asker.search("walrus", "--scope", scope)["total"] == 3
    assert asker.json("describe")["projects"] == [{"project": "shop", "count": 4}]
    held = laptop.holdings()
    laptop.run("reindex")
    laptop.sweep("--all")
    assert (laptop.holdings(), by_key(asker.dump())) == (held, by_key(episodes))


def test_kept_lines_bring_back_the_steps_of_a_deleted_transcript(fleet, laptop):
    session = Claude().user("walrus é").bash("env", f"KEY={TOKEN}").reply("Done.")
    keep(fleet, old_episodes(session))
    keep(fleet, old_lines(session, [line.rstrip() for line in session.lines()]), "raw")
    assert laptop.json("fleet", "import-0.1")["files"] == 1
    (episode,) = laptop.dump()
    assert (episode["user_message"], episode["steps"][0]["command"]) == ("walrus é", "env")
    assert TOKEN.encode() not in laptop.everything_stored()
    laptop.assert_sound()
    assert [each["host"] for each in laptop.swept(session)] == ["laptop"]


def test_the_fixes_in_kept_lines_are_found_from_another_machine(fleet, laptop):
    session = fixed()
    keep(fleet, old_lines(session, [line.rstrip() for line in session.lines()]), "raw")
    laptop.run("fleet", "import-0.1")
    assert fleet.join("server").json("seen-error", missing())["matches"][0]["fixed"]


def test_the_oldest_kinds_of_document_stay_readable_and_searchable(fleet, laptop):
    keep(
        fleet,
        [
            {"_key": "000001", "cycle": 1, "response": "One", "state_text": "walrus", "ts": None},
            {"_key": "s-0001", "messages_full": [{"content": "narwhal"}], "session_id": "unknown"},
            {"_key": "odd:(1)", "response": "seal", "ts": 5, "host": [], "experiment_label": 7},
        ],
    )
    laptop.run("fleet", "import-0.1")
    for word, key in (("walrus", "000001"), ("narwhal", "s-0001"), ("seal", "odd:(1)")):
        assert [hit["key"] for hit in laptop.search(word)["hits"]] == [key]
    laptop.assert_sound()


def test_excluded_projects_stay_out(fleet, laptop):
    keep(fleet, old_episodes(Claude().turn("walrus", "Done."), label="secret"))
    laptop.add_settings("[sources]\nexclude = secret")
    assert laptop.json("fleet", "import-0.1")["excluded"] == 1
    assert (laptop.dump(), waiting(laptop), fleet.documents(documents.CHUNK)) == ([], [], [])


def test_another_database_can_be_imported_from(standin):
    laptop = standin.join("laptop")
    assert "holds nothing of khipumaq 0.1" in laptop.run("fleet", "import-0.1").stdout
    with standin.connected("_system") as system:
        system.db.create_database("old")
        system.db.update_permission(laptop.user, "ro", "old")
    keep(standin, old_episodes(Claude().turn("walrus", "Done.")), database="old")
    laptop.run("fleet", "import-0.1", "--from", "old")
    assert laptop.search("walrus")["total"] == 1
