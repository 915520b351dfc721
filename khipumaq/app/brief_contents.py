"""Gathers what a brief may say: this person's own record, less what is private or claimed."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from khipumaq.app.asking import Request
from khipumaq.app.claim_filter import ClaimFilter
from khipumaq.app.visibility import Visibility
from khipumaq.brief.contents import Brief, Command, PastSession, Words, Worker
from khipumaq.brief.handover import Handover
from khipumaq.brief.instructions import standing
from khipumaq.brief.layout import AT_WORK
from khipumaq.brief.shelf import Shelf
from khipumaq.claims.ledger import Claim, SharedLedger, later
from khipumaq.claims.subjects import without_top
from khipumaq.insight.recipes import usual
from khipumaq.model import NOTE, Card, Origin, Place, Session
from khipumaq.notes import notes
from khipumaq.search.projects import Project, Projects
from khipumaq.store.cards import HANDOVER, notes_of, unpacked
from khipumaq.store.fleet import First
from khipumaq.store.protocol import EVERYTHING, Filter

if TYPE_CHECKING:
    from khipumaq.store.arango import PersonsFleet

_NEWEST = 8
# Besides those, the last session of so many pairs of a branch and a folder is kept at hand.
_PLACES = 40
_MAX_AT_WORK = 200
# Another person's session reaches this machine only with an upload.
_HEARD_OF_WITHIN = 2 * AT_WORK


class BriefSources:
    """What all projects' briefs are made from."""

    def __init__(self, request: Request, shelf: Shelf) -> None:
        self.request, stores = request, request.stores
        fleet, kept = stores.fleet, shelf.kept_notes() if stores.database else []
        self.shared_notes = _notes_in(fleet, shelf) if fleet else kept
        self._others_at_work = _others_at_work(fleet) if fleet else []
        every = sorted([*self.shared_notes, *notes_of(stores.local)], key=lambda card: card.version)
        latest = {card.id: card for card in every}.values()
        self.forgotten = {card.id for card in latest if card.is_forgotten_note}
        self._notes = [c for c in latest if c.version == notes.CURRENT and self._is_own(c.origin)]
        self._heads = [head for head in stores.local.card_heads(HANDOVER) if self._is_own(head[2])]
        self.claims = request.read_claims(renew=False)
        # The session that starts holds no claim, and may pass over none.
        self.claim_filter = ClaimFilter(self.claims, "", None, "", for_newcomer=True)

    def projects(self, rules: Visibility) -> dict[str, "ProjectBrief"]:
        """Divide what these rules let be seen by project."""
        found: dict[str, ProjectBrief] = {}
        heads = [
            (name, version, origin)
            for name, version, origin in self._heads
            if not (rules.hides(origin) or rules.hides_part_of(name))
            and not rules.hides_pulled(HANDOVER, name, version)
        ]
        written = [card for card in rules.cards(self._notes) if not rules.hides_own_note(card)]
        others = self._others_at_work
        claims = [claim for claim in self.claims.live if not _hides_claim(rules, claim)]
        claimed = list(map(_origin_of, claims))
        origins = [*(h[2] for h in heads), *(card.origin for card in written), *claimed]
        origins += (session.origin for session in others)
        labels = Projects(list(map(rules.origin, set(origins))), rules.joins)

        def of(origin: Origin) -> ProjectBrief:
            label = labels.label(rules.origin(origin))
            project = found.setdefault(label, ProjectBrief(self, rules, label))
            project.origins.add(origin.without_places())
            return project

        for session_id, version, origin in heads:
            of(origin).versions[session_id] = version
        for card in written:
            of(card.origin).notes.append(card)
        for session in others:
            of(session.origin).others.append(session)
        for claim in claims:
            of(_origin_of(claim)).claims.append(claim)
        return found

    def _is_own(self, origin: Origin) -> bool:
        """Whether it is this person's, and not a colleague's that came with a snapshot."""
        is_named = self.request.stores.settings.is_own_name(origin.person)
        return is_named or (origin.host, origin.machine_id) == self.request.checkout.machine


def fleet_asks(shelf: Shelf) -> First:
    """Return all that the briefs need of the fleet store."""
    return [
        partial(_notes_in, shelf=shelf),
        _others_at_work,
        lambda fleet: SharedLedger(fleet.values).read(),
    ]


def _notes_in(fleet: "PersonsFleet", shelf: Shelf) -> list[Card]:
    return fleet.own.all_cards(NOTE, EVERYTHING, known=shelf.kept_notes())


def _others_at_work(fleet: "PersonsFleet") -> list[Session]:
    lately = Filter(since=later(fleet.opened, -_HEARD_OF_WITHIN))
    return [session for session, _ in fleet.colleagues().sessions(lately, _MAX_AT_WORK)]


