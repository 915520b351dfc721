"""Brings a khipumaq 0.1 store over: into this machine's store, and from there to the fleet's.

It goes through the archive like any transcript, so it is redacted, survives `reindex`, and is
sent again if the database loses it. A chain's id comes from its content, so repeating adds nothing.
"""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain as chained
from itertools import islice
from pathlib import Path

from msgspec import structs

from khipumaq import times
from khipumaq.clients.claude_desktop.files import TASKS_FOLDER
from khipumaq.clients.fields import BadRecordError, mapping, text
from khipumaq.clients.lines import Block
from khipumaq.clients.projects import UNKNOWN, identify
from khipumaq.clients.scrub import Line, Scrubber
from khipumaq.clients.table import main_source, new_parser
from khipumaq.config import Database, Settings
from khipumaq.ingest.files import CHUNK_BYTES
from khipumaq.model import REVISION, Chain, Json, Origin, derived_key
from khipumaq.privacy import Privacy
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.results import Answer, Upload
from khipumaq.store import archive
from khipumaq.store.arango import Connection, Fleet, connect, legacy, sending
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.timeouts import ADMINISTRATION
from khipumaq.system.files import locked
from khipumaq.text import one_line

_NO_TIME = "1970-01-01T00:00:00.000Z"
_LINES_SEARCHED = 200
_MAX_NAME = 100


class OldStoreImported(Answer):
    episodes: int = 0
    # Transcripts of which every line had been kept.
    files: int = 0
    excluded: int = 0
    # Of the episodes, those that stay on this machine.
    local_only: int = 0
    fleet: Upload | None = None


def import_old_store(
    settings: Settings, database: Database, source: str, progress: Progress
) -> OldStoreImported:
    """Read the database `source`, on the same server, into this machine's store."""
    with (
        connect(replace(database, name=source, set_in="the option --from"), ADMINISTRATION) as old,
        locked(settings.dirs.sweep_lock, progress.waiting),
        open_store(settings.dirs.store, create=True) as local,
    ):
        return _Importer(old, local, settings).run(progress)


def mark_imported(fleet: Fleet, source: str, result: OldStoreImported) -> None:
    """Record in the fleet store that those episodes no longer wait."""
    mark = legacy.imported_mark(source)
    fleet.values.swap(mark, fleet.values.value(mark), str(result.episodes + result.excluded))


