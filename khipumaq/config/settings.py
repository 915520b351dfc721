"""What db-config.ini says, and which setting belongs in which section."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from khipumaq import times
from khipumaq.config import ini
from khipumaq.config.database import Database, read_database, read_passwords
from khipumaq.config.entries import Entry, read_entries
from khipumaq.config.joining import VARIABLE, combined, is_for_this_machine, text_in_variable
from khipumaq.config.joins import Joins, read_joins
from khipumaq.config.patterns import read_patterns
from khipumaq.config.table import SETTINGS, names_in
from khipumaq.errors import ConfigError
from khipumaq.notices import Notice
from khipumaq.system.containers import EPHEMERAL_VARIABLE, LOGIN_VARIABLE, is_container
from khipumaq.system.machine import Machine, has_sent_as_itself, this_machine, this_run
from khipumaq.system.paths import Dirs
from khipumaq.text import regex

LOCAL_ONLY = ("local_only", "managed_local_only")
OTHER_LISTS = ("exclude", "managed_exclude", "unrelated")
PATTERNS = "redaction.patterns"

_SHARE = ("share", "managed_share")
_SINCE = ("share_since", "managed_share_since")
_LISTS = (*OTHER_LISTS, *LOCAL_ONLY, *_SHARE)
_Keys = dict[str, tuple[str, ...]]
# [database] may also hold other programs' settings, and is checked only when it is used.
_KEYS: _Keys = {section: names_in(section) for section in SETTINGS if section != "database"}
SECTIONS = (*_KEYS, PATTERNS, ini.PROJECTS, "database")
# In an unknown section, these names do not tell where they belong.
_COMMON = ("enabled", "folder", "windows")

_ABOUT_PRIVACY = regex(
    r"(?:priva(?:te|cy)|exclu\w+|ignored?|redact\w*|patterns?|local|only_local|skip|hide|secrets)"
    r"(?:[_. -](?:only|projects?|folders?|repos?|patterns?))?"
)
_LIKE_PATTERN = regex(r"\\[dw][+*{]|\[\w-\w[^\]]*\][+*{]")
_HEADER = regex(r"\[([\w. ]+)\]\s*(?:[#;].*)?")
_NEXT_SETTING = regex(r"([\w-]+)\s*(?:=|:(?:\s|$))")
_WITHIN_LINE = regex(r"(?:^|[\s,;])([\w-]+)\s*=")

DEFAULT_PERSON = "the user"


def check_layout(path: Path, sections: ini.Sections, clients: Sequence[str]) -> None:
    """Refuse an unknown or misplaced setting, which would otherwise have no effect."""
    roots = (client.replace("-", "_") for client in clients)
    keys = _KEYS | {"sources": (*roots, *_KEYS["sources"])}
    if "database" not in sections and any("user_password" in each for each in sections.values()):
        raise ConfigError(
            f"{path}: the login belongs under [database]. Give its section that name."
        )
    for name, section in sections.items():
        for key, value in section.items():
            _check_key(path, keys, name, key, value)
            _check_value(path, keys, name, key, value)
    if name := next((each for each in sections if each not in SECTIONS), ""):
        raise ConfigError(
            f"{path} has settings under [{name}], which is no section of khipumaq's. Remove them,"
            f" or move them to one of: {', '.join(SECTIONS)}."
        )


def _section_of(key: str, keys: _Keys) -> str | None:
    return next((section for section, known in keys.items() if key in known), None)


def _check_key(path: Path, keys: _Keys, section: str, key: str, value: str) -> None:
    plain = key.lower().replace("-", "_")
    home = _section_of(plain, keys)
    # `local_only` is often added at the end of the file, and there it can mean nothing else.
    if home == section or (plain in LOCAL_ONLY and section in SECTIONS):
        return
    if section in (PATTERNS, ini.PROJECTS):
        # A kind of secret or a project can be called anything, `person` too.
        is_misplaced = plain in (*_LISTS, *_SINCE, "enabled")
    else:
        is_misplaced = home is not None and (section in SECTIONS or plain not in _COMMON)
    if is_misplaced:
        raise ConfigError(
            f"{path}: `{plain}` belongs under [{home}], not [{section}]. Move it there."
        )
    start = f"{path}: [{section}] has no setting {ini.shown(plain)}."
    known = keys.get(section, ())
    if near := difflib.get_close_matches(plain, [*known, "exclude", "local_only"], 1, cutoff=0.75):
        under = "" if near[0] in known else " under [sources]"
        raise ConfigError(f"{start} Did you mean `{near[0]}`{under}?")
    if section != PATTERNS and "pass" not in key and _LIKE_PATTERN.search(value):
        raise ConfigError(f"{start} If it is a pattern to redact, put it under [{PATTERNS}].")
    if known:
        raise ConfigError(f"{start} Use one of: {', '.join(known)}.")
    if section not in (PATTERNS, ini.PROJECTS) and any(
        map(_ABOUT_PRIVACY.fullmatch, (section, key))
    ):
        raise ConfigError(
            f"{start} Keep projects private with `exclude` or `local_only` under [sources], and"
            f" list secrets under [{PATTERNS}]."
        )


def _check_value(path: Path, keys: _Keys, section: str, key: str, value: str) -> None:
    """Refuse a value that has swallowed an indented setting below it."""
    first, *further = value.split("\n")
    for line in further:
        header, setting = _HEADER.fullmatch(line), _NEXT_SETTING.match(line)
        name = setting[1].lower().replace("-", "_") if setting else ""
        if header and header[1].strip().lower() in SECTIONS:
            swallowed = f"[{header[1]}]"
        elif _section_of(name, keys) or (name and section in _KEYS):
            swallowed = ini.shown(name)
        else:
            continue
        raise ConfigError(
            f"{path}: the line {swallowed} is indented, so it is read as a part of the setting"
            f" above it under [{section}]. Remove the spaces at its start."
        )
    for line in (first, *further) if section in _KEYS or key in LOCAL_ONLY else ():
        for found in _WITHIN_LINE.finditer(re.split(r"(?:^|\s)[#;]", line)[0]):
            if _section_of(name := found[1].lower().replace("-", "_"), keys):
                raise ConfigError(f"{path}: `{name}` follows `{key}`. Give it a line of its own.")


def take_local_only(sections: Mapping[str, dict[str, str]]) -> list[tuple[str, str]]:
    """Remove `local_only` and its managed twin from every section, and return them."""
    return [
        (key.lower().replace("-", "_"), section.pop(key))
        for section in sections.values()
        for key in list(section)
        if key.lower().replace("-", "_") in LOCAL_ONLY
    ]


@dataclass(frozen=True)
class Settings:
    dirs: Dirs
    person: str = DEFAULT_PERSON
    # Folders to sweep besides the usual ones, by client.
    roots: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    # The entries of `exclude`, `local_only` and `unrelated`, and the patterns that they stand for.
    entries: tuple[Entry, ...] = ()
    exclude: tuple[str, ...] = ()
    local_only: tuple[str, ...] = ()
    # Projects that only look like an entry, and so are not held back.
    unrelated: tuple[str, ...] = ()
    # The projects that the team may read, and from when on.
    shared_entries: tuple[Entry, ...] = ()
    share_since: str = ""
    joins: Joins = field(default_factory=Joins)
    # On WSL, whether the Windows side's transcripts are read too.
    windows: bool = True
    # Whether an agent is told of its project at the start of a session, and after a compaction.
    brief: bool = True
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
    # None where neither the file nor the variable says.
    ephemeral: bool | None = None
    # Whether the login, and perhaps more, is from the variable.
    uses_variable: bool = False

    @cached_property
    def is_ephemeral(self) -> bool:
        """Whether this is a machine of a fleet that may be gone after any turn."""
        if self.ephemeral is not None or not self.database_section:
            return bool(self.ephemeral and self.database_section)
        if not is_container(self.dirs.environ) or has_sent_as_itself(self.dirs):
            return False
        from khipumaq.system import timer

        return not timer.is_scheduled(self.dirs)

    @cached_property
    def machine(self) -> Machine:
        login = ini.plain(self.database_section.get("user_name", ""))
        return (
            this_run(self.dirs, login) if login and self.is_ephemeral else this_machine(self.dirs)
        )

    def is_own_name(self, person: str) -> bool:
        """Whether a record with this name may be the person's: they may have had none then."""
        return person in (self.person, DEFAULT_PERSON)

    @property
    def login_source(self) -> Path:
        return VARIABLE if self.uses_variable else self.dirs.config_file

    @property
    def login_variable(self) -> str:
        return ini.unquoted(self.dirs.environ.get(LOGIN_VARIABLE, ""))

    @property
    def share(self) -> tuple[str, ...]:
        return _patterns(self.shared_entries, "share")

    def database(self) -> Database | None:
        """The fleet store's settings.

        They are checked only now, so a mistake in them stops no local work.
        """
        if not self.database_section:
            return None
        found = read_database(self.database_section, self.dirs, self.login_source)
        return replace(found, person=self.person, person_file=self.dirs.state / "person")

    @property
    def database_passwords(self) -> tuple[str, ...]:
        return read_passwords(self.database_section.get("user_password", ""))


