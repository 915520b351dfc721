"""Asks git and reads its log. A repository's settings run nothing, and nothing is fetched.

The log stays one run of bytes, since taking 100,000 commits apart would cost more than git does.
Each record is NUL, the commit's hash, FIELD and the rest; the newest comes first.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError
from khipumaq.redaction import Redactor
from khipumaq.repo.checkout import Checkout
from khipumaq.store.terms import fold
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

_LOG = ("log", "--no-color", "--no-notes", "--no-mailmap", "--encoding=UTF-8")
_MESSAGES = "--format=%x00%H%x1f%ct%x1f%an%x1f%B"
_PATHS = ("--format=%x00%H%x1f", "--name-only", "--no-renames", "--no-ext-diff", "--no-relative")
_BLOCK_BYTES = 2**18
_REDACTING_SECONDS = 0.2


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


def read_log(
    git: Git, settings: Settings, revisions: str, most: int, most_bytes: int, deadline: float
) -> tuple[Output, Output]:
    """Return the commits' messages and the paths that they changed, as far as there was
    time for.
    """
    limits = (f"--max-count={most}", revisions, "--")
    with ThreadPoolExecutor(2) as pool:
        messages = pool.submit(git.until, deadline, *_LOG, _MESSAGES, *limits)
        # Git is far slower at these, and only a question about a file needs them.
        paths = pool.submit(git.until, deadline, *_LOG, *_PATHS, *limits)
        scrubber = _Scrubber(settings, most_bytes, deadline + _REDACTING_SECONDS)
        return scrubber.scrubbed(messages.result()), scrubber.scrubbed(paths.result())


class _Scrubber:
    def __init__(self, settings: Settings, most_bytes: int, deadline: float) -> None:
        self._redactor, self._most_bytes, self._deadline = Redactor(settings), most_bytes, deadline

    def scrubbed(self, output: Output) -> Output:
        data = output.data
        if not output.whole or len(data) > self._most_bytes:
            data = data[: max(0, data.rfind(b"\0", 0, self._most_bytes))]
        done: list[bytes] = []
        for block in _blocks(data):
            if done and time.monotonic() > self._deadline:
                return Output(b"".join(done), whole=False)
            done.append(self._block(block.decode(errors="replace").encode()))
        return Output(b"".join(done), output.whole)

    def _block(self, block: bytes) -> bytes:
        if block.isascii() and not self._is_suspect(block):
            return block
        return b"\0".join(map(self._record, block.split(b"\0")))

    def _record(self, record: bytes) -> bytes:
        if record and self._is_suspect(record):
            # A person's own pattern must not take a hash or a time for a secret.
            fields = record.split(FIELD, 3)
            fixed = len(fields) // 2
            fields[fixed:] = (self._redactor.text(f.decode()).encode() for f in fields[fixed:])
            record = FIELD.join(fields)
        if not record.isascii() and (folded := fold(record.decode()).encode()) != record.lower():
            # Lowering bytes leaves `É` as it is, so a search needs this copy.
            record += FOLDED + folded.replace(FOLDED, b" ")
        return record

    def _is_suspect(self, data: bytes) -> bool:
        return self._redactor.may_change(data.decode())


def _blocks(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = data.find(b"\0", start + _BLOCK_BYTES)
        end = len(data) if end < 0 else end
        yield data[start:end]
        start = end
