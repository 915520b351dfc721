"""Secrets that can be told by their shape or by the few characters around them.

Patterns are RE2, which takes linear time on any input. The secret is a pattern's first group,
or the whole match if it has none.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from khipumaq.redaction.values import has_digit, is_literal, looks_random


class Rule(NamedTuple):
    kind: str
    pattern: str
    # Found in the raw JSON line of any match, however often its text was escaped. A line without
    # a trigger is not examined further.
    trigger: str
    confirm: Callable[[str], bool] = bool


# Not inside a word or a base64 blob; but an escaped newline or a URL's escape ends a word.
_START = r"(?:^|[^A-Za-z0-9_+-]|\\[nrt]|%[0-9A-Fa-f]{2})"
_URLSAFE = "[A-Za-z0-9_-]"
_QUOTE = r"""(?:\\*["'])?"""

# Between the words of a command, also where they are the items of a list.
_SPACE = r"""(?: +|\\*["'], ?\\*["'])"""
_ARGUMENTS = rf"{_SPACE}(?:[^\n|;&]*?{_SPACE})?"

_PEM_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PEM_LINE = "[A-Za-z0-9+/]{16,}={0,2}"
# Between the lines of a key: newlines, escaped or not, and the margins of listings and diffs.
_PEM_GAP = r"""(?:[\s"',+>#*|:→0-9-]|\\+[nrt"]?)"""


def _prefixed(kind: str, token: str) -> Rule:
    """A token with a prefix so unlikely that it is one wherever it stands."""
    return Rule(kind, token, token)


def _bounded(kind: str, token: str) -> Rule:
    """A token whose prefix also turns up inside words and blobs, or starts a name."""
    return Rule(kind, f"{_START}({token})", token, _is_no_name)


def _is_no_name(token: str) -> bool:
    return looks_random(token) or re.search(r"[A-Za-z0-9]{16}", token) is not None


def _is_mostly_base64(key: str) -> bool:
    """False for code that merely mentions both markers."""
    return sum(map(len, re.findall(r"[A-Za-z0-9+/]{20,}", key))) > len(key) / 8


def _is_url_password(value: str) -> bool:
    is_port = re.match(r"\d+[?#,]", value)
    return is_literal(value) and not is_port


def _is_base64_password(value: str) -> bool:
    return looks_random(value) and not re.match(r"\d+/", value)


def _is_argument(value: str) -> bool:
    return is_literal(value) and not re.fullmatch(r"[\d.]+:[\d:]+", value)


def _is_signature(value: str) -> bool:
    return looks_random(value) and not re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]+){4}", value)


def _is_credential(value: str) -> bool:
    is_name = re.search(r"(?i)token|key|secret|credential|header|auth|scheme", value)
    return is_literal(value) and (has_digit(value) or looks_random(value) or not is_name)


def _is_spoken_password(value: str) -> bool:
    return is_literal(value) and has_digit(value) and not value.startswith(("/", "~"))


