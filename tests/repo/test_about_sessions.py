"""What `about` takes from sessions: a file's history, the commands that worked, the latest word."""

import json
import os
import random
import re
from datetime import timedelta

import pytest

from khipumaq.insight.changes import changes_in
from khipumaq.model import Step
from tests.support.checkout import Clone, texts
from tests.support.transcripts import START, Claude, Codex

FILE = "src/pay/retry.py"
OLD, NEW = "ceiling = 4 * SECOND", "ceiling = 8 * SECOND"


def day(number, **more):
    return START + timedelta(days=number, **more)


def editing(folder, at=START, prompt="Wait longer between retries", path=FILE, new=NEW):
    edit = {"old_string": f"def wait():\n{OLD}", "new_string": f"def wait():\n{new}"}
    session = Claude(str(folder), at).user(prompt)
    return session.tool("Edit", file_path=os.path.join(folder, path), **edit)


def commit_at(clone, moment, message, files):
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), moment.isoformat())
    clone.home.variables |= dates
    return clone.commit(message, files)


def history(clone, subject=FILE, *options):
    (found,) = clone.about(subject, *options)["histories"]
    return found


def changers(clone, subject=FILE):
    found = clone.about(subject)["histories"]
    return [each["session_id"] for history in found for each in history["sessions"]]


def test_every_session_that_changed_a_file_is_listed_the_newest_first(bare):
    patch = (
        "*** Begin Patch\n*** Update File: README.md\n+Words\n"
        f"*** Update File: {FILE}\n@@\n def wait():\n-{OLD}\n+{NEW}\n+jitter = True\n*** End Patch"
    )
    sessions = [
        editing(bare.path, day(0)).reply("Eight seconds now."),
        editing("/Users/bob/work/shop", day(1)).reply("Done."),
        editing(bare.path, day(2), path=f".claude/worktrees/fix/{FILE}").reply("Done."),
        Codex("/srv/shop", day(3)).user("Add jitter").bash(f"apply_patch <<E\n{patch}\nE"),
        Claude("/srv/shop", day(4)).user("Rename it").bash("cd src && sed -i s/a/b/ pay/retry.py"),
        editing("/srv/api", day(5), path=f"/srv/shop/{FILE}").reply("Changed the shop too."),
    ]
    others = [
        Claude("/srv/shop").user("Look").tool("Read", file_path=f"/srv/shop/{FILE}"),
        Claude("/srv/shop").user("Try").tool("Write", "No", True, file_path=FILE, content="a"),
        editing("/srv/shop", path=f"vendor/lib/{FILE}"),
        editing("/srv/api"),
    ]
    bare.home.swept(*sessions, *others)
    found = history(bare)
    assert changers(bare) == [each.id for each in reversed(sessions)]
    assert [list(each["size"].values()) for each in found["sessions"][1:4]] == [
        [1, 1, 0, 0],
        [1, 0, 2, 1],
        [1, 0, 1, 1],
    ]
    (turn,) = found["sessions"][-1]["turns"]
    assert texts([turn["prompt"], turn["outcome"]]) == [
        "Wait longer between retries",
        "Eight seconds now.",
    ]
    assert NEW in bare.run("recall", f"{turn['key']}#{turn['step']}").stdout


def test_a_name_means_the_file_that_has_it_or_else_any_that_ends_so(bare):
    bare.commit("Start", {"README.md": "", "docs/README.md": "", FILE: "", "Makefile": ""})
    top, docs = editing(bare.path, path="README.md"), editing(bare.path, path="docs/README.md")
    below, retry = editing(bare.path / "docs", day(1), path="README.md"), editing(bare.path)
    make = editing(bare.path, path="Makefile")
    module = editing(bare.path, path="go.mod")
    bare.home.swept(top, docs, below, retry, make, module)
    assert changers(bare, "go.mod") == [module.id]
    assert changers(bare, "README.md") == [top.id]
    assert changers(bare.inside("docs"), "README.md") == [below.id, docs.id]
    assert changers(bare, "Makefile") == [make.id]
    for subject in ("retry.py", "src/pay/", f"why did {FILE} change?"):
        assert [each["files"] for each in history(bare, subject)["sessions"]] == [[FILE]]


def test_a_yes_is_explained_by_the_prompt_before_it(bare):
    session = Claude(str(bare.path)).turn("Should retries wait longer?", "I can double the wait.")
    session.turn("continue", "Shall I?").user("yes").tool("Write", file_path=FILE, content=NEW)
    bare.home.swept(session.reply("Written.").bash("pytest").reply("It waits eight seconds."))
    (turn,) = history(bare)["sessions"][0]["turns"]
    said = texts([turn["prompt"], turn["answer"], turn["outcome"]])
    assert said == ["Should retries wait longer?", "yes", "It waits eight seconds."]


