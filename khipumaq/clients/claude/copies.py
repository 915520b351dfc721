"""Names the parts of a conversation alike in Claude Code's transcript and in Codex's import of it.

The import has new ids and times, so each key is a digest of the words so far. An imported episode
has such a key, and the original lists it among those that it replaces. Stored keys depend on this.
"""

from msgspec import field

from khipumaq.clients.claude.prompts import typed
from khipumaq.clients.commands import is_steering
from khipumaq.clients.fields import State, text
from khipumaq.model import Json, derived_key, import_key

_READ = 8000
_COMPARED = 2000


class CopyKeys(State):
    # Of the folder and all the prompts. Without replies, so that one odd turn spoils no other.
    prompts: str = ""
    # The key of the latest prompt or reply, and how many there have been.
    last: str = ""
    count: int = 0
    # One for the first of them, the second, the fourth and so on. Only these get a row in the
    # store, by which an import finds the sessions that may be its original.
    landmarks: list[str] = field(default_factory=list)

    def prompt(self, cwd: str, message: str) -> tuple[str, list[str]]:
        """Return the words that an import keeps of a message in the person's name, and its keys."""
        if not (words := typed(message)) or is_steering(words):
            return "", []
        self.prompts = derived_key(self.prompts or cwd, _gist(words))
        return words, self._advance(import_key(self.prompts))

    def reply(self, cwd: str, words: str) -> list[str]:
        return self._advance(import_key(self.last or cwd, _gist(words)))

    @property
    def steps(self) -> str:
        """The key of the steps after the latest prompt or reply, while no reply has followed."""
        return import_key(self.last)

    def _advance(self, key: str) -> list[str]:
        self.last, self.count = key, self.count + 1
        if self.count.bit_count() > 1:
            return [key]
        self.landmarks.append(derived_key("landmark", key))
        return [key, self.landmarks[-1]]


def is_importable(record: Json) -> bool:
    """Whether Codex takes this record of a transcript into an import."""
    is_skipped = record.get("isMeta") is True or record.get("isSidechain") is True
    return record.get("type") in ("user", "assistant") and not is_skipped


def imported_text(parts: list[Json]) -> str:
    texts = (text(part.get("text")) for part in parts if part.get("type") == "text")
    return "\n\n".join(filter(None, texts)).strip()


def _gist(words: str) -> str:
    # The two clients join a message's blocks with different space.
    return "".join(words[:_READ].split())[:_COMPARED]
