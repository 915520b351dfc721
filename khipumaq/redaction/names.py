"""What a name says about the value that it is given."""

import re
from enum import Enum
from functools import lru_cache

from khipumaq.redaction import values
from khipumaq.text import regex

MAX_LENGTH = 60


class Holds(Enum):
    NOTHING = ""
    # A person may have chosen it, so it can be any word.
    PASSWORD = "password"
    SECRET = "secret"
    # A name such as `STRIPE_KEY` or `auth`, whose value counts only if it looks generated.
    MAYBE = "maybe"


_PASSWORD = (
    r"pass(?:wor[dt]|wd|phrase|code)|pwd|(?:[_.-]|bind|root|admin|db)pw|[_.-]pass|psk|authtok|mnemonic"
    r"|seed_?phrase|masterauth"
    r"|(?:db|smtp|mail|user|admin|root|redis|mysql|pg|ftp|ssh|require|store|key|auth|login)pass"
)
_SECRET = (
    r"secret(?:_?string)?|token|(?:api|access|account|private|secret|signing|encryption|master"
    r"|license|app|auth|subscription|shared|webhook|hmac|jwt)[_-]?key"
)
_SUFFIX = (
    r"(?:[_-]?(?:\d{1,2}|base|value|data|prod|production|dev|test|staging"
    r"|primary|replica|admin|root|old|new))?"
)

# These end where the name does.
_CONSTANT = r"(?:PASS|SECRET|TOKEN|_KEY|CREDENTIAL)[A-Z0-9_]*"
_TELLING = rf"(?i:(?:{_PASSWORD}|{_SECRET}|^-*pass|^pw){_SUFFIX})"
_VAGUE = (
    rf"(?i:(?:key|auth|credential|salt|sessid|totp_seed){_SUFFIX}|(?:_|api)keys|^tokens|credentials)"
    r"|sessionid|_PIN"
)
# For triggers, in which each alternative costs time: the ends of the same names, and a few more.
TELLING_END = (
    r"(?:(?i:p(?:ass(?:wor[dt]|wd|phrase|code)|wd?|sk)|secret(?:_?string)?|token|mnemonic|dphrase"
    r"|rauth|htok|(?:pi|ss|nt|te|et|ng|on|er|se|pp|th|ed|ok|ac|wt)[_-]?key)"
    rf"(?i:{_SUFFIX})|[Pp]ass|(?:PASS|SECRET|TOKEN)(?:WORD)?(?:_[A-Z0-9_]*)?|_(?:PIN|AUTH|KEY_\w*))"
)
VAGUE_END = (
    r"(?:(?i:key(?:s|[_-]?(?:\d+|data|value))?|auth|credentials?|salt|sessid|totp_seed)|sessionid)"
)

_IS_PASSWORD = regex(
    rf"(?i:(?:{_PASSWORD}|^-*pass|^pw){_SUFFIX})\Z|(?:_PIN|REDIS_AUTH|PASSWORD_(?:DB|[A-Z]+SQL|REDIS))\Z"
)
_IS_SECRET = regex(rf"(?i)(?:{_SECRET}){_SUFFIX}\Z")
_IS_NAME = regex(rf"(?:{_CONSTANT}|{_TELLING}|{_VAGUE})\Z")
_IS_ABOUT_ONE = regex(
    r"(?i)(?:public|pub|publishable|cache|foreign|idempotency|partition|sort|gpg|host|object|page"
    r"|next[a-z]*|continuation|site|row|routing|dedupe?|starting|websocket|s3|sequence|lock|creation|idempotent)[_-]?(?:key|token)|^key\Z"
    r"|_(?:file|path|dir|ur[li]|name|ids?|type|header|field|env|var|re|regex|pattern|prefix|hash"
    r"|sha\d*|arn|len|length|size|ttl|expiry|count|limit|max|min|error|label|chars|format)\Z"
    r"|(?:client|request|update)(?-i:Token)|[a-z_]tokens|tokenizer|bypass|passed|passes|compass|oldpwd|(?:first|second|render|one)_pass"
)
# The name of an action, a message or a reference: `RESET_PASSWORD`, `existingSecret`.
_IS_ABOUT_USING_ONE = regex(
    r"(?i)(?:^|[_.-])(?:reset|change|forgot|show|hide|invalid|weak|wrong|missing|enter|update"
    r"|set[_-]|existing|errors?|labels?|messages?|no|has|use|is|require[_-])[_.-]?(?:pass[wp]|secret|token)"
    r"|pull_?secret"
)
_QUALIFIERS = frozenset(("x", "aws", "access", "refresh", "current", "confirm", "reset", "input"))
_IS_LOGIN = regex(r"(?:_AUTH|^auth|(?i:credentials?))\Z")
_IS_LEXER_NAME = regex(r"(?:token|Token)\Z")


