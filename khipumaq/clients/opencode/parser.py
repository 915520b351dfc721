"""Turns the archived messages and parts of one OpenCode session into episodes.

A fork copies them under new ids and with their old times, so keys are made of times and words.
A session that began in OpenCode 1 and went on in OpenCode 2 has the records of both.
"""

from typing import ClassVar

from msgspec import field

from khipumaq.clients.fields import (
    BadRecordError,
    block_text,
    identifier,
    listed,
    mapping,
    number,
    require_text,
    text,
)
from khipumaq.clients.opencode import prompts
from khipumaq.clients.opencode.rows import has_ended
from khipumaq.clients.parser import Dialogue
from khipumaq.clients.steps import USER_SHELL, Call, new_call
from khipumaq.clients.thread import Moment
from khipumaq.clients.trail import NOWHERE, Folders, Role, folders_in
from khipumaq.model import Json, TitleRank, Tokens, derived_key
from khipumaq.text import regex
from khipumaq.times import read_time

_PLACEHOLDER_TITLE = regex(r"(?:New|Child) session - \d{4}-")
_USER_SHELL_NOTE = "The following tool was executed by the user"
_ENDED = ("completed", "error")
_PARTS = (
    *("text", "reasoning", "tool", "file", "agent", "subtask", "compaction", "retry"),
    *("step-start", "step-finish", "snapshot", "patch"),
)
_MESSAGES = (
    *("user", "assistant", "shell", "synthetic", "system", "skill", "compaction", "idle"),
    *("agent-switched", "model-switched", "location-switched"),
)


class Mirrored(Dialogue):
    """Names prompts and calls as both the session and its mirror can."""

    own_id: str = ""
    echo: str = ""
    repeats: dict[str, int] = field(default_factory=dict)

    def start_turn(self, words: str) -> None:
        self.echo, self.repeats = self.echoes.next(self.own_id, words), {}

    def make_call(self, tool: str, arguments: Json) -> Call:
        command = text(arguments.get("command")) if tool.lower() in ("bash", "shell") else ""
        call = new_call("", tool, arguments, command, text(arguments.get("workdir")))
        deed = derived_key(self.echo, tool.lower(), call.command or call.paths or call.input)
        self.repeats[deed[:13]] = self.repeats.get(deed[:13], 0) + 1
        call.id = derived_key(deed, self.repeats[deed[:13]])
        return call


