"""Packs what a host without internet needs to install khipumaq, and returns its `archive`.

source: a checkout of khipumaq
cache: where the controller keeps what it has built
target: the host's system, processor and Python
edition: plain or semantic

The wheel is built once for all hosts, and nothing is fetched for a source that was bundled before.
"""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from ansible.errors import AnsibleActionFail
from packaging.markers import Marker

from ansible.plugins.action import ActionBase

UV = "uv==0.13.15"
# Where the role unpacks a bundle.
BUNDLES = "/opt/khipumaq/bundles"
# An account that has not installed khipumaq would be given 0.1, from PyPI.
UVX = """\
#!/bin/sh
if [ "$1" = khipumaq ] && [ ! -x "$HOME/.local/bin/khipumaq" ]; then
    set -- --offline --no-config --no-index --find-links={folder}/wheels \\
        --python=/opt/khipumaq/python "$@"
fi
exec {folder}/bin/plain-uvx "$@"
"""


class Target(NamedTuple):
    """A kind of host, in the words of its Python's `platform`."""

    system: str
    machine: str
    python: str

    def wheel_platforms(self) -> list[str]:
        if self.system == "Darwin":
            # google-re2 has no wheel for an earlier macOS. pip adds the earlier tags by itself.
            return [f"macosx_15_0_{self.machine}"]
        glibcs = [f"manylinux_2_{minor}" for minor in range(28, 16, -1)] + ["manylinux2014"]
        return [f"{glibc}_{self.machine}" for glibc in glibcs]


def run(module: str, *arguments: object) -> None:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    ended = subprocess.run(command, input="", capture_output=True, text=True)
    if ended.returncode:
        raise AnsibleActionFail(
            f"`{module} {arguments[0]}` failed on the controller, which needs the packages of"
            f" ansible/requirements.txt and a package index:\n{ended.stderr.strip()}"
        )


def digest(source: Path) -> str:
    package = (path for path in (source / "khipumaq").rglob("*") if path.suffix != ".pyc")
    found = hashlib.sha256(Path(__file__).read_bytes())
    for path in (source / "pyproject.toml", source / "uv.lock", *sorted(package)):
        if path.is_file():
            found.update(f"\0{path.relative_to(source)}\0".encode() + path.read_bytes())
    return found.hexdigest()[:12]


def build(source: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "build")
        run("uv", "build", "--wheel", "--out-dir", draft, source)
        options = ("--frozen", "--no-dev", "--no-emit-project", "--project", source)
        run("uv", "export", *options, "--output-file", draft / "plain.txt")
        run("uv", "export", *options, "--extra=semantic", "--output-file", draft / "semantic.txt")
        draft.rename(folder)


def download(folder: Path, target: Target, *wanted: object) -> None:
    platforms = [f"--platform={each}" for each in target.wheel_platforms()]
    options = ("--no-deps", "--only-binary=:all:", f"--python-version={target.python}", *platforms)
    run("pip", "download", *options, "--dest", folder, *wanted)


def for_host(locked: Path, target: Target) -> str:
    """The lock's lines that apply to the host. pip would judge their markers by the controller."""
    host = {
        "os_name": "posix",
        "sys_platform": target.system.lower(),
        "platform_system": target.system,
        "platform_machine": target.machine,
        "python_version": target.python,
        "python_full_version": f"{target.python}.0",
    }
    lines = []
    for line in locked.read_text().replace("\\\n", " ").splitlines():
        wanted, option, hashes = line.partition("--hash=")
        pin, _, marker = wanted.partition(";")
        if hashes and (not marker or Marker(marker.strip()).evaluate(host)):
            lines.append(f"{pin.strip()} {option}{hashes}\n")
    return "".join(lines)


def pack(wheel: Path, archive: Path, name: str, target: Target, edition: str) -> None:
    with tempfile.TemporaryDirectory(dir=wheel.parent) as scratch:
        root = Path(scratch)
        wheels, programs = root / "wheels", root / "bin"
        pinned = root / "pinned.txt"
        pinned.write_text(for_host(wheel.with_name(f"{edition}.txt"), target))
        download(wheels, target, "--require-hashes", "--requirement", pinned)
        listed = (f"{BUNDLES}/{name}/wheels/{path.name}\n" for path in sorted(wheels.iterdir()))
        (root / "requirements.txt").write_text("".join(listed))
        shutil.copy(wheel, wheels)

        download(root, target, UV)
        programs.mkdir()
        with zipfile.ZipFile(next(root.glob("uv-*.whl"))) as uv:
            for member in uv.namelist():
                if member.endswith(("/scripts/uv", "/scripts/uvx")):
                    (programs / Path(member).name).write_bytes(uv.read(member))
        (programs / "uvx").rename(programs / "plain-uvx")
        (programs / "uvx").write_text(UVX.format(folder=f"{BUNDLES}/{name}"))

        with tarfile.open(root / "draft", "w:gz", compresslevel=1) as tar:
            for member in ("bin", "wheels", "requirements.txt"):
                tar.add(root / member, member, filter=owned_by_root)
        (root / "draft").rename(archive)


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
    member.mode = 0o755 if member.isdir() or member.name.startswith("bin/") else 0o644
    return member


def bundle(source: Path, cache: Path, target: Target, edition: str) -> dict[str, Any]:
    if not ((source / "uv.lock").is_file() and (source / "khipumaq").is_dir()):
        raise AnsibleActionFail(
            f"{source} is no checkout of khipumaq. Set khipumaq_source_dir to one."
        )
    folder = cache / digest(source)
    name = "-".join([folder.name, *target, edition])
    archive = folder / f"{name}.tar.gz"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            build(source, folder)
        (wheel,) = folder.glob("*.whl")
        if built := not archive.exists():
            pack(wheel, archive, name, target, edition)
    return {"name": name, "archive": str(archive), "wheel": wheel.name, "changed": built}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        given = self._task.args
        source, cache = (Path(given[name]).expanduser().absolute() for name in ("source", "cache"))
        try:
            return bundle(source, cache, Target(*given["target"]), given["edition"])
        except OSError as error:
            raise AnsibleActionFail(
                f"The bundle cannot be made: {error}. Repair that, or set khipumaq_cache_dir."
            ) from None
