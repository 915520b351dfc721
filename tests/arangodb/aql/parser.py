"""Parses a query into a tuple of operations, and makes the checks that need no data."""

from dataclasses import dataclass

from tests.arangodb import errors
from tests.arangodb.aql.expression_parser import (
    ExpressionParser,
    access_after_write,
    variables_in,
)
from tests.arangodb.errors import ArangoError

_AGGREGATES = ("COUNT", "LENGTH", "MIN", "MAX", "SUM", "UNIQUE", "COUNT_DISTINCT")
_NO_OPTIONS = ("object",)


@dataclass(frozen=True)
class Program:
    operations: tuple
    bind_names: set
    sources: set
    written: set


def parse(text, bind_values=None):
    """Without `bind_values`, checks the text alone."""
    if not text:
        raise ArangoError(errors.QUERY_EMPTY, "query is empty")
    parser = _Parser(text, bind_values)
    operations = parser.subquery()
    parser.tokens.expect("end")
    if unused := sorted(set(bind_values or ()) - parser.bind_names):
        message = f"bind parameter '{unused[0]}' was not declared in the query"
        raise ArangoError(errors.BIND_UNUSED, message)
    return Program(operations, parser.bind_names, parser.sources, parser.written)


class _Parser(ExpressionParser):
    # How many variables were declared before this query's first FOR. They outlive a COLLECT.
    _outside_loops = None

    def subquery(self):
        parsers = {
            "FOR": self._for,
            "LET": self._let,
            "FILTER": self._filter,
            "SORT": self._sort,
            "LIMIT": self._limit,
            "COLLECT": self._collect,
            "RETURN": self._return,
            "INSERT": self._insert,
            "UPDATE": lambda: self._change("update"),
            "REPLACE": lambda: self._change("replace"),
            "REMOVE": self._remove,
            "UPSERT": self._upsert,
        }
        outer = list(self.variables), self._outside_loops
        self._outside_loops = None
        operations = []
        while not self._is_complete(operations):
            operations.append(parsers[self.tokens.expect(*parsers).kind]())
        self.variables, self._outside_loops = outer
        return tuple(operations)

    def _is_complete(self, operations):
        last = operations[-1][0] if operations else None
        return last == "return" or (last == "write" and self.tokens.peek().kind in ("end", ")"))

    def _declare(self, name):
        if name in self.variables:
            message = f"variable '{name}' is assigned multiple times"
            raise ArangoError(errors.VARIABLE_REDECLARED, message)
        self.variables.append(name)
        return name

    def _comma_separated(self, parse_item):
        items = [parse_item()]
        while self.tokens.accept(","):
            items.append(parse_item())
        return tuple(items)

    def _assignment(self):
        name = self.tokens.expect("name").value
        self.tokens.expect("=")
        return name, self.expression()

    def _options(self):
        if not self.tokens.accept_word("OPTIONS"):
            return _NO_OPTIONS
        if self.tokens.peek().kind != "{":
            raise self.tokens.unexpected()
        options = self.expression(stop_at_in=True)
        if variables_in(options):
            message = "query options must be readable at query compile time"
            raise ArangoError(errors.OPTIONS_NOT_CONSTANT, message)
        return options

    def _for(self):
        name = self.tokens.expect("name").value
        self.tokens.expect("IN")
        source = self.expression()
        if self._outside_loops is None:
            self._outside_loops = len(self.variables)
        self._declare(name)
        search = self.expression() if self.tokens.accept_word("SEARCH") else None
        return "for", name, source, search, self._options()

    def _let(self):
        name, value = self._assignment()
        return "let", self._declare(name), value

    def _filter(self):
        return "filter", self.expression()

    def _sort(self):
        def criterion():
            value = self.expression()
            direction = self.tokens.accept("ASC", "DESC")
            return value, bool(direction and direction.kind == "DESC")

        return "sort", *self._comma_separated(criterion)

    def _limit(self):
        offset, count = ("value", 0), self.expression()
        if self.tokens.accept(","):
            offset, count = count, self.expression()
        return "limit", offset, count

    def _return(self):
        distinct = self._outside_loops is not None and bool(self.tokens.accept("DISTINCT"))
        return "return", self.expression(), distinct

    def _collect(self):
        groups = aggregates = ()
        if self.tokens.peek().kind == "name":
            groups = self._comma_separated(self._assignment)
        if self.tokens.accept("WITH"):
            if not self.tokens.accept_word("COUNT"):
                raise self.tokens.unexpected()
            self.tokens.expect("INTO")
            aggregates = ((self.tokens.expect("name").value, ("call", "COUNT", ("value", 1))),)
        else:
            aggregates = self._aggregates(required=not groups)
        options = self._options()
        if self._outside_loops is not None:
            del self.variables[self._outside_loops :]
        for name, _ in groups + aggregates:
            self._declare(name)
        return "collect", groups, aggregates, options

    def _aggregates(self, required):
        aggregates = ()
        if self.tokens.accept("AGGREGATE"):
            aggregates = self._comma_separated(self._assignment)
        elif required:
            raise self.tokens.unexpected()
        if any(call[0] != "call" or call[1] not in _AGGREGATES for _, call in aggregates):
            raise ArangoError(errors.INVALID_AGGREGATE, "invalid aggregate expression")
        if self.tokens.accept("INTO"):
            if self.tokens.peek(1).kind != "=":
                raise errors.unsupported("COLLECT INTO without an expression")
            name, value = self._assignment()
            aggregates += ((name, ("call", "TO_ARRAY", value)),)
        return aggregates

    def _insert(self):
        return self._write(("insert", self.expression(stop_at_in=True)), "NEW", "OLD")

    def _remove(self):
        return self._write(("remove", self.expression(stop_at_in=True)), "OLD")

    def _change(self, verb):
        selector, document = None, self.expression(stop_at_in=True)
        if self.tokens.accept("WITH"):
            selector, document = document, self.expression(stop_at_in=True)
        return self._write((verb, selector, document), "NEW", "OLD")

    def _upsert(self):
        example = self.expression()
        if example[0] not in ("object", "value"):
            raise ArangoError(errors.SYNTAX, "expecting object literal for upsert search document")
        self.tokens.expect("INSERT")
        inserted = self.expression()
        verb = self.tokens.expect("UPDATE", "REPLACE").kind.lower()
        self.variables.append("OLD")
        changed = self.expression(stop_at_in=True)
        return self._write(("upsert", example, inserted, verb, changed), "NEW")

    def _write(self, action, *results):
        self.tokens.expect("IN", "INTO")
        token = self.tokens.expect("name", "bind")
        if token.kind == "bind" and not token.value.startswith("@"):
            raise ArangoError(errors.SYNTAX, "a collection is bound with @@")
        collection = token.value if token.kind == "name" else self.bound_source(token.value)
        if collection in self.written:
            raise access_after_write(f"collection '{collection}'")
        self.written.add(collection)
        options = self._options()
        self.variables.extend(results)
        return "write", collection, action, options