@dataclass
class ProjectBrief:
    """One project's part of the sources. No handover is read until `brief` is called."""

    sources: BriefSources
    rules: Visibility
    label: str
    origins: set[Origin] = field(default_factory=set)
    # Of the handovers, by session.
    versions: dict[str, int] = field(default_factory=dict)
    notes: list[Card] = field(default_factory=list)
    others: list[Session] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)

    def emptied(self) -> "ProjectBrief":
        return ProjectBrief(self.sources, self.rules, self.label)

    @cached_property
    def _projects(self) -> list[Project]:
        return sorted({Project.of(origin) for origin in self.origins})

    def is_of(self, project: Project) -> bool:
        return any(each.same_as(project, self.rules.joins) for each in self._projects)

    def is_called(self, name: str) -> bool:
        return any(each.is_called(name, self.rules.joins) for each in self._projects)

    @property
    def names(self) -> list[list[str]]:
        joined = (Project(name) for name in self.rules.joins.groups.get(self.label, ()))
        return [_folded(each) for each in (*self._projects, *joined)]

    @property
    def private_names(self) -> list[list[str]]:
        keeps_here = self.rules.privacy.keeps_here
        return [_folded(each) for each in self._projects if keeps_here(Place("", *each))]

    @property
    def private_folders(self) -> list[str]:
        privacy = self.rules.privacy
        starts = (o.start for o in self.origins if o.cwd and self._is_here(o))
        return sorted({place.cwd for place in starts if privacy.keeps_here(place)})

    @property
    def made_from(self) -> object:
        """A value that changes whenever the brief may."""
        written = [(card.id, card.data) for card in self.notes]
        claimed = [claim.id for claim in self.sources.claims.live if self.is_of(claim.project)]
        state = self.rules.redactor.fingerprint, sorted(self.sources.forgotten), claimed
        return state, sorted(self.versions.items()), sorted(written), list(self._at_work())

    def brief(self) -> Brief:
        cards = self.sources.request.stores.local.cards(HANDOVER, list(self.versions))
        read = sorted(unpacked(cards, Handover), key=lambda each: each[0].ts, reverse=True)
        handovers = [handover for _, handover in read]
        commands = usual(recipe for each in handovers for recipe in each.recipes)
        written = sorted(self.notes, key=lambda card: card.ts, reverse=True)
        return Brief(
            project=self.label,
            at_work=list(self._at_work()),
            sessions=list(self._sessions(read)),
            instructions=self._unclaimed(self._instructions(handovers)),
            notes=self._unclaimed(
                Words(f"{NOTE}:{card.id}", card.ts, notes.body(card).text) for card in written
            ),
            commands=[
                Command(c.key, c.ts, c.purpose, self._shown(c.command), self._shown(c.folder))
                for c in commands
                if not self._is_claimed(c.command)
            ],
        )

    def _sessions(self, read: list[tuple[Card, Handover]]) -> Iterator[PastSession]:
        places: list[tuple[str, str]] = []
        for card, left in [each for each in read if not each[1].is_slight] or read:
            place = left.branch, card.origin.cwd
            if places[_NEWEST:] and place in places:
                continue
            said = (left.title, left.asked, left.then, left.answered, *left.open, *left.commits)
            said += (left.test.command,) if left.test and left.test.passed is False else ()
            if not self._is_claimed("\n".join(said), self._changed(card.origin, left)):
                places.append(place)
                yield self._session(card, left)
            if len(places) >= _NEWEST + _PLACES:
                break

    def _changed(self, origin: Origin, left: Handover) -> Iterator[str]:
        checkout = self.sources.request.checkout
        return (without_top(posixpath.join(origin.cwd, p), origin, checkout) for p in left.changed)

    def _session(self, card: Card, left: Handover) -> PastSession:
        shown, origin = self._shown, self.rules.origin(card.origin)
        return PastSession(
            session_id=card.id,
            title=shown(left.title),
            ts=card.ts,
            client=origin.client,
            host=None if self._is_here(origin) else origin.host,
            cwd=origin.cwd,
            branch=shown(left.branch),
            asked=shown(left.asked),
            then=shown(left.then),
            answered=shown(left.answered),
            answered_earlier=left.is_answer_older,
            unfinished=left.is_unfinished,
            open=list(map(shown, left.open)),
            commits=list(map(shown, left.commits)),
            edited=list(map(shown, left.edited)),
            failing=shown(left.test.command) if left.test and left.test.passed is False else None,
        )

    def _instructions(self, handovers: list[Handover]) -> Iterator[Words]:
        """Yield the instructions that stand. Those of one prompt share a key, and so are one."""
        by_key: dict[tuple[str, str], list[str]] = {}
        for each in standing(handover.told for handover in handovers):
            if notes.dismissal_id(each.key) not in self.sources.forgotten:
                by_key.setdefault((each.key, each.ts), []).append(self._shown(each.text))
        return (Words(key, ts, " … ".join(texts)) for (key, ts), texts in by_key.items())

    def _at_work(self) -> Iterator[Worker]:
        person = self.sources.request.stores.settings.person
        for claim in self.claims:
            by, key = claim.holder, f"claim:{claim.id}"
            subject, who = (
                claim.subject if by.person == person else None,
                (by.person, by.client, by.host),
            )
            yield Worker(key, *who, claim.branch, claim.until, True, subject)
        for session in self.others:
            by_whom, until = session.origin, later(session.ended, _HEARD_OF_WITHIN)
            who = by_whom.person, by_whom.client, by_whom.host
            yield Worker(session.session_id, *who, session.branch, until, False)

    def _shown(self, text: str) -> str:
        return self.rules.title(self.rules.redactor.text(text))

    def _unclaimed(self, said: Iterable[Words]) -> list[Words]:
        return [words for words in said if not self._is_claimed(words.text)]

    def _is_claimed(self, text: str, paths: Iterable[str] = ()) -> bool:
        claim_filter, paths = self.sources.claim_filter, list(paths)
        return bool(claim_filter) and any(
            claim_filter.hides(p, text, paths) for p in self._projects
        )

    def _is_here(self, origin: Origin) -> bool:
        return (origin.host, origin.machine_id) == self.sources.request.checkout.machine


def _origin_of(claim: Claim) -> Origin:
    return Origin("", "", "", "", "", *claim.project, cwd=claim.folder)


def _hides_claim(rules: Visibility, claim: Claim) -> bool:
    is_private = claim.private and rules.withholds_local_only
    return is_private or (rules.hides_claim_from(_origin_of(claim)))


def _folded(project: Project) -> list[str]:
    return [each.casefold() for each in project]
