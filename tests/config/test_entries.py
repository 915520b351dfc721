"""What an entry of `exclude` or `local_only` covers, and what is said of one that looks wrong."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.clients.table import load_settings
from khipumaq.errors import ConfigError
from khipumaq.model import Origin, Place
from khipumaq.privacy import Privacy, Selection
from tests.support.transcripts import Claude

PAYROLL = Place("/home/ada/payroll/api", "api")
CHECKOUT = Place("/home/ada/work", "payroll", "github.com/acme/payroll")
WINDOWS = Place("C:\\Users\\Ada\\Tax Returns\\2025", "2025")
SHOP = Place("/home/ada/shop", "shop", "github.com/ada/shop")


def covers(home, text, place):
    """Both settings must give the same answer."""
    answers = set()
    for key in ("exclude", "local_only"):
        home.configure(f"[sources]\n{key} = {text}\n")
        settings = load_settings(home.env)
        answers.add(Selection(getattr(settings, key), settings).names(place))
    (answer,) = answers
    return answer


@pytest.mark.parametrize(
    ("place", "entries"),
    [
        (PAYROLL, ["payroll", "Payroll/", "payroll/api", "payroll/*", "**/payroll/**", "pay*"]),
        (PAYROLL, ["../payroll", "/home/ada/payroll/api/*", "~ada/payroll", "payroll\\api"]),
        (PAYROLL, ["taxes payroll", "taxes and payroll", '"taxes" "payroll"', "taxes | payroll"]),
        (PAYROLL, ["\n  - taxes\n  - payroll", "\n* payroll", "\n 1. payroll", "\n •payroll"]),
        (PAYROLL, ['[\n  "taxes",\n  "payroll",\n]', "(taxes, payroll)", "`payroll`", "-payroll"]),
        (PAYROLL, ["payroll # mine", "a, payroll (old)", "a, payroll // old", "\n # a\n payroll"]),
        (PAYROLL, ["\\\\wsl$\\Ubuntu\\home\\ada\\payroll", "file:///home/ada/payroll"]),
        (PAYROLL, ["/srv/taxes /home/ada/payroll", "payroll.git"]),
        (CHECKOUT, ["acme/payroll", "acme/*", "github.com/acme", "https://github.com/acme/*"]),
        (CHECKOUT, ["git@github.com:acme/payroll.git", "ssh://git@github.com:22/acme/payroll"]),
        (CHECKOUT, ["https://ada@www.github.com/Acme/payroll.git/", "git@work:acme/payroll"]),
        (
            CHECKOUT,
            ["https://github.com/acme/payroll/tree/main/src", "github.com/acme/payroll.git"],
        ),
        (
            Place("/srv/x", "pay", "ssh.dev.azure.com/v3/acme/hr/pay"),
            ["https://dev.azure.com/acme/hr/_git/pay"],
        ),
        (WINDOWS, ["C:\\Users\\Ada\\Tax Returns", "c:/users/ada/tax returns/*", "Tax Returns"]),
        (WINDOWS, ["/mnt/c/Users/Ada/Tax Returns", "%USERPROFILE%\\Tax Returns\\"]),
        (Place("/mnt/c/Users/Ada/tax", "tax"), ["C:\\Users\\Ada\\tax"]),
        (Place("/home/ada/clients", "clients"), ["clients/*"]),
    ],
)
def test_an_entry_covers_what_it_plainly_means_and_nothing_else(home, place, entries):
    assert [entry for entry in entries if not covers(home, entry, place)] == []
    assert [entry for entry in entries if covers(home, entry, SHOP)] == []


@pytest.mark.parametrize("entry", ["~/payroll/*", "$HOME/payroll", "~\\payroll", "~/a ~/payroll"])
def test_an_entry_may_start_at_home(home, entry):
    assert covers(home, entry, Place(f"{home.path}/payroll", "payroll"))


@pytest.mark.parametrize(
    "entry", ["ada", "home", '"old shop"', "old shop, a", "\n - old shop", "~/old shop", "sho"]
)
def test_an_entry_does_not_cover_what_only_shares_a_word(home, entry):
    assert not covers(home, entry, SHOP)


@pytest.mark.slow
@given(text=st.text(st.sampled_from("ab /\\*?[]~$:@.,;#\"'-=\n()|") | st.characters(codec="utf-8")))
def test_any_list_or_pattern_is_either_read_or_explained(home, text):
    for start in ("[sources]\nexclude = ", "[redaction.patterns]\nkind = "):
        home.configure(start + text.replace("\n", "\n  "))
        try:
            settings = load_settings(home.env)
        except ConfigError as error:
            explained = str(error)
            assert "db-config.ini" in explained
        else:
            privacy = Privacy(settings)
            assert privacy.is_local_only_folder(Path("/srv/a")) >= privacy.is_excluded_folder(
                Path("/srv/a")
            )


@pytest.mark.parametrize(
    ("entry", "is_held"),
    [
        *(
            (entry, True)
            for entry in ("dairy", "diar", "diarys", "diery", "~/diary", "a b, my diary")
        ),
        ("/srv/dairy/*", True),
        ("git@github.com:ada/diary.git", True),
        *((entry, False) for entry in ("daily2", "shop", "dia")),
    ],
)
def test_a_project_one_slip_from_an_entry_is_held_back(home, entry, is_held):
    home.configure(f"[sources]\nlocal_only = {entry}")
    origin = Origin("codex", "", "", "", "", "diary", cwd="/srv/diary")
    assert Privacy(load_settings(home.env)).is_local_only(origin) == is_held


@pytest.mark.parametrize("key", ["local_only", "exclude", "managed_exclude"])
def test_a_project_that_is_held_back_is_named_and_sent_once_that_is_settled(standin, key):
    laptop = standin.join("laptop")
    laptop.add_settings(f"[sources]\n{key} = dairy")
    file = laptop.save(Claude("/srv/diary").turn("okapi", "Noted."), Claude().turn("A", "B"))
    said = laptop.run("sweep").output
    assert "names dairy" in said
    assert "`unrelated = diary`" in said
    assert not standin.has_trace_of("okapi")
    assert ("okapi" in laptop.run("dump", "--include-local-only").stdout) == (key == "local_only")
    file.unlink()
    laptop.add_settings("unrelated = diary")
    assert "held back" not in laptop.run("sweep").output
    assert standin.holdings() == laptop.holdings()


def test_an_entry_that_has_matched_is_no_slip(home):
    home.configure("[sources]\nexclude = payroll")
    home.save(Claude("/srv/payroll").turn("A", "B"), Claude("/srv/payrolls").turn("C", "D"))
    assert "payroll" not in home.run("sweep").output + home.run("sweep").output
    assert [episode["project"] for episode in home.dump()] == ["payrolls"]


def test_a_name_with_a_space_that_could_be_two_is_named(home):
    home.configure("[sources]\nexclude = Client Work")
    home.save(Claude("/srv/Client Work").turn("A", "B"))
    assert "put it in quotes" in " ".join(home.run("sweep").output.split())
    home.configure('[sources]\nexclude = "Client Work"')
    assert "RestoreJob" not in home.run("sweep").output


def test_an_entry_that_matches_nothing_is_named_unless_it_is_the_fleets(home):
    home.configure("[sources]\nexclude = shop walrus\nmanaged_local_only = narwhal")
    home.save(Claude().turn("A", "B"))
    said = home.run("sweep").output
    assert [word in said for word in ("walrus", "shop", "narwhal")] == [True, False, False]


@pytest.mark.parametrize(
    "patterns",
    [
        "EMP-\\d{6}|CON[ #]\\d{4}  # badges (both kinds)",
        "EMP-\\d{6}|CON #?\\d{4} ; badges",
        "\n  EMP-\\d{6}  # staff\n  CON \\d{4}",
        "\n  - EMP-\\d{6}\n  - 'CON \\d{4}'",
        "EMP-\\d{6}|\n  CON \\d{4}",
        'r"EMP-\\d{6}|CON \\d{4}" #badges',
    ],
)
def test_patterns_may_have_notes_and_lines_of_their_own(home, patterns):
    home.configure(f"[redaction.patterns]\nbadge = {patterns}")
    (episode,) = home.swept(Claude().turn("EMP-123456, CON 1234, badges", "Yes."))
    assert episode["user_message"] == "[redacted:badge], [redacted:badge], badges"


@pytest.mark.parametrize(
    "pattern", ["/EMP-\\d+/g", "EMP-\\\\d+", "^EMP-\\d+$", "EMP-*", "EMP-\\d+, C\\d+"]
)
def test_a_pattern_that_looks_mistaken_is_named_but_not_quoted(home, pattern):
    home.configure(f"[redaction.patterns]\nbadge = {pattern}")
    said = home.run("sweep").output
    assert ("`badge`" in said, "EMP" in said) == (True, False)


@pytest.mark.parametrize(
    ("section", "lines"),
    [("logging", "folder = /var/log\nenabled = yes"), ("fleet", "never_send = diary")],
)
def test_an_unknown_section_stops_the_sweep_and_is_named(home, section, lines):
    home.configure(f"[{section}]\n{lines}")
    assert f"[{section}], which is no section" in home.run("sweep", code=1).stderr