def test_a_refusal_is_not_shown_as_consent(bare):
    session = Claude(str(bare.path)).turn("Should retries wait longer?", "I doubled the wait.")
    session.user("No, revert that").tool("Write", file_path=FILE, content=NEW)
    bare.home.swept(session.reply("Reverted."))
    assert "then said: No, revert that" in bare.run("about", FILE).stdout


def test_a_subagents_change_has_the_persons_prompt(bare):
    parent = Claude(str(bare.path)).user("Make the retries patient")
    helper = Claude(str(bare.path), day(0, seconds=5), parent.id, "a1").user("You are a fixer.")
    helper.tool("Write", file_path=FILE, content=NEW).reply("Wrote it.")
    parent.now = day(0, minutes=5)
    bare.home.swept(parent.tool("Task", "Wrote it.").reply("Patient now."), helper)
    (turn,) = history(bare)["sessions"][0]["turns"]
    assert turn["prompt"]["text"] == "Make the retries patient"


def test_the_commit_is_the_next_one_that_can_have_held_the_file(bare):
    session = (
        Claude("/srv/shop").user("Tidy the retries").bash("git commit -a", "[main 0000aaa] Old")
    )
    session.tool("Write", file_path=FILE, content=NEW).reply("Written.").user("Now commit")
    session.bash("git add docs && git commit", "[main 1111bbb] Docs").bash("git add src/pay")
    session.bash("cd ../api && git commit -a", "[main 3333ddd] Elsewhere")
    bare.home.swept(session.bash("git commit", "[main 2222ccc] Wait longer").reply("Committed."))
    (commit,) = history(bare)["sessions"][0]["turns"][0]["commits"]
    assert (commit["hash"], commit["subject"]) == ("2222ccc", "Wait longer")


def test_it_says_where_the_file_has_changed_since(bare):
    def now():
        found = history(bare)
        return found["since"], found["sessions"][0]["turns"][0]

    commit_at(bare, day(-1), "Start", {FILE: f"{OLD}\n"})
    bare.home.swept(editing(bare.path).reply("Done."))
    file = bare.write(FILE, f"{NEW}\n")
    os.utime(file, (START.timestamp(),) * 2)
    since, turn = now()
    assert (since, turn["commits"], turn["kept"]) == (None, [], 1)

    by_hand = commit_at(bare, day(1), "Be patient", {FILE: f"{NEW}\n"})
    since, turn = now()
    assert (since, [each["hash"] for each in turn["commits"]]) == (None, [by_hand])

    later = commit_at(bare, day(2), "Wait a minute", {FILE: "ceiling = MINUTE\n"})
    since, turn = now()
    assert [(each["hash"], each["subject"]) for each in since["commits"]] == [
        (later, "Wait a minute")
    ]
    assert (since["modified"], turn["kept"]) == (None, 0)

    os.utime(bare.write(FILE, "ceiling = HOUR\n"), (day(3).timestamp(),) * 2)
    assert now()[0]["modified"].startswith(day(3).date().isoformat())
    with bare.serve("--text") as server:
        told = server.text("about", subject=FILE)
    for text in (told, bare.run("about", FILE).stdout):
        for part in ("on disk at", "since, in 1 commit", "0% of its lines", f"commit {by_hand}"):
            assert part in text
    assert bare.json("recall", re.search(r"commit:\w+", told)[0])["text"] == "Wait a minute"
    file.unlink()
    assert now()[0]["is_missing"]


def test_a_repositorys_drivers_do_not_run_and_an_ignored_file_is_not_read(bare):
    ran = bare.home.path / "ran"
    bare.commit("Start", {FILE: NEW, ".gitattributes": "* diff=x filter=x", ".gitignore": "a.py"})
    for name in ("diff.x.textconv", "diff.x.command", "filter.x.clean"):
        bare.git("config", name, f"touch {ran}; cat")
    bare.write(FILE, OLD), bare.write("lib/a.py", NEW)
    bare.home.swept(editing(bare.path), editing(bare.path, path="lib/a.py"))
    assert history(bare)["since"]["modified"]
    assert not ran.exists()
    assert history(bare, "a.py")["sessions"][0]["turns"][0]["kept"] is None


