"""Who sees local-only text, and what an exclusion or a new pattern does to stored sessions."""

import os
import pty

import pytest

from khipumaq.clients.steps import TEXT_LIMIT
from khipumaq.model import NOTE
from khipumaq.store.sqlite import open_store
from tests.support.checkout import Clone
from tests.support.failures import fixed
from tests.support.home import said
from tests.support.local_only import OPTION, including_local_only
from tests.support.transcripts import Claude, Codex

WITHHELD = "Local-only projects are left out, except in their own folders and in a terminal."
ERROR = "error: the unspeakable rocket is missing"


@pytest.fixture
def laptop(standin):
    laptop = standin.join("laptop")
    laptop.add_settings("[sources]\nlocal_only = diary")
    laptop.diary, laptop.shop = (Clone.new(laptop, name, None) for name in ("diary", "shop"))
    laptop.swept(
        Claude(str(laptop.diary.path)).turn("walrus", "Unspeakable."),
        Claude(str(laptop.shop.path)).turn("walrus", "Public."),
    )
    return laptop


def projects(answer):
    return sorted({hit["project"] for hit in answer["hits"]})


def in_terminal(checkout, *args):
    ours, theirs = pty.openpty()
    with checkout.start(*args, stdout=theirs) as process:
        assert process.wait() == 0
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        return screen.read(2**16).decode()


def test_local_only_text_is_for_its_folder_a_terminal_or_the_option(laptop):
    assert projects(laptop.shop.json("search", "walrus")) == ["shop"]
    assert projects(laptop.diary.json("search", "walrus")) == ["diary", "shop"]
    assert projects(laptop.shop.json("search", "walrus", OPTION)) == ["diary", "shop"]
    assert "diary" in in_terminal(laptop.shop, "search", "walrus")
    laptop.variables["GEMINI_CLI"] = "1"
    assert "diary" not in in_terminal(laptop.shop, "search", "walrus")


def test_the_notice_is_the_same_whether_or_not_something_was_withheld(laptop):
    withheld, absent = (laptop.shop.json("search", word) for word in ("unspeakable", "quokka"))
    assert withheld == absent
    assert WITHHELD in withheld["notices"]
    assert WITHHELD in laptop.shop.run("dump").stderr
    assert WITHHELD not in laptop.diary.json("search", "quokka")["notices"]


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize(
    ("client", "variable"), [(Claude, "CLAUDE_CODE_SESSION_ID"), (Codex, "CODEX_THREAD_ID")]
)
def test_an_agents_command_goes_by_its_session(laptop, client, variable, is_stored):
    laptop.diary.commit("Unspeakable plans", {"CLAUDE.md": "Unspeakable rules."})
    laptop.diary.json("claim", "unspeakable rocket")
    shared, private = (client(str(c.path)).turn("Hi", "Hi.") for c in (laptop.shop, laptop.diary))
    laptop.save(shared, private)
    if is_stored:
        laptop.sweep()
    laptop.variables[variable] = shared.id
    assert laptop.diary.json("search", "unspeakable")["hits"] == []
    assert "unspeakable" not in laptop.diary.run("claim", "rocket", code=1).output
    laptop.variables[variable] = private.id
    kinds = {hit["kind"] for hit in laptop.diary.json("search", "unspeakable")["hits"]}
    assert kinds == {"episode", "commit", "rule", "claim"}


def test_a_server_goes_by_the_session_that_calls_and_else_by_its_folder(laptop):
    shared, private = (Codex(str(c.path)).turn("Hi", "Hi.") for c in (laptop.shop, laptop.diary))
    laptop.save(shared, private)
    for checkout in (laptop.shop, laptop.diary):
        with checkout.serve() as server:
            metas = ({"threadId": shared.id}, {"threadId": private.id}, {})
            answers = [server.call("search", _meta=meta, query="walrus") for meta in metas]
        sees = ["diary" in projects(answer) for answer in answers]
        assert sees == [False, True, checkout is laptop.diary]


def test_settings_that_cannot_be_read_leave_answers_to_a_terminal(laptop):
    laptop.add_settings("not a setting")
    for command in (["search", "walrus"], ["dump"], ["sessions"]):
        result = laptop.diary.run(*command, code=1)
        assert (result.stdout, "db-config.ini" in result.stderr) == ("", True)
    assert "Unspeakable" in in_terminal(laptop.shop, "dump")


def test_a_slip_in_the_login_still_withholds(laptop):
    laptop.change_setting("port", "none")
    assert projects(laptop.shop.json("search", "walrus")) == ["shop"]


def test_a_machine_with_no_fleet_withholds_nothing(home):
    home.configure("[sources]\nlocal_only = diary")
    assert len(home.swept(Claude("/srv/diary").turn("walrus", "Unspeakable."))) == 1


@pytest.mark.parametrize("setting", ["local_only", "exclude"])
def test_another_machines_project_of_that_name_is_shown(standin, setting):
    laptop = standin.join("laptop")
    standin.join("server").swept(Claude("/srv/diary").turn("walrus", "Theirs."))
    laptop.swept(Claude("/srv/diary").turn("walrus", "Ours."))
    laptop.add_settings(f"[sources]\n{setting} = diary")
    assert said(laptop.dump()) == [("walrus", "Theirs.")]
    assert laptop.search("walrus")["total"] == laptop.json("describe")["sessions"] == 1


