import random

import pytest
from msgspec import structs

from khipumaq.insight.recipes import last_test, merged, recipes_of, usual
from khipumaq.model import Episode, Origin, Step

ORIGIN = Origin("claude-code", "ana", "laptop", "m", "", project="shop", cwd="/work/shop")
GO_OK = "ok  \tshop/cart\t0.3s"


def ran(command, output="", failed=False, day="2026-03-01", client="claude-code", **fields):
    step = Step("Bash", command, output, failed, command, **fields)
    origin, ts = structs.replace(ORIGIN, client=client), f"{day}T10:00:00.000Z"
    return Episode(f"key-{day}", "s", origin, ts, "t", "t", response="Done.", steps=(step,))


def commands_of(*episodes):
    return [(each.purpose, each.folder, each.command) for each in recipes_of(episodes)]


@pytest.mark.parametrize(
    ("line", "output", "expected"),
    [
        ("env GOCACHE=/tmp/go go test ./... 2>&1", "", ("test", "", "go test ./...")),
        ("go test ./... 2>&1 | tail -5", GO_OK, ("test", "", "go test ./...")),
        ("E2E=1 go test ./... > out.txt", "", ("test", "", "E2E=1 go test ./...")),
        ("cd /work/shop/web && npx tsc --noEmit", "", ("types", "web", "npx tsc --noEmit")),
        ("cd web && cd .. && make build", "", ("build", "", "make build")),
        ("uv run pytest /work/shop/test/a.py", "", ("test", "", "uv run pytest ./test/a.py")),
        (
            "(source .venv/bin/activate && ruff check)",
            "",
            ("lint", "", "source .venv/bin/activate && ruff check"),
        ),
        ("git add -A && ./scripts/seed.sh --small", "", ("", "", "./scripts/seed.sh --small")),
    ],
)
def test_a_command_is_kept_as_it_can_be_run_again(line, output, expected):
    assert commands_of(ran(line, output)) == [expected]


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("go build ./... | tail", ""),
        ("go test ./... | grep ok", GO_OK),
        ("go test ./... | head -1", GO_OK),
        ("go test ./... 2>&1 | tail", f"{GO_OK}\nFAIL"),
        ("make lint || true", ""),
        ("make lint; echo all checks passed", "all checks passed"),
        ("pytest", "=== 5 failed, 6 passed in 0.37s ==="),
        ("pytest", "Command running in background with ID: b1"),
        ("pytest --collect-only", ""),
        ("jest nothing", "No tests found, exiting with code 0"),
        ("cd /work/other && make test", ""),
        ("pytest $FILE", ""),
        ("golangci-lint version", ""),
        ("python3 - <<EOF\nprint(1)\nEOF", "1"),
        ("test -f .env && git status", ""),
    ],
)
def test_what_is_not_known_to_work_here_is_no_recipe(line, output):
    assert commands_of(ran(line, output)) == []


@pytest.mark.parametrize(
    "episode",
    [
        ran("make build", client="cursor"),
        ran("make build", unfinished=True),
        ran("go test ./...", "# shop/cart", client="codex"),
        ran("go build ./...", "cart.go:9:2: undefined: Total", client="codex"),
    ],
)
def test_a_step_that_may_have_no_status_has_not_worked(episode):
    assert commands_of(episode) == []


@pytest.mark.parametrize(
    ("before", "client", "folder"),
    [
        (["cd web", "cd app && ls"], "claude-code", "web/app"),
        (["cd web && ls", "cd /elsewhere"], "claude-code", ""),
        (["(cd web && ls)"], "claude-code", ""),
        (["cd web && ls", "cd ./web/ && ls", "cd web"], "claude-code", "web"),
        (["cd web && cd web"], "claude-code", "web/web"),
        (["cd web"], "codex", ""),
    ],
)
def test_a_shell_that_stays_in_a_folder_is_followed(before, client, folder):
    episodes = [ran(line, client=client) for line in (*before, "make build")]
    assert commands_of(*episodes) == [("build", folder, "make build")]


