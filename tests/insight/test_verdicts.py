"""Whether a failure is called fixed, and by which step."""

import secrets

import msgspec
import pytest
from msgspec.structs import replace

from khipumaq.insight.fixes import Failure
from khipumaq.model import Batch
from khipumaq.store.cards import DERIVED_BY, FAILURE, unpacked
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store
from tests.support.failures import FIX, fixed, missing
from tests.support.transcripts import Claude, Codex

ERROR = "prices.go:9:14: undefined: rounding\n--- FAIL: TestRounds (0.00s)\nFAIL"
PASTE = "error: push target refs: too many ref-update commands: 55006 (limit 25000)"
CAUSE = "The problem is that the package is not imported."


def verdict(home, error=ERROR):
    (match,) = home.json("seen-error", input=error)["matches"]
    return match


def failing(command="go test ./shop", error=ERROR):
    return Claude().user("Test it").bash(command, error, failed=True)


def edited(session, path="/srv/shop/prices.go"):
    return session.tool("Edit", file_path=path, old_string="a", new_string="b")


def marked(match):
    return [step["command"] or step["paths"][0] for step in match["fix"] if step["mattered"]]


def change_the_card(home, **fields):
    with open_store(home.store) as store:
        ids = list(store.card_versions(FAILURE, EVERYTHING))
        ((card, failure),) = unpacked(store.cards(FAILURE, ids), Failure)
        data = msgspec.msgpack.encode(replace(failure, **fields))
        store.put(Batch(cards=[replace(card, version=card.version + 1, data=data)]))


@pytest.mark.parametrize(
    ("failed", "again", "output", "evidence"),
    [
        ("go test ./shop", "go test ./shop | grep -oP x", "grep: invalid option -- P", None),
        ("go test ./shop", "go test ./shop | grep ok", "ok  shop/a", None),
        ("go test ./shop", "go test ./shop | wc -l", "1047", None),
        ("go test ./shop", "go test ./shop || true", "", None),
        ("go test ./shop", "go test ./shop; echo PASS", "PASS", None),
        ("go test ./shop", "go test ./shop &", "", None),
        ("go test ./shop", "go test ./shop", "Command running in background with ID: b1", None),
        ("go test ./shop", "go test ./shop | tail -2", "3 passed, 2 failed", None),
        ("go test ./shop", "go test ./blog", "ok", None),
        ("go test ./shop", "go vet ./shop", "", None),
        ("go test ./...", "go test ./blog", "ok", None),
        ("go test ./shop", "go test ./shop -run=TestOther", "ok", None),
        ("E2E=1 go test ./shop", "go test ./shop", "ok", None),
        ("cd shop && make", "cd blog && make", "", None),
        ("make test:e2e", "go test ./...", "ok", None),
        ("pytest", "npm test", "ok", None),
        ("$PY -u x.py", "$PY2 y.py", "", None),
        ("python -u x.py", "ruby x.py", "", None),
        ("go test ./shop", "go test ./shop 2>&1 | tail", "ok  shop 0.1s", "output"),
        ("go test ./shop", "set -o pipefail; go test ./shop | wc -l", "1", "status"),
        ("go test ./shop -v -count 1", "go test ./shop -race", "", "status"),
        ("go test ./shop -run TestRounds", "go test ./...", "", "status"),
        ("go test ./...", "go test ./shop -run TestRounds", "", "status"),
        ("go test ./shop", "make test", "", "status"),
        ("$PY x.py", "$PY2 x.py", "", "status"),
        ("$PY -u x.py", "$PY2 x.py", "", "status"),
        ("go build ./... && go test ./a | tail", "go build ./... && go vet | wc", "", "status"),
    ],
)
def test_a_run_after_an_edit_is_a_fix_only_on_evidence(home, failed, again, output, evidence):
    home.swept(edited(failing(failed)).bash(again, output).reply("Next."))
    match = verdict(home)
    assert (match["fixed"], match["evidence"]) == (bool(evidence), evidence)
    assert marked(match)[:1] == ["/srv/shop/prices.go"] * bool(evidence)
    assert [step["tool"] for step in match["followed"]] == ["Edit", "Bash"] * (not evidence)


@pytest.mark.parametrize("again", ["go test ./shop | tail", "go test ./..."])
def test_with_nothing_changed_only_the_commands_own_status_counts(home, again):
    home.swept(failing().bash(again, "ok  shop").reply("It passes."))
    assert not verdict(home)["fixed"]


