"""The text form of `recall`: an episode, one of its steps, a session's outline, or an entry."""

from collections.abc import Iterator

from msgspec import UNSET, structs

from khipumaq.mcp.lines import (
    BUDGET,
    LONG_BUDGET,
    facts,
    key,
    last_words,
    line,
    paged,
    quoted,
    record,
    sentences,
    session,
    size,
    title,
    when,
)
from khipumaq.search.deeds import ChangedFile, Commit, Todo
from khipumaq.search.gist import run_on
from khipumaq.search.outline import GIST_LENGTHS, Item, Outline, Turn, part_of
from khipumaq.search.parts import position
from khipumaq.search.results import (
    EpisodeView,
    RecalledEntry,
    RecalledEpisode,
    Refused,
    Said,
    SessionView,
    StepView,
    machine_of,
)
from khipumaq.text import counted, ends

# In characters.
_PROMPT_LENGTH = 1_000
_STEP_LENGTH = 110
_FAILURE_LENGTH = 200
_NEIGHBOUR_LENGTH = 300
_SEQUEL_LENGTHS = (300, 200, 120, 60)
_SEQUEL_BYTES = 1_200
_NEIGHBOUR_BYTES = 600
# For an outline's headings and last lines.
_OUTLINE_FRAME_BYTES = 600
_FILES, _COMMITS = 20, 20


def recalled(
    answer: RecalledEpisode | Outline | RecalledEntry | Refused, part: int, full: bool, find: str
) -> str:
    budget = LONG_BUDGET if full else BUDGET
    match answer:
        case RecalledEpisode():
            # Words are looked for in all of it.
            return _episode(answer, budget, part, full or bool(find), find)
        case Outline():
            return _outline(answer, part, full)
        case RecalledEntry():
            about = (answer.project, answer.source, title(answer.title or ""), when(answer.ts))
            head = [f"{key(answer.key)} · {facts(*about)}"]
            return paged(answer, head, quoted(answer.text), [], budget, part, find)
        case Refused():
            return record(answer, [])


def step_line(step: StepView, length: int = _STEP_LENGTH) -> str:
    """Return a step in one line, with the end of its output if it failed."""
    if step.edit or (step.paths and step.input.startswith(("file_path", "filePath", "path"))):
        # A path's news is at its end.
        deed = f"{line(step.tool)} {last_words(', '.join(step.paths), length)}"
    elif step.command:
        deed = f"$ {line(step.command, length)}"
    else:
        deed = f"{line(step.tool)} {line(step.input, length)}"
    failure = f" FAILED: {last_words(step.output, _FAILURE_LENGTH)}" if step.failed else ""
    return deed.rstrip() + failure + " (end not on record)" * step.unfinished


def _episode(answer: RecalledEpisode, budget: int, part: int, full: bool, find: str) -> str:
    episode = answer.episode
    about = (episode.project, episode.branch, when(episode.ts), episode.client, machine_of(episode))
    head = [f"{key(episode.key)} · {facts(*about, session(episode.session_id))}"]
    tail = next(
        (rows for n in _SEQUEL_LENGTHS if size(rows := list(_sequel(answer, n))) <= _SEQUEL_BYTES),
        list(_sequel(answer, _SEQUEL_LENGTHS[-1])),
    )
    if answer.step is not UNSET:
        head.append(f"{_asker(episode)}: {sentences(episode.user_message, _STEP_LENGTH)}")
        head.append(f"Only step {answer.step}. recall({key(episode.key)}) gives the reply.")
        body = list(_whole_step(episode.steps[0], answer.step))
    elif full:
        body = list(_in_full(episode))
    else:
        body = list(_in_brief(episode, budget - size(head + tail)))
        if episode.steps or episode.reasoning:
            one = f"recall({key(episode.key)}#N) gives step N whole, " if episode.steps else ""
            tail.insert(0, f"{one}full=true {'everything' if one else 'adds the reasoning'}.")
    for heading, others in (("Before it:", answer.before), ("After it:", answer.after)):
        if others:
            body += [heading, *_neighbours(others, episode.turn)]
            budget += _NEIGHBOUR_BYTES * len(others)
    return paged(answer, head, body, tail, budget, part, find)


def _asker(episode: EpisodeView) -> str:
    return "brief to a subagent" if episode.subagent else "person"


def _speaker(episode: EpisodeView) -> str:
    return "subagent" if episode.subagent else "assistant"


def _section(heading: str, text: str) -> list[str]:
    return [f"{heading}:", *quoted(text)] if text.strip() else []


def _reply(episode: EpisodeView) -> list[str]:
    return _section(_speaker(episode), episode.response) or ["No reply."]


def _in_brief(episode: EpisodeView, room: int) -> Iterator[str]:
    prompt, reply = _section(_asker(episode), episode.user_message), _reply(episode)
    # A long paste would push the reply out of the first part.
    if len(episode.user_message) > _PROMPT_LENGTH and size(prompt + reply) > room - BUDGET // 8:
        heading = f"{_asker(episode)}, shortened (full=true has it whole)"
        prompt = _section(heading, ends(episode.user_message, _PROMPT_LENGTH))
    yield from prompt + reply
    if episode.steps:
        yield "Steps that led to it:" if episode.response else "Steps:"
    for number, step in enumerate(episode.steps, 1):
        yield f"  #{number} {step_line(step)}"


