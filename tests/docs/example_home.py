"""The invented sessions on which the manual's examples run."""

import os
from datetime import timedelta

from khipumaq import times
from khipumaq.demo.transcripts import ClaudeTranscript, Rollout
from khipumaq.model import derived_key
from tests.support.checkout import Clone

# A password that a person chose, with nothing beside it that the rules would notice.
LEAKED = "-".join(["rye", "and", "caraway"])

_FLOATS = "return round(sum(line.net for line in lines) * (1 + vat), 2)"
_ONCE = "return cents(sum(Decimal(line.net) for line in lines) * (1 + vat))"
_PER_LINE = "return sum(cents(Decimal(line.net) * (1 + vat)) for line in lines)"


def fill(home):
    """Write and sweep the sessions. The oldest then loses its transcript, as in Claude Code."""
    projects = {
        name: Clone.new(home, name, f"git@git.example:acme/{name}.git")
        for name in ("bakery", "courier", "diary", "payroll")
    }
    code = projects["bakery"].write("pricing.py", f"def total(lines, vat):\n    {_PER_LINE}\n")
    os.utime(code, (0, 0))

    def begin(kind, project, title, **ago):
        began = times.now() - timedelta(**ago, minutes=10)
        transcript = kind(derived_key(title), str(projects[project].path), "main", began)
        transcript.entitle(title)
        return transcript

    sessions = [
        _rounding(begin(ClaudeTranscript, "bakery", "Invoices are a cent off", days=41)),
        _image(begin(Rollout, "bakery", "image", hours=3)),
        _staging(begin(ClaudeTranscript, "courier", "Connect to staging", days=2)),
        _chat(begin(ClaudeTranscript, "diary", "Sort my notes", days=5)),
        _chat(begin(ClaudeTranscript, "payroll", "Export the payslips", days=6)),
    ]
    oldest, *_ = [session.save(home.path) for session in sessions]
    assert home.type("khipumaq sweep")[0] == 0
    oldest.unlink()
    return projects["bakery"].path


def add_session(home):
    """Give another machine something of its own."""
    session = ClaudeTranscript(derived_key("own"), str(home.path / "notes"), "main", times.now())
    _chat(session).save(home.path)


def _rounding(session):
    session.ask("Some invoices are a cent off. Find out why.")
    session.run("pytest", "E  AssertionError: assert 2.97 == 2.98\n1 failed", failed=True)
    session.edit("pricing.py", _FLOATS, _ONCE)
    session.run("pytest", "24 passed in 0.39s")
    session.reply("The total used floats. It now uses Decimal, and VAT is rounded once.")
    session.ask("Revert that, the tax office wants it per line.")
    session.edit("pricing.py", _ONCE, _PER_LINE)
    session.run("pytest", "24 passed in 0.41s")
    session.reply("Done. Each line is rounded to cents before the sum.")
    return session


def _image(session):
    base = "FROM python:3.12-slim"
    session.ask("Fix the Docker build")
    session.run("docker build .", "Error: pg_config executable not found.", failed=True)
    session.edit("Dockerfile", base, f"{base}\nRUN apt-get install -y gcc libpq-dev")
    session.run("docker build .", "=> naming to bakery:latest")
    session.reply("The slim image has no pg_config, so I added libpq-dev.")
    session.ask("Commit it. Never push to main.")
    session.run('git commit -am "Add libpq-dev"', "[main 1a2b3c4] Add libpq-dev")
    session.reply("Committed. Want me to open a PR?")
    return session


def _staging(session):
    session.ask("Check that staging can reach its database.")
    session.run("./connect staging", f"Connected as app / {LEAKED} to orders")
    session.reply("It connects, and the orders table is there. EMP-204811 placed the last order.")
    return session


def _chat(session):
    session.ask("Group these entries by month.")
    session.reply("They are in twelve files now.")
    return session
