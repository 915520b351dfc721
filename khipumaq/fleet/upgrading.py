"""Parses again the archives in the fleet store whose machines are no longer there to do it."""

from contextlib import suppress
from datetime import datetime

from msgspec import structs

from khipumaq.clients.table import has_parser
from khipumaq.errors import DamagedError
from khipumaq.fleet.status import is_silent
from khipumaq.ingest.families import Family, families
from khipumaq.ingest.replay import Replay, as_parsed
from khipumaq.ingest.upgrading import Sketch, retirements
from khipumaq.model import REVISION, Batch
from khipumaq.progress import Progress
from khipumaq.slices import slices
from khipumaq.store import archive
from khipumaq.store.arango import ArangoStore, Fleet
from khipumaq.store.sqlite import scratch_store

_EPISODES_PER_PUT = 200


def upgrade_abandoned(whole: Fleet) -> bool:
    """Upgrade the sessions of silent and retired machines. Returns whether there were any."""
    now = datetime.fromisoformat(whole.now())
    active = {
        (beat.person, beat.machine_id)
        for beat in whole.heartbeats()
        if not (beat.retired or is_silent(beat, now) or whole.is_refused(beat))
    }
    upgraded = [
        _upgrade_all(store, {machine for name, machine in active if name == person.name})
        for store in whole.stores
        if (person := whole.owner_of(store))
    ]
    return any(upgraded)


def _upgrade_all(fleet: ArangoStore, active: set[str]) -> bool:
    outdated = (chain for chain in fleet.chains() if chain.revision < REVISION)
    abandoned = (chain for chain in outdated if chain.origin.machine_id not in active)
    named = {session_id for chain in abandoned for session_id in chain.session_ids}
    changed = fleet.changed
    for family in families(fleet, named):
        # Where lines are missing, the stored episodes may be all that is left.
        with suppress(DamagedError):
            if all(map(has_parser, family.chains)):
                _upgrade(fleet, family)
    fleet.settle()
    return fleet.changed > changed


def _upgrade(fleet: ArangoStore, family: Family) -> None:
    with scratch_store() as fresh:
        replay, headers = Replay(fresh, Progress()), []
        leads, until = dict[str, list[str]](), dict[str, str]()
        for chain in family.chains:
            parser = replay.read(chain, archive.chunks_of(fleet, chain))
            source = chain.origin.fingerprint()
            headers.append(as_parsed(chain, parser))
            leads.setdefault(source, []).extend(parser.related_sessions)
            until[source] = max(until.get(source, ""), parser.ts)
        replay.finish()
        keys = [member.key for each in family.session_ids for member in fleet.members(each)]
        stored = map(Sketch.of, fleet.get(keys).values())
        # A machine may have sent an episode and not its lines.
        before = [each for each in stored if each.ts <= until.get(each.source, "")]
        fleet.put(Batch(retired=list(retirements(before, fresh, leads))))
        for some in slices(list(fresh.episodes()), _EPISODES_PER_PUT):
            fleet.put(Batch([structs.replace(e, origin=e.origin.without_places()) for e in some]))
        for session_id in dict.fromkeys(each for chain in headers for each in chain.session_ids):
            if session := fresh.session(session_id):
                sent = structs.replace(session, origin=session.origin.without_places(), visits=())
                fleet.put(Batch(members=fresh.members(session_id), sessions=[sent]))
        # Last, since they say that this is done.
        fleet.put(Batch(chains=headers))
