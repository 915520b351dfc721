import pytest

from tests.support.checkout import sources
from tests.support.transcripts import Claude


def kinds(answer):
    return [hit["kind"] for hit in answer["hits"]]


def test_a_search_finds_every_kind_with_the_fields_of_an_episode(shop):
    shop.write("AGENTS.md", "Retry a payment at most once a minute.")
    shop.json("claim", "payment retries")
    hits = shop.json("search", "payment retries", "--limit", 30)["hits"]
    assert {hit["kind"] for hit in hits} == {
        "episode",
        "rule",
        "decision",
        "commit",
        "note",
        "claim",
    }
    episode = next(hit for hit in hits if hit["kind"] == "episode")
    assert all(hit.keys() >= episode.keys() for hit in hits)
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    for hit in hits:
        assert shop.json("recall", hit["key"])["key"] == hit["key"]
        shop.run("recall", hit["key"])


def test_episodes_keep_their_order_and_pages_join_up(bare):
    transcript = Claude(str(bare.path))
    for number in range(12):
        transcript.turn(f"Question {number}", "walrus " * (number + 1))
    bare.home.swept(transcript)
    alone = bare.json("search", "walrus", "--limit", 50)["hits"]
    for number in range(5):
        bare.commit(f"walrus {number}")
    whole = bare.json("search", "walrus", "--limit", 50)
    assert (kinds(whole)[0], kinds(whole).count("commit")) == ("episode", 5)
    assert kinds(whole)[:10].count("commit") <= 3
    assert [hit for hit in whole["hits"] if hit["kind"] == "episode"] == alone
    keys, offset = [], 0
    while offset is not None:
        page = bare.json("search", "walrus", "--limit", 4, "--offset", offset)
        keys, offset = keys + [hit["key"] for hit in page["hits"]], page["next_offset"]
        assert (page["total"], page["notices"]) == (17, [])
    assert keys == [hit["key"] for hit in whole["hits"]]


def test_what_holds_every_word_comes_before_episodes_that_hold_some(shop):
    answer = shop.json("search", "refunds card")
    assert kinds(answer)[:2] == ["rule", "episode"]


def sessions_about(bare, *turns):
    bare.home.swept(*(Claude(str(bare.path)).turn(*turn) for turn in turns))


@pytest.mark.parametrize("query", ["walrus herring", "why does the walrus get herring?"])
def test_a_note_with_every_word_leads_though_no_episode_has_one_of_them(bare, query):
    sessions_about(bare, ("Where is the walrus?", "The walrus left, because the walrus was bored."))
    bare.json("remember", "Herring is all that our walrus gets.")
    assert kinds(bare.json("search", query)) == ["note", "episode"]


def test_commits_do_not_flood_a_page(bare):
    animals = ["seal", "otter", "orca", "puffin", "tern", "narwhal", "beluga", "skua", "eider"]
    sessions_about(
        bare, *((f"And the {a}?", f"The {a} took the walrus's herring.") for a in animals)
    )
    for animal in animals:
        bare.commit(f"Keep herring for the walrus from each {animal}")
    assert 1 <= kinds(bare.json("search", "herring walrus")).count("commit") <= 4


def test_a_few_words_of_a_long_question_do_not_push_out_a_good_episode(bare):
    sessions_about(bare, ("It hangs.", "The nightly upload stalls when the proxy drops its token."))
    bare.write("CLAUDE.md", "Never commit a proxy token in an upload.\n\nThe nightly is slow.")
    answer = bare.json("search", "why does the nightly upload stall behind the proxy token cache?")
    assert kinds(answer) == ["episode", "rule"]


def test_filters_and_operators_apply(shop):
    shop.home.swept(Claude("/srv/api").turn("idempotency", "Done."))

    def found(query, *options):
        return set(kinds(shop.json("search", query, *options)))

    assert found("payment", "--scope", "shop") == {"episode", "note", "decision", "commit"}
    assert found("payment idempotency", "--scope", "api") == {"episode"}
    assert found("payment", "--since", "1d") == {"note", "commit"}
    assert found("payment", "--client", "shell") == {"note"}
    assert "commit" not in found("payment -timeout")
    assert found('"after a timeout"') == {"commit"}
    assert found("reus*") == {"note"}
    assert kinds(shop.home.search("reuse")) == ["note"]


def test_a_project_with_no_episode_yet_can_be_the_scope(bare):
    bare.home.swept(Claude("/srv/api").turn("walrus", "Done."))
    bare.write("CLAUDE.md", "No walrus.")
    answer = bare.json("search", "walrus", "--scope", "shop")
    assert (sources(answer["hits"]), answer["notices"]) == (["CLAUDE.md:1"], [])
