"""Turns the records of a Codex rollout into episodes.

Each message is written twice, as an event and as a response item. The events hold just what the
person and the assistant said, so response items count only until the first event is seen.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import ClassVar

from msgspec import field

from khipumaq.clients import titles
from khipumaq.clients.claude.copies import CopyKeys
from khipumaq.clients.codex import imported, kinds
from khipumaq.clients.codex.branches import Branches
from khipumaq.clients.codex.prompts import (
    UUID,
    Keys,
    Twins,
    accepted_plan,
    brief,
    made_before,
    notes_in_answers,
    typed,
    typed_in_item,
)
from khipumaq.clients.codex.tools import ToolCalls, commands_of, read_output, workdirs_in
from khipumaq.clients.fields import (
    BadRecordError,
    between,
    block_text,
    blocks,
    identifier,
    listed,
    mapping,
    number,
    text,
)
from khipumaq.clients.parser import SIDE_RECORD, Parser
from khipumaq.clients.steps import USER_SHELL, new_call
from khipumaq.clients.thread import Draft, Moment, Thread
from khipumaq.clients.trail import NOWHERE, Folders, Role, folders_in
from khipumaq.model import Json, TitleRank, Tokens, derived_key
from khipumaq.text import regex
from khipumaq.times import read_time

_ENVELOPES = ("session_meta", "turn_context", "response_item", "event_msg")
_FINISHED = (
    *("CommandExecution", "FileChange", "McpToolCall"),
    *("exec_command_end", "patch_apply_end", "mcp_tool_call_end"),
)
_REMEMBERED_THOUGHTS = 32
# The threads that Codex runs for itself. Its approval reviewer is called the guardian.
_HOUSEKEEPING = ("guardian", "guardian_review", "memory_consolidation", "compact")
_TOKENS = ("input", "cached_input", "cache_write_input", "output")
_CWD = regex(r"<cwd>([^<\n]+)</cwd>|Current working directory: ([^\n]+)")
_OPENINGS = ("user_message", "UserMessage")
TURN_STARTS = ("task_started", "turn_started")
_LEAD_INS = ("session_meta", "turn_context", *TURN_STARTS)
_TURN_ENDS = ("task_complete", "turn_complete")
_WORK = (*_TURN_ENDS, "turn_aborted", "agent_message", "AgentMessage")


class CodexParser(Parser):
    known_kinds: ClassVar[frozenset[str]] = kinds.KNOWN
    may_import: ClassVar[bool] = True

    thread: Thread = field(default_factory=Thread)
    tools: ToolCalls = field(default_factory=ToolCalls)
    keys: Keys = field(default_factory=Keys)
    twins: Twins = field(default_factory=Twins)
    branches: Branches = field(default_factory=Branches)
    thread_id: str = ""
    created: str = ""
    model: str = ""
    # The thread whose history this file may open with.
    parent: str = ""
    subagent: bool = False
    # A subagent's subagent: the history it copies is not the person's either.
    nested: bool = False
    # One JSON document, which its client saved again under a new id as it grew. Its keys
    # hang from the day, and then from the ids of its replies.
    resaved: bool = False
    # It is archived, and has no episodes.
    housekeeping: bool = False
    # The turn under way is imported from Claude Code.
    is_importing: bool = False
    copy_keys: CopyKeys = field(default_factory=CopyKeys)
    prompted_in_turn: bool = False
    # The latest message that an event has told of: the kind of that event, and a digest.
    last_event: tuple[bool, str] = (False, "")
    # The thread's total of tokens after the latest request, and what that one took.
    counted: tuple[int, Tokens] = (0, Tokens())
    roles_with_events: list[str] = field(default_factory=list)
    # By role, the last message read from a response item, which its event will repeat.
    unmirrored: dict[str, str] = field(default_factory=dict)
    thoughts: list[str] = field(default_factory=list)

    @staticmethod
    def kind_of(record: Json) -> str:
        return kinds.kind_of(record)

    @staticmethod
    def folders(record: Json) -> Folders:
        payload = mapping(record.get("payload")) or record
        if record.get("type") == imported.ORIGINAL_RECORD:
            return Folders(workdirs=tuple(map(text, listed(record.get("folders")))))
        if record.get("type") == "event_msg":
            event = mapping(payload.get("item")) or payload
            if workdir := text(event.get("cwd")):
                return Folders(workdirs=(workdir,))
            is_reply = event.get("type") in ("agent_message", "AgentMessage")
            message = event.get("message") or event.get("content") if is_reply else ""
            workdirs = imported.workdirs(block_text(message))
            return Folders(workdirs=workdirs) if workdirs else NOWHERE
        if cwd := text(payload.get("cwd")):
            return Folders(cwd)
        if payload.get("role") == "user":
            words = block_text(payload.get("content"))
            found = words.startswith("<environment_context>") and _CWD.search(words)
            return Folders(found[1] or found[2]) if found else NOWHERE
        call = text(payload.get("arguments") or payload.get("input"))
        is_named = "workdir" in call and payload.get("name") != "apply_patch"
        named = workdirs_in(call) if is_named else []
        start = named[0] if named else ""
        named += (folder for each in commands_of(payload) for folder in folders_in(each, start))
        if payload.get("role") == "assistant":
            named += imported.workdirs(block_text(payload.get("content")))
        return Folders(workdirs=tuple(named)) if named else NOWHERE

    @staticmethod
    def time_of(record: Json) -> str:
        # An imported turn has the time of the import in its records, and its own in its start.
        event = mapping(record.get("payload"))
        is_import = event.get("type") in TURN_STARTS and imported.TURN_ID in text(
            event.get("turn_id")
        )
        own = read_time(event.get("started_at")) if is_import else ""
        return own or read_time(record.get("timestamp"))

    @classmethod
    def own_ids(cls, records: Iterator[Json]) -> Iterator[str]:
        """Yield the ids of the transcript's own records.

        A fork's copies keep their folders, but it may copy nothing and only name its parent.
        """
        headers = (mapping(record.get("payload")) or record for record in islice(records, 1))
        return filter(None, (identifier(header.get("id")) for header in headers))

    @staticmethod
    def role(record: Json) -> Role | None:
        payload = mapping(record.get("payload")) or record
        kind = text((mapping(payload.get("item")) or payload).get("type"))
        speaker = payload.get("role")
        if kind in _OPENINGS or speaker == "user":
            return Role.OPENING
        if kind in _WORK or speaker == "assistant" or kind.endswith(("_call", "_output")):
            return Role.WORK
        is_lead_in = speaker or kind in _LEAD_INS or record.get("type") in _LEAD_INS
        return Role.LEAD_IN if is_lead_in else None

    def stand_ins(self, records: list[Json]) -> list[Json]:
        return [
            r for r in records if r.get("type") == "session_meta" or ("type" not in r and "id" in r)
        ]

    def gap_moment(self) -> Moment | None:
        agent_id = self.thread_id if self.subagent else ""
        moment = Moment(self.ts, self.session_id, subagent=self.subagent, agent_id=agent_id)
        return None if self.housekeeping else moment

    def begin(self, source_file: str) -> None:
        name = PurePath(source_file).name
        found = UUID.search(name)
        self.session_id = self.keys.first_thread = found[0] if found else name
        self.resaved = name.lower().endswith(".json")

    @property
    def related_sessions(self) -> list[str]:
        return [*self.session_ids, *self.copy_keys.landmarks]

    @property
    def is_partial(self) -> bool:
        # A subagent's file may open with a copy of the person's words.
        return self.subagent or super().is_partial

    def feed(self, record: Json) -> None:
        kind, payload = record.get("type"), record.get("payload")
        if not self.is_importing or mapping(payload).get("type") in TURN_STARTS + _TURN_ENDS:
            self.ts = self.time_of(record) or self.ts
        if kind == SIDE_RECORD:
            self.entitle(record.get("title"), TitleRank.CHOSEN)
        elif kind == imported.ORIGINAL_RECORD:
            self.imported_from = identifier(record.get("session_id"))
        elif kind is None and "id" in record:
            self._meta(record)
        elif kind not in _ENVELOPES:
            # Before the envelope, response items stood bare on their lines.
            self._response_item(record, bare=True)
        elif not isinstance(payload, dict):
            raise BadRecordError(f"a {kind} record whose payload is not an object")
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "response_item":
            self._response_item(payload, bare=False)
        elif kind == "turn_context":
            self.model = text(payload.get("model")) or self.model
        else:
            self._meta(payload)

    def drafts(self, open_end: bool) -> Iterator[Draft]:
        drafts = self.thread.take(open_end)
        for draft in () if self.housekeeping else drafts:
            # A subagent's copy of its parent ends in mid-turn, and may hold calls but no words.
            scrap = self.subagent and draft.moment.copied_from and not draft.response
            if not scrap or (draft.prompt and draft.opener == draft.turn):
                yield draft

    def _meta(self, meta: Json) -> None:
        thread_id = identifier(meta.get("id"))
        if self.thread_id:
            # Copied history opens with the header of the thread that it came from.
            if thread_id not in ("", self.thread_id):
                self.parent = self.parent or thread_id
                self.keys.first_thread = thread_id
            return
        self.thread_id = thread_id or self.session_id
        self.created = read_time(meta.get("timestamp")) or self.ts
        self.branch = text(mapping(meta.get("git")).get("branch"))
        source = mapping(meta.get("source"))
        spawn = mapping(mapping(source.get("subagent")).get("thread_spawn"))
        spawned_by = identifier(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))
        self.subagent = "subagent" in source or bool(spawned_by)
        purpose = mapping(source.get("subagent")).get("other") or source.get("subagent")
        purposes = (purpose, meta.get("thread_source"))
        self.housekeeping = "internal" in source or any(p in _HOUSEKEEPING for p in purposes)
        if purpose == "review":
            # Its brief is Codex's own text, and its parent's file may not be there.
            self._entitle_review(self.branch, TitleRank.BRIEF)
        self.nested = spawn.get("depth") not in (None, 0, 1)
        self.parent = identifier(meta.get("forked_from_id")) or spawned_by
        self.keys.first_thread = (
            self.created[:10] if self.resaved else self.parent or self.thread_id
        )
        self.session_id = self.thread_id
        if not self.subagent:
            self.forked_from = self.parent
        elif identifier(meta.get("session_id")) not in ("", self.thread_id):
            self.session_id = meta["session_id"]
        else:
            self.session_id = spawned_by or self.parent or self.thread_id
        if meta.get("history_mode") == "paginated":
            self.roles_with_events = ["user", "assistant"]

    def _moment(self) -> Moment:
        moment = Moment(self.ts, self.session_id, self.model, self.branch)
        if self._in_copied_history():
            moment.copied_from = self.session_id if self.subagent else self.parent
            moment.subagent = self.nested
            moment.agent_id = self.parent if self.nested else ""
        elif self.subagent:
            moment.subagent, moment.agent_id = True, self.thread_id
        return moment

    def _in_copied_history(self) -> bool:
        if not self.parent:
            return False
        older = made_before(self.keys.turn_id, self.thread_id)
        return self.ts < self.created if older is None else older

    def _event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "item_completed":
            self._completed_item(mapping(event.get("item")))
        elif kind == "token_count":
            self._count_tokens(mapping(event.get("info")))
        elif kind in ("user_message", "agent_message"):
            message = event.get("message")
            if not isinstance(message, str):
                raise BadRecordError(f"a {kind} event whose message is not text")
            if kind == "user_message":
                self._asked(message, bool(event.get("images") or event.get("local_images")))
            else:
                self._said_in_event("assistant", message)
        elif kind in ("agent_reasoning", "agent_reasoning_raw_content"):
            self._think(event.get("text"))
        elif kind in TURN_STARTS:
            self.keys.start_turn(turn_id := text(event.get("turn_id")))
            self.prompted_in_turn, self.is_importing = False, turn_id.startswith(imported.TURN_ID)
            self.last_event = (False, "")
        elif kind in _TURN_ENDS and self.is_importing:
            self.thread.close()
            self.is_importing = False
        elif kind in _FINISHED:
            self.tools.finished(self.thread, kind, event, self._moment())
        else:
            self._entitle_by_event(event)

    def _entitle_by_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind in ("entered_review_mode", "EnteredReviewMode"):
            self._entitle_review(text(event.get("user_facing_hint")), TitleRank.PROMPT)
        elif kind == "thread_name_updated":
            self.entitle(event.get("thread_name"), TitleRank.CHOSEN)

    def _completed_item(self, item: Json) -> None:
        kind = item.get("type")
        if kind == "UserMessage":
            has_image = any("image" in text(part.get("type")) for part in blocks(_content(item)))
            self._asked(_content(item), has_image, is_item=True)
        elif kind == "AgentMessage":
            self._said_in_event("assistant", block_text(_content(item)), is_item=True)
        elif kind == "Plan":
            self._entitle_by_plan(text(item.get("text")))
            self._say("assistant", text(item.get("text")).strip())
        elif kind == "Reasoning":
            self._think(item.get("summary_text"))
            self._think(item.get("raw_content"))
        elif kind in _FINISHED:
            self.tools.finished(self.thread, kind, item, self._moment())
        else:
            self._entitle_by_event(item)

    def _response_item(self, item: Json, bare: bool) -> None:
        kind = text(item.get("type"))
        if kind == "message" or (not kind and "role" in item):
            self._message_item(item, bare)
        elif kind == "reasoning":
            self._think(item.get("summary"))
            self._think(item.get("content"))
        elif kind.endswith("_call"):
            self.tools.call(self.thread, item, self._moment())
            cwd = self.trail.cwd
            self.branches.note_call(text(item.get("call_id")), self.folders(item).all(cwd), cwd)
        elif kind.endswith("_output"):
            self._output(item)
        elif kind == "agent_message" and self.subagent and not self._in_copied_history():
            self._say("user", brief(item))

    def _output(self, item: Json) -> None:
        self.tools.output(self.thread, item, self._moment())
        if found := self.thread.find(text(item.get("call_id"))):
            self.branch = self.branches.after(found[1], self.branch)
            if found[1].tool == "request_user_input" and (
                notes := notes_in_answers(item.get("output"))
            ):
                self.thread.ask(self.keys.next("user", notes), notes, self._moment(), mid_turn=True)

    def _count_tokens(self, info: Json) -> None:
        last = mapping(info.get("last_token_usage"))
        sent, read, written, output = (number(last.get(f"{name}_tokens")) for name in _TOKENS)
        tokens = Tokens(max(0, sent - read - written), output, read, written)
        # The event is repeated, also in the next turn, until another request raises the totals.
        totals = number(mapping(info.get("total_token_usage")).get("total_tokens"))
        if (totals, tokens) != self.counted:
            self.counted = (totals, tokens)
            request_id = derived_key(self.keys.turn_id or self.keys.first_thread, totals, sent)
            # A subagent's copy has neither the model nor the time of its own session's request.
            if not (self.subagent and self._in_copied_history()):
                self.count_tokens(request_id, tokens, self._moment())

    def _entitle_review(self, subject: str, rank: int) -> None:
        self.entitle(f"Code review: {subject}" if subject else "Code review", rank)

    def _entitle_by_plan(self, plan: str) -> None:
        if not self.subagent:
            self.entitle(titles.of_plan(plan), TitleRank.PLAN)

    def _message_item(self, item: Json, bare: bool) -> None:
        role = item.get("role")
        if role not in ("user", "assistant"):
            return
        words = block_text(_content(item))
        if role == "user" and words.startswith("<user_shell_command>"):
            self._user_shell(between(words, "command"), between(words, "result"))
        elif role not in self.roles_with_events:
            words = typed_in_item(item, event_follows=not bare) if role == "user" else words.strip()
            self._say(role, words, identifier(item.get("id")) if self.resaved else "")
            self.unmirrored[role] = words or self.unmirrored.get(role, "")

    def _user_shell(self, command: str, result: str) -> None:
        if not self._in_copied_history():
            self._say("user", f"!{command}")
            call = new_call("", USER_SHELL, {}, command)
            call.answer(*read_output(result + "\n")[:2])
            self.thread.call(self.thread.turn, call, self._moment())

    def _asked(self, content: object, has_image: bool, is_item: bool = False) -> None:
        words = typed(content)
        self._entitle_by_plan(accepted_plan(block_text(content)))
        if has_image and not words:
            self.thread.ask(self.keys.next("user", ""), "", self._moment())
        self._said_in_event("user", words, is_item)

    def _said_in_event(self, role: str, words: str, is_item: bool = False) -> None:
        words = words.strip()
        if not words:
            return
        # A file may have both forms of event for one message.
        digest = derived_key(role, words)[:18]
        if self.last_event == (not is_item, digest):
            self.last_event = (False, "")
            return
        self.last_event = (is_item, digest)
        if role not in self.roles_with_events:
            self.roles_with_events.append(role)
            earlier, pending = self.unmirrored.pop(role, ""), self.thread.pending
            if earlier == words:
                return
            if role == "user" and earlier and pending and pending.prompt == earlier:
                # Until events showed up, text that the client injected could pass for a prompt.
                self.thread.withdraw()
        self._say(role, words)

    def _say(self, role: str, words: str, item_id: str = "") -> None:
        if self.is_importing:
            self._say_imported(role, words)
        elif not words:
            return
        elif role == "user":
            key = self.keys.next(role, words)
            mid_turn = self.prompted_in_turn and bool(self.keys.turn_id)
            if not self.subagent and not self._in_copied_history():
                self.thread.obsolete.append(self.echoes.next(self.session_id, words))
            self.thread.ask(key, words, self._moment(), mid_turn)
            self.prompted_in_turn, self.thoughts = True, []
        else:
            key = (
                derived_key(item_id, words)
                if item_id
                else self.keys.next(role, words, self.thread.turn)
            )
            moment = self._moment()
            twin = "" if moment.copied_from else self.twins.next(self.thread_id, words)
            self.thread.reply(key, words, moment, twin)
            if item_id:
                self.keys.first_thread = key

    def _say_imported(self, role: str, message: str) -> None:
        thread, keys, moment = self.thread, self.copy_keys, self._moment()
        cwd, words = self.trail.cwd, imported.prose(message)
        if role == "user":
            if words := keys.prompt(cwd, words)[0]:
                thread.ask(keys.last, words, moment)
        elif words:
            keys.reply(cwd, words)
            thread.reply(keys.last, words, moment)
            thread.changed[keys.last].stands_in_for = keys.landmarks[-1]
        imported.add_steps(message, keys.steps, thread, moment)
        if thread.pending and keys.landmarks:
            thread.pending.stands_in_for = keys.landmarks[-1]

    def _think(self, content: object) -> None:
        for block in blocks(content):
            thought = text(block.get("text"))
            # Reasoning is written twice too, but either copy may be the only one.
            if thought and (mark := derived_key(thought)[:18]) not in self.thoughts:
                self.thoughts = [*self.thoughts[-_REMEMBERED_THOUGHTS:], mark]
                self.thread.think(thought)


def _content(message: Json) -> object:
    content = message.get("content")
    if not isinstance(content, str | list):
        raise BadRecordError("a message whose content is neither text nor a list")
    return content
