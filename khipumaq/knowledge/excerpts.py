"""Found entries as JSON: the part of the text that matched, and where it stands."""

from msgspec.structs import replace

from khipumaq.knowledge.entries import Entry, RankedEntry, Wanted
from khipumaq.model import Answer, Episode, Origin
from khipumaq.search.snippets import Evidence, Explainer
from khipumaq.store.protocol import Match
from khipumaq.text import one_line

_WHOLE_LENGTH = 400
_NOWHERE = Origin("", "", "", "", "")


def brief_item(entry: Entry, wanted: Wanted) -> Answer:
    # A commit's first line says what it is.
    first, _, rest = entry.text.partition("\n") if entry.kind == "commit" else ("", "", entry.text)
    text = " ".join(rest.split())
    if len(text) > _WHOLE_LENGTH:
        text = _evidence(replace(entry, text=rest), wanted).snippet
    lines = filter(None, [one_line(first, _WHOLE_LENGTH), text])
    return {**_label(entry, wanted), "text": "\n".join(lines)}


def whole_item(entry: Entry) -> Answer:
    return {**_label(entry, None), "project": entry.project.name, "text": entry.text}


def hit(found: RankedEntry, wanted: Wanted, score: float) -> Answer:
    """With the fields of an episode's hit, so that one reader serves for both."""
    entry, evidence = found.entry, _evidence(found.entry, wanted)
    return {
        **_label(entry, wanted),
        "session_id": None,
        "project": entry.project.name,
        "host": entry.origin.host if entry.origin else None,
        "client": entry.origin.client if entry.origin else None,
        "score": score,
        "lenses": {lens: score if lens == "content" else 0 for lens in evidence.shares},
        "found_in": entry.kind,
        "snippet": evidence.snippet,
        "highlights": evidence.highlights,
    }


def _label(entry: Entry, wanted: Wanted | None) -> Answer:
    source = entry.source
    if entry.line and wanted:
        held = [sum(wanted.held(wanted.analyzer.indexed(line))) for line in entry.text.split("\n")]
        source = f"{entry.paths[0]}:{entry.line + held.index(max(held))}"
    return {
        "kind": entry.kind,
        "key": entry.key,
        "source": source,
        "title": entry.title or None,
        "ts": entry.ts or None,
    }


def _evidence(entry: Entry, wanted: Wanted) -> Evidence:
    return Explainer(Match(tuple(wanted.clauses))).explain(
        Episode("", "", _NOWHERE, "", "", "", response=entry.text)
    )
