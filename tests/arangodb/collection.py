"""A collection and its persistent indexes. A stored document is never changed in place."""

from collections import defaultdict
from itertools import takewhile

from tests.arangodb import errors, values
from tests.arangodb.documents import next_tick
from tests.arangodb.errors import ArangoError

_INDEX_DEFAULTS = {
    "cacheEnabled": False,
    "deduplicate": True,
    "estimates": True,
    "sparse": False,
    "unique": False,
}
_INDEX_ATTRIBUTES = (*_INDEX_DEFAULTS, "type", "fields", "name", "inBackground", "storedValues")


class Index:
    """Hashes the first field, the first two, and so on, which is enough to narrow a scan."""

    def __init__(self, definition):
        self.definition = definition
        fields = definition["fields"]
        self.paths = [tuple(field.removesuffix("[*]").split(".")) for field in fields]
        self.is_array = fields[0].endswith("[*]")
        self._buckets = defaultdict(dict)

    def bucket(self, *leading):
        return self._buckets[tuple(map(values.hash_key, leading))]

    def buckets_of(self, document):
        value, *rest = (values.at_path(document, path) for path in self.paths)
        if not self.is_array:
            return [self.bucket(value, *rest[:count]) for count in range(len(self.paths))]
        return list(map(self.bucket, values.distinct(value))) if isinstance(value, list) else []

    def add(self, document):
        for bucket in self.buckets_of(document):
            bucket[document["_key"]] = document

    def check_unique(self, document):
        if not self.definition["unique"]:
            return
        entry = self._entry(document)
        if self.definition["sparse"] and None in entry:
            return
        for key, other in self.buckets_of(document)[0].items():
            if key != document["_key"] and self._entry(other) == entry:
                message = f"unique constraint violated - in index {self.definition['name']}"
                raise ArangoError(errors.UNIQUE_CONSTRAINT, message)

    def _entry(self, document):
        return [values.hash_key(values.at_path(document, path)) for path in self.paths]


class Collection:
    def __init__(self, name, wait_for_sync, on_write):
        self.name = name
        self.id = str(next_tick())
        self.wait_for_sync = wait_for_sync
        self.documents = {}
        self.indexes = []
        self._on_write = on_write

    def store(self, key, document):
        """A `document` of None removes."""
        if old := self.documents.pop(key, None):
            for bucket in (each for index in self.indexes for each in index.buckets_of(old)):
                del bucket[key]
        if document:
            self.documents[key] = document
            for index in self.indexes:
                index.add(document)
        self._on_write(self.name, key, document)

    def reset_to(self, documents):
        for key in self.documents | documents:
            if self.documents.get(key) is not documents.get(key):
                self.store(key, documents.get(key))

    def check_unique(self, document):
        for index in self.indexes:
            index.check_unique(document)

    def is_indexed(self, path, is_array=False):
        return (path == ("_key",) and not is_array) or bool(self._index_on(path, is_array))

    def _index_on(self, path, is_array):
        return next((i for i in self.indexes if (i.paths[0], i.is_array) == (path, is_array)), None)

    def find(self, path, wanted, is_array=False, equal=None):
        """The documents whose indexed attribute is one of `wanted`, in the order of the index.

        `equal` has the values that other attributes must have, by their paths.
        """
        wanted = sorted(values.distinct(wanted), key=values.sort_key)
        if path == ("_key",):
            keys = (key for key in wanted if isinstance(key, str))
            return [self.documents[key] for key in keys if key in self.documents]
        index = self._index_on(path, is_array)
        rest = (
            [] if is_array else list(map(equal.get, takewhile(equal.__contains__, index.paths[1:])))
        )
        return [document for value in wanted for document in index.bucket(value, *rest).values()]

    def ensure_index(self, given):
        """Returns the index's definition, and whether it is new."""
        definition = _index_definition(given)
        for index in self.indexes:
            if all(index.definition[n] == definition[n] for n in ("fields", "unique", "sparse")):
                return index.definition, False
        if any(index.definition["name"] == definition["name"] for index in self.indexes):
            raise ArangoError(errors.DUPLICATE_NAME, "duplicate value: an index has this name")
        index = Index(definition | {"id": f"{self.name}/{next_tick()}"})
        for document in self.documents.values():
            index.check_unique(document)
            index.add(document)
        self.indexes.append(index)
        return index.definition, True

    def index_definitions(self):
        primary = {
            "fields": ["_key"],
            "id": f"{self.name}/0",
            "name": "primary",
            "selectivityEstimate": 1,
            "sparse": False,
            "type": "primary",
            "unique": True,
        }
        return [primary, *(index.definition for index in self.indexes)]


def _index_definition(given):
    errors.refuse_unknown([given.get("type")], ["persistent"], "index type")
    errors.refuse_unknown(given, (*_INDEX_ATTRIBUTES, "id", "selectivityEstimate"), "index option")
    fields = given.get("fields")
    if not isinstance(fields, list) or not fields or not all(isinstance(f, str) for f in fields):
        raise ArangoError(errors.BAD_PARAMETER, "invalid index description")
    if "_id" in fields or len(set(fields)) < len(fields):
        raise ArangoError(errors.BAD_PARAMETER, "invalid attribute in index description")
    is_array = fields[0].endswith("[*]") and not given.get("unique")
    if "".join(fields).count("[*]") > is_array:
        raise errors.unsupported("unique array indexes, and `[*]` but at the first field's end")
    defaults = _INDEX_DEFAULTS | {"name": f"idx_{next_tick()}", "selectivityEstimate": 1}
    return defaults | {name: value for name, value in given.items() if name != "inBackground"}
