"""What `install` ends with."""

import shlex

import pytest

from khipumaq.app import welcome
from khipumaq.app.context import Context, command_caller
from khipumaq.system.files import locked
from tests.support.transcripts import Claude, Codex


def ending(home):
    """Its last two lines. The transcripts are stored already, so it need not wait."""
    *_, found, advice = home.run("install").stdout.splitlines()
    home.settle()
    return found, shlex.split(advice)[2:]


def test_it_says_what_it_found_and_gives_a_search_that_finds_it(home):
    asked = "Please, why does `total()` in $(cart) round the Walrus invoice twice?"
    home.swept(Claude("/srv/shop").turn(asked, "Per line."), Codex("/srv/api").turn("hi", "Hi."))
    found, words = ending(home)
    assert found.startswith("You can search 2 sessions in 2 projects (claude-code, codex), ")
    assert words == ["search", "round", "walrus", "invoice", "twice"]
    assert "Per line." in home.run(*words).stdout


def test_a_title_that_is_private_or_may_hold_a_secret_gives_no_search(home):
    home.swept(
        Claude("/srv/diary").turn("Note the narwhal diagnosis", "Noted."),
        Claude("/srv/shop").turn("correct horse battery staple is the wifi passphrase", "Noted."),
    )
    home.configure("[sources]\nexclude = diary\n")
    assert ending(home)[1] == ["sessions"]


@pytest.mark.parametrize(
    ("title", "words"),
    [
        ("rm -rf / && echo $HOME; cat 'x' > y | tee zebra!", ["echo", "cat", "tee", "zebra"]),
        ("Deploy with [redacted:github] today", []),
        ("Connect using xKqPzWvB or hunter2 tonight", ["connect", "using", "tonight"]),
        ("Warum läuft die Prüfung nicht?", ["warum", "läuft", "die", "prüfung"]),
        ("clear \x1b[2Jscreen \u202eflipped", ["clear"]),
    ],
)
def test_only_plain_words_are_suggested(title, words):
    assert welcome.words_of(title) == words


def test_a_first_sweep_that_takes_long_is_left_to_go_on(home, monkeypatch):
    monkeypatch.setattr(welcome, "_SECONDS", 0)
    home.run("ingest", "claude-session", home.save(Claude().turn("Weigh the walrus", "Done.")))
    home.save(Codex().turn("An older one", "Done."))
    with locked(home.store.with_name("sweep.lock")):
        *_, reading, found, advice = home.run("install").stdout.splitlines()
    home.settle()
    assert reading.startswith("Found 2 transcripts")
    assert found.startswith("You can already search 1 session in 1 project")
    assert advice.endswith("khipumaq search weigh walrus")


def test_in_a_fleet_an_agent_is_shown_nothing_of_a_local_only_project(standin):
    laptop = standin.join("laptop")
    laptop.swept(Claude("/srv/diary").turn("Note the narwhal diagnosis", "Noted."))

    def shown():
        environ = laptop.env | {"CLAUDECODE": "1"}
        found = welcome.welcome(Context(environ, command_caller(environ)), lambda count: None)
        return found.query, [each.project for each in found.held.projects]

    assert shown() == ("note narwhal diagnosis", ["diary"])
    laptop.add_settings("[sources]\nlocal_only = diary")
    assert shown() == ("", [])
