"""The marks that stand in the place of secrets."""

from khipumaq.patterns import regex

MARK = regex(r"\[redacted:[\w-]+\]")


def has_mark(text: str) -> bool:
    return MARK.search(text) is not None


def replaced_texts(original: str, redacted: str) -> list[str] | None:
    """What each mark stands for, or None if the texts differ in more than their marks."""
    first, *pieces = MARK.split(redacted)
    if not pieces:
        return [] if original == redacted else None
    if not (original.startswith(first) and original.endswith(pieces[-1])):
        return None
    texts, start, end = [], len(first), len(original) - len(pieces[-1])
    for piece in pieces[:-1]:
        if (at := original.find(piece, start + 1, end)) < 0:
            return None
        texts.append(original[start:at])
        start = at + len(piece)
    return [*texts, original[start:end]] if start < end else None
