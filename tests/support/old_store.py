"""A store as khipumaq 0.1 left it."""

import base64
import hashlib

from tests.support.transcripts import Codex


def old_episodes(transcript, label="home-ann-shop"):
    """The documents that khipumaq 0.1 makes of it."""
    prompt, is_codex = {}, isinstance(transcript, Codex)
    for number, record in enumerate(transcript.records):
        message = record.get("message") or record.get("payload", {})
        content = message.get("content") or ""
        words = content if isinstance(content, str) else "".join(b.get("text", "") for b in content)
        if words and message.get("role") == "user":
            prompt = {"user_message": words, "user_ts": record["timestamp"]}
        elif words and message.get("role") == "assistant":
            yield {
                "_key": f"{transcript.id}-line{number}" if is_codex else record["uuid"],
                "session_id": transcript.id,
                "ts": record["timestamp"],
                "model": None,
                "experiment_label": label,
                "source_file": f"/home/ann/{transcript.name}",
                "response": words,
                "host": "old-host",
                "machine_id": "0" * 32,
                "state": {},
                "state_text": "",
                **prompt,
                **({"codex": {"cwd": "/srv/shop"}} if is_codex else {"agent_id": None}),
            }


def old_lines(transcript, lines):
    file = f"/home/ann/{transcript.name}"
    for number, line in enumerate(lines):
        content = {"text": line.decode()} if line.isascii() else {"b64": base64.b64encode(line)}
        yield {
            "_key": hashlib.sha256(f"old-host\0{file}\0{number}".encode()).hexdigest()[:32],
            "kind": "claude",
            "host": "old-host",
            "machine_id": "0" * 32,
            "source_file": file,
            "line": number,
            **{name: value.decode() if name == "b64" else value for name, value in content.items()},
        }


def keep(fleet, documents, collection="episodes", database=None):
    documents = list(documents)
    with fleet.connected(database) as connection:
        if not connection.db.has_collection(collection):
            connection.db.create_collection(collection)
        connection.db.collection(collection).insert_many(documents, raise_on_document_error=True)
    return documents
