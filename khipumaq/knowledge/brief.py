"""`about`: a few sourced lines of each kind."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from khipumaq.app.asking import Question, ask
from khipumaq.app.context import Context
from khipumaq.knowledge.asker import Project
from khipumaq.knowledge.documents import folders_of
from khipumaq.knowledge.entries import Entry, RankedEntry, Wanted
from khipumaq.knowledge.excerpts import brief_item
from khipumaq.knowledge.inquiry import InScope, ProjectRecords, scope_test
from khipumaq.knowledge.subjects import Subject, from_top, required_subject
from khipumaq.knowledge.telling import claim_view
from khipumaq.model import Episode
from khipumaq.notices import Notice
from khipumaq.results import ClaimView, Quoting
from khipumaq.search.filters import ALL
from khipumaq.search.find import find
from khipumaq.search.views import Excerpt
from khipumaq.store.document import passages
from khipumaq.store.protocol import LENS_WEIGHTS, Filter

_EACH = 4
_EPISODES, _EPISODES_LOOKED_AT = 3, 10
_PER_RECORD = 2
_MAX_CLAIMS = 10
_MAX_PATHS = 4
# What scores less than this share of its group's best is only noise beside it.
_FLOOR = 0.55


class About(Quoting):
    subject: str
    project: str
    claims: list[ClaimView]
    rules: list[Excerpt]
    decisions: list[Excerpt]
    notes: list[Excerpt]
    commits: list[Excerpt]
    episodes: list[Excerpt]


def about(context: Context, subject: str, scope: str | None = None) -> About:
    """Gather what is on record about a topic, a path or a symbol."""
    subject = required_subject(subject)

    def answer_to(question: Question) -> About:
        place = question.checkout
        name = scope or (ALL if place.is_nowhere else None)
        in_scope = scope_test(name, question) if name else place.project.same_as
        answer = _gather(question, subject, name or place.project.name, in_scope)
        groups = (answer.rules, answer.decisions, answer.notes, answer.commits, answer.episodes)
        if not (any(groups) or answer.claims or question.claim_filter.has_withheld):
            text = "Nothing is on record about it. `search` looks wider."
            answer.notices += [Notice("no-match", text), *question.stores.privacy_notices]
        return answer

    return ask(context, answer_to, subject, scope)


def _gather(question: Question, subject: str, project: str, in_scope: InScope) -> About:
    records, place, claims = ProjectRecords(question), question.checkout, question.claims
    words = from_top(subject, place.folder, place.top)
    wanted, is_here, notices = Wanted(words, claims.analyzer), in_scope(place.project), []
    paths = wanted.paths[:_MAX_PATHS] if is_here else []
    if is_here:
        records.read_repository(paths)
    if invisible := [path for path in paths if records.repository.is_invisible(path)]:
        text = f"{invisible[0]} is ignored by git or may hold secrets, so it is not read."
        notices.append(Notice("private", text))
    paths = [path for path in paths if path not in invisible]
    found, asked = records.gather(wanted, in_scope), Subject(words, wanted.analyzer)
    claimed = (c for c in claims.live if in_scope(c.project) and claims.subject(c).overlaps(asked))

    def excerpts(entries: list[Entry]) -> list[Excerpt]:
        distinct = {entry.key: entry for entry in entries}.values()
        shown = islice(filter(records.is_shown, _spread(distinct)), _EACH)
        return [brief_item(entry, wanted) for entry in shown]

    return About(
        subject=subject,
        project=project,
        claims=[claim_view(claim) for claim in islice(claimed, _MAX_CLAIMS)],
        rules=excerpts(_best(found, "rule") + _rules_above(records, paths)),
        decisions=excerpts(_best(found, "decision")),
        notes=excerpts(_best(found, "note")),
        commits=excerpts(_with_changes(records, wanted, paths, _best(found, "commit"))),
        episodes=list(islice(_episodes(question, words, wanted, in_scope), _EPISODES)),
        notices=notices + records.notices(bool(paths)),
    )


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


def _rules_above(records: ProjectRecords, paths: list[str]) -> list[Entry]:
    """A folder's own rules apply to all that is in it, the nearest first."""
    rules = [entry for entry in records.repository.documents.entries if entry.kind == "rule"]
    return [
        entry
        for path in paths
        for folder in folders_of(path)
        for entry in rules
        if entry.paths[0].rpartition("/")[0] == folder
    ]


def _with_changes(
    records: ProjectRecords, wanted: Wanted, paths: list[str], mentioning: list[Entry]
) -> list[Entry]:
    """For a file, the commits that changed it come before those that only speak of it."""
    history = records.repository.history
    changes = [e for path in paths for e in history.changing(path, 5 * _EACH, wanted.analyzer)]
    if len(wanted.clauses) > len(paths):
        changes.sort(key=lambda entry: -sum(wanted.held(entry.terms)))
    return changes + mentioning


def _episodes(
    question: Question, subject: str, wanted: Wanted, scope: InScope
) -> Iterator[Excerpt]:
    stores, place = question.stores, question.checkout
    pairs = {(o.project, o.repository) for o in question.origins if scope(Project.of(o))}
    if not pairs:
        return
    where, (words, _) = Filter(projects=tuple(sorted(pairs))), stores.fit_to_send(subject)
    store = stores.own if scope(place.project) and place.is_private else stores.store_for(where)
    page, today = slice(0, _EPISODES_LOOKED_AT), question.now.date()
    hits = find(store, words, where, question.projects, page, LENS_WEIGHTS, today).hits
    episodes = store.get([hit.key for hit in hits])
    for hit in hits:
        episode = episodes.get(hit.key)
        # A search relaxes until it finds something; a brief would rather say nothing.
        if not (episode and _is_on_subject(episode, wanted)):
            continue
        if not question.claim_filter.hides_episode(episode, hit.snippet):
            yield Excerpt(
                kind="episode",
                key=hit.key,
                source=f"episode {hit.key[:8]} in {hit.client} on {hit.host}",
                session_id=episode.session_id,
                ts=hit.ts,
                text=hit.snippet,
            )


def _is_on_subject(episode: Episode, wanted: Wanted) -> bool:
    terms = wanted.analyzer.indexed("\n".join(passage.text for passage in passages(episode)))
    return wanted.is_enough(sum(wanted.held(terms)))
