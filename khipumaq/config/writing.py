"""Putting a login into a settings file, and leaving the rest of it as it was."""

import os
import re
import tempfile
from pathlib import Path

from khipumaq.config import ini
from khipumaq.config.database import Database


def write_database(path: Path, database: Database) -> None:
    """The file becomes private UTF-8, whatever it was."""
    password = database.passwords[0]
    values = {
        "host": database.host,
        "port": str(database.port),
        "database": database.name,
        "user_name": database.user,
        "user_password": password if password.isalnum() else f'"{password.replace("%", "%%")}"',
    }
    if database.tls:
        values["tls"] = "yes"
    if database.ca_file:
        values["ca_file"] = f'"{database.ca_file}"'
    text = ini.read_text(path) or ""
    lines = _with_values(ini.LINE_END.split(text.rstrip()) if text.strip() else [], values)
    newline = "\r\n" if "\r\n" in text else "\n"
    _replace(path.resolve(), (newline.join(lines) + newline).encode())


def _with_values(lines: list[str], values: dict[str, str]) -> list[str]:
    kept: list[str] = []
    at, margin, setting_indent, is_inside, is_replaced = None, None, None, False, False
    for line in lines:
        content, indent = line.strip(), len(line) - len(line.lstrip())
        if not content or content[0] in "#;":
            kept.append(line)
            continue
        # A line that is indented more than the setting above it is part of that one's value.
        if setting_indent is None or indent <= setting_indent:
            margin = line[:indent] if is_inside and margin is None else margin
            if header := ini.HEADER.match(content):
                is_inside = header[1].strip().lower() == "database"
                at, margin = (len(kept) + 1, None) if is_inside else (at, margin)
            name = re.split("[=:]", content)[0].strip().lower().replace("-", "_")
            setting_indent, is_replaced = None if header else indent, is_inside and name in values
        if not is_replaced:
            kept.append(line)
    if at is None:
        kept += ["", "[database]"] if kept else ["[database]"]
        at = len(kept)
    kept[at:at] = [f"{margin or ''}{key} = {value}" for key, value in values.items()]
    return kept


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