def _in_full(episode: EpisodeView) -> Iterator[str]:
    yield from _section(_asker(episode), episode.user_message)
    yield from _reply(episode)
    yield from _section("reasoning", episode.reasoning)
    for number, step in enumerate(episode.steps, 1):
        yield from _whole_step(step, number)


def _whole_step(step: StepView, number: int) -> Iterator[str]:
    how = ", FAILED" * step.failed + ", end not on record" * step.unfinished
    yield f"#{number} {line(step.tool, 200)}{how}:"
    given = step.command or step.input
    yield from quoted("\n".join([given, *(path for path in step.paths if path not in given)]))
    if step.edit and step.edit not in given:
        yield from _section(f"#{number} edit", step.edit)
    yield from _section(f"#{number} output", step.output)


def _neighbours(episodes: list[EpisodeView], turn: str) -> Iterator[str]:
    turns = {turn}
    for each in episodes:
        if each.turn not in turns and each.user_message:
            prompt = sentences(each.user_message, _NEIGHBOUR_LENGTH)
            yield f"  {key(each.key)} {_asker(each)}: {prompt}"
        turns.add(each.turn)
        steps = f", after {counted(len(each.steps), 'step')}" if each.steps else ""
        reply = sentences(each.response, _NEIGHBOUR_LENGTH) or "(no reply)"
        yield f"  {key(each.key)} {_speaker(each)}{steps}: {reply}"


def _sequel(answer: RecalledEpisode, length: int) -> Iterator[str]:
    if answer.conclusion or answer.next_prompts:
        yield "How it went on:"
    if end := answer.conclusion:
        speaker = _speaker(answer.episode)
        yield f"  {key(end.key)} {speaker}, concluding: {sentences(end.text, length)}"
    for prompt in answer.next_prompts:
        yield f"  {key(prompt.key)} then person: {sentences(prompt.text, length)}"
    if not (answer.next_prompts or answer.withheld):
        yield "No later prompt is on record in this session."


def _outline(whole: Outline, part: int, full: bool) -> str:
    head = list(_session_head(whole.session, len(whole.turns)))
    listed = whole
    if not full:
        listed = structs.replace(
            whole, files=whole.files[:_FILES], commits=whole.commits[-_COMMITS:]
        )
    room = LONG_BUDGET - size([record(whole, head)]) - _OUTLINE_FRAME_BYTES
    lengths = GIST_LENGTHS[:1] if full else GIST_LENGTHS
    shown = part_of(listed, part, lambda item: size(_item(item)), room, lengths)
    rows = [*head, *(row for turn in shown.turns for row in _item(turn))]
    if shown.files:
        rows.append(_heading("Files changed", len(listed.files), len(whole.files), "most edited"))
        rows += (row for file in shown.files for row in _item(file))
    if shown.commits:
        rows.append(_heading("Commits", len(listed.commits), len(whole.commits), "last"))
        rows += (row for commit in shown.commits for row in _item(commit))
    if shown.todos:
        rows += ["To-dos left open:", *(row for todo in shown.todos for row in _item(todo))]
    if shown.parts:
        rows.append(position(part, shown.parts))
    return record(whole, [*rows, "recall(key) gives the whole of a prompt, a reply or a step."])


def _session_head(view: SessionView, turns: int) -> Iterator[str]:
    yield facts(view.project, title(view.title), view.client, session(view.session_id))
    counts = f"{counted(turns, 'turn')}, {counted(view.episodes, 'episode')}"
    fork = view.forked_from and f"forked from {session(view.forked_from)}"
    period = f"{when(view.started)} to {when(view.ended)}"
    yield facts(period, counts, f"{view.person} on {view.host}", view.cwd, view.branch, fork)


def _heading(name: str, listed: int, total: int, which: str) -> str:
    cut = f", the {listed} {which} of {total} (full=true lists all)" if listed < total else ""
    return f"{name}{cut}:"


def _item(item: Item) -> list[str]:
    match item:
        case Turn(prompt, reply):
            rows = [f"{key(prompt.key)} person: {_words(prompt)}"] if prompt else []
            # Where one episode has both, its key is said once.
            if reply and prompt and reply.key == prompt.key:
                rows.append(f"  assistant: {_words(reply)}")
            elif reply:
                rows.append(f"  {key(reply.key)} assistant: {_words(reply)}")
            return rows
        case ChangedFile():
            words = last_words(item.path, 200) + f" ({item.edits} edits)" * (item.edits > 1)
        case Commit():
            words = line(f"{item.hash or ''} {item.subject}", 200)
        case Todo():
            words = f"[{line(item.status)}] {line(item.text, 200)}"
    return [f"  {key(item.key, item.step)} {words}"]


def _words(said: Said) -> str:
    return line(run_on(said.text), 3 * GIST_LENGTHS[0])
