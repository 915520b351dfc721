"""Prepares the controller's folder of secrets, and returns its `path`.

folder: where it is to be
former: where 0.2 kept it, if it is to be moved from there
files: the text of secrets that the inventory gives, by their names in the folder
logins: the logins whose passwords belong there
"""

from __future__ import annotations

import fcntl
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail

from ansible.plugins.action import ActionBase

OURS = re.compile(
    r"(admin|backup)-password|backup-ssh-key(\.pub)?|offsite-host-key\.pub"
    r"|(ca|server)\.(csr|key|pem)|logins(/[^/]+)?"
)


def holds_a_fleet(folder: Path) -> bool:
    """`secrets` is a common name, so the folder may be someone else's."""
    return (folder / "backup-password").exists() or any(folder.glob("logins/ansible-*"))


def move(former: Path, folder: Path) -> None:
    entries = [each for each in former.iterdir() if each.name != ".gitignore"]
    ours = [each for each in entries if OURS.fullmatch(each.name)]
    if ours == entries or former.is_symlink():
        former.rename(folder)
        return
    folder.mkdir(mode=0o700)
    for each in ours:
        each.rename(folder / each.name)


def write(path: Path, text: str) -> bool:
    if path.exists() and path.read_text().strip() == text.strip():
        return False
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(f"{text.strip()}\n")
    os.replace(draft.name, path)
    return True


def prepare(folder: Path, former: Path | None, files: dict[str, str], is_check: bool) -> bool:
    changed = False
    if former and holds_a_fleet(former):
        if os.path.lexists(folder):
            raise AnsibleActionFail(
                f"Both {former} and {folder} exist. Remove the one that is not this fleet's, or"
                f" move what {folder.name} lacks into it, and run the playbook again."
            )
        if is_check:
            return True
        move(former, folder)
        changed = True
    if not folder.exists() or folder.stat().st_mode & 0o077:
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
        changed = True
    ignored = folder / ".gitignore"
    lines = ignored.read_text().splitlines() if ignored.exists() else []
    files = files if "*" in lines else {**files, ignored.name: "\n".join([*lines, "*"])}
    written = [name for name, text in files.items() if write(folder / name, text)]
    return changed or bool(written)


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        given = self._task.args
        folder, former = Path(given["folder"]).expanduser().absolute(), given["former"]
        files = {name: str(text or "") for name, text in given["files"].items()}
        if wrong := [name for name in files if not (OURS.fullmatch(name) and files[name].strip())]:
            raise AnsibleActionFail(
                f"khipumaq_secret_files has an unknown or empty entry: {', '.join(wrong)}. Name"
                f" each as its file in {folder} is named, and give it that file's text."
            )
        # A leaver's password must not come back for a namesake.
        wanted = {f"logins/{login}" for login in given["logins"]}
        files = {name: text for name, text in files.items() if "/" not in name or name in wanted}
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            # Every host of a play does this at once.
            lock = os.open(folder.parent, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
                changed = prepare(folder, former and Path(former), files, self._task.check_mode)
            finally:
                os.close(lock)
        except OSError as error:
            raise AnsibleActionFail(
                f"The folder for secrets cannot be prepared: {error}. Repair that, or set"
                " khipumaq_secrets_dir."
            ) from None
        # Check mode moves nothing.
        return {"changed": changed, "path": os.path.realpath(folder if folder.exists() else former)}
