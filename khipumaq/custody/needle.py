"""Finding a text in records, however JSON has spelled it."""

import json
import re

from khipumaq.errors import UsageError
from khipumaq.model import Episode, Origin
from khipumaq.patterns import regex
from khipumaq.text import encodable, without_escapes

MIN_BYTES = 4
MAX_BYTES = 64 * 2**10
# A record, a tool's arguments in it, and a JSON file quoted in those.
_NESTING = 3
_ESCAPE = regex(r"\\{1,4}(?:u([0-9a-fA-F]{4})|/)")


class Needle:
    def __init__(self, text: str, ignore_case: bool = False) -> None:
        if len(encodable(text).strip().encode()) < MIN_BYTES:
            raise UsageError(
                f"The text is under {MIN_BYTES} bytes, so nearly every session would match. Give"
                " more of it."
            )
        if len(encodable(text).encode()) > MAX_BYTES:
            raise UsageError(f"The text is over {MAX_BYTES >> 10} KiB. Give one line of it.")
        self.text, self._ignore_case = encodable(text), ignore_case
        forms = {self.text}
        for _ in range(_NESTING):
            forms |= {json.dumps(f, ensure_ascii=a)[1:-1] for f in forms for a in (True, False)}
        self._forms = {self._folded(form) for form in forms}

    def is_in(self, text: str) -> bool:
        if self._is_spelled_in(text):
            return True
        plain = _ESCAPE.sub(_unescaped, text) if "\\u" in text or "\\/" in text else text
        if plain != text:
            # An emoji is escaped as two halves.
            plain = plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        plain = without_escapes(plain)
        return plain != text and self._is_spelled_in(plain)

    def is_in_bytes(self, data: bytes) -> bool:
        return self.is_in(data.decode(errors="replace"))

    def is_in_episode(self, episode: Episode) -> bool:
        texts = [episode.user_message, episode.response, episode.reasoning]
        for step in episode.steps:
            texts += (step.input, step.output, step.command, step.edit, *step.paths)
        return self.is_in("\0".join(texts))

    def is_in_origin(self, origin: Origin) -> bool:
        places = (origin.source_file, origin.cwd, origin.checkout)
        return self.is_in("\0".join((*places, origin.project, origin.repository)))

    def hidden_in(self, text: str) -> str:
        """For a listing, which must not show a secret, or the start of one that a title cuts."""
        folded, wanted = self._folded(text.removesuffix("…")), self._folded(self.text)
        ends = (folded[at:] for at in range(len(folded) - MIN_BYTES + 1))
        is_cut = text.endswith("…") and any(map(wanted.startswith, ends))
        return "[holds the text]" if is_cut or self.is_in(text) else text

    def _is_spelled_in(self, text: str) -> bool:
        folded = self._folded(text)
        return any(form in folded for form in self._forms)

    def _folded(self, text: str) -> str:
        return text.casefold() if self._ignore_case else text


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else "/"
