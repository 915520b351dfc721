"""Follows a session from branch to branch by what git prints. Codex notes only the first."""

import re

from msgspec import field

from khipumaq.clients.fields import State
from khipumaq.clients.steps import Call
from khipumaq.clients.trail import simple_commands
from khipumaq.text import regex

_REMEMBERED = 64
_REDIRECTION = regex(r"\d?>>?(?:&\d|\s*[^\s;&|]+)")
_SWITCHED = regex(r"(?m)^(?:Switched to (?:and reset |a new )?branch|Already on) '(\S+)'")
# How each of git's commands names the branch.
_PRINTED = {
    "checkout": _SWITCHED,
    "switch": _SWITCHED,
    "status": regex(r"(?m)^On branch (\S+)$"),
    "commit": regex(r"(?m)^\[(\S+) (?:\(root-commit\) )?[0-9a-f]{7,}\] "),
}
_SHORT_STATUS = regex(r"(?m)^## (\S+?)(?:\.\.\.\S.*)?$")
_SHORT_OPTION = regex(r"-[a-z]*s[a-z]*|--short|--porcelain.*")
_BRANCH_OPTION = regex(r"-[a-z]*b[a-z]*|--branch")


class Branches(State):
    # The latest calls that ran in another folder. Even one below may be a checkout of its own.
    elsewhere: list[str] = field(default_factory=list)

    def note_call(self, call_id: str, folders: list[str], cwd: str) -> None:
        if any(folder.rstrip("/") != cwd.rstrip("/") for folder in folders):
            self.elsewhere = [*self.elsewhere[-_REMEMBERED:], call_id]

    def after(self, call: Call, branch: str) -> str:
        """Return the branch that the session's checkout is on after a call that began on this."""
        if call.id in self.elsewhere or not ("git " in call.command or "gh " in call.command):
            return branch
        commands = list(simple_commands(_REDIRECTION.sub("", call.command)))
        for at, words in enumerate(commands, 1):
            if words[0] in ("cd", "pushd") and "$" in words[-1]:
                break
            if words[:2] == ["git", "branch"] and not call.failed:
                branch = _renamed(branch, words[2:])
            elif pattern := _pattern(words):
                # Other commands may print the same, so of several names only an outer one is sure.
                names = pattern.findall(call.output)
                if names and (at in (1, len(commands)) or len(set(names)) == 1):
                    branch = names[0 if at == 1 else -1]
        return branch


def _pattern(words: list[str]) -> re.Pattern[str] | None:
    if words[:3] == ["gh", "pr", "checkout"]:
        return _SWITCHED
    if words[:2] == ["git", "status"] and any(map(_SHORT_OPTION.fullmatch, words)):
        return _SHORT_STATUS if any(map(_BRANCH_OPTION.fullmatch, words)) else None
    return _PRINTED.get(words[1]) if words[0] == "git" and words[1:] else None


def _renamed(branch: str, arguments: list[str]) -> str:
    """Return the branch's name after `git branch`, which prints nothing of a rename."""
    match arguments:
        case ["-m" | "-M" | "--move", *old, new] if old in ([], [branch]) and "$" not in new:
            return new
    return branch
