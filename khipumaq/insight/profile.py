"""A session in brief: the commonest words of each lens, with their counts."""

from collections import Counter
from collections.abc import Sequence

from khipumaq.insight.actions import action_of
from khipumaq.insight.signature import signature_of
from khipumaq.model import Episode, Member
from khipumaq.patterns import regex
from khipumaq.search.query import STOP_WORDS
from khipumaq.sources.trail import LEFT_OUT
from khipumaq.store.protocol import LENS_WEIGHTS, Readable
from khipumaq.store.terms import ASCII_BREAKS, WORD, Analyzer

Profile = dict[str, dict[str, int]]

_TERMS = {"content": 120, "tool": 30, "path": 30, "error": 20, "code": 40}
# These bound the work for one turn of a long session.
_EPISODES = 64
_CHARACTERS = 16_000
_STEPS = 100
_ERRORS = 8
_SLASH = regex(r"[/\\]")


def sample(members: Sequence[Member]) -> list[str]:
    """Keys from all over the session. Most of them stay as it grows."""
    stride = 1
    while len(members) > stride * _EPISODES:
        stride *= 2
    return [member.key for member in members[::stride]]


def read_profile(store: Readable, session_id: str, analyzer: Analyzer) -> Profile:
    return profile_of(list(store.get(sample(store.members(session_id))).values()), analyzer)


def profile_of(episodes: Sequence[Episode], analyzer: Analyzer) -> Profile:
    steps = [step for episode in episodes for step in episode.steps if not step.recalled]
    failed = [step.output for step in steps if step.failed][:_ERRORS]
    steps = steps[:: 1 + len(steps) // _STEPS]
    said = [e.user_message for e in episodes if e.opens_turn and e.user_message != LEFT_OUT]
    said += [e.response for e in episodes]
    ends = [_SLASH.split(path)[-2:] for step in steps for path in step.paths]
    counts = {
        "content": _words(said, _CHARACTERS, analyzer),
        "tool": Counter(map(action_of, steps)),
        # A clone may be anywhere, so only the end of a path counts.
        "path": Counter(name for end in ends for name in sorted({end[-1], "/".join(end)})),
        "error": _words(
            [" ".join(signature_of(text).telling) for text in failed], _CHARACTERS, analyzer
        ),
        "code": _words([step.edit for step in steps], _CHARACTERS // 4, analyzer),
    }
    return {lens: dict(counts[lens].most_common(_TERMS[lens])) for lens in LENS_WEIGHTS}


def _words(texts: list[str], characters: int, analyzer: Analyzer) -> Counter[str]:
    """As they were written, in lower case, so that they can be shown."""
    texts = list(filter(None, texts))
    if sum(map(len, texts)) > characters:
        texts = [text[: characters // len(texts)] for text in texts]
    runs = Counter(" ".join(texts).lower().encode().translate(ASCII_BREAKS).decode().split())
    words: dict[str, int] = {}
    for run, count in runs.items():
        if not run.isascii():
            for found in WORD.finditer(run):
                for word in analyzer.terms(found[0]) if found[1] else [found[0]]:
                    if word not in STOP_WORDS and len(word) > 1:
                        words[word] = words.get(word, 0) + count
        elif 2 < len(run) < 40 and not run[0].isdigit() and run not in STOP_WORDS:
            words[run] = words.get(run, 0) + count
    return Counter(words)
