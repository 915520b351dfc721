"""Tells when a session has put other code in the place of the code that failed."""

from dataclasses import dataclass

from khipumaq.insight import commands
from khipumaq.insight.commands import Words
from khipumaq.text import regex

_FILE = regex(r"(?:.*\.[a-z]\w*|\.|.*/)$")
_NEW_BRANCH = frozenset({"-b", "-B", "-c", "-C"})


@dataclass
class Checkout:
    """How the working tree stands to the one in which a command failed."""

    # The branch of the failure, and the last two that were checked out.
    own: str
    branch: str = ""
    previous: str = ""
    stashes: int = 0
    has_moved: bool = False

    @property
    def is_other(self) -> bool:
        return self.stashes > 0 or self.branch not in ("", self.own)

    def follow(self, words: Words) -> bool:
        """Note a command. Returns whether it exchanged the code."""
        name = commands.name(words)
        if not name.startswith(("git ", "gh pr checkout")):
            return False
        given = commands.redirected(words)[0]
        verb = name.split()[-1]
        given = given[given.index(verb) + 1 :] if verb in given else ()
        named = [word for word in given if word == "-" or not word.startswith("-")]
        if verb == "stash" and named[:1] in (["pop"], ["apply"]):
            self.stashes = max(0, self.stashes - 1)
        elif verb == "stash" and named[:1] not in (["list"], ["show"], ["drop"], ["clear"]):
            self.stashes += 1
        elif target := _target(verb, given, named):
            self.previous, self.branch = self.branch, self.previous if target == "-" else target
        else:
            return False
        self.has_moved = True
        return True


def _target(verb: str, given: Words, named: list[str]) -> str:
    """Return the branch, commit or worktree that a command of git goes to, or ""."""
    if verb == "worktree":
        return "".join(named[1:2]) if named[:1] == ["add"] else ""
    if verb not in ("checkout", "switch") or "--" in given:
        return ""
    # A new branch has the same code, unless it is told where to start.
    named = named if _NEW_BRANCH.isdisjoint(given) else named[1:]
    return named[0] if len(named) == 1 and not _FILE.match(named[0]) else ""
