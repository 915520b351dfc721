"""Where a query looks: in one collection, or in all that colleagues share."""

from typing import Any, NamedTuple

from khipumaq.store.arango.aql import Aql, parameters_in
from khipumaq.store.arango.spaces import TEAM, Space

# By default the server multiplies an AND of ORs out, which takes longer than the search.
_OPTIONS = 'OPTIONS {conditionOptimization: "none"}'
_IS_TRUE = 'FILTER STARTS_WITH({0}._id, CONCAT({0}.space, "/"))'
# Of two colleagues who have the same record, the one who wrote it first is believed.
WRITTEN = "DECODE_REV(%s._rev).date"


class Source(NamedTuple):
    space: Space
    # It stands for every shared collection but that one. Only the view can read them as one.
    is_others: bool = False

    def each(self, name: str, *tests: str, beside: str = "") -> str:
        """Loop over the documents that pass the tests, which an index must serve.

        `beside` is the variable of a document in whose collection they must be.
        """
        if not self.is_others:
            return f"FOR {name} IN @@collection FILTER {' AND '.join(tests)}"
        same = [f"{name}.space == {beside}.space"] if beside else []
        return self.found(name, " AND ".join([*tests, *same]))

    def found(self, name: str, expression: str) -> str:
        """Loop over what the view finds. It passes over a document that names another's
        collection, which only a forger writes.
        """
        is_true = f" {_IS_TRUE.format(name)}"
        return self.counted(name, expression) + is_true * (self.space.view == TEAM)

    def counted(self, name: str, expression: str) -> str:
        """Loop over what the view finds, to count it."""
        if self.space.view == TEAM:
            # Whatever a SEARCH tests adds to the score, unless it is boosted by nothing.
            test = f"{name}.space {'!=' if self.is_others else '=='} @space"
            expression = f"{expression} AND BOOST({test}, 0)"
        return f"FOR {name} IN @@view SEARCH {expression} {_OPTIONS}"

    def first_written(self, name: str) -> str:
        """Pass over an episode that another colleague had before."""
        if not self.is_others:
            return ""
        same = f'FOR o IN @@view SEARCH o.key == {name}.key AND o.type == "episode"'
        first = f"FIRST({same} {_IS_TRUE.format('o')} SORT {WRITTEN % 'o'} LIMIT 1 RETURN o.space)"
        return f"FILTER {name}.space == {first}"

    def tagged(self, name: str, *tests: str) -> str:
        """Loop over the documents that have one of `@tags`, perhaps once for each."""
        if self.is_others:
            return self.each(name, f"{name}.tags IN @tags", *tests)
        return f"FOR tag IN @tags {self.each(name, f'tag IN {name}.tags', *tests)}"

    def starting(self, name: str, field: str, *tests: str) -> str:
        """Loop over the documents in which a field starts with `@prefix`."""
        starts = f"STARTS_WITH({name}.{field}, @prefix)"
        # No function uses an index. The range ignores case, so both are needed.
        bounds = (f"{name}.{field} >= @prefix", f'{name}.{field} < CONCAT(@prefix, "\\uffff")')
        return self.each(name, *(() if self.is_others else bounds), starts, *tests)

    def query(self, text: str, values: dict[str, Any]) -> Aql:
        """Bind those values that the text names. The server refuses any other."""
        space = self.space
        every = values | {"@collection": space.collection, "@view": space.view}
        every["space"] = space.collection
        return Aql(text, {name: every[name] for name in parameters_in(text)})
