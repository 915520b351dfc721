"""Finds an error that the person pasted into a prompt."""

import re

from khipumaq.insight.signature import error_lines
from khipumaq.model import Episode, Step
from khipumaq.text import ends, regex

PASTED = "pasted"

_READ_LENGTH = 16_384
# What programs write and people do not, who also speak of errors and of what fails.
_PRINTED = regex(
    r"(?:^|[:\]] |\d )(?:(?i:error|fatal|panic)(?:\[\w+\]| \w*\d+)?: \S|(?:ERROR|FATAL|FAILED)\b)"
    r"|\w(?:Error|Exception)(?: \[\w+\])?: \S|\berr(?:or)?=\S|^--- FAIL|^E {3}|^npm (?:ERR!|error)"
    r"|^\S+\.\w+(?::\d+)+: |^(?:Failed|Unable|Cannot) [^:]+: \S|^❌|\b[A-Z]+_ERROR_[A-Z]"
    r"|(?:failed|[Ee]rror) ?: [^:]+: \S"
    r"|: (?i:command not found|no such file or directory|permission denied|connection refused)"
)
_SHELL_PROMPT = regex(r"^(?:[❯$>]|\S+@\S+(?: \S+ %|\$)) ([\w./~].*(?:(?<=\\)\n.*)*)", re.M)


def pasted_failure(episode: Episode) -> Step | None:
    """Return the prompt's error as a failed step, with its command if that was pasted too."""
    # A subagent's prompt is written by a model.
    if not episode.opens_turn or episode.subagent:
        return None
    text = ends(episode.user_message, _READ_LENGTH)
    lines = [line for line in error_lines(text, has_failed=False) if _PRINTED.search(line)]
    if not lines:
        return None
    typed = _SHELL_PROMPT.search(text.partition(lines[0])[0])
    return Step(PASTED, output="\n".join(lines), failed=True, command=typed[1] if typed else "")
