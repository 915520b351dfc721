"""Says how it went on after a hit: the answer to a prompt, the person's objection, a later change.

It goes by English wording, and quotes what was said, so that the reader can judge it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from khipumaq.model import Episode
from khipumaq.search.gist import gist, run_on
from khipumaq.search.hits import Followed
from khipumaq.search.passages import Found
from khipumaq.search.query import STOP_WORDS
from khipumaq.search.wanted import Wanted
from khipumaq.store.protocol import SEQUEL_LENGTH, Sequel
from khipumaq.store.terms import Analyzer
from khipumaq.text import regex

_PROMPT_LENGTH = 200
_REPLY_LENGTH = 200

_REFUSES = regex(
    r"(?i)\A\W*(?:(?:h+m+|oh|ah|ok|okay|but|well|sorry|please)\W+)*"
    r"(?:no(?! (?:problem|worries|rush))|nope|nah|not|don'?t|do not|never|stop|wrong|actually"
    r"|wait(?! (?:for|until|till|longer|\d))"
    r"|let'?s not|i (?:don'?t|do not|disagree|'?d rather)|that'?s (?:not|wrong|incorrect))\b"
)
_STILL_FAILS = regex(
    r"(?i)\b(?:still (?:\w+ )?(?:fail|broken|not(?! sure)|does ?n|the same|see|get|wrong|crash)"
    r"|(?:does|did) ?n[o']?t (?:work|help|fix)|not (?:working|fixed)|same (?:error|problem|issue))"
)
_UNDOES = regex(
    r"(?i)\b(?:revert|undo|roll (?:\w+ )?back|back (?:it |that |this )?out|go back to|scrap"
    r"|(?:put|change|switch) (?:it|that|them) back|get rid of (?:it|that|this)|throw (?:\w+ )?out)"
)
_CHANGES = regex(
    r"\b(?:[Rr]e(?:named|verted|placed|moved)|[Dd](?:ropped|eleted)|[Ss]witched|no longer"
    r"|[Ff]olded|[Mm]oved|[Rr]olled back|[Cc]hanged \S+ (?:\S+ )?(?:from|to))\b"
)
_IS_UNSETTLED = regex(r"(?i)\b(?:if|when|would|could|may|might|let me)\b|:\W*$")
_SENTENCE_END = regex(r"(?<=[.!?])\s+|\n")
# Code, a path or an identifier, which names one thing.
_NAME = regex(r"`([^`\s]{4,80})`|(\b\w+(?:[_/]\w[\w.-]*\w|[a-z][A-Z]\w+)[\w/-]*)")
# What was changed is named within so many characters of the verb.
_REACH = 60
_NAMES_NOTHING = 3
_SHARED = 2


def followed(
    found: Found, sequel: Sequel, analyzer: Analyzer
) -> Iterator[tuple[Episode, Followed]]:
    """Yield what followed a hit, each with the episode that it is from."""
    episode = found.episode
    kinds = {passage.source.kind for passage in found.passages}
    if "prompt" in kinds and "conclusion" not in kinds:
        answer = next((e for e in (sequel.conclusion, episode) if e and e.response), None)
        if answer:
            yield answer, _reply("answer", answer)
    subject = " ".join(passage.text for passage in found.passages)
    for turn in _objections(subject, sequel.turns, analyzer, is_conclusion="conclusion" in kinds):
        words = _opening(turn.user_message, _PROMPT_LENGTH)
        yield turn, Followed("objection", turn.key, "person", turn.ts, words)
        if turn.response and _UNDOES.search(words):
            yield turn, _reply("outcome", turn)


def _objections(
    subject: str, turns: Sequence[Episode], analyzer: Analyzer, is_conclusion: bool
) -> Iterator[Episode]:
    for distance, turn in enumerate(turns):
        words = turn.user_message[:_PROMPT_LENGTH]
        undoes = _UNDOES.search(words)
        if not (undoes or _REFUSES.match(words) or _STILL_FAILS.search(words)):
            continue
        named = _terms(words, analyzer)
        told = _terms(_opening(turn.response, 2 * _REPLY_LENGTH), analyzer)
        is_on_subject = len(_terms(subject, analyzer) & (named | told)) >= _SHARED
        # The very next prompt answers the last reply, and a bare "revert that" the latest work.
        is_direct = not distance and (is_conclusion or undoes)
        if is_direct or is_on_subject or (undoes and len(named) <= _NAMES_NOTHING):
            yield turn


class Changes:
    """The sentences of some episodes which say that something was changed."""

    def __init__(self, episodes: Iterable[Episode], wanted: Wanted) -> None:
        self._wanted = wanted
        self._episodes = sorted(episodes, key=lambda each: each.ts, reverse=True)

    def after(self, found: Found) -> tuple[Episode, Followed] | None:
        """Return the latest change to what a hit names, if it is on the query's subject too."""
        hit, names = found.episode, _names(found.passages[0].text)
        later = (
            (episode, part, text)
            for episode in self._episodes
            if episode.ts > hit.ts and episode.turn != hit.turn
            if episode.origin.project == hit.origin.project
            for part, text in _spoken(episode)
            if any(name in text for name in names)
        )
        for episode, part, text in later:
            for sentence, near in _changes_in(text):
                if names & _names(near) and self._wanted.held(sentence):
                    who, said = speaker(episode, part), sentence.strip("-*• ")
                    return episode, Followed("change", episode.key, who, episode.ts, said)
        return None


def _changes_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield each sentence that tells of a change, and the part of it around the verb."""
    for sentence in _SENTENCE_END.split(text):
        verb = _CHANGES.search(sentence) if len(sentence) <= 2 * _REPLY_LENGTH else None
        if verb and not _IS_UNSETTLED.search(sentence):
            yield sentence, sentence[max(0, verb.start() - _REACH) : verb.end() + _REACH]


def _spoken(episode: Episode) -> Iterator[tuple[str, str]]:
    if not episode.subagent:
        yield "response", episode.response[:SEQUEL_LENGTH]
        # A longer prompt was pasted.
        if episode.opens_turn and len(episode.user_message) < 4 * _PROMPT_LENGTH:
            yield "prompt", episode.user_message


def _names(text: str) -> set[str]:
    return {found[1] or found[2] for found in _NAME.finditer(text)}


def speaker(episode: Episode, name: str) -> str:
    """Return who said the episode's text of this name."""
    if name == "prompt":
        return "person"
    return "subagent" if episode.subagent and name != "brief" else "assistant"


def _reply(kind: str, episode: Episode) -> Followed:
    words = _opening(episode.response, _REPLY_LENGTH)
    return Followed(kind, episode.key, speaker(episode, "response"), episode.ts, words)


def _terms(text: str, analyzer: Analyzer) -> set[str]:
    words = (word for word in text.lower().split() if word not in STOP_WORDS)
    return {term for term in analyzer.terms(" ".join(words)) if len(term) > 2}


@lru_cache(maxsize=64)
def _opening(text: str, length: int) -> str:
    return run_on(gist(text, length))
