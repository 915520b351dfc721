"""The server's error numbers, and the HTTP status that goes with each."""

NOT_IMPLEMENTED = 9
BAD_PARAMETER = 10
FORBIDDEN = 11
HTTP_BAD_PARAMETER = 400
CORRUPTED_JSON = 600
READ_ONLY = 1004
CONFLICT = 1200
DOCUMENT_NOT_FOUND = 1202
SOURCE_NOT_FOUND = 1203
BAD_DOCUMENT_ID = 1205
DUPLICATE_NAME = 1207
ILLEGAL_NAME = 1208
UNIQUE_CONSTRAINT = 1210
INDEX_NOT_FOUND = 1212
BAD_KEY = 1221
KEY_MISSING = 1226
BAD_DOCUMENT_TYPE = 1227
DATABASE_NOT_FOUND = 1228
USE_SYSTEM_DATABASE = 1230
QUERY_KILLED = 1500
SYNTAX = 1501
QUERY_EMPTY = 1502
NUMBER_OUT_OF_RANGE = 1504
VARIABLE_REDECLARED = 1511
UNKNOWN_FUNCTION = 1540
ARGUMENT_COUNT = 1541
ARGUMENT_TYPE = 1542
BIND_MISSING = 1551
BIND_UNUSED = 1552
BIND_TYPE = 1553
DIVISION_BY_ZERO = 1562
ARRAY_EXPECTED = 1563
COLLECTION_AS_OPERAND = 1568
INVALID_DATE = 1572
INVALID_AGGREGATE = 1574
OPTIONS_NOT_CONSTANT = 1575
ACCESS_AFTER_WRITE = 1579
CURSOR_NOT_FOUND = 1600
INVALID_USER_NAME = 1700
DUPLICATE_USER = 1702
USER_NOT_FOUND = 1703

_NUMBERS_BY_STATUS = {
    403: (FORBIDDEN, READ_ONLY, USE_SYSTEM_DATABASE),
    404: (
        DOCUMENT_NOT_FOUND,
        SOURCE_NOT_FOUND,
        INDEX_NOT_FOUND,
        DATABASE_NOT_FOUND,
        CURSOR_NOT_FOUND,
        USER_NOT_FOUND,
    ),
    409: (CONFLICT, DUPLICATE_NAME, UNIQUE_CONSTRAINT, DUPLICATE_USER),
    410: (QUERY_KILLED,),
    501: (NOT_IMPLEMENTED,),
}
_STATUS = {number: status for status, numbers in _NUMBERS_BY_STATUS.items() for number in numbers}


class ArangoError(Exception):
    def __init__(self, number, message, status=None):
        super().__init__(message)
        self.number = number
        self.message = message
        self.status = status or _STATUS.get(number, 400)

    def as_item(self):
        return {"error": True, "errorNum": self.number, "errorMessage": self.message}

    def as_body(self):
        return {"code": self.status, **self.as_item()}


def unsupported(what):
    return ArangoError(NOT_IMPLEMENTED, f"the stand-in does not implement {what}")


def refuse_unknown(given, known, what):
    """The real server skips names it does not know. Here that would hide a gap or a typo."""
    if unknown := sorted(set(given) - set(known)):
        raise unsupported(f"the {what} {unknown[0]!r}")
