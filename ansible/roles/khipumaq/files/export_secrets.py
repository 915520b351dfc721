"""Prints a folder of secrets as the variable `khipumaq_secret_files`, for Ansible Vault.

Usage: export_secrets.py FOLDER | ansible-vault encrypt --output FILE
"""

import json
import sys
from pathlib import Path

PATTERNS = (
    "admin-password",
    "backup-password",
    "backup-ssh-key",
    "*.pub",
    "*.key",
    "*.pem",
    "logins/ansible-*",
)


def main(folder: Path) -> None:
    paths = sorted(path for pattern in PATTERNS for path in folder.glob(pattern))
    if not paths:
        sys.exit(f"{folder} holds no secrets. Name the .secrets folder beside the inventory.")
    print("khipumaq_secret_files:")
    for path in paths:
        name, text = str(path.relative_to(folder)), path.read_text()
        print(f"  {json.dumps(name)}: !unsafe {json.dumps(text, ensure_ascii=False)}")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
