"""The names that `[projects]` joins into one project."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from khipumaq.config import ini
from khipumaq.config.entries import Entry, folded, matches
from khipumaq.errors import ConfigError
from khipumaq.system.addresses import repository_of
from khipumaq.text import one_line, regex

_SHOWN = 60
_PATH = regex(r"[~/\\]|\.\.?[/\\]|[A-Za-z]:[/\\]|\$\{?HOME\b")


@dataclass(frozen=True)
class Joins:
    # For each name that is shown, the patterns of all the names that it stands for.
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def name_of(self, name: str, repository: str = "") -> str:
        """Return the name that a project is joined under, or "" if it is not joined."""
        names = {folded(each) for each in (name, repository, repository.partition("/")[2]) if each}
        found = [shown for shown, patterns in self.groups.items() if matches(names, patterns)]
        # A name that is written out goes before another line's `*`.
        return min(found, key=lambda s: names.isdisjoint(map(folded, self.groups[s])), default="")

    def widened(self, entry: Entry) -> Entry:
        """Let an entry that names a joined project cover every name of it."""
        named = (
            all_ for shown, all_ in self.groups.items() if matches([folded(shown)], entry.patterns)
        )
        patterns = (*entry.patterns, *(pattern for each in named for pattern in each))
        return entry._replace(patterns=tuple(dict.fromkeys(patterns)))


def read_joins(path: Path, section: Mapping[str, str]) -> Joins:
    groups: dict[str, tuple[str, ...]] = {}
    owners: dict[str, str] = {}
    for key, value in section.items():
        shown = ini.unquoted(key)
        if not (others := [_pattern(name) for item in ini.items(value) for name in _names(item)]):
            raise ConfigError(
                f"{path}: `{one_line(shown, _SHOWN)}` under [projects] joins nothing. List its"
                " other names, as in `git-sync = gitsync, git_sync`."
            )
        groups[shown] = (shown, *others)
        for name in groups[shown]:
            if _PATH.match(name):
                raise ConfigError(
                    f"{path}: `{one_line(name, _SHOWN)}` under [projects] is a folder. Give the"
                    " project's name, as `khipumaq describe` lists it."
                )
            if owners.setdefault(folded(name), shown) != shown:
                raise ConfigError(
                    f"{path}: `{one_line(name, _SHOWN)}` is in two lines under [projects]. Give all"
                    " the names of one project in one line."
                )
    return Joins(groups)


def _names(item: ini.Item) -> list[str]:
    """Read names with only spaces between them both as one name and as several."""
    return [item.text, *(() if item.is_quoted or item.is_set_apart else item.text.split())]


def _pattern(name: str) -> str:
    return repository_of(name) if ":" in name and repository_of(name) else name
