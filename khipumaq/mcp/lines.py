"""What every text answer is made of.

Our own lines start at the margin or two spaces in. Stored text either stays within one of them
(`line`) or stands four spaces in (`quoted`), so it cannot pass for one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from khipumaq.marks import RECORD_NOTE
from khipumaq.mcp.fitting import ANSWER_BYTES
from khipumaq.results import Answer
from khipumaq.search.gist import gist, run_on
from khipumaq.search.lookup import short_key, short_session
from khipumaq.search.parts import chosen, packed, part_with, position
from khipumaq.text import one_line, readable
from khipumaq.times import local_time

# In bytes: what an answer takes unless more is asked for, and a part of what is asked for whole.
BUDGET = 4_000
LONG_BUDGET = 12_000
MARGIN = "    "
_NOTICE_LENGTH = 1_000
_NAME_LENGTH = 60
_TITLE_LENGTH = 100
_PIECE_LENGTH = 200
# For the line that says which part this is.
_POSITION_BYTES = 220
_PLACES_TOLD = 8


def size(lines: Iterable[str]) -> int:
    return sum(len(each.encode()) + 1 for each in lines)


def budget_for(limit: int, default: int) -> int:
    """Return the bytes for a list, which grow with a `limit` above the tool's default."""
    return min(ANSWER_BYTES, max(BUDGET, BUDGET * limit // default))


def line(text: str, limit: int = _NAME_LENGTH) -> str:
    """Return stored text for use within a line."""
    return one_line(readable(text.lstrip()[: limit * 8]), limit)


def last_words(text: str, limit: int) -> str:
    """Return the end of stored text, for use within a line."""
    words = " ".join(readable(text.rstrip()[-limit * 8 :]).split())
    return words if len(words) <= limit else f"…{words[1 - limit :]}"


def sentences(text: str, length: int) -> str:
    """Return the first whole sentences of stored text, for use within a line."""
    return line(run_on(gist(text, length)), 3 * length)


def quoted(text: str) -> list[str]:
    """Return stored text as lines of its own."""
    return [MARGIN + row if row else "" for row in readable(text).strip("\n").splitlines()]


def key(value: str, step: int | None = None) -> str:
    """Return a key as `recall` takes it."""
    return line(short_key(value, step), 1_000)


def session(session_id: str) -> str:
    return f"session {line(short_session(session_id))}"


def title(text: str) -> str:
    return f'"{line(text, _TITLE_LENGTH)}"' if text else ""


def when(ts: str | None) -> str:
    return local_time(ts or "")


def facts(*given: str | None) -> str:
    """Join what there is of a heading's facts."""
    return " · ".join(line(fact, 200) for fact in given if fact)


def notices(answer: Answer) -> list[str]:
    """Return the notices, which also tell of each claim that withheld something."""
    return [f"Notice: {line(notice.text, _NOTICE_LENGTH)}" for notice in answer.notices]


def record(answer: Answer, lines: Iterable[str]) -> str:
    """Return an answer that quotes stored text, behind the words by which ingest knows it."""
    return "\n".join([RECORD_NOTE, *notices(answer), *lines])


def fitted(
    answer: Answer, lines: Callable[[int], Iterable[str]], lengths: Sequence[int], budget: int
) -> str:
    """Return the record with the first of the lengths that fits the budget, or else the last."""
    for length in lengths:
        if size([text := record(answer, lines(length))]) <= budget:
            break
    return text


def paged(
    answer: Answer,
    head: Sequence[str],
    body: Sequence[str],
    tail: Sequence[str],
    budget: int,
    part: int,
    find: str = "",
) -> str:
    """Return the record with one part of the body, between the head and the tail of every part.

    With `find` it is the first part from `part` on that has those words.
    """
    room = max(budget // 2, budget - size([record(answer, [*head, *tail])]) - _POSITION_BYTES)
    pieces = [piece for row in body for piece in _pieces(row)]
    from_end = part < 0 and not find
    parts = ["".join(each) for each in packed(pieces, lambda p: len(p.encode()), room, from_end)]
    text, told = chosen(parts, part), ""
    if find:
        part, later = part_with(find, parts, part if part > 0 else len(parts) + 1 + part)
        text = chosen(parts, part)
        if later:
            told = f" The words come again in part {', '.join(map(str, later[:_PLACES_TOLD]))}."
    # Only stored text is so long that a part can begin in the middle of a line.
    rows = [text[1:] if text.startswith("\n") else MARGIN + text] if text else []
    where = [position(part, len(parts)) + told] if len(parts) > 1 else []
    return record(answer, [*head, *rows, *where, *tail])


def _pieces(row: str) -> Iterator[str]:
    row = f"\n{row}"
    length = _PIECE_LENGTH if row.startswith(MARGIN, 1) else len(row)
    return (row[start : start + length] for start in range(0, len(row), length))
