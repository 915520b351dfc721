"""Turns the entries of a Pi session into episodes.

They form a tree, whose branches are read in the order in which they were written. A fork or a
clone copies entries with their ids and times into a new file.
"""

from collections.abc import Iterator
from pathlib import PurePath, PureWindowsPath
from typing import ClassVar

from khipumaq.clients.fields import (
    BadRecordError,
    block_text,
    blocks,
    identifier,
    mapping,
    number,
    require_text,
    tag_stripper,
    text,
)
from khipumaq.clients.parser import Dialogue
from khipumaq.clients.steps import USER_SHELL, new_call
from khipumaq.clients.thread import Moment
from khipumaq.clients.trail import NOWHERE, Folders, Role, folders_in
from khipumaq.model import Json, TitleRank, Tokens, derived_key
from khipumaq.text import regex

# Of a session's file, and of the folder beside it that has its subagents: a time and the id.
SESSION_NAME = regex(r"\d{4}-\d\d-\d\dT[\d-]+Z_(.+)")

_SKILL = regex(r'(?s)<skill name="([^"]+)" location="[^"]*">\n.*?\n</skill>(?:\n\n(.*))?')
_without_files = tag_stripper('file(?= name=")', "system-reminder")
_ENTRIES = (
    *("session", "session_info", "model_change", "thinking_level_change", "label"),
    *("compaction", "branch_summary", "custom", "custom_message", "usage", "context_edit"),
    # oh-my-pi's.
    *("title", "title_change", "model_usage", "service_tier_change", "mode_change"),
    *("session_init", "reset_boundary", "ttsr_injection", "credential_pin"),
)
_ROLES = (
    *("system", "user", "assistant", "toolResult", "bashExecution", "custom", "hookMessage"),
    *("developer", "fileMention", "pythonExecution"),
)
# What the person runs: how it is typed, and the field that has it.
_RUN = {"bashExecution": ("!", "command"), "pythonExecution": ("$", "code")}


def parent_folder(path: PurePath) -> PurePath | None:
    """For a subagent's file, return the folder that is named after the session it works for."""
    return next((each for each in path.parents[::-1] if SESSION_NAME.fullmatch(each.name)), None)


def _session_in(name: str) -> str:
    """Return the id in the name of a session's file or folder, or the name if it is an id."""
    name = PureWindowsPath(name).name.removesuffix(".jsonl")
    return identifier(found[1] if (found := SESSION_NAME.fullmatch(name)) else name)


def _is_persons(message: Json) -> bool:
    return not message.get("synthetic") and message.get("attribution") != "agent"


def _typed(content: object) -> str:
    """Return a prompt without the skill or the files that were put into it."""
    words = block_text(content)
    if skill := _SKILL.fullmatch(words):
        return f"/skill:{skill[1]} {skill[2] or ''}".strip()
    return _without_files(words)


def _invoked_skill(entry: Json) -> str:
    """Return the command, if this is how oh-my-pi notes that the person invoked a skill."""
    if entry.get("customType") != "skill-prompt" or entry.get("attribution") != "user":
        return ""
    details = mapping(entry.get("details"))
    return f"/skill:{text(details.get('name'))} {text(details.get('args'))}".strip()