class OpenCodeParser(Mirrored):
    known_kinds: ClassVar[frozenset[str]] = frozenset(
        (
            *("session", "message"),
            *(f"part/{kind}" for kind in _PARTS),
            *(f"session_message/{kind}" for kind in _MESSAGES),
            *(f"content/{kind}" for kind in ("text", "reasoning", "tool")),
        )
    )

    created: str = ""
    # Of the message whose parts are being read.
    began: str = ""
    # The time of the latest message of OpenCode 1. Those of OpenCode 2 up to it are its copies.
    migrated_until: str = ""
    is_summary: bool = False
    is_user_shell: bool = False
    # By part, the call that it was read as; "" once that has ended.
    calls: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def kind_of(record: Json) -> str:
        inner = text(record.get("kind")) or text(mapping(record.get("data")).get("type"))
        return "/".join(filter(None, (text(record.get("type")), inner)))

    @staticmethod
    def folders(record: Json) -> Folders:
        data = mapping(record.get("data"))
        is_shell = record.get("kind") == "shell"
        arguments = data if is_shell else mapping(mapping(data.get("state")).get("input"))
        workdir, command = text(arguments.get("workdir")), text(arguments.get("command"))
        if workdirs := tuple(filter(None, (workdir, *folders_in(command, workdir)))):
            return Folders(text(record.get("cwd")), workdirs)
        cwd = text(record.get("cwd")) or text(mapping(data.get("path")).get("cwd"))
        return Folders(cwd) if cwd else NOWHERE

    @staticmethod
    def role(record: Json) -> Role | None:
        kind = text(record.get("kind"))
        if record.get("type") == "session" or kind == "location-switched":
            return Role.LEAD_IN
        is_typed = prompts.message_words(kind, mapping(record.get("data"))) is not None
        return Role.PROMPT if record.get("parts") or is_typed or kind == "shell" else Role.WORK

    @staticmethod
    def time_of(record: Json) -> str:
        data = mapping(record.get("data"))
        time = mapping(mapping(data.get("state")).get("time") or data.get("time"))
        return read_time(time.get("created") or time.get("start") or record.get("created"))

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
        elif self.migrated_until and "" < self.time_of(record) <= self.migrated_until:
            return
        elif kind == "session_message":
            self._session_message(identifier(record.get("id")), text(record.get("kind")), data)
        elif kind == "content":
            self._content(record, data)

    def moment(self) -> Moment:
        moment = super().moment()
        if self.began < self.created:
            # A fork of OpenCode 1 does not say what it is a fork of.
            moment.copied_from = self.forked_from or self.session_id
        return moment

    def _header(self, header: Json) -> None:
        self.own_id = identifier(header.get("id"))
        self.session_id = identifier(header.get("session_id")) or self.own_id
        self.agent_id = self.own_id if self.own_id != self.session_id else ""
        self.created = read_time(header.get("created"))
        if not self.agent_id:
            self.forked_from = identifier(header.get("forked_from"))
        if not self.began:
            self.ts = self.created or self.ts
        if not self.agent_id and not _PLACEHOLDER_TITLE.match(text(header.get("title"))):
            self.entitle(header.get("title"), TitleRank.GENERATED)

    def _message(self, message: Json, parts: list[object]) -> None:
        self.note_time(mapping(message.get("time")).get("created"))
        self.began = self.migrated_until = self.ts
        self.is_summary = message.get("summary") is True
        # Only a prompt is archived together with its parts.
        if parts:
            self._user([mapping(mapping(part).get("data")) for part in parts])
        else:
            self.model = text(message.get("modelID")) or self.model
            self._count(message)

    def _session_message(self, message_id: str, kind: str, message: Json) -> None:
        self.note_time(mapping(message.get("time")).get("created"))
        self.began, self.is_user_shell = self.ts, False
        if kind in ("assistant", "compaction"):
            self.model = text(mapping(message.get("model")).get("id")) or self.model
            self._count(message)
            if message.get("content"):
                raise BadRecordError("a reply whose content has the wrong type")
        elif kind == "shell":
            self.is_user_shell = True
            self._open(message_id, "shell", "", {"command": message.get("command")})
            if message.get("status") != "running":
                output = text(mapping(message.get("output")).get("output"))
                self._end(message_id, output, failed=message.get("exit") != 0)
        elif (words := prompts.message_words(kind, message)) is not None:
            self._prompt(words)
        if kind == "user":
            require_text([message])

    def _content(self, record: Json, item: Json) -> None:
        self.note_time(record.get("created"))
        self.began, kind, place = self.ts, item.get("type"), number(record.get("number"))
        item_id, state = f"{identifier(record.get('id'))}/{place}", mapping(item.get("state"))
        if kind == "reasoning":
            self.thread.think(text(item.get("text")))
        elif kind == "text":
            self._text(item_id, f"{self.began}/{place}", item)
        elif kind == "tool":
            tool, metadata = text(item.get("name")), mapping(state.get("metadata"))
            self._open(item_id, tool, item.get("id"), mapping(state.get("input")))
            if state.get("status") in _ENDED:
                error = text(mapping(state.get("error")).get("message"))
                output = "\n".join(filter(None, (block_text(state.get("content")), error)))
                failed = _has_failed(state) or True in map(metadata.get, ("error", "timeout"))
                self._end(item_id, output, failed, prompts.answer_words(tool, state))

    def _count(self, message: Json) -> None:
        if has_ended(message) or message.get("status") == "completed":
            tokens = _tokens(mapping(message.get("tokens")))
            request_id = derived_key("opencode", self.began, tokens.input, tokens.output)
            self.count_tokens(request_id, tokens, self.moment())

    def _user(self, parts: list[Json]) -> None:
        self.is_user_shell = any(part.get("text") == _USER_SHELL_NOTE for part in parts)
        own = [part for part in parts if not (part.get("synthetic") or part.get("ignored"))]
        words = "\n\n".join(filter(None, map(prompts.part_words, own)))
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
            self._open(
                part_id, text(part.get("tool")), part.get("callID"), mapping(state.get("input"))
            )
            if state.get("status") in _ENDED:
                output = text(state.get("error")) or text(state.get("output"))
                failed = _has_failed(state) or part.get("tool") == "invalid"
                self._end(part_id, output, failed, prompts.feedback(state))
        elif kind == "reasoning":
            self.thread.think(text(part.get("text")))
        elif kind == "text" and not part.get("synthetic"):
            self._text(part_id, start or part_id, part)

    def _text(self, part_id: str, place: str, part: Json) -> None:
        if not isinstance(part.get("text"), str):
            raise BadRecordError("a text part without text")
        if (words := part["text"].strip()) and not self.amend(words, part_id):
            self.reply(derived_key(self.thread.turn, place, words), words, part_id)

    def _open(self, part_id: str, tool: str, call_id: object, arguments: Json) -> None:
        """Add a part's call, unless it has been added."""
        if part_id in self.calls:
            return
        call = self.make_call(tool, arguments)
        if self.is_user_shell and call.command:
            self.is_user_shell, call.tool = False, USER_SHELL
            self._prompt(f"!{call.command}")
        key = derived_key(self.thread.turn, self.began, call_id, call.input)
        self.thread.call(key, call, self.moment())
        # The mirror's one open end has the steps of all the episodes of the turn.
        if self.echo and (draft := self.thread.pending) and self.echo not in draft.replaces:
            draft.replaces.append(self.echo)
        self.calls[part_id] = call.id

    def _end(self, part_id: str, output: str, failed: bool, words: str = "") -> None:
        """Give a part's call its result, and add the words with which the person answered it."""
        if call_id := self.calls[part_id]:
            self.calls[part_id] = ""
            self.answer(call_id, output, failed)
            if words:
                self._prompt(words, mid_turn=True)


def _has_failed(state: Json) -> bool:
    # A command that fails, or is killed, is still "completed".
    return bool(state["status"] == "error" or mapping(state.get("metadata")).get("exit", 0) != 0)


def _tokens(counts: Json) -> Tokens:
    cache = mapping(counts.get("cache"))
    fresh, output = number(counts.get("input")), number(counts.get("output"))
    read, written = number(cache.get("read")), number(cache.get("write"))
    # Some releases have the reasoning in the output already, which their total shows.
    if counts.get("total") != fresh + output + read + written:
        output += number(counts.get("reasoning"))
    return Tokens(fresh, output, read, written)
