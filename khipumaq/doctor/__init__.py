"""The checks of each link from a client's hook to the store, with what repairs a broken one."""

from typing import Literal

from khipumaq.results import Result

INSTALL = "khipumaq install"
SWEEP = "khipumaq sweep"


class Check(Result):
    # `config`, `transcripts`, `profile`, `projects`, `store`, `backup`, `pending`, `database`,
    # `backlog`, `fleet`, `last sweep`, `hooks`, `problems`, `semantic`, `program`, `windows`,
    # `retention`, `gemini trust`, `timer`, or a client's name.
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    # A command, or a sentence where no command can do it.
    fix: str | None = None


class Diagnosis(Result):
    ok: bool
    checks: list[Check]


def ok(name: str, detail: str) -> Check:
    return Check(name, "ok", detail)


def warning(name: str, detail: str, fix: str | None) -> Check:
    return Check(name, "warning", detail, fix)


def failed(name: str, detail: str, fix: str | None) -> Check:
    return Check(name, "failed", detail, fix)