@lru_cache(maxsize=4096)
def holds(name: str) -> Holds:
    name = name[-MAX_LENGTH:]
    if not _IS_NAME.search(name) or _IS_ABOUT_ONE.search(name):
        return Holds.NOTHING
    if _IS_ABOUT_USING_ONE.search(name.lstrip("-")):
        return Holds.MAYBE
    if _IS_PASSWORD.search(name):
        return Holds.PASSWORD
    return Holds.SECRET if _IS_SECRET.search(name) else Holds.MAYBE


def is_secret_file(path: str) -> bool:
    """Whether a file, or a variable, has such a name that all it holds is one secret."""
    name = path.removesuffix(".txt").rpartition("/")[2]
    held = holds(name)
    is_named = held in (Holds.PASSWORD, Holds.SECRET) or (held is Holds.MAYBE and name.isupper())
    is_placed = re.search(r"\.key\Z|\bsecrets/[\w-]+(?:\.txt)?\Z", path) is not None
    return (is_named and path != "/etc/passwd" and name != "PWD") or is_placed


def kind_of(name: str) -> str:
    return "password" if re.search("pass|pw", name, re.IGNORECASE) else "secret"


def is_secret(name: str, value: str) -> bool:
    """Whether a literal that is given this name is a secret."""
    if (login := re.fullmatch(r"[\w.@-]+[:/](\S+)", value)) and _IS_LOGIN.search(name):
        return values.stands_out(login[1]) and values.is_literal(value) and "/" not in login[1]
    held = holds(name)
    if held is Holds.PASSWORD and (name.isupper() or "phrase" in name) and value.count(" ") > 2:
        # Under such a name, even a sentence is no label.
        return values.is_literal(value) and not values.reads_as_code(value)
    if held is Holds.NOTHING or not values.is_password(value):
        return False
    if held is Holds.MAYBE:
        return _is_generated(name, value)
    # As in `ACCESS_TOKEN = "access_token"`.
    if not values.has_digit(value) and _repeats(name, value):
        return False
    if name.lower() in ("pass", "pw"):
        return " " not in value and (len(value) >= 6 or values.has_digit(value))
    if held is Holds.PASSWORD:
        return True
    if name.lower().endswith("token") and re.fullmatch(r"0x[0-9a-fA-F]{40}", value):
        # The address of a contract.
        return False
    if _IS_LEXER_NAME.search(name) and ("[" in value or not values.has_digit(value)):
        # A parser's token is a word or a pattern.
        is_phrase = value.count("-") > 1 and values.is_plain_word(value)
        return is_phrase or ("[" not in value and len(value) >= 12 and values.looks_random(value))
    is_one_word = " " not in value or (name.isupper() and not values.reads_as_code(value))
    return len(value) >= 8 and is_one_word and not values.is_made_up(value)


def _repeats(name: str, value: str) -> bool:
    """Whether the value is one more name for the thing: a header, a selector, a message's key."""
    words, named = set(values.words_of(value)), values.words_of(name)
    is_reference = re.search(r"[.#\[]", value) or not _QUALIFIERS.isdisjoint(words)
    return (words <= set(named) and words != {"secret"}) or bool(
        is_reference and named[-1] in words
    )


def _is_generated(name: str, value: str) -> bool:
    """Whether the value of a `key` is a secret.

    Most are ids, digests or paths; an environment's are often hex.
    """
    if values.IS_UUID.search(value) or len(value) < (16 if value.isalnum() else 12):
        return False
    if values.IS_HEX.fullmatch(value):
        is_telling = (
            name.isupper()
            or re.search(rf"(?:{_TELLING}|sessionid|(?i:api_?keys))\Z", name) is not None
        )
        return is_telling and values.looks_random(value)
    return values.looks_generated(value.removeprefix("base64:")) and not re.search(
        "[.:]\\w+[.:]", value
    )