def read_settings(
    environ: Mapping[str, str], clients: Sequence[str], may_be_new: bool = False
) -> Settings:
    """Read the settings file, if there is one. Raises ConfigError if it cannot be used."""
    dirs = Dirs(dict(environ))
    path = dirs.config_file
    text = ini.read_text(path)
    if text is None and dirs.variable("KHIPUMAQ_CONFIG") and not may_be_new:
        raise ConfigError(
            f"KHIPUMAQ_CONFIG names {path}, which does not exist. Create it or unset that."
        )
    sections = checked_sections(path, text or "", clients)
    if not (login := text_in_variable(environ)):
        return settings_of(dirs, sections, clients)
    given = checked_sections(VARIABLE, login, clients)
    if is_for_this_machine(given, sections, dirs):
        both = combined(path, sections, VARIABLE, given)
        return replace(settings_of(dirs, both, clients), uses_variable=True)
    settings = settings_of(dirs, sections, clients)
    text = f"{LOGIN_VARIABLE} is not used, since this machine has a timer or another login."
    return replace(settings, doubts=(*settings.doubts, Notice("settings", text)))


def checked_sections(path: Path, text: str, clients: Sequence[str]) -> ini.Sections:
    sections = ini.read_sections(path, text, SECTIONS)
    check_layout(path, sections, clients)
    return sections


