"""Asks git and reads its log. A repository's settings run nothing, and nothing is fetched."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError
from khipumaq.redaction import Redactor
from khipumaq.repo.checkout import Checkout
from khipumaq.text import printable_line

# For a question whose answer does not grow with the repository.
_QUICK_SECONDS = 10.0
_OPTIONS = (
    *("--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=false"),
    *("-c", "core.hooksPath=/dev/null", "-c", "core.quotePath=false"),
    *("-c", "log.showSignature=false", "-c", "log.showRoot=true", "-c", "log.follow=false"),
)
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_FLUSH": "0"}

_LOG = ("log", "--no-color", "--no-notes", "--no-mailmap", "--encoding=UTF-8")
# Each commit's record starts with NUL, and `_FIELD` comes between its fields.
MESSAGES = ("--format=%x00%H%x1f%ct%x1f%an%x1f%B",)
PATHS = ("--format=%x00%H%x1f", "--name-only", "--no-renames", "--no-ext-diff", "--no-relative")
_FIELD = "\x1f"
_BLOCK_BYTES = 2**17


class GitError(KhipumaqError):
    """Git is missing, or will not read the repository."""


class Output(NamedTuple):
    data: bytes
    # Else time ran out, and it ends anywhere.
    whole: bool


class Git:
    def __init__(self, checkout: Checkout) -> None:
        self._top, environ = checkout.top, checkout.settings.dirs.environ
        # A git hook's GIT_DIR, say, would lead to another repository.
        kept = {
            name: value
            for name, value in environ.items()
            if not name.startswith("GIT_") or name.startswith("GIT_CONFIG_")
        }
        self._environment = {"PATH": os.defpath, **kept, **_ENVIRONMENT}

    def until(self, deadline: float, *words: str, given: bytes = b"") -> Output:
        """Run git until the deadline.

        Exit code 1 means "none" for the commands that are used here.
        """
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
            raise GitError(
                f"git says “{said}”. Run `git status` there, and repair what it reports."
            )
        return Output(ended.stdout, whole=True)

    def ask(self, *words: str, given: bytes = b"") -> bytes:
        output = self.until(time.monotonic() + _QUICK_SECONDS, *words, given=given)
        if not output.whole:
            raise GitError(f"`git {words[0]}` did not answer. Check that `git status` does.")
        return output.data

    def commits(self, revisions: Sequence[str]) -> list[str]:
        return self.ask("rev-list", "--stdin", given=_lines(revisions)).decode().split()

    def log(
        self, deadline: float, form: Sequence[str], revisions: Sequence[str], most: int
    ) -> Output:
        """Return the log as `MESSAGES` or `PATHS`, the newest commit first."""
        words = (*_LOG, *form, f"--max-count={most}", "--stdin", "--")
        return self.until(deadline, *words, given=_lines(revisions))

    def ignored(self, paths: list[str]) -> set[str]:
        """Return the paths that git's ignore rules match, tracked ones too."""
        if not paths:
            return set()
        # Without the `./`, a leading colon would be git's own syntax.
        given = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
        listed = self.ask("check-ignore", "--no-index", "--stdin", "-z", given=given)
        return {path.removeprefix("./") for path in listed_paths(listed)}


def listed_paths(data: bytes) -> list[str]:
    return [os.fsdecode(path) for path in data.split(b"\0")[:-1]]


def redacted_records(log: Output, most_bytes: int, settings: Settings) -> Iterator[list[list[str]]]:
    """Yield the fields of the log's whole records, some hundreds of records at a time."""
    data, redactor = log.data, Redactor(settings)
    if not log.whole or len(data) > most_bytes:
        data = data[: max(0, data.rfind(b"\0", 0, most_bytes))]
    for block in _blocks(data):
        text = block.decode(errors="replace")
        records = [record.split(_FIELD, 3) for record in text.split("\0")[1:]]
        for fields in records if redactor.may_change(text) else ():
            # A person's own pattern must not take a hash or a time for a secret.
            fixed = len(fields) // 2
            if redactor.may_change(_FIELD.join(fields)):
                fields[fixed:] = map(redactor.text, fields[fixed:])
        yield records


def _lines(revisions: Sequence[str]) -> bytes:
    return "".join(f"{each}\n" for each in revisions).encode()


def _blocks(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = data.find(b"\0", start + _BLOCK_BYTES)
        end = len(data) if end < 0 else end
        yield data[start:end]
        start = end
