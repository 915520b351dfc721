"""What db-config.ini says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from khipumaq.config import ini, layout
from khipumaq.config.database import Database, read_database, read_passwords
from khipumaq.config.entries import Entry, read_entries
from khipumaq.config.own_patterns import read_patterns
from khipumaq.config.places import Places
from khipumaq.errors import ConfigError
from khipumaq.notices import Notice

DEFAULT_PERSON = "the user"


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
    # What looks mistaken in the file, but is no reason to stop.
    doubts: tuple[Notice, ...] = ()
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
    sections = ini.read_sections(path, text or "", layout.SECTIONS)
    layout.check_layout(path, sections)
    lists = layout.take_local_only(sections)
    own, sources, redaction = (sections.get(n, {}) for n in ("khipumaq", "sources", "redaction"))
    lists += ((key, sources.get(key, "")) for key in layout.OTHER_LISTS)
    entries = [entry for key, value in lists for entry in read_entries(key, value, places)]
    patterns, doubts = read_patterns(path, sections.get(layout.PATTERNS, {}))
    redact = ini.switch(path, "`enabled` under [redaction]", redaction.get("enabled", "yes"))
    if patterns and not redact:
        doubts.append(f"{path} has patterns, but redaction is off. Set `enabled = yes` for them.")
    backup = ini.plain(sections.get("backup", {}).get("folder", ""))
    return Settings(
        places=places,
        person=ini.plain(own.get("person", "")) or DEFAULT_PERSON,
        hints=ini.switch(path, "`hints` under [khipumaq]", own.get("hints", "yes")),
        semantic=ini.switch(path, "`semantic` under [khipumaq]", own.get("semantic", "no")),
        semantic_model=ini.plain(own.get("semantic_model", "")),
        roots={
            client: tuple(path.parent / places.expand(root) for root in ini.listed(sources[key]))
            for client in layout.CLIENTS
            if (key := client.replace("-", "_")) in sources
        },
        entries=tuple(entries),
        exclude=_patterns(entries, "exclude"),
        local_only=_patterns(entries, "local_only"),
        unrelated=_patterns(entries, "unrelated"),
        windows=ini.switch(path, "`windows` under [sources]", sources.get("windows", "yes")),
        redact=redact,
        patterns=patterns,
        doubts=tuple(Notice("settings", doubt) for doubt in doubts),
        backup_folder=path.parent / places.expand(backup) if backup else None,
        database_section=sections.get("database", {}),
    )


def _patterns(entries: list[Entry], setting: str) -> tuple[str, ...]:
    found = (pattern for entry in entries if entry.setting == setting for pattern in entry.patterns)
    return tuple(dict.fromkeys(found))
