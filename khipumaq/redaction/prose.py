"""Finds secrets in sentences and tables, where only a word that stands out can be one.

The other rules know how a value is tied to its name. This one needs no such grammar, so it serves
the wordings, tools and languages that they do not know, and asks more of the word itself.
"""

import re
from collections.abc import Iterator

from khipumaq.redaction import values
from khipumaq.redaction.finder import (
    LINE_START,
    MARGIN,
    NEXT_LINE,
    RAW_JUMBLE,
    RAW_NEWLINE,
    VALUE,
    Finder,
    value_of,
)
from khipumaq.redaction.names import Holds, holds, is_secret, kind_of
from khipumaq.redaction.spans import Span
from khipumaq.text import regex

_PASSWORD = r"pass(?:wor[dt]|phrase|code)|pwd?"
_LOGIN = r"login|credentials|creds"
# As in "user ada, pass hunter2".
_SHORT = r'(?<=, )pass(?= \w+\d[^\w=]*(?:[\n"]|\Z))'
_NOUN = regex(rf"(?i)(?:\b|(?<=_))(?:({_PASSWORD}|{_SHORT})|({_LOGIN})|token|secret|(?:api)?key)\b")
# Between a noun and its value: "… for the admin account is: ".
_LINK = r"""(?:[ ](?:is|was|are|to|as|be|now)|'s)"""
_LINKED = rf"""[*`]{{0,2}} (?P<aside>(?:[ ][\w@.'()-]{{1,40}}+){{0,6}}?)
    (?P<link> {_LINK}{{1,2}}:? | [*]{{0,2}}:[*]{{0,2}} | [ ]?[=→–-] )
    (?:[ ]{{1,8}} | (?<=:)(?:{NEXT_LINE}(?:```\w*)?){{1,4}}[ ]{{0,8}})
    (?!(?:is|was|to|be|now|for|set)\b) [*]{{0,2}} {VALUE}"""
# The value follows at once, or after the first link, or after the last.
_TOLD = (
    regex(rf"[*`]{{0,2}}(?P<aside>)(?P<link>) [*]{{0,2}}{VALUE}"),
    regex(_LINKED, re.VERBOSE),
    regex(_LINKED.replace("{0,6}?", "{0,6}"), re.VERBOSE),
)
_USER_AND_PASSWORD = regex(
    rf"(?: (?:is|are|with|as))?[*:]{{0,5}} `?[\w.@-]{{2,60}}`?(?: / |[:/]){VALUE}"
)
_TOLD_EARLIER = regex(
    r"""(?<![^\s`"'→+-])([^\s`"'→+-][^\s`"'→]*+)[`"']?"""
    r" (?:is|as) (?:the|my|our|your)(?: \w+){0,2} \Z"
)
# An aside that still speaks of the password itself, and not of a field or a check.
_ABOUT_IT = regex(r" (?:for|of|on|I|we|has been|should|will|\(\w+\))(?!\w)(?!.* is )")
_IS_OWNED = regex(r"(?i)\b(?:my|our|admin|root|sudo|wifi|db|database) \Z")
_IS_USED = regex(r"(?i)\b(?:with|use|using|and|enter)(?: the)? \Z")
_STARTS_SENTENCE = regex(rf"(?:{LINE_START}|\. )\Z")
_IS_PUBLIC = regex(
    r"(?i)(?:public|pub|publishable|cache|primary|foreign|idempotency|host|gpg|pgp|ssh|object|page"
    r"|next|sort|partition|site|s3|the same|episode|continuation)[ _-]\Z"
)
_IS_QUALIFIED = regex(r"(?i)(?:api|access|secret|private|license|auth|bearer|client|my|bot)[ _-]\Z")

_CELL = regex(r"[^|│,\t]+")
_MAY_NAME_ONE = regex("pass|pw|psk|secret|token|key")
_IS_RULED = regex(r"[-+|:=─┼├┤ ]{5,}")
_ROW_START = regex(MARGIN)
# The first row and the last may have JSON around them.
_AROUND_STRINGS = regex(r'"(?::|, ?"\w+":) ?"?|"[}\]]')
_INSERT = regex(r"(?i)\(([\w\s,`\"]{1,500})\)\s{0,40}VALUES\s{0,40}\(([^\n]{1,2000})")
_SQL_VALUE = regex(r"\s*(?:'([^']*)'|[^,']*)\s*(?:,|\)|$)")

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
_NEARBY_HEADING = regex(
    r"(?i)(password|secret|token|credential|api[ _-]?key)s?[*:]*"
    rf"(?:\n{MARGIN}(?:```\w*)?){{0,3}}\Z"
)
_STRING_START = regex(r'[,{] ?"\w+": ?"(?=.)|","(?=.)')


