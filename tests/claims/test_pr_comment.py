import json
import re
import subprocess
import sys
import textwrap
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from khipumaq.claims.pull_requests import MARK, TouchedClaim, body_of
from tests.support.github import BOT, TOKEN, GitHub
from tests.support.home import Home

ACTION = Path(__file__).parents[2] / "action.yml"
HOSTILE = "src/pay/ ``` @everyone <img src=x> [a](b) --> ##[error] ````` #12"


@pytest.fixture
def github(home):
    with GitHub() as github:
        in_workflow(home, github)
        yield github


def in_workflow(home, github):
    event = home.write("event.json", json.dumps({"pull_request": {"number": 7}}))
    home.variables |= {
        "GITHUB_API_URL": github.url,
        "GITHUB_TOKEN": TOKEN,
        "GITHUB_REPOSITORY": "acme/shop",
        "GITHUB_EVENT_PATH": str(event),
    }


def outcome(checkout, *arguments):
    return checkout.json("pr-comment", *arguments)["comment"]


def test_there_is_one_comment_and_it_is_updated_in_place(bare, github):
    bare.home.configure("[khipumaq]\nperson = Ada\n")
    claim = bare.json("claim", "src/pay/")
    bare.json("claim", "refunds")
    github.touch("README.md", "lib/src/pay/x.py")
    assert (outcome(bare), github.comments) == ("none", [])

    github.touch("README.md", "src/pay/retry.py")
    assert bare.run("pr-comment").stdout == (
        "The pull request touches 1 claim. The comment is created.\n"
    )
    (comment,) = github.comments
    for told in ("claim: src/pay/", "Ada", claim["until"][11:16], "file:  src/pay/retry.py"):
        assert told in comment["body"]
    assert not [word for word in ("README", "refunds", claim["host"]) if word in comment["body"]]
    assert outcome(bare) == "unchanged"

    github.files.append({"filename": "src/back.py", "previous_filename": "src/refunds.py"})
    assert outcome(bare) == "updated"
    assert "claim: refunds" in comment["body"]
    bare.json("done")
    assert outcome(bare) == "updated"
    assert "no longer touches" in comment["body"]
    assert (github.comments, github.writes) == ([comment], ["POST", "PATCH", "PATCH"])


@pytest.mark.parametrize("user", [BOT, {"login": "release-account", "type": "User"}])
def test_its_comment_is_found_on_a_later_page_and_a_copy_is_left_alone(bare, github, user):
    github.user = user
    copy = github.say(f"{MARK}\nMine", {"login": "mallory", "type": "User"})
    for number in range(150):
        github.say(f"Remark {number}", None)
    bare.json("claim", "src/pay/")
    github.touch(*(f"docs/{number}.md" for number in range(250)), "src/pay/retry.py")
    assert [outcome(bare), outcome(bare)] == ["created", "unchanged"]
    assert copy["body"] == f"{MARK}\nMine"


def test_a_runner_sees_the_fleets_claims(clones, github):
    ada, runner = clones
    in_workflow(runner.home, github)
    ada.json("claim", "src/pay/")
    github.touch("src/pay/retry.py")
    assert [claim["person"] for claim in runner.json("pr-comment")["claims"]] == ["Ada"]


def test_the_actions_step_comments_from_a_fresh_clone_with_no_store(bare, github, tmp_path):
    bare.json("claim", "src/pay/")
    bare.json("export")
    bare.commit("Export", {"khipumaq.py": "raise SystemExit('the pull request ran')"})
    clone = bare.clone(Home(tmp_path / "runner"), "shop")
    in_workflow(clone.home, github)
    github.touch("src/pay/retry.py")
    (tmp_path / "khipumaq").symlink_to(sys.prefix)
    scripts = [part.partition("\n\n")[0] for part in ACTION.read_text().split("run: |\n")[1:]]
    assert "${{" not in "".join(scripts)
    env = clone.home.env | {"RUNNER_TEMP": str(tmp_path), "KHIPUMAQ_CONFIG": ""}
    step = ["bash", "-eo", "pipefail", "-c", textwrap.dedent(scripts[-1])]
    subprocess.run(step, cwd=clone.path, env=env, check=True)
    assert "as last exported" in github.comments[0]["body"]

    exported = clone.path / ".khipumaq/decisions.md"
    exported.write_text(re.sub(r"### \d{4}", "### 2001", exported.read_text()))
    assert clone.json("pr-comment")["claims"] == []
    bare.json("done")
    assert bare.json("pr-comment")["claims"] == []


