"""Similar sessions, next actions and the topology."""

import random

import pytest

from khipumaq.store.cards import PROFILE
from khipumaq.store.sqlite import open_store
from tests.support.failures import fixed
from tests.support.local_only import including_local_only
from tests.support.transcripts import Claude

KAFKA = "kafka consumer rebalance partition offset broker"
STYLES = "stylesheet flexbox margin gradient typeface viewport"
TAXES = "invoice vat ledger rounding refund receipt"


def about(words, project="shop", path="", command="ls"):
    session = Claude(f"/srv/{project}").user(f"Look into {words}").bash(command)
    if path:
        session.tool("Read", file_path=f"{session.cwd}/{path}")
    return session.reply(f"Done with {words}.")


def listed(home, *options):
    return [each["session_id"] for each in home.json("sessions", *options)["sessions"]]


def test_sessions_are_near_the_liked_and_far_from_the_unliked(pair):
    kafka, styles = about(KAFKA), about(STYLES)
    both, plain = about(f"{KAFKA} {STYLES}"), about(f"kafka consumer {TAXES}", "api")
    pair[0].swept(kafka, styles, both, plain)
    assert listed(pair[1], "--like", kafka.id[:8])[:2] == [both.id, plain.id]
    assert listed(pair[1], "--like", kafka.id, "--unlike", styles.id) == [plain.id, both.id]
    assert listed(pair[1], "--unlike", kafka.id)[-1] == both.id
    assert listed(pair[1], "--like", kafka.id, "--scope", "api") == [plain.id]


def test_a_lens_chooses_what_alike_means_and_shows_its_part(home):
    asked = about(KAFKA, path="src/cart.py")
    in_words, in_files = about(KAFKA, path="a/b.go"), about(TAXES, "clone", path="src/cart.py")
    home.swept(asked, in_words, in_files, about(STYLES))
    assert listed(home, "--like", asked.id)[0] == in_words.id
    nearest = home.json("sessions", "--like", asked.id, "--lens", "path=50")["sessions"][0]
    assert nearest["session_id"] == in_files.id
    assert max(nearest["lenses"], key=nearest["lenses"].get) == "path"
    assert sum(nearest["lenses"].values()) == pytest.approx(nearest["score"], abs=0.005)


def migrating(*then):
    session = Claude().user("Add a column for the discount").reply("The migration is written.")
    session.user("Go on")
    for command in then:
        session.bash(command)
    return session.reply("Done.") if then else session


def test_the_next_action_is_what_followed_comparable_points(pair):
    asking = Claude().turn("Add a column for the coupon", "The migration is written.")
    earlier = [migrating("alembic upgrade head", "pytest") for _ in range(2)]
    others = [
        about(STYLES).user("Go on").bash("npm run lint").bash("npm run lint").reply("Clean.")
        for _ in range(4)
    ]
    pair[0].swept(asking, *earlier, migrating("git commit -m x"), *others)

    def predicted(*options):
        return pair[1].json("predict", asking.id, *options)["predictions"]

    first, second, *_ = predicted()
    assert [(p["action"], p["count"]) for p in (first, second)] == [
        ("alembic", 2),
        ("git commit", 1),
    ]
    assert {source["session_id"] for source in first["sources"]} == {s.id for s in earlier}
    source = pair[1].json("recall", first["key"])
    assert source["steps"][0]["command"] == first["step"]["command"] == "alembic upgrade head"
    assert "pytest" not in [p["action"] for p in predicted()]
    assert "pytest" in [p["action"] for p in predicted("--horizon", 2)]
    assert sum(p["count"] for p in predicted("--neighbours", 1)) == 1


def test_a_session_is_not_predicted_from_its_own_future(home):
    session = migrating("alembic upgrade head")
    first, _ = home.swept(session)
    answer = home.json("predict", session.id, "--at", first["key"])
    assert (answer["after"], answer["predictions"]) == (first["key"], [])
    assert "No other session" in answer["notices"][0]


def test_the_graph_has_labelled_clusters_a_spanning_tree_and_a_bridge(pair):
    groups = {
        "kafka": [about(KAFKA, project, command="kcat") for project in ("api", "api", "feed")],
        "styles": [about(STYLES, "shop", command="npm test") for _ in range(3)],
    }
    pair[0].swept(*groups["kafka"], *groups["styles"])
    shape = pair[1].json("topology", "--neighbours", 2)
    cluster_of = {node["session_id"]: node["cluster"] for node in shape["nodes"]}
    for words, tool, name in ((KAFKA, "kcat", "kafka"), (STYLES, "npm test", "styles")):
        (number,) = {cluster_of[session.id] for session in groups[name]}
        cluster = shape["clusters"][number]
        assert (cluster["size"], cluster["tools"]) == (3, [tool])
        assert set(cluster["label"].split(" · ")[0].split()) < set(words.split())
    assert sum(edge["tree"] for edge in shape["edges"]) == len(cluster_of) - 1
    assert [bridge["projects"] for bridge in shape["bridges"]] == [["api", "feed"]]
    assert shape["gaps"] == []
    assert "api and feed" in pair[1].run("topology").stdout


