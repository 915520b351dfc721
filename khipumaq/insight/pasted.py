"""Finds an error that the person pasted into a prompt, and what they say of it later."""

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
_PERSONAL = regex(r"\b(?:I|[Ww]e|[Ll]et['’]?s|[Dd]on['’]?t)\b|\?$")

_OPENING_LENGTH = 200
_CLAUSE_END = regex(r"[,;!\n]|\.(?!\w)| but | and ")
_IT = r"(?:it|that|this|everything|all)"
_WORKS = regex(
    r".*\b(?:work(?:s|ed|ing)|pass(?:es|ed|ing)?|fixed|gone) now|.*\bnow it (?:works|passes)"
    rf"|(?:\w+ )?{_IT} (?:work(?:s|ed)|(?:fixed|solved|did) it|did the trick)",
    re.IGNORECASE,
)
_DOUBT = regex(
    r"\b(?:not?|nothing|none|never|if|whether|should|would|could|might|may\w*|think|hope\w*|sure"
    r"|check|verify|confirm|ensure|make|get|test that|see|until|so|almost|only|some|half)\b"
    r"|n['’]t\b|\b(?:do|does|did|is|was|wo)nt\b",
    re.IGNORECASE,
)
_STILL = regex(
    r"\b(?:still|same (?:error|problem|thing)|(?:does|did)(?: not|n['’]?t) work)\b", re.I
)
_GO_AHEAD = regex(
    r"(?:(?:yes|yeah|yep|ok|okay|sure|please|go ahead|go on|continue"
    r"|(?:do|fix|try) (?:it|that|this))\b[ ,.!]*)+",
    re.IGNORECASE,
)


def goes_on(prompt: str) -> bool:
    """Whether the prompt only agrees to a proposal, or says that the error is still there."""
    opening = prompt[:_OPENING_LENGTH].strip()
    return bool(_GO_AHEAD.fullmatch(opening) or _STILL.search(opening))


def confirmation(prompt: str) -> str:
    """Return the words with which a prompt opens to say outright that it works now, or ""."""
    opening = prompt[:_OPENING_LENGTH]
    clauses = [each.strip() for each in _CLAUSE_END.split(opening) if each.strip()]
    for number, clause in enumerate(clauses[:2]):
        if _WORKS.fullmatch(clause) and not _DOUBT.search(" ".join(clauses[: number + 1])):
            return "" if _STILL.search(opening) else clause
    return ""


def is_refusal(step: Step) -> bool:
    """Whether the person's words stand in the place of a command's output.

    Claude Code 2.0.5 marks them in no way, but they have no exit code and no program's shape.
    """
    words = step.output.strip()
    if step.tool != "Bash" or words.startswith("Exit code") or ": " in words or "\n" in words:
        return False
    return bool(_PERSONAL.search(words)) or not error_lines(words, has_failed=False)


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
