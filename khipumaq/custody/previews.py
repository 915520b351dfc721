"""What `redact` shows of the places that it would change."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from khipumaq.custody.choosing import Viewer
from khipumaq.ingest import rewriting
from khipumaq.ingest.scanning import Change
from khipumaq.model import Origin
from khipumaq.redaction import Redactor
from khipumaq.redaction.known import REMEMBERED
from khipumaq.redaction.marks import MARK, replaced_texts
from khipumaq.text import one_line, without_escapes

_NAMED_MARK = f"[redacted:{REMEMBERED}]"
_EXCERPTS = 3
_CONTEXT = 30
_REPLACED_LENGTH = 60


@dataclass
class _Places:
    origin: Origin
    count: int = 0
    # Each with the text that its mark replaces.
    excerpts: dict[str, str] = field(default_factory=dict)


class Preview:
    def __init__(self, redactor: Redactor, with_texts: bool) -> None:
        self._redactor, self._with_texts = redactor, with_texts
        self._sessions: dict[str, _Places] = {}

    def add(self, change: Change) -> None:
        places = self._sessions.setdefault(change.session_id, _Places(change.chain.origin))
        places.count += not change.lines
        for line in change.lines:
            for text, marked in rewriting.changed_strings(*line):
                places.count += max(1, len(MARK.findall(marked)) - len(MARK.findall(text)))
                for excerpt, replaced in self._excerpts(text, marked):
                    if len(places.excerpts) >= _EXCERPTS:
                        break
                    places.excerpts.setdefault(excerpt, replaced)

    def of(self, session_id: str, rules: Viewer) -> tuple[int, list[str], list[str]]:
        """Return a session's number of places, some excerpts, and the secrets they replace."""
        places = self._sessions.get(session_id)
        shown = places.excerpts if places and not rules.withholds(places.origin, session_id) else {}
        replaced = list(shown.values()) if self._with_texts else []
        return places.count if places else 0, list(shown), replaced

    def _excerpts(self, text: str, marked: str) -> Iterator[tuple[str, str]]:
        if not self._with_texts:
            # The text is known, but other secrets may stand beside it.
            marked = self._redactor.text(marked)
            marks = (mark for mark in MARK.finditer(marked) if mark[0] == _NAMED_MARK)
            yield from ((_around(mark), "") for mark in marks)
            return
        texts = replaced_texts(text, marked) or replaced_texts(without_escapes(text), marked) or []
        for number, mark in enumerate(MARK.finditer(marked)):
            if (replaced := texts[number] if texts else "") != mark[0]:
                yield _around(mark), one_line(replaced, _REPLACED_LENGTH)


def _around(mark: re.Match[str]) -> str:
    start, end = max(0, mark.start() - _CONTEXT), mark.end() + _CONTEXT
    excerpt = " ".join(mark.string[start:end].split())
    return "…" * (start > 0) + excerpt + "…" * (end < len(mark.string))
