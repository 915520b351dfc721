"""Which stored records a setting such as `local_only` names."""

from collections.abc import Sequence
from pathlib import Path

from khipumaq.config import Settings
from khipumaq.model import Origin
from khipumaq.patterns import regex
from khipumaq.sources.projects import Identity, is_excluded

_HOME = regex(r"^.*?/(?:home|Users)/[^/]+")


class Selection:
    """It judges what is stored, so that it also covers what was read before it was set."""

    def __init__(self, patterns: Sequence[str], settings: Settings) -> None:
        self._patterns = list(patterns)
        if patterns and settings.patterns:
            from khipumaq.redaction import Redactor

            # A person's own pattern may have redacted the very name that they keep private.
            self._patterns += map(Redactor(settings).text, patterns)
        self._judged: dict[Origin, bool] = {}

    def covers(self, origin: Origin) -> bool:
        if origin not in self._judged:
            self._judged[origin] = bool(self._patterns) and self._judge(origin)
        return self._judged[origin]

    def _judge(self, origin: Origin) -> bool:
        from khipumaq.sources.table import SOURCES

        # The project may be a label that was given by hand, in the place of the repository's name.
        names = [origin.project, origin.repository.rpartition("/")[2]]
        # Outside a repository, a session in a subfolder is named after that.
        names += _HOME.sub("", origin.cwd.replace("\\", "/")).split("/")
        for name in filter(None, names):
            project = Identity(name, origin.repository, origin.checkout)
            if is_excluded(project, origin.cwd, self._patterns):
                return True
        if origin.cwd or not (source := SOURCES.get(origin.client)) or source.project:
            return False
        if not origin.imported:
            # Its transcript has not named a folder, or not yet, so it may be of any project.
            return True
        return bool(origin.source_file) and source.may_be_of(
            Path(origin.source_file.replace("\\", "/")), self._patterns
        )
