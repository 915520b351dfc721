"""What sessions said on a subject, for `about`: the best of it, and the latest word."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

from msgspec import structs

from khipumaq import times
from khipumaq.app.asking import Question
from khipumaq.app.visibility import Visible
from khipumaq.model import Episode
from khipumaq.search.deeds import within
from khipumaq.search.entries import EntryQuery, is_file_name
from khipumaq.search.find import SPEAKERS, Request, Search
from khipumaq.search.gist import gist, run_on
from khipumaq.search.hits import Excerpt, Followed, Hit, Passage
from khipumaq.store.protocol import Filter
from khipumaq.store.terms import texts_of
from khipumaq.text import one_line, regex

_BEST, _LOOKED_AT, _LOOKED_FURTHER = 3, 20, 80
_PASSAGE_LENGTH, _PROMPT_LENGTH, _STEP_LENGTH = 1000, 140, 100
_OPENING_WORDS, _REPLY_LENGTH = 12, 4000
_SENTENCE_END = regex(r"(?<=[.!?;])\s+|\n+")
# A name with a slash, a quoted command or title, and what stands in brackets.
_ASIDE = regex(r"`[^`\s]*[ /][^`]*`|\([^()]*\)|(?<!\S)[^\s/]*/[^\s/]*[-_./]\w\S*")
_DIFF = regex(r"(?m)^(?:@@ .*@@|diff --git |```(?:diff|patch)|[+-]{3} [ab]/|-.*\n\+|\+\s{2})")
_LINE_OF_DIFF = regex(r"(?m)^(?:[-+ \t]|@@|diff --git |index \w+\.\.)")
# It says what is about to be done, and nothing of the subject.
_ANNOUNCES = regex(
    r"(?i)\A\W*(?:(?:now|next|first|then|good|great|ok|okay|perfect)\W+)*"
    r"(?:let me|let['’]s|i['’](?:ll|m (?:going|\w+ing))|i (?:will|need to))\b|:\W*\Z"
)


class Remark(Excerpt, kw_only=True):
    # `person`, `assistant` or `subagent`. None where the text only tells of a step.
    said_by: str | None
    # An objection or a change that came after it.
    then: list[Followed]


class Remarks:
    def __init__(
        self, question: Question, store: Visible, where: Filter, subject: str, wanted: EntryQuery
    ) -> None:
        self._question, self._store, self._where, self._wanted = question, store, where, wanted
        self._words = question.stores.fit_to_send(subject)[0]
        # Alone, `AGENTS.md` is not every sentence with "agent".
        files = filter(is_file_name, wanted.paths if len(wanted.clauses) == 1 else ())
        self._file_names = [PurePosixPath(path).stem for path in files]
        self._stored: dict[str, Episode] = {}
        # The session that asks knows its own words.
        own = question.context.caller.session_ids
        self._others = structs.replace(where, without=own[0] if own else "")

    def searches(self) -> Sequence[Callable[[], Search]]:
        """Return those that `best` and `latest` may run."""
        return [partial(self._search, self._where, by) for by in ("", "assistant")] + [
            partial(self._search, self._others, by, "newest", count)
            for by in SPEAKERS
            for count in (_LOOKED_AT, _LOOKED_FURTHER)
        ]

    def best(self) -> list[Remark]:
        """Return the best few statements. Where there are none, say which steps were on it."""
        hits = self._hits(self._where)
        spoken = self._spoken(hits)
        if sum(not _announces(each) for each in spoken) < _BEST:
            spoken += self._spoken(self._hits(self._where, said_by="assistant"))
        found = sorted(spoken, key=_announces)
        if len(found) < _BEST:
            found += filter(None, map(self._worked_on, hits))
        first: dict[str, Remark] = {}
        for each in found:
            first.setdefault(each.key, each)
        distinct = {each.text: each for each in reversed(first.values())}
        kept = (each for each in first.values() if distinct[each.text] is each)
        return list(islice(self._unclaimed(kept), _BEST))

    def latest(self) -> Remark | None:
        """Return the newest of the passages that have the most of the subject."""

        def rank(each: Remark) -> tuple[bool, bool, int, bool, bool, str]:
            held, is_direct = self._wanted.held(self._prose(each.text)), each.said_by != "subagent"
            is_all, dwells = held == len(self._wanted.clauses), self._dwells(each, held)
            return is_all, not _announces(each), held, dwells, is_direct, each.ts or ""

        # Many late mentions must not crowd out the last statement.
        for count in (_LOOKED_AT, _LOOKED_FURTHER):
            pages = [self._hits(self._others, by, "newest", count) for by in reversed(SPEAKERS)]
            found = [remark for hits in pages for remark in self._spoken(hits)]
            ideal = (True, True, len(self._wanted.clauses), True)
            if any(rank(each)[:4] == ideal for each in found) or max(map(len, pages)) < count:
                break
        return next(self._unclaimed(sorted(found, key=rank, reverse=True)), None)

    def _prose(self, text: str) -> str:
        """Return the text without its asides, unless a path is sought, which would be one."""
        return text if self._wanted.paths else _ASIDE.sub(" ", text)

    def _dwells(self, remark: Remark, held: int) -> bool:
        """Whether the subject is more than mentioned: a sentence opens with it, or it recurs."""
        if remark.said_by == "person":
            return True
        sentences = _SENTENCE_END.split(self._prose(remark.text))
        if any(self._wanted.held(" ".join(s.split()[:_OPENING_WORDS])) >= held for s in sentences):
            return True
        reply = self._prose(self._stored[remark.key].response[:_REPLY_LENGTH])
        return sum(self._wanted.held(each) >= held for each in _SENTENCE_END.split(reply)) > 2

    def _unclaimed(self, remarks: Iterable[Remark]) -> Iterator[Remark]:
        """Judge each only when it is wanted, since the answer tells of every claim that is met."""
        claims = self._question.claim_filter

        def is_shown(said: Remark | Followed) -> bool:
            episodes = self._store.get([said.key]).values() if claims else ()
            return not any(claims.hides_episode(each, said.text) for each in episodes)

        for remark in filter(is_shown, remarks):
            yield structs.replace(remark, then=list(filter(is_shown, remark.then)))

    def _search(
        self, where: Filter, said_by: str = "", order: str = "best", count: int = _LOOKED_AT
    ) -> Search:
        today, page = times.today(self._question.now), slice(0, count)
        request = Request(self._words, where, today, page, said_by=said_by, order=order)
        return Search(self._store, request, self._question.projects)

    def _hits(
        self, where: Filter, said_by: str = "", order: str = "best", count: int = _LOOKED_AT
    ) -> list[Hit]:
        hits = self._search(where, said_by, order, count).hits().hits
        self._stored |= self._store.unmasked([h.key for h in hits if h.key not in self._stored])
        return [hit for hit in hits if hit.key in self._stored]

    def _spoken(self, hits: list[Hit]) -> list[Remark]:
        """Return each hit's passages of prose that are on the subject, the replies first."""
        return [
            _remark(hit, passage.text, passage.said_by)
            for hit in hits
            for passage in sorted(hit.passages, key=lambda each: each.said_by == "person")
            # A search relaxes until it finds something; a brief would rather say nothing.
            if _is_prose(passage, self._stored[hit.key]) and self._holds(passage.text)
        ]

    def _worked_on(self, hit: Hit) -> Remark | None:
        """Say which step has the subject, and for what it was taken."""
        number = next((p.key.partition("#")[2] for p in hit.passages if "#" in p.key), "")
        if not number.isdigit():
            return None
        episode = self._store.masked(self._stored[hit.key])
        if not self._holds("\n".join(each.text for each in texts_of(episode))):
            return None
        step = episode.steps[int(number) - 1]
        paths = ", ".join(within(path, episode.origin.cwd) for path in step.paths)
        command = step.command.partition("\n")[0]
        did = f"Ran {command}" if command else f"Used {step.tool} {paths}"
        did = one_line(f"Changed {paths}" if step.edit else did, _STEP_LENGTH)
        asked = run_on(gist(_DIFF.split(episode.user_message, 1)[0], _PROMPT_LENGTH))
        return _remark(hit, f"{did}, when asked: {asked}" if asked else did, None)

    def _holds(self, text: str) -> bool:
        is_named = all(
            re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in self._file_names
        )
        return is_named and self._wanted.is_enough(self._wanted.held(text))


def announces(reply: str) -> bool:
    return bool(_ANNOUNCES.search(reply))


def _announces(remark: Remark) -> bool:
    return remark.said_by != "person" and announces(remark.text)


def _is_prose(passage: Passage, episode: Episode) -> bool:
    """Whether it is from a prompt or a reply, and is no part of a diff that was pasted there."""
    whole = {"prompt": episode.user_message, "response": episode.response}.get(passage.found_in)
    if whole is None:
        return False
    start = whole.rfind("\n", 0, passage.start) + 1
    diff = _DIFF.search(whole)
    return not (diff and _LINE_OF_DIFF.search(whole, max(start, diff.start()), passage.end))


def _remark(hit: Hit, text: str, said_by: str | None) -> Remark:
    whose = f" of {hit.colleague}" if hit.colleague else ""
    return Remark(
        kind="episode",
        key=hit.key,
        source=f"episode {hit.key[:8]}{whose} in {hit.client} on {hit.host}",
        session_id=hit.session_id or "",
        ts=hit.ts,
        text=run_on(gist(text, _PASSAGE_LENGTH)),
        said_by=said_by,
        then=[each for each in hit.then if each.kind != "answer" or said_by == "person"],
    )
