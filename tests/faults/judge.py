"""Compares what a store holds with what one holds that met no fault."""

from collections import Counter

from msgspec import structs

from khipumaq.store import archive
from khipumaq.store.protocol import EVERYTHING, Match, Phrase
from khipumaq.store.sqlite import open_store

# Every reply of the corpus has it.
WORD = "walrus"


class HarmError(AssertionError):
    pass


def contents(store):
    """Each record, with how often it is there."""
    sessions = store.sessions(EVERYTHING, 10_000)
    members = [member for session, _ in sessions for member in store.members(session.session_id)]
    matches = store.match(Match(wanted=((Phrase((WORD,)),),)), EVERYTHING, 10_000)
    # A chain's id is random, and where its chunks end depends on when the file was read.
    chains = [
        (chain.origin, chain.session_ids, b"".join(archive.chunks_of(store, chain)))
        for chain in store.chains()
    ]
    return {
        "episodes": Counter(store.episodes()),
        "sessions": Counter(sessions),
        "members": Counter(members),
        "archive": Counter(chains),
        "index": Counter(match.key for match in matches),
    }


def local_contents(machine):
    with open_store(machine.store) as store:
        held = contents(store)
    own_cards = machine.sql("SELECT kind, id FROM cards WHERE seq IS NOT NULL")
    return held | {"cards": Counter(own_cards)}


def fleet_contents(fleet):
    with fleet.store() as store:
        return contents(store)


def whoever_was_first(held):
    """Without the origins of what several machines have, for which they race."""
    episodes = (structs.replace(each, origin=None) for each in held["episodes"].elements())
    sessions = ((structs.replace(s, origin=None), n) for s, n in held["sessions"].elements())
    return held | {"episodes": Counter(episodes), "sessions": Counter(sessions)}


def compare(where, found, reference):
    harms = [
        f"{what}: {records.total()} {harm}, such as {str(next(iter(records)))[:600]}"
        for what, expected in reference.items()
        for harm, records in [
            ("lost", expected - found[what]),
            ("doubled or made up", found[what] - expected),
        ]
        if records
    ]
    if harms:
        raise HarmError("\n".join([f"In {where}:", *harms]))


def check(machine, *options):
    try:
        machine.run("check", *options)
    except AssertionError as error:
        raise HarmError(f"`check` failed: {error}") from None
