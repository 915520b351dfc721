"""Secrets that can be told by their shape or by the few characters around them.

Patterns are RE2, which takes linear time on any input. The secret is a pattern's first group,
or the whole match if it has none.
"""

import re
from collections.abc import Callable, Iterator

import re2

from khipumaq.redaction import values
from khipumaq.redaction.finder import RAW_JUMBLE, RAW_QUOTE, Finder
from khipumaq.redaction.spans import Span
from khipumaq.redaction.values import has_digit, is_literal, looks_random
from khipumaq.text import regex

# Not inside a word or a base64 blob; but a URL's escape ends a word.
_START = r"(?:^|[^A-Za-z0-9_+-]|%[0-9A-Fa-f]{2})"
_URLSAFE = "[A-Za-z0-9_-]"
_QUOTE = r"""["']?"""

_AUTHORIZATION = (
    rf"(?i:authorization)(?:{RAW_QUOTE})?\]? ?[:=, ] ?(?:{RAW_QUOTE})?(?:\w+ +)?[\w.~+/=-]{{8}}"
)

_CRYPT = r"\$(?:[156y]|2[aby]|apr1|argon2id?)\$"
_PEM_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PEM_LINE = "[A-Za-z0-9+/]{16,}={0,2}"
# Between the lines of a key: newlines, escaped or not, and the margins of listings and diffs.
_PEM_GAP = r"""(?:\n[\w./@-]+[:-]\d+[:-]|\n[\w./@-]+:|[\s"',+>#*|:→0-9\\-])"""
_PEM_BYTES = 2**14

_TELLING_WORD = "sk|rk|ak|key|secret|token|tok|tkn|pat|api|apikey|live|prod|auth|access"
_PREFIX = r"(?:[a-z][a-z0-9]{1,11}|[A-Z]{2,12})[_.-](?:[A-Za-z0-9]{1,10}[_-]){0,3}"
# The ids in every line of a transcript have tails of 24 characters, or of hex digits.
_VENDORS_TRIGGER = (
    r"""(?:^|[\s"'`=:(>→]|\\[nrt])[+-]?(?:[a-z][a-z0-9]*|[A-Z]+)"""
    r"(?:(?:[_-][A-Za-z0-9]+)*[_-][0-9a-f]*[g-zA-Z][A-Za-z0-9]{24}"
    r"|\.(?:[A-Za-z0-9]+[_-])*[A-Za-z]*[0-9]+[A-Za-z][A-Za-z0-9]{8})"
    rf"|(?i:{_TELLING_WORD})[_-][A-Za-z0-9]{{16}}"
)


def _rule(
    kind: str, pattern: str, trigger: str, confirm: Callable[[str], bool] = bool, reach: int = 0
) -> Finder:
    def find(text: str) -> Iterator[Span]:
        compiled = re2.compile(pattern)
        for found in compiled.finditer(text):
            start, end = found.span(1 if compiled.groups else 0)
            if confirm(text[start:end]):
                yield Span(start, end, kind)

    return Finder(trigger, find, after=reach, before=reach)


def _start_of(token: str) -> str:
    """Return a trigger for the token, without its long tail."""
    return re.sub(r"\{\d\d,\}$", "{4}", token).removesuffix(r"\b")


def _prefixed(kind: str, token: str) -> Finder:
    """Make a finder for a token whose prefix is so unlikely that it counts wherever it stands."""
    return _rule(kind, token, _start_of(token))


def _bounded(kind: str, token: str) -> Finder:
    """Make a finder for a token whose prefix also occurs inside words and blobs, or starts
    a name.
    """
    return _rule(kind, f"{_START}({token})", _start_of(token), _is_no_name)


def _is_no_name(token: str) -> bool:
    return is_literal(token) and (looks_random(token) or bool(re.search(r"[A-Za-z0-9]{16}", token)))


def _is_mostly_base64(key: str) -> bool:
    """Whether the text between the markers is a key, and not code that mentions both markers."""
    return sum(map(len, re.findall(r"[A-Za-z0-9+/]{20,}", key))) > len(key) / 8


