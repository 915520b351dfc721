"""Judges by its looks whether a piece of text is a secret, a placeholder, a label or code.

The surroundings of a value say how much its looks must prove. After `mysql -p` it only has to be
`is_password`; in a sentence it has to be `looks_chosen`; under a vague name, `looks_random`.
"""

import base64
import re
from functools import lru_cache
from itertools import pairwise

from khipumaq.text import regex

_PLACEHOLDER = regex(
    r"""\$[A-Za-z_]+$ | \$[A-Z_][A-Z0-9_]*(?:$|[/:.]) | \$\d$ | \$\w+[:.]\w+$
    | %[\w():.]+%$ | %[sdvqr](?:$|\W) | %\(\w+\) | \$\(\( | \\+(?:033|e|x1[bB])\[
    | __\w+__$ | @\w+@$
    | <.*>$ | <[A-Za-z_-]+$ | \{[\w.:\[\]'"()]*\}?$ | \[[\w\s,'"]*\]?$ | \$\([A-Za-z./_-]+(?:$|[ )])
    | .*(?: [$\#]\{[\w#!@. ]+(?:[}:\[(]|$) | \{\{(?:$|[ .$-]|\w+[}.| ]) | <%=
         | \.\.\. | … | \*\*\*\* | •• | (?i:xxxx) | \[redacted: ) | \W+$
    | \([a-z ]+\)?$ | ![a-z]+(?:$|[ ]) | .*\{[a-z_]+\}
    | (?i: (?:your|insert|enter|replace)[-_ ].*(?:key|token|secret|password|here)$
         | (?:pass|passwd|password|pwd?|token|redacted|placeholder|x+)$ )""",
    re.VERBOSE,
)
# The letters that commonly follow each letter in English and in the names that programmers choose.
_FOLLOWERS = (
    "abcdfgiklmnprstuvwxy baegijlorsuy caehiklorstuy dabdeilorsuy eabcdefglmnpqrstvwxy faefilortuy"
    " gaeghilnorsu haeiortu iabcdefglmnoprstvxz jaeosu kaeis labdeilostuy mabdeilmopsu"
    " nacdefgiklnopstuvy oabcdfgiklmnoprstuvwx paehiloprstuy qlu racdegiklmnorstuvy"
    " sacehiklopqstuwy tacehiloprstuy uabcdefgilmnprst vaeio waehinors xaceipt yelmnopst zaeio"
)
_COMMON_PAIRS = frozenset(row[0] + letter for row in _FOLLOWERS.split() for letter in row[1:])
_RUN = regex(r"[A-Za-z0-9]+")
_WORD = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

