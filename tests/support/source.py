"""A copy of the repository to install from, and a stand-in for pip, which would need a network.

`.ci/installs` does the same with the real pip.
"""

import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PARTS = ("khipumaq", "plugin", "bin", ".claude-plugin")
_FILES = ("install.py", "pyproject.toml", "uv.lock", "README.md", "LICENSE")
# It copies the package, and lends it the libraries of the tests' own environment.
_PIP = """\
import pathlib, shutil, sys, time, urllib.parse

here = pathlib.Path(__file__).parent
while (here / "slow").exists():
    time.sleep(0.1)
if (here / "offline").exists():
    sys.exit("ERROR: No matching distribution found for click")
with open(here / "asked", "a") as asked:
    print(sys.argv[-1].split()[0], file=asked)
python = pathlib.Path(sys.argv[sys.argv.index("--python") + 1])
(packages,) = python.parents[1].glob("lib/*/site-packages")
source = urllib.parse.unquote(sys.argv[-1].partition(" @ file://")[2])
shutil.copytree(f"{{source}}/khipumaq", packages / "khipumaq")
(packages / "libraries.pth").write_text({libraries!r})
"""


def copy_source(folder):
    for name in _PARTS:
        shutil.copytree(ROOT / name, folder / name)
    for name in _FILES:
        shutil.copy(ROOT / name, folder)
    return folder


class Pip:
    """Gives a workstation a `python3` whose pip is the stand-in, and what shell scripts need."""

    def __init__(self, home):
        self._folder = home.system / "python/pip"
        self._folder.mkdir(parents=True)
        (self._folder / "__init__.py").write_text('__version__ = "24.0"')
        script = _PIP.format(libraries=sysconfig.get_path("purelib"))
        (self._folder / "__main__.py").write_text(script)
        home.variables["PYTHONPATH"] = str(self._folder.parent)
        home.script("python3", f'exec {shlex.quote(sys.executable)} "$@"')
        for program in ("sh", "bash", "grep"):
            (home.bin / program).symlink_to(shutil.which(program, path="/usr/bin:/bin"))
        # While these files exist, it waits or fails.
        self.slow, self.offline = self._folder / "slow", self._folder / "offline"

    def asked(self):
        """What it has installed."""
        file = self._folder / "asked"
        return file.read_text().split() if file.exists() else []
