"""Settings that come from outside the file: a join file, or the variable that holds one."""

import base64
from collections.abc import Mapping
from pathlib import Path

from khipumaq.config import ini
from khipumaq.config.database import LOGIN_KEYS
from khipumaq.errors import ConfigError
from khipumaq.system.containers import LOGIN_VARIABLE
from khipumaq.system.paths import Dirs

# What messages call it.
VARIABLE = Path(f"${LOGIN_VARIABLE}")


def text_in_variable(environ: Mapping[str, str]) -> str:
    """Return the join file that the variable holds, as it is or in base64. "" if it is not set."""
    value = ini.unquoted(environ.get(LOGIN_VARIABLE, ""))
    if not value or "[" in value:
        return value
    try:
        return ini.decoded(VARIABLE, base64.b64decode("".join(value.split()), validate=True))
    except (ValueError, ConfigError):
        raise ConfigError(
            f"{LOGIN_VARIABLE} must hold the file that `khipumaq fleet add-user --output` wrote, as"
            " it is or in base64."
        ) from None


def is_for_this_machine(given: ini.Sections, own: ini.Sections, dirs: Dirs) -> bool:
    """Whether the variable counts. A laptop may have it only to pass it on to its containers."""
    from khipumaq.system import timer

    if mine := own.get("database"):
        theirs, names = given.get("database", {}), ("host", "database", "user_name")
        return all(ini.plain(mine.get(n, "")) == ini.plain(theirs.get(n, "")) for n in names)
    return not timer.is_scheduled(dirs)


def combined(path: Path, own: ini.Sections, source: Path, given: ini.Sections) -> ini.Sections:
    """Add the given settings to the file's own. Their login and person take the place of its own.

    Raises ConfigError for any other that both have, since to drop either could let something out.
    """
    if not given.get("database"):
        raise ConfigError(
            f"{source} has no login. Use a file that `khipumaq fleet add-user --output` wrote."
        )
    result = {name: dict(section) for name, section in own.items()}
    for name, section in given.items():
        kept = result.setdefault(name, {})
        for key in LOGIN_KEYS if name == "database" else ():
            kept.pop(key, None)
        for key, value in section.items():
            if (name, key) == ("khipumaq", "person"):
                kept[key] = value
            elif ini.plain(kept.setdefault(key, value)) != ini.plain(value):
                raise ConfigError(
                    f"{path} and {source} differ in {ini.shown(key)} under [{name}]. Take it out of"
                    " one of them."
                )
    return result
