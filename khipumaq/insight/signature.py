"""What makes two failures the same: their telling lines, without what differs between runs.

A hook uses this, so it is light. Signatures are stored, so a change needs a new
`DERIVED_REVISION`.
"""

import re
import zlib
from functools import lru_cache
from typing import NamedTuple

from khipumaq.text import ends, regex, without_escapes

MAX_LINES = 12
_MAX_TEXT = 16_384
_MAX_LINE = 400
# A failure's output of so few lines is all message, whatever its words.
_SHORT_OUTPUT = 2
# So many words can stand for a part of a line that ends in them.
_ENDING = 4

# What a client or the person said in the place of running the call, or about a call made wrongly.
_NOT_RUN = regex(
    r"<tool_use_error>|\A(?:Error: )?(?:The user (?:doesn't|rejected|denied|has)"
    r"|User (?:rejected|denied)"
    r"|\[Request interrupted|Interrupted by user|aborted\b|(?:exec command |patch )?rejected by"
    r"|Claude requested permissions|Permission (?:to|for) [^\n]*denied|This (?:Bash )?command"
    r"|Blocked:|[^\n]{0,300}(?: was blocked\b| hook (?:error|blocked)|blocked by [^\n]*hook)"
    r"|String to replace|Found \d+ matches of|No changes to make|InputValidationError"
    r"|File (?:has (?:not )?been|does not exist|content \()|No such tool|EISDIR: [^\n]*, read"
    r"|apply_patch verification|failed to parse function arguments|write_stdin failed"
    r"|Working directory \"|Script error:\napproval policy|Sibling tool call|Cancelled: parallel)"
    r"|\A[^\n]{0,2000}Rejected\(",
)
_SANDBOX_TEXT = regex(r'\Aexec_command failed for .*?(?:text|message): \\?"(?!\\?"|Codex\()', re.S)
_WRAPPING = regex(r"\A(?:\s*(?:Exit code \d+|Total output lines: \d+|failed in sandbox:))+")
_FRAME = regex(r'\n +File ".*\n    .*')
# What a test logged while it ran, which is there whether it failed or not.
_LOGGED = regex(r"^ *std(?:err|out) \| .*(?:\n.+)*", re.MULTILINE)
# Each choice starts with a plain character, which lets `re` skip ahead.
_CUE = regex(
    r"error|exception|fail|fatal|panic|cannot|can't|could ?n[o']t|unable|undefined|denied|refus"
    r"|invalid|illegal|missing|unknown(?!-)|expected|unresolved|unsupported|conflict"
    r"|timed out|assert|rejected|n't (?:exist|match)|already (?:exists|in use)|err!(?<!\w....)"
    r"|not (?<!\w....)(?:found|permitted|allowed|defined|installed|a |supported|exist)"
    r"|no (?<!\w...)(?:such|matches|module|space|rule|version)"
    r"|:\d+:\d+: |\.go:\d+: |need to be|ignored by|×|✗|✖|❌"
)
_OPENING_CUE = regex(r"e {2,}\S|[a-z]{1,4}\d{3,4} ")
# Source code, frames, progress and advice, which stand around an error and say nothing of it.
_SCENERY = regex(
    r"(?:at |file \"|raise |throw |return |if |def |func |except|assert |import |from |self\.|>|\$ "
    r"|#|//|\||-->|[+-]\s|\d+\s*[|:│]\s|=== run|--- pass|ok\s|✓|✔|hint:|help:|note:|usage:|=|_{3}"
    r"|(?:npm )?warn|\S+:\d+(?::\d+)?: (?:\w*warning|note)|level=(?:warn|info)"
    r"|\S+ (?:passed|skipped)"
    r"|\S+:\d+: in \S+$|during handling of|the above exception|for (?:more|further) info|see "
    r"|(?:\S+:)?\d+[:-](?![ \d]))"
)
# Names what failed, and not why.
_LABEL = regex(
    r"(?:--- )?fail\b|[×✗✖❯●] .* [>›(]"
    r"|failed \S+$|\S+ failed\s+\[|\S+:\d+: \w+$|make(?:\[\d+\])?: \*\*\* \["
)
_LEAD_IN = regex(
    r"\A(?:e {2,}|\[[^\]]{0,40}\]\s+"
    r"|(?:\(eval\)|\S*\b(?:ba|z|da)?sh)(?::(?:\w+:)?\s?(?:line )?\d+)?: )+"
)
_LOCATION = regex(r"[^\s:'\"(]*\.\w+(?::\d+(?::\d+)?:?|\(\d+,\d+\):?|(?=::))")
# Far quicker to look for than all of that.
_POSITION = regex(r":[\d:]|\(\d")
_URL = regex(r"\b[a-z+]+://(?:[^\s/@]*@)?([^\s/:'\"]*)[^\s'\")]*")
_SLASHED = regex(r"(?<![^\s'\"`(=\[])(?:[a-z]:)?[^\s'\"`()\[\]:,=/\\]*[/\\][^\s'\"`()\[\]:,]*")
# Other names with a slash are packages and branches, which do not differ between machines.
_PATH = regex(r"\A(?:[a-z]:|[.~]*)[/\\]|\.[a-z]\w{0,5}\.?\Z")
_FILE_IS_SUBJECT = regex(
    r"no such file|not found|cannot find|can't (?:find|open|resolve)|not exist|is a directory"
    r"|no matches|(?:not|to) resolve|permission denied|enoent"
)
_IMPORTER = regex(r"\b(?:imported from|imported by|from|in) (?=['\"]?[/.~])['\"]?\S+")
_STATUS = regex(r"\b(?:status|http|code|error|returned)\W{1,3}([45]\d\d)\b")
_ID = regex(
    r"(?<![^\W_])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?=[a-f]*\d|[a-f]{7})[0-9a-f]{6,})(?![^\W_])"
)
_TOKEN = regex(r"[^\W_]+|: ")
# A name or an error's code may end in digits. A hash or a measure has them elsewhere.
_NAME = regex(r"[^\W\d]+|(?!v\d)[^\W\d]+\d{1,4}|[^\W\d]{2,}\d[^\W\d]{4,}")
_CAMEL_ERROR = regex(r"(?:assertion|runtime|value|type|os|io)?(?:error|exception)s?")
_OF_ANY_TEST = regex(r"(?:error : )?(?:assert|expect|test timed out)")
_GENERIC = """
    a abort aborted above after an and another are assert at be been build built by call can code
    collecting collection command compilation compile complete completed core could denied details
    did directory due dumped during elifecycle err errno execution exit exited expected fail failed
    failing fails failure failures false fatal fault file files finished for found from generated
    got has have in info informations interrupted is it job killed last level line log make many
    milliseconds minutes module most ms no non none not npm null occurred of on one or os out output
    passed path permission pnpm previous problem problems process recent return returned run running
    s script seconds see segmentation short signal skipped some something status stderr stdout such
    suite suites summary task terminated test tests the this timed timeout to too total traceback
    true unexpected unhandled unknown usage warning warnings was went with wrong yarn zero
"""
_GENERIC_WORDS = frozenset(_GENERIC.split())


