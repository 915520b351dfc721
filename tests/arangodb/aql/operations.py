"""The reading operations. Each turns a stream of rows into another."""

from itertools import islice, takewhile

from tests.arangodb import errors, values
from tests.arangodb.aql import functions
from tests.arangodb.aql.evaluator import evaluate, score_slot
from tests.arangodb.aql.expression_parser import attribute_path, variables_in
from tests.arangodb.aql.search import Search
from tests.arangodb.errors import ArangoError


def loop(query, rows, following, variable, source, search, options):
    options = evaluate(query, {}, options)
    if source[0] == "source" and source[1] in query.database.views:
        return _loop_over_view(query, rows, variable, source[1], search, options)
    if search:
        raise ArangoError(errors.SYNTAX, "SEARCH condition used on non-view")
    errors.refuse_unknown(options, (), "FOR option")
    if source[0] == "source":
        collection = query.database.collection(source[1])
        return _loop_over_collection(query, rows, variable, collection, following)
    return ({**row, variable: item} for row in rows for item in _array(query, row, source))


def _array(query, row, node):
    items = evaluate(query, row, node)
    if not isinstance(items, list):
        message = "collection or array expected as operand to FOR loop"
        raise ArangoError(errors.ARRAY_EXPECTED, message)
    return items


def _loop_over_view(query, rows, variable, name, condition, options):
    errors.refuse_unknown(options, ("conditionOptimization", "waitForSync"), "SEARCH option")
    if options.get("conditionOptimization", "auto") not in ("auto", "none"):
        raise ArangoError(errors.BAD_PARAMETER, "invalid value for conditionOptimization")
    index = query.database.views[name].index
    lag = 0 if options.get("waitForSync") else query.instance.view_lag
    query.once(("view", name), lambda: query.instance.readers or index.catch_up(lag))
    for row in rows:
        scores = Search(query, row, variable, index).matches(condition or ("value", True))
        found = [(index.documents[number], scores[number]) for number in sorted(scores)]
        for document, score in found:
            yield {**row, variable: document, score_slot(variable): score}


def _loop_over_collection(query, rows, variable, collection, following):
    lookups = list(_lookups(query, variable, following))
    for row in rows:
        found = [(path, evaluate(query, row, node), is_array) for path, node, is_array in lookups]
        found = [(path, wanted if isinstance(wanted, list) else [], a) for path, wanted, a in found]
        equal = {path: wanted[0] for path, wanted, a in found if len(wanted) == 1 and not a}
        candidates = [
            collection.find(path, wanted, is_array, equal)
            for path, wanted, is_array in found
            if collection.is_indexed(path, is_array)
        ]
        documents = min(candidates, key=len) if candidates else list(collection.documents.values())
        for document in documents:
            yield {**row, variable: document}


def _lookups(query, variable, following):
    """Yields (path, values, is_array) for each equality in the FILTERs after a FOR."""
    unknown = {variable}
    for kind, *parts in takewhile(lambda each: each[0] in ("filter", "let"), following):
        if kind == "let":
            unknown.add(parts[0])
            continue
        for field, wanted, is_array in _equalities(parts[0]):
            path = attribute_path(field, variable)
            if path and not query.variables_in(wanted) & unknown:
                yield path, wanted, is_array


def _equalities(condition):
    match condition:
        case ("and", *operands):
            for operand in operands:
                yield from _equalities(operand)
        case ("compare", "==", left, right):
            yield left, ("array", right), False
            yield right, ("array", left), False
        case ("compare", "IN", left, right):
            yield left, right, False
            yield right, ("array", left), True


def let(query, rows, variable, value):
    return ({**row, variable: evaluate(query, row, value)} for row in rows)


def keep_matching(query, rows, condition):
    return (row for row in rows if values.to_bool(evaluate(query, row, condition)))


def sort(query, rows, *criteria):
    # The server's sort is not stable. Reversing ties exposes a query that leaves them open.
    rows = list(rows)[::-1]
    for node, descending in reversed(criteria):
        rows.sort(key=lambda row: values.sort_key(evaluate(query, row, node)), reverse=descending)
    return rows


def limit(query, rows, offset, count):
    offset, count = _limit_value(query, offset), _limit_value(query, count)
    return islice(rows, offset, offset + count)


def _limit_value(query, node):
    value = None if variables_in(node) else evaluate(query, {}, node)
    if not values.is_number(value) or value < 0:
        message = "LIMIT offset/count values must be constant numeric values"
        raise ArangoError(errors.NUMBER_OUT_OF_RANGE, message)
    return int(value)


def collect(query, rows, outer_row, groups, aggregates, options):
    errors.refuse_unknown(evaluate(query, {}, options), ("method",), "COLLECT option")
    found = {} if groups else {values.hash_key([]): ([], [])}
    for row in rows:
        key = [evaluate(query, row, node) for _, node in groups]
        found.setdefault(values.hash_key(key), (key, []))[1].append(row)
    for key, members in sorted(found.values(), key=lambda group: values.sort_key(group[0])):
        result = dict(members[0] if members else outer_row)
        result.update(zip((name for name, _ in groups), key, strict=True))
        for name, (_, function, argument) in aggregates:
            items = [evaluate(query, row, argument) for row in members]
            result[name] = functions.aggregate(query, function, items)
        yield result
