"""Changes values in TOML one statement at a time, and leaves every other line.

tomlkit is given single statements only. Given the whole file, it counts a comment above a table as
part of the table before, and deletes it with that one.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import tomli
import tomlkit

Keys = tuple[str, ...]


class _Statement(NamedTuple):
    text: str
    table: Keys
    # The whole name of the table or value that it defines; empty for a comment or a blank line.
    keys: Keys
    is_header: bool = False


def put(text: str, keys: Keys, value: object) -> str:
    """Set a value that is no table. A new table goes at the end."""
    statements = list(_statements(text))
    texts = [statement.text for statement in statements]
    for number, statement in enumerate(statements):
        if statement.keys and not statement.is_header and _starts(keys, statement.keys):
            document, container = _opened(statement, keys)
            container[keys[-1]] = value
            texts[number] = tomlkit.dumps(document)
            return "".join(texts)
    table = keys[:-1]
    for number, statement in reversed(list(enumerate(statements))):
        if _starts(statement.keys, table) and _starts(table, statement.table):
            line = _assignment(keys[len(statement.table) :], value)
            texts[number] = _followed_by(statement.text, line)
            return "".join(texts)
    block = f"[{_name(table)}]\n{_assignment(keys[-1:], value)}"
    return _followed_by(text, f"\n{block}") if text else f"{block}\n"


def remove(text: str, keys: Keys) -> str:
    """Take out a value or a table that exists. Comments on lines of their own stay."""
    kept: list[str] = []
    for statement in _statements(text):
        if _starts(statement.keys, keys):
            if statement.is_header and kept and not kept[-1].strip():
                kept.pop()
        elif statement.keys and not statement.is_header and _starts(keys, statement.keys):
            document, container = _opened(statement, keys)
            del container[keys[-1]]
            kept.append(tomlkit.dumps(document))
        else:
            kept.append(statement.text)
    return "".join(kept) if text.endswith("\n") else re.sub(r"\r?\n\Z", "", "".join(kept))


def _statements(text: str) -> Iterator[_Statement]:
    table: Keys = ()
    pending = ""
    for line in re.findall(r".*\n|.+", text):
        pending += line
        try:
            defined = tomli.loads(pending)
        except tomli.TOMLDecodeError:
            # The value goes on in the next line.
            continue
        if pending.lstrip().startswith("["):
            table = _only_keys(defined)
            yield _Statement(pending, table, table, is_header=True)
        else:
            yield _Statement(pending, table, table + _assigned_keys(pending) if defined else ())
        pending = ""


def _assigned_keys(statement: str) -> Keys:
    # The first equals sign may be inside a quoted key.
    for sign in re.finditer("=", statement):
        with suppress(tomli.TOMLDecodeError):
            return _only_keys(tomli.loads(f"{statement[: sign.end()]} 0"))
    raise AssertionError("an assignment has an equals sign")


def _only_keys(defined: object) -> Keys:
    if not isinstance(defined, dict) or not defined:
        return ()
    ((key, inner),) = defined.items()
    return (key, *_only_keys(inner))


def _opened(statement: _Statement, keys: Keys) -> tuple[tomlkit.TOMLDocument, Any]:
    """Return the statement as a document, and in it the table that has the last of the keys."""
    document = tomlkit.parse(statement.text)
    container: Any = document
    for key in keys[len(statement.table) : -1]:
        if key not in container:
            container[key] = tomlkit.inline_table()
        container = container[key]
    return document, container


def _starts(keys: Keys, start: Keys) -> bool:
    return keys[: len(start)] == start


def _name(keys: Keys) -> str:
    return ".".join(tomlkit.key(key).as_string().strip() for key in keys)


def _assignment(keys: Keys, value: Any) -> str:
    return f"{_name(keys)} = {tomlkit.item(value).as_string()}"


def _followed_by(text: str, lines: str) -> str:
    """Append the lines. The result ends with a newline if the text did."""
    return f"{text}{lines}\n" if text.endswith("\n") else f"{text}\n{lines}"