@pytest.mark.parametrize("was_sent", [False, True])
@pytest.mark.parametrize("is_away", [False, True])
def test_a_session_that_became_local_only_is_shown_up_to_there(standin, was_sent, is_away):
    laptop, session = standin.join("laptop"), Claude().turn("Open the shop", "Opened.")
    laptop.swept(session)
    session.cwd = "/srv/diary"
    fixed(session, ERROR)
    session.cwd = "/srv/shop"
    session.turn("Back to the shop", "Still unspeakable.")
    session.add(type="ai-title", aiTitle="Unspeakable things", sessionId=session.id)
    if was_sent:
        laptop.swept(session)
    laptop.add_settings("[sources]\nlocal_only = diary")
    laptop.swept(session)
    if is_away:
        standin.server.stop()

    shown, listed = laptop.json("show", session.id), laptop.json("sessions")
    assert said(shown["episodes"]) == said(laptop.dump()) == [("Open the shop", "Opened.")]
    assert [(row["title"], row["episodes"]) for row in listed["sessions"]] == [("Open the shop", 1)]
    assert listed["total"] == 1
    assert laptop.json("recall", shown["episodes"][0]["key"], "--context", 5)["after"] == []
    assert laptop.search("unspeakable")["total"] == laptop.json("seen-error", ERROR)["total"] == 0

    including_local_only(laptop)
    shown, listed = laptop.json("show", session.id), laptop.json("sessions")
    assert len(shown["episodes"]) == len(laptop.dump()) == 3
    assert (listed["total"], listed["sessions"][0]["title"]) == (1, "Unspeakable things")
    assert listed["sessions"][0]["episodes"] == 3
    if not was_sent:
        assert laptop.json("describe")["episodes"] == 3
    assert len(laptop.search("unspeakable")["hits"]) == 2


@pytest.mark.parametrize("copies_history", [True, False])
def test_a_fork_of_a_local_only_session_is_local_only(standin, laptop, copies_history):
    parent = Codex(str(laptop.diary.path)).turn("My diagnosis", "Noted.")
    fork = Codex(str(laptop.shop.path), parent.now, forked_from_id=parent.id)
    if copies_history:
        fork.replay(parent)
    laptop.swept(parent, fork.turn("Say my diagnosis", "It is narwhalitis."))
    assert laptop.search("narwhalitis")["total"] == 0
    assert "diagnosis" not in laptop.run("dump").stdout + laptop.run("sessions").stdout
    assert laptop.search("narwhalitis", OPTION)["total"] == 1
    standin.server.stop()
    assert laptop.search("narwhalitis")["total"] == 0


def test_an_exclusion_hides_from_everyone_until_it_is_lifted(home):
    diary = Clone.new(home, "diary", None)
    home.swept(
        Claude(str(diary.path)).turn("walrus", "Unspeakable."), Claude().turn("walrus", "Hi.")
    )
    diary.json("remember", "The walrus is unspeakable.")
    home.configure("[sources]\nexclude = diary")
    assert projects(diary.json("search", "walrus", OPTION)) == ["shop"]
    assert "nspeakable" not in in_terminal(diary, "dump")
    assert diary.json("notes")["notes"] == []
    home.configure("")
    assert diary.json("search", "walrus")["total"] == 3


def test_an_exclusion_hides_what_only_the_fleet_store_still_has(standin):
    laptop = standin.join("laptop")
    laptop.save(Claude("/srv/diary").turn("walrus", "Unspeakable."))
    laptop.swept(Claude().turn("walrus", "Public."))
    laptop.sql("DELETE FROM episodes")
    laptop.sql("DELETE FROM sessions")
    laptop.add_settings("[sources]\nexclude = diary")
    assert said(laptop.dump()) == [("walrus", "Public.")]
    assert laptop.search("walrus")["total"] == laptop.json("sessions")["total"] == 1


def test_a_secret_is_masked_before_a_snippet_cuts_it_and_confirms_no_guess(pair):
    writer, reader = pair
    writer.swept(
        *(Claude().turn("Q", f"walrus {'x ' * n}EMP-123456 is Bob") for n in range(85, 97))
    )
    settings = reader.path / ".config/khipumaq/db-config.ini"
    before = settings.read_text() if settings.exists() else ""
    reader.configure(f"{before}\n[redaction.patterns]\nbadge = EMP-\\d{{6}}")
    hits = reader.search("walrus", "--limit", 20)["hits"]
    assert len(hits) == 12
    assert not any("EMP" in hit["snippet"] for hit in hits)
    assert reader.search("1234*", "--limit", 20) == reader.search("9876*", "--limit", 20)


def test_a_project_with_a_masked_name_can_still_be_asked_for(home):
    home.swept(Claude("/srv/moonshot").turn("walrus", "One."), Claude().turn("walrus", "Two."))
    home.configure("[redaction.patterns]\ncodename = moonshot")
    assert projects(home.search("walrus", "--scope", "[redacted:codename]")) == [
        "[redacted:codename]"
    ]
    assert home.json("sessions", "--scope", "[redacted:codename]")["total"] == 1


