"""Tells what the person typed from what Codex added, and gives messages keys that last.

A migration makes up new ids, and a fork copies messages with new times. What stays is the turn's
id and the words, so the key is a digest of those, counting repeats. Releases before turn ids use
the thread that the history began in, and the prompt. Stored keys depend on all of this.
"""

import re
from collections.abc import Iterator

from msgspec import field

from khipumaq.clients.fields import (
    State,
    between,
    blocks,
    embedded_json,
    listed,
    mapping,
    tag_stripper,
    text,
)
from khipumaq.model import Json, derived_key
from khipumaq.text import regex

_CONTEXT = ("environment_context", "user_instructions")
_without_context = tag_stripper(*_CONTEXT)
_without_injected = tag_stripper(
    *_CONTEXT,
    "agent_message_board_notification",
    "codex_internal_context",
    "goal_context",
    "heartbeat",
    "hook_prompt",
    "recommended_plugins",
    "skill",
    "subagent_notification",
    "turn_aborted",
    "user_action",
    "user_shell_command",
)
_without_tags = tag_stripper(r"[a-z-]+-context")
_CLIENT_OPENING = regex(
    r"# AGENTS\.md instructions(?: for \S.*)?(?:\n|$)|Warning: apply_patch was requested via"
    r"|Another language model started to solve this problem"
    r"|The next image (?:shows|is|was) [^\n]*\bComment \d"
)
_IMAGE_MARK = regex(r"</?image\b[^>]*>")
_ONE_TAG = regex(r"<([a-z]+_\w+)\b[^>]*>.*</\1[^<>]*>", re.DOTALL)
# The editor and the app put their context before this heading, in sections or tags.
_REQUEST = regex(r"(?m)^## My request(?: for Codex)?:")
_CONTEXT_HEADINGS = (
    "(?:Applications|Files) (?:mentioned|pasted) by the user|(?:Browser|Diff) comments"
    "|Auto resolve merge|Chrome tabs|Code review guidelines|Context from my IDE setup"
    "|Failing PR checks|In app browser|MCP app context|Prior conversation with Codex"
    "|Pull request (?:fix|merge conflict|merge task)|Response annotations|Review findings"
    "|Referenced (?:ChatGPT conversation|chats with Codex)|Selected text|Worktree instructions"
    "|My request(?: for Codex)?"
)
_CONTEXT_START = regex(
    rf"##? (?:{_CONTEXT_HEADINGS}):"
    r"|<(?:(?:in-app-browser|page-comment)-context|response-annotations)"
    r"|The attached pasted text file"
)
_SECTION = regex(
    r"(?m)^(?=## (?:User Comment|Comment|Requested annotation) \d+\r?$|# [A-Z][^\n]*:\r?$)"
)
_COMMENT = regex(r"(?ms)^Comment:\s(.*)")
_SUBJECT = regex(r"(?m)^(?:File|Lines|Page URL): (\S.*?)\r?$")
_PLAN_LEAD_IN = regex(
    r"PLEASE IMPLEMENT THIS PLAN:\s*|A previous agent produced the plan below [^\n]*\s*"
)
_NOTE = "user_note: "

UUID = regex(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_NO_WORDS = regex(r"<oai-mem-citation>.*|</?proposed_plan>|[^\w<]+|<", re.DOTALL)
_TWIN_READ = 1000
_TWIN_LETTERS = 200


def typed(content: object, in_event: bool = True) -> str:
    parts = (_typed_block(text(block.get("text")), in_event) for block in blocks(content))
    return "\n\n".join(filter(None, parts))


def typed_in_item(item: Json, event_follows: bool) -> str:
    """Return the person's words in a response item, where recent releases label each block.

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
    """Return what a parent told its subagent, as far as it is not encrypted."""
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
    if _CONTEXT_START.match(words) and len(parts := _REQUEST.split(words, maxsplit=1)) > 1:
        context, request = parts[0], parts[1].strip()
        return "\n\n".join(filter(None, [request, *_comments(context)]))
    if words.startswith("<send_user_message_question_reply>"):
        return "\n\n".join(_fields(between(words, "send_user_message_question_reply"), "answer"))
    if plan := accepted_plan(words):
        return plan
    # In an event, other tags beside the person's words are theirs too.
    return _without_context(block) if in_event else words


def accepted_plan(words: str) -> str:
    """Return the plan, if this is the message by which Codex hands on one that was accepted."""
    return words[found.end() :] if (found := _PLAN_LEAD_IN.match(words)) else ""


def notes_in_answers(output: object) -> str:
    """Return what the person typed beside their choices in a `request_user_input` dialog."""
    if not isinstance(output, str) or _NOTE not in output:
        return ""
    answers = map(mapping, mapping(embedded_json(output).get("answers")).values())
    given = (text(each) for answer in answers for each in listed(answer.get("answers")))
    return "\n\n".join(each.removeprefix(_NOTE) for each in given if each.startswith(_NOTE))


def _comments(context: str) -> Iterator[str]:
    """Yield the person's comments on a diff, a page or a reply, each after what it is on."""
    for section in _SECTION.split(context):
        if section.startswith("## ") and (comment := _COMMENT.search(section)):
            subject = ":".join(_SUBJECT.findall(section, 0, comment.start())[:2])
            if words := _without_tags(comment[1]):
                yield f"{subject}: {words}" if subject else words
    yield from _fields(between(context, "response-annotations"), "annotation", "comment")


def _fields(spelled: str, *names: str) -> list[str]:
    """Return these fields of each object in a JSON list."""
    items = map(mapping, listed(embedded_json(f'{{"items":{spelled}}}').get("items")))
    return [found for item in items for name in names if (found := text(item.get(name)))]


class Keys(State):
    first_thread: str = ""
    turn_id: str = ""
    repeats_in_thread: dict[str, int] = field(default_factory=dict)
    repeats_in_turn: dict[str, int] = field(default_factory=dict)

    def start_turn(self, turn_id: str) -> None:
        # A migration numbers turns `rollout-4`, and those repeat between sessions.
        real = turn_id if UUID.fullmatch(turn_id) else ""
        if real != self.turn_id:
            self.turn_id, self.repeats_in_turn = real, {}

    def next(self, role: str, words: str, prompt_key: str = "") -> str:
        if self.turn_id:
            first, repeats = derived_key(self.turn_id, role, words), self.repeats_in_turn
        else:
            first = derived_key(self.first_thread, prompt_key, role, words)
            repeats = self.repeats_in_turn if prompt_key else self.repeats_in_thread
            if role == "user":
                self.repeats_in_turn = {}
        seen = repeats.get(first[:18], 0)
        repeats[first[:18]] = seen + 1
        return derived_key(first, seen) if seen else first


class Twins(State):
    """Names a reply by its thread and words, the only things that its outline shares with it."""

    repeats: dict[str, int] = field(default_factory=dict)

    def next(self, thread_id: str, reply: str) -> str:
        # 0.1 read the other copy of each message, whose blocks and markup differ.
        letters = _NO_WORDS.sub("", reply[:_TWIN_READ])[:_TWIN_LETTERS]
        words = derived_key(letters)[:13]
        seen = self.repeats[words] = self.repeats.get(words, 0) + 1
        return derived_key("twin", thread_id, letters, seen)


def made_before(turn_id: str, thread_id: str) -> bool | None:
    """Whether the turn is older than the thread, where both ids are UUIDs that hold a time."""
    if all(UUID.fullmatch(value) and value[14] == "7" for value in (turn_id, thread_id)):
        return turn_id[:13] < thread_id[:13]
    return None
