"""Follows a session from branch to branch by what git prints. Codex notes only the first."""

from msgspec import field

from khipumaq.clients.fields import State
from khipumaq.clients.steps import Call
from khipumaq.text import regex

_REMEMBERED = 64
_GIT = regex(r"\bgit (?:checkout|switch|status|commit)\b|\bgh pr checkout\b")
_BRANCH = regex(
    r"(?m)^(?:Switched to (?:and reset |a new )?branch '(\S+)'|On branch (\S+)$"
    r"|## (\S+?)\.\.\.\S|\[(\S+) [0-9a-f]{7,}\] )"
)


class Branches(State):
    # The latest calls that ran in another checkout, or may have.
    elsewhere: list[str] = field(default_factory=list)

    def note_call(self, call_id: str, folders: list[str], cwd: str) -> None:
        if any(not f"{f}/".startswith(f"{cwd}/") or "worktree" in f[len(cwd) :] for f in folders):
            self.elsewhere = [*self.elsewhere[-_REMEMBERED:], call_id]

    def after(self, call: Call) -> str:
        """Return the branch that the call's output shows the session's checkout to be on."""
        if call.id in self.elsewhere or not _GIT.search(call.command):
            return ""
        return "".join(found[-1]) if (found := _BRANCH.findall(call.output)) else ""