def test_superseding_a_masked_note_leaves_its_stored_text(home):
    shop = Clone.new(home)
    old = shop.json("remember", "Bob has EMP-123456.")["id"]
    home.configure("[redaction.patterns]\nbadge = EMP-\\d{6}")
    shop.json("remember", "Bob has left.", "--supersedes", old)
    assert shop.json("notes", "--all")["notes"][1]["text"] == "Bob has [redacted:badge]."
    with open_store(home.store) as store:
        assert b"EMP-123456" in next(store.cards(NOTE, [old])).data


def visiting(laptop):
    """Have the commands run by an agent whose session has been to the diary, and is back."""
    shop, diary = str(laptop.shop.path), str(laptop.diary.path)
    session = Claude(shop).turn("Hello", "Hi.").cd(diary).turn("May?", "Seen.").cd(shop)
    laptop.swept(session.turn("Back", "Yes."))
    laptop.variables["CLAUDE_CODE_SESSION_ID"] = session.id


def test_what_a_local_only_session_writes_stays_here_in_any_folder(laptop, standin):
    laptop.shop.run("remember", "Prices are decimal")
    visiting(laptop)
    assert not laptop.shop.json("remember", "Ada has narwhalitis")["shared"]
    laptop.shop.run("claim", "the narwhalitis entries")
    assert len(laptop.shop.json("notes")["notes"]) == 2
    laptop.sweep("--all")
    laptop.run("check")
    assert not standin.has_trace_of("narwhalitis")
    del laptop.variables["CLAUDE_CODE_SESSION_ID"]
    assert "narwhalitis" not in "".join(laptop.shop.run(c).output for c in ("notes", "claims"))


def test_a_shared_agent_is_not_told_which_entries_look_mistaken(laptop):
    laptop.config.write_text(laptop.config.read_text().replace("= diary", "= dairy, layoffs"))

    def told():
        return laptop.shop.run("sweep").output + laptop.shop.run("doctor", code=1).output

    assert (told().count("layoffs"), "diary" in told()) == (2, True)
    laptop.variables["CLAUDECODE"] = "1"
    assert [name for name in ("layoffs", "diary", "dairy") if name in told()] == []
    assert told().count("2 notices") == 2


def test_a_store_of_which_all_is_hidden_is_not_called_empty(home):
    home.swept(Claude("/srv/web2").turn("Hello", "Hi."))
    home.configure("[sources]\nexclude = web1")
    for command in (["search", "Hello"], ["sessions"], ["describe"]):
        output = home.run(*command).output
        assert ("is empty" in output, "settings hide" in output) == (False, True)


def test_a_new_pattern_also_covers_what_storage_cut_short(home):
    badge = "EMP-" + "zorblax" * 6
    output = f"{badge} xyz\n" * (TEXT_LIMIT // 50)
    session = Claude().user(f"{'w' * 75} {badge}").bash("ls", output).reply("Done.")
    home.swept(session)
    assert "zorblaxzorb" in home.json("sessions")["sessions"][0]["title"]
    home.configure("[redaction.patterns]\nbadge = EMP-(?:zorblax){6}")
    assert "zorb" not in home.run("sessions", "--json").stdout + home.run("dump").stdout
    assert "zorb" not in str(home.dump())


def test_restore_masks_by_todays_rules_and_writes_no_hidden_turn(home):
    session = Claude().turn("Badge EMP-123456", "Noted.").cd("/srv/diary").turn("May", "narwhal")
    home.swept(session)
    (file := home.path / session.name).unlink()
    home.configure("[sources]\nexclude = diary")
    assert "`local_only`" in home.run("restore", session.id, code=1).stderr
    assert not file.exists()
    home.configure("[redaction.patterns]\nbadge = EMP-\\d{6}")
    home.run("restore", session.id)
    assert "Badge [redacted:badge]" in file.read_text()
    assert len(home.swept()) == 2


@pytest.mark.parametrize(
    "entries", ["- diary - Client Work", "Client Work - diary", r"diary, Client\ Work"]
)
def test_no_name_is_lost_to_a_dash_or_an_escaped_space(home, entries):
    home.configure(f"[sources]\nexclude = {entries}")
    names = ("diary", "Client Work", "shop")
    episodes = home.swept(*(Claude(f"/srv/{name}").turn(name, "Hi.") for name in names))
    assert said(episodes) == [("shop", "Hi.")]


def test_a_sweep_tells_of_turns_left_out_for_a_folder_inside_another_project(home):
    home.configure("[sources]\nexclude = api")
    shop = Clone.new(home, "shop", None).path
    home.save(Claude(str(shop)).turn("Hello", "Hi.").cd(f"{shop}/apps/api").turn("Fix", "Done."))
    turns, entry = home.sweep()["notices"]
    assert ("1 turn" in turns, "inside the project shop" in entry) == (True, True)
    home.configure(f"[sources]\nexclude = {shop}/apps/api")
    assert not any("inside" in notice for notice in home.sweep()["notices"])
