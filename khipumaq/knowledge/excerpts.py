"""Found entries as JSON: the part of the text that matched, and where it stands."""

from msgspec.structs import replace

from khipumaq.knowledge.entries import Entry, RankedEntry, Wanted
from khipumaq.model import Episode, Origin
from khipumaq.search.snippets import Evidence, Explainer
from khipumaq.search.views import Excerpt, Hit, RecalledEntry
from khipumaq.store.protocol import Match
from khipumaq.text import one_line

_WHOLE_LENGTH = 400
_NOWHERE = Origin("", "", "", "", "")


def brief_item(entry: Entry, wanted: Wanted) -> Excerpt:
    # A commit's first line says what it is.
    first, _, rest = entry.text.partition("\n") if entry.kind == "commit" else ("", "", entry.text)
    text = " ".join(rest.split())
    if len(text) > _WHOLE_LENGTH:
        text = _evidence(replace(entry, text=rest), wanted).snippet
    return Excerpt(
        kind=entry.kind,
        key=entry.key,
        source=_source(entry, wanted),
        title=entry.title or None,
        ts=entry.ts or None,
        text="\n".join(filter(None, [one_line(first, _WHOLE_LENGTH), text])),
    )


def whole_item(entry: Entry) -> RecalledEntry:
    title, ts = entry.title or None, entry.ts or None
    return RecalledEntry(
        entry.kind, entry.key, entry.source, title, ts, entry.project.name, entry.text
    )


def hit(found: RankedEntry, wanted: Wanted, score: float) -> Hit:
    entry, evidence = found.entry, _evidence(found.entry, wanted)
    return Hit(
        kind=entry.kind,
        key=entry.key,
        source=_source(entry, wanted),
        title=entry.title or None,
        session_id=None,
        project=entry.project.name,
        host=entry.origin.host if entry.origin else None,
        client=entry.origin.client if entry.origin else None,
        ts=entry.ts or None,
        score=score,
        lenses={lens: score if lens == "content" else 0 for lens in evidence.shares},
        found_in=entry.kind,
        snippet=evidence.snippet,
        highlights=evidence.highlights,
    )


def _source(entry: Entry, wanted: Wanted) -> str:
    """Cite an entry. For a passage of a file, that is the line that matches best."""
    if not entry.line:
        return entry.source
    held = [sum(wanted.held(wanted.analyzer.indexed(line))) for line in entry.text.split("\n")]
    return f"{entry.paths[0]}:{entry.line + held.index(max(held))}"


def _evidence(entry: Entry, wanted: Wanted) -> Evidence:
    return Explainer(Match(tuple(wanted.clauses))).explain(
        Episode("", "", _NOWHERE, "", "", "", response=entry.text)
    )
