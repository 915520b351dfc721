"""What an agent is told at the start of a session, and what `khipumaq brief` prints."""

import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from khipumaq import times
from khipumaq.brief.contents import Brief, PastSession, Words, items_of
from khipumaq.brief.greeting import BAD_SETTINGS
from khipumaq.brief.layout import MAX_LENGTH, Here, lay_out
from khipumaq.marks import RECORD_NOTE
from tests.support.briefs import told
from tests.support.checkout import Clone
from tests.support.transcripts import Claude, Codex

NOTHING = "khipumaq knows no earlier session of this project."
RULE = "Never push to the release branch."


def ago(**span):
    return times.now() - timedelta(**span)


def session(prompt, reply="It is in place.", cwd="/srv/shop", branch="main", **span):
    made = Claude(cwd, ago(**span or {"minutes": 150})).turn(prompt, reply)
    for record in made.records:
        record["gitBranch"] = branch
    return made


def titles(brief):
    return [each["title"] for each in brief["sessions"]]


def test_it_tells_where_the_last_session_stopped_and_how_the_project_is_run(home):
    work = Claude(at=ago(hours=3, minutes=5)).user(f"Round the tax per line. {RULE}")
    work.bash("uv run pytest 2>&1", "12 passed in 0.3s")
    work.bash("git commit -m 'Round per line'", "[main 1a2b3c4] Round per line")
    work.tool("TodoWrite", todos=[{"content": "Round refunds too", "status": "pending"}])
    work.tool("Edit", file_path="/srv/shop/tax.py", old_string="a", new_string="b")
    work.reply("Perfect! Here's a summary of what I did:\n\nEach line is rounded half-even.")
    key = home.swept(work, session("Export the invoices", cwd="/srv/books"))[0]["key"]
    assert told(home).splitlines() == [
        RECORD_NOTE,
        "Project shop. “ ” quotes the person's own sessions and notes.",
        "Last sessions:",
        f"- 3 hours ago, claude-code, branch main, id {work.id[:8]}:"
        f" “Round the tax per line. {RULE}”",
        "  ended: “Each line is rounded half-even.”",
        "  left open: “Round refunds too”",
        "  last commit: “Round per line”",
        "  edited after that: “tax.py”",
        "The person said earlier:",
        f"- {times.local_day(times.stamp(work.now))}, id {key[:8]}: “{RULE}”",
        "Commands that worked:",
        "- test: “uv run pytest”",
        "recall(id) reads more. Search before asking what happened or was decided.",
    ]
    assert home.run("brief", "--scope", "shop").stdout == f"{told(home)}\n"
    assert home.json("recall", work.id[:8])["session_id"] == work.id
    assert told(home, "/srv/garden") == NOTHING


@pytest.mark.parametrize(
    ("goes_on", "lines"),
    [
        (lambda s: s.turn("commit", "Committed."), ["then: “commit”", "ended: “Committed.”"]),
        (
            lambda s: s.user("Now do the refunds as well"),
            [
                "last asked: “Now do the refunds as well”",
                "no reply is on record; before that prompt: “It is in place.”",
            ],
        ),
        (
            lambda s: s.bash("pytest", "1 failed, 3 passed in 0.2s", failed=True),
            ["stopped in mid-turn, after: “It is in place.”", "its last tests failed: “pytest”"],
        ),
        (
            lambda s: s.reply(f"{'It rounds each line. ' * 20}Want me to open a pull request?"),
            ["left open: “Want me to open a pull request?”"],
        ),
        (
            lambda s: s.reply(f"{'It rounds each line. ' * 20}\n\nRemaining work:\n- refunds"),
            ["left open: “Remaining work: refunds”"],
        ),
        (lambda s: s.command("/model opus", prints="Set model"), ["ended: “It is in place.”"]),
    ],
)
def test_how_a_session_ended(home, goes_on, lines):
    home.swept(goes_on(session("Round the tax per line")))
    shown = [line.strip() for line in home.run("brief", "--scope", "shop").stdout.splitlines()]
    assert shown[-1 - len(lines) : -1] == lines


@pytest.mark.parametrize(
    "closing",
    [
        "I also fixed the remaining lint errors.",
        "- Honest disclosure of remaining gaps",
        "The README has a next steps section now.",
        "The comment includes:\n- What was tested\n- What is not yet covered",
    ],
)
def test_what_only_speaks_of_remaining_work_leaves_nothing_open(home, closing):
    home.swept(session("Round the tax per line", f"{'It rounds each line. ' * 20}\n\n{closing}"))
    assert home.json("brief", "--scope", "shop")["sessions"][0]["open"] == []


