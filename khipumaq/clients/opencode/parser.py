"""Turns the archived messages and parts of one OpenCode session into episodes.

A fork copies them under new ids and with their old times, so keys are made of times and words.
"""

from msgspec import field

from khipumaq.clients.fields import (
    BadRecordError,
    identifier,
    listed,
    mapping,
    require_text,
    tag_stripper,
    text,
)
from khipumaq.clients.parser import Dialogue
from khipumaq.clients.steps import USER_SHELL, Call, new_call
from khipumaq.clients.thread import Moment
from khipumaq.clients.trail import NOWHERE, Folders, Role, folders_in
from khipumaq.model import Json, TitleRank, derived_key
from khipumaq.text import regex
from khipumaq.times import read_time

_PLACEHOLDER_TITLE = regex(r"(?:New|Child) session - \d{4}-")
_USER_SHELL_NOTE = "The following tool was executed by the user"
_FEEDBACK = (
    "The user rejected permission to use this specific tool call with the following feedback:"
)
_ENDED = ("completed", "error")
typed = tag_stripper("system-reminder")


class Mirrored(Dialogue):
    """Names prompts and calls as both the session and its mirror can."""

    own_id: str = ""
    echo: str = ""
    repeats: dict[str, int] = field(default_factory=dict)

    def start_turn(self, words: str) -> None:
        self.echo, self.repeats = self.echoes.next(self.own_id, words), {}

    def make_call(self, tool: str, arguments: Json) -> Call:
        command = text(arguments.get("command")) if tool.lower() == "bash" else ""
        call = new_call("", tool, arguments, command)
        deed = derived_key(self.echo, tool.lower(), call.command or call.paths or call.input)
        self.repeats[deed[:13]] = self.repeats.get(deed[:13], 0) + 1
        call.id = derived_key(deed, self.repeats[deed[:13]])
        return call


class OpenCodeParser(Mirrored):
    created: str = ""
    # Of the message whose parts are being read.
    began: str = ""
    is_summary: bool = False
    is_user_shell: bool = False
    # By part, the call that it was read as; "" once that has ended.
    calls: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def folders(record: Json) -> Folders:
        data = mapping(record.get("data"))
        arguments = mapping(mapping(data.get("state")).get("input"))
        workdir, command = text(arguments.get("workdir")), text(arguments.get("command"))
        if workdirs := tuple(filter(None, (workdir, *folders_in(command, workdir)))):
            return Folders(workdirs=workdirs)
        cwd = text(mapping(data.get("path")).get("cwd"))
        return Folders(cwd) if cwd else NOWHERE

    @staticmethod
    def role(record: Json) -> Role | None:
        if record.get("type") == "session":
            return Role.LEAD_IN
        return Role.PROMPT if record.get("parts") else Role.WORK

    @staticmethod
    def time_of(record: Json) -> str:
        data = mapping(record.get("data"))
        time = mapping((mapping(data.get("state")) or data).get("time"))
        return read_time(time.get("created") or time.get("start"))

    def stand_ins(self, records: list[Json]) -> list[Json]:
        return [record for record in records if record.get("type") == "session"]

    def feed(self, record: Json) -> None:
        kind, data = record.get("type"), mapping(record.get("data"))
        if kind == "session":
            self._header(record)
        elif kind == "message":
            self._message(data, listed(record.get("parts")))
        elif kind == "part" and not self.is_summary:
            self._part(identifier(record.get("id")), data)

    def moment(self) -> Moment:
        moment = super().moment()
        if self.began < self.created:
            # A fork does not say what it is a fork of.
            moment.copied_from = self.session_id
        return moment

    def _header(self, header: Json) -> None:
        self.own_id = identifier(header.get("id"))
        self.session_id = identifier(header.get("session_id")) or self.own_id
        self.agent_id = self.own_id if self.own_id != self.session_id else ""
        self.created = read_time(header.get("created"))
        if not self.began:
            self.ts = self.created or self.ts
        if not self.agent_id and not _PLACEHOLDER_TITLE.match(text(header.get("title"))):
            self.entitle(header.get("title"), TitleRank.GENERATED)

    def _message(self, message: Json, parts: list[object]) -> None:
        self.note_time(mapping(message.get("time")).get("created"))
        self.began = self.ts
        self.is_summary = message.get("summary") is True
        # Only a prompt is archived together with its parts.
        if parts:
            self._user([mapping(mapping(part).get("data")) for part in parts])
        else:
            self.model = text(message.get("modelID")) or self.model

    def _user(self, parts: list[Json]) -> None:
        self.is_user_shell = any(part.get("text") == _USER_SHELL_NOTE for part in parts)
        own = [part for part in parts if not (part.get("synthetic") or part.get("ignored"))]
        words = "\n\n".join(filter(None, map(_words, own)))
        if words or any(part.get("type") == "file" for part in own):
            self._prompt(words)
        require_text(own)

    def _prompt(self, words: str, mid_turn: bool = False) -> None:
        # The mirror has only what was sent as a message, and puts the steps under that.
        if not mid_turn:
            self.start_turn(words)
            self.thread.obsolete.append(self.echo)
        self.ask(derived_key("opencode", self.agent_id, self.ts, words), words, mid_turn)

    def _part(self, part_id: str, part: Json) -> None:
        kind, state = part.get("type"), mapping(part.get("state"))
        start = read_time(mapping((state or part).get("time")).get("start"))
        self.ts = start or self.ts
        if kind == "tool":
            self._tool(part_id, part, state)
        elif kind == "reasoning":
            self.thread.think(text(part.get("text")))
        elif kind == "text" and not part.get("synthetic"):
            if not isinstance(part.get("text"), str):
                raise BadRecordError("a text part without text")
            if (words := part["text"].strip()) and not self.amend(words, part_id):
                self.reply(derived_key(self.thread.turn, start or part_id, words), words, part_id)

    def _tool(self, part_id: str, part: Json, state: Json) -> None:
        if part_id not in self.calls:
            self.calls[part_id] = self._call(part, mapping(state.get("input")))
        if state.get("status") not in _ENDED or not (call_id := self.calls[part_id]):
            return
        self.calls[part_id] = ""
        error, metadata = text(state.get("error")), mapping(state.get("metadata"))
        # A command that fails, or is killed, is still "completed".
        failed = state["status"] == "error" or metadata.get("exit", 0) != 0
        self.answer(
            call_id, error or text(state.get("output")), failed or part.get("tool") == "invalid"
        )
        if feedback := error.partition(_FEEDBACK)[2].strip():
            self._prompt(feedback, mid_turn=True)

    def _call(self, part: Json, arguments: Json) -> str:
        call = self.make_call(text(part.get("tool")), arguments)
        if self.is_user_shell and call.command:
            self.is_user_shell, call.tool = False, USER_SHELL
            self._prompt(f"!{call.command}")
        key = derived_key(self.thread.turn, self.began, part.get("callID"), call.input)
        self.thread.call(key, call, self.moment())
        # The mirror's one open end has the steps of all the episodes of the turn.
        if self.echo and (draft := self.thread.pending) and self.echo not in draft.replaces:
            draft.replaces.append(self.echo)
        return call.id


def _words(part: Json) -> str:
    if part.get("type") == "subtask":
        command = text(part.get("command"))
        return f"/{command}" if command else text(part.get("prompt")).strip()
    return typed(text(part.get("text"))) if part.get("type") == "text" else ""