def test_a_commit_that_touches_an_excluded_folder_is_not_told(bare):
    bare.commit("Wait", {FILE: NEW})
    bare.commit("Treat the patient", {FILE: OLD, "clinic/a.md": "a"})
    bare.commit("Wait less", {FILE: "none"})
    bare.home.configure(f"[sources]\nexclude = {bare.path}/clinic\n")
    bare.home.swept(editing(bare.path))
    assert [each["subject"] for each in history(bare)["since"]["commits"]] == ["Wait less"]


def test_a_long_history_fits_each_form_and_says_how_long_it_is(bare):
    words = "This is a long sentence on the subject of waiting. " * 9
    bare.home.swept(*(editing(bare.path, day(n), words).reply(words) for n in range(55)))
    assert (history(bare)["total"], len(changers(bare))) == (55, 50)
    assert "and 5 earlier" in bare.run("about", FILE).stdout
    with bare.serve() as server:
        assert len(json.dumps(server.text("about", subject=FILE))) < 40_000
    with bare.serve("--text") as server:
        text = server.text("about", subject=FILE)
    assert len(text.encode()) <= 8000
    assert f"{55 - text.count('- asked: This is a long')} earlier" in text


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        ("sed -i '' -e s/a/b/ -e 's|c/d.go|e|' a.go b.go", ["a.go", "b.go"]),
        ("sed --in-place s/a/b/ a.go; sed -n 1p b.go", ["a.go"]),
        ("perl -0pi -e 's/a/b/' a.go", ["a.go"]),
        ("cd web && echo a >> 'my notes.md' 2>/dev/null", ["web/my notes.md"]),
        ("make 2>&1 | tee log.txt < in.txt", ["log.txt"]),
        ("git mv a.go b.go && cp c.go d.go && git rm --cached e.go", ["a.go", "b.go", "d.go"]),
        ("cat > a.md <<'E'\nrm b.md > c.md\nE", ["a.md"]),
        ("python3 - <<E\np = 'a.go'\nq = 'b.go'\nopen(p, 'w').write(open(q).read())\nE", ["a.go"]),
        ("python3 - <<E\nfor p in ['a.go', 'b.go']:\n Path(p).write_text(x)\nE", ["a.go", "b.go"]),
        ("python3 -c \"open('a.go').read()\"; grep x a.go; git add a.go; echo '> a.go'", []),
    ],
)
def test_plain_shell_edits_are_known(line, paths):
    assert [each.path for each in changes_in(Step("Bash", command=line))] == paths


@pytest.mark.parametrize(
    ("output", "has_changed"),
    [("a.go:1:2: undefined: b", True), ("sed: 1: bad flag", False), ("User rejected it", False)],
)
def test_a_shell_edit_counts_if_only_a_later_command_failed(output, has_changed):
    step = Step("Bash", output=output, failed=True, command="sed -i s/a/b/ a.go && go vet")
    assert bool(changes_in(step)) == has_changed


def test_any_line_or_patch_is_read_without_an_error():
    pieces = re.split(" ", "cd sed -i -e perl cat tee > >> <<E E ' \" | && \n python3 git mv a (")
    pieces += ["open(p, 'w')", "p = 'a'", "*** Begin Patch", "\n*** Add File: a\n", "\n+", "\n-"]
    chance = random.Random(19)
    for _ in range(3000):
        text = " ".join(chance.choices(pieces, k=chance.randint(1, 9)))
        for step in (Step("Bash", command=text), Step("Edit", edit=text, paths=("a",))):
            assert all(each.path for each in changes_in(step))


def running(folder, at=START):
    session = Claude(str(folder), at).user("Check it").bash("GOCACHE=/tmp/go go test ./... 2>&1")
    session.bash("go test ./cart").bash("go test ./cart").bash("make test", "No rule", failed=True)
    return session.bash("go build ./...").bash("python3 tools/seed.py").reply("Checked.")


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("tests", ["go test ./...", "go test ./cart"]),
        ("how do we run the tests?", ["go test ./...", "go test ./cart"]),
        ("cart tests", ["go test ./cart"]),
        ("build", ["go build ./..."]),
        ("pytest", ["uv run pytest"]),
        ("seed", ["python3 tools/seed.py"]),
        ("tools/seed.py", ["python3 tools/seed.py"]),
        ("cart.go", []),
        ("cart", []),
        ("lint", []),
    ],
)
def test_the_commands_that_worked_are_found_by_purpose_or_program(bare, subject, expected):
    python = Claude(str(bare.path)).user("Test").bash("uv run pytest").reply("Passed.")
    sessions = [running(bare.path), running("/srv/shop", day(1)), running("/srv/api")]
    bare.home.swept(*sessions, *[python] * (subject == "pytest"))
    assert [each["command"] for each in bare.about(subject)["commands"]] == expected


