"""Finds a word that is a secret by its looks, if anything near it speaks of one.

The other rules know how a value is tied to its name. This one needs no such grammar, so it serves
the wordings, tools and languages that they do not know, and asks more of the word itself.
"""

import re
from collections.abc import Iterator

from khipumaq.patterns import regex
from khipumaq.redaction import values
from khipumaq.redaction.finder import MARGIN, Finder
from khipumaq.redaction.spans import Span

# How far it looks along the word's line, and back for a heading.
_BEFORE, _AFTER, _ABOVE = 60, 25, 160
_WORD = regex(
    r"""(?:(?<=[\s"'`=:：>→*])|(?<=\n[+-]))(?=[^\s"'`:=]{0,40}?[0-9A-Z])"""
    r"""[A-Za-z0-9][\w+/!@#$%^&*.-]{6,200}(?<![.*])={0,2}"""
    r"""(?=[\s"'`,;)<\\]|\*\*|\.?\Z|\.[\s"])"""
)

_SPEAKS_OF_PASSWORD = regex(
    r"(?i)passw(?:or[dt]|d)|passphrase|(?<![a-z])(?:pwd?|psk|creds)\b(?!\)| [&|])"
    r"|credential|recovery code"
    r"|\b(?:the|my|and|db|admin|root|auth)[ -]pass\b|community |pepper"
    r"|contraseña|senha|mot de passe|wachtwoord|пароль"
    r"|密码|パスワード"
)
_SPEAKS_OF_KEY = regex(
    r"(?i)(?:secret|token|bearer|(?:api|access|private|license|signing)[ _-]?key|hmac|fernet"
    r"|(?-i:\bPAT\b)|unseal|-encrypt |\b(?:login|auth|jwt):? |jwt.key|cookie\w*\()(?!s\b|iz)"
)
# Where a person's password is likely, though nothing names it.
_SPEAKS_OF_ACCOUNT = regex(
    r"(?i)(?<![a-z])(?:pass|secret|auth|log ?in|sign ?in|root|admin|user(?:name)?|localhost|sudo"
    r"|ssh|s?ftp|smtp|vpn|wi-?fi|basic)(?![a-z])|\w@[\w-]+\.[a-z]| -p "
)
_IS_SETTING = regex(r"""(?:\b[A-Z][A-Z0-9_]{2,}=|Client(?:\.new)?\()["']?\Z""")
_IS_NAMED_OTHERWISE = regex(
    r"(?i)(?:user|name|host|server|database|ssid|\b(?:for|of|on|in|at|from)|class|request"
    r"|job|trace|order|[ (]-[uhd])\W{1,4}\Z"
)
# What leads up to the password of a pair: `ada:…`, `("ada", "…"`.
_FOLLOWS_USER = regex(
    r"""(?i)(?:\b(?:root|admin|elastic|postgres|sa)|\w@[\w-]+\.[a-z.]+)"""
    r"""(?::|`? / `?|["'], ?["'])\Z| /p \Z"""
)
_SPEAKS_OF_ANOTHER = regex(
    r"(?i)(?:\b|_)(?:ids?|sid|cid|pub|address|hash|sha\d*|nonce|etag|cursor|version|site)(?:\b|_)"
    r"|(?-i:Id\b)|public|publishable|fingerprint|digest|checksum|signature|(?:page|next\w*|client"
    r"|request|starting|continuation)[_-]?token|ssh-|cert"
)
_HMAC = regex(r"(?i)hmac\W{1,3}sha\d+")
# A word with nothing before it, or only a key, belongs to the heading above it.
_STARTS_ENTRY = regex(rf"{MARGIN}[ \t>*-]*(?:[\w.-]+: )?[`\"']?")
_HEADING = regex(
    r"(?i)(password|secret|token|credential|api[ _-]?key)s?[*:]*"
    rf"(?:\n{MARGIN}(?:```\w*)?){{0,3}}\Z"
)
_STRING_START = regex(r'[,{] ?"\w+": ?"(?=.)|","(?=.)')


def _nearby_secrets(text: str) -> Iterator[Span]:
    for found in _WORD.finditer(text):
        word, (start, end) = found[0], found.span()
        is_typical = values.is_typical_password(word)
        if not (is_typical or _is_random(word)):
            continue
        above, newline, before = text[max(0, start - _ABOVE) : start].rpartition("\n")
        if newline and _STARTS_ENTRY.fullmatch(before) and (heading := _HEADING.search(above)):
            before = f"{heading[1]} {before}"
        before = _STRING_START.split(before[-_BEFORE:])[-1]
        near = before + " " + re.split(r'\n|", ?"\w+":', text[end : end + _AFTER])[0]
        if _is_told(word, is_typical, before, near):
            yield Span(start, end, "password" if is_typical else "secret")


def _is_told(word: str, is_typical: bool, before: str, near: str) -> bool:
    """The less a word proves by its looks, the plainer must be what is said near it."""
    if _SPEAKS_OF_ANOTHER.search(_HMAC.sub("", near)):
        return False
    is_long = len(word) >= 20 and not is_typical
    if not is_long and _IS_NAMED_OTHERWISE.search(before):
        return False
    if _SPEAKS_OF_PASSWORD.search(near) or _FOLLOWS_USER.search(before):
        return True
    if is_typical:
        return bool(re.search("[!@#$%&*]", word) and _SPEAKS_OF_ACCOUNT.search(near))
    return bool(_SPEAKS_OF_KEY.search(near) or (is_long and _IS_SETTING.search(before)))


def _is_random(word: str) -> bool:
    if len(word) < 12 or word in (word.lower(), word.upper()) or "." in word:
        return False
    if values.IS_HEX.fullmatch(word):
        return False
    if len(word) < 20:
        return word.isalnum() and values.has_digit(word) and values.is_jumbled(word)
    is_encoded = bool(values.from_base64(word))
    return values.is_random_throughout(word) and values.is_password(word) and not is_encoded


_WORD_START = r"""(?:[\s'`=*>]|→|：|\\uff1a|\\[nt"]|(?:\n|\\n)[+-]|[ (=b]"|[a-z0-9]:)"""
FINDER = Finder(
    rf" pass is |{_WORD_START}(?:[0-9a-f]*[g-zA-Z][A-Za-z0-9+/]*"
    r"(?:[A-Za-z][0-9]+[A-Za-z+/]+[0-9][A-Za-z]|[0-9][a-z]+[A-Z][a-z]?[A-Z]|[0-9][A-Z]+[a-z][A-Z]"
    r"|[a-z][A-Z][a-z]?[A-Z][a-z][A-Z0-9][a-z]?[A-Z0-9]|[A-Z][0-9][a-z][a-zA-Z]"
    r"|[a-z][0-9][A-Z][A-Z]+[a-z]|[0-9][A-Z][a-z]?[A-Z][a-z]?[A-Z][a-z])"
    r"|[A-Za-z][a-z@$013]+(?:[._-]?[A-Z][a-z]+)*[a-z](?:[!#$%&*][0-9]|@[0-9][0-9]|[0-9]+[!#$%&])"
    r"""|[A-Z][a-z]+(?:[._-]?[A-Z][a-z]+)*[a-z][0-9][0-9]+(?:[\s"'`,;)<*.\\]|$))""",
    _nearby_secrets,
    before=80,
)