RULES = (
    Rule(
        "private-key",
        rf"-----BEGIN {_PEM_LABEL}(?:[^-]|-[^-]|--[^-])*-*-----END {_PEM_LABEL}",
        "PRIVATE KEY",
        _is_mostly_base64,
    ),
    # Output is often cut, which leaves a key without its end or its start.
    Rule(
        "private-key",
        rf"-----BEGIN {_PEM_LABEL}(?:{_PEM_GAP}|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*"
        rf"{_PEM_LINE}(?:{_PEM_GAP}+{_PEM_LINE})*",
        "PRIVATE KEY",
    ),
    Rule(
        "private-key",
        rf"(?:[A-Za-z0-9+/]{{40,}}={{0,2}}{_PEM_GAP}+)+[A-Za-z0-9+/=]*{_PEM_GAP}*"
        rf"-----END {_PEM_LABEL}",
        "PRIVATE KEY",
    ),
    Rule(
        "private-key",
        rf"Private-Lines: \d+{_PEM_GAP}+?({_PEM_LINE}(?:{_PEM_GAP}+{_PEM_LINE})*)",
        "Private-Lines: ",
    ),
    _prefixed("private-key", "AGE-SECRET-KEY-1[0-9A-Z]{50,}"),
    _prefixed("anthropic-key", f"sk-ant-{_URLSAFE}{{20,}}"),
    _prefixed("openai-key", f"sk-(?:proj|svcacct|admin)-{_URLSAFE}{{20,}}"),
    _bounded("api-key", f"sk-{_URLSAFE}{{20,}}"),
    _prefixed("github-token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"),
    _prefixed("gitlab-token", f"(?:gl(?:pat|ptt|rt|dt)-|GR1348941){_URLSAFE}{{20,}}"),
    _bounded("gitlab-token", f"gl(?:ft|cbt|imt|soat|oas|agent|ffct)-{_URLSAFE}{{20,}}"),
    _bounded("aws-key", r"(?:AKIA|ASIA|ABIA|ACCA)[0-9A-Z]{16}\b"),
    _bounded("google-key", f"AIza{_URLSAFE}{{35,}}"),
    _prefixed("google-token", rf"ya29\.[A-Za-z0-9_.-]{{30,}}|GOCSPX-{_URLSAFE}{{20,}}"),
    _prefixed("slack-token", r"xox[abeoprs]-[A-Za-z0-9-]{16,}|xapp-\d-[A-Za-z0-9-]{16,}"),
    _prefixed("stripe-key", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}"),
    _bounded("npm-token", "npm_[A-Za-z0-9]{36,}"),
    _prefixed("pypi-token", f"pypi-Ag{_URLSAFE}{{40,}}"),
    _bounded("huggingface-token", "hf_[A-Za-z0-9]{30,}"),
    _prefixed("sendgrid-key", rf"SG\.{_URLSAFE}{{20,24}}\.{_URLSAFE}{{40,}}"),
    _prefixed("telegram-token", rf"\d{{8,10}}:AA{_URLSAFE}{{32,}}"),
    _bounded(
        "api-key",
        r"(?:gsk_|xai-|pplx-|r8_|do[opr]_v1_|shp(?:at|ss|ca|pa)_|lin_api_|ntn_|sbp_|dckr_pat_"
        r"|hv[sb]\.|glsa_|sntry[su]_|ATATT3|tskey-[a-z]+-|nvapi-|lsv2_[a-z]+_|dp\.[a-z]+\."
        r"|AKCp|cmVmdGtu|sq0(?:csp|atp)-)"
        f"{_URLSAFE}{{24,}}",
    ),
    _bounded("twilio-key", r"SK[0-9a-f]{32}\b"),
    # A trigger that starts at the rarest part keeps the search fast.
    Rule("mailchimp-key", rf"{_START}([0-9a-f]{{32}}-us\d\d?)\b", r"-us\d"),
    # It starts with a number in base64.
    _bounded(
        "discord-token",
        rf"[MNO][DTjz][AEIMQUYcgk]{_URLSAFE}{{21,25}}\.{_URLSAFE}{{6}}\.{_URLSAFE}{{27,}}",
    ),
    _prefixed("jwt", rf"eyJ{_URLSAFE}{{8,}}\.{_URLSAFE}{{8,}}(?:\.{_URLSAFE}+)+"),
    Rule(
        "webhook",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)"
        r"/([A-Za-z0-9/_-]{24,})",
        r"hooks\.slack\.com|com/api/webhooks",
    ),
    Rule(
        "url-password",
        r"""://[^\s:/?#"'<>\\]*:([^\s/"<>\\]+)@[\w\[$%{]""",
        r"""://[^\s:/"]*:[^\s/"]+@""",
        _is_url_password,
    ),
    Rule(
        "url-password",
        r"""://[^\s:/?#"'<>\\]*:([A-Za-z0-9+/=]{8,})@\w""",
        r"""://[^\s:/"]*:[A-Za-z0-9+/=]+@""",
        _is_base64_password,
    ),
    Rule("url-password", r"""\w:([^\s"'`:]+)@(?:tcp|unix)\(""", r"@(?:tcp|unix)\(", is_literal),
    Rule("token", rf"://({_URLSAFE}{{24,}})@\w", rf"://{_URLSAFE}{{24,}}@", looks_random),
    Rule(
        "token",
        rf"(?i)authorization{_QUOTE}\]? ?[:=,] ?{_QUOTE}"
        r"(?:bearer|basic|token|bot|api-?key) +([\w.~+/=-]{8,})",
        "(?i:authorization)",
        _is_credential,
    ),
    Rule(
        "token",
        rf"(?i)authorization{_QUOTE}: ?{_QUOTE}([\w+/=-]{{20,}})",
        "(?i:authorization)",
        looks_random,
    ),
    Rule("token", r"Bearer ([\w.~+/=-]{20,})", "Bearer ", looks_random),
    Rule(
        "token",
        r"(?i)[?&](?:sig|key|x-amz-signature|x-goog-signature)=([\w%.~+/=-]{20,})",
        r"(?i:[?&](?:sig|key)=|-signature=)",
        _is_signature,
    ),
    Rule(
        "password",
        rf"""(?:curl{_ARGUMENTS}(?:-u|--user){_SPACE}{_QUOTE}[^\s:"']+:"""
        rf"|(?:sshpass|mysql(?:dump|admin)?){_ARGUMENTS}-p{_QUOTE}"
        rf"|(?:sshpass|(?:docker|podman){_SPACE}login){_ARGUMENTS}-p{_SPACE}{_QUOTE}"
        rf"""|redis-cli{_ARGUMENTS}-a{_SPACE}{_QUOTE})([^\s"'`\\]{{4,}})""",
        "curl|sshpass|mysql|redis-cli|(?:docker|podman)[^a-z]+login",
        _is_argument,
    ),
    Rule(
        "password",
        r"(?:PASSWORD|IDENTIFIED (?:WITH \w+ )?BY"
        r"|(?i:(?:with|encrypted|login) password|user \S+ identified (?:with \w+ )?by))"
        r" '([^'\n]{4,})'",
        "(?i:password|by) '",
        is_literal,
    ),
    Rule(
        "password",
        rf"(?i)pass(?:word|phrase)(?: for [\w .@-]{{1,30}}?)? is:? {_QUOTE}`?"
        r"""([^\s"'`\\]{5,}[^\s"'`\\.,;])""",
        r"(?i:pass(?:word|phrase) (?:for|is))",
        _is_spoken_password,
    ),
)
