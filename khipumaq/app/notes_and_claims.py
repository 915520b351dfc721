"""The commands for notes and claims in the caller's project. None of them can write an episode."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from khipumaq import backup, times
from khipumaq.app.asking import Request
from khipumaq.app.context import Context
from khipumaq.app.stores import Stores, with_stores
from khipumaq.app.uploading import upload
from khipumaq.brief.instructions import told_in
from khipumaq.claims import ledger
from khipumaq.claims.claims import (
    AlreadyClaimedError,
    Claimed,
    ClaimList,
    Claims,
    Released,
    claim_view,
    described,
    refusal,
)
from khipumaq.claims.ledger import Claim
from khipumaq.claims.subjects import Subject, from_top, required_subject
from khipumaq.errors import FleetError, KhipumaqError, NotFoundError, UsageError
from khipumaq.marks import MARK_START
from khipumaq.model import NOTE, Card, Origin
from khipumaq.notes.export import Exported, export
from khipumaq.notes.notes import (
    CURRENT,
    FORGOTTEN,
    MAX_NOTE_LENGTH,
    SUPERSEDED,
    NoteList,
    Remembered,
    dismissal_id,
    note_view,
)
from khipumaq.notices import Notice
from khipumaq.redaction.masking import masked_note
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.repository import Repository
from khipumaq.results import Answer, ClaimView
from khipumaq.search.lookup import episode_by_key, short_key
from khipumaq.store.sqlite import open_store
from khipumaq.system.files import is_locked
from khipumaq.text import encodable, one_line

if TYPE_CHECKING:
    from khipumaq.claims.pull_requests import Commented

_Answer = TypeVar("_Answer", bound=Answer)
_SMALL_BACKLOG = 50


def remember(
    context: Context, text: str, supersedes: str = "", private: bool = False
) -> Remembered:
    if len(text) > MAX_NOTE_LENGTH:
        raise UsageError(
            f"A note has at most {MAX_NOTE_LENGTH:,} characters. Split it, or write a decision"
            " record in docs/adr/, which `about` reads too."
        )

    def work(request: Request) -> Remembered:
        checkout = request.checkout
        if checkout.is_excluded:
            raise KhipumaqError(
                f"The project {checkout.project.name} is excluded in {context.dirs.config_file}, so"
                " nothing of it is stored. Make it `local_only` to keep notes on this machine."
            )
        if not (said := checkout.cleaned(text)):
            raise UsageError("The note is empty. Say what is to be remembered.")
        request.read_claims()
        now = times.stamp(context.clock())
        answer = _keep(request, request.notes.written(said, now, private, encodable(supersedes)))
        answer.notices += _if_outside_projects(checkout)
        if said.count(MARK_START) > text.count(MARK_START):
            answer.notices.append(Notice("redacted", "A secret in the note was redacted."))
        return answer

    return _briefed(context, _caught_up(context, _run(context, work)))


def forget_note(context: Context, note_id: str) -> Remembered:
    def work(request: Request) -> Remembered:
        request.read_claims()
        return _keep(request, [request.notes.forgotten(encodable(note_id))])

    answer = _run(context, work)
    # Only now that the request's own connection no longer holds on to the bytes.
    with open_store(context.dirs.store) as store:
        store.purge()
    return _briefed(context, _caught_up(context, answer))


def dismiss_instruction(context: Context, key: str) -> Answer:
    """Keep the standing instructions of one prompt out of every later brief."""
    if key.strip().startswith(f"{NOTE}:"):
        raise UsageError(
            f"That is a note. Erase it with `khipumaq remember --forget {key.strip()}`."
        )

    def work(request: Request) -> Answer:
        episode, machine = episode_by_key(request.store, key), request.checkout.machine
        if not told_in([episode]).instructions:
            raise NotFoundError(
                f"{short_key(episode.key)} has no standing instruction. `khipumaq brief --all`"
                " lists them with their keys."
            )
        origin = Origin(context.caller.client, context.settings.person, *machine, "")
        card = Card(NOTE, dismissal_id(episode.key), origin, times.stamp(request.now), FORGOTTEN)
        text = f"Dismissed {short_key(episode.key)}. The session itself keeps those words."
        return Answer(notices=[Notice("note", text), *_keep(request, [card]).notices])

    return _briefed(context, _run(context, work))


def list_notes(context: Context, superseded: bool = False) -> NoteList:
    def work(request: Request) -> NoteList:
        checkout, last = request.checkout, SUPERSEDED if superseded else CURRENT
        cards = [card for card in request.notes.of_project() if card.version <= last]
        notices = request.stores.privacy_notices if checkout.is_private else []
        return NoteList(
            checkout.project.name, list(map(note_view, reversed(cards))), notices=notices
        )

    return _run(context, work, is_patient=False)


def claim(context: Context, subject: str) -> Claimed:
    subject = required_subject(subject)

    def work(request: Request) -> Claimed:
        checkout, claims = request.checkout, request.read_claims()
        text = checkout.cleaned(from_top(subject, checkout.folder, checkout.top))
        if not (read := Subject(text, claims.analyzer)):
            raise UsageError("The subject has no word and no path. Say what you work on.")
        names = [] if checkout.is_excluded else Repository(checkout).names_defined_in(read.paths)
        try:
            made = claims.claim(text, names)
        except AlreadyClaimedError as taken:
            raise KhipumaqError(_why_not(taken.claim, claims)) from None
        notices = (
            [] if made.shared else _why_alone(request.stores, checkout)
        ) + _if_outside_projects(checkout)
        return Claimed(claim_view(made), refusal(made), notices=notices)

    return _briefed(context, _run(context, work))


def release(context: Context, subject: str = "", force: bool = False) -> Released:
    """Release an agent's own claims, or for a person those of their account in this project."""
    is_agent = bool(context.caller.connection)

    def work(request: Request) -> Released:
        claims = request.read_claims()
        meant = claims.of(request.checkout.project)

        def may_release(claim: Claim) -> bool:
            if is_agent:
                return claims.is_mine(claim)
            return force or claim.holder.account == claims.me.account

        if subject.strip():
            meant = _meant(required_subject(subject), meant, claims)
            if not any(map(may_release, meant)):
                force_it = "" if is_agent else " `--force` releases it all the same."
                raise KhipumaqError(f"{described(meant[0])}, and not by you.{force_it}")
        claims.release(released := list(filter(may_release, meant)))
        late = "Other machines see the claim until this one reaches the fleet store, or it ends."
        is_late = not request.stores.fleet and any(claim.shared for claim in released)
        return Released(list(map(claim_view, released)), notices=[Notice("claim", late)] * is_late)

    return _briefed(context, _run(context, work))


