import pytest

from khipumaq.config import load_settings
from khipumaq.errors import ConfigError

TEXT = """# Mine
[Khipumaq]
Person = "Zoë"

[sources]
exclude = one, "two, three"  # not these
    ~/private

[database]
user_password = 100%sure
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_settings_read_the_same_however_they_were_saved(home, encoding, newline):
    home.configure(TEXT.replace("\n", newline).encode(encoding))
    settings = load_settings(home.env)
    assert (settings.person, settings.database_password) == ("Zoë", "100%sure")
    assert settings.exclude == ("one", "two, three", f"{home.path}/private")
    assert "sure" not in repr(settings)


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
        (b"[redaction]\nenabled = walrus", "must be yes or no"),
        (b"[khipumaq]\nperson = walrus\xe9", "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named_without_quoting_the_value(home, text, message):
    home.configure(text)
    with pytest.raises(ConfigError, match=message) as error:
        load_settings(home.env)
    assert "walrus" not in str(error.value)
