"""With the real default model, which is downloaded once."""

import shutil

import pytest

from khipumaq.app.context import Context
from khipumaq.app.doctor import diagnose
from khipumaq.app.insight import seen_error
from khipumaq.insight import reworded
from khipumaq.insight.signature import normalised
from khipumaq.results import as_json
from khipumaq.search.filters import Criteria
from khipumaq.semantic import DEFAULT_MODEL
from tests.support.checkout import Clone
from tests.support.failures import FIX, fixed, missing
from tests.support.home import Home, append
from tests.support.isolation import HUB_VARIABLES
from tests.support.transcripts import Claude
from tests.support.workstation import Workstation

pytestmark = pytest.mark.model

PARAPHRASE = "automobile refuses to start"
DESCRIBED = "python cannot find the yaml package"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("download"))
    home.variables |= HUB_VARIABLES
    home.configure("[khipumaq]\nsemantic = yes\n")
    with home.start("embed") as download:
        assert download.wait() == 0, download.stderr.read()
    return home.store.parent / "models" / DEFAULT_MODEL.replace("/", "--")


def turn_on(home, model):
    """Only after a sweep, which would else leave a process behind to make the vectors."""
    config = home.path / ".config/khipumaq/db-config.ini"
    before = config.read_text() if config.exists() else ""
    home.configure(f"{before}[khipumaq]\nsemantic = yes\n")
    shutil.copytree(model, home.store.parent / "models" / model.name)


def sessions():
    return [
        Claude().turn("My car's engine won't turn over", "The battery is dead."),
        Claude().turn("Which flour for bread?", "A strong wheat one."),
        Claude().turn("Is the invoice rounded?", "To the cent."),
    ]


def test_a_paraphrase_that_shares_no_word_is_found(pair, model):
    car, *others = sessions()
    truck = Claude().turn("Vehicle fails at ignition", "Check its alternator.")
    pair[0].swept(car, *others, truck)
    assert pair[1].search(PARAPHRASE)["hits"] == []
    assert pair[1].json("sessions", "--like", car.id)["sessions"] == []
    for home in dict.fromkeys(pair):
        turn_on(home, model)
    assert pair[0].json("embed") == {"model": DEFAULT_MODEL, "vectors": 4}
    for home in dict.fromkeys(pair):
        home.sweep()
    assert pair[1].json("embed")["vectors"] == 0
    answer = pair[1].search(PARAPHRASE)
    assert {hit["session_id"] for hit in answer["hits"]} == {car.id, truck.id}
    assert "closest in meaning" in answer["notices"][0]
    assert pair[1].json("sessions", "--like", car.id)["sessions"][0]["session_id"] == truck.id
    assert pair[1].search(PARAPHRASE, "--since", "2027-01-01")["hits"] == []
    assert car.id not in str(pair[1].search(f"{PARAPHRASE} -battery"))


def test_a_forgotten_sessions_vectors_leave_every_machine(pair, model):
    car, *others = sessions()
    pair[0].swept(car, *others)
    embed_everywhere(pair, model)

    def embedded(home):
        return {i for (i,) in home.sql("SELECT session_id FROM cards WHERE kind LIKE 'vectors%'")}

    assert car.id in embedded(pair[1])
    pair[0].run("forget", car.id, "--yes")
    pair[1].sweep()
    assert embedded(pair[0]) == embedded(pair[1]) == {each.id for each in others}
    assert car.id not in str(pair[1].search(PARAPHRASE))


def test_a_half_embedded_store_answers_by_words_too_and_says_so(home, model):
    home.swept(*sessions())
    turn_on(home, model)
    home.run("embed")
    settings = home.configure("")
    home.swept(Claude().turn("walrus", "Tusks."))
    settings.write_text("[khipumaq]\nsemantic = yes\n")
    answer = home.search("walrus")
    assert "walrus" in answer["hits"][0]["snippet"]
    assert "Only 3 of 4 episodes have a vector" in answer["notices"][0]
    assert "1 had no vectors" in home.json("topology")["notices"][0]


@pytest.mark.parametrize("damage", ["missing", "cut"])
def test_a_model_that_is_missing_or_damaged_leaves_the_words(home, model, damage):
    car, *others = sessions()
    home.swept(car, *others)
    turn_on(home, model)
    (graph,) = home.store.parent.rglob("*.onnx")
    graph.unlink() if damage == "missing" else graph.write_bytes(graph.read_bytes()[:1000])
    answer = home.search("battery")
    assert len(answer["hits"]) == 1
    assert answer["notices"][0].startswith("Only words were compared")
    assert "Only words were compared" in home.json("predict", car.id)["notices"][0]