def list_claims(context: Context, everywhere: bool = False) -> ClaimList:
    def work(request: Request) -> ClaimList:
        project, claims = request.checkout.project, request.read_claims(renew=False)

        def views(some: list[Claim]) -> list[ClaimView]:
            shown = (claim for claim in some if everywhere or request.checkout.is_of(claim.project))
            ordered = sorted(shown, key=lambda claim: claim.since)
            return [claim_view(claim, with_overrides=True) for claim in ordered]

        overridden = [claim for claim in claims.ended if claim.overrides]
        name = "all" if everywhere else project.name
        return ClaimList(name, views(claims.live), views(overridden))

    return _run(context, work, is_patient=False)


def renew_claims(context: Context) -> None:
    """Renew a connection's claims, after a call that did not read them or that failed."""
    if ledger.is_registered(context.dirs, context.caller.connection):
        _read_claims(context)


def end_connection(context: Context) -> None:
    """Release all that the caller's connection holds."""

    def work(request: Request) -> Answer:
        claims = request.read_claims(renew=False)
        claims.release(list(filter(claims.is_mine, claims.live)))
        return Answer()

    if ledger.is_registered(context.dirs, context.caller.connection):
        _run(context, work, is_patient=False)
        ledger.unregister(context.dirs, context.caller.connection)
        _briefed(context, Answer())


def end_abandoned_claims(context: Context) -> None:
    """End the claims of servers that were killed."""
    if (departed := ledger.departed(context.dirs)) and not _read_claims(context).notices:
        for connection in departed:
            ledger.unregister(context.dirs, connection)


def export_decisions(context: Context) -> Exported:
    def work(request: Request) -> Exported:
        claims = request.read_claims(renew=False)
        return export(request.checkout, request.notes, claims, request.now)

    return _run(context, work)


