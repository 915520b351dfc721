"""Finds what the person said in OpenCode's messages and in the results of its tools."""

import html

from khipumaq.clients.fields import between, listed, mapping, tag_stripper, text
from khipumaq.model import Json

_FEEDBACK = (
    "The user rejected permission to use this specific tool call with the following feedback:"
)
_SUBAGENT_NOTE = "You are a subagent spawned by another session.\n"
_REFUSED_BY_RULE = "Permission denied: "

typed = tag_stripper("system-reminder")
_without_files = tag_stripper("system-reminder", 'file(?= name=")')


def part_words(part: Json) -> str:
    """Return the words in a part of a prompt of OpenCode 1."""
    if part.get("type") == "subtask":
        command = text(part.get("command"))
        return f"/{command}" if command else text(part.get("prompt")).strip()
    return typed(text(part.get("text"))) if part.get("type") == "text" else ""


def feedback(state: Json) -> str:
    """Return the reason for which the person refused a call of OpenCode 1."""
    return text(state.get("error")).partition(_FEEDBACK)[2].strip()


def message_words(kind: str, message: Json) -> str | None:
    """Return the prompt that a message of OpenCode 2 is, or None if the client wrote it."""
    words = text(message.get("text"))
    is_goal = mapping(message.get("metadata")).get("source") == "goal"
    # The reminders of a goal quote it too, but have no description.
    if is_goal and (kind == "user" or text(message.get("description")).startswith("Goal: ")):
        return f"/goal {html.unescape(between(words, 'untrusted_objective'))}"
    if kind != "user":
        return None
    own = _without_files(words.removeprefix(_SUBAGENT_NOTE))
    return own if own or typed(words) or message.get("files") else None


def answer_words(tool: str, state: Json) -> str:
    """Return what the person wrote to refuse a call of OpenCode 2, or to answer its questions."""
    error = mapping(state.get("error"))
    if error.get("type") == "permission.rejected":
        reason = text(error.get("message")).strip()
        return "" if reason.startswith(_REFUSED_BY_RULE) else reason
    if tool != "question":
        return ""
    questions = map(mapping, listed(mapping(state.get("input")).get("questions")))
    offered = {text(mapping(o).get("label")) for q in questions for o in listed(q.get("options"))}
    answers = listed(mapping(state.get("metadata")).get("answers"))
    given = (text(each) for answer in answers for each in listed(answer))
    return "\n".join(each for each in given if each not in offered).strip()
