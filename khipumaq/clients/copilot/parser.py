"""Turns the events of a Copilot CLI session into episodes.

Subagents write into the same file. A fork copies the events with their ids and times.
"""

from pathlib import PurePath
from typing import ClassVar

from msgspec import field

from khipumaq.clients.copilot.kinds import KINDS
from khipumaq.clients.copilot.usage import Totals, tokens_of
from khipumaq.clients.fields import BadRecordError, identifier, mapping, number, tag_stripper, text
from khipumaq.clients.parser import SIDE_RECORD, Dialogue
from khipumaq.clients.steps import USER_SHELL, new_call
from khipumaq.clients.thread import Draft, Moment, Thread
from khipumaq.clients.titles import TITLE_LENGTH
from khipumaq.clients.trail import NOWHERE, Folders, Role, folders_in
from khipumaq.model import Json, TitleRank, Tokens, derived_key
from khipumaq.text import regex
from khipumaq.times import read_time

_SHELLS = ("bash", "powershell", "local_shell")
_EXIT = regex(r"<[^<>\n]{0,100} with exit code (-?\d{1,10})>\s*\Z")
_FORKED_FROM = regex(r"(?s)Forked from .*?\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")
# An answer that the dialog offered is "selected".
_OWN_ANSWER = "User responded: "
_without_injected = tag_stripper(
    "system_reminder", "system_notification", "reminder", "current_datetime", "skill-context"
)


def session_of(path: PurePath) -> str:
    return path.parent.name if path.stem.lower() == "events" else path.stem


def context_of(event: Json) -> Json:
    """Return the folder, the repository and the branch, if the event names them."""
    kind, data = event.get("type"), mapping(event.get("data"))
    if kind == "session.context_changed":
        return data
    return mapping(data.get("context")) if kind in ("session.start", "session.resume") else {}


def _agent_of(event: Json) -> str:
    # Earlier releases name only the call that started the subagent.
    started_by = mapping(event.get("data")).get("parentToolCallId")
    return identifier(event.get("agentId")) or identifier(started_by)


def _is_persons(message: Json) -> bool:
    source = text(message.get("source"))
    is_typed = source in ("", "user") or source.startswith("command-")
    return is_typed and not message.get("isAutopilotContinuation")


def _command(call: Json) -> str:
    is_shell = call.get("toolName") in _SHELLS
    return text(mapping(call.get("arguments")).get("command")) if is_shell else ""


def _gist(words: str) -> str:
    return " ".join(words[: 10 * TITLE_LENGTH].split())[:TITLE_LENGTH]


