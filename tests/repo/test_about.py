import codecs
import json
import os
import sqlite3
from contextlib import closing

import pytest

from khipumaq.app.about import about as brief_on
from khipumaq.app.context import Context
from khipumaq.caller import Caller
from khipumaq.clients.table import load_settings
from khipumaq.repo import history
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.repository import Repository
from khipumaq.results import as_json
from tests.support.checkout import Clone, is_empty, sources, texts
from tests.support.transcripts import Claude
from tests.support.workstation import wait_for

TOKEN = "ghp_" + "a1B2" * 9


def test_a_brief_has_every_kind_with_its_source(shop):
    brief = shop.about("payment retries")
    assert sources(brief["decisions"])[0] == "docs/adr/0007-retries.md:13"
    assert brief["decisions"][0]["title"].endswith("Decision (status: Accepted)")
    assert texts(brief["notes"]) == ["Payment retries must reuse the idempotency key."]
    assert texts(brief["commits"]) == ["Retry a payment only after a timeout"]
    assert texts(brief["episodes"])[0] == "Why do payment retries stall?"
    assert (brief["project"], brief["rules"], brief["notices"]) == ("shop", [], [])
    for group in ("decisions", "notes", "commits"):
        assert shop.json("recall", brief[group][0]["key"])["text"] == brief[group][0]["text"]


@pytest.mark.parametrize(
    ("subject", "line"),
    [("what did we decide about floats for prices?", 5), ("14 days", 7), ("make check", 11)],
)
def test_a_rule_is_cited_by_the_line_that_says_it(shop, subject, line):
    assert sources(shop.about(subject)["rules"]) == [f"CLAUDE.md:{line}"]


def test_a_file_brings_its_commits_its_episodes_and_the_rules_of_its_folder(shop):
    shop.write("src/pay/AGENTS.md", "Amounts are in cents.\n")
    here = shop.inside("src/pay")
    for brief in (here.about("retry.py"), shop.about(shop.path / "src/pay/retry.py")):
        assert texts(brief["commits"])[0] == "Cap the wait"
        assert sources(brief["rules"]) == ["src/pay/AGENTS.md:1"]
        assert "src/pay/retry.py" in str(brief["episodes"])


def test_a_symbol_is_found_however_it_is_spelled(bare):
    bare.commit("Stop refresh_token from looping", {"AGENTS.md": "Never log in `refreshToken`."})
    brief = bare.about("refreshToken")
    assert (len(brief["rules"]), len(brief["commits"])) == (1, 1)


@pytest.mark.parametrize(
    ("message", "subject"),
    [("Überprüfung der Größe", "uberprufung"), ("Кэш сброшен", "кэш"), ("修复支付重试", "支付")],
)
def test_commits_are_found_in_any_script(bare, message, subject):
    bare.commit(message)
    assert texts(bare.about(subject)["commits"]) == [message]


def test_a_superseded_record_says_so_and_comes_second(bare):
    bare.write("docs/adr/1.md", "# Queue\n\nStatus: Superseded by 2\n\nThe broker is Kafka.\n")
    bare.write("docs/adr/2.rst", "Queue\n=====\n\n:Status: accepted\n\nThe broker is NATS.\n")
    first, second = bare.about("broker")["decisions"]
    assert (first["source"], first["title"]) == ("docs/adr/2.rst:6", "Queue (status: accepted)")
    assert second["title"] == "Queue (status: Superseded by 2)"


def test_an_unknown_subject_and_other_projects_give_nothing(shop):
    shop.home.swept(Claude("/srv/api").turn("walrus", "Done."))
    brief = shop.about("walrus")
    assert is_empty(brief)
    assert "Nothing is on record" in brief["notices"][0]
    assert len(shop.about("walrus", "--scope", "api")["episodes"]) == 1
    assert len(shop.home.json("about", "walrus")["episodes"]) == 1


def test_edits_commits_rewrites_and_branches_are_picked_up(shop):
    def known():
        brief = shop.about("walrus")
        return texts(brief["rules"] + brief["commits"])

    assert known() == []
    rules = shop.write("deep/down/AGENTS.md", "No walrus.")
    assert known() == ["No walrus."]
    rules.write_text("Ok walrus.")
    assert known() == ["Ok walrus."]
    rules.unlink()
    shop.commit("Feed the walrus")
    assert known() == ["Feed the walrus"]
    shop.git("commit", "--amend", "--allow-empty", "--message", "Wash the walrus")
    assert known() == ["Wash the walrus"]
    shop.git("switch", "--detach", "HEAD~3")
    assert known() == []
    assert shop.about("refunds")["commits"] == []


