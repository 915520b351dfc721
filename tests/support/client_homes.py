"""The homes that the real clients wrote: see tests/data/README.md."""

import json
import shutil
import tarfile
from pathlib import Path

CLAUDE = ("claude-1.0.92", "claude-2.0.60", "claude-2.1.358")
CODEX = ("codex-0.27.0", "codex-0.47.0", "codex-0.124.0", "codex-0.169.0", "codex-0.169.0-migrated")
OTHERS = ("gemini-0.72.0", "opencode-1.19.5")


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)


class ClientHomes:
    def __init__(self, folder):
        unpack(Path(__file__).parents[1] / "data/client-homes.tar.xz", folder)
        self.folder = folder
        self._sessions = json.loads((folder / "expected.json").read_bytes())["sessions"]

    def expected(self, name):
        return [session for session in self._sessions if session["home"] == name]

    def copy(self, name, home):
        shutil.copytree(self.folder / "homes" / name, home.path, dirs_exist_ok=True)

    def transcripts(self):
        """Claude Code's and Codex's non-empty ones: the path within its home, and the path here."""
        files = sorted({self.folder / s["file"] for s in self._sessions if s["home"] not in OTHERS})
        return [
            (Path(*file.relative_to(self.folder).parts[2:]), file)
            for file in files
            if file.stat().st_size
        ]
