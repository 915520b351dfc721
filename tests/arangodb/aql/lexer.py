"""Splits AQL text into tokens."""

import re
from typing import NamedTuple

from tests.arangodb import errors, values

_RESERVED = """
    AGGREGATE ALL ALL_SHORTEST_PATHS AND ANY ASC COLLECT DESC DISTINCT FALSE FILTER FOR GRAPH IN
    INBOUND INSERT INTO K_PATHS K_SHORTEST_PATHS LET LIKE LIMIT NONE NOT NULL OR OUTBOUND REMOVE
    REPLACE RETURN SHORTEST_PATH SORT TRUE UPDATE UPSERT WINDOW WITH
"""
RESERVED = frozenset(_RESERVED.split())

_TOKEN = re.compile(
    r"""
      (?P<space>   [ \t\r\n]+ | //[^\n]* | /\*.*?\*/ )
    | (?P<number>  (?: (?:0|[1-9][0-9]*) (?:\.[0-9]+)? | \.[0-9]+ ) (?:[eE][-+]?[0-9]+)? )
    | (?P<name>    (?:\$?|_+) [A-Za-z] [A-Za-z0-9_]* )
    | (?P<quoted>  `(?:[^`\\]|\\.)*` )
    | (?P<string>  "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<bind>    @@? (?:_+[A-Za-z0-9]|[A-Za-z0-9]) [A-Za-z0-9_]* )
    | (?P<symbol>  \.\. | == | != | <= | >= | && | \|\| | =~ | !~ | [-+*/%<>=!?:,.()\[\]{}] )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_SYNONYMS = {"&&": "AND", "||": "OR", "!": "NOT"}


class Token(NamedTuple):
    """`kind` is a reserved word, a symbol, or one of number, name, string, bind and end."""

    kind: str
    value: object
    offset: int


class Tokens:
    def __init__(self, text):
        self._text = text
        self._tokens = list(self._scan())
        self._position = 0

    def _scan(self):
        offset = 0
        while offset < len(self._text):
            match = _TOKEN.match(self._text, offset)
            if not match:
                raise self._error("unexpected character", offset)
            if match.lastgroup != "space":
                yield Token(*_classify(match.lastgroup, match[0]), offset)
            offset = match.end()
        yield Token("end", None, offset)

    def peek(self, ahead=0):
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)]

    def take(self):
        token = self.peek()
        self._position += 1
        return token

    def accept(self, *kinds):
        return self.take() if self.peek().kind in kinds else None

    def expect(self, *kinds):
        if token := self.accept(*kinds):
            return token
        raise self.unexpected()

    def accept_word(self, word):
        """Takes a word such as SEARCH, which has a meaning in one place and is not reserved."""
        token = self.peek()
        return self.take() if token.kind == "name" and token.value.upper() == word else None

    def unexpected(self):
        return self._error(f"unexpected {self.peek().kind}", self.peek().offset)

    def _error(self, problem, offset):
        line = self._text.count("\n", 0, offset) + 1
        column = offset - self._text.rfind("\n", 0, offset)
        near = self._text[offset : offset + 32]
        message = f"syntax error, {problem} near '{near}' at position {line}:{column}"
        return errors.ArangoError(errors.SYNTAX, message)


def _classify(group, text):
    match group:
        case "number":
            exact = text.isdigit() and int(text) < 2**63
            return "number", int(text) if exact else values.tidy(float(text))
        case "name":
            return text.upper() if text.upper() in RESERVED else "name", text
        case "quoted":
            return "name", _unescape(text[1:-1])
        case "string":
            return "string", _unescape(text[1:-1])
        case "bind":
            return "bind", text[1:]
    return _SYNONYMS.get(text, text), text


def _unescape(text):
    def character(match):
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) == 5 else _ESCAPED.get(code, code)

    # The round trip through UTF-16 joins escaped surrogate pairs.
    units = _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass")
    return units.decode("utf-16", "replace")