class _Importer:
    def __init__(self, old: Connection, local: SqliteStore, settings: Settings) -> None:
        self._old, self._local, self._settings = old, local, settings
        self._scrubber = Scrubber(Redactor(settings, learn=True))
        self._privacy = Privacy(settings, local)
        self._result = OldStoreImported()

    def run(self, progress: Progress) -> OldStoreImported:
        groups: dict[tuple[str, ...], list[legacy.Listed]] = {}
        for row in legacy.list_episodes(self._old):
            name = tuple(map(text, (row.host, row.source_file, row.label, row.session_id)))
            groups.setdefault(name, []).append(row)
        labels = {(host, file): label for host, file, label, _ in groups}
        files = legacy.list_files(self._old)
        progress.start(len(files) + len(groups))
        for file in files:
            self._import_file(file, labels.get((file.host, file.source_file), ""))
            progress.advance(1)
        for rows in groups.values():
            self._import_episodes(sorted(rows, key=lambda row: (times.read_time(row.ts), row.key)))
            progress.advance(1)
        return self._result

    def _import_file(self, file: legacy.RawFile, label: str) -> None:
        lines = self._raw_lines(file)
        start = list(islice(lines, _LINES_SEARCHED))
        client = _client(file.kind == "codex", file.source_file)
        path = Path(file.source_file.replace("\\", "/"))
        places = (main_source(client).starting_place(path, line.record) for line in start)
        cwd = next((place.cwd for place in places if place and place.cwd), "")
        label = label or identify(cwd, "", self._settings.dirs.home).name
        origin = self._origin(client, file._asdict(), label, cwd)
        if not self._privacy.exclude.covers(origin):
            self._store(
                Chain(derived_key("0.1", *file), origin, _NO_TIME, revision=REVISION),
                chained(start, lines),
            )
            self._result.files += 1

    def _raw_lines(self, file: legacy.RawFile) -> Iterator[Line]:
        for document in legacy.raw_lines(self._old, file):
            data = text(document.get("text")).encode()
            with suppress(ValueError):
                data = data or base64.b64decode(text(document.get("b64")))
            yield from self._scrubber.lines(Block(data, 0))

    def _import_episodes(self, rows: list[legacy.Listed]) -> None:
        keys = [row.key for row in rows]
        documents = sending.read(self._old, legacy.EPISODES, keys)
        if not (first := next(documents, None)):
            return
        client = _client("codex" in first, text(first.get("source_file")))
        cwd = text(mapping(first.get("codex")).get("cwd"))
        origin = self._origin(client, first, text(first.get("experiment_label")), cwd)
        if self._privacy.exclude.covers(origin):
            self._result.excluded += len(rows)
            return
        session_id = text(first.get("session_id"))
        if session_id in ("", UNKNOWN):
            # Otherwise all such episodes, of any project, would be one session.
            session_id = derived_key(UNKNOWN, origin.host, origin.source_file, origin.project)
        records = (_as_record(document, session_id) for document in chained([first], documents))
        modified = next(filter(None, (times.read_time(row.ts) for row in rows)), _NO_TIME)
        chain = Chain(
            derived_key("0.1", *keys), origin, modified, of_outlines=True, revision=REVISION
        )
        self._store(chain, (self._scrubber.added(0, record) for record in records))
        self._result.episodes += len(rows)
        self._result.local_only += len(rows) if self._privacy.is_local_only(origin) else 0

    def _origin(self, client: str, fields: Json, label: str, cwd: str) -> Origin:
        clean = self._scrubber.redactor.text
        project = one_line(clean(label), _MAX_NAME) or UNKNOWN
        return Origin(
            client=client,
            person=self._settings.person,
            host=text(fields.get("host")) or UNKNOWN,
            machine_id=text(fields.get("machine_id")),
            source_file=clean(text(fields.get("source_file"))),
            project=project,
            cwd=clean(cwd),
            imported=True,
            old_label=project,
        )

    def _store(self, chain: Chain, lines: Iterable[Line]) -> None:
        parser = new_parser(chain)
        for chunk, is_last in _in_chunks(lines):
            for line in chunk:
                # The line is archived all the same.
                with suppress(BadRecordError):
                    parser.read(line.record)
            batch = parser.harvest(chain.origin, open_end=is_last)
            batch.chunks = [archive.pack(chain, [line.data for line in chunk])]
            session_ids = tuple(dict.fromkeys([*chain.session_ids, *parser.session_ids]))
            chain = structs.replace(chain, chunks=chain.chunks + 1, session_ids=session_ids)
            batch.chains = [chain]
            attached = (each for line in chunk for each in line.attachments)
            batch.attachments = [structs.replace(each, chain=chain.id) for each in attached]
            self._local.put(batch)


def _client(is_codex: bool, source_file: str) -> str:
    return "codex" if is_codex else "cowork" if TASKS_FOLDER in source_file else "claude-code"


def _as_record(document: Json, session_id: str) -> Json:
    """Rename `_key` to `id`, since redaction would take a field called `_key` for a secret."""
    kept = {name: value for name, value in document.items() if name not in ("_key", "_id", "_rev")}
    return kept | {"id": document["_key"], "session_id": session_id}


def _in_chunks(lines: Iterable[Line]) -> Iterator[tuple[list[Line], bool]]:
    """Yield the lines in chunks, each with whether it is the last."""
    chunk: list[Line] = []
    size = 0
    for line in lines:
        if size >= CHUNK_BYTES:
            yield chunk, False
            chunk, size = [], 0
        chunk.append(line)
        size += len(line.data) + sum(len(each.data) for each in line.attachments)
    if chunk:
        yield chunk, True