class PiParser(Dialogue):
    stays_put: ClassVar[bool] = True
    known_kinds: ClassVar[frozenset[str]] = frozenset(
        (*_ENTRIES, *(f"message/{role}" for role in _ROLES))
    )

    # When the session began. Older entries are copies.
    created: str = ""
    original: str = ""
    # The id of the latest message, if it is a tool's result. A prompt that follows it steers.
    last_result: str = ""

    @staticmethod
    def kind_of(record: Json) -> str:
        role = text(mapping(record.get("message")).get("role"))
        return "/".join(filter(None, (text(record.get("type")), role)))

    @staticmethod
    def folders(record: Json) -> Folders:
        if record.get("type") == "session":
            return Folders(text(record.get("cwd")))
        message, found = mapping(record.get("message")), []
        calls = (part for part in blocks(message.get("content")) if part.get("name") == "bash")
        for arguments in (message, *(mapping(call.get("arguments")) for call in calls)):
            workdir = text(arguments.get("cwd"))
            found += [workdir, *folders_in(text(arguments.get("command")), workdir)]
        return Folders(workdirs=tuple(filter(None, found))) if any(found) else NOWHERE

    @staticmethod
    def role(record: Json) -> Role | None:
        message = mapping(record.get("message"))
        role = text(message.get("role"))
        if (role == "user" and _is_persons(message)) or role in _RUN or _invoked_skill(record):
            return Role.PROMPT
        if record.get("type") == "session" or role == "system":
            return Role.LEAD_IN
        return Role.WORK if message else None

    @staticmethod
    def lasting_id(record: Json) -> str:
        entry_id = identifier(record.get("id")) if record.get("type") == "message" else ""
        return entry_id and derived_key("pi", entry_id, PiParser.time_of(record))

    @classmethod
    def own_ids(cls, records: Iterator[Json]) -> Iterator[str]:
        """Yield the ids of the messages that are not older than the session."""
        created = ""
        for record in records:
            if record.get("type") == "session":
                created = created or cls.time_of(record)
            elif cls.time_of(record) >= created and (own := cls.lasting_id(record)):
                yield own

    def stand_ins(self, records: list[Json]) -> list[Json]:
        headers = (record for record in records if record.get("type") == "session")
        return [{name: value for name, value in h.items() if name != "title"} for h in headers]

    def begin(self, source_file: str) -> None:
        path = PurePath(source_file)
        parent = parent_folder(path)
        self.session_id = _session_in(parent.name if parent else path.stem)
        self.agent_id = path.stem if parent else ""

    def moment(self) -> Moment:
        moment = super().moment()
        if self.original and self.ts < self.created:
            moment.copied_from, moment.subagent = self.original, False
        return moment

    def feed(self, record: Json) -> None:
        kind = record.get("type")
        if not isinstance(kind, str):
            raise BadRecordError("a record without a type")
        self.note_time(record.get("timestamp"))
        # The first format has no ids.
        own_id = identifier(record.get("id")) or f"{self.kind_of(record)} {self.thread.count}"
        key = derived_key("pi", own_id, self.ts)
        if kind == "session":
            self._header(record)
        if kind == "message":
            self._message(key, record, mapping(record.get("message")))
        elif command := _invoked_skill(record):
            self.ask(key, command)
        elif kind in ("session", "session_info", "title", "title_change"):
            self._name(record)
        else:
            self._count(key, record)

    def _header(self, header: Json) -> None:
        if self.created:
            return
        self.created, own_id = self.ts, identifier(header.get("id"))
        original = _session_in(text(header.get("parentSession") or header.get("branchedFrom")))
        if self.agent_id:
            self.agent_id, self.original = own_id or self.agent_id, self.session_id
        else:
            self.session_id, self.original = own_id or self.session_id, original

    def _name(self, entry: Json) -> None:
        if self.agent_id:
            return
        is_chosen = "name" in entry or "user" in (entry.get("source"), entry.get("titleSource"))
        rank = TitleRank.CHOSEN if is_chosen else TitleRank.GENERATED
        self.entitle(entry.get("name") or entry.get("title"), rank)

    def _message(self, key: str, entry: Json, message: Json) -> None:
        role, content = text(message.get("role")), message.get("content")
        steers = bool(self.last_result) and entry.get("parentId") == self.last_result
        self.last_result = identifier(entry.get("id")) if role == "toolResult" else ""
        self._count(key, message)
        if role == "user" and (self.agent_id or _is_persons(message)):
            words = _typed(content)
            has_image = any(part.get("type") == "image" for part in blocks(content))
            if words or has_image or block_text(content).startswith("<file "):
                self.ask(key, words, mid_turn=steers)
        elif role == "assistant":
            self._assistant(key, message)
        elif role == "toolResult":
            call_id = derived_key(text(message.get("toolCallId")))
            self.answer(call_id, block_text(content), message.get("isError") is True)
        elif role in _RUN:
            self._run(key, message, *_RUN[role])
        if not role or (role in ("user", "assistant") and not isinstance(content, str | list)):
            raise BadRecordError("a message without a role or readable content")
        require_text(blocks(content))

    def _assistant(self, key: str, message: Json) -> None:
        self.model = text(message.get("model")) or self.model
        parts = blocks(message.get("content"))
        for part in parts:
            if not part.get("redacted"):
                self.thread.think(text(part.get("thinking")))
        if words := block_text(parts).strip():
            self.reply(key, words, key)
        for place, part in enumerate(parts):
            if part.get("type") == "toolCall":
                tool, arguments = text(part.get("name")), mapping(part.get("arguments"))
                command = text(arguments.get("command")) if tool == "bash" else ""
                # Some providers' ids run to hundreds of characters.
                call_id = derived_key(text(part.get("id")))
                call = new_call(call_id, tool, arguments, command, text(arguments.get("cwd")))
                self.thread.call(derived_key(key, place), call, self.moment())

    def _run(self, key: str, message: Json, sign: str, field: str) -> None:
        command = text(message.get(field))
        self.ask(key, sign * (2 if message.get("excludeFromContext") else 1) + command)
        call = new_call(key, USER_SHELL, {}, command)
        call.answer(text(message.get("output")), failed=message.get("exitCode") != 0)
        self.thread.call(key, call, self.moment())

    def _count(self, key: str, report: Json) -> None:
        usage, moment = mapping(report.get("usage")), self.moment()
        counts = (number(usage.get(n)) for n in ("input", "output", "cacheRead", "cacheWrite"))
        moment.model = text(report.get("model")) or moment.model
        self.count_tokens(key, Tokens(*counts), moment)
