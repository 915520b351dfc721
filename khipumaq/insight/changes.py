"""Which files a step changed, by an editing tool, a patch or a plain shell command, and how."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from khipumaq.insight import commands
from khipumaq.insight.commands import Run, Words
from khipumaq.insight.signature import error_lines
from khipumaq.model import Step
from khipumaq.text import regex

_READ_LENGTH = 100_000
_PATCHED = regex(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$")
_HERE_TEXT = r"""<<-?\s*['"]?(\w+)['"]?[^\n]*\n(.*?)\n\s*\1\b"""
_IN_PLACE = regex(r"-[0a-zA-Z]*i|--in-place")
_LITERAL = r"""\\?['"]([^\s'"\\]{1,300})\\?['"]"""
_TARGET = rf"(?:{_LITERAL}|(\w+))"
_WRITES = regex(
    rf"""\bopen\({_TARGET}, *\\?['"][wa]|writeFileSync\({_TARGET}"""
    rf"|(?:\bPath\({_TARGET}\)|\b(\w+))\.write_text\("
)
_LITERALS = regex(_LITERAL)


class Change(NamedTuple):
    # Absolute, or from the folder in which the step began.
    path: str
    # The lines, without their indentation. None where a command does not show them.
    added: tuple[str, ...] | None = None
    removed: tuple[str, ...] = ()
    # False where it was only moved, copied or removed, or took a program's output.
    is_edit: bool = True


def changes_in(step: Step) -> list[Change]:
    if step.edit:
        return [] if step.failed else list(_edited(step))
    if step.recalled or not step.command:
        return []
    runs, found = commands.runs(step.command), {}
    for run in runs:
        for path in _written_by(run, step.command) if _has_run(step, run, runs) else ():
            if not (path.startswith(("/dev/", "-")) or "$" in path or not path):
                folders = (unquoted(each[-1]) for each in run.after if each[0] == "cd")
                whole = posixpath.join(step.folder, *folders, path)
                lines = _here_text(run, path, step.command)
                is_edit = lines is not None or _edits(run, path)
                if is_edit or whole not in found:
                    found[whole] = Change(whole, lines, is_edit=is_edit)
    return list(found.values())


def unquoted(word: str) -> str:
    return word.strip("'\"").replace("\\ ", " ")


def _edited(step: Step) -> Iterator[Change]:
    _, *pieces = _PATCHED.split(step.edit) if step.edit.startswith("*** Begin Patch") else [""]
    sections = zip(pieces[::2], pieces[1::2], strict=True)
    for path, text in sections if pieces else ((path, step.edit) for path in step.paths):
        lines = text.split("\n")
        new, old = (Counter(x[1:].strip() for x in lines if x[:1] == sign) for sign in "+-")
        # An edit repeats the lines around the change on both of its sides.
        yield Change(path.strip(), (*(new - old).elements(),), (*(old - new).elements(),))


def _has_run(step: Step, run: Run, runs: list[Run]) -> bool:
    """Whether the command did its work, though a later one of the line may have failed."""
    if not step.failed:
        return True
    complains = re.search(rf"(?m)^(?:Traceback|fatal:|{re.escape(run.words[0])}:)", step.output)
    is_first = run is runs[0] and len(runs) > 1
    return is_first and not complains and bool(error_lines(step.output))


def _written_by(run: Run, line: str) -> Iterator[str]:
    words, targets = commands.redirected(run.words)
    yield from map(unquoted, targets)
    program, named = words[0], [unquoted(w) for w in words[1:] if not w.startswith("-")]
    if program == "git" and named[:1] in (["mv"], ["rm"]) and "--cached" not in words:
        yield from named[1:]
    elif program in ("tee", "mv", "rm"):
        yield from named
    elif program == "cp":
        yield from named[-1:]
    elif program in ("sed", "perl") and any(map(_IN_PLACE.match, words[1:])):
        yield from _without_script(words)
    elif commands.is_interpreter(words):
        yield from _written_by_script(line[:_READ_LENGTH])


def _edits(run: Run, path: str) -> bool:
    """Whether the command, which wrote to this path, spells out what the file is to have."""
    words, targets = commands.redirected(run.words)
    if path in map(unquoted, targets):
        return words[0] in ("echo", "printf")
    return words[0] in ("sed", "perl") or commands.is_interpreter(words)


def _without_script(words: Words) -> list[str]:
    """Return the files of `sed` or `perl`. The script follows `-e`, or else comes first."""
    is_script = [word[:1] == "-" and word.endswith(("e", "-f")) for word in ("", *words[1:])]
    is_script = [each and word != "--in-place" for each, word in zip(is_script, words, strict=True)]
    plain = [
        unquoted(word)
        for word, follows in zip(words[1:], is_script, strict=False)
        if not (follows or word.startswith("-")) and unquoted(word)
    ]
    return plain if any(is_script) else plain[1:]


def _written_by_script(script: str) -> Iterator[str]:
    """Yield the files that are written by name, or by a variable that is set to their names."""
    for found in _WRITES.finditer(script):
        if literal := found[1] or found[3] or found[5]:
            yield literal
            continue
        name = found[2] or found[4] or found[6] or found[7]
        setting = rf"\b{name} *= *(?:[\w.]*Path\()?(\S+)|\bfor {name} in [\[(]([^\])]*)"
        if given := re.findall(setting, script[: found.start()]):
            yield from _LITERALS.findall("".join(given[-1]))


def _here_text(run: Run, path: str, line: str) -> tuple[str, ...] | None:
    """Return the lines that `cat` wrote from a here-document."""
    for found in (
        re.finditer(_HERE_TEXT, line[:_READ_LENGTH], re.S) if run.words[0] == "cat" else ()
    ):
        start = line.rfind("\n", 0, found.start()) + 1
        if path in line[start : found.start(2)]:
            return tuple(each.strip() for each in found[2].split("\n"))
    return None
