"""Asking git. A repository's own configuration gets to run nothing, and nothing is fetched."""

import os
import subprocess
import time
from typing import NamedTuple

from khipumaq.errors import KhipumaqError
from khipumaq.knowledge.asker import Checkout
from khipumaq.text import printable_line

# In a record of the log, these come between its fields and before its copy in folded letters.
FIELD, FOLDED = b"\x1f", b"\x1e"
# For a question whose answer does not grow with the repository.
_QUICK_SECONDS = 10.0
_OPTIONS = (
    *("--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=false"),
    *("-c", "core.hooksPath=/dev/null", "-c", "core.quotePath=false"),
    *("-c", "log.showSignature=false", "-c", "log.showRoot=true", "-c", "log.follow=false"),
)
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_FLUSH": "0"}


class GitError(KhipumaqError):
    """Git is missing, or will not read the repository."""


class Output(NamedTuple):
    data: bytes
    # Else time ran out, and it ends anywhere.
    whole: bool


class Git:
    def __init__(self, place: Checkout) -> None:
        self._top, environ = place.top, place.settings.places.environ
        # A git hook's GIT_DIR, say, would lead to another repository.
        kept = {
            name: value
            for name, value in environ.items()
            if not name.startswith("GIT_") or name.startswith("GIT_CONFIG_")
        }
        self._environment = {"PATH": os.defpath, **kept, **_ENVIRONMENT}

    def until(self, deadline: float, *words: str, given: bytes = b"") -> Output:
        """Exit code 1 means "none" to the commands that are used here."""
        try:
            ended = subprocess.run(
                ["git", *_OPTIONS, *words],
                cwd=self._top,
                env=self._environment,
                input=given,
                capture_output=True,
                timeout=max(0.0, deadline - time.monotonic()),
            )
        except subprocess.TimeoutExpired as late:
            return Output(late.stdout or b"", whole=False)
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}. Install it.") from None
        if ended.returncode not in (0, 1):
            said = printable_line(ended.stderr.decode(errors="replace"), 200)
            raise GitError(f"git says “{said}”. Run `git status` there, and mend what it reports.")
        return Output(ended.stdout, whole=True)

    def ask(self, *words: str, given: bytes = b"") -> bytes:
        output = self.until(time.monotonic() + _QUICK_SECONDS, *words, given=given)
        if not output.whole:
            raise GitError(f"`git {words[0]}` did not answer. Check that `git status` does.")
        return output.data

    def ignored(self, paths: list[str]) -> set[str]:
        """Also those that are tracked in spite of it."""
        if not paths:
            return set()
        # Without the `./`, a leading colon would be git's own syntax.
        given = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
        listed = self.ask("check-ignore", "--no-index", "--stdin", "-z", given=given)
        return {path.removeprefix("./") for path in listed_paths(listed)}


def listed_paths(data: bytes) -> list[str]:
    return [os.fsdecode(path) for path in data.split(b"\0")[:-1]]
