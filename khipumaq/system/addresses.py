"""One spelling for a remote's URL, and for a folder. A hook uses it, so it is light."""

from pathlib import Path

from khipumaq.text import regex

_URL = regex(r"(?:[\w+]+://)?(?:[^/]*@)?([^/:]{2,})(?::\d+/|[:/])/*(.+?)(?:\.git)?/*")


def repository_of(remote: str) -> str:
    """Return `host/owner/name`, the same for every spelling of the URL, without credentials."""
    found = None if remote.startswith(("/", ".", "file:")) else _URL.fullmatch(remote)
    return f"{found[1].lower()}/{found[2]}" if found else ""


def below(home: Path, folder: str) -> str:
    """Write out the `~` with which a command may have named a folder."""
    return f"{home}{folder[1:]}" if folder.partition("/")[0] == "~" else folder
