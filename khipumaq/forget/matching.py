"""Finds a text wherever a search for it as a phrase would, and however JSON has spelled it.

So accents count for nothing, and neither does what stands between its words.
"""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec

from khipumaq.clients.lines import UnreadableError, decode_line, open_stream
from khipumaq.clients.source import Source, walk
from khipumaq.clients.table import all_sources
from khipumaq.config import Settings
from khipumaq.errors import UsageError
from khipumaq.ingest.sweep import discover
from khipumaq.model import Episode, Origin
from khipumaq.progress import Progress
from khipumaq.redaction.known import MAX_BYTES, MIN_BYTES
from khipumaq.redaction.spans import MARK, has_mark
from khipumaq.store.terms import HUMP, fold
from khipumaq.text import encodable, regex, without_escapes

# A record, a tool's arguments in it, and a JSON file quoted in those.
_NESTING = 3
# Each starts with one plain character, which lets `re` skip to it.
_COLOUR = r"\[[0-?]*[ -/]*[@-~]"
_HALF = r"[dD][89abAB][0-9a-fA-F]{2}\\{1,8}u"
# Nesting doubles an escape's backslash. Any beyond 1, 2, 4 or 8 belong to the text before it.
_ESCAPE = rf"\\(?:\\|\\{{3}}|\\{{7}})?u(?:001[bB]{_COLOUR}|(?:{_HALF})?[0-9a-fA-F]{{4}})"
_NOT_ASCII = r"[^\x00-\x7f]"
# What is read as something else: in plain text, in text that is itself JSON, and in code.
_IN_PLAIN = rf"\x1b{_COLOUR}|{_NOT_ASCII}"
_IN_JSON = rf"{_IN_PLAIN}|{_ESCAPE}|\\{{1,8}}[nrt]"
_IN_CODE = rf"{_IN_JSON}|{HUMP}"
_ESCAPES = regex(_ESCAPE)
_RUNS = regex(rf"{_NOT_ASCII}{_NOT_ASCII}*")
_ACCENTS = regex(r"(?:[\u0300-\u036f]|\\{1,8}u03[0-6][0-9a-fA-F])+")
_WORD = regex(r"[^\W_]+")
_BETWEEN_WORDS = r"[\W_]{1,40}?"
# With the numbers of a listing.
_BETWEEN_LINES = rf"{_BETWEEN_WORDS}(?:\d{{1,7}}{_BETWEEN_WORDS})??"
_ANY_GAP = r"(?:\\[nrtbf]|[\W\d_]){0,1000}?"
# A word of this length is not inside another by chance, nor such a rest beside a mark.
_UNMISTAKABLE, _SHORTEST_REST = 10, 5
_CLUE_WORDS = 20
# A search finds a word in its other forms too.
_WORD_END = r"(?=(?:s|es|ed|ing)?(?![a-zA-Z0-9]))"

_DEPTH = 6


