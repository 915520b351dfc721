"""The identity, delimiter and English text analyzers."""

import re
import unicodedata
from dataclasses import dataclass

from tests.arangodb import errors
from tests.arangodb.errors import ArangoError

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,253}")
_FEATURES = ("frequency", "position", "offset", "norm")
_TEXT_DEFAULTS = {
    "locale": None,
    "case": "lower",
    "stopwords": [],
    "accent": False,
    "stemming": True,
}

# Unicode word breaking for alphabetic scripts. ICU's dictionary for Han text is missing,
# so each such character is a word.
_HAN = r"\u3040-\u309f\u3400-\u9fff"
_LETTER = rf"[^\W\d_{_HAN}]"
_WORD = re.compile(
    rf"[{_HAN}]|(?:[^\W{_HAN}]|(?<={_LETTER})[.:'’](?={_LETTER})|(?<=\d)[.,;'’](?=\d))+"
)


@dataclass(frozen=True)
class Analyzer:
    name: str
    type: str
    properties: dict
    features: list

    def tokens(self, text):
        if self.type == "delimiter":
            return _delimited(text, self.properties["delimiter"])
        if self.type == "text":
            return _words(text, self.properties)
        return [text]


BUILT_IN = {
    "identity": Analyzer("identity", "identity", {}, ["frequency", "norm"]),
    "text_en": Analyzer(
        "text_en", "text", _TEXT_DEFAULTS | {"locale": "en"}, ["frequency", "position", "norm"]
    ),
}


def define(definition):
    errors.refuse_unknown(definition, ("name", "type", "properties", "features"), "attribute")
    name, kind = definition.get("name"), definition.get("type")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ArangoError(errors.BAD_PARAMETER, "invalid characters in analyzer name")
    features = set(definition.get("features") or ())
    needs = {"position": "frequency", "offset": "position"}
    if features - set(_FEATURES) or any(needs.get(each, each) not in features for each in features):
        raise ArangoError(errors.BAD_PARAMETER, "invalid analyzer features")
    properties = _properties(kind, definition.get("properties") or {})
    return Analyzer(name, kind, properties, [each for each in _FEATURES if each in features])


def _properties(kind, given):
    known = {"identity": {}, "delimiter": {"delimiter": None}, "text": _TEXT_DEFAULTS}
    errors.refuse_unknown([kind], known, "analyzer type")
    errors.refuse_unknown(given, known[kind], "analyzer property")
    properties = known[kind] | given
    if None in properties.values():
        raise ArangoError(errors.BAD_PARAMETER, "Failure initializing an arangosearch analyzer")
    if kind == "text" and not (properties["locale"].startswith("en") and "stopwords" in given):
        raise errors.unsupported("text analyzers other than English ones with listed stop words")
    return properties


def _delimited(text, delimiter):
    if not delimiter:
        return list(text)
    pieces = text.split(delimiter)
    if '"' not in text:
        return pieces
    # As in CSV, a delimiter between quotes does not split, even if the quote never closes.
    tokens, quoted = [], False
    for piece in pieces:
        tokens.append(tokens.pop() + delimiter + piece if quoted else piece)
        quoted ^= piece.count('"') % 2 == 1
    return [_unquoted(token) for token in tokens]


def _unquoted(token):
    return token[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', token) else token


def _words(text, properties):
    text = {"lower": text.lower(), "upper": text.upper(), "none": text}[properties["case"]]
    if not properties["accent"]:
        bare = (c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
        text = unicodedata.normalize("NFC", "".join(bare))
    words = [word for word in _WORD.findall(text) if word not in properties["stopwords"]]
    if not properties["stemming"]:
        return words
    # Imported here because nothing else needs more than the standard library.
    import Stemmer

    return Stemmer.Stemmer("english").stemWords(words)
