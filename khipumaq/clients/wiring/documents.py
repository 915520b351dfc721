"""Other programs' files, changed in memory. Nothing here writes to the disk."""

import json
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli
from tomlkit.exceptions import ParseError

from khipumaq.clients.wiring import jsonc, toml
from khipumaq.errors import KhipumaqError
from khipumaq.system.installed import Original
from khipumaq.text import decode_unicode


class FileError(KhipumaqError):
    """A client's file cannot be changed safely, and is left alone."""


def read(path: Path) -> bytes | None:
    try:
        # Writing would replace a device, such as the /dev/null that a masked unit links to.
        if not stat.S_ISREG(path.stat().st_mode):
            raise FileError(f"{path} is not an ordinary file, so it was left alone. Move it aside.")
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def decoded(data: bytes | None) -> str:
    """Decode a file so that bytes which are no UTF-8 are written back as they were."""
    return decode_unicode(data or b"", "surrogateescape")


class Document:
    """A file's text, which is None if there is to be no such file."""

    def __init__(self, path: Path, original: bytes | None = None) -> None:
        self.path, self.on_disk = path, read(path)
        try:
            # What the file said before we first changed it.
            self._original = decoded(original)
            text = decoded(self.on_disk)
        except UnicodeDecodeError:
            raise FileError(
                f"{path} was left alone: it is damaged UTF-16. Save it as UTF-8, then try again."
            ) from None
        self._crlf = 0 < text.count("\r\n") == text.count("\n")
        text = text.replace("\r\n", "\n") if self._crlf else text
        self.text = self.text_on_disk = None if self.on_disk is None else text

    def encoded(self) -> bytes | None:
        """Encode as UTF-8 without a BOM, since clients ignore or wipe a file that has one."""
        if self.text is None:
            return None
        text = self.text.replace("\n", "\r\n") if self._crlf else self.text
        return text.encode("utf-8", "surrogateescape")

    def unusable(self, reason: str) -> FileError:
        return FileError(
            f"{self.path} was left alone: {reason}. Correct it, then run the command again."
        )


def _at(value: Any, keys: jsonc.Keys) -> Any:
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


class Structured(Document):
    """A settings file, in which a value is addressed by the keys that lead to it."""

    # The text last parsed, with its value: .claude.json grows to many megabytes.
    _known: tuple[str, dict[str, Any]] | None = None

    def get(self, *keys: str | int) -> Any:
        text = self.text or ""
        if self._known is None or self._known[0] != text:
            self._known = text, self._parsed(text)
        return _at(self._known[1], keys)

    def table(self, *keys: str) -> dict[str, Any]:
        """Return the table at these keys, empty if it is missing.

        Any other value there is not replaced.
        """
        if keys:
            self.table(*keys[:-1])
        value = self.get(*keys)
        if value is not None and not isinstance(value, dict):
            raise self.unusable(f"`{'.'.join(keys)}` does not hold named settings")
        return value or {}

    def put(self, keys: tuple[Any, ...], value: object) -> None:
        """Make it equal to the value, touching only the parts that differ."""
        old = self.get(*keys)
        if isinstance(old, dict) and isinstance(value, dict):
            for key, inner in value.items():
                self.put((*keys, key), inner)
            for key in old.keys() - value.keys():
                self._remove((*keys, key))
        elif old != value:
            self._put(keys, value)

    def remove(self, *keys: str | int) -> None:
        """Take it out, and with it each container that was there only for it."""
        if self.get(*keys) is None:
            return
        self._remove(keys)
        if len(keys) > 1 and not self.get(*keys[:-1]) and not self._was_there(keys[:-1]):
            self.remove(*keys[:-1])

    def _was_there(self, keys: jsonc.Keys) -> bool:
        return _at(self._parsed(self._original), keys) in ({}, [])

    def _parsed(self, text: str) -> dict[str, Any]:
        raise NotImplementedError

    def _put(self, keys: tuple[Any, ...], value: object) -> None:
        raise NotImplementedError

    def _remove(self, keys: tuple[Any, ...]) -> None:
        raise NotImplementedError


class Json(Structured):
    def _loads(self, text: str) -> Any:
        return json.loads(text)

    def _parsed(self, text: str) -> dict[str, Any]:
        try:
            value = {} if jsonc.is_blank(text) else self._loads(text)
        except (ValueError, RecursionError) as error:
            raise self.unusable(f"it is not valid JSON ({error})") from None
        if not isinstance(value, dict):
            raise self.unusable("it is not a JSON object")
        return value

    def _put(self, keys: tuple[Any, ...], value: object) -> None:
        text = self.text or ""
        if jsonc.is_blank(text):
            text = f"{text.rstrip()}\n{{}}\n".lstrip()
        while self.get(*keys[:-1]) is None:
            value = {keys[-1]: value} if isinstance(keys[-1], str) else [value]
            keys = keys[:-1]
        self.text = jsonc.put(text, keys, value)

    def _remove(self, keys: tuple[Any, ...]) -> None:
        self.text = jsonc.remove(self.text or "", keys)
        if isinstance(keys[-1], str) and keys[-1] in self.get(*keys[:-1]):
            # The name was there twice.
            self._remove(keys)


class JsonWithComments(Json):
    def _loads(self, text: str) -> Any:
        return jsonc.loads(text)


class Toml(Structured):
    def _parsed(self, text: str) -> dict[str, Any]:
        try:
            return tomli.loads(text)
        except (ValueError, RecursionError) as error:
            raise self.unusable(f"it is not valid TOML ({error})") from None

    def _put(self, keys: tuple[Any, ...], value: object) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self.put((*keys, key), inner)
        else:
            self._edit(toml.put, keys, value)

    def _remove(self, keys: tuple[Any, ...]) -> None:
        self._edit(toml.remove, keys)

    def _edit(self, edit: Callable[..., str], *arguments: object) -> None:
        try:
            self.text = edit(self.text or "", *arguments)
        except ParseError as error:
            # tomlkit refuses a little that tomli reads, such as deep nesting.
            raise self.unusable(f"it cannot be edited ({error})") from None


_Kind = TypeVar("_Kind", bound=Document)


class Drafts:
    """The documents that have been opened, each read once."""

    def __init__(self, originals: Mapping[str, Original]) -> None:
        self._originals = originals
        self.documents: dict[Path, Document] = {}

    def open(self, path: Path, kind: type[_Kind]) -> _Kind:
        if path not in self.documents:
            original = self._originals.get(str(path))
            backup = read(original.backup) if original and original.backup else None
            self.documents[path] = kind(path, backup)
        document = self.documents[path]
        assert isinstance(document, kind)
        return document

    def texts(self) -> dict[Path, str | None]:
        """Return the texts of the documents that differ from the disk."""
        return {p: d.text for p, d in self.documents.items() if d.text != d.text_on_disk}

    def go_back_to(self, texts: Mapping[Path, str | None]) -> None:
        for path, document in self.documents.items():
            document.text = texts.get(path, document.text_on_disk)
