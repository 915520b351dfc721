"""Builds the bundle for Claude Desktop, and prints its path.

    python3 plugin/build_bundle.py [FOLDER]

It holds khipumaq and the versions of its libraries. Claude Desktop fetches those, and a Python.
"""

import json
import sys
import tomllib
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
ENTRY_POINT = "plugin/start.py"
_FILES = ("pyproject.toml", "uv.lock", "README.md", "LICENSE", "install.py", ENTRY_POINT)


def build(folder: Path) -> Path:
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]
    arguments = ["run", "--quiet", "--frozen", "--directory", "${__dirname}", ENTRY_POINT]
    manifest = {
        "manifest_version": "0.4",
        "name": project["name"],
        "version": project["version"],
        "description": project["description"],
        "author": {"name": project["name"]},
        "license": project["license"],
        "server": {
            "type": "uv",
            "entry_point": ENTRY_POINT,
            "mcp_config": {"command": "uv", "args": arguments},
        },
        "tools_generated": True,
        "compatibility": {
            "platforms": ["darwin", "linux"],
            "runtimes": {"python": project["requires-python"]},
        },
    }
    package = (path for path in (SOURCE / "khipumaq").rglob("*") if path.is_file())
    files = [*(SOURCE / name for name in _FILES), *(p for p in package if p.suffix != ".pyc")]
    folder.mkdir(parents=True, exist_ok=True)
    bundle = folder / f"khipumaq-{project['version']}.mcpb"
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(files):
            archive.write(path, path.relative_to(SOURCE))
        entry = zipfile.ZipInfo("manifest.json")
        entry.external_attr = 0o100644 << 16
        archive.writestr(entry, json.dumps(manifest, indent=2) + "\n")
    return bundle


if __name__ == "__main__":
    if sys.argv[2:] or "".join(sys.argv[1:]).startswith("-"):
        sys.exit(__doc__.strip())
    print(build(Path(sys.argv[1]) if sys.argv[1:] else SOURCE / "dist"))
