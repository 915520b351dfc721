"""What of an episode is searched, through which lens, and how text becomes index terms.

This is done here and not in the database, so that every store matches the same episodes.
A term is a word without case or accents, reduced to its English stem. Scripts written without
spaces become overlapping pairs of characters. Changing any of this needs a `reindex`.
"""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import Stemmer

from khipumaq.model import FILE_READERS, Episode, Step
from khipumaq.text import ends, regex, without_escapes

MAX_TERM_LENGTH = 64
# A term that no query can hold. It stands where a phrase must not run on.
BREAK = "¦"
# Sets the parts of a word apart from its terms, so that one look-up gives both.
_FENCE = "\0"
_MAX_CACHED_WORDS = 250_000

# Thai, Hiragana, Katakana, Han and Hangul.
_UNSPACED = (
    "\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
)
_ACCENTS = "\u0300-\u036f"
# Vowel signs of the scripts of India are not letters to `\w`.
_SIGNS = "\u0900-\u0963\u0966-\u0dff"
WORD = regex(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[{_ACCENTS}{_SIGNS}])+")
_ACCENT = regex(f"[{_ACCENTS}]")
_STROKED = str.maketrans({"ø": "o", "đ": "d", "ł": "l", "ı": "i", "æ": "ae", "œ": "oe"})
HUMP = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_HUMP = regex(HUMP)
ASCII_BREAKS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))

# In characters; of longer text the start and the end are indexed.
MESSAGE_LIMIT = 1_000_000
ECHO_LIMIT = 2_000

# The prompt, in the later episodes of its turn.
ECHO = "echo"
ECHO_WEIGHT = 0.5
# The start of a prompt's first line once more, since that says what the rest is about.
LEAD = "lead"
# In SQLite each term of any column but the first takes two bytes more, so the fullest is first.
COLUMNS = ("tool", "content", "error", "code", "path", ECHO, LEAD)
_SHARES_OF_CONTENT = {ECHO: ECHO_WEIGHT, LEAD: 1.0}
_LEAD_WORDS = 24

_OWN_COMMAND = regex(r"khipumaq\s[^;&|\n]*")


def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", word.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_STROKED)


def written_start(term: str) -> str:
    """Return what every ASCII word with this term starts with.

    The stemmer changes only some endings.
    """
    return term[: max(1, len(term) - 2)] if term.endswith(("e", "i", "l", "y")) else term


def split_humps(text: str) -> str:
    """Split `getUserById` into `get User By Id`."""
    return _HUMP.sub(" ", text)


class Analyzer:
    """Remembers the words it has seen, which makes it fast. Not to be shared between threads."""

    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("english", 0)
        self._known = _Memo(self)

    def index_text(self, text: str) -> str:
        """Return the terms in order, separated by spaces, and then the parts of camelCase words."""
        pieces = self._pieces(without_escapes(text))
        return " ".join(["".join(pieces[::2]), *pieces[1::2]])

    def indexed(self, text: str) -> str:
        """Return `index_text` with one space on each side of every term, to look for phrases in."""
        return f" {' '.join(self.index_text(text).split())} "

    def terms(self, text: str) -> tuple[str, ...]:
        """Return the terms of a phrase."""
        return tuple("".join(self._pieces(text)[::2]).split())

    def parts(self, text: str) -> tuple[str, ...]:
        """Return the terms of a phrase, with camelCase words taken apart."""
        return self.terms(split_humps(text))

    def stem(self, word: str) -> str:
        stem: str = self._stemmer.stemWord(fold(word)[:MAX_TERM_LENGTH])
        # Snowball cuts "rebalance" to "rebal", but "rebalancing" only to "rebalanc".
        return (
            self._stemmer.stemWord(f"{stem}e")
            if stem.endswith(("anc", "enc")) and stem[3:]
            else stem
        )

    def learn(self, run: bytes) -> str:
        """Return the terms of text that holds no ASCII punctuation or space, and any
        parts, fenced.
        """
        if run.isalnum():
            word = run.decode()
            inline, extra = [self.stem(word)], [] if run.islower() else self._humps(word)
        else:
            inline, extra = [], []
            for found in WORD.finditer(unicodedata.normalize("NFKC", run.decode())):
                word = found[0]
                if not found[1]:
                    inline.append(self.stem(word))
                    extra += self._humps(word)
                elif len(word) == 1:
                    inline.append(word)
                else:
                    inline += (word[i : i + 2] for i in range(len(word) - 1))
                    # One character is looked for as the start of a pair, which the last is not.
                    extra.append(word[-1])
        fenced = f"{_FENCE}{BREAK} {' '.join(extra)}{_FENCE}" if extra else ""
        return " ".join(inline) + fenced

    def _pieces(self, text: str) -> list[str]:
        """Return, alternating, some terms in order and the parts of the last of them."""
        if len(self._known) > _MAX_CACHED_WORDS:
            self._known.clear()
        runs = text.encode().translate(ASCII_BREAKS).split()
        return " ".join(map(self._known.__getitem__, runs)).split(_FENCE)

    def _humps(self, word: str) -> list[str]:
        parts = _HUMP.split(word) if len(word) <= MAX_TERM_LENGTH else []
        return [self.stem(part) for part in parts] if len(parts) > 1 else []


