"""The command that writes a session back for its client."""

import math
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from khipumaq.app.about import KEY_KINDS
from khipumaq.app.context import Context
from khipumaq.app.stores import Stores, with_stores
from khipumaq.clients.restoring.versions import Archives
from khipumaq.clients.restoring.work import Consent, given_folder
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.table import new_parser
from khipumaq.errors import NotFoundError
from khipumaq.ingest.rewriting import rewritten
from khipumaq.model import Chain, Origin, Session
from khipumaq.restore import Restored, RestoreRequest, restore_session
from khipumaq.search.lookup import session_of
from khipumaq.store.fleet import open_fleet
from khipumaq.store.timeouts import Timeouts
from khipumaq.text import printable_line

_TIMEOUTS = Timeouts(silence=10, answer=120)


def restore(context: Context, request: RestoreRequest, consent: Consent) -> Restored:
    """Write a session back for its client.

    `consent` is asked once for each other person, before a transcript of theirs is written.
    """
    if request.session.strip().startswith(KEY_KINDS):
        key = printable_line(request.session, 200)
        raise NotFoundError(
            f"{key} belongs to no session, so there is nothing to restore."
            f" `khipumaq show {shlex.quote(key)}` prints it."
        )
    settings = context.settings
    folder = "" if request.cwd is None else given_folder(request.cwd, context.dirs)
    agreed: set[str] = set()

    def consent_once(session: Session, origin: Origin) -> None:
        if origin.person not in agreed:
            consent(session, origin)
            agreed.add(origin.person)

    def work(stores: Stores) -> Restored:
        session, _ = session_of(stores.store, request.session)
        archives = partial(_archives, stores, session)
        return restore_session(session, settings, request, folder, consent_once, archives)

    return with_stores(replace(context, fleet_seconds=math.inf), work)


@contextmanager
def _archives(stores: Stores, session: Session) -> Iterator[Archives]:
    """Open the archives, so that they give only what the caller may see."""
    scrubber = Scrubber(stores.visibility.redactor)

    def shown(chain: Chain, chunks: Iterable[bytes]) -> Iterator[bytes]:
        # A fork's earlier turns may be in another session's file.
        for session_id in chain.session_ids:
            _require_shown(stores, session_id)
        return rewritten(chain, chunks, scrubber)

    _require_shown(stores, session.session_id)
    own = stores.local.session(session.session_id)
    if not (stores.fleet and stores.database) or (own and stores.stays_here(own.origin)):
        yield Archives(stores.local, None, shown, new_parser)
        return
    with open_fleet(stores.database, _TIMEOUTS) as fleet:
        yield Archives(stores.local, fleet.reader(stores.visibility.is_for_team), shown, new_parser)


def _require_shown(stores: Stores, session_id: str) -> None:
    rules, own = stores.visibility, stores.local.session(session_id)
    if own and rules.withholds(own.origin, session_id):
        raise NotFoundError(
            "A part of this session is local-only. Restore it from a terminal or from its folder,"
            " or add --include-local-only."
        )
    if rules.hides_start_of(session_id) or rules.hides_part_of(session_id):
        raise NotFoundError(
            "A stored turn of this session ran in a folder that is now excluded. To restore it"
            " whole, move that entry from `exclude` to `local_only`. `khipumaq show` prints the"
            " other turns."
        )
