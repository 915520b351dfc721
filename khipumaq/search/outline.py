"""A session in outline: what was asked, how each turn ended, and what the work came to."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from msgspec import UNSET, UnsetType, structs

from khipumaq.clients.steps import USER_SHELL
from khipumaq.model import Episode
from khipumaq.results import Quoting, Result
from khipumaq.search import deeds
from khipumaq.search.deeds import ChangedFile, Commit, Deed, Todo
from khipumaq.search.gist import gist
from khipumaq.search.parts import chosen, packed
from khipumaq.search.results import Hides, Said, SessionView, said

# In characters. An outline is made with the first, and shortened by the others to save a part.
GIST_LENGTHS = (600, 450, 340, 260, 200, 160, 130, 100)
_Deed = TypeVar("_Deed", bound=Deed)


class Turn(Result):
    # An outline withholds as it is made, since a turn has words of two episodes.
    is_claimable: ClassVar[bool] = False

    # None where the assistant went on unasked.
    prompt: Said | None
    # The turn's last reply. None if it has none, or that is withheld.
    reply: Said | None


class Outline(Quoting):
    inline: ClassVar[str] = "session"

    session: SessionView
    turns: list[Turn]
    files: list[ChangedFile]
    commits: list[Commit]
    # What is open in the agent's last to-do list or plan.
    todos: list[Todo]
    # Given if the outline is in parts.
    part: int | UnsetType = UNSET
    parts: int | UnsetType = UNSET


Item = Turn | ChangedFile | Commit | Todo


class WholeTurn(NamedTuple):
    """The episodes that answer one prompt."""

    # The assistant's own. Where only subagents are on record, one of theirs.
    own: list[Episode]
    # With those of the subagents that worked meanwhile.
    episodes: list[Episode]

    @property
    def reply(self) -> Episode | None:
        return next((each for each in reversed(self.own) if each.response), None)

    @property
    def is_unfinished(self) -> bool:
        """Whether it ends with steps of the assistant's that no reply followed."""
        last = self.own[-1]
        return not last.response and any(step.tool != USER_SHELL for step in last.steps)


def whole_turns(episodes: Sequence[Episode]) -> list[WholeTurn]:
    """Group a session's episodes, which are in their order, by turn."""
    has_own = not all(episode.subagent for episode in episodes)
    turns: dict[str, WholeTurn] = {}
    # A subagent's episodes come before the one whose step sent it out.
    waiting: list[Episode] = []
    for episode in episodes:
        waiting.append(episode)
        if not (has_own and episode.subagent):
            turn = turns.setdefault(episode.turn, WholeTurn([], []))
            turn.own.append(episode)
            turn.episodes.extend(waiting)
            waiting.clear()
    if waiting:
        turn.episodes.extend(waiting)
    return list(turns.values())


def outline_of(session: SessionView, episodes: Sequence[Episode], hides: Hides) -> Outline:
    """Outline a session from all its episodes, in their order."""
    by_key = {episode.key: episode for episode in episodes}

    def shown(found: Iterable[_Deed], words: Callable[[_Deed], str]) -> list[_Deed]:
        return [deed for deed in found if not hides(by_key[deed.key], words(deed))]

    return Outline(
        session,
        _turns(episodes, hides),
        shown(deeds.changed_files(episodes, session.cwd or ""), lambda file: file.path),
        shown(deeds.commits(episodes), lambda commit: commit.subject),
        shown(deeds.open_todos(episodes), lambda todo: todo.text),
    )


def _turns(episodes: Sequence[Episode], hides: Hides) -> list[Turn]:
    turns = []
    for turn in whole_turns(episodes):
        first, last = turn.own[0], turn.reply
        if hides(first, ""):
            continue
        prompt = said(first, first.user_message, GIST_LENGTHS[0])
        reply = said(last, last.response, GIST_LENGTHS[0]) if last and not hides(last, "") else None
        if prompt or reply:
            turns.append(Turn(prompt, reply))
    return turns


def shortened(outline: Outline, length: int) -> Outline:
    """Return the outline with gists of about so many characters."""

    def short(words: Said | None) -> Said | None:
        return words and structs.replace(words, text=gist(words.text, length))

    turns = [Turn(short(turn.prompt), short(turn.reply)) for turn in outline.turns]
    return structs.replace(outline, turns=turns)


def part_of(
    outline: Outline,
    part: int,
    size: Callable[[Item], int],
    room: int,
    lengths: Sequence[int] = GIST_LENGTHS,
) -> Outline:
    """Return one part, whose items fit the room by the `size` that their renderer gives them.

    There are as few parts as the shortest gists allow, and the gists are as long as those allow.
    """

    def divided(length: int) -> list[list[Item]]:
        turns = shortened(outline, length).turns
        items: list[Item] = [*turns, *outline.files, *outline.commits, *outline.todos]
        return packed(items, size, room, from_end=part < 0)

    fewest = len(divided(lengths[-1]))
    parts = next(each for each in map(divided, lengths) if len(each) <= fewest)
    items = chosen(parts, part)
    return structs.replace(
        outline,
        turns=[item for item in items if isinstance(item, Turn)],
        files=[item for item in items if isinstance(item, ChangedFile)],
        commits=[item for item in items if isinstance(item, Commit)],
        todos=[item for item in items if isinstance(item, Todo)],
        part=part if len(parts) > 1 else UNSET,
        parts=len(parts) if len(parts) > 1 else UNSET,
    )