def test_history_is_read_again_when_what_was_read_has_been_pruned(bare):
    bare.commit("Feed the walrus")
    bare.about("walrus")
    bare.git("commit", "--amend", "--allow-empty", "--message", "Wash the walrus")
    bare.git("reflog", "expire", "--expire=now", "--all")
    bare.git("gc", "--prune=now")
    assert texts(bare.about("walrus")["commits"]) == ["Wash the walrus"]


def test_worktrees_and_clones_are_one_project_each_with_its_own_files(shop):
    worktree = Clone(shop.home, shop.home.path / "elsewhere")
    shop.git("worktree", "add", "-b", "seal", worktree.path)
    worktree.commit("Count the seals", {"AGENTS.md": "Seals bark."})
    for other in (worktree, shop.clone(shop.home, "copy")):
        brief = other.about("idempotency")
        assert (brief["project"], len(brief["notes"]), len(brief["episodes"])) == ("shop", 1, 1)
    assert is_empty(shop.about("seals"))
    assert len(worktree.about("seals")["commits"]) == 1
    namesake = Clone.new(shop.home, "theirs/shop", "git@git.example:others/shop.git")
    assert is_empty(namesake.about("idempotency"))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r").encode("cp1252"),
    ],
)
def test_a_file_is_read_however_it_was_saved(bare, saved):
    bare.write("CLAUDE.md", saved("# Café\n\nNo crème brûlée.\n"))
    (rule,) = bare.about("creme")["rules"]
    assert (rule["source"], rule["title"]) == ("CLAUDE.md:3", "Café")
    assert rule["text"] == "No crème brûlée."


def test_what_is_ignored_or_secret_or_outside_is_invisible(bare):
    outside = bare.home.write("diary.md", "walrus outside")
    hidden = ("docs/adr/draft.md", "tmp/AGENTS.md", "secrets/AGENTS.md", "docs/adr/secrets.md")
    hidden += (".env", "docs/adr/deploy.pem", "CLAUDE.local.md", "node_modules/x/AGENTS.md")
    bare.commit("Start", {name: f"walrus in {name}" for name in (*hidden, "docs/adr/1.md")})
    assert sources(bare.about("walrus")["rules"]) == ["tmp/AGENTS.md:1"]
    bare.write(".gitignore", "tmp/\ndraft.md\n")
    for name, target in {"CLAUDE": outside, "AGENTS": ".env", "GEMINI": "tmp/AGENTS.md"}.items():
        (bare.path / f"{name}.md").symlink_to(target)
    (bare.path / "adr").symlink_to(bare.home.path)
    os.mkfifo(bare.path / "docs/adr/pipe.md")
    brief = bare.about("walrus")
    assert sources(brief["rules"] + brief["decisions"]) == ["docs/adr/1.md:1"]
    assert sources(bare.json("search", "walrus")["hits"]) == ["docs/adr/1.md:1"]
    assert bare.home.everything_stored().count(b"walrus in") == 1
    bare.run("recall", "file:.env:1", code=1)
    for path in (".env", "tmp/AGENTS.md"):
        assert bare.about(path)["commits"] == []
        assert "is not read" in bare.about(path)["notices"][0]


def test_a_link_to_another_file_of_the_checkout_is_cited_once(bare):
    bare.write("docs/guide.md", "No walrus.")
    for name in ("CLAUDE.md", "AGENTS.md"):
        (bare.path / name).symlink_to("docs/guide.md")
    assert sources(bare.about("walrus")["rules"]) == ["docs/guide.md:1"]


def test_secrets_are_redacted_before_the_cache_and_lines_keep_their_numbers(bare):
    edge = "-----{} RSA PRIVATE " + "KEY-----"
    key = "\n".join([edge.format("BEGIN"), *["QUJD" * 16] * 5, edge.format("END")])
    bare.commit(f"Give the walrus {TOKEN}", {"CLAUDE.md": f"{key}\n\nThe walrus has {TOKEN}."})
    brief = bare.about("walrus")
    assert sources(brief["rules"]) == ["CLAUDE.md:9"]
    assert all("[redacted:" in text for text in texts(brief["rules"] + brief["commits"]))
    stored = bare.home.everything_stored().lower()
    assert b"a1b2a1b2" not in stored
    assert b"qujdqujd" not in stored


def test_a_new_pattern_redacts_what_was_read_before_but_no_hash(bare):
    name = bare.commit("Badge 123456 for the walrus")
    bare.about("walrus")
    bare.home.configure("[redaction.patterns]\nnumber = \\d+\n")
    (commit,) = bare.about("walrus")["commits"]
    assert (commit["key"], commit["text"][:23]) == (f"commit:{name}", "Badge [redacted:number]")
    assert b"Badge 123456" not in bare.home.everything_stored()


