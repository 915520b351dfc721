"""One run of one query: its rights, warnings, time limit and rollback."""

import math
import time

from tests.arangodb import errors, values
from tests.arangodb.aql import operations, planner, writes
from tests.arangodb.aql.evaluator import evaluate
from tests.arangodb.aql.expression_parser import variables_in
from tests.arangodb.errors import ArangoError

_STEPS = {
    "filter": operations.keep_matching,
    "let": operations.let,
    "limit": operations.limit,
    "sort": operations.sort,
    "write": writes.write,
}
_WORTH_REMEMBERING = 16
_TURN_SECONDS = 0.05


class Query:
    def __init__(self, instance, database, user, program, options):
        self.instance = instance
        self.database = database
        self.warnings = []
        self.statistics = {"writesExecuted": 0, "writesIgnored": 0}
        self.undo_log = []
        self._user = user
        self._program = program
        self._options = options
        self._deadline = time.monotonic() + (options.get("maxRuntime") or math.inf)
        self._members, self._remembered = {}, {}
        self._turn_ends = time.monotonic() + _TURN_SECONDS
        self._counted_limit = None
        if options.get("fullCount"):
            limits = [each for each in program.operations if each[0] == "limit"]
            self._counted_limit = limits[-1] if limits else None
        self._check_rights()

    def _check_rights(self):
        for name in sorted(self._program.sources):
            view = self.database.views.get(name)
            for collection in view.links if view else [self.database.collection(name).name]:
                self._user.require_collection(self.database.name, collection, "ro")
        for name in sorted(self._program.written):
            self._user.require_collection(
                self.database.name, self.database.collection(name).name, "rw"
            )

    def loops(self):
        return list(planner.loops(self.database, self._program.operations))

    def run(self):
        for scan in (loop for loop in self.loops() if loop.is_scan):
            self.instance.scans.append(scan.source)
            if scan.is_filtered and self.instance.refuses_scans:
                raise errors.unsupported(f"a filter on {scan.source} that no index serves")
        try:
            return self.results(self._program.operations, {})
        except ArangoError:
            for collection, key, document in reversed(self.undo_log):
                collection.store(key, document)
            raise

    def results(self, steps, outer_row):
        # Variables set before the first loop must outlive a COLLECT that gets no rows.
        while steps[0][0] == "let":
            (outer_row,) = operations.let(self, [outer_row], *steps[0][1:])
            steps = steps[1:]
        rows = [outer_row]
        for position, step in enumerate(steps):
            kind, *parts = step
            if step is self._counted_limit:
                rows = list(rows)
                self.statistics["fullCount"] = len(rows)
            if kind == "return":
                return self._returned(rows, *parts)
            if kind == "for":
                rows = self._in_time(operations.loop(self, rows, steps[position + 1 :], *parts))
            elif kind == "collect":
                rows = operations.collect(self, rows, outer_row, *parts)
            else:
                rows = _STEPS[kind](self, rows, *parts)
        return []

    def _returned(self, rows, node, distinct):
        results = [evaluate(self, row, node) for row in rows]
        return values.distinct(results) if distinct else results

    def _in_time(self, rows):
        for row in rows:
            self._check_deadline()
            if not self._program.written and time.monotonic() > self._turn_ends:
                self.instance.let_others_read()
                self._turn_ends = time.monotonic() + _TURN_SECONDS
            yield row

    def _check_deadline(self):
        if time.monotonic() >= self._deadline:
            raise ArangoError(errors.QUERY_KILLED, "query killed")

    def sleep(self, seconds):
        self.instance.pause(min(seconds, self._deadline - time.monotonic()))
        self._check_deadline()

    def warn(self, number, message):
        if self._options.get("failOnWarning"):
            raise ArangoError(number, message)
        self.warnings.append({"code": number, "message": message})

    def once(self, key, work):
        """Do some work once for the whole query. An `id` in the key must be of what outlives it."""
        if key not in self._remembered:
            self._remembered[key] = work()
        return self._remembered[key]

    def variables_in(self, node):
        return self.once(("variables", id(node)), lambda: (node, variables_in(node)))[1]

    def members(self, items):
        """The set for an IN test, built once for a long array."""
        if id(items) in self._members:
            return self._members[id(items)][1]
        members = set(map(values.hash_key, items))
        if len(items) >= _WORTH_REMEMBERING:
            # Holding the array keeps its id from being reused.
            self._members[id(items)] = items, members
        return members

    def document(self, collection, handle):
        if not isinstance(handle, str):
            return None
        name, _, key = handle.rpartition("/")
        if name and collection not in (None, name):
            return None
        found = self.database.collections.get(name or collection)
        if found is None:
            return None
        self._user.require_collection(self.database.name, found.name, "ro")
        return found.documents.get(key)
