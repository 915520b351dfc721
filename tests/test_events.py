import hashlib
import hmac
import json

from khipumaq import events
from tests.support.transcripts import Claude

LOG = ".local/state/llm-memory/events.jsonl"


def test_the_log_has_identifiers_counts_and_keyed_digests_but_no_text(home):
    session = Claude().turn("walrus", "narwhal")
    (episode,) = home.swept(session)
    home.search("walrus", "--scope", "shop", "--since", "2026-01-01")
    home.search("walrus", "--scope", "narwhal")
    home.run("recall", episode["key"][:8])
    home.run("recall", "the narwhal", code=1)
    text = (home.path / LOG).read_text()
    assert "walrus" not in text
    assert "narwhal" not in text
    records = list(map(json.loads, text.splitlines()))
    assert all(record.pop("ts").endswith("Z") for record in records)
    secret = (home.path / LOG).with_name("event-key").read_bytes()
    assert records[:2] + records[3:] == [
        {
            "event": "ingest.completed",
            "kind": "sweep-claude",
            "label": "shop",
            "host": episode["host"],
            "source_file": episode["source_file"],
            "count": 1,
        },
        {
            "event": "search.completed",
            "query_hmac": hmac.new(secret, b"walrus", "sha256").hexdigest(),
            "scope": "shop",
            "since": "2026-01-01T00:00:00.000Z",
            "until": None,
            "total": 1,
            "returned": 1,
            "keys_sha256": hashlib.sha256(episode["key"].encode()).hexdigest(),
        },
        {"event": "recall.completed", "key": episode["key"], "found": True},
        {"event": "recall.completed", "key": None, "found": False},
    ]


def test_the_log_is_rotated_and_old_ones_are_dropped(home):
    home.variables["LLM_MEMORY_EVENT_LOG"] = str(home.path / "logs/log")
    for number in range(5):
        home.write("logs/log", str(number) * events.ROTATE_AT_BYTES)
        home.search("walrus")
    starts = {path.name: path.read_text()[:1] for path in (home.path / "logs").glob("log*")}
    assert starts == {"log": "{", "log.1": "4", "log.2": "3", "log.3": "2", "log.lock": ""}


def test_a_log_that_cannot_be_written_fails_nothing(home):
    home.write(".local/state/llm-memory", "a file")
    home.swept(Claude().turn("walrus", "Done."))
    assert home.search("walrus")["total"] == 1