def test_an_excluded_project_is_not_read(bare):
    bare.commit("Feed the walrus", {"CLAUDE.md": "No walrus."})
    bare.home.configure("[sources]\nexclude = shop\n")
    assert is_empty(bare.about("walrus"))
    assert b"walrus" not in bare.home.everything_stored()
    assert "is excluded" in bare.run("remember", "walrus", code=1).stderr


def test_a_repositorys_configuration_runs_nothing(bare):
    bare.commit("Feed the walrus", {"CLAUDE.md": "No walrus."})
    program = bare.home.write("program", f"#!/bin/sh\ntouch {bare.home.path}/ran\n")
    program.chmod(0o755)
    for setting in ("core.fsmonitor", "core.pager", "diff.external"):
        bare.git("config", setting, program)
    assert len(bare.about("walrus")["commits"]) == 1
    assert not (bare.home.path / "ran").exists()
    bare.git("status")
    assert (bare.home.path / "ran").exists()


def test_without_git_the_rest_still_answers_and_says_so(shop):
    shop.home.variables["PATH"] = str(shop.home.path)
    brief = shop.about("payment retries")
    assert (brief["decisions"], len(brief["notes"])) == ([], 1)
    assert "git cannot be run" in brief["notices"][0]


def test_a_plain_folder_is_a_project_too(home):
    folder = Clone(home, home.write("plain/AGENTS.md", "No walrus.").parent)
    folder.json("remember", "The walrus is gone.")
    brief = folder.about("walrus")
    assert (brief["project"], len(brief["rules"]), len(brief["notes"])) == ("plain", 1, 1)


def test_limits_are_stated(bare, monkeypatch):
    bare.write("CLAUDE.md", "walrus\n" * 200_000)
    for number in range(3):
        bare.commit(f"walrus {number}")
    monkeypatch.setattr(history, "MAX_COMMITS", 2)
    assert bare.about("walrus")["notices"] == [
        "CLAUDE.md is over 1 MiB, so it is not read. Split it.",
        "Only the newest 2 commits are searched.",
    ]
    assert "1,000 characters" in bare.run("about", "x" * 1001, code=2).stderr
    assert "is empty" in bare.run("about", " ", code=2).stderr


@pytest.mark.parametrize("kept", [slice(50), slice(-5000)])
def test_a_damaged_cache_is_read_again(shop, kept):
    before = shop.about("payment retries")
    files = list((shop.home.path / ".local/state/khipumaq/repositories").glob("*/*"))
    for file in files:
        file.write_bytes(file.read_bytes()[kept])
    assert files
    assert shop.about("payment retries") == before


def cache_of(clone):
    (file,) = (clone.home.path / ".local/state/khipumaq/repositories").glob("*/index.db")
    return file


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE commits SET body = 'x'",
        "UPDATE state SET body = '7'",
        "UPDATE decision_terms_data SET block = x'ffffffffffff' WHERE id > 10",
        "DROP TABLE changes",
    ],
)
def test_damage_inside_the_cache_fails_no_question(shop, damage):
    before = shop.about("payment retries")
    with closing(sqlite3.connect(cache_of(shop), isolation_level=None)) as db:
        db.execute(damage)
    assert [shop.about("payment retries") for _ in range(2)] == [before, before]


