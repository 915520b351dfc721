import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from khipumaq.clients.table import load_settings
from khipumaq.config import Database
from khipumaq.config.database import write_database
from khipumaq.errors import ConfigError
from tests.support.transcripts import Claude

TEXT = """# Mine
[Khipumaq]
Person = "Zoë"

[sources]
exclude = one, "two, three"  # not these
    ~/private

[DATABASE]
Host = "db.example"  ; mine
PORT: 8530
database = 'memory'
user_name = laptop
TLS = On
admin_user = another program's
user_password = 100%sure
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_settings_read_the_same_however_they_were_saved(home, encoding, newline):
    home.configure(TEXT.replace("\n", newline).encode(encoding))
    settings = load_settings(home.env)
    assert (settings.person, settings.database_passwords) == ("Zoë", ("100%sure",))
    assert settings.exclude == ("one", "two, three", f"{home.path}/private")
    database = settings.database()
    assert (database.url, database.name, database.user) == (
        "https://db.example:8530",
        "memory",
        "laptop",
    )
    assert "sure" not in repr(settings) + repr(database)


def test_no_file_is_needed_unless_one_is_named(home):
    assert (load_settings(home.env).person, load_settings(home.env).redact) == ("the user", True)
    with pytest.raises(ConfigError, match="KHIPUMAQ_CONFIG names"):
        load_settings(home.env | {"KHIPUMAQ_CONFIG": "~/missing.ini"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"user_password = walrus", "line 1: a setting before any section"),
        (b"[database]\nuser_password walrus", "line 2: expected `name = value`"),
        (b"[sources]\nexclude = a\nexclude = walrus", "line 3: this name appears twice"),
        (b"[sources]\nexlude = walrus", "no setting `exlude`"),
        (b"[source]\nexclude = walrus", r"Did you mean \[sources\]"),
        (b"[khipumaq]\nexclude = walrus", r"`exclude` belongs under \[sources\]"),
        (b"[khipumaq]\npersn = walrus", "Did you mean `person`"),
        (b"[database]\nlocalonly = walrus", "Did you mean `local_only`"),
        (b"[local_only]\nwalrus = 1", "under \\[sources"),
        (b"[arangodb]\nuser_password = walrus", "belongs under \\[database"),
        (b"[privacy]\nexclude = walrus", r"belongs under \[sources\], not \[privacy\]"),
        (b"[mine]\nlocal_only = walrus", r"belongs under \[sources\], not \[mine\]"),
        (b"[DEFAULT]\nexclude = walrus", r"belongs under \[sources"),
        (b"[privacy]\nkeep_out = walrus", "Keep projects private with"),
        (b"[database]\nprivate = walrus", "Keep projects private with"),
        (b"[database]\nlocal = walrus", "Keep projects private with"),
        (b"[database]\nexcluded = walrus", r"Did you mean `exclude` under \[sources"),
        (b"[database]\ncodex = /walrus", r"belongs under \[sources"),
        (b"[database]\nbadge = walrus-\\d{6}", r"put it under \[redaction.patterns"),
        (b"[redaction]\nbadge = walrus-[0-9]+", r"put it under \[redaction.patterns"),
        (b"[redaction.patterns]\nexclude = walrus", r"belongs under \[sources"),
        (b"[sources]\nlocal_only = a\n  exclude = walrus", "the line `exclude` is indented"),
        (b"[sources]\nlocal_only = a\n  exlude = walrus", "the line `exlude` is indented"),
        (b"[database]\nuser_password = walrus\n local-only: a", "`local_only` is indented"),
        (b"[khipumaq]\nperson = walrus\n  [sources]", r"\[sources\] is indented"),
        (b"[sources]\nlocal_only = a, exclude = walrus", "Give it a line of its own"),
        (b"[redaction.patterns]\na = b\n  c = walrus", "runs on into the next setting"),
        (b"[redaction.patterns]\na = b+ #walrus", "may or may not start a note"),
        (b"[redaction.patterns]\na = (b\n  |walrus)", "closes on another line"),
        (b"[sources]\nexclude walrus==", "no setting with such a name"),
        (b"[redaction]\nenabled = walrus", "must be yes or no"),
        (b"[khipumaq]\nperson = walrus\xe9", "Save it as UTF-8"),
        ("[khipumaq]\nperson = walrus".encode("utf-16-le"), "save it as UTF-8"),
        (b"[sources]\nexclude = /walrus\0", "has NUL characters"),
        (b"[sources] exclude = walrus", "a line of its own"),
        (b"[khipumaq]\nhints = no\n[sources]exclude = [walrus]", "a line of its own"),
    ],
)
def test_a_mistake_is_named_without_quoting_the_value(home, text, message):
    home.configure(text)
    with pytest.raises(ConfigError, match=message) as error:
        load_settings(home.env)
    assert "walrus" not in str(error.value)


LOGIN = "[database]\nuser_name = me\nuser_password = seal\n"


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("host = db", "http://db:8529"),
        ("host = https://DB.example:9/", "https://db.example:9"),
        ("host = ::1\nport = 9", "http://[::1]:9"),
        ("host = [fd00::1]:9\nca_file = ca.pem", "https://[fd00::1]:9"),
    ],
)
def test_a_host_may_be_a_name_an_address_or_a_url(home, text, url):
    home.configure(LOGIN + text)
    assert load_settings(home.env).database().url == url


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("port = 1", "lacks `host`"),
        ("host = me:walrus@db", "with no login"),
        ("host = db,walrus", "a host name"),
        ("host = db\nport = walrus", "from 1 to 65535"),
        ("host = db\nport = 65536", "from 1 to 65535"),
        ("host = db\ndatabase = walrus/../x", "a letter, then"),
        ("host = db\nsilent_after = walrus", "a length of time"),
        ("host = db\ntls = walrus", "must be yes or no"),
        ("host = db\ntls = no\nca_file = walrus", "`tls` is off, but"),
        ("host = db\nuse_ssl = walrus", "Did you mean `tls`"),
        ("host = db\ncafile = walrus", "Did you mean `ca_file`"),
        ("host = db\nca_file walrus==", "Did you mean `ca_file`"),
        ("  walrus\nhost = db", "runs on into the next line"),
    ],
)
def test_a_mistake_under_database_is_named_when_the_database_is_needed(home, text, message):
    home.configure(LOGIN + text)
    settings = load_settings(home.env)
    with pytest.raises(ConfigError, match=message) as error:
        settings.database()
    assert "walrus" not in str(error.value)


@given(password=st.text(min_size=1).filter(str.isprintable))
@example(password="a%%b")
def test_any_password_is_read_as_it_was_written(home, password):
    path = home.configure("")
    write_database(path, Database("db", 1, "name", "me", (password,)))
    assert load_settings(home.env).database().passwords[0] == password


@given(key=st.sampled_from(["host", "port", "database", "tls", "silent_after"]), value=st.text())
def test_any_value_is_either_read_or_explained(home, key, value):
    home.configure(LOGIN + ("" if key == "host" else "host = db\n") + f"{key} = {value}")
    try:
        database = load_settings(home.env).database()
    except ConfigError as error:
        explained = str(error)
        assert "db-config.ini" in explained
    else:
        assert re.fullmatch(r"https?://[\w.:[\]-]+:\d+", database.url)


def test_managed_lists_add_to_the_persons_own(home):
    home.configure(
        "[sources]\nexclude = a\nmanaged_exclude = [b]\nlocal_only = c\nmanaged_local_only = d"
    )
    settings = load_settings(home.env)
    assert (settings.exclude, settings.local_only) == (("a", "b"), ("c", "d"))


def test_a_note_after_a_section_may_have_brackets(home):
    home.configure("[sources] ; see [1]\nexclude = payroll")
    assert load_settings(home.env).exclude == ("payroll",)


@pytest.mark.parametrize("written", ['"payroll, café"', "CAFÉ", "cafe\u0301", "ｃａｆé"])
def test_a_project_is_kept_out_however_its_name_was_typed(home, written):
    home.configure(f"[sources]\nexclude = {written}")
    folders = ("/srv/café", "/srv/cafe\u0301", "/srv/shop")
    episodes = home.swept(*(Claude(folder).turn("One", "Two") for folder in folders))
    assert [episode["project"] for episode in episodes] == ["shop"]


@pytest.mark.parametrize(
    "text",
    [
        "[database]\n  other program = a\n[sources]\nexclude = payroll",
        "[database]\n  [sources]\n  exclude = payroll",
        "[sources]\nexclude =\n- payroll\n[database]",
        "[database]\nuser_password = a\n  b\n[sources]\nexclude = payroll",
        "[database]\n  a = b\n[DATABASE] # [mine]\nc = d\n[sources]\nexclude = payroll",
    ],
)
def test_a_login_is_written_whatever_is_indented_around_it(home, text):
    path = home.configure(text)
    before = load_settings(home.env)
    write_database(path, Database("localhost", 8529, "khipumaq", "ada", ("seal",)))
    after = load_settings(home.env)
    assert (after.database().passwords, after.exclude) == (("seal",), before.exclude)
