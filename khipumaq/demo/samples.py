"""The three sessions that `demo --text` searches."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from khipumaq.demo.transcripts import ClaudeTranscript, Rollout
from khipumaq.sources.fields import derived_key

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
        kind = Rollout if session.client == "codex" else ClaudeTranscript
        began = now - timedelta(days=session.days_ago, minutes=30)
        transcript = kind(derived_key(session.prompt), f"/demo/{session.project}", "main", began)
        transcript.ask(session.prompt)
        for run in session.runs:
            transcript.run(*run)
        transcript.reply(session.reply)
        transcript.save(home)