def _is_url_password(value: str) -> bool:
    is_port = re.match(r"\d+[?#,]", value)
    return is_literal(value) and not is_port


def _is_base64_password(value: str) -> bool:
    return looks_random(value) and not re.match(r"\d+/", value)


def _is_vendors_token(token: str) -> bool:
    """Whether it is a prefix and a random tail, and no id. A telling prefix needs less."""
    prefix, tail = re.split(r"[_.-](?=[A-Za-z0-9]{12})", token, maxsplit=1)
    words = set(re.split(r"[_.-]", prefix.lower()))
    if values.PUBLIC_PREFIX.match(token) or words & {"pk", "pub", "public", "id"}:
        return False
    is_mixed = not values.IS_HEX.fullmatch(tail) and has_digit(tail)
    is_mixed &= tail not in (tail.lower(), tail.upper()) or token[len(prefix)] == "_"
    is_telling = any(re.fullmatch(_TELLING_WORD, word) for word in words)
    if is_telling and values.IS_HEX.fullmatch(tail):
        return len(tail) >= 24 and looks_random(tail)
    return values.looks_generated(tail) and (is_telling or (is_mixed and len(tail) >= 30))


def _is_signature(value: str) -> bool:
    return looks_random(value) and not re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]+){4}", value)


def _is_credential(value: str) -> bool:
    is_name = re.search(r"(?i)token|key|secret|credential|header|auth|scheme", value)
    return is_literal(value) and (has_digit(value) or looks_random(value) or not is_name)


def _is_hash(value: str) -> bool:
    return looks_random(value[-22:])


