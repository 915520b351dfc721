"""Whether this machine may be gone in a moment. A hook uses it, so it is light."""

import os
import time
from collections.abc import Iterable, Mapping

EPHEMERAL_VARIABLE = "KHIPUMAQ_EPHEMERAL"
LOGIN_VARIABLE = "KHIPUMAQ_LOGIN"

# Docker's and Podman's.
MARKS = ("/.dockerenv", "/run/.containerenv")
MOUNTS = "/proc/self/mountinfo"


def is_container(environ: Mapping[str, str]) -> bool:
    return "KUBERNETES_SERVICE_HOST" in environ or any(map(os.path.exists, MARKS))


def mounted_from_hosts_home(home: str) -> list[str]:
    """List the mounts in a container's home that have the same place in a folder of its host.

    A volume does not count, and neither does a folder that has another name outside.
    """
    if not (any(map(os.path.exists, MARKS)) and os.path.exists(MOUNTS)):
        return []
    with open(MOUNTS, errors="surrogateescape") as file:
        mounts = [[path.replace(r"\040", " ") for path in line.split(" ")[3:5]] for line in file]
    return [
        target
        for source, target in mounts
        if target.startswith(f"{home}/") and source.endswith(target.removeprefix(home))
    ]


def changed_at(files: Iterable[str | os.PathLike[str]]) -> float:
    """Return when the first of these that exists was last written or moved, or else now."""
    return next((os.stat(file).st_ctime for file in files if os.path.exists(file)), time.time())


def may_have_to_send(environ: Mapping[str, str]) -> bool:
    """Whether this may be an ephemeral machine of a fleet, judged without parsing the settings."""
    if environ.get(LOGIN_VARIABLE):
        return True
    try:
        with open(_config_file(environ), "rb") as file:
            text = file.read(2**18).replace(b"\0", b"").lower()
    except OSError:
        return False
    is_said = b"ephemeral" in text or bool(environ.get(EPHEMERAL_VARIABLE))
    return b"database" in text and (is_said or is_container(environ))


def _config_file(environ: Mapping[str, str]) -> str:
    """Return the same file as `Dirs.config_file`, which takes too long to import."""
    base = environ.get("XDG_CONFIG_HOME", "")
    usual = f"{base if os.path.isabs(base) else '~/.config'}/khipumaq/db-config.ini"
    return os.path.expanduser(environ.get("KHIPUMAQ_CONFIG") or usual)
