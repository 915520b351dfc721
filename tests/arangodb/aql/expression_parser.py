"""Parses AQL expressions into trees of tuples, each starting with the node's kind.

Bind values are put in place while parsing, so they appear as ("value", x) like any literal.
"""

from tests.arangodb import errors
from tests.arangodb.aql import functions
from tests.arangodb.aql.lexer import Tokens
from tests.arangodb.errors import ArangoError

# From the loosest binding to the tightest.
_LEVELS = (
    ("OR",),
    ("AND",),
    ("==", "!=", "LIKE", "NOT LIKE", "=~", "!~"),
    ("IN", "NOT IN"),
    ("<", "<=", ">", ">="),
    ("..",),
    ("+", "-"),
    ("*", "/", "%"),
)
_PRECEDENCE = {operator: level for level, group in enumerate(_LEVELS) for operator in group}
_COMPARISONS = ("==", "!=", "IN", "NOT IN", "<", "<=", ">", ">=")
_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
QUERY_STARTS = (
    "FOR",
    "LET",
    "RETURN",
    "COLLECT",
    "INSERT",
    "UPDATE",
    "REPLACE",
    "REMOVE",
    "UPSERT",
)


def walk(node):
    """Yields a node and every tuple below it. Literal values hold no tuples."""
    yield node
    for part in node:
        if isinstance(part, tuple) and part:
            yield from walk(part)


def variables_in(node):
    return {part[1] for part in walk(node) if part[0] == "variable"}


def attribute_path(node, variable):
    """("a", "b") for `variable.a.b`, and None for any other expression."""
    match node:
        case ("variable", name) if name == variable:
            return ()
        case ("member", owner, ("value", str(name))):
            path = attribute_path(owner, variable)
            return None if path is None else (*path, name)
    return None


class ExpressionParser:
    def __init__(self, text, bind_values):
        self.tokens = Tokens(text)
        self.bind_values = bind_values
        self.bind_names = set()
        self.variables = []
        self.sources = set()
        self.written = set()

    def subquery(self):
        raise NotImplementedError

    def expression(self, stop_at_in=False):
        """`stop_at_in` leaves the IN of `REMOVE x IN collection` to the caller."""
        condition = self._binary(0, stop_at_in)
        if not self.tokens.accept("?"):
            return condition
        if self.tokens.accept(":"):
            return "or", condition, self.expression(stop_at_in)
        chosen = self.expression()
        self.tokens.expect(":")
        return "ternary", condition, chosen, self.expression(stop_at_in)

    def _binary(self, lowest, stop_at_in):
        left = self._unary()
        while True:
            quantifier, operator, width = self._peek_operator()
            level = _PRECEDENCE.get(operator, -1)
            if level < lowest or (stop_at_in and operator == "IN"):
                return left
            for _ in range(width):
                self.tokens.take()
            left = _combine(quantifier, operator, left, self._binary(level + 1, stop_at_in))

    def _peek_operator(self):
        kinds = [self.tokens.peek(ahead).kind for ahead in range(3)]
        quantifier = kinds.pop(0) if kinds[0] in ("ANY", "ALL", "NONE") else None
        words = kinds[:2] if kinds[0] == "NOT" else kinds[:1]
        operator = " ".join(words)
        if quantifier and operator not in _COMPARISONS:
            raise self.tokens.unexpected()
        return quantifier, operator, len(words) + bool(quantifier)

    def _unary(self):
        if self.tokens.accept("NOT"):
            return "not", self._unary()
        if sign := self.tokens.accept("-", "+"):
            return "arithmetic", sign.kind, ("value", 0), self._unary()
        return self._accesses(self._primary())

    def _accesses(self, node):
        while opener := self.tokens.accept(".", "["):
            if opener.kind == ".":
                node = self._attribute(node)
            elif self.tokens.accept("*"):
                self.tokens.expect("]")
                return "expand", node, self._accesses(("current",))
            else:
                node = "member", node, self.expression()
                self.tokens.expect("]")
        return node

    def _attribute(self, node):
        token = self.tokens.expect("name", "bind")
        path = token.value if token.kind == "name" else self._bound(token.value)
        for name in path if isinstance(path, list) and path else [path]:
            if not isinstance(name, str) or not name:
                raise _bad_bind_type(token.value)
            node = "member", node, ("value", name)
        return node

    def _primary(self):
        token = self.tokens.expect("number", "string", "bind", "name", "(", "[", "{", *_CONSTANTS)
        match token.kind:
            case "number" | "string":
                return "value", token.value
            case "bind" if token.value.startswith("@"):
                return self._source(self.bound_source(token.value))
            case "bind":
                return "value", self._bound(token.value)
            case "name":
                return self._call(token.value) if self.tokens.accept("(") else self._name(token)
            case "(":
                node = self._expression_or_query()
                self.tokens.expect(")")
                return node
            case "[":
                return "array", *self._list(self.expression, "]")
            case "{":
                return "object", *self._list(self._object_entry, "}")
        return "value", _CONSTANTS[token.kind]

    def _expression_or_query(self):
        if self.tokens.peek().kind in QUERY_STARTS:
            return "subquery", self.subquery()
        return self.expression()

    def _list(self, parse_item, closer):
        items = []
        while not self.tokens.accept(closer):
            items.append(parse_item())
            if not self.tokens.accept(","):
                self.tokens.expect(closer)
                break
        return items

    def _object_entry(self):
        token = self.tokens.expect("name", "string", "bind", "[")
        if token.kind == "name" and self.tokens.peek().kind != ":":
            return ("value", token.value), self._name(token)
        if token.kind == "[":
            name = self.expression()
            self.tokens.expect("]")
        else:
            name = "value", self._bound(token.value) if token.kind == "bind" else token.value
        self.tokens.expect(":")
        return name, self.expression()

    def _call(self, name):
        name = name.upper()
        arguments = self._list(self._expression_or_query, ")")
        functions.check_call(name, len(arguments))
        if name == "DOCUMENT" and self.written:
            raise access_after_write("function 'DOCUMENT'")
        return "call", name, *arguments

    def _name(self, token):
        if token.value in self.variables:
            return "variable", token.value
        return self._source(token.value)

    def _source(self, name):
        """A name that is no variable is taken for a collection or view."""
        if name in self.written:
            raise access_after_write(f"collection '{name}'")
        self.sources.add(name)
        return "source", name

    def _bound(self, name):
        self.bind_names.add(name)
        if self.bind_values is None:
            return name
        if name not in self.bind_values:
            message = f"no value specified for declared bind parameter '{name}' (while parsing)"
            raise ArangoError(errors.BIND_MISSING, message)
        return self.bind_values[name]

    def bound_source(self, name):
        source = self._bound(name)
        if not isinstance(source, str):
            raise _bad_bind_type(name)
        return source


def _combine(quantifier, operator, left, right):
    if quantifier:
        return "quantified", quantifier, operator, left, right
    if operator in _COMPARISONS:
        return "compare", operator, left, right
    if operator in ("AND", "OR"):
        # A flat chain keeps hundreds of conditions within Python's recursion limit.
        kind = operator.lower()
        return (*left, right) if left[0] == kind else (kind, left, right)
    if operator == "..":
        return "range", left, right
    if operator in ("+", "-", "*", "/", "%"):
        return "arithmetic", operator, left, right
    raise errors.unsupported(f"the operator {operator}")


def _bad_bind_type(name):
    return ArangoError(errors.BIND_TYPE, f"bind parameter '{name}' has an invalid value or type")


def access_after_write(what):
    return ArangoError(errors.ACCESS_AFTER_WRITE, f"access after data-modification by {what}")
