"""The [database] section: where the fleet store is, and how to log in."""

import base64
import difflib
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from khipumaq import times
from khipumaq.config import ini
from khipumaq.config.table import names_in
from khipumaq.errors import ConfigError
from khipumaq.system.files import replace_private
from khipumaq.system.paths import Dirs
from khipumaq.text import regex

DEFAULT_PORT = 8529
DEFAULT_NAME = "khipumaq"
SILENT_AFTER = timedelta(days=7)

# Both stand unescaped in URLs.
DATABASE_NAME = regex(r"_system|[A-Za-z][\w-]{0,63}", re.ASCII)
USER_NAME = regex(r"\w[\w.@-]{0,99}", re.ASCII)

_KEYS = names_in("database")
LOGIN_KEYS = tuple(key for key in _KEYS if key != "silent_after")
# Nobody types `ca`, and every short name is close to it.
_TYPED = [key for key in _KEYS if key != "ca"]
# Names from other programs. Ignoring one of the first would send the password in the clear.
_MEANT = {"ssl": "tls", "https": "tls", "ca_cert": "ca_file", "user": "user_name"}
_CERTIFICATE = regex(r"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")
_HOST = regex(r"[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|[0-9a-f:.]*:[0-9a-f:.]+", re.ASCII)


@dataclass(frozen=True)
class Database:
    host: str
    port: int
    name: str
    user: str
    # The ways to read what was written, the likeliest first.
    passwords: tuple[str, ...] = field(repr=False)
    tls: bool = False
    ca_file: Path | None = None
    silent_after: timedelta = SILENT_AFTER
    # Where to correct these, as a message says it.
    set_in: str = ""
    login_set_in: str = ""
    # Whose login it is likely to be, and the file that remembers whose it turned out to be.
    person: str = field(default="", compare=False)
    person_file: Path | None = field(default=None, compare=False)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}"


def read_passwords(written: str) -> tuple[str, ...]:
    """Return the ways to read a written password.

    khipumaq 0.1 doubles a percent sign, and keeps quotes.
    """
    readings = []
    for text in (ini.unquoted(written), written):
        if "%" not in text.replace("%%", ""):
            readings.append(text.replace("%%", "%"))
        readings.append(text)
    return tuple(dict.fromkeys(filter(None, readings)))


def read_database(section: Mapping[str, str], dirs: Dirs, path: Path) -> Database:
    """Read the section. `path` is where it stands."""
    _refuse_slips(path, section)
    given = {key: ini.plain(section[key]) for key in _KEYS if key in section}
    passwords = read_passwords(section.get("user_password", ""))
    given["user_password"] = "set" if passwords else ""
    if missing := [key for key in ("host", "user_name", "user_password") if not given.get(key)]:
        raise ConfigError(
            f"{path}: [database] lacks `{missing[0]}`. Add it, or run `khipumaq fleet init`."
        )
    try:
        scheme, host, port = read_address(given["host"])
    except ValueError:
        raise _wrong(path, "host", "a host name or an address, with no login or path") from None
    if written := given.get("port"):
        port = int(written) if re.fullmatch(r"[0-9]{1,5}", written) else 0
        if not 0 < port < 2**16:
            raise _wrong(path, "port", "a number from 1 to 65535")
    name = given.get("database") or DEFAULT_NAME
    if not DATABASE_NAME.fullmatch(name):
        raise _wrong(path, "database", "a letter, then letters, digits, `_` or `-`")
    silent_after = times.read_span(given.get("silent_after") or "7d")
    if not silent_after:
        raise _wrong(path, "silent_after", "a length of time such as 36h, 30d or 6w")
    ca_file = path.parent / dirs.expand(given["ca_file"]) if given.get("ca_file") else None
    if given.get("ca") and not ca_file:
        ca_file = _ca_as_file(given["ca"], dirs, path)
    tls = _uses_tls(path, given.get("tls", ""), implied=scheme == "https" or bool(ca_file))
    return Database(
        host, port, name, given["user_name"], passwords, tls, ca_file, silent_after, str(path)
    )


