"""Codex, of every generation."""

from typing import TYPE_CHECKING

from khipumaq.clients.client import Client, Resuming

if TYPE_CHECKING:
    from khipumaq.clients.restoring.work import ClientWriter, RestoreJob
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.codex.files import Codex, CodexHistory

    return [Codex(), CodexHistory()]


def _targets() -> list["Target"]:
    from khipumaq.clients.codex.wiring import TARGET

    return [TARGET]


def _writer(work: "RestoreJob") -> "ClientWriter":
    from khipumaq.clients.codex.restore import CodexWriter

    return CodexWriter(work)


CLIENT = Client(
    name="codex",
    sources=_sources,
    targets=_targets,
    resuming=Resuming("codex", "codex resume", _writer),
    folder_variable="CODEX_HOME",
    profile_word="codex",
    session_variable="CODEX_THREAD_ID",
    transcript_pattern="sessions/*/*/*/rollout-*-{}.jsonl",
    mcp_name="codex-mcp-client",
)