def test_a_command_says_how_often_when_and_where_it_worked(bare):
    bare.commit("Start", {"web/a": ""})
    web = Claude(str(bare.path / "web")).user("Build").bash("npm run build").reply("Built.")
    bare.home.swept(running(bare.path), running("/srv/shop", day(1)), running("/srv/api"), web)
    first = bare.about("tests")["commands"][0]
    assert (first["times"], first["ts"][:10]) == (2, day(1).date().isoformat())
    assert "GOCACHE" in bare.run("recall", f"{first['key']}#{first['step']}").stdout
    every = bare.about("tests", "--scope", "all")["commands"]
    assert {(c["project"], c["times"]) for c in every if c["command"] == first["command"]} == {
        ("shop", 2),
        ("api", 1),
    }
    with bare.serve("--text") as server:
        for text in (server.text("about", subject="build"), bare.run("about", "build").stdout):
            assert "cd web && npm run build" in text


def test_the_latest_word_is_given_though_others_match_better(bare):
    praise = "The walrus cache is fast. The walrus cache is kept {} days, as a walrus cache is."
    old = [Claude("/srv/shop", day(n)).turn("Walrus cache?", praise.format(n)) for n in range(25)]
    last = Claude("/srv/shop", day(30)).turn(
        "Tidy up", "I also took the walrus cache out for good."
    )
    after = Claude("/srv/shop", day(31)).turn("Go on", "Let me look for the walrus cache:")
    bare.home.swept(*old, last, after)
    assert bare.about("walrus cache")["latest"]["session_id"] == last.id
    with bare.serve("--text") as server:
        for text in (
            server.text("about", subject="walrus cache"),
            bare.run("about", "walrus").stdout,
        ):
            assert re.search(r"Latest word:?\n.*\n?.*out for good", text)


def test_the_newest_commit_is_given_though_others_match_better(bare):
    for number in range(5):
        commit_at(bare, day(number), f"Walrus {number}: walrus", {})
    last = f"Send the walrus home\n\n{'It was a long and a tiring story. ' * 9}".strip()
    commit_at(bare, day(9), last, {})
    assert any(text.startswith("Send the") for text in texts(bare.about("walrus")["commits"]))


def test_no_fragment_of_a_diff_is_quoted(bare):
    diff = "--- a/a.py\n@@ -1,2 +1,2 @@\n def walrus_wait():\n-    walrus(1)\n+    walrus(2)"
    pasted = Claude("/srv/shop").turn(f"Is this right?\n\n{diff}", "It is.")
    bare.home.swept(pasted, editing("/srv/shop", new="walrus = 8").reply("Done."))
    brief = bare.about("walrus")
    assert texts(brief["episodes"]) == [f"Changed {FILE}, when asked: Wait longer between retries"]
    assert brief["latest"] is None


def test_what_is_claimed_masked_or_excluded_is_not_told(bare):
    session = editing(bare.path, prompt="Wait for badge 123456").bash("make test BADGE=123456")
    session.bash("git commit -a", "[main abcdefa] Badge 123456").reply("Badge 123456 waits.")
    bare.home.swept(session)

    def told(ask=bare.about):
        return [ask(FILE)["histories"], ask("tests")["commands"]]

    assert all("123456" in str(each) for each in told())
    bare.home.configure("[redaction.patterns]\nbadge = 123456\n")
    assert all(each and "123456" not in str(each) for each in told())
    with bare.serve("--coordinate") as one, bare.serve() as other:
        one.call("claim", subject=FILE)
        assert told(lambda subject: other.call("about", subject=subject)) == [[], []]
    bare.home.configure("[sources]\nexclude = shop\n")
    assert told() == [[], []]


def test_a_latest_word_that_was_reverted_comes_with_the_objection_and_its_outcome(bare):
    session = Claude(str(bare.path)).turn("A cent is off", "VAT is rounded once now.")
    bare.home.swept(session.turn("Revert that, they want it per line.", "Each line has its own."))
    told = (
        r"Latest word:?\n(?:.*\n)?.*VAT is rounded once now\.\n"
        r" +then .*person.*: Revert that.*\n +then .*assistant.*: Each line has its own\."
    )
    assert re.search(told, bare.run("about", "VAT rounding").stdout)
    with bare.serve("--text") as server:
        assert re.search(told, server.text("about", subject="VAT rounding"))


