from __future__ import annotations

import hashlib
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: backup_host_info
short_description: Say what a host has of the backups, and whether it takes their schedules
description: [Changes nothing.]
author: khipumaq
options:
  folder: {description: Where the backups' secrets are., type: path, required: true}
  jobs: {description: Each timer's unit and schedule., type: list, elements: dict, required: true}
"""

EXAMPLES = """
- name: Look at the host
  backup_host_info:
    folder: /etc/khipumaq/backup
    jobs: [{unit: khipumaq-backup, schedule: daily}]
"""


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else ""


def is_on(module: AnsibleModule, timer: str) -> bool:
    questions = ("is-enabled", "is-active")
    return not any(module.run_command(["systemctl", each, timer])[0] for each in questions)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "folder": {"type": "path", "required": True},
            "jobs": {"type": "list", "elements": "dict", "required": True},
        },
        supports_check_mode=True,
    )
    folder, jobs = Path(module.params["folder"]), module.params["jobs"]
    schedules = [str(job["schedule"]) for job in jobs]
    status, _, errors = module.run_command(["systemd-analyze", "calendar", "--", *schedules])
    module.exit_json(
        changed=False,
        proved_digest=digest(folder / "password.proved"),
        key_digest=digest(folder / "ssh-key"),
        has_tools=all(map(module.get_bin_path, ("restic", "ssh"))),
        schedule_error=errors.strip() if status else "",
        stopped=[job["unit"] for job in jobs if not is_on(module, f"{job['unit']}.timer")],
    )


if __name__ == "__main__":
    main()
