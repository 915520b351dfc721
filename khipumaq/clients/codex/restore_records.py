"""Makes a rollout's archived records fit to be resumed by the Codex on this machine."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from khipumaq.clients.codex.files import Codex
from khipumaq.clients.codex.prompts import typed_in_item
from khipumaq.clients.fields import block_text, listed, mapping, text
from khipumaq.clients.lines import UnreadableError, decode_line, is_whole, open_stream, peek_records
from khipumaq.clients.restoring.work import LeftOut, Move, is_altered
from khipumaq.model import Json
from khipumaq.system.files import read_side_file

_CODEX = Codex()
_CONFIG_LIMIT = 2**22
_BUILT_IN_PROVIDERS = ("ollama", "lmstudio", "amazon-bedrock")

_SEALED_NOTE = "[An encrypted part was left out when this session was restored.]"
# An event that says nothing. Forks count a rollout's lines, so none is simply dropped.
_NOTHING = {"type": "event_msg", "payload": {"type": "token_count", "info": None}}


class CodexSettings(NamedTuple):
    """What Codex is set to use here."""

    providers: set[str]
    approval_policy: object


def rollouts_in(root: Path) -> dict[str, Path]:
    """Return the rollouts by name. Like Codex, prefer a plain file to its compressed copy."""
    files = sorted(_CODEX.find(root, lambda *_: None), key=lambda file: file.suffix != ".zst")
    return {_CODEX.name(file): file for file in files}


def header_of(file: Path) -> Json:
    return next(peek_records(file, _CODEX), {})


def settings_in(root: Path) -> CodexSettings:
    config = _read_config(root / "config.toml")
    # OpenAI counts unless another has taken its place. A profile is a file of its own.
    providers = {*_BUILT_IN_PROVIDERS, text(config.get("model_provider")) or "openai"}
    for each in [config, *map(_read_config, root.glob("*.config.toml"))]:
        providers |= {text(each.get("model_provider")), *mapping(each.get("model_providers"))}
    return CodexSettings(providers, config.get("approval_policy", "on-request"))


def _read_config(file: Path) -> Json:
    with suppress(tomli.TOMLDecodeError):
        return tomli.loads(read_side_file(Path(os.path.realpath(file)), _CONFIG_LIMIT))
    return {}


def offset_of(file: Path, end: int) -> int | None:
    """Return where the lines with ordinals below `end` stop.

    None if the file does not get that far.
    """
    offset, last = 0, None
    with suppress(OSError, UnreadableError), open_stream(file, _CODEX) as stream:
        for block in stream.blocks(is_whole):
            for line in block.data.splitlines(keepends=True):
                for record in decode_line(line).records:
                    if isinstance(ordinal := record.get("ordinal"), int):
                        if ordinal >= end:
                            return offset
                        last = ordinal
                offset += len(line)
            # A line that is too long is not in its block as it is in the file.
            offset = stream.mark.offset
    return offset if last == end - 1 else None


class CodexRecordFixer:
    """Takes one rollout's records in order. With `is_foreign`, they are another person's."""

    def __init__(
        self, move: Move, here: CodexSettings, is_foreign: bool, left_out: LeftOut
    ) -> None:
        self._move, self._is_foreign, self._left_out = move, is_foreign, left_out
        self._here = here
        self.missing_providers: set[str] = set()
        # Set by a header from before the envelope, whose items have no time of their own.
        self._bare_time = ""

    def fix(self, record: Json) -> list[Json]:
        if "type" not in record and "id" in record and not self._bare_time:
            return [self._header(record)]
        if self._bare_time and "payload" not in record:
            return [self._repaired(each) for each in self._enveloped(record)]
        return [self._repaired(record)]

    def _header(self, header: Json) -> Json:
        """Return the header in today's format.

        Codex no longer reads those from before September 2025.
        """
        self._bare_time = text(header.get("timestamp")) or "1970-01-01T00:00:00.000Z"
        about = {"cwd": self._move.new or self._move.old, "timestamp": self._bare_time}
        about |= {"originator": "codex_cli_rs", "cli_version": "", "source": "cli"}
        return {"timestamp": self._bare_time, "type": "session_meta", "payload": header | about}

    def _enveloped(self, item: Json) -> list[Json]:
        if "type" not in item:
            return []
        payloads = [("response_item", item)]
        # The events are what Codex shows of a conversation.
        if item.get("role") == "user" and (words := typed_in_item(item, event_follows=False)):
            payloads.append(("event_msg", {"type": "user_message", "message": words}))
        elif item.get("role") == "assistant" and (words := block_text(item.get("content"))):
            payloads.append(("event_msg", {"type": "agent_message", "message": words}))
        return [{"timestamp": self._bare_time, "type": k, "payload": p} for k, p in payloads]

    def _repaired(self, record: Json) -> Json:
        kind, payload = record.get("type"), mapping(record.get("payload"))
        if kind == "response_item":
            items = self._items([payload], self._left_out)
            return record | {"payload": items[0]} if items else _emptied(record)
        if kind == "compacted" and (history := listed(payload.get("replacement_history"))):
            # It repeats what has been counted.
            payload = payload | {"replacement_history": self._items(history, LeftOut())}
        elif kind == "turn_context":
            payload = self._moved(payload)
            if self._is_foreign and "approval_policy" in payload:
                # Codex would go on with whatever they had allowed.
                payload["approval_policy"] = self._here.approval_policy
                payload.pop("approvals_reviewer", None)
        elif kind == "session_meta":
            payload = self._moved(payload)
            if self._is_missing(payload.get("model_provider")):
                del payload["model_provider"]
        elif settings := mapping(payload.get("thread_settings")):
            # Without it, Codex takes this machine's provider and this person's permissions.
            if self._is_missing(settings.get("model_provider_id")) or self._is_foreign:
                return _emptied(record)
            payload = payload | {"thread_settings": self._moved(settings)}
        return record | {"payload": payload} if payload else record

    def _is_missing(self, provider: object) -> bool:
        name = text(provider)
        if name and name not in self._here.providers:
            self.missing_providers.add(name)
        return name in self.missing_providers

    def _moved(self, settings: Json) -> Json:
        moved = dict(settings)
        if "cwd" in settings:
            moved["cwd"] = self._move(settings["cwd"])
        for name in ("runtime_workspace_roots", "workspace_roots"):
            if roots := listed(settings.get(name)):
                moved[name] = [self._move(root) for root in roots]
        return moved

    def _items(self, items: list[Any], left_out: LeftOut) -> list[Any]:
        kept = []
        for item in items:
            if is_altered(mapping(item).get("encrypted_content")):
                left_out.reasoning += 1
                continue
            for name in ("content", "output"):
                if parts := listed(mapping(item).get(name)):
                    item = item | {name: [_part(part, left_out) for part in parts]}
            kept.append(item)
        return kept


def _part(part: Any, left_out: LeftOut) -> Any:
    fields = mapping(part)
    data = fields.get("image_url") or fields.get("file_data")
    if note := left_out.note_for(mapping(data).get("url", data)):
        # In the shape of Codex's own marks around an image, so that it does not pass for words.
        return {"type": "input_text", "text": f"<{note}>"}
    if is_altered(fields.get("encrypted_content")):
        left_out.reasoning += 1
        return {"type": "input_text", "text": _SEALED_NOTE}
    return part


def _emptied(record: Json) -> Json:
    return {name: record[name] for name in ("timestamp", "ordinal") if name in record} | _NOTHING
