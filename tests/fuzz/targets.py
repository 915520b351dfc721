"""Each of our parsers, and what must hold for any bytes that it is given."""

import copy
import io
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from khipumaq.app import searching
from khipumaq.app.context import Context
from khipumaq.app.snapshots import read_snapshot
from khipumaq.caller import TRUSTED
from khipumaq.check.local import check_local
from khipumaq.clients.lines import Block
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.source import Bundle
from khipumaq.clients.table import load_settings, new_parser
from khipumaq.clients.wiring import documents
from khipumaq.config import Database
from khipumaq.config.database import write_database
from khipumaq.errors import ConfigError, SnapshotError, UsageError
from khipumaq.ingest import replay
from khipumaq.ingest.bundles import BundleReader
from khipumaq.ingest.chains import StoredKeys
from khipumaq.ingest.files import FileFollower
from khipumaq.ingest.job import Job, Transcript
from khipumaq.insight.signature import shared, signature_of
from khipumaq.model import Batch
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.repo import decisions
from khipumaq.results import encode
from khipumaq.search.filters import Criteria
from khipumaq.snapshot import format
from khipumaq.store import archive
from khipumaq.store.sqlite import open_store
from khipumaq.system.machine import Machine
from tests.fuzz import seeds
from tests.support import other_clients as others
from tests.support.home import Home
from tests.support.transcripts import Claude, Codex

COWORK = ".config/Claude/local-agent-mode-sessions/o/a/local_1/audit.jsonl"
ENTRY = {"command": "khipumaq", "args": ["serve"]}
LOGIN = Database("localhost", 8529, "khipumaq", "ada", ('a "b" %c #d',))


class Target(NamedTuple):
    # Raises if the input breaks a rule. Returns whether it was accepted.
    check: Callable[[Home, bytes], bool]
    seeds: list[bytes]


@cache
def _sweeper(folder):
    settings = load_settings({"HOME": str(folder)})
    # It stays empty, since nothing that is read is committed.
    with open_store(settings.dirs.store, create=True):
        return Job(settings, Machine("host", "id")), Scrubber(Redactor(settings))


def _read(home, client, path):
    """No record needs the parser's last resort. The archive is clean, and holds everything."""
    job, scrubber = _sweeper(home.path)
    transcript, episodes, plain, chains = Transcript(client, path), {}, {}, {}
    kind = BundleReader if isinstance(transcript.source, Bundle) else FileFollower
    with open_store(job.settings.dirs.store) as store:
        keys = StoredKeys(store, scrubber.redactor, lambda: None)
        for reading in kind(transcript, job, store, scrubber, keys, lambda _: None).readings():
            batch = reading.batch
            assert not [each for each in reading.problems if "report this" in each.reason]
            # Decoding checks every type.
            assert msgspec.msgpack.decode(msgspec.msgpack.encode(batch), type=Batch) == batch
            chains |= {chain.id: chain for chain in batch.chains}
            for chunk in batch.chunks:
                plain[chunk.chain] = plain.get(chunk.chain, b"") + archive.unpack(chunk)
            episodes |= {episode.key: episode.said for episode in batch.episodes}
    replayed = {}
    for chain in chains.values():
        lines = plain[chain.id].split(b"\n")[:-1]
        assert [line.data for line in scrubber.lines(Block(plain[chain.id], 1))] == lines
        replayed |= _replayed(chain, lines)
    assert replayed == episodes
    return bool(episodes)


def _replayed(chain, lines):
    """With the parser's state saved and loaded after each line."""
    parser = new_parser(chain)
    for line in lines:
        replay.feed(parser, line + b"\n")
        parser = msgspec.msgpack.decode(msgspec.msgpack.encode(parser), type=type(parser))
    return {e.key: e.said for e in parser.harvest(chain.origin, open_end=True).episodes}


def transcript(client, name, home, data):
    return _read(home, client, home.write(name, data))


def history(home, data):
    files = {"claude-code": ".claude/history.jsonl", "codex": ".codex/history.jsonl"}
    return sum(transcript(client, name, home, data) for client, name in files.items()) > 0


def opencode(builder, home, data):
    """Each line is the `data` of a message, if it names a role, or else of a part."""
    shutil.rmtree(home.path / Path(others.DATABASE).parent, ignore_errors=True)
    session = builder()
    for number, line in enumerate(data.decode(errors="replace").split("\n")[:-1]):
        row = session.message("") if "role" in line or not number else session.part()
        row.records[-1]["data"] = line
    return _read(home, "opencode", session.save(home))


def opencode_2(home, data):
    """Each line is the type of a message, a space, and its `data`."""
    shutil.rmtree(home.path / Path(others.DATABASE).parent, ignore_errors=True)
    session = others.OpenCode2()
    for line in data.decode(errors="replace").split("\n")[:-1]:
        kind, _, spelled = line.partition(" ")
        session.row(kind).records[-1]["data"] = spelled
    return _read(home, "opencode", session.save(home))


