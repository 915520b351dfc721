"""Turns the records of a Claude Code transcript into episodes."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import ClassVar

from msgspec import field, structs

from khipumaq.clients import titles
from khipumaq.clients.claude import kinds
from khipumaq.clients.claude.copies import CopyKeys, imported_text, is_importable
from khipumaq.clients.claude.prompts import (
    OBSERVER_FOLDER,
    is_from_person,
    is_marked_typed,
    is_observer_prompt,
    typed,
    typed_in_result,
    without_plan_wrapper,
)
from khipumaq.clients.claude.queue import MAX_QUEUED, Command, PromptQueue
from khipumaq.clients.commands import is_steering
from khipumaq.clients.fields import (
    BadRecordError,
    State,
    between,
    block_text,
    blocks,
    identifier,
    listed,
    mapping,
    number,
    text,
)
from khipumaq.clients.parser import SIDE_RECORD, SPILLED_RECORD, Parser
from khipumaq.clients.steps import USER_SHELL, new_call
from khipumaq.clients.thread import (
    Draft,
    Moment,
    Thread,
    day_twin,
    keys_by_time,
)
from khipumaq.clients.trail import LEFT_OUT, NOWHERE, Folders, Role, folders_in
from khipumaq.marks import without_digests
from khipumaq.model import Json, TitleRank, Tokens, derived_key
from khipumaq.text import one_line, regex
from khipumaq.times import read_time

MAX_THREADS = 32
MAX_LINKS = 256
_MAX_RECENT = 16

# Subagents that the client runs for itself, to summarise or to suggest a prompt.
_HOUSEKEEPING = regex(r"agent-a(?:compact|prompt_suggestion)-")
_SHELLS = ("Bash", "PowerShell")
# A shorter paste on one line stays in the prompt as it is typed.
_PASTE_LENGTH = 500
_LEAD_INS = ("queue-operation", "file-history-snapshot")
# In the order of `Tokens`.
_TOKENS = (
    *("input_tokens", "output_tokens"),
    *("cache_read_input_tokens", "cache_creation_input_tokens"),
)
# What a record keeps when its turn is left out.
_FRAME = ("isSidechain", "agentId", "userType", "sessionId", "version", "uuid", "timestamp")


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


def _is_synthetic(record: Json) -> bool:
    """Whether a reply is the client's own, such as an error."""
    model = mapping(record.get("message")).get("model")
    return model == "<synthetic>" or bool(record.get("isApiErrorMessage"))


def _drafts(thread: Thread, open_end: bool) -> list[Draft]:
    # Claude Code 2.0 warms its cache with subagents whose prompt is "Warmup" or is not written.
    # A real subagent's prompt may be missing too, so its first reply is held until it does more.
    if not thread.prompt and not thread.has_calls and thread.count < 2:
        return []
    return [draft for draft in thread.take(open_end) if draft.prompt != "Warmup"]


