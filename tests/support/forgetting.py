"""What the tests of forgetting, snapshots and checking share."""

import msgspec

from khipumaq.model import NOTE, Batch, Card, Origin
from khipumaq.store.contract import day
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store
from tests.support.transcripts import Claude, fixing

# A word that no stemmer changes and no pattern redacts.
PHRASE = "zqxjkvbwpfmgh"


def leaking(cwd="/srv/shop"):
    """With the phrase in its title, an error, its fix, a reply and its open end."""
    session = fixing(Claude(cwd).user(f"Use {PHRASE}"), PHRASE)
    return session.reply(f"Tried {PHRASE}.").user(f"And {PHRASE} again")


def cards(home):
    """Each one's kind and session, and whether it is borrowed."""
    return set(home.sql("SELECT kind, session_id, seq IS NULL FROM cards"))


def ids(answer):
    return {row["session_id"] for row in answer["sessions"]}


def put_note(home, text, note_id="n1", version=1, project="shop"):
    with open_store(home.store, create=True) as store:
        known = [origin for origin in store.origins() if origin.project == project]
        origin = known[0] if known else Origin("", "Ada", "laptop", "m", "", project)
        data = msgspec.json.encode({"text": text})
        store.put(Batch(cards=[Card(NOTE, note_id, origin, day(1), version, data)]))


def notes(home):
    with open_store(home.store) as store:
        cards = store.cards(NOTE, sorted(store.card_versions(NOTE, EVERYTHING)))
        return [msgspec.json.decode(card.data)["text"] for card in cards if card.data]