def test_a_commit_among_the_hits_does_not_hide_that_vectors_or_the_model_are_missing(home, model):
    shop = Clone.new(home)
    shop.commit("Count the walrus")
    home.swept(Claude(str(shop.path)).turn("walrus", "Tusks."))
    turn_on(home, model)
    answer = shop.json("search", "walrus")
    assert {hit["kind"] for hit in answer["hits"]} == {"episode", "commit"}
    assert "Only 0 of 1 episodes have a vector" in str(answer["notices"])
    shutil.rmtree(home.store.parent / "models")
    assert "Only words were compared" in str(shop.json("search", "walrus")["notices"])


def test_another_models_vectors_are_not_used(home, model):
    home.swept(*sessions())
    turn_on(home, model)
    home.run("embed")
    home.configure(f"[khipumaq]\nsemantic = yes\nsemantic_model = {model}\n")
    answer = home.search(PARAPHRASE)
    assert answer["hits"] == []
    assert "Only 0 of 3" in answer["notices"][-1]
    assert home.json("embed") == {"model": str(model), "vectors": 3}


def test_a_hook_leaves_the_vectors_to_a_process_in_the_background(tmp_path, model):
    home = Workstation(tmp_path)
    home.have(".claude")
    home.install()
    turn_on(home, model)
    car = sessions()[0]
    path = home.save(car)
    for _ in range(2):
        home.fire("Stop", path)
        home.settle()
        assert home.json("embed")["vectors"] == 0
        assert home.search(PARAPHRASE)["hits"][0]["session_id"] == car.id
        append(path, b"".join(car.turn("Thanks", "Drive safely.").lines()[-2:]))


def test_doctor_tells_what_semantic_search_lacks(home, model):
    def check():
        checks = diagnose(Context(home.env)).checks
        return next(((c.status, c.detail) for c in checks if c.name == "semantic"), None)

    home.swept(*sessions())
    assert check() is None
    turn_on(home, model)
    assert check() == ("warning", "No vector yet for 3 episodes.")
    home.run("embed")
    assert check() == ("ok", f"{DEFAULT_MODEL}, with a vector for every episode here.")
    (graph,) = home.store.parent.rglob("*.onnx")
    graph.unlink()
    assert check()[0] == "warning"
    assert "is not on this machine" in check()[1]


def test_embed_says_how_to_turn_it_on(home):
    assert "semantic = yes" in home.run("embed", code=1).stderr


def embed_everywhere(pair, model):
    for home in dict.fromkeys(pair):
        turn_on(home, model)
    pair[0].run("embed")
    for home in dict.fromkeys(pair):
        home.sweep()


def seen(home, text, *options):
    matches = home.json("seen-error", *options, input=text)["matches"]
    return [(match["session_id"], match["matched_by"]) for match in matches]


def test_an_error_in_other_words_is_found_with_its_fix_after_those_in_the_same(pair, model):
    earlier = fixed()
    unfixed = Claude("/srv/api").user("Load").bash("make", DESCRIBED, failed=True).reply("No.")
    pair[0].swept(earlier, unfixed, fixed(error=missing("toml")))
    assert seen(pair[1], DESCRIBED) == [(unfixed.id, "words")]
    embed_everywhere(pair, model)
    assert seen(pair[1], DESCRIBED) == [(unfixed.id, "words"), (earlier.id, "meaning")]
    assert seen(pair[1], DESCRIBED, "--scope", "api") == [(unfixed.id, "words")]
    answer = pair[1].json("seen-error", DESCRIBED)
    assert (answer["matches"][1]["fix"][-1]["command"], answer["notices"]) == (FIX, [])
    assert pair[1].run("seen-error", DESCRIBED).stdout.count("Matched by meaning") == 1


# A stored error, the same in other words, and one that only looks like it.
LOOKALIKES = [
    (missing(), "ImportError: cannot find module 'yaml'", missing("pyyaml")),
    (missing("numpy"), "python cannot find the numpy package", missing("numpy.typing")),
    (missing("requests"), "the requests module is missing", "the request module is missing"),
    (
        'psql: database "shop" does not exist',
        "psql finds no database called shop",
        'psql: role "shop" does not exist',
    ),
    ("bash: pytest: command not found", "the shell cannot find pytest", "pytest3 is not found"),
    (
        "ssh: Could not resolve hostname github.com",
        "ssh is unable to look up the host github.com",
        "ssh is unable to look up the host gitlab.com",
    ),
    (
        "FATAL: password authentication failed for user ada",
        "the password of user ada was not accepted, so authentication fails",
        "FATAL: password authentication failed for user adam",
    ),
]


