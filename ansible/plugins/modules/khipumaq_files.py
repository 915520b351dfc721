from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.khipumaq_files import replace

DOCUMENTATION = """
module: khipumaq_files
short_description: Make several folders, text files and links in one call
description: [The builtin modules take two calls for each file that is in order.]
author: khipumaq
options:
  files:
    description:
      - Each has a path. One with a `link` is a link, one with `content` a file, and any other a
        folder. The last two need a `mode`, and may have an `owner` and a `group`.
      - With `force` false, whatever is at the path stays.
    type: list
    elements: dict
    required: true
"""

EXAMPLES = """
- name: Write a note
  khipumaq_files:
    files:
      - {path: /etc/notes, mode: "0755"}
      - {path: /etc/notes/first, content: Hello, mode: "0644"}
"""

RETURN = """
written: {description: The paths that were made or rewritten., type: list, returned: success}
"""


def held(path: Path, wanted: dict[str, Any]) -> str | None:
    """Return a link's target or a file's text, nothing for a folder, and None if it is missing."""
    if wanted["link"]:
        return os.readlink(path) if path.is_symlink() else None
    if wanted["content"] is None:
        return "" if path.is_dir() else None
    return path.read_bytes().decode(errors="replace") if path.is_file() else None


def make(path: Path, wanted: dict[str, Any]) -> None:
    if wanted["link"]:
        draft = path.with_name(f".{path.name}.new")
        draft.unlink(missing_ok=True)
        draft.symlink_to(wanted["link"])
        os.replace(draft, path)
    elif wanted["content"] is None:
        path.mkdir(mode=int(wanted["mode"], 8), parents=True)
    else:
        replace(path, wanted["content"].encode(), int(wanted["mode"], 8))


def main() -> None:
    texts = {name: {"type": "str"} for name in ("content", "link", "mode", "owner", "group")}
    entry = {
        "path": {"type": "str", "required": True},
        "force": {"type": "bool", "default": True},
        **texts,
    }
    module = AnsibleModule(
        argument_spec={
            "files": {"type": "list", "elements": "dict", "required": True, "options": entry}
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    written, diffs, changed = [], [], False
    for wanted in module.params["files"]:
        name, path = wanted["path"], Path(wanted["path"])
        if not wanted["force"] and os.path.lexists(path):
            continue
        try:
            before, after = held(path, wanted), wanted["link"] or wanted["content"] or ""
            if before != after:
                written.append(name)
                headers = {"before_header": name, "after_header": name}
                diffs.append({"before": before or "", "after": after, **headers})
                if module.check_mode:
                    continue
                make(path, wanted)
        except OSError as error:
            module.fail_json(
                f"{name} cannot be written: {error.strerror}. Repair that on the host."
            )
        if not wanted["link"]:
            real = os.path.realpath(path)
            changed = module.set_owner_if_different(real, wanted["owner"], changed, expand=False)
            changed = module.set_group_if_different(real, wanted["group"], changed, expand=False)
            changed = module.set_mode_if_different(real, wanted["mode"], changed, expand=False)
    shown = {"diff": diffs} if module._diff else {}
    module.exit_json(changed=changed or bool(written), written=written, **shown)


if __name__ == "__main__":
    main()
