"""Reads a Codex tool's output, which has no error flag: each tool says it in its own words."""

import re
from typing import NamedTuple

from khipumaq.patterns import regex
from khipumaq.sources.fields import block_text, embedded_json, mapping, text

_HEADER = regex(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID: ))?"
    r"((?:(?:Chunk ID:|Wall time|Exit code:|Duration:|Process |Original token|Total output|Script )"
    r"[^\n]*\n)+)Output:\n?"
)
_EXIT_CODE = regex(r"(?:Exit code:|Process exited with code) (-?\d+)")
_RUNNING = regex(r"(?:Process running with session|Script running with cell) ID (\S+)")
# How Codex words a failure of its own, where there is no exit code.
_REFUSED = regex(
    r"(?:Total output lines: \d+\s+)?"
    r"(?:(?:Exit code:|Process exited with code) -?[1-9]|Script failed|Command blocked by "
    r"|error:|err:|failed |aborted|execution error|unsupported |command timed out"
    r"|(?:[a-z_/]+ ){1,3}(?:failed(?::| for )|rejected\b))"
)
_NESTED_FAILURE = regex(r'^\{.*?(?:"exit_code":-?[1-9]|"isError":true)', re.MULTILINE)


class Outcome(NamedTuple):
    text: str
    failed: bool
    # Set while the command is still running: the id that later calls poll it by.
    process: str = ""


def read_output(output: object) -> Outcome:
    wrapper = mapping(output)
    words = block_text(wrapper.get("content") if wrapper else output)
    if words.startswith("{") and '"metadata"' in words:
        wrapper = embedded_json(words)
    if "exit_code" in (metadata := mapping(wrapper.get("metadata"))):
        return Outcome(text(wrapper.get("output")), metadata["exit_code"] != 0)
    header = _HEADER.match(words)
    if not header:
        return Outcome(words, wrapper.get("success") is False or bool(_REFUSED.match(words)))
    status, body = header[1], words[header.end() :]
    if running := _RUNNING.search(status):
        return Outcome(body, False, running[1])
    if code := _EXIT_CODE.search(status):
        return Outcome(body, code[1] != "0")
    if status.startswith("Script "):
        # "Script completed" says nothing about the commands that the script ran.
        failed = status.startswith("Script failed") or bool(_NESTED_FAILURE.search(body))
        return Outcome("\n".join(map(_nested_output, body.strip().split("\n"))), failed)
    return Outcome(body.removeprefix("\n"), False)


def _nested_output(line: str) -> str:
    result = embedded_json(line) if line.startswith("{") else {}
    return text(result.get("output")) if "output" in result else line