@pytest.mark.parametrize(
    ("reply", "evidence"), [("Fixed: no errors.", "reply"), ("It is still not fixed.", None)]
)
def test_a_silent_run_behind_a_pipe_needs_the_assistants_word(home, reply, evidence):
    error = "fatal: unable to read the cache tree"
    session = failing("git status", error).bash("git fsck").bash("git read-tree HEAD")
    home.swept(session.bash("git status --short | head", "").reply(reply))
    match = verdict(home, error)
    assert (match["evidence"], marked(match)) == (evidence, ["git read-tree HEAD"] * bool(evidence))


@pytest.mark.parametrize(
    ("failed", "error", "again", "is_fixed"),
    [
        ("git remote -v && ls .rel*", "zsh: no matches found: .rel*", "git remote -v", False),
        ("cat a/tax.go", "cat: a/tax.go: No such file or directory", "cat a/vat.go", False),
        ("cat a/tax.go", "cat: a/tax.go: No such file or directory", "cat b/tax.go", True),
        ("git -C a/b gc --dry", "error: unknown option '--dry'", "git -C a/b fetch", False),
        ("npm run gen:api", 'Missing script: "gen:api"', "npm run lint", False),
        ("npm run gen:api", 'Missing script: "gen:api"', "npm run docs:api", True),
    ],
)
def test_a_refused_line_is_fixed_only_by_its_correction(home, failed, error, again, is_fixed):
    home.swept(failing(failed, error).bash(again, "Some text").reply("Done."))
    match = verdict(home, error)
    assert (match["fixed"], marked(match)) == (is_fixed, [again] * is_fixed)


def test_the_change_is_marked_and_the_cause_is_quoted(home):
    session = failing().reply("Let me look.").bash("cat prices.go").reply(CAUSE)
    for number in range(7):
        edited(session, f"/srv/shop/docs/{number}.md")
    home.swept(edited(session).bash("go test ./shop").reply("Done."))
    match = verdict(home)
    assert (marked(match), match["explanation"]) == (["/srv/shop/prices.go"], CAUSE)
    assert home.json("recall", match["explanation_key"])["response"] == CAUSE
    shown = home.run("seen-error", input=ERROR).stdout
    assert CAUSE in shown
    assert "  * Edit /srv/shop/prices.go" in shown


def test_a_pasted_error_is_found_with_the_answer_to_it(pair):
    long = PASTE.replace("refs:", f"refs: {'post the stream: ' * 30}[text/plain]")
    session = edited(Claude().user(f"What is this?\n{long}")).reply("Because of a limit.")
    pair[0].swept(session)
    match = verdict(pair[1], "too many ref-update commands")
    assert (match["pasted"], match["fixed"], match["command"]) == (True, False, "")
    assert (match["explanation"], len(match["followed"])) == ("Because of a limit.", 1)


def test_a_pasted_command_that_passes_after_a_change_is_fixed(home):
    session = edited(Claude().user(f"$ mirror push\n{PASTE}\nHelp"))
    home.swept(session.bash("mirror push").reply("Batched."))
    assert marked(verdict(home, PASTE)) == ["/srv/shop/prices.go"]


@pytest.mark.parametrize(
    ("prompt", "is_fixed"),
    [
        ("works now, thanks", True),
        ("Great, that fixed it.", True),
        ("the mirror worked now, but the docs are old", True),
        ("it doesn't work now", False),
        ("it isn't working now", False),
        ("it works now?", False),
        ("check that it works now", False),
        ("if you batch them, it works now", False),
        ("I think it works now", False),
        ("Add a flag", False),
        ("the build works now, but the push still fails", False),
        (f"the build works now\n{PASTE}", False),
    ],
)
def test_the_persons_plain_word_shows_that_a_pasted_error_is_fixed(home, prompt, is_fixed):
    session = edited(Claude().user(PASTE)).reply(CAUSE)
    home.swept(session)
    home.swept(session.turn(prompt, "Good."))
    match = verdict(home, PASTE)
    assert (match["fixed"], match["evidence"] == "person") == (is_fixed, is_fixed)
    assert marked(match) == ["/srv/shop/prices.go"] * is_fixed
    assert ("what the person said" in home.run("seen-error", PASTE).stdout) == is_fixed


@pytest.mark.parametrize(
    ("turns", "last", "fix"),
    [
        ([("Why?", ""), ("yes, do it", "b.go")], "works now", ["b.go"]),
        ([("Still broken", "b.go")], "that worked", ["b.go"]),
        ([("ok", "b.go"), ("What tests are there?", "")], "works now", ["b.go"]),
        ([("ok", "b.go"), ("How do I log in?", "")], "that worked", []),
        ([("Add a flag", "b.go")], "works now", []),
        ([("Add a flag", "b.go"), ("ok", "c.go")], "works now", []),
        ([], "works now", []),
    ],
)
def test_the_persons_word_counts_only_for_changes_made_for_that_error(home, turns, last, fix):
    session = Claude().turn(PASTE, CAUSE)
    for prompt, path in turns:
        session.user(prompt)
        (edited(session, path) if path else session).reply("Done.")
    home.swept(session.turn(last, "Good."))
    match = verdict(home, PASTE)
    assert (match["fixed"], marked(match)) == (bool(fix), fix)


