"""The secrets of this machine: a person's own patterns, and values that are kept as keyed digests.

A digest alone would have to be tried at every byte. So each value also has a sketch: the key sorts
all bytes into eight classes, and the sketch is the classes of eight of the value's bytes. One
search of the translated text finds the sketches, and the digest decides.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import re2

from khipumaq.config import Settings
from khipumaq.errors import ConfigError, KhipumaqError
from khipumaq.redaction.spans import MAX_PATTERN_BYTES, Span, compile_bytes
from khipumaq.system.files import lock, open_private, random_once, sync_to_disk
from khipumaq.system.paths import Dirs
from khipumaq.text import encodable, regex

_SHORTEST_DATABASE_PASSWORD = 6

_ANCHOR = regex(r"(?<![\[\\])\^|(?<!\\)\$|\\[Az]")
# A pattern that can match only characters which JSON does not escape.
_IS_PLAIN = regex(
    r"(?a)(?:[\w @:/,=#%&~;'!(){}|*+?-]|\\[dwb.+*?()/$!@#%&=_:-]"
    r"|\[(?>(?:a-[zf]|A-[ZF]|[01]-9|[\w.+/=@ ]|\\[dw.-])+)-?\])*"
)

# The kind of a text that a person gave to `khipumaq redact`.
REMEMBERED = "text"
MIN_BYTES, MAX_BYTES = 4, 64 * 2**10

_KEY_BYTES = 32
_SKETCH_BYTES = 8
_ESCAPED_BY_JSON = regex(rb'[^ -~]|["\\]')
_LINE = regex(r"(?m)^([0-7]{4,8}) (\d+) (\d+) ([0-9a-f]{32}) ([01]) ([\w-]+);$")


class OwnPatterns:
    """The person's own patterns, whose whole match is the secret.

    Raises ConfigError for one that cannot be used.
    """

    def __init__(self, settings: Settings, enabled: bool) -> None:
        own = [_own_pattern(settings, kind, source) for kind, source in settings.patterns.items()]
        self._patterns = [*own, *_database_patterns(settings)] if enabled else []
        self.sources = [(kind, str(pattern.pattern)) for kind, pattern in self._patterns]
        # Where a string starts and ends, as `^` and `$` ask, shows only when it stands alone.
        self.has_anchors = any(_ANCHOR.search(source) for _, source in self.sources)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    @cached_property
    def trigger(self) -> str | None:
        """A pattern that raw JSON matches wherever these match its strings, if there is one."""
        if not all(len(source) < 500 and _IS_PLAIN.fullmatch(source) for _, source in self.sources):
            return None
        # After the `n` of an escaped newline there is no boundary.
        return "|".join("(?:" + source.replace(r"\b", "(?:)") + ")" for _, source in self.sources)

    def find(self, text: str | bytes) -> Iterator[Span]:
        for kind, pattern in self._patterns:
            for found in pattern.finditer(text):
                # A pattern may be wrong, and must then be removable.
                yield Span(found.start(), found.end(), kind, teaches=False)


def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, MAX_PATTERN_BYTES
    return re2.compile(pattern, options)


def _own_pattern(settings: Settings, kind: str, pattern: str) -> tuple[str, Any]:
    """Compile a person's pattern, all of whose match is the secret."""
    where = f"{settings.dirs.config_file}: the redaction pattern `{kind}`"
    if not re.fullmatch(r"[\w-]+", kind):
        raise ConfigError(f"{where} needs a name of letters, digits, `-` and `_`.")
    try:
        compiled = _compiled(pattern)
    except re2.error:
        raise ConfigError(
            f"{where} is not a valid RE2 expression. Check its brackets; look-around and"
            " back-references are not supported."
        ) from None
    if compiled.search(""):
        raise ConfigError(f"{where} matches empty text. Make it require at least one character.")
    return kind, compiled


def _database_patterns(settings: Settings) -> list[tuple[str, Any]]:
    # In base64 the password cannot be seen. Its lines are taken apart, as `env` prints them so.
    encoded = [] if "[" in settings.login_variable else settings.login_variable.split()
    spellings = [line for line in encoded if len(line) >= _SHORTEST_DATABASE_PASSWORD]
    password = next(iter(settings.database_passwords), "")
    # Redacting an ordinary word would give it away, and spoil every text that uses it.
    is_word = re.fullmatch(r"[A-Za-z][a-z]{0,11}", password)
    if len(password) >= _SHORTEST_DATABASE_PASSWORD and not is_word:
        # The other readings only add quotes to these, or double their percent signs.
        spellings += dict.fromkeys([password.replace("%", "%%"), password])
    pattern = "|".join(map(re2.escape, spellings))
    return [("database-password", _compiled(pattern))] if pattern else []


class _Entry(NamedTuple):
    sketch: str
    offset: int
    length: int
    digest: str
    is_escaped: int
    kind: str


