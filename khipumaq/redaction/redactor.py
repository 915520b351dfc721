"""Applies the rules, a person's patterns and the known values to text and to decoded records."""

import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import re2

from khipumaq.config import Settings
from khipumaq.errors import ConfigError
from khipumaq.patterns import regex
from khipumaq.redaction import printed, search, values
from khipumaq.redaction.known import KnownValues
from khipumaq.redaction.names import Holds, holds, is_secret, kind_of
from khipumaq.redaction.spans import (
    MAX_NESTING,
    MAX_PATTERN_BYTES,
    Span,
    at_every_depth,
    decoded_once,
    in_characters,
    replaced,
)
from khipumaq.sources.fields import Json

_ANCHOR = regex(r"(?<![\[\\])\^|(?<!\\)\$|\\[Az]")
_MAX_ROUNDS = 4
_SHORTEST_DATABASE_PASSWORD = 6
# A dump of a table of tokens must not slow every later command down.
_MAX_LEARNED_AT_ONCE = 1000
_MAX_LEARNED_LENGTH = 4096
# A shorter id of a call, such as `call_1`, is used again by other sessions.
_SHORTEST_UNIQUE_ID = 16
_MAX_CALLS = 64
# It is no UTF-8, so no pattern matches it.
_LINE_BREAK = b"\xff"
_CALLS = (printed.ALONE, printed.MIXED)

# Records are joined by these, so a person's pattern must not make two of them equal.
_STRUCTURE = frozenset(
    (
        *("type", "role", "timestamp", "uuid", "parentUuid", "sessionId", "requestSessionId"),
        *("agentId", "id", "tool_use_id", "call_id", "turn_id", "session_id", "forked_from_id"),
        "parent_thread_id",
    )
)
# The fields that lead to those. Anything else, such as a tool's input, is content.
_ENVELOPE = frozenset(
    ("message", "content", "payload", "item", "source", "subagent", "thread_spawn")
)


