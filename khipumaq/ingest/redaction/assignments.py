"""Secrets that can be told only by the name they are given: `DB_PASSWORD=…`, `"api_key": "…"`.

The hard part is to leave code alone, where the same names are given variables, calls and types.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import re2

from khipumaq.ingest.redaction.values import IDENTIFIER, has_digit, is_literal, looks_random

_NAME = (
    r"(?:_PASS|(?i:pass(?:word|wd|phrase)|(?:db|smtp|mail|user|admin|redis|mysql|pg|ftp)[_-]?pass"
    r"|pwd|secret|token|credential|_auth"
    r"|(?:api|access|account|private|secret|signing|encryption|master|license|app|auth|subscription)"
    r"[_-]?key))(?i:[_-]?(?:\d{1,2}|base|value|prod|production|dev|test|staging))?"
)
# A name and the start of what assigns to it. It reads the same in a raw JSON line.
TRIGGER = rf"""{_NAME}(?:[\\"'\]*]*(?:[ \t]|\\+t)*[:=]|>| string +=)|--[\w-]*{_NAME} """

_CANDIDATE = re2.compile(TRIGGER)
_SECRET_NAME = re.compile(rf"{_NAME}\Z")
_ASSIGNMENT = re.compile(
    r"""(?P<name>[\w.-]+?) (?:\\*["'])? \]? \**
    (?: (?P<tag>>) (?=[^<\n]+</)
      | (?: :[ ]?&?[\w\[\]]{1,16} (?=[ ]=[ ]) | [ ]string )?
        (?P<operator>[ \t]* (?::=|=>|=|:) (?:\*\*(?=[ ]))? [ \t]*)
      | (?P<space>[ ]) )
    (?: [brf]? (?P<quote>\\*["'`]) (?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n])){1,4000}) (?P=quote)
      | (?P<bare>(?:(?![&;,][\w -]{1,40}=|</)[^\s"'`\\]){1,4000}) )""",
    re.VERBOSE,
)
_NAME_SO_FAR = re.compile(r"[\w.-]*\Z")
_CALL = re.compile(rf"(?:{IDENTIFIER.pattern})?[(\[]|{IDENTIFIER.pattern}[<{{]|[=>|~+{{]")
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\][\w./\\ @-]*|\w+://[^@]*")
_PASSWORD_NAME = re.compile(r"pass|pwd", re.IGNORECASE)
_ABOUT_SECRETS = re.compile(r"pass|pwd|secret|token|key|cred|auth|hash", re.IGNORECASE)
_ORDINARY_WORD = re.compile(
    r"true|false|none|null|nil|undefined|string|bytes|bool|boolean|integer|number|object|text"
    r"|varchar|required|optional|missing|invalid|incorrect|expired|unknown|denied|failed|enabled"
    r"|disabled|hidden|empty|unset|default|value|await|function|lambda|return|error|changed"
    r"|include|inherit|write|read|same-origin|option|flag|argument|parameter|switch",
    re.IGNORECASE,
)


def assigned_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each."""
    for candidate in _CANDIDATE.finditer(text):
        at = candidate.start()
        before = _NAME_SO_FAR.search(text[max(0, at - 60) : at])
        found = _ASSIGNMENT.match(text, at - len(before[0] if before else ""))
        if not found or not _is_secret_name(name := found["name"]):
            continue
        if found["space"] and not name.startswith("--"):
            continue
        if found["quoted"]:
            if is_secret(name, found["quoted"]):
                yield *found.span("quoted"), kind_of(name)
        elif _is_bare_secret(found, value := found["bare"].rstrip(",;.:)]}")):
            yield found.start("bare"), found.start("bare") + len(value), kind_of(name)


def is_secret_field(name: str, value: str) -> bool:
    """The same judgement for a member of a JSON object."""
    return _is_secret_name(name[-60:]) and is_secret(name, value)


@lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def kind_of(name: str) -> str:
    return "password" if _PASSWORD_NAME.search(name) else "secret"


def is_secret(name: str, value: str) -> bool:
    """Whether a literal that is given such a name is a secret."""
    if not is_literal(value) or _ORDINARY_WORD.fullmatch(value) or value != value.strip():
        return False
    is_base64 = len(value) >= 32 and looks_random(value) and not re.search(r"[._-]", value)
    if _PATH.fullmatch(value) and not is_base64:
        return False
    is_label = " " in value or "_" in value or value.isupper() or value.lower() in name.lower()
    if is_label and _ABOUT_SECRETS.search(value) and not has_digit(value):
        return False
    if kind_of(name) == "password":
        return len(value) >= 4
    if len(value) < 8 or " " in value:
        return False
    # A parser's token is a word too.
    is_lexer_name = name.lower().endswith("token") and not name.isupper()
    return has_digit(value) or looks_random(value) or not is_lexer_name


def _is_bare_secret(found: re.Match[str], value: str) -> bool:
    """Without quotes, the value may as well be a variable, a call, a type or prose."""
    name = found["name"]
    if not is_secret(name, value) or _CALL.match(value):
        return False
    if found["tag"] or (looks_random(value) and not re.search(r"[a-z]{3}\.[A-Za-z]{3}", value)):
        return True
    is_password = kind_of(name) == "password"
    is_setting = found["operator"] == "=" and (name.isupper() or name.startswith("--"))
    if not IDENTIFIER.fullmatch(value):
        is_prose = found["space"] and not has_digit(value)
        return is_setting or (
            not is_prose and (is_password or (has_digit(value) and not value.isdigit()))
        )
    following = found.string[found.start("bare") + len(value) :][:1]
    if is_setting:
        return "." not in value and not value.isupper() and following not in (",", ")")
    digits = sum(map(str.isdigit, value))
    if (
        not is_password
        or name.startswith(("self.", "this."))
        or not re.fullmatch(r"\w{6,}[!?]?", value)
    ):
        return False
    if digits >= 2 or (digits and not _ABOUT_SECRETS.search(value)):
        return True
    is_variable = _ABOUT_SECRETS.search(value) or not (value.isalpha() and value[1:].islower())
    stands_alone = following in ("", "\n", "\r", "\\", "&") or (
        found["operator"] == "=" and following in " ;\"'"
    )
    return stands_alone and not is_variable