IS_UUID = regex(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
IS_HEX = regex(r"(?:0x)?(?:[0-9a-f]+|[0-9A-F]+)")
# What services put before the id of a thing, or before a key that is meant to be seen.
PUBLIC_PREFIX = regex(
    r"(?i)(?:pk|pub|public|phc|id|toolu|srvtoolu|msg|req|call|resp|rs|fc|ctc|ctco|fco|ws|chatcmpl"
    r"|cmpl|asst|thread|run|step|file|batch|org|proj|user|usr|ses|sess|session|prt|evt|cus|sub|pi"
    r"|ch|cs|price|prod|plan|acct|dpl|prj|team|gen|sha\d+|md5|test|tmp|trace|task|job|doc)[_.-]"
)
_IS_VERSION = regex(r"[\^~<>=v]{0,2}\d+(?:\.\d+)+(?:[-+.][\w.]{1,12})?")
_IS_LOCATION = regex(
    r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\][\w./\\ @*-]*|\w+://[^@]*|arn:.*|[a-z][\w.-]*(?:/[\w.@-]+)+/?"
    r"|[\w.-]+\.(?:txt|json|ya?ml|toml|env|pem|key|crt|md|py|[jt]sx?|go|rs|rb|sh|html|conf|ini|log"
    r"|sql|db|zip|gz|csv|xml|com|org|net|io|dev|local)(?::[\d:-]+)?"
    r"|[\w./-]+\.[a-z]{1,4}:[\d:-]+"
)
_IS_TECHNICAL = regex(
    r"(?i)(?:.*[-_/])?(?:sha|md|aes|rsa|[hre]s|ed|x|base|utf|tls|ssl|pbkdf|argon|pkcs|oauth|rfc|iso"
    r"|cve|ipv|u?int|float|fido|ntlmv|http|crc|blake|chacha|python|latin|win|ec|ps|secp"
    r"|bytes|[uifv])"
    r"[-_v#]?\d[\d.]*(?:[a-z]{1,2}\d?)?(?:[-_/+].*|array)?|.*-[a-z]+ed|[\d.,x:/+-]+-?[a-z]*|1password.*"
    r"|[\w.+-]+@[\w-]+(?:\.[a-z]+)+|\d{4}-\d\d-\d\d.*|(?:[a-z]+-)+\d"
)
_IS_INFLECTED = regex(
    r".*(?:ed|ing|[ai]ble|ive|al|ly|ry|cy|ent|ant|ous|ure|ect|ful|ic|where|ten|[st]ion|ity|[^s]s"
    r"|less|ness|ment|[ae]nce|text|self|stamp(?:tz)?|gth|ager|ator|only|safe|proof|free)"
)
# A word or a few, a number, and a capital or a sign to satisfy some site's policy.
_IS_TYPICAL = regex(
    r"(?=.*[A-Z!@#$%&*])[A-Za-z][a-z@$013]{2,}[a-z](?:[._-]?[A-Z][a-z]+){0,3}"
    r"(?:[!@#$%&*]\d{1,6}|\d{1,6}[!@#$%&*]{1,3}|(?P<number>\d{2,6}))"
)
# Sizes in bits, HTTP's statuses, and numbers that name an algorithm.
_IS_MEANINGFUL = regex(
    r"1[06]|11|2[04]|32|64|128|160|192|256|384|512|1024|2048|4096|1305|25519|[2-5]0\d|0\d+"
)
_VARIABLE = r"[&*!@:$]{0,2}[A-Za-z_]\w*+(?>(?:(?:[?!]?\.|::|->)[A-Za-z_]\w*+)*)"
IS_VARIABLE = regex(rf"{_VARIABLE}[!?]?")
_IS_EXPRESSION = regex(rf"(?:{_VARIABLE}!?[(\[<{{]|[(\[{{|]|[=>]+(?![\w+/]))[^@#%^]*")

_ORDINARY = frozenset(
    re.findall(
        r"\w+",
        """true false none null nil undefined string str bytes bool boolean integer int number
        object text varchar required optional missing invalid incorrect expired unknown denied
        failed enabled disabled hidden empty unset default value await function lambda return error
        changed include inherit write read origin same option options flag flags username argument
        parameter switch pass passed fail yes no not set ok success present found valid wrong weak
        strong blank correct hashed encrypted masked plain plaintext unchanged any unused files
        compat requisite sufficient prompt bearer basic identifier self this type field input
        confirm confirmed repeat show hide lock icon min max nullable mismatch short long
        passwort kennwort wachtwoord senha parola salasana adgangskode passord heslo sandi""",
    )
)
# A name in code has one of these words far more often than a password does.
_PROGRAMMING = _ORDINARY | frozenset(
    re.findall(
        r"\w+",
        """password passwd pwd pw passphrase secret token key auth cred creds credential credentials
        hash user new old current raw form data config cfg conf settings env args arg opts params
        param req request body var val get schema model name id encoded decoded entered stored
        given provided confirm temp tmp result buffer buf char union callable
        column tls cert ref array byte list map box""",
    )
)
_SENTENCE = frozenset(
    re.findall(
        r"\w+",
        """a an the is are be must should not no too at of to or and your you do does enter please
        least de la le passe chars characters""",
    )
)
_ABOUT_SECRETS = frozenset(
    (
        "password",
        "passwords",
        "passphrase",
        "token",
        "secret",
        "key",
        "passwort",
        "wachtwoord",
        "senha",
    )
)
_MADE_UP = frozenset(
    ("test", "fake", "dummy", "mock", "example", "sample", "placeholder", "valid", "invalid")
)