class _Memo(dict[bytes, str]):
    def __init__(self, analyzer: Analyzer) -> None:
        self._learn = analyzer.learn

    def __missing__(self, run: bytes) -> str:
        terms = self[run] = self._learn(run)
        return terms


class Passage(NamedTuple):
    column: str
    # What a reader would call it.
    name: str
    text: str


def column_weights(lenses: Mapping[str, float]) -> dict[str, float]:
    """Return the columns' weights, in the order of `COLUMNS`."""
    shares = {column: share * lenses["content"] for column, share in _SHARES_OF_CONTENT.items()}
    return {column: shares[column] if column in shares else lenses[column] for column in COLUMNS}


def passages(episode: Episode) -> Iterator[Passage]:
    yield Passage("content", "response", ends(episode.response, MESSAGE_LIMIT))
    speaker = "brief" if episode.subagent else "prompt"
    if episode.opens_turn:
        yield Passage("content", speaker, ends(episode.user_message, MESSAGE_LIMIT))
    else:
        yield Passage(ECHO, speaker, ends(episode.user_message, ECHO_LIMIT))
    yield Passage("content", "reasoning", episode.reasoning)
    for step in episode.steps:
        if step.recalled:
            yield Passage("tool", "command", _OWN_COMMAND.sub("", step.command))
        else:
            yield from _step_passages(step)


def _step_passages(step: Step) -> Iterator[Passage]:
    # A file's text would crowd out the work done on it.
    is_file_work = bool(step.edit) or step.tool in FILE_READERS
    if step.failed:
        yield Passage("error", "error", step.output)
    if step.paths:
        yield Passage("path", "path", "\n".join(step.paths))
    if step.edit:
        yield Passage("code", "edit", step.edit)
    if step.command:
        yield Passage("tool", "command", step.command.partition("*** Begin Patch")[0])
    elif not is_file_work:
        yield Passage("tool", "tool", f"{step.tool} {step.input}")
    if not step.failed and (step.command or not is_file_work):
        yield Passage("tool", "output", step.output)


def index_columns(episode: Episode, analyzer: Analyzer) -> list[str]:
    """Return the terms of each of `COLUMNS`."""
    texts: dict[str, list[str]] = {column: [] for column in COLUMNS}
    for passage in passages(episode):
        if passage.text:
            texts[passage.column].append(analyzer.index_text(passage.text))
    if episode.opens_turn:
        first_line = episode.user_message[:ECHO_LIMIT].lstrip().partition("\n")[0]
        texts[LEAD].append(analyzer.index_text(" ".join(first_line.split()[:_LEAD_WORDS])))
    return [f" {BREAK} ".join(parts) for parts in texts.values()]
