"""Tells what the person typed from what Codex put in their mouth."""

import re

from khipumaq.patterns import regex
from khipumaq.sources.fields import Json, blocks, listed, mapping, text
from khipumaq.sources.tags import tag_stripper

_CONTEXT = ("environment_context", "user_instructions")
_without_context = tag_stripper(*_CONTEXT)
_without_injected = tag_stripper(
    *_CONTEXT,
    "codex_internal_context",
    "hook_prompt",
    "recommended_plugins",
    "skill",
    "subagent_notification",
    "turn_aborted",
    "user_action",
    "user_shell_command",
)
_CLIENT_OPENING = regex(
    r"# AGENTS\.md instructions(?: for \S.*)?(?:\n|$)|Warning: apply_patch was requested via"
    r"|Another language model started to solve this problem"
)
_IMAGE_MARK = regex(r"</?image\b[^>]*>")
_ONE_TAG = regex(r"<([a-z]+_\w+)\b[^>]*>.*</\1[^<>]*>", re.DOTALL)
# An editor puts its context before this.
_REQUEST = "## My request for Codex:"


def typed(content: object, in_event: bool = True) -> str:
    parts = (_typed_block(text(block.get("text")), in_event) for block in blocks(content))
    return "\n\n".join(filter(None, parts))


def typed_in_item(item: Json, event_follows: bool) -> str:
    """The person's words in a response item, where recent releases label each block.

    Where an event will repeat what was really typed, a block that is one tag in Codex's own
    snake_case is left to it.
    """
    parts = blocks(item.get("content"))
    labels = mapping(item.get("internal_chat_message_metadata_passthrough"))
    kinds = listed(labels.get("content_item_kinds"))
    if len(kinds) == len(parts):
        parts = [part for part, kind in zip(parts, kinds, strict=True) if kind == "user.text"]
    if event_follows:
        parts = [part for part in parts if not _ONE_TAG.fullmatch(text(part.get("text")).strip())]
    return typed(parts, in_event=False)


def brief(message: Json) -> str:
    """What a parent told its subagent, as far as it is not encrypted."""
    # A message from further down the tree is a result, not a brief.
    if not text(message.get("recipient")).startswith(text(message.get("author")) + "/"):
        return ""
    parts = []
    for block in blocks(message.get("content")):
        parts.append(text(block.get("text")).partition("Payload:\n")[2])
        # A provider that does not encrypt leaves the words in this field.
        if " " in (sealed := text(block.get("encrypted_content"))):
            parts.append(sealed)
    return "\n".join(filter(None, parts)).strip()


def _typed_block(block: str, in_event: bool) -> str:
    words = _without_injected(block)
    if not words or _CLIENT_OPENING.match(words) or _IMAGE_MARK.fullmatch(words):
        return ""
    if words.startswith("#") and _REQUEST in words:
        return words.rpartition(_REQUEST)[2].strip()
    # In an event, other tags beside the person's words are theirs too.
    return _without_context(block) if in_event else words
