from __future__ import annotations

import os
import platform
import pwd
import re
import subprocess
from contextlib import suppress
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: khipumaq_host_info
short_description: Say which bundle a host needs, which it has, and which accounts
description: [Changes nothing. It runs on Linux and on macOS.]
author: khipumaq
options:
  python: {description: The Python for khipumaq. Empty is the usual one., type: str, default: ""}
  users: {description: The accounts to look for., type: list, elements: str, default: []}
"""

EXAMPLES = """
- name: Look at the host
  khipumaq_host_info:
    users: [ada]
"""

RETURN = """
problem: {description: Why khipumaq cannot run here. Empty if it can., type: str, returned: always}
python: {description: The Python's path., type: str, returned: with no problem}
target: {description: The system and processor and Python., type: list, returned: with no problem}
bundle: {description: The name of the bundle in use., type: str, returned: with no problem}
accounts: {description: The uid and home and must_linger of each., type: dict, returned: always}
"""

# Apple's /usr/bin/python3 is 3.9, or only offers to install that. These are Homebrew's on Apple
# Silicon, and Homebrew's on Intel or python.org's.
MAC_PYTHONS = ["/opt/homebrew/bin/python3", "/usr/local/bin/python3"]
# The Python is asked for the processor too, since under Rosetta it has another than the Mac.
QUESTION = "import platform as p; print(p.machine(), '.'.join(p.python_version_tuple()[:2]))"
# The kernel of macOS 15.
OLDEST_DARWIN = 24


class UnfitError(Exception):
    pass


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def ask(python: str) -> list[str]:
    """Return its processor and version, or nothing if it does not run."""

    def become_its_owner() -> None:
        # Homebrew's files belong to a user, who must not get to run code as root.
        owner = os.stat(python)
        if owner.st_uid != os.geteuid() == 0:
            os.setgroups([])
            os.setgid(owner.st_gid)
            os.setuid(owner.st_uid)

    with suppress(OSError, subprocess.SubprocessError):
        command = [python, "-I", "-c", QUESTION]
        said = subprocess.check_output(command, cwd="/", text=True, preexec_fn=become_its_owner)
        return said.split()
    return []


def find_python(given: str, is_mac: bool) -> tuple[str, str, str]:
    """Return the path, processor and version of a Python that will do."""
    found = []
    for python in [given] if given else MAC_PYTHONS if is_mac else ["/usr/bin/python3"]:
        machine, version = (ask(python) or ["", "missing"])[:2]
        if numbers(version) >= [3, 11]:
            return python, machine, version
        found.append(f"{python} is {version}")
    raise UnfitError(
        f"khipumaq needs Python 3.11 or later, and {' and '.join(found)}. Install a newer one where"
        " every user can read it, for example with `sudo uv python install --install-dir"
        " /opt/python 3.12`, and set khipumaq_python to its path for this host."
    )


def current(python: str) -> str:
    """Return the name of the bundle that is unpacked and linked for that Python, if one is."""
    with suppress(OSError):
        needed = ("/opt/khipumaq/current/requirements.txt", "/usr/local/bin/uvx")
        if os.readlink("/opt/khipumaq/python") == python and all(map(os.path.lexists, needed)):
            return os.path.basename(os.readlink("/opt/khipumaq/current"))
    return ""


def look(given: str) -> dict[str, Any]:
    system = platform.system()
    python, machine, version = find_python(given, system == "Darwin")
    if system == "Darwin":
        base, release = "Darwin", platform.release()
        is_fit = numbers(release) >= [OLDEST_DARWIN]
    else:
        base, release = platform.libc_ver()
        is_fit = base == "glibc" and numbers(release) >= [2, 28]
    if not is_fit or machine not in ("x86_64", "aarch64", "arm64"):
        raise UnfitError(
            "khipumaq's dependencies come built for x86-64 and arm64, on Linux with glibc 2.28 or"
            f" later and on macOS 15 (Darwin {OLDEST_DARWIN}) or later. This host is {machine} with"
            f" {f'{base} {release}'.strip() or 'no glibc'}. Install khipumaq here by hand."
        )
    return {"python": python, "target": [system, machine, version], "bundle": current(python)}


def accounts(names: list[str]) -> dict[str, dict[str, Any]]:
    """Each is asked for by name, since a directory's accounts are in no list, nor are a Mac's."""
    found, has_systemd = {}, os.path.isdir("/run/systemd/system")
    for name in names:
        with suppress(KeyError):
            entry = pwd.getpwnam(name)
            signs = (f"/var/lib/systemd/linger/{name}", f"/run/user/{entry.pw_uid}/systemd/private")
            must_linger = has_systemd and not all(map(os.path.exists, signs))
            found[name] = {"uid": entry.pw_uid, "home": entry.pw_dir, "must_linger": must_linger}
    return found


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "python": {"type": "str", "default": ""},
            "users": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    try:
        found = {"problem": "", **look(module.params["python"])}
    except UnfitError as error:
        found = {"problem": str(error)}
    module.exit_json(changed=False, accounts=accounts(module.params["users"]), **found)


if __name__ == "__main__":
    main()