def is_literal(value: str) -> bool:
    """Whether the value is real, and no placeholder such as `$TOKEN`, `<password>` or `****`."""
    return not _PLACEHOLDER.match(value)


def has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def words_of(value: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(value)]


@lru_cache(maxsize=4096)
def looks_random(value: str) -> bool:
    """Whether few of its neighbouring characters would be neighbours in a word or a number."""
    if len(value) < 8 or value.isdigit():
        return False
    if IS_HEX.fullmatch(value) or IS_UUID.fullmatch(value):
        return has_digit(value) and len(value) >= 12
    pairs = [a + b for run in _RUN.findall(value[:200]) for a, b in pairwise(run)]
    natural = sum(
        pair.isdigit() or (pair.lower() in _COMMON_PAIRS and (pair[0] < "a" or pair[1] >= "a"))
        for pair in pairs
    )
    return len(pairs) >= 5 and natural < 0.6 * len(pairs)


@lru_cache(maxsize=4096)
def looks_generated(value: str) -> bool:
    """Whether it is random enough that the same text elsewhere must be the same secret."""
    if len(value) < 10 or IS_UUID.search(value) or PUBLIC_PREFIX.match(value):
        return False
    if IS_HEX.fullmatch(value):
        # Forty digits, or a few, are as likely a commit.
        return len(value) >= 24 and len(value) != 40 and len(set(value)) > 9
    if re.search(r"\s", value) or not looks_random(value) or len(set(value)) < 8:
        return False
    has_symbols = re.search(r"[!#$%&*(^@?\[{]", value) is not None and has_digit(value)
    runs = [run for run in _RUN.findall(value) if len(run) > 12 or not IS_HEX.fullmatch(run)]
    return has_symbols or any(map(looks_random, runs))


def is_random_throughout(value: str) -> bool:
    """Whether it looks generated and is no name or path with a random part."""
    has_word = any(
        run.isalpha() and not looks_random(run) for run in re.findall(r"[a-z]{7,}", value)
    )
    return looks_generated(value) and not has_word and max(map(len, _RUN.findall(value))) >= 16


def is_expression(value: str) -> bool:
    """Whether unquoted text is the start of a call, an index or the like."""
    if not _IS_EXPRESSION.fullmatch(value):
        return False
    is_unclosed = re.fullmatch(r"[A-Za-z0-9]*[(\[{<][A-Za-z0-9!+*&$]{4,}", value)
    return not (is_unclosed and has_digit(value) and looks_random(value))


def is_jumbled(value: str) -> bool:
    """Whether it is a run of letters and signs that no program would be, whatever its brackets."""
    is_mixed = value != value.lower() and value != value.upper()
    is_long = len(value) >= (10 if is_mixed else 30)
    return is_long and looks_random(value) and _PROGRAMMING.isdisjoint(words_of(value))


def is_well_known(value: str) -> bool:
    """Whether it is a password that some program ships with, which everybody knows."""
    return value in ("postgres", "mysql", "redis", "root", "admin", "guest", "secret", "minioadmin")


def reads_as_code(value: str) -> bool:
    """Whether an unquoted word is more likely a variable or a type than a password."""
    is_telling = "-" not in value and not _PROGRAMMING.isdisjoint(words_of(value))
    return is_telling and not looks_generated(value)


def is_plain_word(value: str) -> bool:
    """Whether it is an uncommon word or two, and no term that a sentence about passwords has."""
    is_word = re.fullmatch(r"[A-Za-z_-]{8,}", value) and not _IS_INFLECTED.fullmatch(value)
    return bool(is_word) and is_password(value) and _PROGRAMMING.isdisjoint(words_of(value))


