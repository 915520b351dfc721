"""Joins Codex's tool calls with their results, and reads from each output whether it failed.

A call is a response item, and so is its output. Newer releases also write an item for what
really ran. Where the model calls tools from JavaScript (`exec`), only that item has the command
and its status, under an id of its own.
"""

import re
import shlex
from typing import NamedTuple, TypeVar

from msgspec import field

from khipumaq.clients.fields import State, block_text, embedded_json, listed, mapping, text
from khipumaq.clients.steps import MAX_PATHS, TEXT_LIMIT, Call, is_own_tool, new_call, prefixed
from khipumaq.clients.thread import Draft, Moment, Thread
from khipumaq.model import Json, derived_key
from khipumaq.text import ends, regex

_HEADER = regex(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID: ))?"
    r"((?:(?:Chunk ID:|Wall time|Exit code:|Duration:|Process |Original token|Total output|Script )"
    r"[^\n]*\n)+)Output:\n?"
)
_EXIT_CODE = regex(r"(?:Exit code:|Process exited with code) (-?\d+)")
_RUNNING = regex(r"(?:Process running with session|Script running with cell) ID (\S+)")
# How Codex words a failure of its own, where there is no exit code.
_REFUSED = regex(
    r"(?:Total output lines: \d+\s+)?"
    r"(?:(?:Exit code:|Process exited with code) -?[1-9]|Script failed|Command blocked by "
    r"|error:|err:|failed |aborted|execution error|unsupported |command timed out"
    r"|(?:[a-z_/]+ ){1,3}(?:failed(?::| for )|rejected\b))"
)
_NESTED_FAILURE = regex(r'^\{.*?(?:"exit_code":-?[1-9]|"isError":true)', re.MULTILINE)

MAX_REMEMBERED = 256

_SCRIPT = "exec"
_SHELLS = ("shell", "container.exec", "local_shell", "shell_command", "exec_command")
_POLLS = {"write_stdin": "session_id", "wait": "cell_id"}
_LITERAL = r'("(?:[^"\\\n]|\\.)*")'
_SCRIPT_COMMAND = regex(rf'tools\.exec_command\(\s*\{{\s*"?cmd"?\s*:\s*{_LITERAL}')
_SCRIPT_PATCH = regex(rf"tools\.apply_patch\(\s*{_LITERAL}")
# In a call's JSON, or in the script that makes the call.
_WORKDIR = regex(r"""(?<![\w\\])workdir["']?\s*:\s*(["'`])([^\n]{1,4096}?)\1""")
_FAILED = ("failed", "declined")

Value = TypeVar("Value")


class Outcome(NamedTuple):
    text: str
    failed: bool
    # Set while the command is still running: the id that later calls poll it by.
    process: str = ""


def read_output(output: object) -> Outcome:
    wrapper = mapping(output)
    words = block_text(wrapper.get("content") if wrapper else output)
    if words.startswith("{") and '"metadata"' in words:
        wrapper = embedded_json(words)
    if "exit_code" in (metadata := mapping(wrapper.get("metadata"))):
        return Outcome(text(wrapper.get("output")), metadata["exit_code"] != 0)
    header = _HEADER.match(words)
    if not header:
        return Outcome(words, wrapper.get("success") is False or bool(_REFUSED.match(words)))
    status, body = header[1], words[header.end() :]
    if running := _RUNNING.search(status):
        return Outcome(body, False, running[1])
    if code := _EXIT_CODE.search(status):
        return Outcome(body, code[1] != "0")
    if status.startswith("Script "):
        # "Script completed" says nothing about the commands that the script ran.
        failed = status.startswith("Script failed") or bool(_NESTED_FAILURE.search(body))
        return Outcome("\n".join(map(_nested_output, body.strip().split("\n"))), failed)
    return Outcome(body.removeprefix("\n"), False)


def _nested_output(line: str) -> str:
    result = embedded_json(line) if line.startswith("{") else {}
    return text(result.get("output")) if "output" in result else line


