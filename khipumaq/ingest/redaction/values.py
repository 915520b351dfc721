"""Judging by its looks whether a piece of text is a secret, a placeholder or code."""

import re

# Words joined as code joins them: `user.api_key`, `&self.token2`, `Config::SECRET`.
IDENTIFIER = re.compile(
    r"[&*!@:_]*[A-Za-z]+\d{0,3}(?:(?:_+|[?!]?\.|::|->)[A-Za-z]+\d{0,3})*_*[!?]?"
)

_PLACEHOLDER = re.compile(
    r"""\$[A-Za-z_]+$ | \$[A-Z_][A-Z0-9_]*\b | \$\d$ | \$\w+[:.]\w | %\w+%$ | %[sdvqr]$ | %\(
    | <.*>$ | <[A-Za-z_-]+$ | \{[\w.:\[\]'"()]*\}?$ | \[[\w\s,'"]*\]?$
    | .*(?: \$\{ | \$\( | \{\{ | \.\.\. | … | \*\*\* | •• | (?i:xxxx) | \[redacted: )
    | (?i: (?:your|insert|enter|replace)[-_ ].*(?:key|token|secret|password|here)$
         | (?:pass|passwd|password|pwd?|token|secret|redacted|placeholder|x+)$ )""",
    re.VERBOSE,
)


def is_literal(value: str) -> bool:
    """False for what stands in for a secret: `$TOKEN`, `<password>`, `your-key-here`, `****`."""
    return not _PLACEHOLDER.match(value)


def has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def looks_random(value: str) -> bool:
    """Whether letters and digits, or the two cases, alternate as they do not in words."""
    switches = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", value))
    humps = len(re.findall(r"[a-z](?=[A-Z])", value))
    return (
        switches >= 3
        or humps > max(2, len(value) / 5)
        or bool(re.search(r"[A-Za-z\d]{32}", value) and switches)
    )
