"""Secrets that can be told only by the name they are given: `DB_PASSWORD=…`, `"api_key": "…"`.

The hard part is to leave code alone, where the same names are given variables, calls and types.
"""

import re
from collections.abc import Iterator

import re2

from khipumaq.patterns import regex
from khipumaq.redaction.names import CONSTANT, NAME, Holds, holds, kind_of
from khipumaq.redaction.values import has_digit, is_literal, is_wordy, looks_random

MAX_NAME_LENGTH = 60

# A name, and unless it is a constant or a flag the start of what assigns to it. It reads the
# same in a raw JSON line.
TRIGGER = (
    rf"""{NAME}(?:[\\"'\]*]*(?:[ \t]|\\+t)*[:=]|>| string +=)|--[\w-]*{NAME}|{CONSTANT}"""
    r"|aws_secret_access_key|login \S+\s+password"
)

_CANDIDATE = re2.compile(TRIGGER)
_NAME_SO_FAR = regex(r"(?!(?<=\\)[nrt])[\w.-]*\Z")
# Repeated groups are atomic, not possessive: Python 3.11.2 (Debian 12) matches those wrongly.
_ASSIGNMENT = regex(
    r"""(?:login[ ]\S+\s+)? (?P<name>[\w.-]{1,120}+) (?:\\*+["'])? \]? \*{0,2}
    (?: (?P<tag>>) (?=[^<\n]{1,500}</)
      | ,? \s{1,40} \\*+["']? value \\*+["']? :[ ]?
      | (?: :[ ]?&?[\w\[\]]{1,16} (?:[ ]\|[ ]\w+)? (?=[ ]=[ ]) | [ ]string )?
        (?P<operator>[ \t]*+ (?::=|=>|=|:) (?:\*\*(?=[ ]))? [ \t]*+)
      | ,\\*+"value\\*+":
      | (?P<comma>,[ ]?) (?=\\*+["'])
      | (?P<space>[ ]) )
    (?: [brf]? (?P<quote>\"{3}|'{3}|\\*+["'`])
        (?P<quoted>(?>(?:(?!(?P=quote))(?:\\.|[^\\\n])){1,4000})) (?P=quote)
      | (?P<bare>[^\s"'`\\]{1,4000}) )""",
    re.VERBOSE,
)
_NEXT_SETTING = regex(r"[&;,][A-Za-z][\w-]{2,40}=|</")
# What comes before a name whose value follows after just a space or a comma.
_SETS_WITH_SPACE = regex(r"(?:^|\s|\\n|\")(?:ENV|ARG|#define|set|setx|setenv) \Z")
_SETS_WITH_COMMA = regex(r"\(\\*[\"']\Z")