class Signature(NamedTuple):
    """The lines that identify an error. Each is its words, with ` : ` between its parts."""

    lines: tuple[str, ...] = ()
    # Such as the names of failed tests. They count only for a failure that has no other line.
    labels: tuple[str, ...] = ()

    @property
    def telling(self) -> tuple[str, ...]:
        return self.lines or self.labels

    def is_of_other_tests(self, other: "Signature") -> bool:
        """Whether both name failed tests, and have none in common."""
        return bool(self.labels and other.labels) and set(self.labels).isdisjoint(other.labels)

    def tags(self) -> list[str]:
        """The tags to look it up by. Two signatures that can match have one in common."""
        parts = (part for line in self.lines + self.labels for part in line.split(" : "))
        endings = (each for part in parts for each in (part, " ".join(part.split()[-_ENDING:])))
        telling = dict.fromkeys(each for each in endings if _tells(each.split()))
        return [f"{zlib.crc32(part.encode(errors='replace')):08x}" for part in telling]


def signature_of(output: str, has_failed: bool = True) -> Signature:
    """Return the output's signature.

    It is empty for a refusal, a misused tool, or output that names no cause.
    """
    lines: dict[str, None] = {}
    labels: dict[str, None] = {}
    for line in error_lines(output, has_failed):
        lowered = line.lower()
        if words := _telling_words(lowered):
            (labels if _LABEL.match(lowered) else lines)[words] = None
        if len(lines) == MAX_LINES:
            break
    return Signature(tuple(lines), tuple(labels)[:MAX_LINES])


# Runs of one command print much the same lines.
@lru_cache(maxsize=4096)
def _telling_words(line: str) -> str:
    words = normalised(line)
    return " ".join(words) if len(words) > 1 and _tells(words) else ""


