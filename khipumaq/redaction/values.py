"""Judging by its looks whether a piece of text is a secret, a placeholder or code."""

import re

from khipumaq.patterns import regex

_PLACEHOLDER = regex(
    r"""\$[A-Za-z_]+$ | \$[A-Z_][A-Z0-9_]*(?:$|[/:.]) | \$\d$ | \$\w+[:.]\w+$
    | %\w+%$ | %[sdvqr](?:$|\W) | %\(\w+\)
    | <.*>$ | <[A-Za-z_-]+$ | \{[\w.:\[\]'"()]*\}?$ | \[[\w\s,'"]*\]?$ | \$\([A-Za-z]+(?:$|[ )])
    | .*(?: \$\{ | \{\{ | \.\.\. | … | \*\*\*\* | •• | (?i:xxxx) | \[redacted: ) | \*+$
    | (?i: (?:your|insert|enter|replace)[-_ ].*(?:key|token|secret|password|here)$
         | (?:pass|passwd|password|pwd?|token|redacted|placeholder|x+)$ )""",
    re.VERBOSE,
)
_WORD = regex(r"[A-Z]?[a-z]{3,}|(?<![A-Za-z0-9])(?:[A-Z]{3,}|[a-z]+)(?![A-Za-z])")
_UNSAYABLE = regex(r"(?i)^[^aeiouy]*$|[^aeiouy]{5}|q[^u]|[jxz]{2}")


def is_literal(value: str) -> bool:
    """False for what stands in for a secret: `$TOKEN`, `<password>`, `your-key-here`, `****`."""
    return not _PLACEHOLDER.match(value)


def has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def is_wordy(value: str) -> bool:
    """Whether it is mostly words, as `Ed25519PrivateKey` and `user_pw` are."""
    letters = sum(map(str.isalpha, value))
    words = [word for word in _WORD.findall(value) if len(word) < 3 or not _UNSAYABLE.search(word)]
    return _switches(value) < 3 and sum(map(len, words)) >= 0.75 * letters > 0


def looks_random(value: str) -> bool:
    """Whether it is long and mixed enough to have been generated."""
    is_mixed = has_digit(value) or (value != value.lower() and value != value.upper())
    return len(value) >= 8 and is_mixed and not value.isdigit() and not is_wordy(value)


def _switches(value: str) -> int:
    return len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", value))
