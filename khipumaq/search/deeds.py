"""What a session's steps came to: files changed, commits made and to-dos left open."""

import re
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import msgspec
from msgspec import structs

from khipumaq.model import Episode, Step
from khipumaq.results import Result
from khipumaq.text import one_line, regex

_TEXT_LENGTH = 200

_GIT = r"(?:^|[;&|(])\s*(?:\w+=\S* +)*(?:\w+ +)?git +(?:-[Cc] +\S+ +|--[\w-]+ +)*"
_COMMITTING = regex(rf"{_GIT}(commit|cherry-pick|revert)(?![\w-])", re.MULTILINE)
_PUSHING = regex(rf"{_GIT}push\b", re.MULTILINE)
_TEMPORARY = regex(r"""\b(\w+)="?(?:\$\(|`)mktemp\b""")
_AMENDING = regex(r"\bcommit\b[^\n;&|'\"]* --amend\b")
_COMMITTED = regex(r"^\[([^\]\s]{1,200})(?: [^\]\n]{1,60})? ([0-9a-f]{7,40})\] (.*)", re.MULTILINE)
_MESSAGE = regex(
    r"""<<-? *['"]?\w+['"]?[^\n]*\n\s*(.+)"""
    r"""| (?:-\w*m|--message)[ =]*(?:"(?!\$\()([^"\n]+)|'([^'\n]+))"""
)
# A pipe or a wrapper hides the exit code.
_NOT_COMMITTED = regex(r"(?i)\b(?:failed|fatal|error|aborting)\b|nothing (?:added )?to commit")

# The tools that write a whole list, without case or underscores.
_LIST_WRITERS = ("todowrite", "writetodos", "updatetodo", "updateplan")
_TASK_WRITERS = ("taskcreate", "taskupdate")
_LIST = regex(r"^(?:todos|plan): (\[.*)", re.MULTILINE)
_CHECKBOX = regex(r"[-*] \[([ xX])\] (.+)")
_TASK_NUMBER = regex(r"#(\w+)")
_WORDS_OF_AN_ITEM = ("content", "step", "description", "title")
_CLOSED = ("completed", "cancelled", "deleted", "done")


class Deed(Result, kw_only=True):
    """Something that a step did. `recall` reads that step as `key#step`."""

    # An outline withholds as it is made.
    is_claimable: ClassVar[bool] = False

    key: str
    step: int


class ChangedFile(Deed):
    """Its step is the last that changed it."""

    # Relative to the session's folder, if it lies there. Changes by shell commands are not seen.
    path: str
    edits: int


class Commit(Deed):
    # None if git did not print it.
    hash: str | None
    subject: str


class Todo(Deed):
    text: str
    status: str


class _Done(NamedTuple):
    episode: Episode
    number: int
    step: Step


def changed_files(episodes: Iterable[Episode], folder: str) -> list[ChangedFile]:
    """Return the files that editing tools changed, the most often changed first."""
    files: dict[str, ChangedFile] = {}
    for episode, number, step in _steps(episodes):
        for path in step.paths if step.edit and not step.failed else ():
            path = within(path, folder)
            edits = files[path].edits + 1 if path in files else 1
            files[path] = ChangedFile(path, edits, key=episode.key, step=number)
    return sorted(files.values(), key=lambda file: -file.edits)


def within(path: str, folder: str) -> str:
    """Return the path as seen from the folder, if it lies there."""
    is_inside = folder and path.startswith((f"{folder}/", f"{folder}\\"))
    return path[len(folder) + 1 :] if is_inside else path


def commits(episodes: Iterable[Episode]) -> list[Commit]:
    """Return the commits that commands made, oldest first. An amended one is there once."""
    made: list[tuple[str, Commit]] = []
    for episode, number, step in _steps(episodes):
        for place, (branch, name, subject) in enumerate(_committed(step)):
            if not place and _AMENDING.search(step.command):
                _drop_latest(made, branch)
            commit = Commit(name, one_line(subject, _TEXT_LENGTH), key=episode.key, step=number)
            made.append((branch, commit))
    return [commit for _, commit in made]


def _drop_latest(made: list[tuple[str, Commit]], branch: str) -> None:
    """Remove the latest commit that may be on this branch. An empty name may be any."""
    for place in reversed(range(len(made))):
        if not branch or made[place][0] in ("", branch):
            del made[place]
            return


