"""The Windows side of WSL: where its folders are, and which machine it is.

Windows is asked once and its answer is kept, because a service cannot count on starting Windows
programs, and each costs far more than a sweep that finds nothing new.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from msgspec import Struct

from khipumaq.errors import KhipumaqError
from khipumaq.system import files
from khipumaq.system.paths import Dirs
from khipumaq.text import regex

_SECONDS = 30
_ON_A_DRIVE = regex(r"(?:\\\\\?\\)?([A-Za-z]):[\\/](.*)", re.DOTALL)
_IN_WSL = regex(r"\\\\wsl(?:\$|\.localhost)\\([^\\]+)(.*)", re.IGNORECASE | re.DOTALL)
_GUID = regex(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class WindowsError(KhipumaqError):
    """This is WSL, but its Windows side is out of reach."""


class Windows(Struct, frozen=True):
    """The Windows side of WSL, with its paths as Linux sees them."""

    host: str
    machine_id: str
    distribution: str
    # Where the drives are mounted, usually /mnt.
    drives: Path
    profile: Path
    roaming: Path
    local: Path
    claude_config_dir: Path | None = None
    codex_home: Path | None = None

    def desktop_folders(self) -> list[Path]:
        """Return where Claude Desktop may keep its data: each MSIX package's folder, then the
        classic.
        """
        packages: list[str] = []
        with suppress(OSError):
            packages = sorted(os.listdir(self.local / "Packages"))
        return [
            *(
                self.local / "Packages" / name / "LocalCache/Roaming/Claude"
                for name in packages
                if name.startswith("Claude_")
            ),
            self.roaming / "Claude",
        ]

    def reach(self, path: str) -> str:
        """Return a path that a Windows program wrote, as Linux sees it."""
        if found := _ON_A_DRIVE.fullmatch(path):
            return f"{self.drives / found[1].lower()}/{found[2]}".replace("\\", "/")
        if (found := _IN_WSL.fullmatch(path)) and found[1].lower() == self.distribution.lower():
            return found[2].replace("\\", "/")
        return path


def file(dirs: Dirs) -> Path:
    return dirs.state / "windows.json"


def windows_side(
    dirs: Dirs, is_wanted: bool, ask_again: bool = False, keep: bool = True
) -> Windows | None:
    """Find the Windows side. None if there is none or it is not wanted. Raises WindowsError."""
    if not is_wanted:
        return None
    known = files.read_record(file(dirs), Windows)
    if known and not os.path.isdir(known.profile):
        known = None
    # Only WSL has this program. The kernel's name would also match Docker Desktop's containers.
    if (known and not ask_again) or not _which("wslpath", dirs.environ):
        return known
    # With none of these it is a home made for a trial, and the real profile is not its own.
    if not (ask_again or file(dirs).exists() or "WSL_DISTRO_NAME" in dirs.environ):
        return None
    try:
        windows = _ask(dirs.environ, known)
    except WindowsError as error:
        if known:
            return known
        raise WindowsError(
            f"The Windows side cannot be read: {error}. Run `khipumaq install` in a WSL terminal"
            " that can start Windows programs, or set `windows = no` under [sources] in"
            f" {dirs.config_file}."
        ) from None
    if keep:
        files.write_record(file(dirs), windows)
    return windows


def _ask(environ: Mapping[str, str], known: Windows | None) -> Windows:
    # With /u the answer is Unicode, whatever the console's code page.
    listed = _run(environ, _system_program("cmd.exe", environ), "/d", "/u", "/c", "set")
    pairs = (line.partition("=") for line in listed.split("\n"))
    variables = {name.upper(): value.rstrip("\r") for name, _, value in pairs}

    def folder(name: str) -> Path | None:
        return _linux_path(variables[name], environ) if variables.get(name) else None

    profile, host = folder("USERPROFILE"), variables.get("COMPUTERNAME")
    if not profile or not host:
        raise WindowsError("cmd.exe did not name the user's profile and the computer")
    if not os.path.isdir(profile):
        raise WindowsError(f"the profile {profile} is not mounted")
    return Windows(
        host=host,
        machine_id=_machine_guid(environ) or _steady_id(host, known),
        distribution=environ.get("WSL_DISTRO_NAME") or _distribution(environ),
        drives=_linux_path("C:\\", environ).parent,
        profile=profile,
        roaming=folder("APPDATA") or profile / "AppData/Roaming",
        local=folder("LOCALAPPDATA") or profile / "AppData/Local",
        claude_config_dir=folder("CLAUDE_CONFIG_DIR"),
        codex_home=folder("CODEX_HOME"),
    )


def _machine_guid(environ: Mapping[str, str]) -> str:
    key = r"HKLM\SOFTWARE\Microsoft\Cryptography"
    with suppress(WindowsError):
        said = _run(environ, _system_program("reg.exe", environ), "query", key, "/v", "MachineGuid")
        if found := _GUID.search(said.lower()):
            return found[0].replace("-", "")
    return ""


def _steady_id(host: str, known: Windows | None) -> str:
    """Return the machine's id, or the remembered one: a company's policy may forbid reg.exe at any
    time.
    """
    if known and known.host == host:
        return known.machine_id
    return hashlib.sha256(f"windows:{host}".encode()).hexdigest()[:32]


def _distribution(environ: Mapping[str, str]) -> str:
    # A login over SSH, and a service, lack the variable.
    if found := _IN_WSL.match(_run(environ, "wslpath", "-w", "/")):
        return found[1]
    raise WindowsError("WSL_DISTRO_NAME is not set, and wslpath did not name this distribution")


def _system_program(name: str, environ: Mapping[str, str]) -> str:
    usual = PureWindowsPath(r"C:\Windows\System32", name)
    return _which(name, environ) or str(_linux_path(str(usual), environ))


def _linux_path(path: str, environ: Mapping[str, str]) -> Path:
    return Path(_run(environ, "wslpath", "-u", path).removesuffix("\n"))


def _which(name: str, environ: Mapping[str, str]) -> str | None:
    return shutil.which(name, path=environ.get("PATH", os.defpath))


def _run(environ: Mapping[str, str], *command: str) -> str:
    # Every sweep loads this module, and hardly any starts a program.
    import subprocess

    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except OSError as error:
        raise WindowsError(f"{name} did not start ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise WindowsError(f"{name} did not answer in {_SECONDS} s") from None
    if done.returncode:
        raise WindowsError(f"{name} ended with code {done.returncode}")
    return done.stdout.decode(json.detect_encoding(done.stdout), "replace")
