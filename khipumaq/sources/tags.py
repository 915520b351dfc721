"""The XML-like tags that clients wrap around text of their own."""

import re
from collections.abc import Callable


def between(text: str, tag: str) -> str:
    """What the first such tag holds."""
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def tag_stripper(*tags: str) -> Callable[[str], str]:
    """A function that removes these tags, given as patterns, with what they hold.

    Clients put them at the start of a line or at the end of the text. A tag inside a sentence,
    or in a fenced code block, is the person writing about it.
    """
    opening = re.compile(rf"^ {{0,3}}```|<({'|'.join(tags)})(?: [^<>\n]*)?>", re.MULTILINE)

    def strip(text: str) -> str:
        text = text.strip()
        if "<" not in text:
            return text
        kept: list[str] = []
        never_closed: set[str] = set()
        kept_to = position = 0
        fenced = False
        while found := opening.search(text, position):
            position, tag = found.end(), found[1]
            if tag is None:
                fenced = not fenced
                continue
            close = -1 if tag in never_closed else text.find(f"</{tag}>", position)
            if close < 0:
                # The client's, cut short, unless a sentence goes on from it.
                if found.start() == 0 and not text.startswith(" ", position):
                    return ""
                never_closed.add(tag)
                continue
            end = close + len(tag) + 3
            before = text[max(kept_to, found.start() - 20) : found.start()].rstrip(" \t")
            starts_line = not before or before.endswith("\n")
            if (starts_line and not fenced) or end == len(text):
                kept.append(text[kept_to : found.start()])
                kept_to = end
            position = end
        return "".join([*kept, text[kept_to:]]).strip()

    return strip
