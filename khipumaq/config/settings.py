"""What db-config.ini says."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from khipumaq.config import ini
from khipumaq.config.database import Database, read_database, read_passwords
from khipumaq.config.entries import Entry, read_entries
from khipumaq.config.places import Places
from khipumaq.errors import ConfigError

DEFAULT_PERSON = "the user"

_CLIENTS = ("claude-code", "codex", "cowork", "opencode", "gemini", "cursor")
_ROOT_KEYS = {client.replace("-", "_"): client for client in _CLIENTS}
_SOURCE_KEYS = (
    "exclude",
    "local_only",
    "managed_exclude",
    "managed_local_only",
    "unrelated",
    "windows",
)
_OWN_KEYS = ("person", "hints", "semantic", "semantic_model")
_SECTIONS = ("khipumaq", "sources", "redaction", "redaction.patterns", "backup", "database")


@dataclass(frozen=True)
class Settings:
    places: Places
    person: str = DEFAULT_PERSON
    # Folders to sweep besides the usual ones, by client.
    roots: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    # The entries of `exclude`, `local_only` and `unrelated`, and the patterns that they stand for.
    entries: tuple[Entry, ...] = ()
    exclude: tuple[str, ...] = ()
    local_only: tuple[str, ...] = ()
    # Projects that only look like an entry, and so are not held back.
    unrelated: tuple[str, ...] = ()
    # On WSL, whether the Windows side's transcripts are read too.
    windows: bool = True
    # Whether an agent is told of an earlier fix when a tool call fails.
    hints: bool = True
    # Whether episodes are embedded and searched by meaning, and with which model if not the usual.
    semantic: bool = False
    semantic_model: str = ""
    redact: bool = True
    patterns: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Where the second copy is kept, if not in the data folder.
    backup_folder: Path | None = None
    database_section: Mapping[str, str] = field(default_factory=dict, repr=False)

    def database(self) -> Database | None:
        """Raises ConfigError only now, so that a slip in this section stops no local work."""
        return read_database(self.database_section, self.places) if self.database_section else None

    @property
    def database_passwords(self) -> tuple[str, ...]:
        return read_passwords(self.database_section.get("user_password", ""))


def load_settings(environ: Mapping[str, str], may_be_new: bool = False) -> Settings:
    """Read the settings file, if there is one. Raises ConfigError if it cannot be used."""
    places = Places(dict(environ))
    path = places.config_file
    text = ini.read_text(path)
    if text is None and places.variable("KHIPUMAQ_CONFIG") and not may_be_new:
        raise ConfigError(
            f"KHIPUMAQ_CONFIG names {path}, which does not exist. Create it or unset that."
        )
    sections = ini.read_sections(path, text or "", _SECTIONS)
    local_only = _take_local_only(path, sections)
    sources = sections.get("sources", {})
    redaction = sections.get("redaction", {})
    # A slip in these two would store what the person meant to keep out.
    _refuse_unknown(path, "sources", sources, [*_ROOT_KEYS, *_SOURCE_KEYS])
    _refuse_unknown(path, "redaction", redaction, ["enabled"])
    _refuse_unknown(path, "backup", sections.get("backup", {}), ["folder"])
    backup = ini.plain(sections.get("backup", {}).get("folder", ""))
    if any("exclude" in sections.get(name, {}) for name in ("khipumaq", "database")):
        raise ConfigError(f"{path}: `exclude` belongs under [sources]. Move it there.")
    if "database" not in sections and any("user_password" in each for each in sections.values()):
        raise ConfigError(
            f"{path}: the login belongs under [database]. Give its section that name."
        )
    own = sections.get("khipumaq", {})
    for key in own:
        if key not in _OWN_KEYS and (near := difflib.get_close_matches(key, _OWN_KEYS, 1)):
            raise ConfigError(
                f"{path}: [khipumaq] has no setting {ini.shown(key)}. Did you mean `{near[0]}`?"
            )
    lists = [(key, sources.get(key, "")) for key in ("exclude", "managed_exclude", "unrelated")]
    entries = [e for key, value in lists + local_only for e in read_entries(key, value, places)]
    return Settings(
        places=places,
        person=ini.plain(own.get("person", "")) or DEFAULT_PERSON,
        hints=ini.switch(path, "`hints` under [khipumaq]", own.get("hints", "yes")),
        semantic=ini.switch(path, "`semantic` under [khipumaq]", own.get("semantic", "no")),
        semantic_model=ini.plain(own.get("semantic_model", "")),
        roots={
            client: tuple(path.parent / places.expand(root) for root in ini.listed(sources[key]))
            for key, client in _ROOT_KEYS.items()
            if key in sources
        },
        entries=tuple(entries),
        exclude=_patterns(entries, "exclude"),
        local_only=_patterns(entries, "local_only"),
        unrelated=_patterns(entries, "unrelated"),
        windows=ini.switch(path, "`windows` under [sources]", sources.get("windows", "yes")),
        redact=ini.switch(path, "`enabled` under [redaction]", redaction.get("enabled", "yes")),
        patterns={
            kind: ini.unquoted(pattern)
            for kind, pattern in sections.get("redaction.patterns", {}).items()
        },
        backup_folder=path.parent / places.expand(backup) if backup else None,
        database_section=sections.get("database", {}),
    )


def _take_local_only(path: Path, sections: ini.Sections) -> list[tuple[str, str]]:
    """From whichever section it was put in: to overlook it would publish those projects."""
    found: list[tuple[str, str]] = []
    for name, section in sections.items():
        found += ((key, section.pop(key, "")) for key in ("local_only", "managed_local_only"))
        if near := difflib.get_close_matches("local_only", section, 1, cutoff=0.66):
            raise ConfigError(
                f"{path}: [{name}] has no setting {ini.shown(near[0])}. Did you mean `local_only`?"
            )
    return found


def _patterns(entries: list[Entry], setting: str) -> tuple[str, ...]:
    found = (pattern for entry in entries if entry.setting == setting for pattern in entry.patterns)
    return tuple(dict.fromkeys(found))


def _refuse_unknown(path: Path, section: str, given: Collection[str], known: list[str]) -> None:
    for key in given:
        if key not in known:
            raise ConfigError(
                f"{path}: [{section}] has no setting {ini.shown(key)}. Use one of:"
                f" {', '.join(known)}."
            )
