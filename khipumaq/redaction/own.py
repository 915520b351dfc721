"""A person's own patterns, and the password in their settings."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import re2

from khipumaq.config import Settings
from khipumaq.errors import ConfigError
from khipumaq.patterns import regex
from khipumaq.redaction.spans import MAX_PATTERN_BYTES, Span

_SHORTEST_DATABASE_PASSWORD = 6

_ANCHOR = regex(r"(?<![\[\\])\^|(?<!\\)\$|\\[Az]")
# A pattern that can match only characters which JSON does not escape.
_IS_PLAIN = regex(
    r"(?a)(?:[\w @:/,=#%&~;'!(){}|*+?-]|\\[dwb.+*?()/$!@#%&=_:-]"
    r"|\[(?>(?:a-[zf]|A-[ZF]|[01]-9|[\w.+/=@ ]|\\[dw.-])+)-?\])*"
)


class OwnPatterns:
    """All of a match is the secret. Raises ConfigError if a pattern cannot be used."""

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