def _told_secrets(text: str) -> Iterator[Span]:
    examined_to = 0
    for noun in _NOUN.finditer(text):
        before = text[max(0, noun.start() - 20) : noun.start()]
        if noun.start() < examined_to or _IS_PUBLIC.search(before):
            continue
        earlier = noun[1] and _TOLD_EARLIER.search(text, max(0, noun.start() - 100), noun.start())
        if earlier and values.stands_out(earlier[1]):
            yield Span(*earlier.span(1), "password")
        for form in (_USER_AND_PASSWORD,) if noun[2] else _TOLD:
            if not (found := form.match(text, noun.end())):
                continue
            value, span = value_of(found, "password" if noun[1] or noun[2] else "secret")
            value = value.removesuffix("**")
            examined_to = max(examined_to, span.end - 100)
            if noun[2]:
                is_pair = " / " in found[0] and values.is_uncommon(value)
                is_told = (is_pair or values.looks_chosen(value)) and not values.IS_HEX.fullmatch(
                    value
                )
            else:
                is_told = (_is_password if noun[1] else _is_key)(value, before, found)
            if is_told:
                yield span._replace(end=span.start + len(value))
                break


def _is_password(value: str, before: str, found: re.Match[str]) -> bool:
    link, aside = found["link"], found["aside"]
    is_about_it = not aside or _ABOUT_IT.match(aside) is not None
    if value.isdigit():
        ends_line = not re.match(r" \w", found.string[found.end() : found.end() + 2])
        return is_about_it and link == " is" and len(value) >= 6 and ends_line
    if values.IS_HEX.fullmatch(value):
        return is_about_it and bool(link) and values.looks_generated(value)
    if values.looks_chosen(value):
        return is_about_it or values.looks_generated(value)
    if not (is_about_it and values.is_plain_word(value)):
        return False
    is_linked = link.strip(": ") in ("is", "to")
    is_used = not link and _IS_USED.search(before) is not None
    if found["quoted"]:
        return is_linked or is_used
    is_used &= values.is_uncommon(value) or not before.endswith("the ")
    ends_clause = not found.string.startswith((" ", "'s"), found.start("bare") + len(value))
    if ends_clause and link.strip(" *") in ("is", "'s", ":") and values.is_uncommon(value):
        return value.count("-") != 1
    is_owned = _IS_OWNED.search(before) or _STARTS_SENTENCE.search(before)
    return ends_clause and not aside and (is_used or (link.startswith(" is") and bool(is_owned)))


def _is_key(value: str, before: str, found: re.Match[str]) -> bool:
    if len(value) < 16 or not re.fullmatch(r"[\w+/=~.-]+", value) or not values.is_password(value):
        return False
    if values.IS_HEX.fullmatch(value) or values.IS_UUID.fullmatch(value):
        if _IS_QUALIFIED.search(before):
            return values.looks_random(value)
        is_stated = found["link"].startswith(" is") and found.string[found.start() - 1] not in "yY"
        return is_stated and values.looks_generated(value)
    # In code, `key: …` names anything.
    is_bare_name = not found["aside"] and found["link"].strip() in (":", "=")
    if is_bare_name and not re.search(r"[A-Za-z] \Z", before):
        return False
    return values.looks_generated(value) and (value.isalnum() or value != value.lower())


