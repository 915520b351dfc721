"""Finds secrets in sentences and tables, where only a word that stands out can be one."""

import re
from collections.abc import Iterator

from khipumaq.patterns import regex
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

_PASSWORD = r"pass(?:word|phrase|code)|pwd"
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
_IS_OWNED = regex(r"(?i)\b(?:my|our|admin|root|sudo|wifi|db|database) \Z")
_IS_USED = regex(r"(?i)\b(?:with|use|using|and)(?: the)? \Z")
_STARTS_SENTENCE = regex(rf"(?:{LINE_START}|\. )\Z")
_IS_PUBLIC = regex(
    r"(?i)(?:public|pub|publishable|cache|primary|foreign|idempotency|host|gpg|pgp|ssh|object|page"
    r"|next|sort|partition|site|s3|the same|episode|continuation)[ _-]\Z"
)
_IS_QUALIFIED = regex(r"(?i)(?:api|access|secret|private|license|auth|bearer|client|my|bot)[ _-]\Z")

# A long random word is a secret if a word near it speaks of one, or a variable is set to it.
_NEAR = 50
_RANDOM_WORD = regex(r"""(?<=[ "'`=])[A-Za-z0-9][\w+/-]{19,200}+={0,2}(?=[ "'`,)\n]|\.?\Z|\.\s)""")
_SPEAKS_OF_ONE = regex(
    r"(?i:password|secret|token|bearer|credential|(?:api|access|private|license)[ _-]?key|hmac"
    r"|fernet|recovery code)(?!s\b|iz)|\b[A-Z][A-Z0-9_]{2,}=[\"']?\Z"
)
_SPEAKS_OF_ANOTHER = regex(
    r"(?i)(?:\b|_)(?:ids?|sid|cid|pub|address|hash|sha\d*|nonce|etag|cursor|version|site)(?:\b|_)"
    r"|(?-i:Id\b)|public|publishable|fingerprint|digest|checksum|signature|(?:page|next|client"
    r"|request|starting|continuation)[_-]?token|ssh-|cert"
)

_CELL = regex(r"[^|,\t]+")
_ROW_START = regex(MARGIN)
# The first row and the last may have JSON around them.
_AROUND_STRINGS = regex(r'"(?::|, ?"\w+":) ?"?|"[}\]]')
_INSERT = regex(r"(?i)\(([\w\s,`\"]{1,500})\)\s{0,40}VALUES\s{0,40}\(([^\n]{1,2000})")
_SQL_VALUE = regex(r"\s*(?:'([^']*)'|[^,']*)\s*(?:,|\)|$)")


def _told_secrets(text: str) -> Iterator[Span]:
    examined_to = 0
    for noun in _NOUN.finditer(text):
        before = text[max(0, noun.start() - 20) : noun.start()]
        if noun.start() < examined_to or _IS_PUBLIC.search(before):
            continue
        earlier = noun[1] and _TOLD_EARLIER.search(text, max(0, noun.start() - 100), noun.start())
        if earlier and values.looks_chosen(earlier[1]):
            yield Span(*earlier.span(1), "password")
        for form in (_USER_AND_PASSWORD,) if noun[2] else _TOLD:
            if not (found := form.match(text, noun.end())):
                continue
            value, span = value_of(found, "password" if noun[1] or noun[2] else "secret")
            value = value.removesuffix("**")
            examined_to = max(examined_to, span.end - 100)
            if noun[2]:
                is_told = values.looks_chosen(value) and not values.IS_HEX.fullmatch(value)
            else:
                is_told = (_is_password if noun[1] else _is_key)(value, before, found)
            if is_told:
                yield span._replace(end=span.start + len(value))
                break


def _is_password(value: str, before: str, found: re.Match[str]) -> bool:
    link, aside = found["link"], found["aside"]
    is_about_it = not aside or re.match(r" (?:for|of|on|I|we)\b(?!.* is )", aside) is not None
    if values.looks_chosen(value) and not values.IS_HEX.fullmatch(value):
        return is_about_it or values.looks_generated(value)
    if not (is_about_it and values.is_plain_word(value)):
        return False
    is_linked = link.strip(": ") in ("is", "to")
    is_used = not link and _IS_USED.search(before) is not None
    if found["quoted"]:
        return is_linked or is_used
    is_used &= not before.endswith("the ")
    ends_clause = not found.string.startswith(" ", found.start("bare") + len(value))
    is_owned = _IS_OWNED.search(before) or _STARTS_SENTENCE.search(before)
    return ends_clause and not aside and (is_used or (link.startswith(" is") and bool(is_owned)))


