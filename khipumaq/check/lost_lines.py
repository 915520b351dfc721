"""Keeps the words of the episodes whose archive lines a rebuild could find nowhere."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import structs

from khipumaq.forget import purge
from khipumaq.ingest.replay import Replay
from khipumaq.model import REVISION, Chain, Episode, derived_key
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.slices import slices
from khipumaq.store.sqlite import open_store
from khipumaq.system import files
from khipumaq.system.paths import Dirs
from khipumaq.text import counted


def remove_with_folder(file: Path) -> None:
    """Remove a file's folder, and the one above if nothing else is in it."""
    shutil.rmtree(file.parent, ignore_errors=True)
    with suppress(OSError):
        file.parent.parent.rmdir()


def keep_for_later(dirs: Dirs, episodes: list[Episode]) -> None:
    """Keep them until the clients' files have been read, which may still have their lines."""
    earlier = files.read_record(_episodes_file(dirs), list[Episode]) or []
    files.write_record(_episodes_file(dirs), earlier + episodes)


def _episodes_file(dirs: Dirs) -> Path:
    return purge.set_aside(dirs) / "waiting" / "episodes.json"


def keep_outlines(dirs: Dirs) -> list[Notice]:
    """Archive as outlines the episodes for which a rebuild and a sweep have found no lines."""
    if not (waiting := files.read_record(_episodes_file(dirs), list[Episode])):
        return []
    with open_store(dirs.store, create=True) as store:
        forgotten = store.outbox.tombstoned()
        lost = [
            episode
            for episode in {episode.key: episode for episode in waiting}.values()
            if episode.session_id not in forgotten and not store.get([episode.key])
        ]
        lost.sort(key=lambda episode: (episode.session_id, episode.ts))
        replay = Replay(store, Progress())
        for session_id, group in groupby(lost, key=lambda episode: episode.session_id):
            episodes = list(group)
            origin = structs.replace(episodes[0].origin, imported=True)
            chunks = list(_as_chunks(episodes))
            chain_id = derived_key("outlines", *(episode.key for episode in episodes))
            chain = Chain(
                chain_id,
                origin,
                episodes[0].ts,
                (session_id,),
                len(chunks),
                of_outlines=True,
                revision=REVISION,
            )
            replay.read(chain, chunks, keep=True)
        replay.finish()
    remove_with_folder(_episodes_file(dirs))
    notice = Notice(
        "store-repaired",
        f"The lines of {counted(len(lost), 'episode')} are in no store and no file. Their words can"
        " still be searched and recalled, with their steps as plain text.",
    )
    return [notice] if lost else []


def _as_chunks(episodes: list[Episode], size: int = 200) -> Iterable[bytes]:
    for some in slices(episodes, size):
        yield msgspec.json.Encoder().encode_lines(map(_outline, some))


def _outline(episode: Episode) -> dict[str, str]:
    """Return the episode as the record that `clients/outlines.py` reads."""
    steps = (f"{step.tool} {step.input}\n{step.output}" for step in episode.steps)
    return {
        "id": episode.key,
        "session_id": episode.session_id,
        "ts": episode.ts,
        "user_message": episode.user_message,
        "response": episode.response,
        "state_text": "\n\n".join(filter(None, [episode.reasoning, *steps])),
        "model": episode.model,
        "agent_id": episode.agent_id,
    }