class TextMatcher:
    def __init__(self, text: str, ignore_case: bool = False, with_remains: bool = False) -> None:
        """With `with_remains`, also find what is left of the text beside a redaction mark."""
        self._with_remains = with_remains
        if len(encodable(text).strip().encode()) < MIN_BYTES:
            raise UsageError(
                f"The text is under {MIN_BYTES} bytes, so nearly every session would match. Give"
                " more of it."
            )
        if len(encodable(text).encode()) > MAX_BYTES:
            raise UsageError(f"The text is over {MAX_BYTES >> 10} KiB. Give one line of it.")
        self.text, self.ignores_case = encodable(text), ignore_case
        forms = {self.text, *(unicodedata.normalize(form, self.text) for form in ("NFC", "NFD"))}
        for _ in range(_NESTING):
            forms |= {json.dumps(f, ensure_ascii=a)[1:-1] for f in forms for a in (True, False)}
        self._forms = sorted(forms, key=len, reverse=True)
        self._phrases = [
            (reading, self._phrase(_read(self.text, reading, self._folded)[0]))
            for reading in (_IN_PLAIN, _IN_JSON, _IN_CODE)
        ]
        # It finds every spelling and little else, at a fraction of the cost.
        words = _WORD.findall(_rough(_read(self.text, _IN_CODE, _folded)[0]))
        self._clue = re.compile(_ANY_GAP.join(map(re.escape, words[:_CLUE_WORDS])))

    def spellings(self, text: str, as_words: bool = False) -> set[str]:
        """Return the pieces of this text that match.

        A short one counts inside a word only as it was given, and with `as_words` not at all.
        """
        found = set(self._remains(text) if self._with_remains else ())
        for part in MARK.split(text) if self._may_be_in(text) else ():
            found.update(form for form in self._forms if form in part and not as_words)
            for reading, phrase in self._phrases:
                read, place = _read(part, reading, self._folded)
                spans = (each.span() for each in phrase.finditer(read))
                found.update(part[place(start, 0) : place(end, 1)] for start, end in spans)
        return {each for each in found if MIN_BYTES <= len(each.encode()) <= MAX_BYTES}

    def spellings_in_lines(self, plain: bytes, as_words: bool = False) -> set[str]:
        """Return the matches in the names and values of these JSON lines."""
        text = plain.decode(errors="replace")
        lines = list(filter(has_mark, text.split("\n"))) if self._with_remains else []
        if self._may_be_in(text):
            lines += filter(self._may_be_in, text.split("\n"))
        records = [record for line in lines for record in decode_line(line.encode()).records]
        found = {each for value in _strings(records) for each in self.spellings(value, as_words)}
        # The lines of a patch are a list, and each must be replaced by itself.
        patches = ("\n".join(each) for each in _lists(records) if "\n" in self.text)
        pieces = (line for each in patches for s in self.spellings(each) for line in s.split("\n"))
        return found | {piece for piece in pieces if len(piece.encode()) >= MIN_BYTES}

    def is_in(self, text: str) -> bool:
        return bool(self.spellings(text)) or self._is_spelled_in(text)

    def is_in_bytes(self, data: bytes) -> bool:
        """Whether these JSON lines match. Their punctuation is no part of a phrase."""
        text = data.decode(errors="replace")
        return bool(self.spellings_in_lines(data)) or self._is_spelled_in(text)

    def is_in_episode(self, episode: Episode, as_words: bool = False) -> bool:
        texts = [episode.user_message, episode.response, episode.reasoning]
        for step in episode.steps:
            texts += (step.input, step.output, step.command, step.edit, step.folder, *step.paths)
        return self._may_be_in("\n".join(texts)) and any(self.spellings(t, as_words) for t in texts)

    def is_in_origin(self, origin: Origin) -> bool:
        return any(map(self.is_in, places_of(origin)))

    def hidden_in(self, text: str) -> str:
        """Hide the matches in a title or a name, also one that was cut short."""
        folded, wanted = _rough(text.removesuffix("…")), _rough(self.text)
        ends = (folded[at:] for at in range(len(folded) - MIN_BYTES + 1))
        is_cut = text.endswith("…") and any(map(wanted.startswith, ends))
        return "[holds the text]" if is_cut or self.is_in(text) else text

    def _remains(self, text: str) -> Iterator[str]:
        """Find where a rule redacted only the start or the end of the text: its mark with
        the rest.
        """
        whole = self.text
        sizes = range(len(whole) - 1, _SHORTEST_REST - 1, -1)
        for mark in MARK.finditer(text):
            start, end = mark.span()
            sides = (text[end : end + _SHORTEST_REST], text[max(0, start - _SHORTEST_REST) : start])
            if not any(len(side) == _SHORTEST_REST and side in whole for side in sides):
                continue
            after = next((n for n in sizes if text.startswith(whole[-n:], end)), 0)
            before = next((n for n in sizes if text.endswith(whole[:n], 0, start)), 0)
            if after or before:
                yield text[start - before : end + after]

    def _may_be_in(self, text: str) -> bool:
        return self._clue.search(_rough(text)) is not None

    def _is_spelled_in(self, text: str) -> bool:
        if not self._may_be_in(text):
            return False
        case = str.casefold if self.ignores_case else str
        plain = _unescaped(text).replace("\\/", "/")
        return any(case(form) in each for each in {case(text), case(plain)} for form in self._forms)

    def _folded(self, text: str) -> str:
        """Remove accents, and case unless that counts."""
        if self.ignores_case:
            return _folded(text)
        return "".join(_folded(c).upper() if c.isupper() else _folded(c) for c in text)

    def _phrase(self, read: str) -> re.Pattern[str]:
        """Compile a pattern for the text's words with anything between them.

        What stands before or after them must be there.
        """
        words = list(_WORD.finditer(read))
        if not words:
            return re.compile(_punctuation(read) or "(?!)")
        before, after = read[: words[0].start()].strip(), read[words[-1].end() :].strip()
        start = _punctuation(before) + r"\s*" if before else r"(?<![a-zA-Z0-9])"
        end = r"\s*" + _punctuation(after) if after else _WORD_END
        if len(words) == 1 and len(words[0][0]) >= _UNMISTAKABLE:
            start, end = start * bool(before), end * bool(after)
        middle = re.escape(words[0][0]) + "".join(
            (_BETWEEN_LINES if "\n" in self.text else _BETWEEN_WORDS) + re.escape(word[0])
            for word in words[1:]
        )
        return re.compile(start + middle + end, re.IGNORECASE if self.ignores_case else 0)