def ca_setting(ca_file: Path) -> str:
    """Return a PEM file's certificates as the value of `ca`. A key in that file is left out."""
    found = _CERTIFICATE.findall(ca_file.read_text(errors="replace"))
    return " ".join("".join(each.split()) for each in found)


def _ca_as_file(written: str, dirs: Dirs, path: Path) -> Path:
    """Write the certificates out, since the HTTP library takes only a file."""
    import ssl

    try:
        found = [base64.b64decode(each, validate=True) for each in written.split()]
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(found))
    except (ValueError, ssl.SSLError):
        expected = "a certificate as `fleet add-user` writes it; for a file's name, use `ca_file`"
        raise _wrong(path, "ca", expected) from None
    text = "".join(map(ssl.DER_cert_to_PEM_cert, found)).encode()
    file = dirs.state / f"ca-{hashlib.sha256(text).hexdigest()[:16]}.pem"
    try:
        if not file.exists():
            replace_private(file, text)
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}. Make that possible.") from None
    return file


def read_address(text: str) -> tuple[str, str, int]:
    """Return the scheme, host and port of a URL or of a bare host. Raises ValueError."""
    if text.count(":") > 1 and _HOST.fullmatch(text.lower()):
        text = f"[{text}]"
    parts = urlsplit(text if "://" in text else f"//{text}")
    extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
    if parts.scheme not in ("", "http", "https") or extras:
        raise ValueError
    if not _HOST.fullmatch(host := parts.hostname or ""):
        raise ValueError
    return parts.scheme, host, parts.port or DEFAULT_PORT


def _uses_tls(path: Path, written: str, implied: bool) -> bool:
    tls = ini.switch(path, "`tls` under [database]", written) if written else implied
    if implied and not tls:
        raise ConfigError(
            f"{path}: `tls` is off, but `ca_file` or an https host is set. Change one of them."
        )
    return tls


def _refuse_slips(path: Path, section: Mapping[str, str]) -> None:
    for key, value in section.items():
        if key in _KEYS and "\n" in value.strip():
            raise ConfigError(
                f"{path}: `{key}` under [database] runs on into the next line. Remove the spaces"
                " at the start of that line."
            )
        # A file shared with other programs has keys of theirs.
        near = [_MEANT[key]] if key in _MEANT else difflib.get_close_matches(key, _TYPED, 1)
        if "tls" in key or "ssl" in key:
            near = ["ca_file" if "ca" in key else "tls"]
        if key not in _KEYS and near and near[0] not in section:
            raise ConfigError(
                f"{path}: [database] has no setting {ini.shown(key)}. Did you mean `{near[0]}`?"
            )


def _wrong(path: Path, key: str, expected: str) -> ConfigError:
    return ConfigError(f"{path}: `{key}` under [database] must be {expected}. Correct it.")


def write_database(
    path: Path, database: Database, person: str = "", is_ephemeral: bool = False
) -> None:
    """Write the `[database]` section with the CA inside, and whatever else is given."""
    password = database.passwords[0]
    login: dict[str, str | None] = {
        "host": database.host,
        "port": str(database.port),
        "database": database.name,
        "user_name": database.user,
        # Doubled, since `read_passwords` tries `%%` as one sign first.
        "user_password": password if password.isalnum() else f'"{password.replace("%", "%%")}"',
    }
    if database.tls:
        login["tls"] = "yes"
    if database.ca_file:
        login |= {"ca_file": None, "ca": ca_setting(database.ca_file)}
    own = ({"person": f'"{person}"'} if person else {}) | (
        {"ephemeral": "yes"} if is_ephemeral else {}
    )
    ini.write_values(path, {"khipumaq": own, "database": login} if own else {"database": login})