def test_a_session_without_a_reply_of_its_own_quotes_none(home):
    home.swept(Claude(agent="a1").turn("Review the tax module", '{"findings": []}'))
    assert "Last sessions:" in told(home)
    assert "ended" not in told(home)
    assert "“”" not in told(home)
    home.swept(Claude("/srv/books").user("Export the invoices"))
    assert "\n  no reply is on record\n" in told(home, "/srv/books")


def test_this_branch_leads_in_a_worktree_that_has_had_no_session(home):
    shop = Clone.new(home)
    shop.commit("Start")
    here = str(shop.path)
    others = [session(f"Tidy the module {name}", cwd=here, days=1) for name in "abcdefghijkl"]
    newest = session("Export the invoices", cwd=here)
    home.swept(session("Round the refunds", cwd=here, branch="refunds", days=30), newest, *others)
    shop.git("worktree", "add", "-b", "refunds", home.path / "elsewhere")
    worktree = Clone(home, home.path / "elsewhere")
    assert titles(worktree.json("brief"))[:2] == ["Round the refunds", "Export the invoices"]
    assert told(home, worktree.path) == worktree.json("brief")["text"]
    assert titles(shop.json("brief"))[0] == "Export the invoices"
    assert "refunds" not in told(home, shop.path)


def test_another_repository_of_the_same_name_is_another_project(home):
    home.swept(session("Round the tax per line", cwd=str(Clone.new(home).path)))
    stranger = Clone.new(home, "theirs", "git@git.example:rival/shop.git")
    assert told(home, stranger.path) == stranger.json("brief")["text"] == NOTHING


def test_a_namesake_without_a_remote_is_told_that_only_the_name_matches(home):
    shop = Clone.new(home)
    home.swept(session("Round the tax per line", cwd=str(shop.path)))
    (copy := home.path / "side/shop").mkdir(parents=True)
    assert "Project shop (by name alone: this folder has no remote" in told(home, copy)
    assert told(home, copy) == Clone(home, copy).json("brief")["text"]
    assert "Project shop. " in told(home, shop.path)
    assert "Project shop. " in home.run("brief", "--scope", "shop").stdout


def test_joined_names_share_a_brief(home):
    home.configure("[projects]\nshop = store, webshop\n")
    home.swept(session("Round the tax per line", cwd="/srv/store"))
    assert all("Round the tax" in told(home, f"/srv/{name}") for name in ("shop", "WebShop"))


def test_a_resumed_session_is_told_only_of_the_others(home):
    own = session("Round the tax per line")
    home.swept(own, Codex(at=ago(minutes=2)).user("Export the invoices").bash("make export"))
    brief = told(home, source="resume", session_id=own.id)
    assert "Round the tax" not in brief
    assert "1 minute ago and may still be at work, codex" in brief


def test_a_session_of_no_substance_is_told_of_only_if_there_is_no_other(home):
    home.swept(session("hi", "Hello."))
    assert titles(home.json("brief", "--scope", "shop")) == ["hi"]
    home.swept(session("Round the tax per line", days=2))
    assert titles(home.json("brief", "--scope", "shop")) == ["Round the tax per line"]


def test_an_instruction_is_dropped_once_it_is_reversed_or_dismissed(home):
    rules = session("Always run the linter before a commit.", days=9), session(RULE, days=8)
    home.swept(*rules)
    first, second = home.json("brief", "--scope", "shop")["instructions"]
    assert (first["text"], second["text"]) == (RULE, "Always run the linter before a commit.")
    home.swept(session("You can push to the release branch now."))
    assert home.json("brief", "--scope", "shop")["instructions"] == [second]
    home.run("brief", "--dismiss", second["key"][:8])
    assert "The person said" not in told(home)
    home.store.unlink()
    home.sweep()
    assert "The person said" not in told(home)
    assert home.json("notes")["notes"] == []


def test_what_is_no_instruction_cannot_be_dismissed(home):
    (episode,) = home.swept(session("Round the tax per line"))
    for key, code, says in (
        (episode["key"], 1, "has no standing instruction"),
        ("note:12ab", 2, "remember --forget note:12ab"),
        ("ffff", 1, "No episode"),
    ):
        assert says in home.run("brief", "--dismiss", key, code=code).stderr


