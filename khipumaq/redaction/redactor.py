"""Applies the rules, a person's patterns and the known values to text and to decoded records."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import re2

from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError
from khipumaq.model import Json
from khipumaq.redaction import printed, search, values
from khipumaq.redaction.known import REMEMBERED, KnownValues, OwnPatterns
from khipumaq.redaction.names import Holds, holds, is_secret, kind_of
from khipumaq.redaction.spans import (
    MAX_NESTING,
    Span,
    at_every_depth,
    compile_bytes,
    decoded_once,
    has_mark,
    in_characters,
    replaced,
)

_MAX_ROUNDS = 4
# A dump of a table of tokens must not slow every later command down.
_MAX_LEARNED_AT_ONCE = 1000
_MAX_LEARNED_LENGTH = 4096
_SHORTEST_ID, _MAX_ID_LENGTH = 6, 200
_MAX_CALLS = 1000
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
        self._enabled = settings.redact and not only_remembered
        self._learns = learn and self._enabled
        self._own = OwnPatterns(settings, self._enabled)
        self._known = KnownValues(settings.dirs, with_learned=self._enabled)
        # Values to learn, with their kinds; and how the latest calls print a secret, by their ids.
        self._found: dict[str, str] = {}
        self._calls: dict[str, str | None] = {}

    @property
    def fingerprint(self) -> str:
        """A digest that changes whenever the same text might be redacted differently."""
        known = [digest for digest, kind in self._known.kinds.items() if kind not in _CALLS]
        return _digest(self.rules_fingerprint, known)

    @property
    def rules_fingerprint(self) -> str:
        """The same without the known values, to which any sweep may add."""
        return _digest(_rules_digest() if self._enabled else "", self._own.sources)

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
        return self._own.has_anchors or bool(self._spans(text))

    def study(self, data: bytes, records_on: Callable[[int], list[Json]], also: str) -> set[int]:
        """Learn from lines of JSON, and return the index of each that may need redacting.

        All are studied before any is redacted, so that a later line serves an earlier one. Lines
        that match the RE2 pattern `also` are returned too, which saves the caller a pass.
        """
        self._known.refresh()
        plain = search.without_disguises(data)
        spans = list(search.scan(plain, also) if self._enabled else _matches(also, plain))
        self._study(_lines_of(plain, (s for s in spans if _may_teach(plain, s))), records_on)
        known = list(self._known.find(plain))
        calls = [span for span in known if span.kind in _CALLS]
        if ids := "|".join(re2.escape(f'"{i}"') for i, how in self._calls.items() if how):
            calls += _matches(ids, plain)
        if self._study(_lines_of(plain, calls), records_on):
            known = list(self._known.find(plain))
        return _lines_of(plain, [*spans, *known, *calls]) | self._lines_with_own(data, plain)

    def _study(self, lines: set[int], records_on: Callable[[int], list[Json]]) -> bool:
        for index in sorted(lines):
            with suppress(RecursionError):
                for record in records_on(index):
                    self._record(record) if self._learns else self._note_calls(record)
        return self._learn()

    def _lines_with_own(self, data: bytes, plain: bytes) -> set[int]:
        """Return the lines with a person's pattern, or with a known value that JSON spells
        otherwise.
        """
        if self._own.has_anchors:
            return set(range(data.count(b"\n") + 1))
        if (trigger := self._own.trigger) is not None and not self._known.has_escaped:
            return _lines_of(plain, _matches(trigger, plain)) if trigger else set()
        lines, pending = set(), dict(enumerate(data.decode(errors="replace").encode().split(b"\n")))
        for _ in range(MAX_NESTING + 1):
            indexes, data = list(pending), decoded_once(_LINE_BREAK.join(pending.values()))
            spans = list(self._known.find(data)) if self._known.has_escaped else []
            spans += self._own.find(data)
            lines |= {indexes[index] for index in _lines_of(data, spans, _LINE_BREAK)}
            decoded = zip(indexes, data.split(_LINE_BREAK), strict=True)
            if not (pending := {index: line for index, line in decoded if b"\\" in line}):
                break
        return lines

    def _spans(self, text: str) -> list[Span]:
        """Find all that is to be replaced, in the order in which it gives a mark its kind."""
        spans = search.secrets_in(text) if self._enabled else []
        own = at_every_depth(text, self._own.find) if self._own else ()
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
            if not (is_envelope and name in _STRUCTURE and isinstance(item, str | int)):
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
        if type(value) in (int, float) and self._known.kind_of(str(value)) == REMEMBERED:
            # Only as a whole: the same digits within a count or a time are chance.
            return f"[redacted:{REMEMBERED}]"
        if not isinstance(value, list):
            return value
        if len(value) > 1 and all(isinstance(item, str) for item in value):
            # The words of a command, or the lines of a patch, make sense only together.
            spelled = json.dumps(value, ensure_ascii=False)
            if (redacted := self._text(spelled)) != spelled:
                with suppress(ValueError):
                    value = list(map(str, json.loads(redacted)))
            lines = "\n".join(value)
            if lines.count("\n") == len(value) - 1 and (redacted := self._text(lines)) != lines:
                value = redacted.split("\n")
        return [self._value(item, is_envelope) for item in value]

    def _note_calls(self, record: Json) -> None:
        # Some models give every call one id, so the latest call with an id is the one that counts.
        for call_id, how in dict(printed.printing_calls(record)).items():
            if len(call_id) > _MAX_ID_LENGTH or not (how or self._how_call_prints(call_id)):
                continue
            self._calls[call_id] = how
            if how and self._learns and len(call_id) >= _SHORTEST_ID:
                # Its result may be read by another process.
                self._found[call_id] = how
            if len(self._calls) > _MAX_CALLS:
                del self._calls[next(iter(self._calls))]

    def _how_call_prints(self, call_id: str) -> str | None:
        how = self._calls[call_id] if call_id in self._calls else self._known.kind_of(call_id)
        return how if how in _CALLS else None

    def _note_value(self, value: str, kind: str) -> None:
        if not self._learns or len(value) > _MAX_LEARNED_LENGTH or has_mark(value):
            return
        if values.is_counted_out(value):
            return
        decoded = values.from_base64(value).strip()
        # Base64 always looks random, so what it encodes decides.
        if values.looks_generated(decoded or value) or len(decoded) >= 24:
            self._found.setdefault(value, kind)
        # The same secret is used without its encoding, and without the user's name before it.
        for plain in (decoded.rpartition(":")[2], unquote(value)):
            if plain != value and values.looks_generated(plain) and values.is_password(plain):
                self._found.setdefault(plain, kind)

    def _learn(self) -> bool:
        """Keep what has been found. Returns whether any of it was new."""
        found, self._found = self._found, {}
        calls_first = sorted(found.items(), key=lambda item: item[1] not in _CALLS)
        try:
            return self._known.add(dict(calls_first[:_MAX_LEARNED_AT_ONCE]))
        except OSError as error:
            raise KhipumaqError(
                f"Cannot keep the digests of secrets: {error}. Make that folder writable, then try"
                " again."
            ) from None


def _may_teach(data: bytes, span: Span) -> bool:
    if span.kind in (printed.COMMAND, search.ALSO):
        return span.kind == printed.COMMAND
    return values.looks_random(data[span.start : span.end].decode(errors="replace"))


def _matches(pattern: str, data: bytes) -> Iterator[Span]:
    return (Span(m.start(), m.end(), search.ALSO) for m in compile_bytes(pattern).finditer(data))


def _name_of(field: str, value: Json) -> str:
    """Return a field's name, or in `{"name": "DB_PASSWORD", "value": "…"}` the name beside it."""
    if field not in ("value", "Value"):
        return field
    return str(value.get("name") or value.get("Name") or value.get("key") or value.get("Key"))


def _lines_of(data: bytes, spans: Iterable[Span], line_break: bytes = b"\n") -> set[int]:
    """Return the index of each line that a span touches."""
    lines: set[int] = set()
    index = at = 0
    for start, end in sorted({span[:2] for span in spans}):
        index, at = index + data.count(line_break, at, start), start
        lines.update(range(index, index + data.count(line_break, start, end - 1) + 1))
    return lines


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _rules_digest() -> str:
    """Return a digest of the rules' source code, which changes whenever a rule does."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
