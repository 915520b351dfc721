"""A file's path as any clone of its repository would end it."""

from collections.abc import Iterator, Sequence

from khipumaq.model import Origin
from khipumaq.patterns import regex

_ABSOLUTE = regex(r"(?:~|[A-Za-z]:)?/[^/]+/.")
_POSITION = regex(r"(?::[0-9]+){1,2}:?\Z")


def endings(word: str, origins: Sequence[Origin]) -> Iterator[str]:
    """For an absolute path: its part inside a known folder, or else ever shorter ends of it."""
    path = _POSITION.sub("", word.strip("\"'`(),;").replace("\\", "/"))
    if not _ABSOLUTE.match(path):
        return
    folders = {f.replace("\\", "/").rstrip("/") for o in origins for f in (o.cwd, o.checkout) if f}
    if inside := [path[len(folder) + 1 :] for folder in folders if path.startswith(f"{folder}/")]:
        yield min(inside, key=len)
        return
    parts = path.split("/")
    # A bare name is too little, unless it is evidently a file's.
    shortest = 1 if "." in parts[-1] else 2
    yield from ("/".join(parts[start:]) for start in range(2, len(parts) - shortest + 1))