class Redactor:
    """Replaces secrets with marks. Redacting twice gives what redacting once does.

    With `learn`, a redacted value that looks generated is from then on redacted by every
    redactor on this machine. With `only_remembered`, only the texts given to `remember` are.
    """

    def __init__(
        self, settings: Settings, learn: bool = False, only_remembered: bool = False
    ) -> None:
        own = [_own_pattern(settings, kind, source) for kind, source in settings.patterns.items()]
        self._enabled = settings.redact and not only_remembered
        self._learns = learn and self._enabled
        self._own = [*own, *_database_patterns(settings)] if self._enabled else []
        # Where a string starts and ends, as `^` and `$` ask, shows only when it stands alone.
        self._has_anchors = any(_ANCHOR.search(pattern.pattern) for _, pattern in self._own)
        self._known = KnownValues(settings.places, with_learned=self._enabled)
        # Values to learn, with their kinds; and how the latest calls print a secret, by their ids.
        self._found: dict[str, str] = {}
        self._calls: dict[str, str] = {}

    @property
    def fingerprint(self) -> str:
        """A digest that changes whenever the same text might be redacted differently."""
        rules = _rules_digest() if self._enabled else ""
        own = [(kind, pattern.pattern) for kind, pattern in self._own]
        known = [digest for digest, kind in self._known.kinds.items() if kind not in _CALLS]
        return hashlib.sha256(repr((rules, own, known)).encode()).hexdigest()[:16]

    @property
    def trigger(self) -> str | None:
        """A pattern found in every raw line that needs redacting, or None if no line does."""
        if self._own or self._known.kinds:
            return r"[^\n]"
        return f"{search.TRIGGER}|{search.HIDDEN}" if self._enabled else None

    def text(self, text: str) -> str:
        self._known.refresh()
        redacted = self._text(text)
        return self._text(redacted) if self._learn() else redacted

    def printed(self, command: str, output: str) -> str:
        """Redact the secret in a command's output, if the command is one that prints a secret."""
        how = self._enabled and output and printed.how_it_prints(command)
        return replaced(output, printed.printed_secrets(output, how)) if how else output

    def record(self, record: Json) -> Json:
        self._known.refresh()
        redacted = self._record(record)
        return self._record(redacted) if self._learn() else redacted

    def may_change(self, text: str) -> bool:
        """Tell in one pass over many joined texts that none of them needs redacting."""
        self._known.refresh()
        return self._has_anchors or bool(self._spans(text))

    def study(self, data: bytes, records_on: Callable[[int], list[Json]]) -> set[int]:
        """Learn from lines of JSON, and return the index of each that may need redacting.

        All are studied before any is redacted, so that a later line serves an earlier one.
        """
        self._calls = {i: how for i, how in self._calls.items() if len(i) >= _SHORTEST_UNIQUE_ID}
        self._known.refresh()
        plain = search.without_disguises(data) if self._enabled or self._known else data
        lines = _lines_of(plain, search.scan(plain)) if self._enabled else set()
        self._study(lines, records_on)
        known = list(self._known.find(plain))
        calls = [span for span in known if span.kind in _CALLS]
        for call_id in self._calls:
            found = re.finditer(re.escape(call_id.encode()), plain)
            calls += (Span(each.start(), each.end(), printed.ALONE) for each in found)
        if self._study(_lines_of(plain, calls), records_on):
            known = list(self._known.find(plain))
        return lines | _lines_of(plain, [*known, *calls]) | self._lines_once_decoded(data)

    def _study(self, lines: set[int], records_on: Callable[[int], list[Json]]) -> bool:
        for index in sorted(lines):
            with suppress(RecursionError):
                for record in records_on(index):
                    self._record(record) if self._learns else self._note_calls(record)
        return self._learn()

    def _lines_once_decoded(self, data: bytes) -> set[int]:
        """The lines with a person's pattern, or with a known value that JSON spells otherwise."""
        if self._has_anchors:
            return set(range(data.count(b"\n") + 1))
        if not (self._own or self._known.has_escaped):
            return set()
        lines, pending = set(), dict(enumerate(data.decode(errors="replace").encode().split(b"\n")))
        for _ in range(MAX_NESTING + 1):
            indexes, data = list(pending), decoded_once(_LINE_BREAK.join(pending.values()))
            spans = list(self._known.find(data)) if self._known.has_escaped else []
            for kind, pattern in self._own:
                spans += (Span(m.start(), m.end(), kind) for m in pattern.finditer(data))
            lines |= {indexes[index] for index in _lines_of(data, spans, _LINE_BREAK)}
            decoded = zip(indexes, data.split(_LINE_BREAK), strict=True)
            if not (pending := {index: line for index, line in decoded if b"\\" in line}):
                break
        return lines

    def _spans(self, text: str) -> list[Span]:
        """Find all that is to be replaced, in the order in which it gives a mark its kind."""
        spans = search.secrets_in(text) if self._enabled else []
        own = at_every_depth(text, self._own_spans) if self._own else ()
        known = at_every_depth(text, self._known_spans) if self._known else ()
        return [*own, *spans, *known]

    def _text(self, text: str) -> str:
        # One replacement can uncover the next, as when a mark ends a word.
        for _ in range(_MAX_ROUNDS):
            spans = self._spans(text)
            for span in spans:
                if span.teaches:
                    self._note_value(text[span.start : span.end], span.kind)
            text, before = replaced(text, spans), text
            if text == before:
                break
        return text

    def _own_spans(self, text: str) -> Iterator[Span]:
        for kind, pattern in self._own:
            for found in pattern.finditer(text):
                # A pattern may be wrong, and must then be removable.
                yield Span(found.start(), found.end(), kind, teaches=False)

    def _known_spans(self, text: str) -> list[Span]:
        data = text.encode()
        return in_characters(data, (s for s in self._known.find(data) if s.kind not in _CALLS))

    def _record(self, record: Json) -> Json:
        if self._enabled:
            self._note_calls(record)
            secrets = set(printed.secrets_in_results(record, self._how_call_prints))
            if secrets := {secret for secret in secrets if self._text(secret) == secret}:
                record = printed.without_secrets(record, secrets)
            for secret in secrets:
                self._note_value(secret, "secret")
        return self._object(record, is_envelope=True)

    def _object(self, value: Json, is_envelope: bool) -> Json:
        redacted = {}
        for name, item in value.items():
            if not (is_envelope and name in _STRUCTURE and isinstance(item, str)):
                item = self._value(item, is_envelope and name in _ENVELOPE)
                item = self._named(_name_of(name, value), item) if self._enabled else item
            redacted[name if is_envelope and len(name) < 20 else self._text(name)] = item
        return redacted

    def _named(self, name: str, item: Any) -> Any:
        if isinstance(item, str) and name.lower().endswith(("authorization", "cookie")):
            header = "Cookie: " if name.lower().endswith("cookie") else "Authorization: "
            return self._text(header + item).removeprefix(header)
        if holds(name) is Holds.NOTHING:
            return item
        if isinstance(item, list):
            return [self._named(name, each) for each in item]
        if not (isinstance(item, str | int) and is_secret(name, str(item))):
            return item
        if holds(name) is not Holds.MAYBE or not values.IS_HEX.fullmatch(str(item)):
            self._note_value(str(item), kind_of(name))
        return f"[redacted:{kind_of(name)}]"

    def _value(self, value: Any, is_envelope: bool) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return self._object(value, is_envelope)
        if not isinstance(value, list):
            return value
        if len(value) > 1 and all(isinstance(item, str) for item in value):
            # The words of a command, or the lines of a patch, make sense only together.
            spelled = json.dumps(value, ensure_ascii=False)
            if (redacted := self._text(spelled)) != spelled:
                with suppress(ValueError):
                    value = json.loads(redacted)
        return [self._value(item, is_envelope) for item in value]

    def _note_calls(self, record: Json) -> None:
        for call_id, how in printed.printing_calls(record):
            self._calls[call_id] = how
            if self._learns and _SHORTEST_UNIQUE_ID <= len(call_id) <= _MAX_LEARNED_LENGTH:
                # Its result may be read by another process.
                self._found[call_id] = how
            if len(self._calls) > _MAX_CALLS:
                del self._calls[next(iter(self._calls))]

    def _how_call_prints(self, call_id: str) -> str | None:
        how = self._calls.get(call_id) or self._found.get(call_id) or self._known.kind_of(call_id)
        return how if how in _CALLS else None

    def _note_value(self, value: str, kind: str) -> None:
        if not self._learns or len(value) > _MAX_LEARNED_LENGTH:
            return
        decoded = values.from_base64(value).strip()
        # Base64 always looks random, so what it encodes decides.
        if values.looks_generated(decoded or value) or len(decoded) >= 24:
            self._found.setdefault(value, kind)
        for spelling in (
            (decoded.rpartition(":")[2], unquote(value)) if decoded or "%" in value else ()
        ):
            if values.looks_generated(spelling) and values.is_password(spelling):
                self._found.setdefault(spelling, kind)

    def _learn(self) -> bool:
        """Keep what has been found. Returns whether any of it was new."""
        found, self._found = self._found, {}
        return self._known.add(dict(islice(found.items(), _MAX_LEARNED_AT_ONCE)))


