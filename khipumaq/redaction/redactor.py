"""Applies the rules to text and to decoded records."""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import re2

from khipumaq.config import Settings
from khipumaq.errors import ConfigError
from khipumaq.patterns import regex
from khipumaq.redaction import assignments
from khipumaq.redaction.known import KnownValues
from khipumaq.redaction.names import Holds, holds, kind_of
from khipumaq.redaction.rules import RULES, Rule
from khipumaq.redaction.spans import Span, at_every_depth, in_characters, replaced
from khipumaq.sources.fields import Json
from khipumaq.sources.fields import text as text_of
from khipumaq.text import encodable, without_escapes

_MARK = regex(r"\[redacted:[\w-]+\]")
# JSON may spell any character as an escape, and a colour code can split a name from its value.
_HIDDEN = r"\\u00[2-7][0-9a-fA-F]|\\/|\\u001[bB]"
_HIDDEN_IN_TEXT = r"\\u00[2-7][0-9a-fA-F]|\\/|\x1b"
# The last may be cut short, as in a damaged line.
_STRING_LITERAL = re2.compile(r'("(?:[^"\\\n]|\\.)*)("|\\?\z)')
_HEADER = "Authorization: "
_MAX_NESTING = 4
_MAX_ROUNDS = 4
_SHORTEST_SECRET = 6
_MAX_PATTERN_BYTES = 32 * 2**20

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


def _options() -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = _MAX_PATTERN_BYTES
    return options