def _is_key(value: str, before: str, found: re.Match[str]) -> bool:
    if len(value) < 16 or not re.fullmatch(r"[\w+/=~.-]+", value) or not values.is_password(value):
        return False
    if values.IS_HEX.fullmatch(value) or values.IS_UUID.fullmatch(value):
        return _IS_QUALIFIED.search(before) is not None and values.looks_random(value)
    # In code, `key: …` names anything.
    is_bare_name = not found["aside"] and found["link"].strip() in (":", "=")
    if is_bare_name and not re.search(r"[A-Za-z] \Z", before):
        return False
    return values.looks_generated(value) and (value.isalnum() or value != value.lower())


def _nearby_secrets(text: str) -> Iterator[Span]:
    for found in _RANDOM_WORD.finditer(text):
        word, (start, end) = found[0], found.span()
        if word in (word.lower(), word.upper()) or values.from_base64(word):
            continue
        before = text[max(0, start - _NEAR) : start]
        before = re.split(r'\n|[,{] ?"\w+": ?"', before)[-1]
        after = re.split(r'\n|",', text[end : end + _NEAR // 2])[0]
        is_spoken_of = _SPEAKS_OF_ONE.search(before) or _SPEAKS_OF_ONE.search(after)
        if not is_spoken_of or _SPEAKS_OF_ANOTHER.search(f"{before} {after}"):
            continue
        if values.is_random_throughout(word) and values.is_password(word):
            yield Span(start, end, "secret")


def _tabled_secrets(text: str) -> Iterator[Span]:
    """A cell is named by the cell on its left, or by the heading of its column."""
    headings: list[str] = []
    start = 0
    for line in _AROUND_STRINGS.sub(lambda found: "\n" * len(found[0]), text).split("\n"):
        margin = _ROW_START.match(line)
        cells = [
            (cell[0].strip(' `*"'), start + cell.start())
            for cell in _CELL.finditer(line, margin.end() if margin else 0)
            if not cell[0].isspace()
        ]
        names = [cell.replace(" ", "_") for cell, _ in cells]
        if len(cells) < len(headings) or len(cells) < 2:
            headings = []
        for column, (cell, at) in enumerate(cells):
            left = names[column - 1] if column and "|" in line else ""
            for name in (left, *headings[column : column + 1]):
                if _names_a_secret(name) and is_secret(name, cell) and values.looks_chosen(cell):
                    at = text.index(cell, at)
                    yield Span(at, at + len(cell), kind_of(name))
        if not headings and any(map(_names_a_secret, names)) and all(map(_is_heading, names)):
            headings = names
        start += len(line) + 1


def _is_heading(name: str) -> bool:
    return re.fullmatch(r"[\w-]{1,30}", name) is not None


def _names_a_secret(name: str) -> bool:
    return _is_heading(name) and holds(name) in (Holds.PASSWORD, Holds.SECRET)


def _inserted_secrets(text: str) -> Iterator[Span]:
    for found in _INSERT.finditer(text):
        at = found.start(2)
        for name in re.findall(r"\w+", found[1]):
            if not (cell := _SQL_VALUE.match(text, at, found.end())):
                break
            if cell[1] and is_secret(name, cell[1]) and values.looks_chosen(cell[1]):
                yield Span(*cell.span(1), kind_of(name))
            at = cell.end()


NEARBY = Finder(
    r"""(?:[ '`=]|\\"|[ (=]")[0-9a-f]*[g-zA-Z][A-Za-z0-9+/]*"""
    r"(?:[A-Za-z][0-9]+[A-Za-z+/]+[0-9]|[a-z][A-Z][a-z]?[A-Z][a-z]?[A-Z][a-z]?[A-Z][a-z][A-Z0-9])",
    _nearby_secrets,
)
_HEADING = "(?i:password|token|secret|api[ _]key)"
FINDERS = (
    Finder(
        rf"(?i:{_PASSWORD})[*`]*(?: |'s|:\*)|, pass |(?:is|as) (?:the|my|y?our)(?: \w+)? passw"
        r"""|(?i:token|secret|key)[*`]*(?: (?:for|of|on) \w+(?: \w+)?| here| now)?"""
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
        rf"\| *[`*]*{_HEADING}[`*]* *\||,{_HEADING}(?:,\w|{RAW_NEWLINE})",
        _tabled_secrets,
        after=2000,
    ),
    Finder("", _tabled_secrets, after_name=r"[`*]* *\| *[`*]*[^\s|]*[0-9!@#]"),
    Finder(rf"\)(?: |{RAW_NEWLINE})*(?:VALUES|values) ?\(", _inserted_secrets, after=500),
)