def _committed(step: Step) -> list[tuple[str, str | None, str]]:
    """Return the branch, hash and subject of each commit."""
    if "git" not in step.command or not (command := _COMMITTING.search(step.command)):
        return []
    before, rest = step.command[: command.end()], step.command[command.end() :]
    if _is_in_scratch(before) and not _PUSHING.search(rest):
        return []
    # Git's own word holds even where a later command of the step failed, such as a push.
    if printed := _COMMITTED.findall(step.output):
        return printed
    if (
        step.failed
        or not step.has_ended
        or "--dry-run" in rest
        or _NOT_COMMITTED.search(step.output)
    ):
        return []
    message = _MESSAGE.search(rest) if command[1] == "commit" else None
    return [("", None, next(filter(None, message.groups())))] if message else []


def _is_in_scratch(script: str) -> bool:
    """Whether it went into a temporary folder of its own making, from which no branch leads."""
    names = _TEMPORARY.findall(script)
    is_entered = any(re.search(rf'(?:\bcd|-C) +"?\$\{{?{name}\b', script) for name in names)
    return is_entered and ("worktree add" not in script or "--detach" in script)


def open_todos(episodes: Iterable[Episode]) -> list[Todo]:
    """Return what is not done in the last state of the session's to-do list and of its tasks."""
    listed: dict[str, Todo] = {}
    tasks: dict[str, Todo] = {}
    for done in _steps(episodes):
        tool = plain_name(done.step)
        if done.step.failed:
            continue
        # A subagent has a list of its own, but shares the tasks.
        if tool in _LIST_WRITERS and not done.episode.subagent:
            listed = _list_after(done, listed)
        elif tool in _TASK_WRITERS:
            _update_task(done, tasks)
    every = (*listed.values(), *tasks.values())
    return [todo for todo in every if todo.text and todo.status not in _CLOSED]


def plain_name(step: Step) -> str:
    """Return the tool's name without case or underscores, in which the clients differ."""
    return step.tool.lower().replace("_", "")


def writes_todos(step: Step) -> bool:
    return plain_name(step) in (*_LIST_WRITERS, *_TASK_WRITERS)


def _list_after(done: _Done, before: dict[str, Todo]) -> dict[str, Todo]:
    if (items := _items(done.step.input)) is None:
        return before
    # Cursor sends only the items that change, and of those only the fields that do.
    after = dict(before) if _argument(done.step, "merge") == "true" else {}
    for number, item in enumerate(items):
        name = str(item.get("id", number))
        text = next((str(item[field]) for field in _WORDS_OF_AN_ITEM if item.get(field)), "")
        after[name] = _changed(after.get(name), done, text, str(item.get("status") or ""))
    return after


def _items(arguments: str) -> list[dict[str, object]] | None:
    """Read a list that is JSON or Markdown. Returns None if it is neither."""
    if found := _LIST.search(arguments):
        try:
            return msgspec.json.decode(found[1], type=list[dict[str, object]])
        except (msgspec.DecodeError, RecursionError):
            return None
    return [
        {"content": text, "status": "pending" if tick == " " else "completed"}
        for tick, text in _CHECKBOX.findall(arguments)
    ] or None


def _update_task(done: _Done, tasks: dict[str, Todo]) -> None:
    step = done.step
    subject, status = _argument(step, "subject"), _argument(step, "status")
    if name := _argument(step, "taskId"):
        tasks[name] = _changed(tasks.get(name), done, subject, status)
    elif created := _TASK_NUMBER.search(step.output):
        tasks[created[1]] = _changed(None, done, subject, status)


def _changed(todo: Todo | None, done: _Done, text: str, status: str) -> Todo:
    todo = todo or Todo("", "pending", key=done.episode.key, step=done.number)
    if text:
        # It leads to the step that has its words.
        words = one_line(text, _TEXT_LENGTH)
        todo = Todo(words, todo.status, key=done.episode.key, step=done.number)
    return structs.replace(todo, status=one_line(status, 20) or todo.status)


def _argument(step: Step, name: str) -> str:
    found = re.search(rf"^{name}: (.*)", step.input, re.MULTILINE)
    return found[1] if found else ""


def _steps(episodes: Iterable[Episode]) -> Iterator[_Done]:
    for episode in episodes:
        yield from (_Done(episode, number, step) for number, step in enumerate(episode.steps, 1))
