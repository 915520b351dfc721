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
# Another such term. Every prompt and every reply has it, by which they are listed without a query.
SAID = "§"
# Sets the parts of a word apart from its terms, so that one look-up gives both.
_FENCE = "\0"
_MAX_CACHED_WORDS = 150_000

# Thai, Hiragana, Katakana, Han and Hangul.
_UNSPACED = (
    "\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
)
_ACCENTS = "\u0300-\u036f"
# Vowel signs of the scripts of India are not letters to `\w`.
_SIGNS = "\u0900-\u0963\u0966-\u0dff"
WORD = regex(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[{_ACCENTS}{_SIGNS}])+")
_PLAIN = {"ø": "o", "đ": "d", "ł": "l", "ı": "i", "æ": "ae", "œ": "oe"}
_ACCENTED = regex(f"[{_ACCENTS}{''.join(_PLAIN)}]")
HUMP = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_HUMP = regex(HUMP)
ASCII_BREAKS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))

# In characters; of longer text the start and the end are indexed.
MESSAGE_LIMIT = 1_000_000
ECHO_LIMIT = 400

# The person's prompt, in the episode that it leads. `content` has what the assistant said.
LEAD = "lead"
# The prompt, in the later episodes of its turn.
ECHO = "echo"
# In SQLite each term of any column but the first takes two bytes more, so the fullest is first.
COLUMNS = ("tool", "content", "error", "code", "path", ECHO, LEAD)
# Each column's lens, and the share of that lens's weight that it has.
_LENSES = {ECHO: ("content", 0.5), LEAD: ("content", 1.0)}
# So many words of a prompt's first line count twice, since they say what the rest is about.
_LEAD_WORDS = 24

_LINE_NUMBER = regex(r"\n *\d+[→\t]")
_OWN_COMMAND = regex(r"khipumaq\s[^;&|\n]*")


def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    apart = unicodedata.normalize("NFKD", word.casefold())
    return unicodedata.normalize("NFC", _ACCENTED.sub(lambda c: _PLAIN.get(c[0], ""), apart))


def written_start(term: str) -> str:
    """Return what every ASCII word with this term starts with.

    The stemmer changes only some endings.
    """
    changed = 2 if term.endswith(("ie", "ble")) else term.endswith(("e", "i", "y", "bl"))
    return term[: max(1, len(term) - changed)]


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


class Text(NamedTuple):
    """One piece of an episode, such as its reply or a step's output."""

    column: str
    # What a reader would call it.
    name: str
    text: str
    # The number of its step, from 1.
    step: int = 0


def lens_of(column: str) -> str:
    return _LENSES[column][0] if column in _LENSES else column


def column_weights(lenses: Mapping[str, float]) -> dict[str, float]:
    """Return the columns' weights, in the order of `COLUMNS`."""
    shares = {column: _LENSES.get(column, (column, 1.0)) for column in COLUMNS}
    return {column: lenses[lens] * share for column, (lens, share) in shares.items()}


def texts_of(episode: Episode) -> Iterator[Text]:
    """Yield all of an episode that can be found."""
    yield Text("content", "response", ends(episode.response, MESSAGE_LIMIT))
    name, column = ("brief", "content") if episode.subagent else ("prompt", LEAD)
    if episode.opens_turn:
        yield Text(column, name, ends(episode.user_message, MESSAGE_LIMIT))
    else:
        yield Text(ECHO, name, ends(episode.user_message, ECHO_LIMIT))
    yield Text("content", "reasoning", episode.reasoning)
    for number, step in enumerate(episode.steps, 1):
        if step.recalled:
            yield Text("tool", "command", _OWN_COMMAND.sub("", step.command), number)
        else:
            yield from _texts_of_step(step, number)


def _texts_of_step(step: Step, number: int) -> Iterator[Text]:
    is_read = step.tool in FILE_READERS
    if step.paths:
        yield Text("path", "path", "\n".join(step.paths), number)
    if step.edit:
        yield Text("code", "edit", step.edit, number)
    if step.command:
        yield Text("tool", "command", step.command.partition("*** Begin Patch")[0], number)
    elif not (step.edit or is_read):
        yield Text("tool", "tool", f"{step.tool} {step.input}", number)
    if step.failed:
        yield Text("error", "error", step.output, number)
    elif is_read:
        yield Text("code", "file", _LINE_NUMBER.sub("\n", f"\n{step.output}")[1:], number)
    elif step.command or not step.edit:
        # An editing tool only repeats the edit.
        yield Text("tool", "output", step.output, number)


def index_columns(episode: Episode, analyzer: Analyzer) -> list[str]:
    """Return the terms of each of `COLUMNS`."""
    terms: dict[str, list[str]] = {column: [] for column in COLUMNS}
    for each in texts_of(episode):
        if each.text:
            terms[each.column].append(analyzer.index_text(each.text))
    if episode.response:
        terms["content"].append(SAID)
    if terms[LEAD]:
        first_line = episode.user_message[:ECHO_LIMIT].lstrip().partition("\n")[0]
        terms[LEAD] += (analyzer.index_text(" ".join(first_line.split()[:_LEAD_WORDS])), SAID)
    return [f" {BREAK} ".join(parts) for parts in terms.values()]