def _name_of(field: str, value: Json) -> str:
    """A field's name, or in `{"name": "DB_PASSWORD", "value": "…"}` the name beside it."""
    if field not in ("value", "Value"):
        return field
    return str(value.get("name") or value.get("Name") or value.get("key") or value.get("Key"))


def _lines_of(data: bytes, spans: Iterable[Span], line_break: bytes = b"\n") -> set[int]:
    if not (spans := list(spans)):
        return set()
    ends = list(accumulate(len(line) + 1 for line in data.split(line_break)))
    return {
        index
        for span in spans
        for index in range(bisect_right(ends, span.start), bisect_right(ends, span.end - 1) + 1)
    }


@cache
def _rules_digest() -> str:
    """The rules are code as much as patterns, so their source is what tells of a change."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, MAX_PATTERN_BYTES
    return re2.compile(pattern, options)


def _own_pattern(settings: Settings, kind: str, pattern: str) -> tuple[str, Any]:
    """Compile a person's pattern, all of whose match is the secret."""
    where = f"{settings.places.config_file}: the redaction pattern `{kind}`"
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
    password = next(iter(settings.database_passwords), "")
    # Redacting an ordinary word would give it away, and spoil every text that uses it.
    is_word = re.fullmatch(r"[A-Za-z][a-z]{0,11}", password)
    if len(password) < _SHORTEST_DATABASE_PASSWORD or is_word:
        return []
    # The other readings only add quotes to these, or double their percent signs.
    spellings = dict.fromkeys([password.replace("%", "%%"), password])
    return [("database-password", _compiled("|".join(map(re2.escape, spellings))))]
