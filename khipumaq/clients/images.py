"""Takes images and PDFs out of a transcript's records, and puts the person's own back.

They are most of some transcripts' bytes, and can be neither searched nor redacted. What the person
attached is kept beside the archive, which names it by its digest. What a tool returned is dropped.
"""

import base64
import hashlib
from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import chain
from typing import Any, NamedTuple

from khipumaq.clients.fields import blocks, listed, mapping, text
from khipumaq.clients.parser import DAMAGED_RECORD
from khipumaq.marks import ATTACHMENT_MARK, ATTACHMENT_START, IMAGE_MARK, attachment_mark
from khipumaq.model import Attachment, Json
from khipumaq.text import regex

MAX_BYTES = 20 * 2**20
# What a line that is too long keeps of its attachments together.
MAX_BYTES_IN_LONG_LINE = 24 * 2**20

# What `drop_excess` leaves of some data. It is base64 too, so that it is found as the data was.
_EXCESS = base64.b64encode(b"khipumaq left this data out, since its line was over the limit.")
_EXCESS_TEXT = _EXCESS.decode()

# Matches, in a raw line, every whole record that `detach` would change.
TRIGGER = rf'"base64"|;base64,|"mime(?:Type)?"|"url": ?"data:|"file_data"|{_EXCESS_TEXT[:16]}'

_DATA_URL = regex(r"data:(?:image/[\w.+-]+|application/pdf);base64,[A-Za-z0-9+/=]{64,}")
_URL_START = regex(r"data:([^;,]*)[^,'\"]{0,200};base64,")
_IMAGE_FIELDS = ("image_url", "images")
_URL_FIELDS = (*_IMAGE_FIELDS, "url", "file_data")
_PROMPTS = ("user", "user_message", "user.message", "UserMessage", "queue-operation")
_TOOL_RESULTS = ("toolUseResult", "tool_use_result")

_DATA_START = regex(rb'"(?:data|base64|file_data)": ?"|;base64,')
_DATA = regex(rb"[A-Za-z0-9+/=]*(?:\\/[A-Za-z0-9+/=]*){0,1000}")
_SHORT_DATA_BYTES = 1024
# In a damaged line, the field that some data belongs to may have been cut off.
_LOOSE_DATA = regex(r'[A-Za-z0-9+/=\\]{200,}|(?<="data":")[A-Za-z0-9+/=\\]{32,}')


class Detached(NamedTuple):
    record: Json
    attachments: tuple[Attachment, ...] = ()
    problem: str = ""


class _Author(Enum):
    """Who supplied a part of a record."""

    UNKNOWN = auto()
    PERSON = auto()
    TOOL = auto()


def detach(record: Json) -> Detached:
    """Put a mark in the place of each image's or PDF's data. Marks stay as they are."""
    if record.get("type") == DAMAGED_RECORD:
        record = record | {"text": _LOOSE_DATA.sub(IMAGE_MARK, text(record.get("text")))}
    detacher = _Detacher()
    record = detacher.walk(record)
    return Detached(record, tuple(detacher.attachments.values()), detacher.problem)


def without_images(record: Json) -> Json:
    return detach(record).record


def reattach(record: Json, find: Callable[[str], bytes | None]) -> Json:
    """Put back the data of each attachment that `find` has. The others keep their marks."""
    attached: Json = _Reattacher(find).walk(record)
    return attached


def named_digests(lines: bytes) -> list[str]:
    """Return the digests of the attachments that some archive lines name."""
    if ATTACHMENT_START.encode() not in lines:
        return []
    return ATTACHMENT_MARK.findall(lines.decode(errors="replace"))


def attachment_of(data: bytes) -> Attachment:
    return Attachment(hashlib.sha256(data).hexdigest(), data)


class _Walker:
    """Copies a JSON value, and hands each of its strings to the method for its kind."""

    def attached(self, start: str, encoded: str) -> str:
        """Replace an image or PDF of the person's. `start` is that of its URL, if it is one."""
        raise NotImplementedError

    def other_data(self, value: str) -> str:
        return value

    def words(self, value: str) -> str:
        return value

    def walk(self, value: Any, author: _Author = _Author.UNKNOWN, field: str = "") -> Any:
        if isinstance(value, str):
            return self._string(value, author, field)
        if isinstance(value, list):
            # Gemini CLI sends a tool's image beside its result, in the person's name.
            if any(isinstance(item, dict) and "functionResponse" in item for item in value):
                author = _Author.TOOL
            return [self.walk(item, author, field) for item in value]
        if not isinstance(value, dict):
            return value
        author, data = _author_of(value, author, field), _data_field(value)
        return {
            name: self._data(item, author, value)
            if name == data and isinstance(item, str)
            else self.walk(item, author, name)
            for name, item in value.items()
        }

    def _data(self, value: str, author: _Author, block: Json) -> str:
        url = _URL_START.match(value)
        named = block.get("media_type") or block.get("mimeType") or block.get("mime")
        media = url[1] if url else text(named)
        if author is not _Author.PERSON or not (_is_kept(media) or not media):
            return self.other_data(value)
        return self.attached(url[0], value[url.end() :]) if url else self.attached("", value)

    def _string(self, value: str, author: _Author, field: str) -> str:
        if author is _Author.PERSON and field in _URL_FIELDS:
            url = _URL_START.match(value)
            # Codex names no type for an image whose file has an unusual name.
            if url and (_is_kept(url[1]) or field in _IMAGE_FIELDS):
                return self.attached(url[0], value[url.end() :])
            if field == "file_data":
                return self.other_data(value) if url else self.attached("", value)
        return self.words(value)


