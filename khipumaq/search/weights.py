"""What counts for a passage. Each weight is points: 1 more makes it e times as likely to answer.

docs/internals/benchmarks.md says how they were fitted, and on which questions they were tested.
"""

from typing import NamedTuple

from khipumaq.text import regex

# For its episode. A match is from 0 to 1, as a share of the best.
MATCH = 2.0
SAID = 3.0
TURN = 1.5
SESSION = 6.0
PREVIOUS = 2.0
NAMED_DAY = 7.0
NAMED_PROJECT = 10.0
CALLERS_PROJECT = 3.0
MEANING = 5.0
# For the match of a rule, decision, commit, note or claim, which stands for all of those. The best
# episode has most of them however little it holds, so a few entries with every word get more.
ENTRY = 13.5
ENTRY_WITH_EVERY_WORD, LEADING_ENTRIES = 8.0, 3

# For the share of the query that it holds, by number and by rarity, or that its step's command or
# path or its heading adds; for all of the query in order, and as it was typed; and for opening
# its text.
WORDS = 5.5
RARE_WORDS = 1.5
CONTEXT = 3.5
SEQUENCE = 4.0
VERBATIM = 6.0
FIRST = 0.9
# For each doubling of a lens's weight, and of its text's length.
LENS = 2.0
LONG_TEXT = -0.4
# For being what an edit took out or wrote anew.
OLD_TEXT = -1.5

# For each episode of its turn that is ahead of it but the first, and for repeating a passage.
SAME_GROUP, FREE_OF_GROUP = -10.0, 1
REPEAT = -3.0

KINDS = {
    "conclusion": 2.3,
    "prompt": 1.6,
    "response": 0.0,
    "report": 2.3,
    "document": 0.0,
    "error": -0.5,
    "edit": -0.5,
    "output": -0.5,
    "command": -2.0,
    "path": -3.0,
    "file": -1.5,
    "brief": -2.0,
    "tool": -2.0,
    "reasoning": -3.0,
    "result": -2.5,
    # What was written down to be found.
    "note": 2.0,
    "claim": 2.0,
    "rule": 1.5,
    "decision": 1.5,
    "commit": 0.0,
}


class Form(NamedTuple):
    """A form of question, and what its answers are like."""

    asked: str
    # Points for kinds of passage.
    kinds: dict[str, float]
    # Points for a passage that fits a pattern, and for the newest episode over the oldest.
    cue: str = ""
    cue_points: float = 0.0
    newest: float = 0.0


_WORK = ("output", "error", "edit", "file", "command")

FORMS = {
    "told": Form(
        r"(?<!how )\b(?:did|do|had|have) (?:I|the (?:user|person))\b(?! (?:get|see|run))"
        r"|\b(?:I|user|person) (?:asked|told|said|wanted|prefers?)"
        r"|\b(?:my|user's) (?:\w+ )?(?:rule|instruction|preference|feedback|objection|request)",
        {"prompt": 3.0},
    ),
    "why": Form(
        r"\bwhy\b|\breason\b|\bcause",
        {"response": 2.5},
        r"(?i)\b(?:because|so that|since|cause|reason|why|would|otherwise)|, so ",
        1.5,
    ),
    "how": Form(
        r"^how (?:do|can|to|should)|\bcommand\b", {"command": 5.0}, r"```|`[^`]+ [^`]+`", 2.5
    ),
    "number": Form(
        r"\bhow (?:many|much|long|big|large|fast|often)"
        r"|\b(?:what|which)\b.{0,80}\b(?:size|limit|timeout|version|number|value|default|port)\b",
        dict.fromkeys(_WORK, 3.5),
        r"\b\d+\b",
        2.5,
    ),
    "error": Form(
        r"\b(?:error|fail|crash|warning|exception|complain)",
        {"error": 1.0},
        r"(?i)error|fail|fatal|exception|cannot",
        3.0,
    ),
    "latest": Form(
        r"\b(?:now|still|finally|latest|eventually|current(?:ly)?|these days|in the end)\b"
        r"|\bend(?:ed)? up|\bbec[oa]me of",
        {},
        newest=2.5,
    ),
}


def forms_of(query: str) -> list[Form]:
    return [form for form in FORMS.values() if regex(f"(?i){form.asked}").search(query)]
