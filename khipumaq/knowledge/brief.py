"""`about`: a few sourced lines of each kind."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from khipumaq.knowledge import excerpts
from khipumaq.knowledge.asker import Project
from khipumaq.knowledge.documents import folders_of
from khipumaq.knowledge.entries import Entry, RankedEntry, Wanted
from khipumaq.knowledge.inquiry import Inquiry, InScope
from khipumaq.knowledge.subjects import Subject
from khipumaq.knowledge.telling import claim_view
from khipumaq.model import Answer, Episode
from khipumaq.search.find import find
from khipumaq.search.projects import Projects
from khipumaq.store.document import passages
from khipumaq.store.protocol import LENS_WEIGHTS, Filter

GROUPS = ("claims", "rules", "decisions", "notes", "commits", "episodes")
_EACH = 4
_EPISODES, _EPISODES_LOOKED_AT = 3, 10
_PER_RECORD = 2
_MAX_CLAIMS = 10
_MAX_PATHS = 4
# What scores less than this share of its group's best is only noise beside it.
_FLOOR = 0.55


def brief(inquiry: Inquiry, subject: str, in_scope: InScope, seconds: float) -> Answer:
    wanted = Wanted(subject, inquiry.board.analyzer)
    is_here, notices = in_scope(inquiry.place.project), []
    paths = wanted.paths[:_MAX_PATHS] if is_here else []
    if is_here:
        inquiry.read_repository(seconds, paths)
    if invisible := [path for path in paths if inquiry.repository.is_invisible(path)]:
        notices.append(f"{invisible[0]} is ignored by git or may hold secrets, so it is not read.")
    paths = [path for path in paths if path not in invisible]
    found = inquiry.gather(wanted, in_scope)
    groups = {kind: _best(found, kind) for kind in ("rule", "decision", "note", "commit")}
    groups["rule"] += _rules_above(inquiry, paths)
    groups["commit"] = _with_changes(inquiry, wanted, paths, groups["commit"])
    asked, board = Subject(subject, wanted.analyzer), inquiry.board
    claims = (c for c in board.live if in_scope(c.project) and board.subject(c).overlaps(asked))
    answer: Answer = {"claims": [claim_view(claim) for claim in islice(claims, _MAX_CLAIMS)]}
    for kind, entries in groups.items():
        distinct = {entry.key: entry for entry in entries}.values()
        shown = islice(filter(inquiry.shown, _spread(distinct)), _EACH)
        answer[f"{kind}s"] = [excerpts.brief_item(entry, wanted) for entry in shown]
    answer["episodes"] = list(islice(_episodes(inquiry, subject, wanted, in_scope), _EPISODES))
    return answer | {"notices": notices + inquiry.notices(bool(paths))}


def _best(found: list[RankedEntry], kind: str) -> list[Entry]:
    group = [each for each in found if each.entry.kind == kind]
    return [each.entry for each in group if each.score >= _FLOOR * group[0].score]


def _spread(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Every passage of a decision record matches its title, and one record must not fill all."""
    taken: Counter[tuple[str, ...]] = Counter()
    texts = set()
    for entry in entries:
        is_record = entry.kind == "decision" and not entry.paths[0].lower().endswith("decisions.md")
        taken[entry.paths] += is_record
        # `AGENTS.md` is often a copy of `CLAUDE.md`.
        if taken[entry.paths] <= _PER_RECORD and not (entry.line and entry.text in texts):
            yield entry
        texts.add(entry.text)


def _rules_above(inquiry: Inquiry, paths: list[str]) -> list[Entry]:
    """A folder's own rules apply to all that is in it, the nearest first."""
    rules = [entry for entry in inquiry.repository.documents.entries if entry.kind == "rule"]
    return [
        entry
        for path in paths
        for folder in folders_of(path)
        for entry in rules
        if entry.paths[0].rpartition("/")[0] == folder
    ]


def _with_changes(
    inquiry: Inquiry, wanted: Wanted, paths: list[str], mentioning: list[Entry]
) -> list[Entry]:
    """For a file, the commits that changed it come before those that only speak of it."""
    history = inquiry.repository.history
    changes = [e for path in paths for e in history.changing(path, 5 * _EACH, wanted.analyzer)]
    if len(wanted.clauses) > len(paths):
        changes.sort(key=lambda entry: -sum(wanted.held(entry.terms)))
    return changes + mentioning


def _episodes(inquiry: Inquiry, subject: str, wanted: Wanted, scope: InScope) -> Iterator[Answer]:
    reach = inquiry.reach
    origins = reach.store.origins()
    pairs = {(o.project, o.repository) for o in origins if scope(Project.of(o))}
    if not pairs:
        return
    where, (words, _) = Filter(projects=tuple(sorted(pairs))), reach.fit_to_send(subject)
    is_private = scope(inquiry.place.project) and inquiry.place.is_private
    store = reach.own if is_private else reach.store_for(where)
    page, today = slice(0, _EPISODES_LOOKED_AT), inquiry.now.date()
    hits = find(store, words, where, Projects(origins), page, LENS_WEIGHTS, today)["hits"]
    episodes = store.get([hit["key"] for hit in hits])
    for hit in hits:
        episode = episodes.get(hit["key"])
        # A search relaxes until it finds something; a brief would rather say nothing.
        if not (episode and _is_on_subject(episode, wanted)):
            continue
        if not inquiry.gate.hides_episode(episode, hit["snippet"]):
            yield {
                "kind": "episode",
                "key": hit["key"],
                "source": f"episode {hit['key'][:8]} in {hit['client']} on {hit['host']}",
                "session_id": hit["session_id"],
                "ts": hit["ts"],
                "text": hit["snippet"],
            }


def _is_on_subject(episode: Episode, wanted: Wanted) -> bool:
    terms = wanted.analyzer.indexed("\n".join(passage.text for passage in passages(episode)))
    return wanted.is_enough(sum(wanted.held(terms)))
