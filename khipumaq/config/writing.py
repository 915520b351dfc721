"""Putting a login into a settings file, and leaving the rest of it as it was."""

import os
import re
import tempfile
from pathlib import Path

from khipumaq.config import ini
from khipumaq.config.database import Database

_HEADER = re.compile(r"\s*\[([^\]]+)\]")
_SETTING = re.compile(r"(\s*)([\w-]+)\s*[=:]")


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
    at, margin, is_inside = None, None, False
    for line in lines:
        if header := _HEADER.match(line):
            is_inside = header[1].strip().lower() == "database"
            at = len(kept) + 1 if is_inside else at
        elif is_inside and (setting := _SETTING.match(line)):
            # A line that is indented more than ours would be read as part of our last value.
            margin = setting[1] if margin is None else margin
            if setting[2].lower().replace("-", "_") in values:
                continue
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
