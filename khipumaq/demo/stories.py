"""The invented sessions: three for `demo --text`, and a year told from `stories.toml`."""

import json
import random
import tomllib
from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from khipumaq.demo.transcripts import ClaudeTranscript, Rollout
from khipumaq.model import derived_key

QUESTIONS = (
    ("Ask in your own words.", "why did we choose Decimal for prices?"),
    ("Paste an error, and find the time it was met before.", "CommitFailedException: rebalanced"),
    ("Parts of identifiers match, and a slip is forgiven.", "refresh acess token"),
    ("Secrets were removed before anything was stored.", "staging DATABASE_URL"),
)


# The project, how many days ago, and the note.
NOTES = (
    ("bakery", 40, "Prices are Decimal, rounded half up, once per invoice and after VAT."),
    ("bakery", 6, "Accounting checks the totals on the first of each month. Do not release then."),
    (
        "courier",
        12,
        "Nothing may block inside a consumer's poll loop, not even a token refresh.",
    ),
    ("almanac", 25, "The image needs libpq-dev before pip runs, or psycopg2 cannot be built."),
    ("harbour", 58, "Moving a resource into a module needs a `moved` block, or it is destroyed."),
    ("storefront", 17, "Check every layout at 360 pixels: a third of the orders come from phones."),
    ("loom", 31, "Tokens are borrowed, never cloned. Copy out the kind before advancing."),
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


class Workstation(NamedTuple):
    host: str
    person: str
    # Its share of the sessions, and how many days ago it was last used.
    share: int
    idle_days: int = 0


WORKSTATIONS = (
    Workstation("laptop", "you", 5),
    Workstation("tower", "you", 3),
    Workstation("studio", "teammate", 3),
    Workstation("old-mini", "teammate", 1, idle_days=9),
)
HERE = WORKSTATIONS[0]

_DAYS = 364
# Before this, the clients had deleted the transcripts and only prompts were left.
_DAYS_KEPT = 300
_SEED = 7


class Tale(NamedTuple):
    """A story with its blanks filled."""

    project: str
    thing: str
    title: str
    prompt: str
    text: dict[str, str]


def tales(rng: random.Random) -> Iterator[Tale]:
    stories = tomllib.loads(files(__package__).joinpath("stories.toml").read_text("utf-8"))["story"]
    while True:
        rng.shuffle(stories)
        yield from (_filled(story, rng) for story in stories if rng.random() < 0.85)


def _filled(story: dict[str, Any], rng: random.Random) -> Tale:
    thing = rng.choice(story["things"])

    def fill(text: str) -> str:
        return Template(text).substitute(thing=thing, Thing=thing.title())

    text = {name: fill(value) for name, value in story.items() if isinstance(value, str)}
    title, prompt = (fill(rng.choice(story[name])) for name in ("titles", "prompts"))
    return Tale(rng.choice(story["projects"]), thing, title, prompt, text)


def write_year(folder: Path, now: datetime) -> None:
    """Write a year of transcripts. Each machine's home is the subfolder with its name."""
    rng = random.Random(_SEED)
    told, history = tales(rng), []
    for days_ago in range(_DAYS, -1, -1):
        for number in range(rng.choices((0, 1, 2, 3, 5), (9, 6, 3, 1.5, 0.5))[0] + (days_ago < 3)):
            tale, name = next(told), derived_key("demo", days_ago, number)
            began = now - timedelta(days=days_ago, minutes=rng.randrange(45, 400))
            # Moved and not left out, so that the demo has the same sessions on any weekday.
            if began.weekday() > 4 and days_ago > 6 and int(name[0], 16) < 13:
                began -= timedelta(days=3)
            if days_ago > _DAYS_KEPT:
                history += _prompts(tale, name, began)
                continue
            stations = [station for station in WORKSTATIONS if station.idle_days <= days_ago]
            (station,) = rng.choices(stations, [station.share for station in stations])
            kind = Rollout if rng.random() < 0.25 else ClaudeTranscript
            transcript = kind(name, f"/demo/{tale.project}", f"fix/{tale.thing}", began)
            _tell(transcript, tale, rng)
            transcript.save(folder / station.host)
    (folder / HERE.host / ".claude/history.jsonl").write_text("".join(history))


def _prompts(tale: Tale, session_id: str, began: datetime) -> list[str]:
    shared = {"sessionId": session_id, "project": f"/demo/{tale.project}"}
    return [
        json.dumps({"display": words, "timestamp": began.timestamp() + 300 * n, **shared}) + "\n"
        for n, words in enumerate((tale.prompt, "Good. Commit it."))
    ]


def _tell(transcript: ClaudeTranscript, tale: Tale, rng: random.Random) -> None:
    text = tale.text
    file, symbol = text["file"], text["symbol"]
    transcript.ask(tale.prompt)
    transcript.entitle(tale.title)
    search = f"rg -n '{symbol}'", f"{file}:{rng.randrange(8, 90)}: {symbol}"
    if rng.random() < 0.45:
        brief = f"Find every use of {symbol}. Report the files, and change nothing."
        transcript.delegate(brief, *search, f"Only `{file}` uses `{symbol}`.")
    else:
        transcript.run(*search)
    transcript.read(file, text["old"])
    if rng.random() < 0.7:
        transcript.run(text["command"], text["error"], failed=True)
        transcript.think(f"It fails reliably, so I can look closely at {symbol} in {file}.")
    transcript.reply(text["cause"])
    transcript.edit(file, text["old"], text["new"])
    transcript.run(text["command"], text["success"])
    transcript.reply(text["outcome"])
    if rng.random() < 0.3:
        transcript.ask("Note it in the changelog.")
        transcript.edit("CHANGELOG.md", "## Unreleased", f"## Unreleased\n\n- {tale.title}")
        transcript.reply("It is under *Unreleased*.")
    if rng.random() < 0.6:
        transcript.ask("Good. Commit it.")
        short = f"{rng.getrandbits(28):07x}"
        transcript.run(
            f'git commit -am "{tale.title}"', f"[{transcript.branch} {short}] {tale.title}"
        )
        transcript.reply(f"Committed as `{short}`.")


def running_session(now: datetime) -> ClaudeTranscript:
    """Return a session that is under way, and has just met an error that earlier ones fixed."""
    tale = next(tale for tale in tales(random.Random(_SEED)) if "pg_config" in tale.text["error"])
    began = now - timedelta(minutes=2)
    transcript = ClaudeTranscript(derived_key("demo", "running"), "/demo/almanac", "main", began)
    transcript.ask(f"Build the {tale.thing} image, ready for tonight's release.")
    transcript.read(tale.text["file"], tale.text["old"])
    transcript.run(tale.text["command"], tale.text["error"], failed=True)
    return transcript