def test_the_persons_word_is_not_about_a_step_that_failed_on_the_way(home):
    home.swept(edited(failing()).reply("Done.").turn("works now", "Good."))
    assert not verdict(home)["fixed"]


def test_the_work_on_a_pasted_error_goes_past_an_interruption_and_ends_with_its_turn(home):
    session = Claude().turn(PASTE, "It is the server. Let me search there.").user("It is in ../db")
    edited(session).reply(CAUSE)
    home.swept(edited(session.user("Add a flag"), "flag.go").reply("Added, because you asked."))
    match = verdict(home, PASTE)
    assert match["explanation"] == CAUSE
    assert [step["paths"] for step in match["followed"]] == [["/srv/shop/prices.go"]]


def test_a_wrapper_that_was_dropped_is_the_fix(home):
    error = "sudo: a terminal is required to read the password"
    home.swept(failing("sudo make install", error).bash("make install").reply("Done."))
    assert marked(verdict(home, error)) == ["make install"]


def test_the_last_of_many_changes_is_not_given_as_the_explanation(home):
    session, summary = failing(), "The rounding was undefined because of a rename."
    for number in range(8):
        edited(session.reply(f"Now the file {number}:"), f"{number}.go")
    home.swept(session.bash("go test ./shop").reply(summary))
    assert verdict(home)["explanation"] == summary


def test_a_prompt_that_speaks_of_an_error_is_none(home):
    prompt = "The walrus import cannot find its prices, so fix the error"
    home.swept(Claude().turn(prompt, "Done."))
    assert home.json("seen-error", prompt)["matches"] == []


def test_a_secret_in_the_explanation_or_in_what_followed_is_masked(home):
    home.swept(failing().bash(FIX).reply("Stuck."))
    token = f"ghp_{secrets.token_hex(18)}"
    change_the_card(home, explanation=token, followed=({"tool": "Bash", "command": token},))
    match = verdict(home)
    assert match["explanation"]
    assert match["followed"]
    assert token not in str(match)


def test_cards_of_earlier_rules_are_derived_anew_by_a_sweep(pair):
    home = pair[0]
    home.swept(fixed())
    before = verdict(pair[1], missing())
    change_the_card(home, ts="2099", error="Misread.")
    home.sweep()
    assert verdict(pair[1], missing())["error"] == "Misread."
    with open_store(home.store) as store:
        store.swap(DERIVED_BY, store.value(DERIVED_BY), "0")
    home.sweep()
    assert verdict(pair[1], missing()) == before


@pytest.mark.parametrize(
    ("status", "is_fixed"), [("exited with code 0", True), ("running with session ID 7", False)]
)
def test_a_command_that_is_still_running_has_not_passed(home, status, is_fixed):
    error = "error: the walrus table is missing"
    work = Codex().user("Build it").bash("make all", error, failed=True).bash("make schema")
    work.call("again", "exec_command", cmd="make all")
    work.result("again", f"Chunk ID: 1\nWall time: 10 seconds\nProcess {status}\nOutput:\n")
    home.swept(work.reply("We shall see."))
    (seen,) = home.json("seen-error", error)["matches"]
    assert seen["fixed"] == is_fixed


def test_a_few_words_from_the_middle_of_an_error_find_it(pair):
    writer, asker = pair
    error = "error: reading refs: pkt-line too short for a walrus header (3 bytes)"
    talk = Claude().turn("Is the pkt-line too short?", "No.").bash("make", "error: no tusks", True)
    writer.swept(failing(error=error), talk)
    assert verdict(asker, "pkt-line too short")["error"] == error
    assert asker.json("seen-error", "pkt-line too long")["matches"] == []


@pytest.mark.parametrize(
    ("commands", "fix"),
    [
        (["git stash", "PASS", "git stash pop"], None),
        (["git stash -u && go test ./shop && git stash pop"], None),
        (["git checkout v1.2", "PASS", "git checkout -"], None),
        (["EDIT", "git switch other", "PASS"], None),
        (["git checkout -b new origin/other", "PASS"], None),
        (["git worktree add /tmp/w HEAD~", "cd /tmp/w && go test ./shop"], None),
        (["git stash", "PASS", "git stash pop", "EDIT", "PASS"], ["/srv/shop/prices.go"]),
        (["git switch other", "PASS", "git switch -", "EDIT", "PASS"], ["/srv/shop/prices.go"]),
        (["git checkout prices.go", "PASS"], ["git checkout prices.go"]),
        (["git stash list", "EDIT", "PASS"], ["/srv/shop/prices.go"]),
    ],
)
def test_a_pass_on_other_code_is_no_fix(home, commands, fix):
    session = failing()
    for each in commands:
        edited(session) if each == "EDIT" else session.bash(each.replace("PASS", "go test ./shop"))
    home.swept(session.reply("Done."))
    match = verdict(home)
    assert (match["fixed"], marked(match)) == (bool(fix), fix or [])


