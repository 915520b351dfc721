"""What one session leaves to the next. It is kept as a card, so that a brief reads no episode."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import structs

from khipumaq.brief.instructions import Told, told_in
from khipumaq.clients import titles
from khipumaq.clients.commands import is_steering
from khipumaq.clients.trail import LEFT_OUT
from khipumaq.insight.recipes import CheckRun, Recipe, last_test, recipes_of
from khipumaq.model import Card, Episode, Record, Session, Step, TitleRank
from khipumaq.search import deeds
from khipumaq.search.gist import gist, run_on, sentences_of
from khipumaq.slices import slices
from khipumaq.store.cards import HANDOVER, revised
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import ends, one_line, regex

_PROMPT_LENGTH = 140
_THEN_LENGTH = 50
_REPLY_LENGTH = 240
_LISTED = 5
_EPISODES_PER_READ = 100
_OUTPUT_LENGTH = 16_384
# A reply says what remains near its end.
_CLOSING_LENGTH = 700
_REMAINS = regex(
    # As the subject or a heading, and not as in "fixed the remaining errors".
    r"(?i)^[\W\d]*(?:(?:the|only|one|two|three|a|few|some|my|your|suggested|recommended) )*"
    r"(?:remaining|next steps?)\b|\b(?:remaining(?: \w+)?:|remaining\W*$|next steps?(?::| is\b))"
    r"|\b(?:remains? (?:open|to)"
    r"|still (?:needs? to|to do|open|fail\w*|un\w+ed|missing)"
    r"|left to do|not yet|(?:have|has|did)(?: not|n['’]t) (?:yet )?(?:been )?"
    r"(?:commit|push|run|test|verif|implement)\w*|(?:want|like) me to|shall i|should i)\b"
)
# A list of what some other text has.
_DESCRIBED = regex(
    r"(?im)\b(?:includes|contains|covers|describes|lists|says):\**\n+(?:^ *(?:[-*•]|\d+\.) .*\n?)+"
)
_PADDING = regex(
    r"(?im)\A\W*(?:perfect|excellent|great|done|all done|you['’]re welcome|awesome)[!.]+\s+"
    r"|(?:^|(?<=[.!] ))(?:here['’]s|here is|let me (?:provide|give)) [^\n.:]{0,40}"
    r"(?:summary|what (?:i|we|was))[^\n.:]{0,40}[:.]"
    r"|^[#* ]*(?:\w+ )?(?:summary(?: of \w+)?|status|what i did)[:* ]*$"
    r"|^\|.*\|[ \t]*$|[✅🎉📋] ?"
)
_LINK = regex(r"\[([^\[\]\n]{1,200})\]\((?!https?:)[^\s()]{0,300}\)")
_RULE = regex(r"([-=_─━*])\1{5,}")
_NOTHING_REMAINS = regex(r"(?i)\b(?:no|nothing|none|zero|0)\b[^.]*\bremaining|anything else")


class Handover(Record, frozen=True):
    title: str = ""
    branch: str = ""
    # The last prompt that says something, unless that is the title.
    asked: str = ""
    # The very last prompt, where that is another, such as "commit".
    then: str = ""
    # The start of the last reply, and whether that came before the last prompt.
    answered: str = ""
    is_answer_older: bool = False
    # The session stopped with a prompt or a step that no reply has followed.
    is_unfinished: bool = False
    # Its open to-dos, or else what its last reply says is left.
    open: tuple[str, ...] = ()
    # The subjects of its last commits, the newest first.
    commits: tuple[str, ...] = ()
    # The files that it edited after its last commit.
    edited: tuple[str, ...] = ()
    # All that it edited, by which a claim on a path withholds it.
    changed: tuple[str, ...] = ()
    test: CheckRun | None = None
    recipes: tuple[Recipe, ...] = ()
    told: Told = Told()
    # Next to nothing was asked or done, so it is told of only where there is no other.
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
    prompts = [episode for episode in main if _is_for_the_model(episode.user_message)]
    asked = next((each for each in reversed(prompts) if says_something(each.user_message)), None)
    replied = next((episode for episode in reversed(main) if episode.response), None)
    last, reply = prompts[-1] if prompts else None, replied.response if replied else ""
    is_older = bool(last and replied and main.index(replied) < main.index(last))
    is_unanswered = is_older or bool(last and not replied)
    made, todos = deeds.commits(episodes), [todo.text for todo in deeds.open_todos(episodes)]
    has_worked = any(step.edit or step.command for episode in own for step in episode.steps)
    return Handover(
        title=session.title,
        branch=session.branch,
        asked=_words(asked, _PROMPT_LENGTH) if asked and not _is_title(asked, session) else "",
        then=_words(last, _THEN_LENGTH) if last and last not in (asked, prompts[0]) else "",
        answered=run_on(gist(_plain(reply), _REPLY_LENGTH)),
        is_answer_older=is_older,
        is_unfinished=is_unanswered or bool(main and main[-1].steps and not main[-1].response),
        open=tuple(todos[:_LISTED] or _what_remains("" if is_older else _plain(reply))),
        commits=tuple(commit.subject for commit in reversed(made[-_LISTED:])),
        edited=_edited_since(made[-1] if made else None, episodes, session.origin.cwd),
        changed=tuple(file.path for file in deeds.changed_files(episodes, session.origin.cwd)),
        test=last_test(episodes),
        recipes=tuple(recipes_of(own)),
        told=told_in(own),
        is_slight=not (has_worked or (reply and session.title_rank >= TitleRank.PROMPT)),
    )


def _is_for_the_model(prompt: str) -> bool:
    is_shell = prompt.startswith("!")
    return prompt.strip() not in ("", LEFT_OUT) and not (is_shell or is_steering(prompt))


def says_something(prompt: str) -> bool:
    return titles.of_prompt(prompt, is_first=False)[1] >= TitleRank.PROMPT


def _is_title(episode: Episode, session: Session) -> bool:
    words, _ = titles.of_prompt(episode.user_message, is_first=False)
    return one_line(words, titles.TITLE_LENGTH) == session.title


def _words(episode: Episode, length: int) -> str:
    words, _ = titles.of_prompt(episode.user_message, is_first=False)
    return run_on(gist(_RULE.sub(" ", words), length))


def _plain(reply: str) -> str:
    """Return a reply without its cheers, announcements and tables, unless it is nothing else."""
    text = _LINK.sub(r"\1", ends(reply, _OUTPUT_LENGTH))
    return _PADDING.sub("", text).strip() or text


def _what_remains(reply: str) -> list[str]:
    """Return the reply's last sentence on what is left, unless its gist has that."""
    closing = _DESCRIBED.sub("\n", reply[-8 * _CLOSING_LENGTH :])
    said = [each.strip() for each in sentences_of(closing)]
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