def test_a_scope_names_one_project(home):
    home.swept(session("Round the tax per line"))
    assert "of one project" in home.run("brief", "--scope", "all", code=2).stderr
    assert "`khipumaq describe`" in home.run("brief", "--scope", "garden", code=1).stderr
    assert home.json("brief", "--scope", "project:SHOP")["project"] == "shop"


def test_notes_come_and_go_without_a_sweep_and_all_can_be_listed(home):
    shop = Clone.new(home)
    home.sweep()
    note = shop.json("remember", "Prices are in cents.")
    assert f"id note:{note['id']}: “Prices are in cents.”" in told(home, shop.path)
    shop.run("remember", "--forget", note["id"])
    assert told(home, shop.path) == NOTHING
    assert not home.has_trace_of("Prices are in cents")
    for number in range(15):
        shop.run("remember", f"Rule {number}: {'keep the prices whole, ' * 6}")
    assert "more: `khipumaq brief --all`" in told(home, shop.path)
    assert len(shop.json("brief")["notes"]) < len(shop.json("brief", "--all")["notes"]) == 15


def test_a_claim_is_told_of_and_withholds_its_subject_until_it_is_released(home):
    shop = Clone.new(home)
    work = (session(p, cwd=str(shop.path)) for p in ("Round the tax", "Export the invoices"))
    home.swept(*work)
    shop.run("claim", "invoice export")
    brief = told(home, shop.path)
    assert "has claimed “invoice export” on branch main" in brief
    assert "Round the tax" in brief
    assert "Export the invoices" not in brief
    assert shop.json("brief")["text"] == brief
    shop.run("done")
    assert "Export the invoices" in told(home, shop.path)
    assert "claimed" not in told(home, shop.path)


@pytest.mark.parametrize(("claimed", "folder"), [("src/billing.py", ""), ("src/", "/src")])
def test_a_claimed_path_withholds_a_session_that_has_committed_it(home, claimed, folder):
    shop = Clone.new(home)
    work = Claude(f"{shop.path}{folder}", ago(hours=3)).user("Round the tax per line")
    work.tool("Edit", file_path=str(shop.write("src/billing.py", "b")), old_string="a")
    work.bash("git commit -m Round", "[main 1a2b3c4] Round").reply("It rounds.")
    home.swept(work, session("Export the invoices", cwd=str(shop.path)))
    assert "Round the tax" in told(home, shop.path)
    shop.run("claim", claimed)
    assert "Round the tax" not in told(home, shop.path)
    assert "Export the invoices" in told(home, shop.path)


@pytest.mark.parametrize("command", ["forget", "redact"])
def test_what_is_forgotten_or_redacted_leaves_the_prepared_files(home, command):
    work = session("Rename the walrusfeed table", "It is walrusfeed no more.")
    home.swept(work, session("Round the tax per line"))
    assert "walrusfeed" in told(home)
    given = [work.id] if command == "forget" else ["walrusfeed"]
    home.run(command, *given, "--yes")
    assert "Round the tax" in told(home)
    assert not home.has_trace_of("walrusfeed")


@pytest.mark.parametrize(
    ("setting", "then"),
    [
        ("[khipumaq]\nbrief = no\n", lambda text: text is None),
        ("[sources]\nexclude = shop\n", lambda text: text == NOTHING),
        ("[redaction.patterns]\nticket = SEC-[0-9]+\n", lambda text: "[redacted:ticket]" in text),
    ],
)
def test_a_changed_setting_holds_at_once(home, setting, then):
    home.swept(session("Close the hole SEC-4411"))
    home.configure(setting)
    assert told(home) is None
    home.settle()
    assert then(told(home))
    assert not any(b"SEC-4411" in file.read_bytes() for file in (home.state / "briefs").iterdir())


def test_turned_off_it_is_silent_before_any_brief_is_prepared(home):
    home.configure("[khipumaq]\nbrief = no\n")
    assert told(home) is None
    home.settle()


def test_with_a_misspelt_setting_it_tells_only_of_that(home):
    home.swept(session("Round the tax per line"))
    home.configure("[khipumaq]\nbrif = no\n")
    assert told(home) is None
    home.settle()
    assert told(home) == f"khipumaq has no brief, since {BAD_SETTINGS}."


