"""Finds the folders that sessions moved to, in an archive that was read without noting them."""

from khipumaq.ingest import archive
from khipumaq.ingest.reindex import Replay
from khipumaq.model import Batch, Chain
from khipumaq.patterns import regex
from khipumaq.progress import Progress
from khipumaq.sources.table import has_parser
from khipumaq.store.local import FOLDERS_NOTED
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore

_FOLDER = regex(
    rb"""(?:"cwd"|"project"|workdir\\?["']?|"dir_path"|directory") ?: ?\\?["'`]([^"'`]*)"""
    rb"""|<cwd>([^<]*)|(?:cd|pushd|-C) ([^ ]+)"""
)


def note_folders(store: SqliteStore) -> None:
    """Parse again each chain that names a second folder, once for each store."""
    if store.value(FOLDERS_NOTED):
        return
    replay = Replay(store, Progress())
    for chain in store.chains():
        if has_parser(chain) and not chain.of_outlines and _may_have_moved(store, chain):
            replay.read(chain, archive.intact_chunks(store, chain))
    replay.finish()
    # Putting a fork again gives it the folders of the session that it was forked from.
    sessions = (session for session, _ in store.sessions(EVERYTHING, -1))
    store.put(Batch(sessions=[session for session in sessions if session.forked_from]))
    store.swap(FOLDERS_NOTED, None, "yes")


def _may_have_moved(store: SqliteStore, chain: Chain) -> bool:
    start = chain.origin.cwd.encode()
    return any(
        (found[1] or found[2] or found[3] or start).rstrip(b"\\") != start
        for plain in archive.intact_chunks(store, chain)
        for found in _FOLDER.finditer(plain)
    )
