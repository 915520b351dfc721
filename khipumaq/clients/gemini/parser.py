"""Turns the records of a Gemini CLI session into episodes.

The file is a log of changes: a message is written again, under its id, as it gains tool calls and
their results. What a rewind or a compression removes from the conversation is kept here.
"""

import re
from pathlib import PurePath
from typing import ClassVar

from msgspec import field

from khipumaq.clients.codex.prompts import UUID
from khipumaq.clients.fields import (
    BadRecordError,
    blocks,
    identifier,
    listed,
    mapping,
    number,
    require_text,
    tag_stripper,
    text,
)
from khipumaq.clients.parser import Dialogue
from khipumaq.clients.steps import USER_SHELL, new_call
from khipumaq.clients.trail import NOWHERE, Folders, Role, folders_in
from khipumaq.model import Json, TitleRank, Tokens, derived_key
from khipumaq.text import regex

_without_injected = tag_stripper("session_context", "hook_context", "state_snapshot")
_REFERENCED_FILES = "--- Content from referenced files ---"
_CLIENT_OPENINGS = (
    "System: Please continue.",
    "System: Potential loop detected.",
    "This is the Gemini CLI. We are setting up the context",
    "Here is the user's editor context as a JSON object",
    "Here is a summary of changes in the user's editor context",
)
USER_COMMAND = regex(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\n\n"
    r"This produced the following result:\n```\n(.*)\n```",
    re.DOTALL,
)
_UNTRUSTED = regex(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
# What hooks add after a prompt or a tool's result. The client escapes each `<` in it.
_HOOK_CONTEXT = regex(r"\n{0,3}<hook_context>[^<]*</hook_context>\Z")
_SHELL_START = regex(r"(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): ", re.DOTALL)
_SHELL_STATUS = regex(r"(Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)")
_FINE = ("0", "(none)")

SHELL = "run_shell_command"
_ENDED = ("success", "error", "cancelled")
_REPLAY_TAGS = ("session_context", "state_snapshot")
_ACKNOWLEDGEMENTS = (
    "Got it. Thanks for the additional context!",
    "Got it. Thanks for the context!",
)


def prose(content: object) -> str:
    return "".join(text(part.get("text")) for part in blocks(content) if not part.get("thought"))


def typed(message: Json) -> str:
    """Return the prompt as typed, before its commands and `@` files were expanded."""
    # The client's own nudge to the model repeats the `displayContent` of the prompt before it.
    sent = _own_words(message.get("content"))
    return sent and (_own_words(message.get("displayContent")) or sent)


def _own_words(content: object) -> str:
    kept = []
    for part in blocks(content):
        own = _HOOK_CONTEXT.sub("", text(part.get("text")))
        words, references, _ = own.partition(_REFERENCED_FILES)
        if not (words := _without_injected(words)).startswith(_CLIENT_OPENINGS):
            kept.append(words)
        if references:
            break
    return "\n\n".join(filter(None, kept))


def outcome(response: Json, is_shell: bool) -> tuple[str, bool]:
    """Return a `functionResponse`'s text, and whether it tells of a failure."""
    given = mapping(response.get("response"))
    error = text(given.get("error")) or text(mapping(given.get("error")).get("message"))
    output = _UNTRUSTED.sub("", _HOOK_CONTEXT.sub("", text(given.get("output"))))
    if error or not is_shell:
        return error or output, bool(error)
    if start := _SHELL_START.match(output):
        output = output[start.end() :]
    # A command that fails is still a "success". Only the last lines say how it ended.
    status: dict[str, str] = {}
    while found := _SHELL_STATUS.fullmatch((split := output.rpartition("\n"))[2]):
        # The output's own last line may start with "Error:".
        if found[1] in status or (found[1] == "Error" and found[2] != "(none)"):
            break
        status[found[1]], output = found[2], split[0]
    failed = any(status.get(name, "0") not in _FINE for name in ("Exit Code", "Signal"))
    if failed and output in ("", "(empty)"):
        output = f"Exit code {status.get('Exit Code', 'unknown')}"
    return output, failed or output.startswith("Command was automatically cancelled")


def _tokens(counts: Json) -> Tokens:
    prompt, cached, of_tools, output, thoughts = (
        number(counts.get(name)) for name in ("input", "cached", "tool", "output", "thoughts")
    )
    return Tokens(max(prompt - cached, 0) + of_tools, output + thoughts, cached)


class GeminiParser(Dialogue):
    stays_put: ClassVar[bool] = True
    known_kinds: ClassVar[frozenset[str]] = frozenset(
        ("session", "$set", "$patch", "$rewindTo", "user", "gemini", "info", "warning", "error")
    )

    # Digests of the messages, thoughts and calls that have been read, and of the words said.
    met: dict[str, bool] = field(default_factory=dict)
    # After a compression the client writes the turns that it keeps again, under new ids.
    is_replay: bool = False
    has_header: bool = False

    @staticmethod
    def kind_of(record: Json) -> str:
        change = next((name for name in record if name.startswith("$")), "")
        return change or ("session" if "sessionId" in record else text(record.get("type")))

    @staticmethod
    def folders(record: Json) -> Folders:
        found: list[str] = []
        for message in map(mapping, (record, *listed(mapping(record.get("$set")).get("messages")))):
            for call in map(mapping, listed(message.get("toolCalls"))):
                arguments = mapping(call.get("args")) if call.get("name") == SHELL else {}
                workdir = _workdir(arguments)
                found += filter(
                    None, (workdir, *folders_in(text(arguments.get("command")), workdir))
                )
        return Folders(workdirs=tuple(found)) if found else NOWHERE

    @staticmethod
    def role(record: Json) -> Role | None:
        if record.get("type") != "user":
            return Role.WORK if record.get("type") == "gemini" else None
        is_result = any("functionResponse" in part for part in blocks(record.get("content")))
        return Role.WORK if is_result else Role.PROMPT

    def stand_ins(self, records: list[Json]) -> list[Json]:
        return [record for record in records if "sessionId" in record]

    def begin(self, source_file: str) -> None:
        path = PurePath(source_file)
        self.session_id = path.stem
        if path.parent.parent.name == "chats":
            self.session_id, self.agent_id = path.parent.name, path.stem

    def feed(self, record: Json) -> None:
        if "$set" in record:
            self._set(mapping(record["$set"]))
        elif "$patch" in record:
            # It restates messages in the API's form, and ends a replay.
            self.is_replay = False
        elif "sessionId" in record:
            self._header(record)
        elif "id" in record:
            self._message(record)

    def _header(self, header: Json) -> None:
        if not self.has_header and (own_id := identifier(header["sessionId"])):
            self.has_header = True
            self.note_time(header.get("startTime"))
            if not self.agent_id:
                self.session_id = own_id
                self.agent_id = own_id if header.get("kind") == "subagent" else ""
        self._set(header)

    def _set(self, fields: Json) -> None:
        if not self.agent_id:
            self.entitle(fields.get("summary"), TitleRank.GENERATED)
        if messages := listed(fields.get("messages")):
            self.is_replay, failure = bool(self.thread.count), None
            for message in messages:
                try:
                    self._message(mapping(message))
                except BadRecordError as error:
                    failure = error
            self.is_replay = False
            if failure:
                raise failure

    def _message(self, message: Json) -> None:
        kind, message_id = message.get("type"), identifier(message.get("id"))
        if kind not in ("user", "gemini"):
            return
        if not message_id or not isinstance(message.get("content", ""), str | list | dict):
            raise BadRecordError("a message without an id or readable content")
        if self._is_new("message", message_id):
            self.note_time(message.get("timestamp"))
        key = message_id if UUID.fullmatch(message_id) else derived_key(self.session_id, message_id)
        if kind == "user":
            self._user(key, message)
        else:
            self._assistant(key, message)
        require_text(blocks(message.get("content")))

    def _user(self, key: str, message: Json) -> None:
        parts = blocks(message.get("content"))
        if responses := [mapping(p["functionResponse"]) for p in parts if "functionResponse" in p]:
            for response in responses:
                self._result(identifier(response.get("id")), response, "")
            return
        if not self._is_new("prompt", key):
            return
        if self.thread.count and any(f"<{tag}>" in prose(parts) for tag in _REPLAY_TAGS):
            self.is_replay = self.is_replay or not typed(message)
        words = typed(message)
        has_image = any("inlineData" in part for part in parts)
        is_repeat = not self._is_new("typed", words)
        if (self.is_replay and is_repeat) or not (words or has_image):
            return
        if ran := USER_COMMAND.fullmatch(words):
            self.ask(key, f"!{ran[1]}")
            call = new_call(key, USER_SHELL, {}, ran[1])
            call.answer(ran[2], failed=ran[2].startswith("Command exited with code"))
            self.thread.call(key, call, self.moment())
        else:
            self.ask(key, words)

    def _assistant(self, key: str, message: Json) -> None:
        words = prose(message.get("content")).strip()
        is_repeat = not self._is_new("said", words)
        if isinstance(message.get("content"), list) and "model" not in message:
            # The client wrote this, and not the model.
            if words in _ACKNOWLEDGEMENTS:
                self.is_replay = True
                self._withdraw_summary()
            if is_repeat or words in _ACKNOWLEDGEMENTS:
                words = ""
        elif self._is_new("live", key):
            self.is_replay = False
        self.model = text(message.get("model")) or self.model
        self.count_tokens(key, _tokens(mapping(message.get("tokens"))), self.moment())
        for thought in map(mapping, listed(message.get("thoughts"))):
            subject, description = text(thought.get("subject")), text(thought.get("description"))
            if self._is_new("thought", key, subject, description):
                self.thread.think(f"**{subject}** {description}" if subject else description)
        if words and self._is_new("reply", key):
            self.reply(key, words, key)
        elif words:
            self.amend(words, key)
        for place, call in enumerate(map(mapping, listed(message.get("toolCalls")))):
            self._tool(key, identifier(call.get("id")) or derived_key(key, place), call)

    def _withdraw_summary(self) -> None:
        """Drop the last reply, which the client has thanked for and so is a summary,
        tagged or not.
        """
        if (draft := self.thread.pending) and draft.opener == draft.turn and not draft.calls:
            self.thread.withdraw()

    def _tool(self, message_key: str, call_id: str, asked: Json) -> None:
        if self._is_new("call", message_key, call_id):
            tool, arguments = text(asked.get("name")), mapping(asked.get("args"))
            command = text(arguments.get("command")) if tool == SHELL else ""
            call = new_call(call_id, tool, arguments, command, _workdir(arguments))
            # Earlier releases call a server's tool by its bare name.
            call.recalled |= text(asked.get("displayName")).endswith("(khipumaq MCP Server)")
            self.thread.call(derived_key(message_key, call_id), call, self.moment())
        if (status := text(asked.get("status"))) in _ENDED:
            # A resumed session gives each call the results of all that ran beside it.
            responses = [mapping(p.get("functionResponse")) for p in blocks(asked.get("result"))]
            own = [response for response in responses if response.get("id") == call_id]
            shown = {
                "response": {"output": prose(asked.get("result")) or asked.get("resultDisplay")}
            }
            self._result(call_id, next(filter(None, own + responses), shown), status)

    def _result(self, call_id: str, response: Json, status: str) -> None:
        if found := self.thread.find(call_id):
            output, failed = outcome(response, found[1].tool == SHELL)
            self.answer(call_id, output, failed or status in ("error", "cancelled"))

    def _is_new(self, *parts: str) -> bool:
        digest = derived_key(*parts)[:18]
        is_new, self.met[digest] = digest not in self.met, True
        return is_new


def _workdir(arguments: Json) -> str:
    return text(arguments.get("dir_path") or arguments.get("directory"))
