"""Invented sessions, written as the clients write them."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from khipumaq.sources.fields import Json, derived_key
from khipumaq.times import stamp

QUESTIONS = (
    ("Ask in your own words.", "why did we choose Decimal for prices?"),
    ("Paste an error, and find the time it was met before.", "CommitFailedException: rebalanced"),
    ("Parts of identifiers match, and a slip is forgiven.", "refresh acess token"),
    ("Secrets were removed before anything was stored.", "staging DATABASE_URL"),
)


class _Run(NamedTuple):
    command: str
    output: str
    failed: bool = False


class _Session(NamedTuple):
    client: str
    project: str
    days_ago: int
    prompt: str
    runs: list[_Run]
    reply: str


def _sessions() -> list[_Session]:
    password = derived_key("demo")[:13]
    return [
        _Session(
            "claude-code",
            "bakery",
            41,
            "Some orders are a cent off at checkout. Find out why.",
            [_Run("pytest tests/test_total.py", "AssertionError: 2.97 != 2.98", failed=True)],
            "The total multiplied floats, so 2.975 became 2.97499… and rounded down. We choose"
            " Decimal with ROUND_HALF_UP for all prices, rounding once per invoice: integer cents"
            " would still need that step for VAT.",
        ),
        _Session(
            "codex",
            "courier",
            12,
            "The order consumer keeps dropping out of its Kafka group.",
            [
                _Run(
                    "docker logs order-consumer --tail 3",
                    "CommitFailedException: the group has already rebalanced",
                    failed=True,
                ),
                _Run("rg -n poll config/", "config/kafka.yml:7: max.poll.interval.ms: 30000"),
            ],
            "refreshAccessToken blocks for up to a minute inside the poll loop, which is longer"
            " than max.poll.interval.ms. I moved it to a background task; raising the interval"
            " would only have hidden it.",
        ),
        _Session(
            "claude-code",
            "courier",
            0,
            "Why can't staging reach its database?",
            [
                _Run(
                    "cat staging.env",
                    f"DATABASE_URL=postgres://courier:{password}@db.example.com:5433/orders",
                )
            ],
            "DATABASE_URL on staging names port 5433, but the pooler listens on 6432.",
        ),
    ]


def write_sessions(home: Path, now: datetime) -> None:
    for session in _sessions():
        session_id = derived_key(session.prompt)
        ts = stamp(now - timedelta(days=session.days_ago, minutes=30))
        cwd = str(home / "src" / session.project)
        if session.client == "codex":
            path = home / f".codex/sessions/rollout-{session_id}.jsonl"
            records = _codex(session, session_id, cwd)
        else:
            path = home / f".claude/projects/{session.project}/{session_id}.jsonl"
            records = _claude(session, session_id, cwd)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps({**r, "timestamp": ts}) + "\n" for r in records))


def _claude(session: _Session, session_id: str, cwd: str) -> Iterator[Json]:
    def record(role: str, block: Json) -> Json:
        ids = {"uuid": derived_key(block), "sessionId": session_id}
        return {"type": role, **ids, "cwd": cwd, "message": {"role": role, "content": [block]}}

    yield record("user", {"type": "text", "text": session.prompt})
    for number, run in enumerate(session.runs):
        call = {"id": f"call{number}", "name": "Bash", "input": {"command": run.command}}
        result = {"tool_use_id": call["id"], "content": run.output, "is_error": run.failed}
        yield record("assistant", {"type": "tool_use", **call})
        yield record("user", {"type": "tool_result", **result})
    yield record("assistant", {"type": "text", "text": session.reply})


def _codex(session: _Session, session_id: str, cwd: str) -> Iterator[Json]:
    def record(kind: str, **payload: str) -> Json:
        return {"type": kind, "payload": payload}

    yield record("session_meta", id=session_id, cwd=cwd)
    yield record("event_msg", type="user_message", message=session.prompt)
    for number, run in enumerate(session.runs):
        call = {"name": "exec_command", "arguments": json.dumps({"cmd": run.command})}
        output = f"Process exited with code {int(run.failed)}\nOutput:\n{run.output}"
        yield record("response_item", type="function_call", call_id=str(number), **call)
        yield record(
            "response_item", type="function_call_output", call_id=str(number), output=output
        )
    yield record("event_msg", type="agent_message", message=session.reply)
