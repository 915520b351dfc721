"""What a name says about the value that it is given."""

import re
from enum import Enum
from functools import lru_cache

from khipumaq.patterns import regex


class Holds(Enum):
    NOTHING = ""
    # A person may have chosen it, so it can be any word.
    PASSWORD = "password"
    SECRET = "secret"
    # A name such as `STRIPE_KEY` or `auth`, whose value counts only if it looks generated.
    MAYBE = "maybe"


_PASSWORD = (
    r"pass(?:word|wd|phrase)|pwd|_pw"
    r"|(?:db|smtp|mail|user|admin|root|redis|mysql|pg|ftp)[_-]?pass"
)
_SECRET = (
    r"secret|token|(?:api|access|account|private|secret|signing|encryption|master|license|app|auth"
    r"|subscription)[_-]?key"
)
_SUFFIX = (
    r"(?:[_-]?(?:\d{1,2}|base|value|data|prod|production|dev|test|staging"
    r"|primary|replica|admin|root|old|new))?"
)

# Both are RE2, and end where the name does.
CONSTANT = r"(?:PASS|SECRET|TOKEN|_KEY|CREDENTIALS?)[A-Z0-9_]*"
_STEM = rf"[_-]key|Key|(?i:{_PASSWORD}|{_SECRET}|pass|auth|credentials?)"
NAME = rf"(?:{CONSTANT}|(?:{_STEM})(?i:{_SUFFIX}))"

_IS_PASSWORD = regex(rf"(?:(?i:{_PASSWORD})|(?:^|_)PASS|^pass)(?i:{_SUFFIX})\Z")
_IS_SECRET = regex(rf"(?i)(?:{_SECRET}){_SUFFIX}\Z")
_IS_NAME = regex(rf"{NAME}\Z")
_IS_ABOUT_ONE = regex(
    r"(?i)(?:public|pub|cache|primary|foreign|idempotency|partition|sort|gpg|host|object|page|next)"
    r"[_-]?(?:key|token)|_(?:file|path|dir|ur[li]|name|ids?|type|header|field|env|var|re|regex"
    r"|pattern|prefix|hash|sha\d*|arn|len|length|size|ttl|expiry|count|limit|max|min|error|label)\Z"
    r"|tokens|tokenizer|bypass|passed|passes|compass"
)


@lru_cache(maxsize=4096)
def holds(name: str) -> Holds:
    if not _IS_NAME.search(name) or _IS_ABOUT_ONE.search(name):
        return Holds.NOTHING
    if _IS_PASSWORD.search(name):
        return Holds.PASSWORD
    return Holds.SECRET if _IS_SECRET.search(name) else Holds.MAYBE


def kind_of(name: str) -> str:
    return "password" if re.search("pass|pw", name, re.IGNORECASE) else "secret"