def comment_on_pull_request(
    context: Context, repository: str = "", number: int = 0, dry_run: bool = False
) -> "Commented":
    """Tell a pull request of the claimed work that it touches."""
    # Nothing else here loads an HTTP client.
    from khipumaq.claims.pull_requests import comment, pull_request

    pull = pull_request(context.environ, repository, number)
    return _run(context, lambda r: comment(pull, r.read_claims(renew=False), r.now, dry_run))


def _run(context: Context, work: Callable[[Request], _Answer], is_patient: bool = True) -> _Answer:
    # Unlike a query, this must not go on without the settings that redact and keep out.
    _ = context.settings
    return with_stores(context, lambda stores: work(Request(context, stores)), is_patient)


def _briefed(context: Context, answer: _Answer) -> _Answer:
    """Bring the prepared briefs up to date with what a command changed."""
    if context.dirs.briefs.exists():
        from khipumaq.app.briefing import prepare

        prepare(context)
    return answer


def _read_claims(context: Context) -> Answer:
    def work(request: Request) -> Answer:
        request.read_claims(renew=bool(context.caller.connection))
        return Answer()

    return _run(context, work, is_patient=False)


def _keep(request: Request, cards: list[Card]) -> Remembered:
    stores, checkout = request.stores, request.checkout
    request.notes.keep(cards)
    copied = backup.update(stores.settings)
    try:
        is_shared = request.notes.share(cards)
    except FleetError as error:
        # To let it fall back would write the note a second time.
        stores.fall_back(error)
        is_shared = False
    texts = []
    if stores.failure and not checkout.writes_privately:
        texts.append("It is kept here, and the next sweep sends it to the fleet store.")
    if stores.database and checkout.writes_privately and not checkout.is_private:
        texts.append("This session is local-only, so what it writes stays on this machine.")
    notices = [*(Notice("note", text) for text in texts), *copied]
    return Remembered(
        note_view(masked_note(cards[0], checkout.redactor)), is_shared, notices=notices
    )


def _caught_up(context: Context, answer: Remembered) -> Remembered:
    """Send a small outbox after a shared note, which would else count as unsent until a sweep."""
    if answer.shared:
        with open_store(context.dirs.store) as store:
            backlog = store.outbox.count(store.push_state().cursor)
        if backlog <= _SMALL_BACKLOG and not is_locked(context.dirs.push_lock):
            upload(context)
    return answer


def _meant(subject: str, listed: list[Claim], claims: Claims) -> list[Claim]:
    """Return the claims with exactly this subject or id, or else those that overlap it."""
    checkout = claims.checkout
    text = checkout.cleaned(from_top(subject, checkout.folder, checkout.top))
    read = Subject(text, claims.analyzer)
    exact = [c for c in listed if text.casefold() in (c.subject.casefold(), c.id, f"claim:{c.id}")]
    if meant := exact or [claim for claim in listed if claims.subject(claim).overlaps(read)]:
        return meant
    raise NotFoundError(
        f"Nothing like “{one_line(text, 80)}” is claimed in {checkout.project.name}; it may have"
        " run out. `khipumaq claims` lists what is."
    )


def _why_not(taken: Claim, claims: Claims) -> str:
    if not (claim := claims.visible(taken)):
        return "Not claimed: it is claimed already. Work on something else, or wait."
    if claims.is_mine(claim):
        return f"Not claimed again: {described(claim)}. `khipumaq done` releases it."
    return f"Not claimed: {described(claim)}. Work on something else, or wait until that ends."


def _if_outside_projects(checkout: Checkout) -> list[Notice]:
    notice = Notice(
        "claim",
        f"{checkout.top} is no project's folder, so this applies to none. Do it in a checkout.",
    )
    return [notice] * checkout.is_outside_projects


def _why_alone(stores: Stores, checkout: Checkout) -> list[Notice]:
    if not (stores.database or stores.failure):
        return []
    if checkout.writes_privately:
        what = "project" if checkout.is_private else "session"
        return [
            Notice(
                "claim",
                f"This {what} is kept from the fleet, so the claim holds on this machine only.",
            )
        ]
    return [
        Notice(
            "claim",
            "The claim holds on this machine only, and will not be sent later. Once the fleet store"
            " is back, release it and claim again.",
        )
    ]