def error_lines(output: str, has_failed: bool = True) -> tuple[str, ...]:
    """Return the lines that look like an error, as they were written."""
    return _error_lines(ends(output, _MAX_TEXT), has_failed)


# A failure is looked at for its session's profile, for its signature and for its excerpt.
@lru_cache(maxsize=64)
def _error_lines(output: str, has_failed: bool) -> tuple[str, ...]:
    text = without_escapes(output).strip()
    if _NOT_RUN.search(text[:2500]):
        return ()
    if quoted := _SANDBOX_TEXT.match(text):
        # Codex gives what a sandboxed command wrote as an escaped string inside a record.
        text = re.sub(r"\\+n", "\n", text[quoted.end() :])
        text = re.sub(r"\\+t?", "", text)
        text = re.split(r'", (?:truncated_after_lines|network_policy)|" }', text)[0]
    text = _LOGGED.sub("", _FRAME.sub("\n", _WRAPPING.sub("", text)))
    lines = [_cut(line.strip()) for line in text.splitlines() if line.strip()]
    if has_failed and len(lines) <= _SHORT_OUTPUT:
        return tuple(lines)
    if any(line.startswith("E   ") for line in lines):
        # The rest of pytest's report is the tests' own source.
        return tuple(line for line in lines if line.startswith(("E   ", "FAILED ", "ERROR ")))
    return tuple(line for line in lines if _sounds_wrong(line.lower()))


def _cut(line: str) -> str:
    """Keep both ends of a long line, since a chain of wrapped errors ends in its cause."""
    half = _MAX_LINE // 2
    return f"{line[:half]} … {line[-half:]}" if line[_MAX_LINE:] else line


@lru_cache(maxsize=4096)
def _sounds_wrong(line: str) -> bool:
    if not _has_cue(line) or _SCENERY.match(line):
        return False
    has_slash = "/" in line or "\\" in line
    return not has_slash or _has_cue(_SLASHED.sub("", _URL.sub("", line)))


def _has_cue(line: str) -> bool:
    return bool(_CUE.search(line) or _OPENING_CUE.match(line))


def normalised(line: str) -> list[str]:
    """Return the words of a line in lower case, without paths, numbers and hashes."""
    line = _LEAD_IN.sub("", line)
    line = _URL.sub(r"\1", line) if "://" in line else line
    line = _IMPORTER.sub("", _LOCATION.sub("", line) if _POSITION.search(line) else line)
    keeps_name = _FILE_IS_SUBJECT.search(line)
    line = _SLASHED.sub(lambda found: _left_of(found[0], bool(keeps_name)), line)
    line = _STATUS.sub(r"status\1", _ID.sub("", line))
    # Bash and zsh put these the other way round.
    line = re.sub(r"\A(command not found): (\S+)", r"\2: \1", line)
    words: list[str] = []
    for token in _TOKEN.findall(line):
        if _NAME.fullmatch(token):
            words.append(token)
        elif token == ": " and words and words[-1] != ":":
            words.append(":")
    return words[:-1] if words[-1:] == [":"] else words


def shared(asked: Signature, stored: Signature, in_part: bool = False) -> list[str]:
    """Return the asked lines that the stored failure has too; `in_part`, also within a
    longer line.
    """
    theirs = stored.lines if asked.lines else stored.labels
    same = _overlap if in_part else str.__eq__
    found = [line for line in asked.telling if any(same(line, other) for other in theirs)]
    # "Expected false to be true" is another error in each test.
    if asked.is_of_other_tests(stored):
        return [line for line in found if not _OF_ANY_TEST.match(line)]
    return found


def _overlap(one: str, other: str) -> bool:
    """Whether one line holds the other.

    A pasted line may lack its start, or have gained a log's prefix.
    """
    shorter, longer = sorted((one, other), key=len)
    return f" : {shorter} : " in f" : {longer} : " or (
        shorter.count(" ") >= _ENDING - 1 and f" {shorter} : " in f"{longer} : "
    )


def _left_of(name: str, keeps_last: bool) -> str:
    if not _PATH.search(name):
        return name
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1] if keeps_last else ""


def _tells(words: list[str]) -> bool:
    return any(map(is_telling, words))


def is_telling(word: str) -> bool:
    """Whether it is a word that only some errors have."""
    return word != ":" and word not in _GENERIC_WORDS and not _CAMEL_ERROR.fullmatch(word)
