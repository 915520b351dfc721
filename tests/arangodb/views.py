"""Views of type arangosearch: their properties and links."""

from tests.arangodb import errors
from tests.arangodb.documents import next_tick
from tests.arangodb.errors import ArangoError
from tests.arangodb.inverted_index import InvertedIndex

_MUTABLE = {
    "cleanupIntervalStep": 2,
    "commitIntervalMsec": 1000,
    "consolidationIntervalMsec": 5000,
    "consolidationPolicy": {
        "type": "tier",
        "segmentsBytesMax": 8589934592,
        "maxSkewThreshold": 0.4,
        "minDeletionRatio": 0.5,
    },
}
_FIXED = {
    "optimizeTopK": [],
    "primarySort": [],
    "primarySortCompression": "lz4",
    "storedValues": [],
    "writebufferActive": 0,
    "writebufferIdle": 64,
    "writebufferSizeMax": 33554432,
}
_LINK = {
    "analyzers": ["identity"],
    "fields": {},
    "includeAllFields": False,
    "storeValues": "none",
    "trackListPositions": False,
}
_ATTRIBUTES = (*_MUTABLE, *_FIXED, "links", "name", "type", "id", "globallyUniqueId")


class View:
    def __init__(self, database, definition):
        errors.refuse_unknown(definition, _ATTRIBUTES, "view property")
        self.name = definition["name"]
        self.id = str(next_tick())
        self.links = {}
        self.index = InvertedIndex(database.analyzer)
        self._database = database
        self._settings = {
            name: definition.get(name, default) for name, default in (_MUTABLE | _FIXED).items()
        }
        self._settings["storedValues"] = list(map(_stored_value, self._settings["storedValues"]))

    def summary(self):
        names = {"globallyUniqueId": f"h0/{self.id}", "id": self.id, "name": self.name}
        return {**names, "type": "arangosearch"}

    def properties(self):
        return {**self.summary(), **self._settings, "links": self.links}

    def change(self, definition, partial):
        """Properties that are fixed at creation keep their values, without an error."""
        errors.refuse_unknown(definition, _ATTRIBUTES, "view property")
        self.set_links((self.links if partial else {}) | (definition.get("links") or {}))
        for name, default in _MUTABLE.items():
            self._settings[name] = definition.get(
                name, self._settings[name] if partial else default
            )

    def set_links(self, links):
        links = {name: self._link(name, link) for name, link in links.items() if link is not None}
        if links == self.links:
            return
        self.links = links
        self.index = InvertedIndex(self._database.analyzer)
        for name, link in links.items():
            for document in self._database.collection(name).documents.values():
                self.index.put(document["_id"], document, link)

    def _link(self, collection, given):
        self._database.collection(collection)
        self._check(given)
        return _LINK | _differences(given, _LINK)

    def _check(self, link):
        if not isinstance(link, dict) or not isinstance(link.get("fields", {}), dict):
            raise ArangoError(errors.BAD_PARAMETER, "error parsing link parameters")
        errors.refuse_unknown(link, (*_LINK, "inBackground", "cache"), "link property")
        if link.get("trackListPositions"):
            raise errors.unsupported("trackListPositions")
        if not isinstance(link.get("analyzers", []), list):
            raise ArangoError(errors.BAD_PARAMETER, "error parsing link parameters: analyzers")
        for name in link.get("analyzers", ()):
            if self._database.analyzer(name).name != name:
                raise errors.unsupported("analyzer names with a database prefix in links")
        for field in link.get("fields", {}).values():
            self._check(field)

    def uses(self, analyzer):
        def uses(link):
            fields = link.get("fields", {}).values()
            return analyzer in link.get("analyzers", ()) or any(map(uses, fields))

        return any(map(uses, self.links.values()))


def _differences(link, inherited):
    """The server stores and reports only what a field does not inherit."""
    own = {name: link[name] for name in _LINK if link.get(name, inherited[name]) != inherited[name]}
    if fields := own.get("fields"):
        inherited = inherited | own | {"fields": {}}
        own["fields"] = {name: _differences(field, inherited) for name, field in fields.items()}
    return own


def _stored_value(given):
    match given:
        case {"fields": [*fields]}:
            return {"fields": fields, "compression": given.get("compression", "lz4")}
        case [*fields]:
            return {"fields": fields, "compression": "lz4"}
        case str():
            return {"fields": [given], "compression": "lz4"}
    raise ArangoError(errors.BAD_PARAMETER, "invalid storedValues")
