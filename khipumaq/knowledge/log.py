"""Reading git's log in a limited time, and redacting it.

The log stays one run of bytes, since taking 100,000 commits apart would cost more than git does.
Each record is NUL, the commit's hash, FIELD and the rest; the newest comes first.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from khipumaq.config import Settings
from khipumaq.knowledge.git import FIELD, FOLDED, Git, Output
from khipumaq.redaction import Redactor
from khipumaq.store.terms import fold

_LOG = ("log", "--no-color", "--no-notes", "--no-mailmap", "--encoding=UTF-8")
_MESSAGES = "--format=%x00%H%x1f%ct%x1f%an%x1f%B"
_PATHS = ("--format=%x00%H%x1f", "--name-only", "--no-renames", "--no-ext-diff", "--no-relative")
_BLOCK_BYTES = 2**18
_REDACTING_SECONDS = 0.2


def read_log(
    git: Git, settings: Settings, revisions: str, most: int, most_bytes: int, deadline: float
) -> tuple[Output, Output]:
    """The commits' messages and the paths that they changed, as far as there was time for."""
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
