"""Which index serves each loop, by the manual's rules. It changes nothing in how a query runs.

A persistent index serves `==`, `IN` and ranges on its first field, a `SORT` by that field, and an
`OR` of such conditions. An index on `field[*]` serves only `value IN d.field`. No function, `!=`,
`NOT IN` or `ANY IN` uses one.
"""

from itertools import takewhile
from typing import NamedTuple

from tests.arangodb.aql.expression_parser import attribute_path, variables_in, walk

_SERVED = ("==", "<", "<=", ">", ">=")


class Loop(NamedTuple):
    # As `explain` names it.
    type: str
    source: str
    is_filtered: bool = False

    @property
    def is_scan(self):
        return self.type == "EnumerateCollectionNode"


def loops(database, operations):
    """Yields each loop over a collection or a view, those of subqueries too."""
    nested = (node[1] for node in walk(operations) if node[0] == "subquery")
    for steps in (operations, *nested):
        for position, (kind, *parts) in enumerate(steps):
            if kind == "for" and parts[1][0] == "source":
                yield _loop(database, parts[0], parts[1][1], steps[position + 1 :])


def _loop(database, variable, name, following):
    if name in database.views:
        return Loop("EnumerateViewNode", name)
    collection = database.collection(name)
    steps = list(takewhile(lambda step: step[0] in ("filter", "let", "sort"), following))
    unknown = {variable, *(step[1] for step in steps if step[0] == "let")}
    filters = [step[1] for step in steps if step[0] == "filter" and variables_in(step) & unknown]

    def is_indexed(field, other=("value", None), is_array=False):
        path = attribute_path(field, variable)
        return path and collection.is_indexed(path, is_array) and not variables_in(other) & unknown

    def serves(condition):
        match condition:
            case ("and", *operands):
                return any(map(serves, operands))
            case ("or", *operands):
                return all(map(serves, operands))
            case ("compare", "IN", left, right):
                return is_indexed(left, right) or is_indexed(right, left, is_array=True)
            case ("compare", comparison, left, right) if comparison in _SERVED:
                return is_indexed(left, right) or is_indexed(right, left)
        return False

    is_sorted = any(is_indexed(step[1][0]) for step in steps if step[0] == "sort")
    if any(map(serves, filters)) or (is_sorted and not filters):
        return Loop("IndexNode", name)
    return Loop("EnumerateCollectionNode", name, bool(filters))