def test_an_edge_is_as_strong_as_its_sessions_are_alike_however_the_work_is_cut(home, monkeypatch):
    rng, words = random.Random(1), f"{KAFKA} {STYLES} {TAXES}".split()
    home.swept(*(about(" ".join(rng.sample(words, 6))) for _ in range(8)))
    monkeypatch.setattr("khipumaq.insight.space._ROWS_AT_ONCE", 3)
    monkeypatch.setattr("khipumaq.insight.space._DENSE_TERMS", 9)
    shape = home.json("topology", "--neighbours", 1)
    for node in (each["session_id"] for each in shape["nodes"]):
        nearest = home.json("sessions", "--like", node)["sessions"][0]["score"]
        touching = [e["similarity"] for e in shape["edges"] if node in (e["source"], e["target"])]
        assert max(touching) == pytest.approx(nearest, abs=0.002)


def test_projects_that_look_alike_and_have_no_bridge_are_a_gap(home):
    def chore(project, number, subject):
        own = " ".join(f"{project}{letter}{'x' * number}" for letter in "abc")
        return about(f"{subject} {own}", project)

    subjects = {"api": "kafka broker", "feed": "kafka broker"}
    subjects |= {
        f"site{letter}": word for letter, word in zip("abcdef", STYLES.split(), strict=True)
    }
    home.swept(*(chore(name, n, subject) for name, subject in subjects.items() for n in range(8)))
    shape = home.json("topology")
    (gap,) = shape["gaps"]
    assert (gap["projects"], shape["bridges"]) == (["api", "feed"], [])
    assert set(gap["words"][:2]) == {"kafka", "broker"}


def test_a_local_only_session_is_compared_here_and_never_named_to_the_fleet(standin):
    laptop = including_local_only(standin.join("laptop"))
    laptop.add_settings("[sources]\nlocal_only = moonshot")
    private = about(f"{KAFKA} unspeakable", "moonshot")
    private.user("Run").bash("make", "error: unspeakable rocket is missing", True).reply("No.")
    public = about(KAFKA).user("Go on").bash("make").reply("Made.")
    laptop.swept(private, public)
    assert listed(laptop, "--like", private.id) == [public.id]
    assert listed(laptop, "--like", public.id) == [private.id]
    assert len(laptop.json("topology")["nodes"]) == 2
    assert laptop.json("predict", private.id)["predictions"][0]["action"] == "make"
    assert laptop.json("seen-error", "error: unspeakable rocket is missing")["total"] == 1
    sent = b"".join(request.body for request in standin.server.requests).lower()
    assert not any(word.encode() in sent for word in ("moonshot", "unspeak", private.id))
    assert laptop.json("seen-error", "rocket is missing")["total"] == 1
    assert not any(private.id.encode() in request.body for request in standin.server.requests)


def test_what_a_session_went_on_to_do_in_a_local_only_project_is_on_no_card_that_is_sent(standin):
    laptop, begun = including_local_only(standin.join("laptop")), Claude().turn("Go", "Done.")
    laptop.add_settings("[sources]\nlocal_only = moonshot")
    laptop.swept(begun)
    resumed = Claude("/srv/moonshot", begun.now, begun.id).turn("unspeakable", "Yes.")
    laptop.swept(fixed(resumed, "error: unspeakable rocket is missing"))
    assert laptop.json("seen-error", "error: unspeakable rocket is missing")["total"] == 1
    assert standin.holdings()["episodes"]
    assert not standin.has_trace_of("rocket")
    with standin.store() as store:
        (profile,) = store.cards(PROFILE, [begun.id])
    assert b"unspeak" not in profile.data


def test_every_process_derives_the_same_profile(home):
    session = Claude().user("Read them")
    for number in range(20):
        session.tool("Read", file_path=f"/srv/shop/{number}.py")
    home.swept(session.reply("Done."))
    cards = set()
    for seed in "12":
        home.variables["PYTHONHASHSEED"] = seed
        with home.start("reindex") as process:
            assert process.wait() == 0
        with open_store(home.store) as store:
            cards.update(store.cards(PROFILE, [session.id]))
    assert len(cards) == 1


def test_an_empty_store_has_an_empty_shape(home):
    shape = home.json("topology")
    assert (shape["nodes"], shape["clusters"]) == ([], [])
    assert "empty" in shape["notices"][0]
    home.swept(Claude().user("?"))
    assert len(home.json("topology")["nodes"]) == 1


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("sessions --like nosuch", 1, "nosuch"),
        ("sessions --like ID --unlike ID", 2, "both like and unlike"),
        ("sessions --lens path=2", 2, "--like"),
        ("sessions --like ID --lens path=-1", 2, "from 0 to 100"),
        ("sessions --like ID --lens path=nan", 2, "from 0 to 100"),
        ("topology --lens colour=1", 2, "colour"),
        ("topology --neighbours 0", 2, "`neighbours` must be at least 1"),
        ("topology" + " --lens {}=0" * 5, 2, "Every lens"),
        ("predict nosuch", 1, "nosuch"),
        ("predict ID --at nosuch", 1, "nosuch"),
        ("predict ID --horizon 99", 2, "`horizon` must be at most 10"),
    ],
)
def test_unknown_ids_and_absurd_numbers_are_explained(home, command, code, said):
    session = about(KAFKA)
    home.swept(session)
    words = command.replace("ID", session.id).format("content", "tool", "path", "error", "code")
    assert said in home.run(*words.split(), code=code).stderr
