"""Any value in any field of a real record: the parsers cope, and never by their last resort."""

import copy
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from khipumaq.clients.fields import BadRecordError
from khipumaq.clients.table import main_source
from khipumaq.model import Batch, Chain, Origin

VALUES = st.sampled_from(
    [None, True, -1, 1e300, 2**70, "", "x", "\0", "<", [], [1], [[]], [{}], {}, {"type": []}]
)


@pytest.fixture(scope="module")
def transcripts(client_homes):
    return [
        (
            "codex" if name.parts[0] == ".codex" else "claude-code",
            list(map(json.loads, path.read_bytes().split(b"\n")[:-1])),
        )
        for name, path in client_homes.transcripts()
        if path.suffix == ".jsonl" and path.stat().st_size > 1000
    ]


def spoil(record, draw):
    holder = record
    while True:
        key = draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        inner = holder[key]
        if not inner or not isinstance(inner, dict | list) or draw(st.integers(0, 3)) == 0:
            holder[key] = copy.deepcopy(draw(VALUES))
            return
        holder = inner


@pytest.mark.slow
@settings(max_examples=300)
@given(data=st.data())
def test_no_shape_of_record_breaks_a_parser(transcripts, data):
    client, records = transcripts[data.draw(st.integers(0, len(transcripts) - 1))]
    records = copy.deepcopy(records)
    for _ in range(40):
        spoil(records[data.draw(st.integers(0, len(records) - 1))], data.draw)
    source, origin = main_source(client), Origin(client, "p", "h", "m", "file.jsonl")
    parser = source.new_parser(Chain("id", origin, "2026-01-01T00:00:00.000Z"))
    parser.stand_ins(records)
    for record in records:
        parser.role(record), parser.time_of(record), parser.twin_of(record)
        parser.folders(record).all("/srv")
        try:
            parser.feed(record)
        except BadRecordError:
            continue
    batch = parser.harvest(origin, open_end=True)
    # Decoding checks every type, so nothing of the wrong one got through to be stored.
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(batch), type=Batch) == batch
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(parser), type=source.parser) == parser
