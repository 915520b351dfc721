"""Remembering, claiming, exporting and commenting, for the asker's project."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from khipumaq import backup, times
from khipumaq.config import Places, load_settings
from khipumaq.errors import FleetError, KhipumaqError, NotFoundError, UsageError
from khipumaq.knowledge import notes, presence
from khipumaq.knowledge.asker import Asker, Whereabouts
from khipumaq.knowledge.board import Board, TakenError
from khipumaq.knowledge.export import export
from khipumaq.knowledge.ledger import Claim
from khipumaq.knowledge.notes import Notes, note_view
from khipumaq.knowledge.questions import required_subject
from khipumaq.knowledge.repository import Repository
from khipumaq.knowledge.subjects import Subject, from_top
from khipumaq.knowledge.telling import claim_view, described, refusal
from khipumaq.model import Answer, Card
from khipumaq.redaction.masking import masked_note
from khipumaq.search.caller import UNKNOWN, Caller
from khipumaq.search.reach import USUAL_SECONDS, Reach, ask
from khipumaq.store.sqlite import open_store
from khipumaq.text import encodable, one_line

_Work = Callable[[Reach, Whereabouts], Answer]


@dataclass(frozen=True)
class Desk:
    """Nothing here can write an episode."""

    places: Places
    asker: Asker
    clock: Callable[[], datetime] = times.now
    caller: Caller = UNKNOWN

    def remember(self, text: str, supersedes: str = "", private: bool = False) -> Answer:
        if len(text) > notes.MAX_LENGTH:
            raise UsageError(
                f"A note has at most {notes.MAX_LENGTH:,} characters. Split it, or write a decision"
                " record in docs/adr/, which `about` reads too."
            )

        def work(reach: Reach, place: Whereabouts) -> Answer:
            if place.is_excluded:
                raise KhipumaqError(
                    f"The project {place.project.name} is excluded in {self.places.config_file}, so"
                    " nothing of it is stored. Make it `local_only` to keep notes on this machine."
                )
            if not (said := place.cleaned(text)):
                raise UsageError("The note is empty. Say what is to be remembered.")
            Board(reach, place, self.clock()).read()
            now = times.stamp(self.clock())
            cards = Notes(reach, place).written(said, now, private, encodable(supersedes))
            answer = _keep(reach, place, cards)
            answer["notices"] += _if_nowhere(place)
            if said.count("[redacted:") > text.count("[redacted:"):
                answer["notices"].append("A secret in the note was redacted.")
            return answer

        return self._do(work)

    def forget(self, note_id: str) -> Answer:
        def work(reach: Reach, place: Whereabouts) -> Answer:
            Board(reach, place, self.clock()).read()
            return _keep(reach, place, [Notes(reach, place).forgotten(encodable(note_id))])

        answer = self._do(work)
        # Only now that the question's own connection no longer holds on to the bytes.
        with open_store(self.places.store) as store:
            store.purge()
        return answer

    def notes(self, superseded: bool = False) -> Answer:
        def work(reach: Reach, place: Whereabouts) -> Answer:
            last = notes.SUPERSEDED if superseded else notes.CURRENT
            cards = [card for card in Notes(reach, place).of_project() if card.version <= last]
            views = [note_view(card) for card in reversed(cards)]
            notices = reach.withheld if place.is_private else []
            return {"project": place.project.name, "notes": views, "notices": notices}

        return self._do(work, is_patient=False)

    def claim(self, subject: str) -> Answer:
        subject = required_subject(subject)

        def work(reach: Reach, place: Whereabouts) -> Answer:
            board = Board(reach, place, self.clock()).read()
            text = place.cleaned(from_top(subject, self.asker.folder, place.top))
            if not (read := Subject(text, board.analyzer)):
                raise UsageError("The subject has no word and no path. Say what you work on.")
            names = [] if place.is_excluded else Repository(place).names_defined_in(read.paths)
            try:
                claim = board.claim(text, names)
            except TakenError as taken:
                raise KhipumaqError(_why_not(taken.claim, board)) from None
            notices = ([] if claim.shared else _why_alone(reach, place)) + _if_nowhere(place)
            return {**claim_view(claim), "refusal": refusal(claim), "notices": notices}

        return self._do(work)

    def done(self, subject: str = "", force: bool = False) -> Answer:
        """An agent releases its own claims; a person those of their account in this project."""

        def work(reach: Reach, place: Whereabouts) -> Answer:
            board = Board(reach, place, self.clock()).read()
            claims = board.of(place.project)

            def may_release(claim: Claim) -> bool:
                if self.asker.connection:
                    return board.is_mine(claim)
                return force or claim.holder.account == board.me.account

            if subject.strip():
                claims = _meant(required_subject(subject), claims, board)
                if not any(map(may_release, claims)):
                    force_it = (
                        "" if self.asker.connection else " `--force` releases it all the same."
                    )
                    raise KhipumaqError(f"{described(claims[0])}, and not by you.{force_it}")
            board.release(released := list(filter(may_release, claims)))
            late = (
                "Other machines see the claim until this one reaches the fleet store, or it ends."
            )
            is_late = not reach.fleet and any(claim.shared for claim in released)
            return {"released": list(map(claim_view, released)), "notices": [late] * is_late}

        return self._do(work)

    def leave(self) -> None:
        """At the end of a connection, release all that it holds."""

        def work(reach: Reach, place: Whereabouts) -> Answer:
            board = Board(reach, place, self.clock()).read(renew=False)
            board.release(list(filter(board.is_mine, board.live)))
            return {"notices": []}

        if presence.has_arrived(self.places, self.asker.connection):
            self._do(work, is_patient=False)
            presence.leave(self.places, self.asker.connection)

    def touch(self) -> None:
        """A holder's call renews its claims, also if it fails or has no subject to withhold."""
        if presence.has_arrived(self.places, self.asker.connection):
            self._do(self._read_board, is_patient=False)

    def tidy(self) -> None:
        """End the claims of servers that were killed."""
        if departed := presence.departed(self.places):
            is_away = bool(self._do(self._read_board, is_patient=False)["notices"])
            for connection in () if is_away else departed:
                presence.leave(self.places, connection)

    def claims(self, everywhere: bool = False) -> Answer:
        def work(reach: Reach, place: Whereabouts) -> Answer:
            board = Board(reach, place, self.clock()).read(renew=False)

            def views(claims: list[Claim]) -> list[Answer]:
                shown = (c for c in claims if everywhere or c.project.same_as(place.project))
                ordered = sorted(shown, key=lambda claim: claim.since)
                return [claim_view(claim, with_overrides=True) for claim in ordered]

            return {
                "project": "all" if everywhere else place.project.name,
                "claims": views(board.live),
                "ended": views([claim for claim in board.ended if claim.overrides]),
                "notices": [],
            }

        return self._do(work, is_patient=False)

    def export(self) -> Answer:
        def work(reach: Reach, place: Whereabouts) -> Answer:
            board = Board(reach, place, self.clock()).read(renew=False)
            return export(place, Notes(reach, place), board, self.clock())

        return self._do(work)

    def comment(self, repository: str = "", number: int = 0, dry_run: bool = False) -> Answer:
        """Tell a pull request of the claimed work that it touches."""
        # Nothing else here loads an HTTP client.
        from khipumaq.knowledge import reviewing

        pull = reviewing.pull_request(self.places.environ, repository, number)

        def work(reach: Reach, place: Whereabouts) -> Answer:
            board = Board(reach, place, self.clock()).read(renew=False)
            return reviewing.comment(pull, board, self.clock(), dry_run)

        return self._do(work)

    def _read_board(self, reach: Reach, place: Whereabouts) -> Answer:
        Board(reach, place, self.clock()).read(renew=bool(self.asker.connection))
        return {"notices": []}

    def _do(self, work: _Work, is_patient: bool = True) -> Answer:
        # Unlike a question, this must not go on without the patterns to redact and keep out.
        settings = load_settings(self.places.environ)

        def question(reach: Reach) -> Answer:
            been_to = reach.visibility.callers_private_places
            return work(reach, Whereabouts(self.asker, settings, been_to))

        return ask(self.places, USUAL_SECONDS, question, is_patient, caller=self.caller)