def _tabled_secrets(text: str) -> Iterator[Span]:
    """Find secrets in a table, where a cell is named by the cell on its left or by its column's
    heading.
    """
    headings: list[str] = []
    start = 0
    for line in _AROUND_STRINGS.sub(lambda found: "\n" * len(found[0]), text).split("\n"):
        matters = headings or _MAY_NAME_ONE.search(line.lower())
        margin = _ROW_START.match(line) if matters else None
        if not margin or _IS_RULED.fullmatch(line, margin.end()):
            start += len(line) + 1
            continue
        is_drawn = "|" in line or "│" in line
        cells = [
            (cell[0].strip(' `*"'), start + cell.start())
            for cell in _CELL.finditer(line, margin.end())
            if not cell[0].isspace()
        ]
        names = [cell.replace(" ", "_") for cell, _ in cells]
        is_telling = values.stands_out if is_drawn else values.looks_chosen
        if len(cells) < len(headings) or len(cells) < 2:
            headings = []
        for column, (cell, at) in enumerate(cells):
            left = names[column - 1] if column and is_drawn else ""
            for name in (left, *headings[column : column + 1]):
                if _names_a_secret(name) and is_secret(name, cell) and is_telling(cell):
                    at = text.index(cell, at)
                    yield Span(at, at + len(cell), kind_of(name))
        if not headings and any(map(_names_a_secret, names)) and all(map(_is_heading, names)):
            headings = names
        start += len(line) + 1


def _is_heading(name: str) -> bool:
    return re.fullmatch(r"[\w-]{1,30}", name) is not None


def _names_a_secret(name: str) -> bool:
    # A column of verdicts holds no passwords.
    is_named = name != "PASS" and holds(name) in (Holds.PASSWORD, Holds.SECRET)
    return is_named and _is_heading(name)


def _inserted_secrets(text: str) -> Iterator[Span]:
    for found in _INSERT.finditer(text):
        at = found.start(2)
        for name in re.findall(r"\w+", found[1]):
            if not (cell := _SQL_VALUE.match(text, at, found.end())):
                break
            if cell[1] and is_secret(name, cell[1]) and values.looks_chosen(cell[1]):
                yield Span(*cell.span(1), kind_of(name))
            at = cell.end()


_HEADING = "(?i:password|token|secret|api[ _]key)"
FINDERS = (
    Finder(
        rf"(?i:{_PASSWORD})[*`_]*(?: |'s|:\*)|, pass |(?:is|as) (?:the|my|y?our)(?: \w+)? passw"
        r"""|(?i:token|secret|key)[*`]*(?: (?:for|of|on|I) \w+(?: \w+)?| here| now)?"""
        r"""(?: is| was| to| \d)?[*:]*(?: [=-])? [\\"'`*]*"""
        rf"[\w+/~-]*{RAW_JUMBLE}"
        rf"|(?i:{_LOGIN})(?: [a-z]+)?[*:]* `?[\w.@-]+`?(?: / |[:/])",
        _told_secrets,
    ),
    Finder(
        rf"(?i: {_PASSWORD}| token| secret| key)(?: is)?[*]*:[*]*{RAW_NEWLINE}",
        _told_secrets,
        after=100,
    ),
    Finder(
        rf"(?:\||│) *[`*]*{_HEADING}[`*]* *(?:\||│|{RAW_NEWLINE})|,{_HEADING}(?:,\w|{RAW_NEWLINE})",
        _tabled_secrets,
        after=2000,
    ),
    Finder("", _tabled_secrets, after_name=r"[`*]* *\| *[`*]*(?:[^\s|]*[0-9!@#]|[\w-]+`? \|)"),
    Finder(rf"\)(?: |{RAW_NEWLINE})*(?:VALUES|values) ?\(", _inserted_secrets, after=500),
)


def _nearby_secrets(text: str) -> Iterator[Span]:
    for found in _WORD.finditer(text):
        word, (start, end) = found[0], found.span()
        is_typical = values.is_typical_password(word)
        if not (is_typical or _is_random(word)):
            continue
        above, newline, before = text[max(0, start - _ABOVE) : start].rpartition("\n")
        if (
            newline
            and _STARTS_ENTRY.fullmatch(before)
            and (heading := _NEARBY_HEADING.search(above))
        ):
            before = f"{heading[1]} {before}"
        before = _STRING_START.split(before[-_BEFORE:])[-1]
        near = before + " " + re.split(r'\n|", ?"\w+":', text[end : end + _AFTER])[0]
        if _is_told(word, is_typical, before, near):
            yield Span(start, end, "password" if is_typical else "secret")


def _is_told(word: str, is_typical: bool, before: str, near: str) -> bool:
    """Whether the prose calls this word a secret.

    The more ordinary the word, the plainer that must be.
    """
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