def test_a_claims_text_stays_text_in_the_comment_and_out_of_the_log(bare, github):
    bare.json("claim", f"{HOSTILE} {bare.home.path}/diary")
    github.touch("src/pay/\n```\n::error::x.py")
    assert not re.search(r"::|##\[", bare.run("pr-comment").output)
    blocks = MarkdownIt().parse(github.comments[0]["body"])
    (fence,) = [block.content for block in blocks if block.type == "fence"]
    assert f"claim: {HOSTILE} ~/diary\n" in fence
    assert "::error::x.py" in fence


@pytest.mark.slow
@given(st.lists(st.text("`~\n\r @<>[]!#-a\u2028\x85", max_size=30), min_size=2, max_size=8))
def test_no_text_leaves_its_fence(texts):
    def outside(subject, files):
        claim = TouchedClaim("id", subject, "Ada", since="", until=None, files=files)
        blocks = MarkdownIt().parse(body_of([claim, claim]))
        return [block.type == "fence" or block.content for block in blocks]

    assert outside(texts[0], texts[1:]) == outside("plain", ["plain"])


def test_the_largest_comment_fits():
    claim = TouchedClaim("id", "`" * 1000, "a" * 60, "2026-01-01", None, ["`" * 4096] * 3000)
    body = body_of([claim] * 500)
    assert len(body) < 65_536
    assert "and 2,995 other files" in body
    assert body.endswith("And 480 other claims.")


@pytest.mark.parametrize(
    ("faults", "told"),
    [
        ({"POST": (403, {})}, "pull-requests: write"),
        ({"GET": (502, {})}, "with 502"),
        ({"GET": (200, {"message": "A portal"})}, "is not GitHub's"),
    ],
)
def test_a_refusal_is_told_and_fails_no_workflow(bare, github, faults, told):
    bare.json("claim", "src/pay/")
    github.touch("src/pay/retry.py")
    github.faults = faults
    answer = bare.json("pr-comment")
    assert (answer["comment"], github.comments) == ("failed", [])
    assert told in answer["notices"][0]


def test_an_api_that_is_away_fails_no_workflow(bare):
    with GitHub() as github:
        in_workflow(bare.home, github)
    assert "did not answer" in bare.run("pr-comment").stdout


def test_a_dry_run_and_another_event_post_nothing(bare, github):
    bare.json("claim", "src/pay/")
    github.touch("src/pay/retry.py")
    bare.home.write("event.json", "{}")
    bare.home.write(".netrc", "machine 127.0.0.1 login someone password other")
    assert "not started by a pull request" in bare.run("pr-comment").stdout
    assert "claim: src/pay/" in bare.run("pr-comment", 7, "--dry-run").stdout
    assert "with 404" in bare.run("pr-comment", 7, "--repository", "acme/other").stdout
    assert github.writes == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB_TOKEN", ""),
        ("GITHUB_TOKEN", "one\ntwo"),
        ("GITHUB_REPOSITORY", "acme/.."),
        ("GITHUB_EVENT_PATH", ""),
        ("GITHUB_API_URL", "ftp://127.0.0.1"),
    ],
)
def test_wrong_usage_names_the_variable(bare, github, name, value):
    bare.home.variables[name] = value
    assert name in bare.run("pr-comment", code=2).stderr


def test_a_claim_in_a_local_only_project_is_not_posted(bare, github):
    bare.json("claim", "src/pay/")
    github.touch("src/pay/retry.py")
    assert outcome(bare, "--dry-run") == "created"
    bare.home.configure("[sources]\nlocal_only = shop\n")
    assert (outcome(bare), github.comments) == ("none", [])


def test_a_claims_times_are_local_and_name_their_zone(bare, github):
    bare.home.variables["TZ"] = "Asia/Kathmandu"
    claim = bare.json("claim", "src/pay/")
    github.touch("src/pay/retry.py")
    since, until = (
        datetime.fromisoformat(claim[end]) + timedelta(hours=5, minutes=45)
        for end in ("since", "until")
    )
    answer = bare.json("pr-comment")
    assert f"since {since.date()}, until {until:%Y-%m-%d %H:%M} UTC+05:45" in answer["body"]
    assert [(each["since"], each["until"]) for each in answer["claims"]] == [
        (claim["since"][:10], claim["until"])
    ]
    assert f"until {until:%Y-%m-%d %H:%M}\n" in bare.run("claims").stdout