def places_of(origin: Origin) -> Iterator[str]:
    """Yield the names of an origin's file, folders and project."""
    whose = ("client", "person", "host", "machine_id")
    fields = msgspec.to_builtins(origin)
    return _strings([value for name, value in fields.items() if name not in whose])


def _punctuation(text: str) -> str:
    return r"\\{0,8}".join(map(re.escape, text))


@lru_cache(maxsize=4096)
def _folded(text: str) -> str:
    # Decomposed, so that folding a text in pieces gives what folding it whole does.
    return unicodedata.normalize("NFKD", fold(unicodedata.normalize("NFKD", text)))


def _rough(text: str) -> str:
    """Return the text without case, accents, colours and escapes of characters, made quickly."""
    text = _unescaped(text)
    return (text if text.isascii() else _RUNS.sub(lambda run: _folded(run[0]), text)).lower()


def _unescaped(text: str) -> str:
    return without_escapes(_ESCAPES.sub(lambda found: _meaning(found[0]), text))


@lru_cache(maxsize=4096)
def _meaning(piece: str) -> str:
    """Return what an escape, a colour or a change of case stands for."""
    if not piece or re.fullmatch(r"\\+[nrt]", piece):
        return " "
    if len(piece) == 1:
        return piece
    if "[" in piece:
        return ""
    return encodable(json.loads('"' + re.sub(r"\\+", r"\\", piece) + '"'))


def _read(
    text: str, pieces: str, folded: Callable[[str], str]
) -> tuple[str, Callable[[int, int], int]]:
    """Return the text with these pieces folded, and the way back from a start (0) or an end (1) in
    it.
    """
    # Where each piece starts and ends in what is read, and in the text.
    starts: list[int] = []
    spans: list[tuple[int, int, int]] = []
    shift = 0

    def replace(found: re.Match[str]) -> str:
        nonlocal shift
        new = folded(_meaning(found[0]))
        starts.append(found.start() + shift)
        spans.append((starts[-1] + len(new), *found.span()))
        shift += len(new) - len(found[0])
        return new

    def place(at: int, is_end: int) -> int:
        if not (index := bisect_right(starts, at - is_end)):
            original = at
        else:
            read_end, start, end = spans[index - 1]
            original = (end if is_end else start) if at < read_end else end + at - read_end
        # An accent belongs to the letter before it.
        return accents.end() if is_end and (accents := _ACCENTS.match(text, original)) else original

    return re.sub(pieces, replace, text), place


def _strings(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case dict(fields):
                waiting += (*fields, *fields.values())
            case list(items) | tuple(items):
                waiting += items
            case str(text):
                yield text
            case int(number):
                yield str(number)


def _lists(value: object) -> Iterator[list[str]]:
    """Yield the lists of strings in a JSON value."""
    waiting = [value]
    while waiting:
        match waiting.pop():
            case dict(fields):
                waiting += fields.values()
            case list(items) if all(isinstance(item, str) for item in items):
                yield items
            case list(items):
                waiting += items


def files_holding(matcher: TextMatcher, settings: Settings, progress: Progress) -> list[str]:
    """Return the clients' files that hold the text: transcripts, stored or not, and the files
    beside them.
    """
    files = dict(_files(settings))
    progress.start(len(files))
    found = []
    for path, source in files.items():
        with suppress(OSError, UnreadableError), open_stream(path, source) as stream:
            blocks = (block.data for block in stream.blocks(lambda rest: True))
            if any(matcher.is_in(data.decode(errors="replace")) for data in blocks):
                found.append(encodable(str(path)))
        progress.advance(1)
    return sorted(found)


def _files(settings: Settings) -> Iterator[tuple[Path, Source]]:
    for source in all_sources():
        for root in (*source.roots(settings.dirs), *settings.roots.get(source.folder_owner, ())):
            for folder in (root / name for name in source.folders):
                yield from ((path, source) for path in walk(folder, lambda *_: None, _DEPTH))
    for transcript in discover(settings).transcripts:
        yield transcript.path, transcript.source
        yield transcript.path.with_name(f"{transcript.path.name}-wal"), transcript.source
