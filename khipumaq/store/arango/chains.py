"""One session's part of the fleet's archive, without listing everyone's."""

from khipumaq.model import Chain
from khipumaq.store.arango import documents
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.table import Table


def chains_of_session(connection: Connection, session_id: str) -> list[Chain]:
    chains = Table(connection, documents.CHAIN).having("session_ids", session_id, is_list=True)
    return sorted(chains, key=lambda chain: (chain.modified, chain.id))