def _keep(reach: Reach, place: Whereabouts, cards: list[Card]) -> Answer:
    kept = Notes(reach, place)
    kept.keep(cards)
    # Without the settings, its folder is not known.
    copied = backup.update(reach.settings) if reach.has_settings else []
    try:
        is_shared = kept.share(cards)
    except FleetError as error:
        # To let it fall back would write the note a second time.
        reach.fall_back(error)
        is_shared = False
    waits = bool(reach.failure) and not place.writes_privately
    notices = ["It is kept here, and the next sweep sends it to the fleet store."] * waits
    if reach.database and place.writes_privately and not place.is_private:
        notices.append("This session is local-only, so what it writes stays on this machine.")
    shown = masked_note(cards[0], reach.visibility.redactor)
    return {**note_view(shown), "shared": is_shared, "notices": notices + copied}


def _meant(subject: str, claims: list[Claim], board: Board) -> list[Claim]:
    """Those with this very subject or id, or else those that overlap it."""
    place = board.place
    text = place.cleaned(from_top(subject, place.asker.folder, place.top))
    read = Subject(text, board.analyzer)
    exact = [c for c in claims if text.casefold() in (c.subject.casefold(), c.id, f"claim:{c.id}")]
    if meant := exact or [claim for claim in claims if board.subject(claim).overlaps(read)]:
        return meant
    raise NotFoundError(
        f"Nothing like “{one_line(text, 80)}” is claimed in {place.project.name}; it may have run"
        " out. `khipumaq claims` lists what is."
    )


def _why_not(taken: Claim, board: Board) -> str:
    if not (claim := board.visible(taken)):
        return "Not claimed: it is claimed already. Work on something else, or wait."
    if board.is_mine(claim):
        return f"Not claimed again: {described(claim)}. `khipumaq done` releases it."
    return f"Not claimed: {described(claim)}. Work on something else, or wait until that ends."


def _if_nowhere(place: Whereabouts) -> list[str]:
    notice = f"{place.top} is no project's folder, so this applies to none. Do it in a checkout."
    return [notice] * place.is_nowhere


def _why_alone(reach: Reach, place: Whereabouts) -> list[str]:
    if not (reach.database or reach.failure):
        return []
    if place.writes_privately:
        what = "project" if place.is_private else "session"
        return [f"This {what} is kept from the fleet, so the claim holds on this machine only."]
    return [
        "The claim holds on this machine only, and will not be sent later. Once the fleet store is"
        " back, release it and claim again."
    ]
