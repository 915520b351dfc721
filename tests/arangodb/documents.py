"""The rules for writing one document, which the HTTP API and AQL share."""

import re
import time

from tests.arangodb import errors, values
from tests.arangodb.errors import ArangoError

_KEY = re.compile(r"[A-Za-z0-9_\-.@()+,=;$!*'%:]{1,254}")
_SYSTEM_ATTRIBUTES = ("_key", "_id", "_rev")

_last_tick = 0


def next_tick():
    """Microseconds by the clock, and never the same twice. A revision tells when it was made."""
    global _last_tick
    _last_tick = max(_last_tick + 1, time.time_ns() // 1000)
    return _last_tick


class RevisionError(ArangoError):
    def __init__(self, current):
        super().__init__(errors.CONFLICT, "conflict, _rev values do not match")
        self.current = current


def key_of(selector):
    if isinstance(selector, str):
        return selector.rpartition("/")[2]
    if not isinstance(selector, dict):
        raise _not_a_document()
    if not isinstance(selector.get("_key"), str):
        raise ArangoError(errors.BAD_DOCUMENT_ID, "illegal document identifier")
    return selector["_key"]


def handle_of(document):
    return {name: document[name] for name in _SYSTEM_ATTRIBUTES}


class Writer:
    """Each write returns the old and the new document, the same object if it was skipped."""

    def __init__(self, collection, options, refuse):
        self.collection = collection
        self._options = options
        self._refuse = refuse
        self._mode = options.get("overwriteMode") or (
            "replace" if options.get("overwrite") else "conflict"
        )
        errors.refuse_unknown([self._mode], ("conflict", "ignore", "replace", "update"), "mode")

    def current(self, selector):
        document = self.collection.documents.get(key_of(selector))
        if document is None:
            raise ArangoError(errors.DOCUMENT_NOT_FOUND, "document not found")
        checked = isinstance(selector, dict) and not self._options.get("ignoreRevs", True)
        if checked and selector.get("_rev") not in (None, document["_rev"]):
            raise RevisionError(document)
        return document

    def insert(self, document):
        self._admit(document)
        key = document["_key"] if "_key" in document else str(next_tick())
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise ArangoError(errors.BAD_KEY, "illegal document key")
        old = self.collection.documents.get(key)
        if old is None:
            return None, self._store(key, document)
        if self._mode == "conflict":
            message = f"unique constraint violated - in index primary; conflicting key: {key}"
            raise ArangoError(errors.UNIQUE_CONSTRAINT, message)
        if self._mode == "ignore":
            return old, old
        return self._overwrite(old, document, merge=self._mode == "update")

    def replace(self, selector, document):
        self._admit(document)
        return self._overwrite(self.current(selector), document, merge=False)

    def update(self, selector, document):
        self._admit(document)
        return self._overwrite(self.current(selector), document, merge=True)

    def remove(self, selector):
        old = self.current(selector)
        self._admit(old)
        self.collection.store(old["_key"], None)
        return old, None

    def _admit(self, document):
        if not isinstance(document, dict):
            raise _not_a_document()
        if refusal := self._refuse(self.collection.name, document):
            raise ArangoError(*refusal)

    def _overwrite(self, old, document, merge):
        if attribute := self._options.get("versionAttribute"):
            before, after = old.get(attribute), document.get(attribute)
            if values.is_number(before) and values.is_number(after) and int(after) <= int(before):
                return old, old
        return old, self._store(old["_key"], self._merged(old, document) if merge else document)

    def _merged(self, old, patch):
        merged = dict(old)
        for name, value in patch.items():
            if value is None and not self._options.get("keepNull", True):
                merged.pop(name, None)
            elif isinstance(value, dict) and self._options.get("mergeObjects", True):
                before = old.get(name)
                merged[name] = self._merged(before if isinstance(before, dict) else {}, value)
            else:
                merged[name] = value
        return merged

    def _store(self, key, content):
        kept = self._options.get("isRestore") and content.get("_rev")
        handle = {
            "_key": key,
            "_id": f"{self.collection.name}/{key}",
            "_rev": kept or f"_{next_tick():x}",
        }
        document = handle | content | handle
        self.collection.check_unique(document)
        self.collection.store(key, document)
        return document


def _not_a_document():
    return ArangoError(errors.BAD_DOCUMENT_TYPE, "invalid document type")
