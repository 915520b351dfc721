"""What hooks remember of a session from one call to the next, as empty files.

Each function is one step on the disk, so of several hooks that run at once only one succeeds.
"""

import os

from khipumaq.system.spool import state_folder


def folder() -> str:
    return os.path.join(state_folder(), "hinted")


def mark(session_id: str, subject: str) -> bool:
    """Set a mark. Returns False if the session has it already."""
    for path in (state_folder(), folder()):
        os.makedirs(path, 0o700, exist_ok=True)
    try:
        os.close(os.open(_file(session_id, subject), os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    return True


def unmark(session_id: str, subject: str) -> bool:
    """Remove a mark. Returns False if the session did not have it."""
    try:
        os.unlink(_file(session_id, subject))
    except FileNotFoundError:
        return False
    return True


def _file(session_id: str, subject: str) -> str:
    # Most hooks need no mark, and this takes a tenth of their time to import.
    import hashlib

    digest = hashlib.sha256(f"{session_id}\n{subject}".encode(errors="replace"))
    return os.path.join(folder(), digest.hexdigest()[:32])
