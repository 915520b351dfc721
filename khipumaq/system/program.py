"""The command that hooks, servers and the timer run: this very installation, by its full path."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import khipumaq
from khipumaq.errors import KhipumaqError
from khipumaq.system.paths import Dirs
from khipumaq.system.spool import PYTHON_FLAGS
from khipumaq.text import printable

# Those that move our own files. A client may pass on none of them.
OUR_VARIABLES = (
    "KHIPUMAQ_CONFIG",
    "LLM_MEMORY_EVENT_LOG",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
)
ZONE = "TZ"
_XDG_DEFAULTS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
_PACKAGE = Path(khipumaq.__file__).parent
_FINGERPRINT = "fingerprint"
# install.py leaves this in each environment that it builds.
_BUILT = "built-from"


@dataclass(frozen=True)
class Program:
    python: str
    variables: Mapping[str, str]
    coordinate: bool = False

    @property
    def server(self) -> list[str]:
        return self.words("serve", "--text", *["--coordinate"] * self.coordinate)

    @property
    def environment(self) -> dict[str, str]:
        """What a hook or a server needs; only a sweep needs the clients' variables too.

        One that was unset is given as empty. An editor or direnv may set it for the client, and
        its sessions would then go to another store, under other settings.
        """
        return {name: self.variables.get(name, "") for name in OUR_VARIABLES}

    def words(self, *arguments: str) -> list[str]:
        return [self.python, *PYTHON_FLAGS, "-m", "khipumaq", *arguments]

    def shell_line(self, environment: Mapping[str, str], *arguments: str) -> str:
        settings = [f"{name}={value and shlex.quote(value)}" for name, value in environment.items()]
        return " ".join([*settings, shlex.join(self.words(*arguments))])

    def version(self, home: Path) -> str | None:
        """Return what it says when started with as little as a client may give it."""
        environment = {"HOME": str(home), "PATH": os.defpath, **self.variables}
        with suppress(OSError, subprocess.SubprocessError, IndexError):
            said = subprocess.run(
                self.words("--version"),
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=60,
            )
            return said.stdout.decode(errors="replace").split()[-1]
        return None


def this_program(dirs: Dirs, client_variables: Sequence[str], coordinate: bool = False) -> Program:
    """Describe this installation. `client_variables` are those that move the clients' folders."""
    python = str(copy_folder(dirs) / "bin/python") if is_fleeting(dirs) else _python()
    program = Program(python, _variables(dirs, client_variables), coordinate)
    for path in (python, str(dirs.home), *program.variables.values()):
        if printable(path) != path or "\n" in path:
            raise KhipumaqError(
                f"{path!r} has a character that a client's settings cannot hold. Rename it."
            )
    return program


def _python() -> str:
    # One spelling, whether this run began as python, python3 or ../bin/khipumaq.
    usual = os.path.join(os.path.abspath(sys.prefix), "bin/python")
    in_venv = sys.prefix != sys.base_prefix
    return usual if in_venv and os.path.exists(usual) else os.path.abspath(sys.executable)


def command_name(dirs: Dirs) -> str:
    """Return how the person can run this khipumaq, which may not be on the PATH."""
    found = shutil.which("khipumaq", path=dirs.environ.get("PATH", os.defpath))
    if is_fleeting(dirs) or _is_the_copy(dirs):
        copy, command = copy_folder(dirs) / "bin/python", launcher(dirs)
        with suppress(OSError):
            if os.fsencode(shlex.quote(str(copy))) in command.read_bytes():
                return "khipumaq" if found and command.samefile(found) else _typed(command, dirs)
        if copy.exists():
            return f"{_typed(copy, dirs)} -m khipumaq"
    own = Path(sys.prefix, "bin/khipumaq")
    return "khipumaq" if found or not own.exists() else _typed(own, dirs)


def _typed(path: Path, dirs: Dirs) -> str:
    if path.is_relative_to(dirs.home):
        return f"~/{shlex.quote(str(path.relative_to(dirs.home)))}"
    return shlex.quote(str(path))


def launcher(dirs: Dirs) -> Path:
    return dirs.home / ".local/bin/khipumaq"


def needs_launcher(dirs: Dirs) -> bool:
    """Whether the wiring runs the copy, and no other tool looks after the command.

    After `uvx`, a command of ours would be in the way of `uv tool install`.
    """
    return (is_fleeting(dirs) or _is_the_copy(dirs)) and not _runs_from_cache()


def _variables(dirs: Dirs, client_variables: Sequence[str]) -> dict[str, str]:
    found = {}
    for name in (*OUR_VARIABLES, *client_variables):
        value = dirs.variable(name)
        if name in _XDG_DEFAULTS:
            # So that it makes no difference whether a shell spells out the default.
            is_default = value == dirs.home / _XDG_DEFAULTS[name]
            value = None if is_default or not os.path.isabs(dirs.environ.get(name, "")) else value
        if value:
            found[name] = str(value)
    if zone := dirs.environ.get(ZONE):
        found[ZONE] = zone
    return found


def is_fleeting(dirs: Dirs) -> bool:
    """Whether this environment may be deleted without a thought for khipumaq.

    So may a cache, a clone with an environment in it, and the plug-in. An editable install is
    meant to run the clone's code.
    """
    prefix = Path(sys.prefix)
    is_in_clone = (prefix.parent / "khipumaq/__main__.py").exists() and _PACKAGE.is_relative_to(
        prefix
    )
    return not _is_the_copy(dirs) and (
        _runs_from_cache() or is_in_clone or (prefix / _BUILT).exists()
    )


def _is_the_copy(dirs: Dirs) -> bool:
    return Path(sys.prefix).resolve() == copy_folder(dirs).resolve()


def _runs_from_cache() -> bool:
    """Whether khipumaq runs from the cache of `uvx` or `pipx run`.

    uv tags every environment too, so only folders above count.
    """
    above = Path(sys.prefix).resolve().parents
    return any(os.path.exists(folder / "CACHEDIR.TAG") for folder in above)


def copy_folder(dirs: Dirs) -> Path:
    # Not in the store's folder, which people copy to another machine, or delete to start afresh.
    return dirs.data_home / "khipumaq-program"


def copy_is_current(dirs: Dirs) -> bool:
    folder = copy_folder(dirs)
    with suppress(OSError):
        is_same = (folder / _FINGERPRINT).read_text() == _fingerprint()
        return is_same and (folder / "bin/python").exists()
    return False


def make_copy(dirs: Dirs) -> None:
    """Make an environment of our own with the same packages. It needs neither uv nor an index."""
    folder = copy_folder(dirs)
    new, old = folder.with_suffix(".new"), folder.with_suffix(".old")
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    venv.create(new, clear=True, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(new)})
    for source in reversed(_package_folders()):
        # That file would point back into the cache.
        ignore = shutil.ignore_patterns("_uv_ephemeral_overlay.pth")
        shutil.copytree(source, packages, ignore=ignore, dirs_exist_ok=True)
    (new / _FINGERPRINT).write_text(_fingerprint())
    shutil.rmtree(old, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def _package_folders() -> list[Path]:
    # `uvx --with` lays one environment over another.
    return [Path(entry) for entry in sys.path if entry.endswith("site-packages")]


def _fingerprint() -> str:
    """Return a digest of this build. Two commits of one version differ too."""
    names = sorted(path.name for top in _package_folders() for path in top.glob("*.dist-info"))
    digest = hashlib.sha256(f"{sys.base_prefix} {sys.version} {names}".encode())
    for path in sorted(_PACKAGE.rglob("*")):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.hexdigest()