def test_local_only_text_goes_only_to_a_new_session_that_is_local_only(home):
    shop = Clone.new(home)
    private = shop.write("payroll/README", "").parent
    home.configure(f"[sources]\nlocal_only = {private}, diary\n")
    visitor = session("Look at the bonus sheet", cwd=str(shop.path))
    visitor.cd(str(private)).turn("And the salaries there", "They are high.")
    home.swept(
        visitor,
        session("Raise the salaries", cwd=str(private)),
        session("Round the tax per line", cwd=str(shop.path)),
        session("Write up the bad day", cwd="/srv/diary"),
    )
    for text in (told(home, shop.path), told(home, private, "resume")):
        assert "Round the tax" in text
        assert "salaries" not in text
    assert shop.json("brief")["text"] == told(home, shop.path)
    assert "salaries" in shop.json("brief", "--include-local-only")["text"]
    assert "Raise the salaries" in told(home, private)
    assert "bad day" in told(home, "/srv/another/diary")
    assert "bad day" not in told(home, "/srv/diary", "resume")


def test_a_store_that_cannot_be_read_is_a_fault_and_damaged_briefs_are_made_again(home):
    home.swept(session("Round the tax per line"))
    for file in (home.state / "briefs").iterdir():
        file.write_text("[1, ")
    assert "search it before asking" in told(home)
    home.settle()
    assert "Round the tax" in told(home)
    home.store.write_bytes(b"no database" * 1000)
    (home.state / "briefs/index.json").unlink()
    told(home)
    home.settle()
    assert "its store cannot be read" in told(home)


def test_the_printed_brief_is_not_indexed_when_an_agent_runs_it(home):
    home.swept(session("Rename the walrus table"))
    printed = home.run("brief", "--scope", "shop").stdout
    home.swept(Claude().user("Where were we?").bash("khipumaq brief", printed).reply("I see."))
    assert home.search("walrus")["total"] == 1


def test_a_forgotten_session_does_not_live_on_in_one_that_was_told_of_it(home):
    work = session("Rename the “walrusfeed” table", "It is walrusfeed no more.")
    home.swept(work)
    brief, later = told(home), Claude()
    printed = json.dumps({"hookSpecificOutput": {"additionalContext": brief}})
    later.entry("attachment", attachment={"type": "hook_success", "stdout": printed})
    later.entry("attachment", attachment={"type": "hook_additional_context", "content": [brief]})
    later.bash("khipumaq brief --json", home.run("brief", "--scope", "shop", "--json").stdout)
    later.bash("khipumaq brief | head -5", "\n".join(brief.splitlines()[:5]))
    other = Codex().message("developer", brief)
    home.swept(*(each.turn("Round the tax", "It rounds.") for each in (later, other)))
    home.run("forget", work.id, "--yes")
    assert not home.has_trace_of("walrusfeed")
    home.assert_sound()
    pasted = Claude(at=ago(hours=1)).turn(f"It says: {told(home)} Why is that?", "Because.")
    asked = home.swept(pasted)[-1]["user_message"]
    assert asked == f"It says: {RECORD_NOTE} [brief left out] Why is that?"


TEXT = st.text(max_size=700) | st.text("“”\n\r\u2028\x1b\U000e0041-: N", max_size=700)
OWN_LINES = (RECORD_NOTE, "Project ", "Last sessions:", "Notes:", "The person said earlier:")


@settings(max_examples=60)
@given(st.lists(TEXT, min_size=1, max_size=6))
def test_no_stored_text_overruns_the_limit_or_leaves_its_quotation(texts):
    ts = times.stamp(ago(hours=1))
    sessions = [
        PastSession(f"{n}{t}", t, ts, t, t, t, t, t, t, t, False, False, [t], [t], [t], t)
        for n, t in enumerate(texts)
    ]
    words = [Words(f"note:{n}", ts, text) for n, text in enumerate(texts)]
    items = items_of(Brief("shop", sessions=sessions, notes=words))
    text, keys = lay_out("shop", items, Here("/", "", "", times.now()), "", "")
    assert len(text) <= MAX_LENGTH
    assert sessions[0].session_id in keys
    assert json.dumps(text).count("\\u001b") == text.count("\U000e0041") == 0
    for line in text.splitlines():
        assert line.startswith(("- ", "  ", "recall(id)", *OWN_LINES))
        assert line.count("“") == line.count("”")