class ClaudeParser(Parser):
    known_kinds: ClassVar[frozenset[str]] = kinds.KNOWN

    main: Thread = field(default_factory=Thread)
    sidechains: Sidechains = field(default_factory=Sidechains)
    queue: PromptQueue = field(default_factory=PromptQueue)
    command: Command | None = None
    # The main thread has a turn under way, or its records do not say that it has ended.
    is_working: bool = False
    # The client's own subagent, or another tool's observer. It is archived, and has no episodes.
    housekeeping: bool = False
    copy_keys: CopyKeys = field(default_factory=CopyKeys)
    # The keys of the main thread's latest messages, and the parent of its latest prompt.
    recent: list[str] = field(default_factory=list)
    prompt_parent: str = ""
    # By the key of the message that it ends with, a name for a conversation that may be this one.
    summaries: dict[str, str] = field(default_factory=dict)
    # In a 2.0 fork, only the copied prompts still name the session they came from.
    prompt_session: str = ""
    # Where the session began, by which the prompt history knows it.
    cwd: str = ""

    @staticmethod
    def kind_of(record: Json) -> str:
        return kinds.kind_of(record)

    @staticmethod
    def folders(record: Json) -> Folders:
        if not isinstance(cwd := record.get("cwd"), str):
            return NOWHERE
        # After a command that left the project, the client goes back before it writes a record.
        workdirs: list[str] = []
        for part in map(mapping, listed(mapping(record.get("message")).get("content"))):
            if part.get("name") in _SHELLS:
                workdirs += folders_in(text(mapping(part.get("input")).get("command")))
        return Folders(cwd, tuple(workdirs))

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
        types = [part.get("type") for part in parts]
        if "tool_result" in types or record.get("isSidechain") is True:
            return Role.WORK
        has_image = "image" in types or "document" in types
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
        elif kind == "progress":
            self._progress(mapping(mapping(record.get("data")).get("message")))
        elif kind == "attachment":
            self._attachment(record, mapping(record.get("attachment")))
        elif kind == "system" and record.get("subtype") == "local_command":
            self._said(record, blocks(record.get("content")))
        elif kind == "queue-operation":
            self.queue.feed(record, self._moment(record), self.echoes)
        elif kind == SPILLED_RECORD:
            self._spilled(record)
        elif kind == "summary":
            self._summary(record)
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
            *(self.command.kept() if self.command and open_end else ()),
            *self.sidechains.take(open_end),
        ]
        return iter([] if self.housekeeping else drafts)

    def _moment(self, record: Json) -> Moment:
        # The snake-case names are those of Cowork's audit log.
        self.note_time(record.get("timestamp") or record.get("_audit_timestamp"))
        named = identifier(record.get("sessionId") or record.get("session_id"))
        self.session_id = named or self.session_id
        if not self.cwd and (cwd := text(record.get("cwd"))):
            self.cwd = cwd
            self.housekeeping |= OBSERVER_FOLDER.search(cwd) is not None
        branch = text(record.get("gitBranch"))
        if branch and not (record.get("isSidechain") is True and self.main.count):
            # It writes `HEAD` where no branch is checked out.
            self.branch = "" if branch == "HEAD" else branch
        branch = branch if branch not in ("", "HEAD") else self.branch
        first = record.get("requestSessionId") or mapping(record.get("forkedFrom")).get("sessionId")
        copied_from = identifier(first) if first != self.session_id else ""
        return Moment(self.ts, self.session_id, branch=branch, copied_from=copied_from)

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
        if is_importable(record):
            self._replace_copy(record, parts)
        if record["type"] == "user":
            self._user(record, parts)
        else:
            self._assistant(record, parts, text(mapping(message).get("model")))
        wrong_text = any(
            p.get("type") == "text" and not isinstance(p.get("text"), str) for p in parts
        )
        if wrong_text or (isinstance(content, list) and len(parts) < len(content)):
            raise BadRecordError("a part of this message has the wrong type; the rest was kept")

    def _replace_copy(self, record: Json, parts: list[Json]) -> None:
        """Have the message's episode replace what an import of this transcript makes of it."""
        main, cwd, words = self.main, self.cwd or text(record.get("cwd")), imported_text(parts)
        if record["type"] == "user":
            main.obsolete += self.copy_keys.prompt(cwd, words)[1]
            return
        keys = self.copy_keys.reply(cwd, words) if words else []
        if any(part.get("type") == "tool_use" for part in parts):
            steps = self.copy_keys.steps
            keys += [] if main.pending and steps in main.pending.replaces else [steps]
        if keys and main.pending and _is_synthetic(record):
            # It is in no episode, and none may follow.
            main.pending.replaces += keys
            main.touch(main.pending)
        else:
            main.obsolete += keys

    def _user(self, record: Json, parts: list[Json]) -> None:
        results = [part for part in parts if part.get("type") == "tool_result"]
        if not results:
            self._shell_output(record, block_text(parts))
            self._said(record, parts)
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

    def _said(self, record: Json, parts: list[Json]) -> None:
        """Take a message that is in the person's name."""
        written, words = block_text(parts).lstrip(), typed(parts, is_marked_typed(record))
        if not self.main.count and is_observer_prompt(record, written):
            self.housekeeping = True
        if record.get("isSidechain") is not True:
            self._follow_command(record, written)
            if written.startswith("<command-name>") and words and is_from_person(record):
                self._hold_command(record, words)
                return
        if plan := text(record.get("planContent")):
            words = without_plan_wrapper(words)
            self.entitle(titles.of_plan(plan), TitleRank.PLAN)
        has_image = any(part.get("type") in ("image", "document") for part in parts)
        self._prompt(record, words, bool(words) or has_image)

    def _hold_command(self, record: Json, words: str) -> None:
        """Hold a command back. One that is a prompt for certain opens with `<command-message>`."""
        _, moment, key = self._locate(record)
        self.main.obsolete += self.queue.deliver(words, is_prompt=True)
        if not is_steering(words):
            self.command = Command(key, words, moment, not self.is_working)

    def _follow_command(self, record: Json, written: str) -> None:
        """Learn from the message after a held command what kind of command it is."""
        if not (command := self.command):
            return
        if written.startswith("<local-command-std"):
            command.is_answered = True
        elif record.get("isMeta") is not True:
            self._end_command(is_prompt=False)

    def _end_command(self, is_prompt: bool) -> None:
        if not (command := self.command):
            return
        self.command, kept = None, command.kept()
        if is_prompt:
            self.main.obsolete += (draft.key for draft in kept)
            self._ask(command.key, command.words, command.moment)
        else:
            self.queue.given_up += kept
            self.main.obsolete.append(self.echoes.next(command.moment.session_id, command.words))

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
        if is_prompt and thread is not self.main:
            thread.ask(key, words, moment, mid_turn)
        elif is_prompt:
            parent, last = identifier(record.get("parentUuid")), thread.pending
            if last and last.prompt == words and not last.calls and last.key != key:
                is_same_place = bool(parent) and parent == self.prompt_parent
                if is_same_place or last.moment.ts == moment.ts:
                    thread.withdraw()
            self.prompt_parent = parent
            self._ask(key, words, moment, mid_turn)

    def _ask(self, key: str, words: str, moment: Moment, mid_turn: bool = False) -> None:
        """Add a prompt to the main thread, in the place of its copy in the prompt history."""
        self.main.ask(key, words, moment, mid_turn)
        self.prompt_session, self.is_working = moment.session_id, True
        if words and (draft := self.main.pending):
            draft.replaces.append(self.echoes.next(moment.session_id, words))
            if len(words) > _PASTE_LENGTH or words.count("\n") > 1:
                draft.replaces += keys_by_time(moment.session_id, moment.ts)
            draft.twin = day_twin(self.cwd, moment.ts, words)

    def _assistant(self, record: Json, parts: list[Json], model: str) -> None:
        thread, moment, key = self._locate(record)
        if _is_synthetic(record):
            return
        moment.model = model
        if thread is self.main and self.prompt_session not in ("", moment.session_id):
            moment.copied_from = moment.copied_from or self.prompt_session
        self._count_tokens(record, moment)
        if thread is self.main:
            if identifier(record.get("uuid")) and key in self.recent:
                return
            self.recent = [*self.recent[-_MAX_RECENT:], key]
            self._take_summary([key])
            self._end_command(is_prompt=bool(self.command and self.command.takes_replies))
            self.is_working = mapping(record.get("message")).get("stop_reason") != "end_turn"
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
                if tool == "ExitPlanMode" and thread is self.main:
                    self.entitle(titles.of_plan(text(arguments.get("plan"))), TitleRank.PLAN)
                # Calls that share a record with prose cannot share its key.
                thread.call(derived_key(key, has_replied) if prose else key, call, moment)
            elif kind == "text" and prose and not has_replied:
                thread.reply(key, prose, moment)
                has_replied = True

    def _progress(self, record: Json) -> None:
        """Count a subagent's request, since its own file may be gone."""
        if record.get("type") == "assistant":
            ts = read_time(record.get("timestamp")) or self.ts
            self._count_tokens(record, Moment(ts, self.session_id))

    def _summary(self, record: Json) -> None:
        if len(self.summaries) < MAX_LINKS:
            title = one_line(text(record.get("summary")), titles.TITLE_LENGTH)
            self.summaries[identifier(record.get("leafUuid"))] = title
            self._take_summary(self.recent)

    def _take_summary(self, keys: list[str]) -> None:
        """Take a summary's name if it is of this conversation. Most are of an earlier one."""
        for key in keys if self.summaries else ():
            self.entitle(self.summaries.pop(key, ""), TitleRank.GENERATED)

    def _count_tokens(self, record: Json, moment: Moment) -> None:
        message = mapping(record.get("message"))
        usage = mapping(message.get("usage"))
        tokens = Tokens(*(number(usage.get(name)) for name in _TOKENS))
        # Each block of a reply is a record, and all of them have the reply's id and usage.
        request_id = f"{text(message.get('id')) or record.get('uuid')} {record.get('requestId')}"
        moment = structs.replace(moment, model=text(message.get("model")))
        self.count_tokens(request_id, tokens, moment)

    def _spilled(self, record: Json) -> None:
        for thread in (self.main, *self.sidechains.threads.values()):
            if found := thread.find(text(record.get("tool_use_id"))):
                draft, call = found
                call.answer(text(record.get("text")), call.failed)
                thread.touch(draft)
                return
