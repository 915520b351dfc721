"""Finds secrets by their place in a well-known format: cookies and Kubernetes secrets."""

import re
from collections.abc import Iterator

from khipumaq.patterns import regex
from khipumaq.redaction import values
from khipumaq.redaction.finder import MARGIN, RAW_BLANK, RAW_QUOTE, VALUE, Finder, value_of
from khipumaq.redaction.spans import Span

_COOKIES = regex(r"""(?:(?i:cookie)["']?(?::|[ ]=|,)|--cookie|[ ]-b)[ ]?["']?([^\n]{1,8000})""")
_COOKIE = regex(r"""[ ]?([\w.%$-]{1,80})=([^\s;"'\\]*)(;?)|[ ]?\w{1,20};""")
_COOKIE_IN_JAR = regex(r"\t(?:TRUE|FALSE)\t\d+\t([\w.%$-]+)\t([^\s\"]+)")
# In a browser's saved state, or as an entry of a mapping.
_COOKIE_IN_CODE = regex(
    r"""(?i)(?:"name": ?|cookies?\W{1,8})["']([\w.-]{1,80})["'][:,] ?"""
    r"""(?:"value": ?)?["']([^\s"']+)"""
)
_IS_SESSION = regex(r"(?i)sess|sid|auth|token|jwt|remember|login")

_IS_SECRET_KIND = regex(r"""\bkind"?: ?"?Secret\b""")
_DOCUMENT_BREAK = regex(rf"\n{MARGIN}--+\n|\bapiVersion\b")
_DATA = regex(rf"""(?m)^{MARGIN}([ ]*)(?:data|stringData):[ ]*$|"(?:data|stringData)": ?\{{""")
_YAML_ENTRY = regex(rf"""\n{MARGIN}([ ]+)(?:[\w.-]+: +(?:[|>]-?|{VALUE})|#)?[^\n]*""")
_JSON_ENTRY = regex(rf"""\s*{MARGIN}\s*"[\w.-]+": ?{VALUE},?""")


def _cookie_secrets(text: str) -> Iterator[Span]:
    cookies = list(_COOKIE_IN_JAR.finditer(text))
    cookies += (found for found in _COOKIE_IN_CODE.finditer(text) if _IS_SESSION.search(found[1]))
    for header in _COOKIES.finditer(text):
        at = header.start(1)
        while cookie := _COOKIE.match(text, at, header.end()):
            cookies += [cookie] if cookie[1] else []
            at = cookie.end()
    for cookie in cookies:
        name, value = cookie[1], cookie[2]
        if _IS_SESSION.search(name):
            is_secret = len(value) >= 10 and values.looks_chosen(value)
        else:
            is_secret = len(value) >= 20 and values.looks_generated(value)
        if is_secret and values.is_literal(value):
            yield Span(*cookie.span(2), "cookie")


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """Every value in a Secret's `data` is one, whatever it is called."""
    breaks = [found.start() for found in _DOCUMENT_BREAK.finditer(text)]
    for start, end in zip([0, *breaks], [*breaks, len(text)], strict=True):
        if not _IS_SECRET_KIND.search(text, start, end):
            continue
        at = start
        while data := _DATA.search(text, at, end):
            is_yaml, at = data[1] is not None, data.end()
            while entry := (_YAML_ENTRY if is_yaml else _JSON_ENTRY).match(text, at, end):
                if is_yaml and len(entry[1]) <= len(data[1]):
                    break
                at = entry.end()
                if entry["quoted"] or entry["bare"]:
                    value, span = value_of(entry, "secret")
                    if _is_data(value, is_encoded="string" not in data[0]):
                        yield span


def _is_data(value: str, is_encoded: bool) -> bool:
    if is_encoded:
        return re.fullmatch(r"[A-Za-z0-9+/]{6,}={0,2}", value) is not None
    return values.stands_out(value)


FINDERS = (
    Finder(
        rf"""(?:(?i:cookie)(?:{RAW_QUOTE})?(?::| =|,)|--cookie| -b) ?(?:{RAW_QUOTE})?[\w.%$-]+="""
        rf"|(?i:cookies?)(?: = \{{|\(){RAW_QUOTE}|(?i:session|sid){RAW_QUOTE}, ?{RAW_QUOTE}value"
        rf"|(?:TRUE|FALSE){RAW_BLANK}\d+{RAW_BLANK}",
        _cookie_secrets,
    ),
    Finder(
        rf"kind(?:{RAW_QUOTE})?: ?(?:{RAW_QUOTE})?Secret\b",
        _kubernetes_secrets,
        after=2**15,
        before=2**15,
    ),
)