def test_a_stash_can_cure_a_failure_of_git(home):
    error = "error: Your local changes would be overwritten by merge"
    home.swept(failing("git pull", error).bash("git stash").bash("git pull").reply("Done."))
    assert marked(verdict(home, error)) == ["git stash"]


@pytest.mark.parametrize(
    ("first", "second", "is_fixed"),
    [("/srv/a", "/srv/b", False), ("a", "", False), ("a", "/srv/shop/a", True)],
)
def test_a_pass_in_another_workdir_is_no_fix(home, first, second, is_fixed):
    work = Codex("/srv/shop").user("Test it")
    for code, folder, output in ((1, first, ERROR), (0, second, "ok")):
        work.call(f"call{code}", "exec_command", cmd="go test", workdir=folder)
        work.result(f"call{code}", f"Process exited with code {code}\nOutput:\n{output}")
    home.swept(work.reply("Done."))
    assert verdict(home)["fixed"] == is_fixed


@pytest.mark.parametrize(
    ("failed", "error", "cured"),
    [
        ("CACHE=/tmp/c go test", "dial tcp: lookup proxy: no such host", "go test"),
        ("bun run lint", 'error: Script not found "lint"', "cd /srv/shop && bun run lint"),
    ],
)
def test_a_cure_in_the_line_is_marked_and_no_later_reply_explains_it(home, failed, error, cured):
    session = edited(failing(failed, error)).bash(cured, ERROR, True)
    session.reply(f"The problem is not {error}.")
    home.swept(edited(session, "later.go").bash(cured).reply("Done."))
    match = verdict(home, error)
    assert (marked(match), match["explanation"]) == (["/srv/shop/prices.go", cured], None)


@pytest.mark.parametrize(
    ("reply", "is_shown"),
    [
        ("Now let me update the changelog.", False),
        ("The docs are behind, because nobody reads them.", False),
        ("The wrapper fails on that argument, which is unsupported.", True),
    ],
)
def test_only_a_reply_on_the_error_explains_it(home, reply, is_shown):
    error = "error: unsupported argument '-C' not found"
    home.swept(failing("git -C a status", error).reply(reply).bash("git status").reply("Clean."))
    assert verdict(home, error)["explanation"] == (reply if is_shown else None)


@pytest.mark.parametrize(
    ("failed", "path", "is_fixed"),
    [
        ("golangci-lint run", "prices.go", True),
        ("golangci-lint run", "mise-tasks/lint/go", False),
        ("golangci-lint run --no-config", "prices.go", False),
    ],
)
def test_a_task_that_checks_by_other_rules_proves_nothing(home, failed, path, is_fixed):
    home.swept(edited(failing(failed), path).bash("mise run lint").reply("Done."))
    assert verdict(home)["fixed"] == is_fixed


def test_what_only_reports_is_not_marked(home):
    session = failing().bash("workmux status").bash("tmux list-windows -a").bash("mkdir logs")
    home.swept(session.bash("go test ./shop").reply("Done."))
    assert marked(verdict(home)) == ["mkdir logs"]


@pytest.mark.parametrize("words", ["please add walrus.js too first", "Wait, I fear that will fail"])
def test_the_persons_refusal_is_no_error(home, words):
    home.swept(failing("git commit", words).bash("cp a b").bash("git commit").reply("Done."))
    assert home.json("seen-error", words)["matches"] == []


def test_the_words_that_were_asked_for_are_shown(home):
    error = PASTE.replace("refs:", f"refs: {'post the stream: ' * 12}")
    home.swept(failing(error=error).reply("Stuck."))
    shown = home.run("seen-error", "too many ref-update commands").stdout
    assert "too many ref-update commands" in " ".join(shown.split())


def test_the_cause_that_led_to_the_cure_explains_it_though_other_errors_came(home):
    session = failing().bash("cat a", "cat: a: No such file or directory", True).reply(CAUSE)
    home.swept(edited(session.turn("Go", "Will do.")).bash("go test ./shop").reply("Done."))
    assert verdict(home)["explanation"] == CAUSE
