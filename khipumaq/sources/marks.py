"""The marks that stand in the archive in the place of an image or a PDF."""

from khipumaq.patterns import regex

# Its data was not kept.
IMAGE_MARK = "[image removed]"
# Its data is the attachment with this SHA-256, on the machine where it was attached.
ATTACHMENT_START = "[attachment:"
ATTACHMENT_MARK = regex(r"\[attachment:([0-9a-f]{64})\]")
_WITH_URL = regex(rf"(?:data:[^,'\"]*,)?{ATTACHMENT_MARK.pattern}")


def attachment_mark(digest: str) -> str:
    return f"{ATTACHMENT_START}{digest}]"


def without_digests(text: str) -> str:
    """The text as it is where no attachment is kept. Keys must not depend on which are."""
    return _WITH_URL.sub(IMAGE_MARK, text)