_VARIABLE = r"[&*!@:]{0,2}[A-Za-z_]\w*+(?>(?:(?:[?!]?\.|::|->)[A-Za-z_]\w*+)*)"
_IS_VARIABLE = regex(rf"{_VARIABLE}[!?]?")
_IS_EXPRESSION = regex(rf"(?:{_VARIABLE}!?[(\[<{{]|[(\[{{|]|[=>]+(?![\w+/]))[^@#$%^]*")
_IS_VERSION = regex(r"[\^~<>=v]{0,2}\d+(?:\.\d+)+(?:[-+.][\w.]{1,12})?")
_IS_UUID = regex(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_IS_HEX = regex(r"(?i)[0-9a-f]+")
_IS_PATH = regex(r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\][\w./\\ @-]*|\w+://[^@]*")
_ABOUT_SECRETS = regex(r"pass|pwd|secret|token|key|cred|auth|hash", re.IGNORECASE)
_ORDINARY_WORD = regex(
    r"true|false|none|null|nil|undefined|string|bytes|bool|boolean|integer|number|object|text"
    r"|varchar|required|optional|missing|invalid|incorrect|expired|unknown|denied|failed|enabled"
    r"|disabled|hidden|empty|unset|default|value|await|function|lambda|return|error|changed"
    r"|include|inherit|write|read|same-origin|options?|flags?|username|argument|parameter|switch|pass",
    re.IGNORECASE,
)


def assigned_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each."""
    examined_to = 0
    for candidate in _CANDIDATE.finditer(text):
        if (at := candidate.start()) < examined_to:
            continue
        before = _NAME_SO_FAR.search(text[max(0, at - MAX_NAME_LENGTH) : at])
        found = _ASSIGNMENT.match(text, at - len(before[0] if before else ""))
        if not found or holds(name := found["name"]) is Holds.NOTHING or not _assigns(found):
            continue
        if found["quoted"]:
            if is_secret(name, found["quoted"]):
                examined_to = found.end()
                yield *found.span("quoted"), kind_of(name)
            continue
        value = _NEXT_SETTING.split(found["bare"], 1)[0].rstrip(",;.:)]}")
        start, end = found.start("bare"), found.start("bare") + len(value)
        if _is_bare_secret(found, value):
            examined_to = end
            yield start, end, kind_of(name)
        elif len(value) > MAX_NAME_LENGTH:
            # Trying every name inside a long run again would take quadratic time.
            examined_to = end - MAX_NAME_LENGTH


def is_secret(name: str, value: str) -> bool:
    """Whether a literal that is given this name is a secret."""
    held = holds(name[-MAX_NAME_LENGTH:])
    if held is Holds.NOTHING or value != value.strip() or not is_literal(value):
        return False
    if _ORDINARY_WORD.fullmatch(value) or _IS_VERSION.fullmatch(value):
        return False
    is_base64 = len(value) >= 16 and looks_random(value) and not re.search(r"[._ -]", value)
    if _IS_PATH.fullmatch(value) and not is_base64:
        return False
    is_label = " " in value or (value.isupper() and "_" in value) or value.lower() in name.lower()
    if is_label and _ABOUT_SECRETS.search(value) and not has_digit(value):
        return False
    if held is Holds.PASSWORD:
        return len(value) >= 4 and not (name == "pass" and " " in value)
    if held is Holds.MAYBE:
        return _is_generated(name, value)
    # A parser's token is a word or a pattern.
    is_lexer_name = name.lower().endswith("token") and not name.isupper()
    is_word = "[" in value or (not has_digit(value) and not looks_random(value))
    return len(value) >= 8 and " " not in value and not (is_lexer_name and is_word)


def _is_generated(name: str, value: str) -> bool:
    """Most things called a key are ids, digests or paths. An environment's are often hex."""
    if _IS_UUID.fullmatch(value) or (_IS_HEX.fullmatch(value) and not name.isupper()):
        return False
    if "/" in value and is_wordy(value.lstrip("/").partition("/")[0]):
        return False
    return re.fullmatch(r"[\w+/=-]{16,}", value) is not None and looks_random(value)


def _assigns(found: re.Match[str]) -> bool:
    """A space or a comma assigns only after a flag, or in a few well-known forms."""
    name, start = found["name"], found.start("name")
    before = found.string[max(0, start - 12) : start]
    if name.lower() == "pass" and "=" not in (found["operator"] or ""):
        # `PASS: TestName` is a test runner's, and `all tests pass: …` is prose.
        return name == "pass" and not re.search(r"\w \Z", before)
    if not (found["space"] or found["comma"]) or name.startswith("--") or start > found.start():
        return True
    if found["space"]:
        return _SETS_WITH_SPACE.search(before) is not None
    is_next_name = re.fullmatch(r"[A-Z_]+", found["quoted"] or "_")
    return name.isupper() and not is_next_name and _SETS_WITH_COMMA.search(before) is not None


def _is_bare_secret(found: re.Match[str], value: str) -> bool:
    """Without quotes, the value may as well be a variable, a call, a type or prose."""
    name, text = found["name"], found.string
    if not is_secret(name, value) or _IS_EXPRESSION.fullmatch(value) or value.startswith("--"):
        return False
    following = text[found.start("bare") + len(value) :][:1]
    # As in a shell or an .env file, where a value is never a variable.
    is_setting = found["operator"] == "=" and (name.isupper() or name.startswith("--"))
    if found["tag"] or (found["operator"] is None and not name.startswith("--")):
        return True
    if not _IS_VARIABLE.fullmatch(value):
        return is_setting or _is_telling(name, value, is_prose=bool(found["space"]))
    if re.search(r"\.|::|->", value):
        has_random_part = any(
            len(part) >= 16 and looks_random(part) and not _is_about_secrets(part)
            for part in value.split(".")
        )
        return has_random_part or (is_setting and value[-2:].isdigit())
    ends_argument = following in (",", ")")
    if is_setting:
        is_constant = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value)
        return not is_constant and (not ends_argument or has_digit(value) or not is_wordy(value))
    if holds(name) is Holds.PASSWORD:
        return _is_password(found, value, following)
    return not _is_about_secrets(value) and (looks_random(value) or value[-3:].isdigit())


def _is_about_secrets(value: str) -> bool:
    return re.search(r"(?:^|_)(?:pass|secret|token|key)|Pass|Secret|Token|Key", value) is not None


def _is_telling(name: str, value: str, is_prose: bool) -> bool:
    if holds(name) is Holds.PASSWORD and name != "pass" and (not is_prose or value.count("-") > 1):
        return True
    return looks_random(value) or (has_digit(value) and not value.isdigit())


def _is_password(found: re.Match[str], value: str, following: str) -> bool:
    """`password: swordfish` and `password = hunter2`, but not `password = user_password`."""
    name, operator = found["name"], found["operator"] or ""
    if name.startswith(("self.", "this.")) or len(value) < 6:
        return False
    if has_digit(value):
        return not re.fullmatch(r"(?i)(?:\w+_|new|old)?(?:pass(?:word|wd)?|pwd)_?\d", value)
    if not is_wordy(value) and "_" not in value:
        return len(value) >= 8 and not _is_about_secrets(value)
    stands_alone = following in ("", "\n", "\r", "\\", "&") or (
        operator == "=" and following in " ;\"'"
    )
    is_variable = operator.startswith(" ") and _ABOUT_SECRETS.search(value)
    is_one_word = value.isalpha() and value[1:].islower()
    return stands_alone and is_one_word and not is_variable and name != "pass"