class ToolCalls(State):
    """Matches a rollout's tool calls with their results.

    Each table keeps only its latest entries.
    """

    # Call ids, each with whether an item has said how the call ended.
    settled: dict[str, bool] = field(default_factory=dict)
    # The call that started each running process, and the call that each poll asks about.
    processes: dict[str, str] = field(default_factory=dict)
    polls: dict[str, str] = field(default_factory=dict)

    def call(self, thread: Thread, item: Json, moment: Moment) -> None:
        call_id = text(item.get("call_id") or item.get("id"))
        call = _new_call(call_id, item)
        if self.settled.get(call_id) or self._is_poll(thread, call, item):
            return
        _remember(self.settled, call_id, False)
        # The service runs a web search itself, and its result is not written.
        call.done = item.get("type") == "web_search_call"
        key = derived_key(call_id or (thread.turn, thread.count), call.input)
        thread.call(key, call, moment)

    def output(self, thread: Thread, item: Json, moment: Moment) -> None:
        call_id = text(item.get("call_id"))
        polled = self.polls.pop(call_id, "")
        outcome = read_output(item.get("output"))
        found = thread.find(polled or call_id)
        if not found:
            if outcome.failed and not polled and call_id not in self.settled:
                # The line with the call was damaged, but the failure is still worth finding.
                call = new_call(call_id, "unknown", {})
                call.answer(outcome.text, failed=True)
                thread.call(derived_key(call_id, outcome.text), call, moment)
            return
        draft, call = found
        if self.settled.get(call.id):
            # A script can fail after the command in it went well.
            if call.failed or not block_text(item.get("output")).startswith("Script failed"):
                return
            call.answer(f"{call.output}\n{outcome.text}", failed=True)
        else:
            earlier = call.output if polled else ""
            call.answer(earlier + outcome.text, outcome.failed, done=not outcome.process)
        if outcome.process:
            _remember(self.processes, outcome.process, call.id)
        thread.touch(draft)

    def finished(self, thread: Thread, kind: str, item: Json, moment: Moment) -> None:
        """Take an item or event that says what ran and how it ended."""
        ran = _finished_call(kind, item)
        if item.get("source") in ("user_shell", "unified_exec_interaction"):
            return
        found = thread.find(ran.id) if ran.id in self.settled else self._script_of(thread, ran)
        if found:
            draft, call = found
            if call.done and call.tool != _SCRIPT:
                # The output came first, and is what the model saw.
                ran.output = call.output if call.failed or not ran.failed else ran.output
                ran.failed = ran.failed or call.failed
            call.command, call.folder = ran.command or call.command, ran.folder or call.folder
            call.edit, call.paths = call.edit or ran.edit, ran.paths or call.paths
            call.recalled = call.recalled or ran.recalled
            call.answer(ran.output, ran.failed)
            thread.touch(draft)
            _remember(self.settled, call.id, True)
        elif ran.id not in self.settled:
            ran.answer(ran.output, ran.failed)
            thread.call(derived_key(ran.id, ran.input), ran, moment)
            _remember(self.settled, ran.id, bool(ran.id))

    def _is_poll(self, thread: Thread, call: Call, item: Json) -> bool:
        """Whether the call only asks for more of a running command's output, and so is part of that
        step.
        """
        if call.tool not in _POLLS:
            return False
        arguments = embedded_json(text(item.get("arguments")))
        started_by = self.processes.get(str(arguments.get(_POLLS[call.tool])), "")
        if not started_by or arguments.get("chars") or not thread.find(started_by):
            return False
        _remember(self.polls, call.id, started_by)
        return True

    def _script_of(self, thread: Thread, ran: Call) -> tuple[Draft, Call] | None:
        scripts = [
            (draft, call)
            for draft, call in thread.open_calls()
            if call.tool == _SCRIPT and not self.settled.get(call.id) and ran.tool in call.input
        ]
        running = [script for script in scripts if not script[1].done]
        same = [s for s in running + scripts[::-1] if ran.command and s[1].command == ran.command]
        # A script that names another command did not run this one.
        unnamed = [script for script in running if not (ran.command and script[1].command)]
        return next(iter(same + unnamed), None)