class CopilotParser(Dialogue):
    known_kinds: ClassVar[frozenset[str]] = KINDS

    # When the session began. Older events are a fork's copies.
    created: str = ""
    # How the first prompt starts, which is the session's name until it gets a real one.
    opening: str = ""
    # The threads that the latest event was not of, by subagent. The main one is under "".
    other_threads: dict[str, Thread] = field(default_factory=dict)
    # The model of each of those threads.
    other_models: dict[str, str] = field(default_factory=dict)
    reports_requests: bool = False
    totals: Totals = field(default_factory=Totals)

    @staticmethod
    def folders(record: Json) -> Folders:
        cwd = text(context_of(record).get("cwd"))
        workdirs = folders_in(_command(mapping(record.get("data"))))
        return Folders(cwd, workdirs) if cwd or workdirs else NOWHERE

    @staticmethod
    def role(record: Json) -> Role | None:
        kind, data = text(record.get("type")), mapping(record.get("data"))
        if _agent_of(record) or kind.startswith(("assistant.", "tool.execution")):
            return Role.WORK
        if kind == "tool.user_requested" or (kind == "user.message" and _is_persons(data)):
            return Role.PROMPT
        # A prompt's images, and the hooks that are given its text, come before it.
        is_hook = data.get("hookType") in (
            "userPromptSubmitted",
            "userPromptTransformed",
            "sessionStart",
        )
        leads_in = is_hook or kind == "session.binary_asset" or context_of(record)
        return Role.LEAD_IN if leads_in else None

    def stand_ins(self, records: list[Json]) -> list[Json]:
        return [record for record in records if record.get("type") == "session.start"]

    def begin(self, source_file: str) -> None:
        self.session_id = session_of(PurePath(source_file))

    def drafts(self, open_end: bool) -> list[Draft]:
        threads = (self.thread, *self.other_threads.values())
        return [draft for thread in threads for draft in thread.take(open_end)]

    def moment(self) -> Moment:
        moment = super().moment()
        moment.branch = self.branch
        if self.ts < self.created:
            # A fork names its original only after the copies.
            moment.copied_from = self.session_id
        return moment

    def gap_moment(self) -> Moment | None:
        self._turn_to("")
        return self.moment()

    def feed(self, record: Json) -> None:
        kind, data = record.get("type"), mapping(record.get("data"))
        if not isinstance(kind, str):
            raise BadRecordError("a record without a type")
        self.note_time(record.get("timestamp"))
        self._turn_to(_agent_of(record))
        key = derived_key("copilot", identifier(record.get("id")) or self.session_id, self.ts)
        if kind == SIDE_RECORD:
            self._name(text(record.get("title")), record.get("chosen") is True)
        elif kind in ("user.message", "assistant.message"):
            (self._user if kind == "user.message" else self._assistant)(key, data)
            if not isinstance(data.get("content"), str):
                raise BadRecordError("a message whose content has the wrong type")
        elif kind in ("tool.execution_start", "tool.user_requested"):
            self._call(key, data, is_persons=kind == "tool.user_requested")
        elif kind == "tool.execution_complete":
            self._result(key, data)
        elif kind in ("permission.completed", "human_response.recorded"):
            decision = mapping(data.get("result") or data.get("response"))
            if feedback := text(decision.get("feedback")).strip():
                self.ask(key, feedback, mid_turn=True)
        elif kind == "assistant.reasoning":
            self._think(text(data.get("content")))
        elif kind.startswith("session."):
            self._follow_context(context_of(record))
            self._session_event(key, kind.removeprefix("session."), data)

    def _turn_to(self, agent_id: str) -> None:
        if agent_id != self.agent_id:
            self.other_threads[self.agent_id] = self.thread
            self.other_models[self.agent_id] = self.model
            self.thread = self.other_threads.pop(agent_id, Thread())
            self.model = self.other_models.pop(agent_id, self.model)
            self.agent_id, self.last = agent_id, None

    def _name(self, title: str, is_chosen: bool) -> None:
        start = _gist(title).rstrip(".…")
        if is_chosen or not self.opening.startswith(start):
            self.entitle(title, TitleRank.CHOSEN if is_chosen else TitleRank.GENERATED)

    def _follow_context(self, context: Json) -> None:
        if context and not (self.agent_id or context.get("pendingGitContext")):
            self.branch = text(context.get("branch"))

    def _session_event(self, key: str, kind: str, data: Json) -> None:
        self.model = text(data.get("newModel") or data.get("selectedModel")) or self.model
        if kind == "start" and not self.created:
            self.session_id = identifier(data.get("sessionId")) or self.session_id
            self.created = read_time(data.get("startTime")) or self.ts
        elif kind == "info" and data.get("infoType") == "fork":
            if found := _FORKED_FROM.match(text(data.get("message"))):
                self.forked_from = found[1]
        elif kind == "task_complete":
            # On autopilot the last words of a turn are the argument of a tool.
            if summary := text(data.get("summary")).strip():
                self.reply(key, summary, key)
        elif kind == "usage_record":
            self.reports_requests, usage = True, mapping(data.get("usage"))
            self._count(key, text(usage.get("model")), tokens_of(usage))
        elif kind == "compaction_complete" and self.reports_requests:
            usage = mapping(data.get("compactionTokensUsed"))
            self._count(key, text(usage.get("model")), tokens_of(usage))
        elif kind == "resume":
            self.totals.outputs = {}
        elif kind == "shutdown" and not self.reports_requests:
            for model, tokens in self.totals.rest(mapping(data.get("modelMetrics"))).items():
                self._count(derived_key(key, model), model, tokens)

    def _count(self, request_id: str, model: str, tokens: Tokens) -> None:
        moment = self.moment()
        moment.model = model or moment.model
        self.count_tokens(request_id, tokens, moment)

    def _user(self, key: str, message: Json) -> None:
        sent = text(message.get("content"))
        self.opening = self.opening or _gist(sent)
        is_brief = self.agent_id and text(message.get("source")).startswith("agent-")
        words = _without_injected(sent)
        if (is_brief or _is_persons(message)) and (words or message.get("attachments")):
            self.ask(key, words, mid_turn=message.get("delivery") == "steering")

    def _assistant(self, key: str, message: Json) -> None:
        self.model = text(message.get("model")) or self.model
        self._think(text(message.get("reasoningText")))
        if words := text(message.get("content")).strip():
            self.reply(key, words, key)
        if not self.reports_requests:
            # Each of the messages that one request gave has the output of them all.
            ids = [identifier(message.get(n)) for n in ("apiCallId", "interactionId", "turnId")]
            request_id = derived_key("copilot", *ids) if ids[0] else key
            output = max(
                number(message.get("outputTokens")), self.totals.outputs.get(request_id, 0)
            )
            self.totals.outputs[request_id] = output
            self._count(request_id, "", Tokens(output=output))

    def _think(self, reasoning: str) -> None:
        # It may be written both as an event and in the message.
        if not self.thread.reasoning.endswith(reasoning):
            self.thread.think(reasoning)

    def _call(self, key: str, asked: Json, is_persons: bool) -> None:
        call_id, arguments = identifier(asked.get("toolCallId")), asked.get("arguments")
        if (found := self.thread.find(call_id)) and not found[1].done:
            return
        # A patch is given as bare text.
        arguments = {"input": arguments} if isinstance(arguments, str) else mapping(arguments)
        call = new_call(call_id, text(asked.get("toolName")), arguments, _command(asked))
        if is_persons and call.command:
            call.tool = USER_SHELL
            self.ask(key, f"!{call.command}")
        self.thread.call(key, call, self.moment())

    def _result(self, key: str, ended: Json) -> None:
        if not (found := self.thread.find(identifier(ended.get("toolCallId")))):
            return
        call = found[1]
        output = text(mapping(ended.get("result")).get("content"))
        output = output or text(mapping(ended.get("error")).get("message"))
        # A command that fails is still a success. Earlier releases tell only in its last line.
        failed = ended.get("success") is False
        failed |= bool(mapping(ended.get("shellExecution")).get("exitCode"))
        runs_shell = call.command or call.tool.endswith(_SHELLS)
        if runs_shell and (status := _EXIT.search(output, max(len(output) - 200, 0))):
            failed |= status[1] != "0"
            output = output[: status.start()].rstrip() or (f"Exit code {status[1]}" * failed)
        self.answer(call.id, output, failed)
        if call.tool == "ask_user" and output.startswith(_OWN_ANSWER):
            self.ask(key, output.removeprefix(_OWN_ANSWER).strip(), mid_turn=True)
