"""Expected failures. Each message names the cause and the next step."""

_REPAIR = "The next `khipumaq sweep` repairs the store, and so does `khipumaq check --repair`."


class KhipumaqError(Exception):
    """A failure to show to the person, without a traceback."""


class UsageError(KhipumaqError):
    """An argument that cannot be used."""


class NotFoundError(KhipumaqError):
    """A key or session id that names nothing, or more than one thing."""


class EmptyStoreError(NotFoundError):
    """A key names nothing because the store shows nothing at all."""


class ConfigError(KhipumaqError):
    """A settings file that cannot be used."""


class StoreError(KhipumaqError):
    """A store that cannot be opened, read or written."""


class DamagedError(StoreError):
    """This machine's store is not as khipumaq wrote it."""

    def __init__(self, what: str, advice: str = _REPAIR) -> None:
        super().__init__(what, advice)
        self.what, self._advice = what, advice

    def __str__(self) -> str:
        return f"{self.what} {self._advice}"


class ReplacedError(StoreError):
    """The store was rebuilt while this process had the old file open."""


class BackupError(KhipumaqError):
    """A backup that cannot be reached or used."""


class SnapshotError(KhipumaqError):
    """A snapshot that cannot be read or written."""


class FleetError(StoreError):
    """The fleet store cannot be used. Nothing is lost: the local store has it all."""


class UnreachableError(FleetError):
    """The fleet store cannot be reached, which may pass by itself."""


class SilentError(UnreachableError):
    """The fleet store neither answers nor refuses, so finding that out takes time."""


class SlowError(SilentError):
    """The fleet store shows signs of life, but its answer does not come."""
