"""Turns the records of a Claude Code transcript into episodes."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Literal

from msgspec import field, structs

from khipumaq.clients.claude.prompts import is_from_person, is_marked_typed, typed, typed_in_result
from khipumaq.clients.fields import (
    BadRecordError,
    State,
    between,
    block_text,
    blocks,
    identifier,
    listed,
    mapping,
    text,
)
from khipumaq.clients.parser import SIDE_RECORD, SPILLED_RECORD, Parser
from khipumaq.clients.steps import USER_SHELL, new_call
from khipumaq.clients.thread import Draft, Echoes, Moment, Thread, day_twin, keys_by_time
from khipumaq.clients.trail import LEFT_OUT, NOWHERE, Folders, Role, folders_in
from khipumaq.marks import without_digests
from khipumaq.model import Json, TitleRank, derived_key
from khipumaq.text import regex

MAX_QUEUED = 50

MAX_THREADS = 32
MAX_LINKS = 256

# Subagents that the client runs for itself, to summarise or to suggest a prompt.
_HOUSEKEEPING = regex(r"agent-a(?:compact|prompt_suggestion)-")
_SHELLS = ("Bash", "PowerShell")
# A shorter paste on one line stays in the prompt as it is typed.
_PASTE_LENGTH = 500
_LEAD_INS = ("queue-operation", "file-history-snapshot")
# What a record keeps when its turn is left out.
_FRAME = ("isSidechain", "agentId", "userType", "sessionId", "version", "uuid", "timestamp")


class Queued(State):
    draft: Draft
    state: Literal["queued", "dequeued", "removed"] = "queued"


class PromptQueue(State):
    """The prompts that were typed while the agent was working.

    Most reach the transcript again as a message. Some releases write only the queue's own record,
    and a prompt still queued when the client exits is never delivered. Each queued prompt is
    therefore kept as an open end, which the message replaces if it comes.
    """

    entries: list[Queued] = field(default_factory=list)
    delivered: list[Draft] = field(default_factory=list)
    given_up: list[Draft] = field(default_factory=list)

    def feed(self, record: Json, moment: Moment, echoes: Echoes) -> None:
        operation = record.get("operation")
        if operation == "enqueue":
            prompt = typed(record.get("content"))
            key = derived_key("queued", moment.ts, prompt)
            draft = Draft(key, key, key, 0, moment, moment.ts, moment.ts, prompt)
            draft.replaces.append(echoes.upcoming(moment.session_id, prompt))
            self.entries.append(Queued(draft))
            if len(self.entries) > MAX_QUEUED:
                self.given_up.append(self.entries.pop(0).draft)
            return
        queued = [entry for entry in self.entries if entry.state == "queued"]
        for entry in queued if operation == "popAll" else queued[:1]:
            entry.state = "dequeued" if operation == "dequeue" else "removed"

    def deliver(self, words: str, is_prompt: bool) -> list[str]:
        """Return the keys of the queued prompts that this message delivers, which its episode
        replaces.
        """
        found = [
            e
            for e in self.entries
            if is_prompt and e.state == "dequeued" and _may_become(e.draft.prompt, words)
        ]
        accounted = {entry.draft.prompt for entry in found}
        # Newest first: an older entry with the same words was typed on another occasion.
        for entry in reversed(self.entries):
            queued = entry.draft.prompt
            if queued not in accounted and f"\n{queued}\n" in f"\n{words}\n":
                found.append(entry)
                accounted.add(queued)
        self.entries = [entry for entry in self.entries if entry not in found]
        drafts = [entry.draft for entry in found if entry.draft.prompt]
        self.delivered += drafts
        return [draft.key for draft in drafts]

    def take(self, open_end: bool, not_yet_replaced: list[str]) -> list[Draft]:
        drafts, self.given_up = self.given_up, []
        self.delivered = [draft for draft in self.delivered if draft.key in not_yet_replaced]
        if open_end:
            drafts += [*self.delivered, *(entry.draft for entry in self.entries)]
        return [draft for draft in drafts if draft.prompt]


def _may_become(queued: str, delivered: str) -> bool:
    """Whether a queued prompt may be the delivered one.

    The client tidies commands, and fills in pastes and images.
    """
    if queued.startswith(("/", "!")):
        return delivered.startswith(queued[0]) or queued in delivered
    return queued in delivered or "[Pasted text #" in queued or "[Image #" in queued


class Sidechains(State):
    """Tells which subagent a record is from.

    Since 2.0 each has a file and an `agentId`. In 1.0 they run side by side in the parent's file,
    and only `parentUuid` tells them apart.
    """

    # Least recently used first.
    threads: dict[str, Thread] = field(default_factory=dict)
    # The subagent of each recent record.
    links: dict[str, str] = field(default_factory=dict)
    ended: list[Draft] = field(default_factory=list)

    def thread_of(self, record: Json, key: str) -> tuple[str, Thread]:
        agent_id = identifier(record.get("agentId") or record.get("parent_tool_use_id"))
        if not agent_id:
            agent_id = self.links.get(key) or self._follow(record, key)
            self.links[key] = agent_id
            if len(self.links) > MAX_LINKS:
                del self.links[next(iter(self.links))]
        thread = self.threads[agent_id] = self.threads.pop(agent_id, Thread())
        if len(self.threads) > MAX_THREADS:
            self.ended += _drafts(self.threads.pop(next(iter(self.threads))), open_end=True)
        return agent_id, thread

    def take(self, open_end: bool) -> list[Draft]:
        drafts, self.ended = self.ended, []
        for thread in self.threads.values():
            drafts += _drafts(thread, open_end)
        return drafts

    def _follow(self, record: Json, key: str) -> str:
        parent = identifier(record.get("parentUuid"))
        if not parent and record.get("type") == "user" and not _is_result(record):
            return key
        # A parent that is not a message, such as a hook's notice, was written by the latest one.
        return self.links.get(parent) or next(reversed(self.threads), key)


def _is_result(record: Json) -> bool:
    parts = blocks(mapping(record.get("message")).get("content"))
    return any(part.get("type") == "tool_result" for part in parts)


def _drafts(thread: Thread, open_end: bool) -> list[Draft]:
    # Claude Code 2.0 warms its cache with subagents whose prompt is "Warmup" or is not written.
    # A real subagent's prompt may be missing too, so its first reply is held until it does more.
    if not thread.prompt and not thread.has_calls and thread.count < 2:
        return []
    return [draft for draft in thread.take(open_end) if draft.prompt != "Warmup"]


class ClaudeParser(Parser):
    main: Thread = field(default_factory=Thread)
    sidechains: Sidechains = field(default_factory=Sidechains)
    queue: PromptQueue = field(default_factory=PromptQueue)
    housekeeping: bool = False
    # In a 2.0 fork, only the copied prompts still name the session they came from.
    prompt_session: str = ""
    # Where the session began, by which the prompt history knows it.
    cwd: str = ""

    @staticmethod
    def folders(record: Json) -> Folders:
        if not isinstance(cwd := record.get("cwd"), str):
            return NOWHERE
        # After a command that left the project, the client goes back before it writes a record.
        parts = listed(mapping(record.get("message")).get("content"))
        calls = (part.get("input") for part in map(mapping, parts) if part.get("name") in _SHELLS)
        commands = (text(mapping(call).get("command")) for call in calls)
        return Folders(cwd, tuple(folder for each in commands for folder in folders_in(each)))

    @staticmethod
    def lasting_id(record: Json) -> str:
        is_message = record.get("type") in ("user", "assistant", "attachment")
        return identifier(record.get("uuid")) if is_message and not record.get("isMeta") else ""

    @classmethod
    def own_ids(cls, records: Iterator[Json]) -> Iterator[str]:
        """Yield the ids of the transcript's own records.

        Copied ones are marked, or older than its start.
        """
        began = ""
        for record in records:
            ts = cls.time_of(record)
            began = began or ts
            first = record.get("requestSessionId") or mapping(record.get("forkedFrom")).get(
                "sessionId"
            )
            if ts >= began and first in (None, record.get("sessionId")):
                yield from filter(None, [cls.lasting_id(record)])

    @staticmethod
    def queue_change(record: Json) -> int:
        if record.get("type") != "queue-operation":
            return 0
        return {"enqueue": 1, "popAll": -MAX_QUEUED}.get(text(record.get("operation")), -1)

    @staticmethod
    def role(record: Json) -> Role | None:
        kind = record.get("type")
        if kind != "user":
            return Role.WORK if kind == "assistant" else Role.LEAD_IN if kind in _LEAD_INS else None
        parts = blocks(mapping(record.get("message")).get("content"))
        kinds = [part.get("type") for part in parts]
        if "tool_result" in kinds or record.get("isSidechain") is True:
            return Role.WORK
        has_image = "image" in kinds or "document" in kinds
        is_prompt = is_from_person(record) and (has_image or typed(parts, is_marked_typed(record)))
        return Role.PROMPT if is_prompt else None

    def stand_ins(self, records: list[Json]) -> list[Json]:
        """Return placeholders for the records, which keep the parent links by which Claude Code
        resumes.
        """
        linked = [record for record in records if identifier(record.get("uuid"))]
        linked = [r for r in linked if r.get("isSidechain") == linked[0].get("isSidechain")]
        parents = {identifier(record.get("parentUuid")) for record in linked}
        message = {"role": "user", "content": LEFT_OUT}
        return [
            {"parentUuid": linked[0].get("parentUuid")}
            | {name: record[name] for name in _FRAME if name in record}
            | {"type": "user", "isMeta": True, "message": message}
            for record in linked
            if record["uuid"] not in parents
        ]

    def twin_of(self, record: Json) -> str:
        if self.role(record) is not Role.PROMPT:
            return ""
        words = typed(mapping(record.get("message")).get("content"), is_marked_typed(record))
        return day_twin(self.cwd or text(record.get("cwd")), self.time_of(record), words)

    def gap_moment(self) -> Moment | None:
        agent_id = "" if self.main.count else next(reversed(self.sidechains.threads), "")
        moment = Moment(self.ts, self.session_id, subagent=bool(agent_id), agent_id=agent_id)
        return None if self.housekeeping else moment

    def begin(self, source_file: str) -> None:
        name = PurePath(source_file).stem
        self.session_id = name
        self.housekeeping = _HOUSEKEEPING.match(name) is not None

    def feed(self, record: Json) -> None:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            self._message(record)
        elif kind == "attachment":
            self._attachment(record, mapping(record.get("attachment")))
        elif kind == "system" and record.get("subtype") == "local_command":
            words = typed(record.get("content"))
            self._prompt(record, words, bool(words))
        elif kind == "queue-operation":
            self.queue.feed(record, self._moment(record), self.echoes)
        elif kind == SPILLED_RECORD:
            self._spilled(record)
        elif kind == "ai-title":
            self.entitle(record.get("aiTitle"), TitleRank.GENERATED)
        elif kind == "custom-title":
            self.entitle(record.get("customTitle"), TitleRank.CHOSEN)
        elif kind == SIDE_RECORD:
            self.entitle(record.get("title"), TitleRank.CHOSEN)
        elif not isinstance(kind, str):
            raise BadRecordError("a record without a type")

    def drafts(self, open_end: bool) -> Iterator[Draft]:
        drafts = [
            *self.main.take(open_end),
            *self.queue.take(open_end, self.main.obsolete),
            *self.sidechains.take(open_end),
        ]
        return iter([] if self.housekeeping else drafts)

    def _moment(self, record: Json) -> Moment:
        # The snake-case names are those of Cowork's audit log.
        self.note_time(record.get("timestamp") or record.get("_audit_timestamp"))
        named = identifier(record.get("sessionId") or record.get("session_id"))
        self.session_id = named or self.session_id
        self.cwd = self.cwd or text(record.get("cwd"))
        self.branch = text(record.get("gitBranch")) or self.branch
        first = record.get("requestSessionId") or mapping(record.get("forkedFrom")).get("sessionId")
        copied_from = identifier(first) if first != self.session_id else ""
        return Moment(self.ts, self.session_id, branch=self.branch, copied_from=copied_from)

    def _locate(self, record: Json) -> tuple[Thread, Moment, str]:
        """Return the record's thread, moment and key."""
        moment = self._moment(record)
        key = identifier(record.get("uuid")) or derived_key(
            self.session_id, without_digests(str(record))
        )
        if record.get("isSidechain") is not True and not record.get("parent_tool_use_id"):
            return self.main, moment, key
        agent_id, thread = self.sidechains.thread_of(record, key)
        return thread, structs.replace(moment, subagent=True, agent_id=agent_id), key

    def _message(self, record: Json) -> None:
        message = record.get("message")
        content = message.get("content") if isinstance(message, dict) else message
        if not isinstance(content, str | list | dict):
            raise BadRecordError(f"a {record['type']} record whose message has no readable content")
        parts = blocks(content)
        if record["type"] == "user":
            self._user(record, parts)
        else:
            self._assistant(record, parts, text(mapping(message).get("model")))
        wrong_text = any(
            p.get("type") == "text" and not isinstance(p.get("text"), str) for p in parts
        )
        if wrong_text or (isinstance(content, list) and len(parts) < len(content)):
            raise BadRecordError("a part of this message has the wrong type; the rest was kept")

    def _user(self, record: Json, parts: list[Json]) -> None:
        results = [part for part in parts if part.get("type") == "tool_result"]
        if not results:
            self._shell_output(record, block_text(parts))
            words = typed(parts, is_marked_typed(record))
            has_image = any(part.get("type") in ("image", "document") for part in parts)
            self._prompt(record, words, bool(words) or has_image)
            return
        thread, moment, key = self._locate(record)
        said = [typed(parts)] if is_from_person(record) else []
        for result in results:
            output, failed = block_text(result.get("content")), result.get("is_error") is True
            if found := thread.find(text(result.get("tool_use_id"))):
                found[1].answer(output, failed)
                thread.touch(found[0])
            elif failed:
                # The line with the call was damaged, but the failure is still worth finding.
                call = new_call("", "unknown", {})
                call.answer(output, failed)
                thread.call(derived_key(key, "steps"), call, moment)
            said.append(typed_in_result(output, failed, record.get("toolUseResult")))
        if any(said):
            thread.ask(key, "\n\n".join(filter(None, said)), moment, mid_turn=True)

    def _shell_output(self, record: Json, words: str) -> None:
        """Add to a command that the person ran with `!` what it printed."""
        if words.startswith(("<bash-stdout>", "<bash-stderr>")) and self.main.prompt[:1] == "!":
            thread, moment, key = self._locate(record)
            call = new_call(key, USER_SHELL, {}, thread.prompt[1:])
            streams = (between(words, "bash-stdout"), between(words, "bash-stderr"))
            call.answer("\n".join(filter(None, streams)), failed=False)
            thread.call(key, call, moment)

    def _attachment(self, record: Json, attachment: Json) -> None:
        if attachment.get("type") == "queued_command":
            theirs = is_from_person(attachment) and attachment.get("commandMode") in (
                None,
                "prompt",
            )
            words = typed(attachment.get("prompt"), is_marked_typed(attachment))
            self._prompt(record, words, theirs and bool(words), mid_turn=True)

    def _prompt(self, record: Json, words: str, is_prompt: bool, mid_turn: bool = False) -> None:
        thread, moment, key = self._locate(record)
        # Whatever reaches a subagent is from its parent, however it is marked.
        is_prompt &= record.get("isMeta") is not True if moment.subagent else is_from_person(record)
        if thread is self.main and self.queue.entries:
            thread.obsolete += self.queue.deliver(words, is_prompt)
        if is_prompt:
            thread.ask(key, words, moment, mid_turn)
            if thread is self.main:
                self.prompt_session = moment.session_id
                self._outdo_history(words, moment)

    def _outdo_history(self, words: str, moment: Moment) -> None:
        if words and (draft := self.main.pending):
            draft.replaces.append(self.echoes.next(moment.session_id, words))
            if len(words) > _PASTE_LENGTH or words.count("\n") > 1:
                draft.replaces += keys_by_time(moment.session_id, moment.ts)
            draft.twin = day_twin(self.cwd, moment.ts, words)

    def _assistant(self, record: Json, parts: list[Json], model: str) -> None:
        thread, moment, key = self._locate(record)
        if model == "<synthetic>" or record.get("isApiErrorMessage"):
            return
        moment.model = model
        if thread is self.main and self.prompt_session not in ("", moment.session_id):
            moment.copied_from = moment.copied_from or self.prompt_session
        prose = block_text([part for part in parts if part.get("type") == "text"]).strip()
        has_replied = False
        for part in parts:
            kind = part.get("type")
            if kind == "thinking":
                thread.think(text(part.get("thinking")))
            elif kind in ("tool_use", "server_tool_use"):
                tool, arguments = text(part.get("name")), mapping(part.get("input"))
                command = text(arguments.get("command")) if tool in _SHELLS else ""
                call = new_call(text(part.get("id")), tool, arguments, command)
                # Calls that share a record with prose cannot share its key.
                thread.call(derived_key(key, has_replied) if prose else key, call, moment)
            elif kind == "text" and prose and not has_replied:
                thread.reply(key, prose, moment)
                has_replied = True

    def _spilled(self, record: Json) -> None:
        for thread in (self.main, *self.sidechains.threads.values()):
            if found := thread.find(text(record.get("tool_use_id"))):
                draft, call = found
                call.answer(text(record.get("text")), call.failed)
                thread.touch(draft)
                return