def compile_trigger(pattern: str) -> Any:
    """For searching raw bytes, which need not be UTF-8."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem, options.never_capture = _MAX_PATTERN_BYTES, True
    return re2.compile(pattern.encode(), options)


class Redactor:
    """Redacting twice gives what redacting once does."""

    def __init__(
        self, settings: Settings, learn: bool = False, only_remembered: bool = False
    ) -> None:
        self._enabled = settings.redact and not only_remembered
        self._known = KnownValues(settings.places, with_learned=self._enabled)
        own = [_own_rule(settings, kind, pattern) for kind, pattern in settings.patterns.items()]
        rules = [*_database_rules(settings.database_passwords), *RULES]
        self._has_own_patterns = bool(own)
        self._trigger = "|".join([*(rule.trigger for rule in rules), assignments.TRIGGER, _HIDDEN])
        self._shortest = 1 if own else _SHORTEST_SECRET
        self._rules = [*own, *rules]
        self._patterns = [re2.compile(rule.pattern, _options()) for rule in self._rules]
        # One pass tells which of all these are worth running.
        self._candidates = re2.Set.SearchSet(_options())
        for pattern in (
            *(rule.pattern for rule in self._rules),
            assignments.TRIGGER,
            _HIDDEN_IN_TEXT,
        ):
            self._candidates.Add(pattern)
        self._candidates.Compile()

    @property
    def trigger(self) -> str | None:
        """A pattern found in every raw line that needs redacting, or None if no line does."""
        if self._known.digests:
            return r"[^\n]"
        if not self._enabled:
            return None
        # What a person's own pattern looks like once escaped cannot be known.
        return r"[^\n]" if self._has_own_patterns else self._trigger

    @property
    def fingerprint(self) -> str:
        """Changes whenever the same text might be redacted differently."""
        patterns = [rule.pattern for rule in self._rules if self._enabled]
        return hashlib.sha256(repr((patterns, self._known.digests)).encode()).hexdigest()[:16]

    def record(self, record: Json) -> Json:
        return self._object(record, is_envelope=True)

    def _known_spans(self, text: str) -> list[Span]:
        data = text.encode()
        return in_characters(data, self._known.find(data))

    def text(self, text: str) -> str:
        self._known.refresh()
        if self._known:
            text = replaced(text, list(at_every_depth(text, self._known_spans)))
        if self._enabled and len(text) >= self._shortest:
            # One replacement can uncover the next, as when a mark ends a word.
            for _ in range(_MAX_ROUNDS):
                text, before = self._text(text, _MAX_NESTING), text
                if text == before:
                    break
        return text

    def _object(self, value: Json, is_envelope: bool) -> Json:
        redacted = {}
        for name, item in value.items():
            if not (is_envelope and name in _STRUCTURE and isinstance(item, str)):
                item = self._value(item, is_envelope and name in _ENVELOPE)
                # As in {"name": "DB_PASSWORD", "value": "…"}.
                item = self._named(text_of(value.get("name")) if name == "value" else name, item)
            redacted[name if is_envelope and len(name) < 20 else self.text(name)] = item
        return redacted

    def _named(self, name: str, item: Any) -> Any:
        if not self._enabled:
            return item
        if isinstance(item, str) and name.lower().endswith("authorization"):
            return self.text(_HEADER + item).removeprefix(_HEADER)
        if holds(name[-assignments.MAX_NAME_LENGTH :]) is Holds.NOTHING:
            return item
        if isinstance(item, list):
            return [self._named(name, each) for each in item]
        is_secret = isinstance(item, str | int) and assignments.is_secret(name, str(item))
        return f"[redacted:{kind_of(name)}]" if is_secret else item

    def _value(self, value: Any, is_envelope: bool) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return self._object(value, is_envelope)
        if not isinstance(value, list):
            return value
        if len(value) > 1 and all(isinstance(item, str) for item in value):
            # The words of a command, or the lines of a patch, make sense only together.
            spelled = json.dumps(value, ensure_ascii=False)
            if (redacted := self.text(spelled)) != spelled:
                with suppress(ValueError):
                    value = json.loads(redacted)
        return [self._value(item, is_envelope) for item in value]

    def _text(self, text: str, nesting: int) -> str:
        candidates = self._candidates.Match(text.encode())
        if not candidates:
            return text
        if "\x1b" in text and (plain := without_escapes(text)) != text:
            redacted = self._text(plain, nesting)
            if redacted != plain:
                return redacted
        text = _replaced(text, sorted(self._spans(text, candidates)))
        if nesting and "\\" in text and '"' in text:
            return self._inside_literals(text, nesting - 1)
        return text

    def _spans(self, text: str, candidates: list[int]) -> Iterator[tuple[int, int, int, str]]:
        """The start, rank, end and kind of each secret."""
        for index in candidates:
            if index == len(self._rules):
                for start, end, kind in assignments.assigned_secrets(text):
                    yield start, index, end, kind
            elif index < len(self._rules):
                rule, pattern = self._rules[index], self._patterns[index]
                for found in pattern.finditer(text):
                    start, end = found.span(1 if pattern.groups and rule.trigger else 0)
                    if rule.confirm(text[start:end]):
                        yield start, index, end, rule.kind

    def _inside_literals(self, text: str, nesting: int) -> str:
        """Judge the strings of JSON or code inside this text by what they decode to."""

        def redact(found: Any) -> str:
            literal, opened, end = str(found.group()), str(found.group(1)), str(found.group(2))
            try:
                inside = encodable(json.loads(f'{opened}"')) if "\\" in opened else ""
            except ValueError:
                return literal
            redacted = self._text(inside, nesting) if inside else inside
            return (
                literal
                if redacted == inside
                else json.dumps(redacted, ensure_ascii=False)[:-1] + end
            )

        return str(_STRING_LITERAL.sub(redact, text))


def _replaced(text: str, spans: list[tuple[int, int, int, str]]) -> str:
    marks = [found.span() for found in _MARK.finditer(text)] if spans else []
    pieces, done = [], 0
    for start, _, end, kind in spans:
        last_mark = bisect_left(marks, (end,)) - 1
        if last_mark >= 0 and start < marks[last_mark][1]:
            continue
        if start >= done:
            pieces += [text[done:start], f"[redacted:{kind}]"]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _own_rule(settings: Settings, kind: str, pattern: str) -> Rule:
    """A person's pattern, all of whose match is the secret."""
    where = f"{settings.places.config_file}: the redaction pattern `{kind}`"
    if not re.fullmatch(r"[\w-]+", kind):
        raise ConfigError(f"{where} needs a name of letters, digits, `-` and `_`.")
    try:
        matches_nothing = re2.compile(pattern, _options()).search("")
    except re2.error:
        raise ConfigError(
            f"{where} is not a valid RE2 expression. Check its brackets; look-around and"
            " back-references are not supported."
        ) from None
    if matches_nothing:
        raise ConfigError(f"{where} matches empty text. Make it require at least one character.")
    return Rule(kind, pattern, trigger="")


def _database_rules(readings: tuple[str, ...]) -> list[Rule]:
    password = readings[0] if readings else ""
    # Redacting an ordinary word would give it away, and spoil every text that uses it.
    if len(password) < _SHORTEST_SECRET or re.fullmatch(r"[A-Za-z][a-z]{0,11}", password):
        return []
    # The other readings only add quotes to these, or double their percent signs.
    spellings = "|".join(map(re2.escape, dict.fromkeys([password.replace("%", "%%"), password])))
    never_escaped = max(re.findall(r"[A-Za-z0-9]*", password), key=len)
    return [Rule("database-password", spellings, never_escaped or r"[^\n]")]
