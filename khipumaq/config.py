"""Settings: where things are on this machine, and what db-config.ini says."""

import codecs
import configparser
import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from khipumaq.errors import ConfigError

DEFAULT_PERSON = "the user"

_ROOT_KEYS = {"claude_code": "claude-code", "codex": "codex", "cowork": "cowork"}
_SECTIONS = ("khipumaq", "sources", "redaction", "redaction.patterns", "database")

_Sections = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Places:
    """The person's folders, as the environment names them."""

    environ: Mapping[str, str] = field(repr=False)

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    def expand(self, path: str) -> Path:
        """A path that someone typed, where `~` is their home."""
        if path == "~" or path.startswith("~/"):
            return self.home / path[2:]
        return Path(path)

    def variable(self, name: str) -> Path | None:
        value = self.environ.get(name)
        return self.expand(value).absolute() if value else None

    def _xdg(self, name: str, default: str) -> Path:
        # The specification says to ignore a relative path.
        path = Path(self.environ.get(name, ""))
        return path if path.is_absolute() else self.home / default

    @property
    def config_home(self) -> Path:
        return self._xdg("XDG_CONFIG_HOME", ".config")

    @property
    def config_file(self) -> Path:
        return self.variable("KHIPUMAQ_CONFIG") or self.config_home / "khipumaq/db-config.ini"

    @property
    def store(self) -> Path:
        return self._xdg("XDG_DATA_HOME", ".local/share") / "khipumaq/store.db"

    @property
    def state(self) -> Path:
        return self._xdg("XDG_STATE_HOME", ".local/state") / "khipumaq"

    @property
    def sweep_lock(self) -> Path:
        return self.store.with_name("sweep.lock")

    @property
    def event_log(self) -> Path:
        default = self.state.parent / "llm-memory/events.jsonl"
        return self.variable("LLM_MEMORY_EVENT_LOG") or default


@dataclass(frozen=True)
class Settings:
    places: Places
    person: str = DEFAULT_PERSON
    # Folders to sweep besides the usual ones, by client.
    roots: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    # On WSL, whether the Windows side's transcripts are read too.
    windows: bool = True
    redact: bool = True
    patterns: Mapping[str, str] = field(default_factory=dict, repr=False)
    database_password: str = field(default="", repr=False)


def load_settings(environ: Mapping[str, str]) -> Settings:
    """Read the settings file, if there is one. Raises ConfigError if it cannot be used."""
    places = Places(dict(environ))
    path = places.config_file
    sections = _read_sections(path, required=places.variable("KHIPUMAQ_CONFIG") is not None)
    sources = sections.get("sources", {})
    redaction = sections.get("redaction", {})
    # A slip in these two would store what the person meant to keep out.
    _refuse_unknown(path, "sources", sources, [*_ROOT_KEYS, "exclude", "windows"])
    _refuse_unknown(path, "redaction", redaction, ["enabled"])
    if "exclude" in sections.get("khipumaq", {}):
        raise ConfigError(f"{path}: `exclude` belongs under [sources]. Move it there.")
    return Settings(
        places=places,
        person=_plain(sections.get("khipumaq", {}).get("person", "")) or DEFAULT_PERSON,
        roots={
            client: tuple(path.parent / places.expand(root) for root in _listed(sources[key]))
            for key, client in _ROOT_KEYS.items()
            if key in sources
        },
        exclude=tuple(
            str(places.expand(entry)) if entry.startswith("~") else entry
            for entry in _listed(sources.get("exclude", ""))
        ),
        windows=_switch(path, "`windows` under [sources]", sources.get("windows", "yes")),
        redact=_switch(path, "`enabled` under [redaction]", redaction.get("enabled", "yes")),
        patterns={
            kind: _unquoted(pattern)
            for kind, pattern in sections.get("redaction.patterns", {}).items()
        },
        database_password=_unquoted(sections.get("database", {}).get("user_password", "")),
    )


def _read_sections(path: Path, required: bool) -> _Sections:
    parser = configparser.ConfigParser(interpolation=None, default_section="\0")
    try:
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        parser.read_file(re.split(r"\r\n?|\n", data.decode("utf-16" if wide else "utf-8-sig")))
    except FileNotFoundError:
        if required:
            raise ConfigError(
                f"KHIPUMAQ_CONFIG names {path}, which does not exist. Create it or unset that."
            ) from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except configparser.Error as error:
        raise ConfigError(f"{path}, {_explain(error)}") from None
    sections: _Sections = {}
    for written in parser.sections():
        name = written.strip().lower()
        if name not in _SECTIONS and (near := difflib.get_close_matches(name, _SECTIONS, 1)):
            raise ConfigError(f"{path} has a section [{written}]. Did you mean [{near[0]}]?")
        sections.setdefault(name, {}).update(parser[written])
    return sections


def _explain(error: configparser.Error) -> str:
    # configparser's own message quotes the line, which may hold a password.
    line = getattr(error, "lineno", None) or getattr(error, "errors", [(1, "")])[0][0]
    if isinstance(error, configparser.MissingSectionHeaderError):
        return f"line {line}: a setting before any section. Put a line such as [khipumaq] above it."
    if isinstance(error, configparser.DuplicateOptionError | configparser.DuplicateSectionError):
        return f"line {line}: this name appears twice. Keep one; list values on indented lines."
    return f"line {line}: expected `name = value` or `[section]`. Correct or remove the line."


def _refuse_unknown(path: Path, section: str, given: Collection[str], known: list[str]) -> None:
    for key in given:
        if key not in known:
            raise ConfigError(
                f"{path}: [{section}] has no setting `{key}`. Use one of: {', '.join(known)}."
            )


def _unquoted(value: str) -> str:
    value = value.strip()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1] if quoted else value


def _plain(value: str) -> str:
    """Without a note after it, which a password or a pattern cannot have."""
    return _unquoted(re.split(r"\s[#;]", value)[0])


def _listed(value: str) -> list[str]:
    """Entries are separated by commas or lines; quotes protect a comma, and `#` starts a note."""
    entries = re.findall(r"""#.*|"[^"\n]*"|'[^'\n]*'|[^,\s](?:(?!\s#)[^,\n])*""", value)
    return [text for entry in entries if entry[0] != "#" and (text := _unquoted(entry))]


def _switch(path: Path, name: str, value: str) -> bool:
    state = configparser.ConfigParser.BOOLEAN_STATES.get(_plain(value).lower())
    if state is None:
        raise ConfigError(f"{path}: {name} must be yes or no.")
    return state