class _Detacher(_Walker):
    def __init__(self) -> None:
        self.attachments: dict[str, Attachment] = {}
        self.problem = ""

    def attached(self, start: str, encoded: str) -> str:
        if encoded.startswith(ATTACHMENT_START) and len(encoded) < _SHORT_DATA_BYTES:
            return start + encoded
        data = _decoded(encoded)
        if encoded.startswith(_EXCESS_TEXT) or len(data) > MAX_BYTES:
            self.problem = (
                f"an attachment was dropped, since it is over {MAX_BYTES >> 20} MiB or its prompt"
                f" has over {MAX_BYTES_IN_LONG_LINE >> 20} MiB of them; the typed words were kept"
            )
            return IMAGE_MARK
        if not data:
            return IMAGE_MARK
        attachment = attachment_of(data)
        self.attachments[attachment.digest] = attachment
        return start + attachment_mark(attachment.digest)

    def other_data(self, value: str) -> str:
        return IMAGE_MARK

    def words(self, value: str) -> str:
        if ";base64," in value:
            value = _DATA_URL.sub(IMAGE_MARK, value)
        if _EXCESS_TEXT in value:
            self.problem = self.problem or "encoded data was dropped from a line that is too long"
            value = value.replace(_EXCESS_TEXT, IMAGE_MARK)
        return value


class _Reattacher(_Walker):
    def __init__(self, find: Callable[[str], bytes | None]) -> None:
        self._find = find

    def attached(self, start: str, encoded: str) -> str:
        mark = ATTACHMENT_MARK.fullmatch(encoded)
        if mark and (data := self._find(mark[1])) and attachment_of(data).digest == mark[1]:
            encoded = base64.b64encode(data).decode()
        return start + encoded


def _decoded(encoded: str) -> bytes:
    """Return the data, or nothing if this is not base64.

    Line breaks and missing padding do no harm.
    """
    encoded = "".join(encoded.split())
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), "-_", validate=True)
    except ValueError:
        return b""


def _is_kept(media_type: str) -> bool:
    # Encoded text would escape redaction.
    return media_type.lower().startswith(("image/", "application/pdf"))


def _author_of(block: Json, outer: _Author, field: str) -> _Author:
    """Tell who supplied a block.

    Clients put tool results in the person's messages, so all that is inside one is the tool's.
    """
    kind = block.get("type")
    if outer is _Author.TOOL or field in _TOOL_RESULTS or kind in ("tool_result", "tool_use"):
        return _Author.TOOL
    if block.get("isMeta") is True:
        # Claude Code's Read tool sends a PDF like this. So does a command, with words and images.
        parts = blocks(mapping(block.get("message")).get("content"))
        if "sourceToolUseID" in block or not any("text" in part for part in parts):
            return _Author.TOOL
    if kind == "attachment":
        # A prompt typed in mid-turn, or a file named with `@`.
        is_own = mapping(block.get("attachment")).get("type") in ("queued_command", "file")
        return _Author.PERSON if is_own else _Author.TOOL
    if kind == "session.binary_asset":
        # Copilot CLI writes each image as an event of its own, and describes only a tool's.
        return _Author.TOOL if mapping(block.get("data")).get("description") else _Author.PERSON
    # Of OpenCode 1's messages, only prompts are archived together with their parts.
    is_opencodes = (kind == "message" and listed(block.get("parts"))) or (
        kind == "session_message" and block.get("kind") == "user"
    )
    is_prompt = kind in _PROMPTS or block.get("role") == "user" or is_opencodes
    return _Author.PERSON if is_prompt else outer


def _data_field(block: Json) -> str | None:
    """Return the name of the field that holds this block's encoded data, if it has any."""
    kind = text(block.get("type"))
    if kind == "base64" or _is_data(kind, block):
        return "data"
    for name in ("url", "uri") if kind == "file" else ():
        if text(block.get(name)).startswith("data:"):
            return name
    return "base64" if kind.startswith("image/") or "filePath" in block else None


def _is_data(kind: str, block: Json) -> bool:
    if "mimeType" not in block:
        # OpenCode 2's attachments have no type.
        return not kind and "mime" in block and "source" in block
    if "type" in block:
        return kind in ("image", "blob", "resource", "")
    # Gemini's `inlineData` has no type, and no other fields.
    return block.keys() <= {"mimeType", "data", "displayName"}


def drop_excess(line: bytearray, rest: Iterable[bytes], limit: int) -> bool:
    """Append the rest of a long line, and leave out the encoded data that is over the limits.

    Returns False, and reads no further, once all else in the line is over `limit` bytes.
    """
    room, largest = (-(-size // 3) * 4 for size in (MAX_BYTES_IN_LONG_LINE, MAX_BYTES))
    # Where the scan is, and where the data began that it is in.
    at, start, is_dropped, kept = 0, None, False, 0
    for piece in chain([b""], rest):
        line += piece
        while at < len(line) - 1:
            if start is None:
                if not (found := _DATA_START.search(line, at)):
                    # The next piece may complete a start.
                    at = max(at, len(line) - 20)
                    break
                start = at = found.end()
            at = _end_of_data(line, at)
            if is_dropped or at - start > max(_SHORT_DATA_BYTES, min(room - kept, largest)):
                line[start:at], at, is_dropped = _EXCESS, start + len(_EXCESS), True
            if at < len(line) - 1:
                kept += 0 if at - start <= _SHORT_DATA_BYTES else at - start
                start, is_dropped = None, False
        if len(line) - kept - (0 if start is None else at - start) > limit:
            return False
    return True


def _end_of_data(line: bytearray, at: int) -> int:
    # Matching a bounded stretch at a time keeps the memory of the search small.
    while (found := _DATA.match(line, at)) and found.end() > at:
        at = found.end()
    return at