def settings_of(dirs: Dirs, given: ini.Sections, clients: Sequence[str] = ()) -> Settings:
    path, sections = dirs.config_file, {name: dict(section) for name, section in given.items()}
    lists = take_local_only(sections)
    own, sources, redaction = (sections.get(n, {}) for n in ("khipumaq", "sources", "redaction"))
    lists += ((key, sources.get(key, "")) for key in OTHER_LISTS)
    joins = read_joins(path, sections.get(ini.PROJECTS, {}))
    entries = [joins.widened(e) for key, value in lists for e in read_entries(key, value, dirs)]
    patterns, doubts = read_patterns(path, sections.get(PATTERNS, {}))
    redact = ini.switch(path, "`enabled` under [redaction]", redaction.get("enabled", "yes"))
    if patterns and not redact:
        doubts.append(f"{path} has patterns, but redaction is off. Set `enabled = yes` for them.")
    backup = ini.plain(sections.get("backup", {}).get("folder", ""))
    return Settings(
        dirs=dirs,
        person=ini.plain(own.get("person", "")) or DEFAULT_PERSON,
        brief=ini.switch(path, "`brief` under [khipumaq]", own.get("brief", "yes")),
        hints=ini.switch(path, "`hints` under [khipumaq]", own.get("hints", "yes")),
        semantic=ini.switch(path, "`semantic` under [khipumaq]", own.get("semantic", "no")),
        semantic_model=ini.plain(own.get("semantic_model", "")),
        roots={
            client: tuple(path.parent / dirs.expand(root) for root in ini.listed(sources[key]))
            for client in clients
            if (key := client.replace("-", "_")) in sources
        },
        entries=tuple(entries),
        exclude=_patterns(entries, "exclude"),
        local_only=_patterns(entries, "local_only"),
        unrelated=_patterns(entries, "unrelated"),
        shared_entries=tuple(
            joins.widened(e)
            for key in _SHARE
            for e in read_entries(key, sources.get(key, ""), dirs)
        ),
        share_since=max(_start(path, key, ini.plain(sources.get(key, ""))) for key in _SINCE),
        joins=joins,
        windows=ini.switch(path, "`windows` under [sources]", sources.get("windows", "yes")),
        redact=redact,
        patterns=patterns,
        doubts=tuple(Notice("settings", doubt) for doubt in doubts),
        backup_folder=path.parent / dirs.expand(backup) if backup else None,
        database_section=sections.get("database", {}),
        ephemeral=_ephemeral(dirs, own.get("ephemeral", "")),
    )


def _ephemeral(dirs: Dirs, written: str) -> bool | None:
    if value := dirs.environ.get(EPHEMERAL_VARIABLE):
        return ini.switch(Path("The environment"), EPHEMERAL_VARIABLE, value)
    return (
        ini.switch(dirs.config_file, "`ephemeral` under [khipumaq]", written) if written else None
    )


def _start(path: Path, key: str, written: str) -> str:
    try:
        return written and times.stamp_local(datetime.fromisoformat(written))
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{path}: `{key}` must be a day or a time, such as 2026-03-01 or 2026-03-01T09:00Z."
        ) from None


def _patterns(entries: Sequence[Entry], setting: str) -> tuple[str, ...]:
    found = (pattern for entry in entries if entry.setting == setting for pattern in entry.patterns)
    return tuple(dict.fromkeys(found))