def commands_of(item: Json) -> list[str]:
    """List the shell commands that a call asks for."""
    if item.get("name") == _SCRIPT:
        return list(map(_unquoted, _SCRIPT_COMMAND.findall(text(item.get("input")))))
    if (text(item.get("name")) or text(item.get("type")).removesuffix("_call")) not in _SHELLS:
        return []
    given = item.get("arguments") or item.get("action")
    arguments = mapping(given) or embedded_json(text(given))
    return [_command(arguments.get("cmd") or arguments.get("command"))]


def workdirs_in(call: str) -> list[str]:
    return [folder.replace("\\\\", "\\") for _, folder in _WORKDIR.findall(call)]


def _remember(table: dict[str, Value], key: str, value: Value) -> None:
    table[key] = value
    if len(table) > MAX_REMEMBERED:
        del table[next(iter(table))]


def _new_call(call_id: str, item: Json) -> Call:
    tool = text(item.get("name")) or text(item.get("type")).removesuffix("_call")
    if (namespace := text(item.get("namespace"))).startswith("mcp__"):
        tool = f"{namespace.rstrip('_')}__{tool}"
    given = item.get("arguments") or item.get("input") or item.get("action")
    arguments = mapping(given) or (embedded_json(text(given)) if "arguments" in item else {})
    command = _command(arguments.get("cmd") or arguments.get("command")) if tool in _SHELLS else ""
    call = new_call(call_id, tool, arguments, command, text(arguments.get("workdir")))
    if tool == "apply_patch":
        call.set_patch(text(arguments.get("input") or given))
        call.input = " ".join(call.paths)
    elif not arguments:
        call.input = ends(text(given), TEXT_LIMIT)
    if tool == _SCRIPT:
        call.recalled = is_own_tool(call.input)
        if found := _SCRIPT_COMMAND.search(call.input):
            call.set_command(_unquoted(found[1]))
            rest = call.input[found.end() :].partition("tools.")[0]
            call.folder = next(iter(workdirs_in(rest)), "")
        elif found := _SCRIPT_PATCH.search(call.input):
            call.set_patch(_unquoted(found[1]))
    return call


def _finished_call(kind: str, item: Json) -> Call:
    """Return the call as its item tells it, with the output still whole."""
    call_id = text(item.get("call_id") or item.get("id"))
    failed = item.get("status") in _FAILED or item.get("success") is False
    output = text(item.get("aggregated_output")) or text(item.get("stdout")) + text(
        item.get("stderr")
    )
    if kind in ("CommandExecution", "exec_command_end"):
        call = new_call(call_id, "exec_command", {}, _command(item.get("command")))
        call.folder = text(item.get("cwd"))
        failed = failed or item.get("exit_code") not in (0, None)
    elif kind in ("FileChange", "patch_apply_end"):
        changes = mapping(item.get("changes"))
        call = Call(call_id, "apply_patch", paths=tuple(changes)[:MAX_PATHS])
        call.input = " ".join(call.paths)
        call.edit = ends("\n".join(_diff(mapping(c)) for c in changes.values()), TEXT_LIMIT)
    else:
        asked = mapping(item.get("invocation")) or item
        tool = f"mcp__{text(asked.get('server'))}__{text(asked.get('tool'))}".replace("-", "_")
        call = new_call(call_id, tool, mapping(asked.get("arguments")))
        result = mapping(item.get("result"))
        error = text(result.get("Err")) or text(mapping(item.get("error")).get("message"))
        result = mapping(result.get("Ok")) or result
        output = error or block_text(result.get("content"))
        failed = failed or bool(error) or result.get("isError") is True
    call.output, call.failed = output, failed
    return call


def _command(given: object) -> str:
    """Return the command as a person would type it, without the shell that was started to
    run it.
    """
    words = [text(word) for word in listed(given)]
    if len(words) == 3 and words[1] in ("-lc", "-c", "-Command"):
        return words[2]
    if words[:1] == ["apply_patch"]:
        return " ".join(words)
    return shlex.join(words) or text(given)


def _diff(change: Json) -> str:
    sign = "-" if change.get("type") == "delete" else "+"
    return text(change.get("unified_diff")) or prefixed(sign, text(change.get("content")))


def _unquoted(literal: str) -> str:
    return text(embedded_json(f'{{"value":{literal}}}').get("value"))
