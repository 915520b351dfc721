"""Users, and the access level that follows from their grants."""

from dataclasses import dataclass, field

from tests.arangodb import errors
from tests.arangodb.errors import ArangoError

LEVELS = ("none", "ro", "rw")
SYSTEM = "_system"


@dataclass
class User:
    name: str
    password: str
    active: bool = True
    extra: dict = field(default_factory=dict)
    # Levels by "database" and by "database/collection". Either name may be "*".
    grants: dict = field(default_factory=dict)

    def summary(self):
        return {"user": self.name, "active": self.active, "extra": self.extra}

    def _highest(self, *targets):
        return max((self.grants.get(target, "none") for target in targets), key=LEVELS.index)

    def database_level(self, database):
        return self.grants.get(database) or self._highest("*", SYSTEM)

    def collection_level(self, database, collection):
        if (database, collection) == (SYSTEM, "_users"):
            return "none"
        if collection.startswith("_"):
            return self.database_level(database)
        own = self.grants.get(f"{database}/{collection}")
        return own or self._highest(f"{database}/*", database, "*/*", "*", SYSTEM)

    def is_administrator(self):
        return self.database_level(SYSTEM) == "rw"

    def require_database_rw(self, database):
        if self.database_level(database) != "rw":
            raise ArangoError(errors.FORBIDDEN, "forbidden")

    def require_collection(self, database, collection, needed):
        level = self.collection_level(database, collection)
        if level == "none":
            raise ArangoError(errors.FORBIDDEN, "forbidden")
        if needed == "rw" and level == "ro":
            raise ArangoError(errors.READ_ONLY, "read only")

    def revoke(self, target):
        """Revoking a database revokes its collections too."""
        self.grants = {
            name: level
            for name, level in self.grants.items()
            if name != target and not name.startswith(f"{target}/")
        }
