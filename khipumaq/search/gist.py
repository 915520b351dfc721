"""The opening sentences of a prompt or a reply, to stand for it where room is short."""

from collections.abc import Iterator

from khipumaq.text import one_line, regex

MORE = " …"
# Markdown's fences, rules and table borders say nothing.
_DECORATION = regex(r"(?:```|~~~)[\w+-]*|[-=*_|:─━ ]+")
_MARKUP = regex(r"^#{1,6} +|^[-*•] +|(?<![\w/*])\*\*(?=[\w`\"])|(?<=[^\s/*])\*\*(?![\w/*])")
_FILE_LINK = regex(r"\[([^\[\]]+)\]\(/[^\s()]*\)")
_SENTENCE_END = regex(r"(?<=[^\d\s][.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\bvs\.) |(?<=[。！？])")
_CLOSED = tuple(".!?:;,…。！？")


def gist(text: str, length: int) -> str:
    """Return whole sentences of about `length` characters in all, and `MORE` if others follow.

    A sentence may run over where those before it say too little, as `Done.` does. Only one of over
    twice the length is cut. The gist of a gist is that of the text.
    """
    kept, has_more = "", text.endswith(MORE) or len(text) > length * 16
    for sentence in sentences_of(text.removesuffix(MORE)[: length * 16]):
        says_little = len(kept) < length // 3
        if len(kept + sentence) > length * (2 if says_little else 1):
            if says_little:
                return kept.lstrip() + sentence[:1] * bool(kept) + _start(sentence, length)
            has_more = True
            break
        kept += sentence
    return kept.strip() + MORE * (has_more and not kept.endswith("…"))


def run_on(text: str) -> str:
    """Join a gist's lines, so that the items of a list stay apart."""
    *lines, last = text.split("\n")
    return "".join(line + (" " if line.endswith(_CLOSED) else "; ") for line in lines) + last


def sentences_of(text: str) -> Iterator[str]:
    """Yield each sentence behind the line break or the space that comes before it."""
    for line in text.splitlines():
        line = " ".join(line.split())
        if line and not _DECORATION.fullmatch(line):
            sentences = filter(
                None, _SENTENCE_END.split(_MARKUP.sub("", _FILE_LINK.sub(r"\1", line)))
            )
            yield from ((" " if number else "\n") + each for number, each in enumerate(sentences))


def _start(sentence: str, length: int) -> str:
    start = one_line(sentence, length)
    words = start.rpartition(" ")[0]
    return f"{words}…" if len(words) > length // 2 else start