def test_a_locked_cache_fails_no_question_and_is_kept(bare):
    bare.commit("Feed the walrus")
    bare.about("walrus")
    bare.commit("Wash the walrus", {"CLAUDE.md": "No walrus."})
    with closing(sqlite3.connect(file := cache_of(bare), isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        brief = bare.about("walrus")
        assert file.exists()
    assert (len(brief["commits"]), len(brief["rules"]), brief["notices"]) == (2, 1, [])


def test_a_question_is_answered_where_no_cache_can_be_written(bare):
    bare.commit("Feed the walrus")
    bare.home.write(".local/state/khipumaq/repositories", "a file")
    assert texts(bare.about("walrus")["commits"]) == ["Feed the walrus"]


def test_first_questions_at_the_same_time_are_all_answered(bare):
    bare.commit("Feed the walrus", {"CLAUDE.md": "No walrus."})
    asking = [bare.start("about", "walrus", "--json") for _ in range(4)]
    for brief in [*(json.loads(each.communicate()[0]) for each in asking), bare.about("walrus")]:
        assert texts(brief["rules"] + brief["commits"]) == ["No walrus.", "Feed the walrus"]
    assert cache_of(bare).stat().st_mode & 0o777 == 0o600


def test_the_cache_keeps_no_word_of_an_edited_file_or_a_removed_worktree(bare):
    bare.commit("Start")
    worktree = Clone(bare.home, bare.home.path / "elsewhere")
    bare.git("worktree", "add", "--detach", worktree.path)
    for clone, word in ((bare, "zebu"), (worktree, "quokka")):
        clone.write("CLAUDE.md", f"No {word}.")
        assert clone.about(word)["rules"]
    bare.write("CLAUDE.md", "Yes.")
    bare.git("worktree", "remove", "--force", worktree.path)
    bare.about("yes")
    stored = bare.home.everything_stored()
    assert (b"zebu" in stored, b"quokka" in stored) == (False, False)


def test_commits_follow_a_reset_and_a_shallow_clone_that_is_deepened(bare):
    names = [bare.commit(f"walrus {number}", {"a.py": str(number)}) for number in range(3)]
    shallow = Clone(bare.home, bare.home.path / "code/shallow")
    bare.git("clone", "--depth=1", f"file://{bare.path}", shallow.path)
    assert texts(shallow.about("walrus")["commits"]) == ["walrus 2"]
    shallow.git("fetch", "--unshallow")
    for number in (2, 0, 1, 2):
        shallow.git("reset", "--hard", names[number])
        expected = [f"walrus {each}" for each in range(number, -1, -1)]
        assert texts(shallow.about("a.py")["commits"]) == expected
        assert sorted(texts(shallow.about("walrus")["commits"])) == sorted(expected)
        shallow.run("recall", f"commit:{names[2]}", code=int(number < 2))


def test_an_old_commit_with_every_word_is_found_among_newer_ones_with_one(bare, monkeypatch):
    monkeypatch.setattr("khipumaq.repo.repository._NEWEST_COMMITS", 2)
    for message in ("walrus seal", *3 * ("walrus", "seal")):
        bare.commit(message)
    assert texts(bare.about("seal walrus")["commits"])[0] == "walrus seal"


def test_a_read_that_runs_out_of_time_says_so_and_is_finished_in_the_background(bare):
    bare.commit("Feed the walrus", {f"docs/adr/{n:02}.md": f"Seal number {n}." for n in range(60)})

    def about(subject, seconds=0):
        caller = Caller(project_folder=bare.path)
        asking = Context(bare.home.env, caller, repository_seconds=seconds)
        return as_json(brief_on(asking, subject))

    brief = about("walrus")
    assert brief["commits"] == []
    assert "40 of the rules and decisions are still being read." in brief["notices"]
    assert "Only 0 of the commits have been read so far." in " ".join(brief["notices"])
    wait_for(lambda: about("walrus")["commits"])
    brief = about("seal 59", seconds=60)
    assert (texts(brief["decisions"])[0], brief["notices"]) == ("Seal number 59.", [])


@pytest.mark.slow
def test_a_log_that_is_cut_off_keeps_only_whole_commits(bare):
    for name in ("first", "second"):
        bare.commit(f"The {name} walrus")
    # A git that stalls in the middle of the older commit's message.
    real, stalling = bare.git("--exec-path") + "/git", bare.home.path / "bin/git"
    stall = f'"{real}" "$@" | head -c -5; exec sleep 600'
    bare.home.write(stalling, f'#!/bin/sh\ncase "$*" in *%B*) {stall};; esac\nexec "{real}" "$@"\n')
    stalling.chmod(0o755)
    settings = load_settings(bare.home.env | {"PATH": f"{stalling.parent}:{os.environ['PATH']}"})
    repository = Repository(Checkout.at(bare.path, settings))
    repository.read(3)
    assert "Only 1 of the commits" in repository.notices(is_about_files=False)[0].text
    Repository(Checkout.at(bare.path, load_settings(bare.home.env))).finish()
    assert sorted(texts(bare.about("walrus")["commits"])) == [
        "The first walrus",
        "The second walrus",
    ]


def test_a_large_checkout_sees_new_files_nearby_at_once_and_others_soon(bare):
    bare.commit("Start", {"design/adr/1.md": "Seals."})
    blob = bare.git("rev-parse", "HEAD:design/adr/1.md")
    listed = "".join(f"100644 {blob}\tsrc/module{number}.py\n" for number in range(6000))
    bare.git("update-index", "--index-info", input=listed.encode())
    bare.write("far/away/AGENTS.md", "A far walrus.")
    assert bare.about("walrus")["rules"] == []
    wait_for(lambda: bare.about("walrus")["rules"])
    bare.write("design/adr/2.md", "A near walrus.")
    bare.write("asked/AGENTS.md", "Mind the seals.")
    assert sources(bare.about("walrus")["decisions"]) == ["design/adr/2.md:1"]
    assert sources(bare.about("asked/file.py")["rules"]) == ["asked/AGENTS.md:1"]


def test_a_terminal_is_shown_the_text_and_does_not_obey_it(bare):
    bare.commit("walrus \x1b]0;title\x07\x1b[2J", {"CLAUDE.md": "# \x1b[2J\n\nwalrus \x9b2J"})
    for command in ("about", "search"):
        shown = bare.run(command, "walrus").stdout
        assert "CLAUDE.md:3" in shown
        assert not set(shown) & set("\x1b\x07\x9b")