def test_an_error_of_the_same_shape_about_another_name_is_not_offered(home, model):
    stored = [fixed(error=error) for error, _, _ in LOOKALIKES]
    home.swept(*stored)
    embed_everywhere([home], model)
    for session, (_, same, other) in zip(stored, LOOKALIKES, strict=True):
        assert seen(home, same) == [(session.id, "meaning")], same
        assert seen(home, other) == [], other


def test_a_long_errors_names_are_not_read_anew_for_each_pair_of_lines(home, model, monkeypatch):
    def report(prefix):
        return "\n".join(f"error: Cannot find module '{prefix}{end}'" for end in "abcdefghijkl")

    home.swept(fixed(error=report("lib")))
    embed_everywhere([home], model)
    read = []
    monkeypatch.setattr(reworded, "normalised", lambda name: read.append(name) or normalised(name))
    answer = as_json(seen_error(Context(home.env), report("libx"), Criteria()))
    assert (answer["matches"], answer["notices"]) == ([], [])
    assert read
    assert len(read) == len(set(read))


def test_what_names_no_cause_has_no_meaning_either(home, model):
    refusal = "The user doesn't want to proceed with this tool use."
    misuse = "<tool_use_error>No module named 'yaml'</tool_use_error>"
    home.swept(fixed(), fixed(error=refusal), fixed(error="Command failed with exit code 1"))
    embed_everywhere([home], model)
    for text in (refusal, "the user does not want to proceed", misuse, "the command failed"):
        assert seen(home, text) == [], text


def test_the_same_assertion_in_another_test_is_not_offered(home, model):
    def report(test):
        return f"FAIL {test}\nAssertionError: expected spy to be called once\n1 failed"

    home.swept(fixed(error=report("cart > adds")))
    embed_everywhere([home], model)
    assert seen(home, report("cart > adds"))
    assert seen(home, report("login > locks")) == []


def test_a_failures_vectors_last_through_a_reindex_and_leave_with_forget(pair, model):
    earlier, other = fixed(), fixed(error=missing("numpy"))
    pair[0].swept(earlier, other)
    embed_everywhere(pair, model)

    def embedded(home):
        rows = home.sql("SELECT session_id FROM cards WHERE kind LIKE 'failure vectors%'")
        return {session_id for (session_id,) in rows}

    assert embedded(pair[1]) == {earlier.id, other.id}
    assert [home.json("embed")["vectors"] for home in pair] == [0, 0]
    pair[0].assert_sound()
    assert seen(pair[0], DESCRIBED) == [(earlier.id, "meaning")]
    pair[0].run("forget", earlier.id, "--yes")
    pair[1].sweep()
    assert embedded(pair[0]) == embedded(pair[1]) == {other.id}
    assert seen(pair[1], DESCRIBED) == []


def test_a_snapshots_failures_get_their_vectors_where_it_is_imported(home, model, tmp_path_factory):
    earlier, other = fixed(), Home(tmp_path_factory.mktemp("other"))
    home.swept(earlier)
    embed_everywhere([home], model)
    home.run("snapshot", "export", snapshot := home.path / "snapshot")
    other.run("snapshot", "import", snapshot)
    turn_on(other, model)
    assert "Only 0 of 1 failures" in other.json("seen-error", DESCRIBED)["notices"][0]
    other.run("embed")
    assert seen(other, DESCRIBED) == [(earlier.id, "meaning")]


def test_errors_are_matched_by_words_where_vectors_or_the_model_are_missing(home, model):
    earlier = fixed()
    home.swept(earlier)
    turn_on(home, model)
    assert "Only 0 of 1 failures" in home.json("seen-error", DESCRIBED)["notices"][0]
    assert "1 episode and 1 failure." in str([c.detail for c in diagnose(Context(home.env)).checks])
    home.run("embed")
    shutil.rmtree(home.store.parent / "models")
    answer = home.json("seen-error", missing())
    assert [match["session_id"] for match in answer["matches"]] == [earlier.id]
    assert answer["notices"][0].startswith("Only words were compared")


def test_a_match_by_meaning_is_given_over_mcp_and_withheld_if_claimed(home, model):
    shop = Clone.new(home)
    home.swept(fixed(Claude(str(shop.path))))
    embed_everywhere([home], model)
    shop.json("claim", "load prices")
    with shop.serve() as server:
        refused = server.call("seen_error", text=DESCRIBED)
        assert (refused["matches"], len(refused["withheld"])) == ([], 1)
        (match,) = server.call("seen_error", text=DESCRIBED, override_reason="An outage")["matches"]
    assert match["matched_by"] == "meaning"
