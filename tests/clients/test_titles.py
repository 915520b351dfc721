"""A session's title and branch."""

import pytest

from tests.support.transcripts import Claude, Codex, line

PLAN = "# Round tax once\n\nSum first."


def shown(home, session):
    home.swept(session)
    return home.json("show", session.id)


@pytest.mark.parametrize("client", [Claude, Codex])
@pytest.mark.parametrize(
    ("prompts", "title"),
    [
        (
            ["hi", "q", "9", "Why does the total drift?", "Fix the cart"],
            "Why does the total drift?",
        ),
        (["ok go ahead", "1. yes, round each line", "Fix the cart"], "Fix the cart"),
        (["hi", "no, round each line", "2) per line then", "Fix the cart"], "Fix the cart"),
        (["/todos", "3 but on this branch", "Fix the cart"], "Fix the cart"),
        (["hi", "404 on the checkout page", "Fix the cart"], "404 on the checkout page"),
        (["hi", "no tests run in CI", "Fix the cart"], "no tests run in CI"),
        (["/review", "Fix the cart"], "Fix the cart"),
        (["/review", "yes"], "/review"),
        (["/model opus", "Next"], "Next"),
        (["/goal tidy this repo", "Fix the cart"], "/goal tidy this repo"),
        (["[Image #1] The cart is empty"], "The cart is empty"),
        (["hi", "税額の丸めを直して"], "税額の丸めを直して"),
        (["hi", "thanks"], "hi"),
    ],
)
def test_the_title_is_the_first_prompt_that_says_something(home, client, prompts, title):
    session = client()
    for prompt in prompts:
        session.turn(prompt, "Done.")
    assert shown(home, session)["title"] == title


@pytest.mark.parametrize(
    ("plan", "title"), [(PLAN, "Round tax once"), ("# Plan\n\nSum.", "Fix the cart")]
)
def test_a_plans_heading_goes_before_a_prompt(home, plan, title):
    claude = Claude().user("Fix the cart").tool("ExitPlanMode", plan=plan).reply("Done.")
    codex = Codex(paginated=True).user("Fix the cart").completed("Plan", text=plan)
    assert [shown(home, each)["title"] for each in (claude, codex)] == [title, title]


def test_the_clients_name_goes_before_a_plan_and_the_persons_before_that(pair):
    laptop, asker = pair
    session = Claude().user("Fix the cart").tool("ExitPlanMode", plan=PLAN).reply("Done.")
    for record, title in [
        ({"type": "ai-title", "aiTitle": "Cart totals"}, "Cart totals"),
        ({"type": "custom-title", "customTitle": "Mine"}, "Mine"),
        ({"type": "ai-title", "aiTitle": "Later"}, "Mine"),
        ({"type": "custom-title", "customTitle": "Renamed"}, "Renamed"),
    ]:
        laptop.swept(session.add(**record))
        assert asker.json("show", session.id)["title"] == title


def test_a_summary_names_only_the_conversation_that_it_is_of(home):
    session = Claude().add(type="summary", summary="An earlier one", leafUuid="elsewhere")
    assert shown(home, session.turn("Fix the cart", "Done."))["title"] == "Fix the cart"
    session.add(type="summary", summary="Cart totals", leafUuid=session.records[-1]["uuid"])
    assert shown(home, session)["title"] == "Cart totals"


def test_a_rename_in_codex_arrives_though_the_rollout_is_unchanged(pair):
    laptop, asker = pair
    laptop.swept(session := Codex().turn("Fix the cart", "Done."))
    for name in ("Cart", "Tax rounding"):
        laptop.write(".codex/session_index.jsonl", line({"id": session.id, "thread_name": name}))
        laptop.sweep()
        assert asker.json("show", session.id)["title"] == name
    assert laptop.sweep()["files"] == 0
    laptop.run("reindex")
    assert laptop.json("show", session.id)["title"] == "Tax rounding"


def branches(answer):
    return answer["branch"], [episode["branch"] for episode in answer["episodes"]]


def test_a_session_is_on_its_last_branch_and_an_episode_on_its_own(home):
    home.swept(session := Claude().turn("Fix the cart", "Looking."))
    assert branches(shown(home, session.reply("Done.", gitBranch="fix"))) == (
        "fix",
        ["main", "fix"],
    )


def test_codexs_branch_follows_what_git_prints_in_its_own_checkout(home):
    session = Codex(git={"branch": "main"}).turn("Fix the cart", "Looking.")
    session.bash("git switch -c fix", "Switched to a new branch 'fix'").reply("Branched.")
    session.bash("git -C /srv/api status", "On branch other").bash("cat log", "On branch old")
    assert branches(shown(home, session.reply("Done."))) == ("fix", ["main", "fix", "fix"])


@pytest.mark.parametrize(
    ("command", "output", "branch"),
    [
        ("cd vendor/lib && git status", "On branch upstream", "main"),
        ('cd "$LIB" && git status', "On branch upstream", "main"),
        ("git status && cat guide.md", "On branch fix\nOn branch example", "fix"),
        ("cat guide.md; git status 2>&1", "On branch example\nOn branch fix", "fix"),
        ("git status --short && cat README.md", "## Install", "main"),
        ("git status -sb && cat README.md", "## fix\n## Install", "fix"),
        ("git status --short --branch", "## fix...origin/fix [ahead 1]", "fix"),
        ("git add . && git commit -m Tax && git push", "[fix 1a2b3c4] Tax", "fix"),
        ("git branch -m fix", "", "fix"),
        ("git branch -M main fix", "", "fix"),
        ("git branch -m other fix", "", "main"),
    ],
)
def test_codexs_branch_is_read_from_gits_own_part_of_the_output(home, command, output, branch):
    session = Codex(git={"branch": "main"}).user("Fix the cart").bash(command, output)
    assert shown(home, session.reply("Done."))["branch"] == branch


def test_a_review_in_codex_is_named_by_what_it_is_of(home):
    parent = Codex().event("entered_review_mode", user_facing_hint="current changes")
    reviewer = Codex(source={"subagent": "review"}, parent_thread_id=parent.id, git={"branch": "a"})
    home.swept(reviewer.turn("Review the code changes against the base branch", "Sound."))
    assert home.json("show", parent.id)["title"] == "Code review: a"
    assert shown(home, parent.reply("No findings."))["title"] == "Code review: current changes"