@pytest.mark.parametrize(
    ("workdir", "command", "folders"),
    [
        ("/work/shop", "make build", [""]),
        ("/work/shop/web", "make build", ["web"]),
        ("web", "cd app && make build", ["web/app"]),
        ("/work/elsewhere", "make build", []),
    ],
)
def test_a_command_is_of_the_folder_that_its_call_names(workdir, command, folders):
    episode = ran(command, "Build succeeded", client="codex", folder=workdir)
    assert commands_of(episode) == [("build", folder, "make build") for folder in folders]


def test_a_line_that_fails_leaves_the_shell_where_it_was():
    episodes = ran("cd web && ./seed.sh", "Exit code 1", failed=True), ran("make build")
    assert commands_of(*episodes) == [("build", "", "make build")]


def test_variants_are_one_and_the_last_spelling_stays():
    (recipe,) = recipes_of(
        [
            ran("GOCACHE=/tmp/a go test ./cart/ 2>&1", day="2026-03-01"),
            ran("go test ./cart", failed=True, day="2026-03-02"),
            ran("mise exec -- go test ./cart | tail", GO_OK, day="2026-03-03"),
        ]
    )
    assert (recipe.command, recipe.times) == ("mise exec -- go test ./cart", 2)
    assert (recipe.key, recipe.step) == ("key-2026-03-03", 1)


def test_a_command_of_long_ago_gives_way_to_todays():
    old = recipes_of([ran("npm test", day="2025-03-01")] * 20)
    new = recipes_of([ran("pnpm test")] * 2)
    assert [each.command for each in merged(old + new + new)] == ["pnpm test", "npm test"]
    assert merged(old + new + new)[0].times == 4


def test_the_usual_command_checks_everything_and_rewrites_nothing():
    often = ["go test ./cart", "go test ./... -run TestCart", "ruff check --fix"] * 5
    found = recipes_of(map(ran, [*often, "go test ./...", "ruff check", "go build ./..."]))
    assert [each.command for each in usual(found)] == [
        "go build ./...",
        "go test ./...",
        "ruff check",
    ]


def test_many_narrow_runs_do_not_push_out_the_whole_suite():
    narrow = [ran(f"pytest tests/test_{number}.py") for number in range(100)]
    found = recipes_of([ran("pytest"), *narrow, *narrow])
    assert len(found) < 40
    assert usual(found)[0].command == "pytest"


@pytest.mark.parametrize(
    ("line", "output", "failed", "passed", "summary"),
    [
        ("pytest", "...\n==== 3 passed in 1s ====", False, True, "3 passed in 1s"),
        (
            "pytest | tail",
            "FAILED a.py::test_b\n= 1 failed, 2 passed =",
            False,
            False,
            "FAILED a.py::test_b\n1 failed, 2 passed",
        ),
        ("pytest -q > /tmp/t.log 2>&1", "Exit code 1", True, False, "Exit code 1"),
        ("pytest -q > t.log", "failed in sandbox: ", True, False, "failed in sandbox:"),
        ("pytest -q", "Exit code 137\n....\n....\n..", True, False, ".."),
        ("pytest && git push", "= 3 passed =\nfatal: no remote", True, None, "3 passed"),
        ("go test ./... | grep cart", GO_OK, False, None, "ok shop/cart 0.3s"),
    ],
)
def test_the_last_test_says_how_it_went(line, output, failed, passed, summary):
    refused = ran("pytest", "The user doesn't want to proceed with this tool use.", failed=True)
    last = last_test([ran("make test"), ran(line, output, failed), ran("ruff check"), refused])
    assert (last.passed, last.summary) == (passed, summary)
    assert line.startswith(last.command)


def test_any_line_is_read_without_an_error():
    pieces = "cd env if ! { } ( ) | || && ; & > 2>&1 <<E ' \" \\ \n X=1 source . pytest go test /"
    chance = random.Random(19)
    for _ in range(3000):
        episodes = [ran(" ".join(chance.choices(pieces.split(" "), k=chance.randint(1, 8))))]
        found = recipes_of(episodes)
        last_test(episodes)
        assert all(each.command.strip() for each in found)
        assert sum(each.times for each in merged(found * 2)) == 2 * sum(e.times for e in found)
