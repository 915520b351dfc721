"""Finds secrets in sentences and tables, where only a word that stands out can be one."""

import re
from collections.abc import Iterator

from khipumaq.patterns import regex
from khipumaq.redaction import values
from khipumaq.redaction.finder import MARGIN, RAW_JUMBLE, RAW_NEWLINE, VALUE, Finder, value_of
from khipumaq.redaction.names import Holds, holds, is_secret, kind_of
from khipumaq.redaction.spans import Span

_PASSWORD = r"pass(?:word|phrase|code)"
_LOGIN = r"login|credentials|creds"
_NOUN = regex(rf"(?i)(?:\b|(?<=_))(?:({_PASSWORD})|({_LOGIN})|token|secret|(?:api)?key)\b")
# Between a noun and its value: "… for the admin account is: ".
_LINK = r"""(?:[ ](?:is|was|are|to|as|be|now)|'s)"""
_TOLD = regex(
    rf"""[*`]{{0,2}} (?P<aside>(?:[ ](?!is\b|to\b)[\w@.'()-]{{1,40}}+){{0,6}}?)
    (?P<link> {_LINK}{{1,2}}:? | [*]{{0,2}}:[*]{{0,2}} | [ ]?[=→–-] | )
    (?:[ ]{{1,8}} | (?<=:)\s{{1,8}}(?:```\w*\s{{1,8}})?) (?!{_LINK[4:-4]}\b) [*]{{0,2}} {VALUE}""",
    re.VERBOSE,
)
_TOLD_AT_ONCE = regex(rf"[*`]{{0,2}}(?P<aside>)(?P<link>) [*]{{0,2}}{VALUE}")
_TOLD_LATER = regex(_TOLD.pattern.replace("[=→–-] | )", "[=→–-] )"), re.VERBOSE)
_USER_AND_PASSWORD = regex(
    rf"(?: (?:is|are|with|as))?[*:]{{0,5}} `?[\w.@-]{{2,60}}`?(?: / |[:/]){VALUE}"
)
_IS_OWNED = regex(r"(?i)\b(?:my|our|admin|root|sudo|wifi|db|database) \Z")
_IS_USED = regex(r"(?i)\b(?:with|use|using|and)(?: the)? \Z")
_IS_PUBLIC = regex(
    r"(?i)(?:public|pub|publishable|cache|primary|foreign|idempotency|host|gpg|pgp|ssh|object|page"
    r"|next|sort|partition|site|s3|the same|episode|continuation)[ _-]\Z"
)
_IS_QUALIFIED = regex(r"(?i)(?:api|access|secret|private|license|auth|bearer|client|my|bot)[ _-]\Z")
_IS_ADJECTIVE = regex(r".*(?:ed|ing|ble|ive|al|ly|ry|ent|ant|ous|ure|ect|ful|less|ic|where|ten)")

_CELL = regex(r"[^|,\t]+")
_ROW_START = regex(MARGIN)
_INSERT = regex(r"(?i)\(([\w\s,`\"]{1,500})\)\s{0,40}VALUES\s{0,40}\(([^\n]{1,2000})")
_SQL_VALUE = regex(r"\s*(?:'([^']*)'|[^,']*)\s*(?:,|\)|$)")


def _told_secrets(text: str) -> Iterator[Span]:
    examined_to = 0
    for noun in _NOUN.finditer(text):
        before = text[max(0, noun.start() - 20) : noun.start()]
        if noun.start() < examined_to or _IS_PUBLIC.search(before):
            continue
        for form in (_USER_AND_PASSWORD,) if noun[2] else (_TOLD_AT_ONCE, _TOLD_LATER):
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
    is_about_it = not aside or re.match(r" (?:for|of|on|is|has|I|we)\b", aside) is not None
    if values.looks_chosen(value) and not values.IS_HEX.fullmatch(value):
        return is_about_it or values.looks_generated(value)
    if aside or len(value) < 8 or not values.is_password(value) or values.reads_as_code(value):
        return False
    if not re.fullmatch(r"[A-Za-z -]+", value) or _IS_ADJECTIVE.fullmatch(value):
        return False
    if found["quoted"]:
        return link.strip(": ") in ("is", "to") or (not link and bool(_IS_USED.search(before)))
    ends_sentence = found.string[found.end() : found.end() + 1] != " "
    return link.startswith(" is") and ends_sentence and _IS_OWNED.search(before) is not None


def _is_key(value: str, before: str, found: re.Match[str]) -> bool:
    if len(value) < 16 or not re.fullmatch(r"[\w+/=~.-]+", value) or not values.is_password(value):
        return False
    if values.IS_HEX.fullmatch(value) or values.IS_UUID.fullmatch(value):
        return _IS_QUALIFIED.search(before) is not None and values.looks_random(value)
    # In code, `key: …` names anything.
    is_bare_name = not found["aside"] and found["link"].strip() in (":", "=")
    if is_bare_name and not re.search(r"[A-Za-z] \Z", before):
        return False
    return (values.looks_generated(value) and value != value.lower()) or (
        values.looks_generated(value) and value.isalnum()
    )


def _tabled_secrets(text: str) -> Iterator[Span]:
    """A cell is named by the cell on its left, or by the heading of its column."""
    headings: list[str] = []
    start = 0
    for line in text.split("\n"):
        margin = _ROW_START.match(line)
        cells = [
            (cell[0].strip(' `*"'), start + cell.start())
            for cell in _CELL.finditer(line, margin.end() if margin else 0)
            if cell[0] != '"' and not cell[0].isspace()
        ]
        if '":' in line:
            # What comes before the last quote is the JSON around the first row.
            cells = [
                cell
                for cell in cells[line.count(",", 0, line.rindex('":')) :]
                if not cell[0].endswith(":")
            ]
        names = [cell.rpartition('"')[2].strip().replace(" ", "_") for cell, _ in cells]
        if len(cells) < len(headings) or len(cells) < 2:
            headings = []
        for column, (cell, at) in enumerate(cells):
            left = names[column - 1] if column and "|" in line else ""
            cell = cell.partition('"')[0]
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


_HEADING = "(?i:password|token|secret|api[ _]key)"
FINDERS = (
    Finder(
        rf"(?i:{_PASSWORD})[*`]*(?: |'s|:\*)"
        r"""|(?i:token|secret|key)[*`]*(?: [a-zA-Z']+)*(?: \d)?[*:]*(?: [=-])? [\\"'`*]*"""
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