def query(home, data):
    """Any text is a query. Its hits are distinct, counted, and marked inside their passages."""
    if not home.store.exists():
        home.swept(
            seeds.worked(Claude()), Codex().turn("配置 src/app.py", "Configuration 3fa9c1e2")
        )
    try:
        answer = searching.search(
            Context(home.variables),
            data.decode(errors="surrogateescape"),
            Criteria(),
            highlights=True,
        )
    except UsageError:
        return False
    hits = msgspec.json.decode(encode(answer))["hits"]
    assert len({hit["key"] for hit in hits}) == len(hits) == answer.total
    for each in (passage for hit in hits for passage in hit["passages"]):
        assert all(0 <= start < end <= len(each["text"]) for start, end in each["highlights"])
    return bool(hits)


def edited(kind, home, data):
    """Our entry goes in and comes out, and no other value changes."""
    document = kind(home.write("settings", data))
    try:
        before = copy.deepcopy(document.table())
        document.table("mcp", "khipumaq")
        theirs = {key: value for key, value in document.table("mcp").items() if key != "khipumaq"}
        document.put(("mcp", "khipumaq"), ENTRY)
    except documents.FileError:
        # Only for what it held before.
        assert document.text == document.text_on_disk
        return False
    saved = kind(home.write("settings", document.encoded()))
    assert _spelled(saved.get()) == _spelled(before | {"mcp": theirs | {"khipumaq": ENTRY}})
    saved.remove("mcp", "khipumaq")
    after = saved.get()
    assert _spelled(after | {"mcp": after.get("mcp", {})}) == _spelled(before | {"mcp": theirs})
    return True


def _spelled(value):
    # NaN does not equal itself.
    return json.dumps(value, sort_keys=True, default=str)


def settings(home, data):
    """A file is refused with advice, or is usable. Writing a login changes no other setting."""
    path = home.configure(data)
    try:
        before = load_settings(home.variables)
        Scrubber(Redactor(before))
    except ConfigError:
        return False
    with suppress(ConfigError):
        before.database()
    write_database(path, LOGIN)
    after = load_settings(home.variables)
    assert LOGIN.passwords[0] in after.database_passwords
    assert vars(after) | {"database_section": 0} == vars(before) | {"database_section": 0}
    return True


def snapshot(home, data):
    """It is refused and nothing is written, or it is imported and `check` passes."""
    shutil.rmtree(home.path / ".local", ignore_errors=True)
    writer, lines = format.SnapshotWriter(file := io.BytesIO()), b""
    for line in data.split(b"\n")[:-1]:
        if b'"khipumaq"' in line:
            writer.add(msgspec.Raw(line))
        else:
            lines += line + b"\n"
    writer.add_lines(lines)
    writer.finish()
    own = Context(home.variables, TRUSTED)
    try:
        read_snapshot(own, format.SnapshotReader(file, "it"), may_remove=bool)
    except SnapshotError:
        assert not home.store.exists()
        return False
    assert check_local(own.dirs, Progress())[0] == []
    with open_store(home.store) as store:
        # `forget` finds a session's archive by these names.
        named = {session_id for chain in store.chains() for session_id in chain.session_ids}
        assert {episode.session_id for episode in store.episodes()} <= named
    return True


def error(home, data):
    """An error is recognised as itself, and can be looked up."""
    signature = signature_of(data.decode(errors="replace"))
    assert not signature.telling or (shared(signature, signature) and signature.tags())
    return bool(signature.telling)


def exported(home, data):
    """Writing the decisions again loses no item and no word of one."""
    items, by_hand = decisions.items_in(data.decode(errors="replace"))
    again, _ = decisions.items_in(decisions.render(items, by_hand))
    assert {i.id: i.text.split() for i in again} == {i.id: i.text.split() for i in items}
    return bool(items)


def _source(client, builder, samples=None):
    session = seeds.worked(builder())
    return Target(partial(transcript, client, session.name), samples or [bytes(session)])


TARGETS = {
    "claude-code": _source("claude-code", Claude, seeds.claude()),
    "cowork": Target(partial(transcript, "cowork", COWORK), seeds.claude()),
    "codex": _source("codex", Codex, seeds.codex()),
    "opencode": Target(partial(opencode, others.OpenCode), seeds.opencode()),
    "opencode-tree": Target(partial(opencode, others.OpenCodeTree), seeds.opencode()),
    "opencode-2": Target(opencode_2, seeds.opencode_2()),
    "opencode-mirror": _source("opencode", others.Mirror),
    "gemini": _source("gemini", others.Gemini),
    "gemini-document": _source("gemini", others.GeminiDocument),
    "cursor": _source("cursor", others.Cursor),
    "copilot": _source("copilot", others.Copilot, seeds.copilot()),
    "pi": _source("pi", others.Pi, seeds.pi()),
    "history": Target(history, seeds.histories()),
    "snapshot": Target(snapshot, seeds.snapshots()),
    "query": Target(query, seeds.QUERIES),
    "jsonc": Target(partial(edited, documents.JsonWithComments), seeds.JSONC),
    "toml": Target(partial(edited, documents.Toml), seeds.TOML),
    "config": Target(settings, seeds.SETTINGS),
    "error": Target(error, seeds.OUTPUTS),
    "decisions": Target(exported, seeds.DECISIONS),
}