def is_uncommon(value: str) -> bool:
    """Whether it is plain words, and too long to be a term that happens to stand there."""
    return len(value) >= 10 and not value.isupper() and is_plain_word(value)


def stands_out(value: str) -> bool:
    """Whether it can be the password in a place that may as well hold a type or a remark."""
    return looks_chosen(value) or is_uncommon(value)


def is_typical_password(value: str) -> bool:
    """Whether it has the shape that people give their passwords, and names in code seldom have."""
    if not (found := _IS_TYPICAL.fullmatch(value)) or _IS_TECHNICAL.fullmatch(value):
        return False
    if not found["number"]:
        # `react@18` is a version, and `issue#12` a reference.
        return not re.fullmatch(r"[a-z]+[@#]\d+|\w+#\d+", value)
    is_name = _IS_MEANINGFUL.fullmatch(found["number"]) or reads_as_code(value)
    return value[0].isupper() and not is_name and not re.match(r"Test[A-Z]", value)


def is_counted_out(value: str) -> bool:
    """Whether it mostly runs through the digits or the alphabet, as tests' values and tables do."""
    steps = sum(ord(b) - ord(a) in (0, 1) for a, b in pairwise(value))
    return steps > len(value) / 2


def is_made_up(value: str) -> bool:
    """Whether it says of itself that it is none, as `test-api-key` does."""
    words = words_of(value)
    has_random_part = any(map(looks_random, _RUN.findall(value)))
    return len(words) > 1 and not _MADE_UP.isdisjoint(words) and not has_random_part


@lru_cache(maxsize=4096)
def is_password(value: str) -> bool:
    """Whether a literal in a password's place is one, and no placeholder, label or path."""
    if len(value) < 4 or value != value.strip() or not is_literal(value):
        return False
    if _IS_VERSION.fullmatch(value) or value.startswith("--"):
        return False
    if _IS_LOCATION.fullmatch(value):
        return len(value) >= 16 and not re.search(r"[.: ]", value) and looks_random(value)
    words = words_of(value)
    if " " in value:
        is_sentence = re.match(r"[A-Z][a-z]*\W* [a-z]|[^\x00-\x7f]|[,)+.;]", value)
        is_label = not has_digit(value) and not _ABOUT_SECRETS.isdisjoint(words)
        is_prose = is_sentence or is_label or not _SENTENCE.isdisjoint(words)
        return not is_prose and not _ORDINARY.issuperset(words)
    if has_digit(value) and not (re.search("[:|]", value) and _ORDINARY.issuperset(words or "-")):
        return True
    is_constant = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and reads_as_code(value)
    is_foreign = not value.isascii() and value.rstrip(":").replace("-", "").isalpha()
    return not (is_constant or is_foreign or _ORDINARY.issuperset(words) or value.endswith(":"))


def looks_chosen(value: str) -> bool:
    """Whether a word among ordinary words stands out as a password, as `Summer2024!` does."""
    if len(value) < 6 or " " in value or not value.isascii() or not is_password(value):
        return False
    if is_expression(value) or value.startswith("-") or "://" in value:
        return False
    if looks_generated(value):
        return True
    if _IS_TECHNICAL.fullmatch(value):
        return False
    if IS_VARIABLE.fullmatch(value) and len(words_of(value)) > 1 and reads_as_code(value):
        return value[-2:].isdigit()
    is_mixed = has_digit(value) or re.search(r"[A-Za-z][!@#$%^&*]+[A-Za-z]", value) is not None
    return is_mixed and re.search("[A-Za-z]", value) is not None


def from_base64(value: str) -> str:
    """Return the text that the value encodes, or nothing if it encodes none."""
    try:
        padded = value + "=" * (-len(value) % 4)
        text = base64.b64decode(padded, altchars="-_", validate=True).decode()
    except ValueError:
        return ""
    return text if "".join(text.split()).isprintable() else ""