def test_what_followed_is_withheld_if_it_is_on_a_claimed_subject(bare):
    session = Claude(str(bare.path)).turn("Speed it up", "The walrus is cached now.")
    bare.home.swept(session.turn("No, revert that and feed the seals", "Reverted."))
    assert "seals" in str(bare.about("walrus")["latest"]["then"])
    with bare.serve("--coordinate") as one, bare.serve() as other:
        one.call("claim", subject="seals")
        latest = other.call("about", subject="walrus")["latest"]
    assert (latest["text"], latest["then"]) == ("The walrus is cached now.", [])


def test_the_fleet_store_hears_nothing_of_a_local_only_project(standin):
    shop = Clone.new(standin.join("laptop"))
    shop.home.add_settings("[sources]\nlocal_only = diary")
    private = editing("/srv/diary").bash("go test ./...").reply("Dear me.")
    shop.home.swept(editing(shop.path).reply("Done."), private)
    standin.server.requests.clear()
    everything = ("--scope", "all", "--include-local-only")
    assert history(shop, FILE, *everything)["total"] == 2
    assert shop.about("tests", *everything)["commands"][0]["project"] == "diary"
    heard = [request.body for request in standin.server.requests]
    assert "retri" in str(heard)
    assert not re.search(f"diar[yi]|{private.id}", str(heard))


def test_another_machines_work_is_told_and_a_local_only_project_is_not(fleet):
    laptop, desktop = (Clone.new(fleet.join(host)) for host in ("laptop", "desktop"))
    laptop.home.add_settings("[sources]\nlocal_only = diary")
    shared = editing(laptop.path).bash("go test ./...").bash("git commit", "[main 1a2b3c4] Wait")
    private = editing("/srv/diary", day(1), path=str(laptop.path / FILE)).reply("Dear diary.")
    laptop.home.swept(shared.reply("The ceiling is eight seconds."), private)
    assert changers(laptop) == changers(desktop) == [shared.id]
    assert history(laptop, FILE, "--include-local-only")["total"] == 2
    (session,) = history(desktop)["sessions"]
    (turn,) = session["turns"]
    assert (session["host"], turn["commits"][0]["hash"]) == ("laptop", "1a2b3c4")
    assert turn["prompt"]["text"] == "Wait longer between retries"
    assert desktop.about("tests")["commands"][0]["command"] == "go test ./..."
    assert desktop.about("ceiling")["latest"]["text"] == "The ceiling is eight seconds."


@pytest.mark.parametrize(
    ("reply", "is_aside"), [("I'm adding the wait now.", True), ("It waits longer.", False)]
)
def test_a_question_in_the_middle_of_work_is_not_what_the_work_was_for(bare, reply, is_aside):
    asked, question = "Wait longer between retries", "could we also check the oldest ref?"
    session = Claude(str(bare.path)).turn(asked, reply).user(question)
    bare.home.swept(session.tool("Write", file_path=FILE, content=NEW).reply("Done."))
    (turn,) = history(bare)["sessions"][0]["turns"]
    told = texts(filter(None, (turn["prompt"], turn["meanwhile"])))
    assert told == [asked] * is_aside + [question]


@pytest.mark.parametrize(
    ("go_on", "has_stopped"),
    [
        (lambda s: s.bash("ls"), True),
        (lambda s: s.user("Only this folder").bash("ls"), True),
        (lambda s: s.user("List them").bash("ls").reply("None."), False),
        (lambda s: s, False),
    ],
)
def test_a_history_says_that_the_work_stopped(bare, go_on, has_stopped):
    bare.home.swept(go_on(editing(bare.path).reply("Waiting for the review.")))
    assert history(bare)["sessions"][0]["turns"][0]["unfinished"] == has_stopped
    assert ("In the middle of work" in bare.run("about", FILE).stdout) == has_stopped


def test_a_tilde_is_the_home_folder(bare):
    bare.home.swept(session := editing(bare.path).reply("Done."))
    assert changers(bare, f"~/{os.path.relpath(bare.path / FILE, bare.home.path)}") == [session.id]


def test_a_pattern_is_said_not_to_be_read(bare):
    assert "Patterns such as src/*.py are not read" in str(bare.about("src/*.py")["notices"])


@pytest.mark.parametrize(
    "mention",
    [
        "The branch `ada/walrus-cache` is pushed.",
        "Tell me what the call prints and I can say more, but that will do for your walrus cache.",
    ],
)
def test_a_passing_mention_is_not_the_latest_word(bare, mention):
    word = "The walrus cache is off for good."
    later = [Claude(str(bare.path), day(1, hours=n)).turn("Go on", mention) for n in range(25)]
    bare.home.swept(Claude(str(bare.path)).turn("Decide", word), *later)
    assert bare.about("walrus cache")["latest"]["text"] == word
