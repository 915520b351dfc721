"""What one session leaves to the next. It is kept as a card, so that a brief reads no episode."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import structs

from khipumaq.brief.instructions import Told, told_in
from khipumaq.clients import titles
from khipumaq.insight.recipes import CheckRun, Recipe, last_test, recipes_of
from khipumaq.model import Card, Episode, Record, Session, Step, TitleRank
from khipumaq.search import deeds
from khipumaq.search.gist import gist, run_on, sentences_of
from khipumaq.slices import slices
from khipumaq.store.cards import HANDOVER, revised
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import ends, regex

_PROMPT_LENGTH = 140
_REPLY_LENGTH = 240
_LISTED = 5
_EPISODES_PER_READ = 100
_OUTPUT_LENGTH = 16_384
# A reply says what remains near its end.
_CLOSING_LENGTH = 700
_REMAINS = regex(
    r"(?i)\b(?:remaining|remains? (?:open|to)|still (?:needs?|to do|open|fail\w*|un\w+ed|missing)"
    r"|next steps?|left to do|not yet|(?:have|has|did)(?: not|n['’]t) (?:yet )?(?:been )?"
    r"(?:commit|push|run|test|verif|implement)\w*|(?:want|like) me to|shall i|should i)\b"
)
_NOTHING_REMAINS = regex(r"(?i)\b(?:no|nothing|none|zero|0)\b[^.]*\bremaining|anything else")


class Handover(Record, frozen=True):
    title: str = ""
    branch: str = ""
    # The last prompt that says something, unless that is the title.
    asked: str = ""
    # The start of the last reply.
    answered: str = ""
    # The session stopped with a prompt or a step that no reply has followed.
    is_unfinished: bool = False
    # Its open to-dos, or else what its last reply says is left.
    open: tuple[str, ...] = ()
    # The subjects of its last commits, the newest first.
    commits: tuple[str, ...] = ()
    # The files that it edited after its last commit.
    edited: tuple[str, ...] = ()
    test: CheckRun | None = None
    recipes: tuple[Recipe, ...] = ()
    told: Told = Told()
    # Nothing was asked or done that a later session could want to know of.
    is_slight: bool = False


def handover_cards(store: SqliteStore, session: Session) -> list[Card]:
    """Return the session's card, unless the store has it as it is."""
    keys = [member.key for member in store.members(session.session_id)]
    if not (episodes := list(_read(store, keys))):
        return []
    # It draws on every part, so it stays on this machine if any part must.
    places = {p for e in episodes for p in (e.origin.start, *e.origin.current, *e.origin.earlier)}
    origin, name = session.origin.with_places(earlier=places), session.session_id
    data = msgspec.msgpack.encode(handover_of(session, episodes))
    return revised(store, Card(HANDOVER, name, origin, session.ended, 0, data, name))


def _read(store: SqliteStore, keys: Sequence[str]) -> Iterator[Episode]:
    """Yield the episodes without their bulk, so that a long session takes little memory."""
    for some in slices(keys, _EPISODES_PER_READ):
        for episode in store.get(some).values():
            prompt = episode.user_message if episode.opens_turn else ""
            steps = tuple(map(_slim, episode.steps))
            yield structs.replace(episode, user_message=prompt, reasoning="", steps=steps)


def _slim(step: Step) -> Step:
    if step.paths and not step.command:
        return structs.replace(step, input="", output="", edit=step.edit[:1])
    return structs.replace(step, output=ends(step.output, _OUTPUT_LENGTH))


def handover_of(session: Session, episodes: Sequence[Episode]) -> Handover:
    main = [episode for episode in episodes if not episode.subagent]
    # A fork's history is counted with the session that it is from.
    own = [episode for episode in episodes if episode.session_id == session.session_id]
    asked = next(filter(None, map(_what_is_asked, reversed(main))), "")
    reply = next((episode.response for episode in reversed(main) if episode.response), "")
    made, todos = deeds.commits(episodes), [todo.text for todo in deeds.open_todos(episodes)]
    has_worked = any(step.edit or step.command for episode in own for step in episode.steps)
    return Handover(
        title=session.title,
        branch=session.branch,
        asked="" if asked.startswith(session.title.rstrip("…")[:60]) else asked,
        answered=run_on(gist(reply, _REPLY_LENGTH)),
        is_unfinished=_is_unfinished(main),
        open=tuple(todos[:_LISTED] or _what_remains(reply)),
        commits=tuple(commit.subject for commit in reversed(made[-_LISTED:])),
        edited=_edited_since(made[-1] if made else None, episodes, session.origin.cwd),
        test=last_test(episodes),
        recipes=tuple(recipes_of(own)),
        told=told_in(own),
        is_slight=not (reply and (has_worked or session.title_rank >= TitleRank.PROMPT)),
    )


def _what_is_asked(episode: Episode) -> str:
    words, rank = titles.of_prompt(episode.user_message, is_first=False)
    return run_on(gist(words, _PROMPT_LENGTH)) if rank >= TitleRank.PROMPT else ""


def _is_unfinished(main: Sequence[Episode]) -> bool:
    last = main[-1] if main else None
    return bool(last and not last.response and (last.steps or _what_is_asked(last)))


def _what_remains(reply: str) -> list[str]:
    """Return the reply's last sentence on what is left, unless its gist has that."""
    said = [each.strip() for each in sentences_of(reply[-8 * _CLOSING_LENGTH :])]
    opening, after = gist(reply, _REPLY_LENGTH), 0
    for number, sentence in reversed(list(enumerate(said))):
        if after > _CLOSING_LENGTH or sentence in opening:
            break
        if _REMAINS.search(sentence) and not _NOTHING_REMAINS.search(sentence):
            # A heading says nothing without what stands under it.
            is_heading = not sentence.endswith((".", "?", "!"))
            words = "\n".join(said[number:]) if is_heading else sentence
            return [run_on(gist(words, _PROMPT_LENGTH))]
        after += len(sentence)
    return []


def _edited_since(
    commit: deeds.Commit | None, episodes: Sequence[Episode], folder: str
) -> tuple[str, ...]:
    places = {episode.key: number for number, episode in enumerate(episodes)}
    since = (places[commit.key], commit.step) if commit else (-1, 0)
    files = deeds.changed_files(episodes, folder)
    # Plans and scratch files lie elsewhere.
    inside = (file for file in files if not (file.path.startswith(("/", "~")) or ":" in file.path))
    return tuple(file.path for file in inside if (places[file.key], file.step) > since)[:_LISTED]