def remember(dirs: Dirs, texts: Iterable[str]) -> None:
    """Redact these exact texts wherever this machine reads them from now on."""
    values = dict.fromkeys(texts, REMEMBERED)
    if not all(MIN_BYTES <= len(encodable(text).encode()) <= MAX_BYTES for text in values):
        raise KhipumaqError(
            f"A text to redact must have {MIN_BYTES} bytes to {MAX_BYTES >> 10} KiB. Give a short"
            " one with what stands beside it, and a long one in parts."
        )
    KnownValues(dirs, with_learned=False).add(values)


class KnownValues:
    """A view of the file of digests, to which any process may append."""

    def __init__(self, dirs: Dirs, with_learned: bool) -> None:
        self._path = dirs.state / "secret-digests"
        self._key_path = dirs.state / "secret-key"
        self._with_learned = with_learned
        self._version: tuple[int, int] | None = None
        self._entries: set[_Entry] = set()
        self._search: Any = None
        # Whether JSON spells some value otherwise than it is.
        self.has_escaped = False

    def __bool__(self) -> bool:
        return bool(self._entries)

    def refresh(self) -> None:
        """Take in what has been added since the last call."""
        try:
            status = os.stat(self._path)
            if (version := (status.st_ino, status.st_size)) == self._version:
                return
            lines = _LINE.findall(self._path.read_text(errors="replace"))
        except (FileNotFoundError, NotADirectoryError):
            version, lines = None, []
        self._version, self._search = version, None
        self._entries = {
            _Entry(sketch, int(offset), int(length), digest, int(is_escaped), kind)
            for sketch, offset, length, digest, is_escaped, kind in lines
            if self._with_learned or kind == REMEMBERED
        }
        self.has_escaped = any(entry.is_escaped for entry in self._entries)
        if self._entries:
            self._load_key()

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each digest."""
        self.refresh()
        return {entry.digest: entry.kind for entry in sorted(self._entries)}

    def kind_of(self, value: str) -> str | None:
        data = value.encode()
        return next((s.kind for s in self.find(data) if s.end - s.start == len(data)), None)

    def add(self, kinds: dict[str, str]) -> bool:
        """Keep each value's digest with its kind. Returns whether any was new."""
        if not kinds:
            return False
        self._load_key()
        entries = [self._entry(encodable(value).encode(), kind) for value, kind in kinds.items()]
        if self._entries.issuperset(entries):
            return False
        with open(open_private(self._path, os.O_WRONLY | os.O_APPEND), "w") as file:
            lock(file.fileno())
            known = self.kinds
            new = [entry for entry in entries if entry.digest not in known]
            if new:
                # The first newline ends a line that a crash has cut short.
                file.write("".join(f"\n{' '.join(map(str, entry))};" for entry in new) + "\n")
                file.flush()
                sync_to_disk(file.fileno())
        self.refresh()
        return bool(new)

    def find(self, data: bytes) -> Iterator[Span]:
        """Yield where the values stand in these bytes, also inside words."""
        if not self._entries:
            return
        if self._search is None:
            self._index()
        classes, at = data.translate(self._classes), 0
        while found := self._search.search(classes, at):
            at = found.start()
            for size in self._sketch_sizes:
                places = self._by_sketch.get(classes[at : at + size], {})
                for (offset, length), kinds in places.items():
                    start, end = at - offset, at - offset + length
                    if start >= 0 and (kind := kinds.get(self._digest(data[start:end]))):
                        yield Span(start, end, kind, teaches=False)
            at += 1

    def _index(self) -> None:
        self._by_sketch: dict[bytes, dict[tuple[int, int], dict[str, str]]] = {}
        for entry in sorted(self._entries):
            places = self._by_sketch.setdefault(entry.sketch.encode(), {})
            kinds = places.setdefault((entry.offset, entry.length), {})
            kinds.setdefault(entry.digest, entry.kind)
        self._sketch_sizes = set(map(len, self._by_sketch))
        self._search = compile_bytes(b"|".join(self._by_sketch).decode())

    def _load_key(self) -> None:
        self._key = random_once(self._key_path, _KEY_BYTES)
        noise = hashlib.shake_256(self._key).digest(256)
        # Every eight neighbours get all eight classes, so that digits alone are spread well too.
        self._classes = bytes(
            ord("0") + rank
            for first in range(0, 256, 8)
            for rank in sorted(range(8), key=noise[first : first + 8].__getitem__)
        )

    def _digest(self, value: bytes) -> str:
        return hashlib.blake2b(value, key=self._key, digest_size=16).hexdigest()

    def _entry(self, value: bytes, kind: str) -> _Entry:
        def rarity(at: int) -> tuple[int, int, int]:
            piece = value[at : at + _SKETCH_BYTES]
            return len(set(piece)), len(re.findall(rb"[A-Z0-9]", piece)), at

        last = max(0, len(value) - _SKETCH_BYTES)
        offset = max(range(last, -1, -1 - last // 64), key=rarity)
        sketch = value[offset : offset + _SKETCH_BYTES].translate(self._classes).decode()
        is_escaped = int(_ESCAPED_BY_JSON.search(value) is not None)
        return _Entry(sketch, offset, len(value), self._digest(value), is_escaped, kind)
