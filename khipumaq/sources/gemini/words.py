"""Takes Gemini CLI's own framing off prompts and tool results."""

import re

from khipumaq.patterns import regex
from khipumaq.sources.fields import Json, blocks, mapping, text
from khipumaq.sources.tags import tag_stripper

_without_injected = tag_stripper("session_context", "hook_context", "state_snapshot")
_REFERENCED_FILES = "--- Content from referenced files ---"
_CLIENT_OPENINGS = (
    "System: Please continue.",
    "System: Potential loop detected.",
    "This is the Gemini CLI. We are setting up the context",
    "Here is the user's editor context as a JSON object",
    "Here is a summary of changes in the user's editor context",
)
USER_COMMAND = regex(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\n\n"
    r"This produced the following result:\n```\n(.*)\n```",
    re.DOTALL,
)
_UNTRUSTED = regex(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
_SHELL_START = regex(r"(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): ", re.DOTALL)
_SHELL_STATUS = regex(r"(Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)")
_FINE = ("0", "(none)")


def prose(content: object) -> str:
    return "".join(text(part.get("text")) for part in blocks(content) if not part.get("thought"))


def typed(message: Json) -> str:
    """`displayContent` is the prompt before its commands and `@` files were expanded."""
    # The client's own nudge to the model repeats the `displayContent` of the prompt before it.
    sent = _own_words(message.get("content"))
    return sent and (_own_words(message.get("displayContent")) or sent)


def _own_words(content: object) -> str:
    kept = []
    for part in blocks(content):
        words, references, _ = text(part.get("text")).partition(_REFERENCED_FILES)
        if not (words := _without_injected(words)).startswith(_CLIENT_OPENINGS):
            kept.append(words)
        if references:
            break
    return "\n\n".join(filter(None, kept))


def outcome(response: Json, is_shell: bool) -> tuple[str, bool]:
    """A `functionResponse`'s text, and whether it tells of a failure."""
    given = mapping(response.get("response"))
    error = text(given.get("error")) or text(mapping(given.get("error")).get("message"))
    output = _UNTRUSTED.sub("", text(given.get("output")))
    if error or not is_shell:
        return error or output, bool(error)
    if start := _SHELL_START.match(output):
        output = output[start.end() :]
    # A command that fails is still a "success". Only the last lines say how it ended.
    status: dict[str, str] = {}
    while found := _SHELL_STATUS.fullmatch((split := output.rpartition("\n"))[2]):
        # The output's own last line may start with "Error:".
        if found[1] in status or (found[1] == "Error" and found[2] != "(none)"):
            break
        status[found[1]], output = found[2], split[0]
    failed = any(status.get(name, "0") not in _FINE for name in ("Exit Code", "Signal"))
    if failed and output in ("", "(empty)"):
        output = f"Exit code {status.get('Exit Code', 'unknown')}"
    return output, failed or output.startswith("Command was automatically cancelled")
