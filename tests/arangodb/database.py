"""A database: its collections, views and analyzers."""

import re
from dataclasses import asdict

from tests.arangodb import analyzers, errors
from tests.arangodb.collection import Collection
from tests.arangodb.documents import next_tick
from tests.arangodb.errors import ArangoError
from tests.arangodb.views import View


def check_name(name, longest):
    """Traditional names only: extended ones are off by default."""
    pattern = rf"[A-Za-z][A-Za-z0-9_-]{{0,{longest - 1}}}"
    if not isinstance(name, str) or not re.fullmatch(pattern, name):
        raise ArangoError(errors.ILLEGAL_NAME, "illegal name")


class Database:
    def __init__(self, name):
        self.name = name
        self.id = str(next_tick())
        self.collections = {}
        self.views = {}
        self.analyzers = {}

    def collection(self, name):
        return _found(self.collections, name)

    def view(self, name):
        return _found(self.views, name)

    def find_analyzer(self, name):
        bare = str(name).removeprefix(f"{self.name}::")
        return analyzers.BUILT_IN.get(name) or self.analyzers.get(bare)

    def analyzer(self, name):
        if isinstance(name, str) and (analyzer := self.find_analyzer(name)):
            return analyzer
        raise ArangoError(errors.BAD_PARAMETER, f"Unable to look up analyzer '{name}'")

    def _check_free(self, name):
        check_name(name, longest=256)
        if name in self.collections or name in self.views:
            raise ArangoError(errors.DUPLICATE_NAME, "duplicate name")

    def create_collection(self, name, wait_for_sync=False):
        self._check_free(name)
        self.collections[name] = Collection(name, wait_for_sync, self._tell_views)
        return self.collections[name]

    def drop_collection(self, name):
        for view in self.views.values():
            view.set_links(view.links | {name: None})
        del self.collections[name]

    def create_view(self, definition):
        self._check_free(definition.get("name"))
        view = self.views[definition["name"]] = View(self, definition)
        try:
            view.set_links(definition.get("links") or {})
        except ArangoError as error:
            # The server only logs a link that it cannot make, and keeps the view.
            if error.number == errors.NOT_IMPLEMENTED:
                del self.views[view.name]
                raise
        return view

    def _tell_views(self, collection, key, document):
        for view in self.views.values():
            if link := view.links.get(collection):
                view.index.submit(f"{collection}/{key}", document, link)

    def dump(self):
        """Everything in the database, as JSON values."""
        collections = {
            name: {
                "waitForSync": collection.wait_for_sync,
                "indexes": [index.definition for index in collection.indexes],
                "documents": list(collection.documents.values()),
            }
            for name, collection in self.collections.items()
        }
        return {
            "analyzers": [asdict(analyzer) for analyzer in self.analyzers.values()],
            "collections": collections,
            "views": [view.properties() for view in self.views.values()],
        }

    @classmethod
    def load(cls, name, dump):
        database = cls(name)
        database.analyzers = {each["name"]: analyzers.define(each) for each in dump["analyzers"]}
        for collection_name, saved in dump["collections"].items():
            collection = database.create_collection(collection_name, saved["waitForSync"])
            for definition in saved["indexes"]:
                collection.ensure_index(definition)
            for document in saved["documents"]:
                collection.store(document["_key"], document)
        for definition in dump["views"]:
            database.create_view(definition)
        return database


def _found(sources, name):
    if name not in sources:
        raise ArangoError(errors.SOURCE_NOT_FOUND, f"collection or view not found: {name}")
    return sources[name]