FINDERS = (
    _rule(
        "private-key",
        rf"-----BEGIN {_PEM_LABEL}(?:[^-]|-[^-]|--[^-])*-*-----END {_PEM_LABEL}",
        "PRIVATE KEY",
        _is_mostly_base64,
        reach=_PEM_BYTES,
    ),
    # Output is often cut, which leaves a key without its end or its start.
    _rule(
        "private-key",
        rf"-----BEGIN {_PEM_LABEL}(?:{_PEM_GAP}|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*"
        rf"{_PEM_LINE}(?:{_PEM_GAP}+{_PEM_LINE})*",
        "PRIVATE KEY",
        reach=_PEM_BYTES,
    ),
    _rule(
        "private-key",
        rf"(?:[A-Za-z0-9+/]{{40,}}={{0,2}}{_PEM_GAP}+)+[A-Za-z0-9+/=]*{_PEM_GAP}*"
        rf"-----END {_PEM_LABEL}",
        "PRIVATE KEY",
        reach=_PEM_BYTES,
    ),
    _rule(
        "private-key",
        rf"Private-Lines: \d+{_PEM_GAP}+?({_PEM_LINE}(?:{_PEM_GAP}+{_PEM_LINE})*)",
        "Private-Lines: ",
        reach=_PEM_BYTES,
    ),
    _prefixed("private-key", "AGE-SECRET-KEY-1[0-9A-Z]{50,}"),
    _prefixed("anthropic-key", f"sk-ant-{_URLSAFE}{{20,}}"),
    _prefixed("openai-key", f"sk-(?:proj|svcacct|admin)-{_URLSAFE}{{20,}}"),
    _rule("api-key", f"{_START}(sk-{_URLSAFE}{{20,}})", r"sk-[\w-]*[0-9A-Z]", _is_no_name),
    _prefixed("github-token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"),
    _prefixed("gitlab-token", f"(?:gl(?:pat|ptt|rt|dt)-|GR1348941){_URLSAFE}{{20,}}"),
    _bounded("gitlab-token", f"gl(?:ft|cbt|imt|soat|oas|agent|ffct)-{_URLSAFE}{{20,}}"),
    _rule(
        "aws-key",
        rf"{_START}((?:AKIA|ASIA|ABIA|ACCA)[0-9A-Z]{{16}})\b",
        "A[KSB]IA|ACCA",
        _is_no_name,
    ),
    _bounded("google-key", f"AIza{_URLSAFE}{{35,}}"),
    _prefixed("google-token", rf"ya29\.[A-Za-z0-9_.-]{{30,}}|GOCSPX-{_URLSAFE}{{20,}}"),
    _prefixed("slack-token", r"xox[abeoprs]-[A-Za-z0-9-]{16,}|xapp-\d-[A-Za-z0-9-]{16,}"),
    _prefixed("stripe-key", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}"),
    _bounded("npm-token", "npm_[A-Za-z0-9]{36,}"),
    _prefixed("pypi-token", f"pypi-Ag{_URLSAFE}{{40,}}"),
    _bounded("huggingface-token", "hf_[A-Za-z0-9]{30,}"),
    _prefixed("sendgrid-key", rf"SG\.{_URLSAFE}{{20,24}}\.{_URLSAFE}{{40,}}"),
    _rule("telegram-token", rf"\d{{8,10}}:AA{_URLSAFE}{{32,}}", r"\d:AA"),
    _bounded(
        "api-key",
        r"(?:gsk_|xai-|pplx-|r8_|do[opr]_v1_|shp(?:at|ss|ca|pa)_|lin_api_|ntn_|sbp_|dckr_pat_"
        r"|hv[sb]\.|glsa_|sntry[su]_|ATATT3|tskey-[a-z]+-|nvapi-|lsv2_[a-z]+_|dp\.[a-z]+\."
        r"|AKCp|cmVmdGtu|sq0(?:csp|atp)-|dapi|NRAK-|PMAK-|pul-|rubygems_|figd_|fo1_|sb_secret_"
        r"|sha256~)"
        f"{_URLSAFE}{{24,}}",
    ),
    _rule("twilio-key", rf"{_START}(SK[0-9a-f]{{32}})\b", "SK[0-9a-f]{5}"),
    # A trigger that starts at the rarest part keeps the search fast.
    _rule("mailchimp-key", rf"{_START}([0-9a-f]{{32}}-us\d\d?)\b", r"-us\d"),
    # It starts with a number in base64.
    _rule(
        "discord-token",
        rf"{_START}([MNO][DTjz][AEIMQUYcgk]{_URLSAFE}{{21,25}}\.{_URLSAFE}{{6}}"
        rf"\.{_URLSAFE}{{27,}})",
        rf"[MNO][DTjz][AEIMQUYcgk][0-5w-z][MNO][DTjz]{_URLSAFE}+\.",
    ),
    _rule("jwt", rf"eyJ{_URLSAFE}{{8,}}\.{_URLSAFE}{{8,}}(?:\.{_URLSAFE}+)+", rf"eyJ{_URLSAFE}+\."),
    _rule(
        "webhook",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)"
        r"/([A-Za-z0-9/_-]{24,})",
        r"hooks\.slack\.com|com/api/webhooks",
    ),
    _rule(
        "webhook",
        r"https://[^\s/]+(?:/[\w-]+)*/(?:web)?hooks?/([A-Za-z0-9]{24,})",
        rf"hooks?/[A-Za-z0-9]*{RAW_JUMBLE}",
        values.is_random_throughout,
    ),
    _rule(
        "url-password",
        r"""://[^\s:/?#"'<>\\]*:([^\s/"<>\\]+)@[\w\[$%{]""",
        r"""://[^\s:/"]*:[^\s/"]+@""",
        _is_url_password,
    ),
    _rule(
        "url-password",
        r"""://[^\s:/?#"'<>\\]*:([A-Za-z0-9+/=]{8,})@\w""",
        r"""://[^\s:/"]*:[A-Za-z0-9+/=]+@""",
        _is_base64_password,
    ),
    _rule("url-password", r"""\w:([^\s"'`:]+)@(?:tcp|unix)\(""", r"@(?:tcp|unix)\(", is_literal),
    _rule(
        "url-password",
        r"""(?:^|[\s"'=→+]|\d:)\w+:([^\s"'`:/]+)@[\w.-]+:\d""",
        r"@[\w.-]+:\d+/",
        values.looks_chosen,
    ),
    _rule("url-password", r"jdbc:oracle:\w+:\w+/([^\s@]+)@", "jdbc:oracle:", is_literal),
    _rule("token", rf"(?:https?|git)://({_URLSAFE}{{24,}})@\w", rf"://{_URLSAFE}+@", looks_random),
    _rule(
        "token",
        rf"(?i)authorization{_QUOTE}\]?(?: ?[:=,] ?{_QUOTE}| \")"
        r"(?:bearer|basic|token|bot|(?:api-?)?key|ssws|oauth|splunk|ntlm|negotiate)"
        r" +([\w.~+/=-]{8,})",
        _AUTHORIZATION,
        _is_credential,
    ),
    _rule(
        "token",
        rf"(?i)authorization{_QUOTE}: ?{_QUOTE}([\w+/=-]{{20,}})",
        _AUTHORIZATION,
        looks_random,
    ),
    _rule("token", r"[Bb]earer ([\w.~+/=-]{20,})", r"earer [\w.~+/=-]{14}", looks_random),
    _rule(
        "token",
        r"(?i)[?&](?:sig|key|code|appid|x-amz-signature|x-goog-signature)=([\w%.~+/=-]{20,})",
        r"(?i:[?&](?:sig|key|code|appid)=|-signature=)",
        _is_signature,
    ),
    _rule(
        "password",
        r"(?:PASSWORD(?: FOR \S+)?(?: ?= ?N?| |\()|IDENTIFIED (?:WITH \w+ )?BY "
        r"|(?i:(?:with|encrypted|login|(?:user|role) \S+) password"
        r"|user \S+ identified (?:with \w+ )?by) )'([^'\n]{4,})'",
        r"(?i:password|by) '|PASSWORD(?: FOR| ?= ?N?'|\()",
        values.is_password,
    ),
    _rule("password", r"""IDENTIFIED BY "?([^\s"';]+)""", "IDENTIFIED BY", values.stands_out),
    # A line of .pgpass.
    _rule(
        "password",
        r"""(?:^|[\s"'→+]|\d:)[\w*.-]+:(?:[56]\d{3}|\*):"""
        r"""[\w*-]+:[A-Za-z*][\w.*-]*:([^\s:"'`]+)""",
        r":(?:[56]\d{3}|\*):[\w*-]+:[\w.*-]+:",
        values.is_password,
    ),
    # The hashes of /etc/shadow and .htpasswd, from which a password can be guessed.
    _rule("password-hash", rf"\w:({_CRYPT}[\w./$=,+-]{{20,}})", f":{_CRYPT}", _is_hash),
    # The private parts of a JSON Web Key.
    _rule(
        "private-key",
        rf""""(?:d|p|q|dp|dq|qi|k)": ?"({_URLSAFE}{{22,}})\"""",
        r'"kty\\*":',
        looks_random,
        reach=2**12,
    ),
    _rule(
        "secret",
        r"""SecureString"?,?\s*"?Value"?: ?"([^"\n]+)\"""",
        "SecureString",
        values.is_password,
        reach=200,
    ),
)
_PREFIXED_TOKEN = _rule(
    "api-key",
    rf"""(?:^|[\s"'`=:(>→])[+-]?({_PREFIX}[A-Za-z0-9]{{12}}{_URLSAFE}{{8,}})"""
    r"""(?:[^\w./+=-]|\.\s|\.?$|\.")""",
    _VENDORS_TRIGGER,
    _is_vendors_token,
)
_NAMES_AN_ID = regex(r"""(?:(?<![A-Za-z])(?i:id)|Id|ID)s?["']?[:= ]+["']?\Z""")


def _vendors_tokens(text: str) -> Iterator[Span]:
    for span in _PREFIXED_TOKEN.find(text):
        if not _NAMES_AN_ID.search(text, max(0, span.start - 10), span.start):
            yield span


UNKNOWN_VENDOR = Finder(_VENDORS_TRIGGER, _vendors_tokens)
