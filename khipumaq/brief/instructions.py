"""Finds the standing instructions that a person typed, by their wording and form.

An instruction stands if an agent on another task should still obey it, and can understand it alone.
A wrong one misleads every later session, so a sentence is left out when in doubt. The rules know
only English.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from khipumaq.model import Episode, Record
from khipumaq.text import regex

MAX_LENGTH = 200
# Of one session, the newest so many instructions are kept, and as many changes of mind.
MAX_KEPT = 50
# A prompt with more prose was prepared elsewhere, as a template, a plan or another model's brief.
_MAX_TYPED = 1200
# Of a longer prompt only so much is read, and its last line.
_MAX_READ = 8000
_MAX_SENTENCE = 600


class Instruction(Record, frozen=True):
    """A sentence as the person typed it, with the key and the time of its episode."""

    key: str
    ts: str
    text: str


class Told(Record, frozen=True):
    """What the person laid down in one session."""

    instructions: tuple[Instruction, ...] = ()
    # Other sentences, which may reverse an instruction of any session.
    changes: tuple[Instruction, ...] = ()


def told_in(episodes: Iterable[Episode]) -> Told:
    """Collect the instructions and the changes of mind in one session's prompts."""
    rules, changes = [], []
    for episode in episodes:
        if episode.opens_turn and not episode.subagent:
            for sentence, is_surely_typed in _sentences(episode.user_message):
                said = Instruction(episode.key, episode.ts, sentence)
                if is_surely_typed and _is_standing(sentence):
                    rules.append(said)
                elif _may_reverse(sentence):
                    changes.append(said)
    kept = standing([Told(tuple(rules), tuple(changes))])[:MAX_KEPT]
    others = _newest_once(changes + [rule for rule in rules if rule not in kept])
    return Told(tuple(kept), tuple(others[:MAX_KEPT]))


def standing(told: Iterable[Told]) -> list[Instruction]:
    """Return the instructions that no later prompt reverses, each once, the newest first."""
    told = list(told)
    rules = _newest_once(rule for each in told for rule in each.instructions)
    said = [*rules, *(change for each in told for change in each.changes)] if rules else []
    later = [(each.ts, *reversal) for each in said for reversal in _reversals(each.text)]
    return [
        rule
        for rule in rules
        if not any(
            ts > rule.ts and _reverses(new, is_firm, old)
            for old in _clauses(rule.text)
            for ts, new, is_firm in later
        )
    ]


def constraints(prompt: str) -> list[str]:
    """Return the typed sentences that forbid, require or limit something, if only for this task."""
    sentences = dict.fromkeys(sentence for sentence, _ in _sentences(prompt))
    return [
        sentence
        for sentence in sentences
        if _CONSTRAINT.search(wording := _wording(sentence)) and not _is_question(wording)
    ]


def _newest_once(said: Iterable[Instruction]) -> list[Instruction]:
    once: dict[object, Instruction] = {}
    for each in sorted(said, key=lambda each: (each.ts, each.key, each.text), reverse=True):
        once.setdefault(_clauses(each.text) or each.text, each)
    return list(once.values())


def _either(words: str) -> str:
    """Make a pattern of words that are set apart by spaces. An underscore is a space in one."""
    return rf"\b(?:{'|'.join(words.split()).replace('_', ' ')})\b"


# What was typed

_FENCE = regex(r"\s*(?:```|~~~)")
# Markdown, markup or a role for the model: people seldom type these in a chat.
_DOCUMENT = regex(
    r"(?m)^#{1,6} [^\n]*\n|^ {0,8}(?:[-*] |\d+\. )?\*\*\w|^</?[A-Za-z][\w-]*[ >]|^(?:---|===|\|)"
    r"|^(?:You are|You're|Act as) (?:an?|the) |^Your (?:task|job|role|goal) is|^diff --git"
)
# A quotation, a shell's line, a log's, code, or a review's finding.
_NOT_PROSE = regex(
    r"^(?:\s{4}|\t|\s*(?:[>$❯➜⏺●⎿│!\[{}<+\"“]|//|/\*|\d+[:|]|\S+:\d+))|[{};]$|\S {3,}\S"
    r"|^[\W\d]*(?i:\w*error|warning|fatal|hint|high|medium|low|nit|suggestion):"
    r"|\b(?:says|said|wrote|writes|reads|suggests):"
)
# A long line that goes on in the next was wrapped by the program that it was copied from.
_LINE = regex(r"(?:[^\n]{60,}[\w,]\n(?= *[a-z]))*[^\n]+")
_ITEM = regex(r"\s*(?:[-*•#]|\d{1,2}[.)]) +")
# An exception stays with its rule.
_SENTENCE_END = regex(
    r"(?i)(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\betc\.)(?<!\.\.) +"
    r"(?! |except\b|unless\b|only (?:if|when)\b)"
)
_QUOTED = regex(r"`[^`]*`|\"[^\"]*\"|“[^“”]*”|(?<!\w)'[^']*'(?!\w)")
_ANNOUNCES_RULES = regex(_either("rules? constraints? requirements? remember from_now_on"))
# What follows is another's words, or the wording of a text that is asked for.
_ANNOUNCES_TEXT = regex(
    r"(?<!\bi )(?<!\bwe )"
    + _either(
        "wrote writes said says posted replied commented told_(?:me|us) sent_(?:me|us|this)"
        " according_to translate proofread rephrase reword"
    )
    + r"|(?:^from|\b(?:write|rewrite|draft|compose|create|generate|improve|here is|here's)) .*"
    + _either(
        "prompts? instructions guide(?:lines)? policy persona handbook e-?mail (?:chat)?bot wiki"
    )
    + r"|\b(?:this|these|the following)(?: \w+){0,3}$"
)
# The prompt's sentences are put up for discussion.
_NOT_MEANT = regex(
    r"(?i)\bthoughts\?|" + _either("what_do_you_think do_you_agree just_(?:kidding|joking)")
)
_CHATTY = regex(r"[a-z]|.*" + _either("[Pp]lease [Cc]an_you [Ll]et'?s"))


def _sentences(prompt: str) -> Iterator[tuple[str, bool]]:
    """Yield the sentences that may have been typed, and for each whether it surely was."""
    lines = _typed_lines(prompt)
    is_own = any(is_sure for _, is_sure in lines) and not _NOT_MEANT.search(prompt)
    for line, is_sure in lines:
        # A full stop within quotes ends no sentence.
        masked = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), line)
        ends = [found.end() for found in _SENTENCE_END.finditer(masked)]
        for start, end in zip([0, *ends], [*ends, None], strict=True):
            if len(sentence := line[start:end].strip()) <= _MAX_SENTENCE:
                yield sentence, is_sure and is_own
                is_own = is_own and not _ANNOUNCES_TEXT.search(_wording(sentence))


def _typed_lines(prompt: str) -> list[tuple[str, bool]]:
    # Claude Code keeps the backslash with which a line was continued.
    whole = prompt.replace("\r\n", "\n").replace("\\\n", "\n").strip()
    start = whole if len(whole) <= _MAX_READ else whole[:_MAX_READ].rpartition("\n")[0]
    if document := _DOCUMENT.search(start):
        start = start[: document.start()]
    lines = list(_prose(start))
    is_long = sum(len(line) for line, _ in lines) > _MAX_TYPED
    if start == whole and not is_long:
        return [(line, not (is_late or whole.startswith("/"))) for line, is_late in lines]
    # Something was pasted. The person's words are before it, and perhaps in one last line.
    typed = [line for line, is_late in lines if not is_late]
    last = whole.rpartition("\n\n")[2]
    if len(last) <= _MAX_TYPED and "\n" not in last and _CHATTY.match(last):
        typed += [line for line, _ in _prose(last)]
    return [(line, False) for line in typed]


def _prose(prompt: str) -> Iterator[tuple[str, bool]]:
    """Yield each line of prose, and whether a paste has begun or been announced."""
    is_fenced = is_late = False
    for line in map(str.rstrip, _LINE.findall(prompt)):
        if _FENCE.match(line):
            is_fenced ^= line.count("```") != 2
        elif line and not is_fenced:
            if _NOT_PROSE.search(line):
                is_late = True
                continue
            item = _ITEM.match(line)
            yield line[item.end() if item else 0 :].lstrip(), is_late or "\n" in line
            is_late |= line.endswith(":") and not _ANNOUNCES_RULES.search(line.lower())


# What a sentence says

_SHORT_NOT = regex(r"\b(do|does|did|should|must|is|are|ca|wo|would)n'?t\b")
_FILLER = _either(
    "ok okay yes yeah no(?=,) nope and but also so oh btw please pls just again note important"
    " actually hey wait well remember(?:_that|_to)? reminder make_sure(?:_that|_to)? i_told_you"
    " i_said"
)
_OPENING = rf"(?:{_FILLER}\W+)*"
_FOR_GOOD = _either(
    "from_now_on from_here_on going_forward in_(?:the_)?future for_future_reference as_a_rule"
    " in_this_(?:project|repo|repository|codebase)"
)
# What only the agent does.
_AGENTS_VERB = _either(
    "use run commit push rebase amend squash edit touch modify install deploy publish bump prefer"
    " hardcode hard-code mock lint test ask reply answer speak force-push assume guess"
)
# These may be about the product, as in "always keep the sidebar open", so the object must tell.
_ANY_VERB = _either(
    "add branch build bypass change check create delete disable document follow format import"
    " include keep kill leave make mention merge pin pull put read release remove respond restart"
    " sign skip stage suppress update verify work write"
)
_TRADE = _either(
    "git commit\\w* push\\w* branch(?:es)? main master worktrees? prs? pull_requests? tests? ci"
    " lint\\w* docs documentation docstrings? comments changelog readme \\w+\\.md versions?"
    " dependenc\\w+ migrations? secrets code types? hooks reply replies me asking english"
)
_WORK = rf"(?:{_AGENTS_VERB}|{_ANY_VERB})"
_ADVERB = r"(?:(?:\w+ly|ever|just|only|please|git|force)[ ,]+)*"
_ADDRESS = r"(?:(?:you|we) (?:should|must|need to|have to) |let'?s |i want you to )"
_ALWAYS = rf"(?:{_ADDRESS}|we )?(?:always|never|(?:do )?not ever),? {_ADVERB}"
_DO_NOT = rf"(?:do not|(?:you|we) (?:should|must) not|we do not) {_ADVERB}"
_ORDER = rf"(?:{_ALWAYS}|{_DO_NOT}|(?:{_ADDRESS}|we )?{_ADVERB}){_WORK}"
_WHENEVER = r"(?:whenever|every time|each time|any ?time) (?:you|we) [^,]+,"
# Each of these says by itself that it is meant to last.
_LASTING = regex(
    rf"{_OPENING}(?:(?:{_FOR_GOOD}|{_WHENEVER})\W+{_OPENING}{_ORDER}"
    rf"|{_ORDER}.*\b(?:from now on|going forward)\b"
    rf"|(?:(?:when|before|after) [^,]+, {_OPENING})?{_ALWAYS}"
    rf"(?:{_AGENTS_VERB}|{_ANY_VERB}.*{_TRADE}))"
)
_INSTALLERS = ("npm pnpm yarn bun", "pip uv poetry conda pipenv")
# A project uses one of each group, so to ask for one is to give up another.
_RIVALS = (*_INSTALLERS, "tabs spaces")
_NOT_OURS = _either("default global generated vendor(?:ed)? upstream third-party lock_?files?")
_HABIT = _either("emojis? em.?dash(?:es)? co-?author\\S* commit_messages by_hand without_asking")
# An order without such a word lasts if it is about the way of working.
_PRACTICE = regex(
    rf"{_OPENING}(?:{_DO_NOT}(?:(?:push|commit) (?:\w+ly )?(?:to|on) (?:main|master)\b|force.push"
    rf"|(?:touch|edit|modify)\S* (?:\S+ )?{_NOT_OURS}|{_WORK}.*{_HABIT})"
    rf"|(?:we )?use {_either(' '.join(_INSTALLERS))}(?:,? (?:not|instead of) \w+)?\W*$)"
)
_ONLY_NOW = regex(
    _either(
        "yet for_now right_now today tonight this_time for_the_moment at_the_moment until"
        " temporarily for_this in_this_(?:branch|pr|session|task|case) this_once"
    )
)
_UNDECIDED = regex(_either("maybe perhaps probably might i_think i_guess") + r"|\?|[:,]$")
# These point at something in the conversation.
_POINTS = regex(
    _either("this these those that it its them they here there above below such same option step")
    + r"|\[image"
)
_POINTS_NOWHERE = regex(rf"{_FOR_GOOD}|\b(?:remember|sure|note) that\b")
# A reason may point back at the rule: "never edit schema.sql, it is generated".
_REASON = regex(r"(?:[,;:(]| -+| because| since| as) ?(?:it|they)(?:'s|'re| is| are| \w+s)\b.*")
_QUESTION = regex(rf"{_OPENING}(?:does|did|is|are|why|what|how|should) (?!not\b)|.*\?$")
_REQUEST = regex(rf"{_OPENING}(?:can|could|would) you\b")
_CONSTRAINT = regex(
    _either(
        "must should_(?:not|never|always|only|stay|remain) make_sure be_sure ensure at_most"
        " no_more_than instead_of rather_than not_allowed no_need let'?s_not i_do_not_want"
        " from_now_on going_forward (?:has|have|needs?)_to_(?:stay|remain|be)"
        " without_(?:\\w+ing|any)"
    )
    + rf"|(?:^(?:/\S+ )?|[,;:(] ?| [–—-] |\b(?:and|but|so|please|just|no|let'?s) ){_OPENING}"
    + _either(
        "do_not never(?!_mind) always avoid only keep(?!_\\w+ing) leave stick stop use ignore skip"
        " no_(?:new|more|other|extra)"
    )
)


def _is_question(wording: str) -> bool:
    """Whether it asks to be told something, and not politely for something to be done."""
    return bool(_QUESTION.match(wording)) and not _REQUEST.match(wording)


def _wording(sentence: str) -> str:
    """Return the sentence in one spelling, and without the words that it only quotes."""
    return _QUOTED.sub("x", _spelled_out(sentence))


def _spelled_out(sentence: str) -> str:
    return _SHORT_NOT.sub(r"\1 not", " ".join(sentence.lower().replace("\u2019", "'").split()))


def _is_standing(sentence: str) -> bool:
    wording = _wording(sentence)
    return bool(
        len(sentence) <= MAX_LENGTH
        and (_LASTING.match(wording) or _PRACTICE.match(wording))
        and not _ONLY_NOW.search(wording)
        and not _UNDECIDED.search(wording)
        and not _POINTS.search(_POINTS_NOWHERE.sub("", _REASON.sub("", wording)))
        and _clauses(sentence)
    )


# What reverses an instruction

_ADDRESSED = rf"(?:^|[,;:] ){_OPENING}(?:now,? )?(?:(?:you|we) |let'?s )?"
_TAKE_BACK = _either("forget ignore disregard scrap drop")
_RETRACTS = regex(rf"{_TAKE_BACK}.*\b(?:rule|i said|i told)\b")
_REMINDS = regex(rf"\b(?:not|never|why) (?:\w+ ){{,2}}{_TAKE_BACK}")
# These say that things are different from now on.
_FIRM = regex(
    _either(
        "instead_of rather_than any_?more no_longer from_now_on going_forward changed_my_mind"
        " (?:switch|move|migrate)d?(?:ed|ing)?_(?:to|from) now,?_(?:you|we)_(?:can|may)"
        " (?:can|may|free|ok|okay|fine|allowed)_(?:[^,]*_)?now use_\\S+_not"
    )
    + rf"|{_ADDRESSED}(?:never|always|stop)\b|{_RETRACTS.pattern}"
)
# These may be meant only for the task at hand.
_WEAK = regex(
    _either("no_need (?:ok|okay|fine|allowed)_to")
    + rf"|{_ADDRESSED}"
    + _either("can may feel_free do_not (?:should|must)_not not avoid use prefer")
)
_AGAINST = _either("not never no stop avoid instead_of rather_than")
_CLAUSE_START = regex(rf"[,;:()]| -+ |\b(?:but|because|since|and)\b|(?={_AGAINST})")
_FROM_TO = regex(r"\b(?:switch|mov|migrat)\w* (?:from (\S+) )?to (\S+)(?: from (\S+))?")
_IS_AGAINST = regex(_AGAINST)
_SCOPE_START = regex(_either("in for when whenever before after unless without"))
_EXCEPTION = regex(_either("unless without"))
_WORD = regex(r"\w(?:[\w./+-]*\w)?")
_EMPTY_WORDS = regex(
    rf"{_FILLER}|{_FOR_GOOD}|{_AGAINST}|'(?:s|re|ve|ll|m|d)\b|"
    + _either(
        "a an the any all our my your i you we it let'?s is are be do to of on at with into"
        " should must can could would may need have want always ever only now more"
        " anymore longer instead use using prefer feel free fine allowed \\w{4,}ly what about rule"
        " that think earlier everywhere forget disregard scrap drop ignore"
    )
)
_ENDING = regex(r"(?<=\w{3})(?:(?<=(\w))\1)?(?:ing|ed)$|(?<=\w{3})(?:es|e|(?<!s)s)$")


class _Clause(NamedTuple):
    """What a part of a sentence is for or against, and where that holds."""

    # None where it takes back whatever was said on the subject.
    is_for: bool | None
    subject: tuple[str, ...]
    scope: frozenset[str]
    # As in "never commit without asking", which a permission to commit fulfils.
    has_exception: bool


def _may_reverse(sentence: str) -> bool:
    wording = _wording(sentence)
    return bool(_FIRM.search(wording) or _WEAK.search(wording)) and not (
        _ONLY_NOW.search(wording) or _REMINDS.search(wording) or _is_question(wording)
    )


def _reversals(sentence: str) -> list[tuple[_Clause, bool]]:
    """Return the clauses that may reverse an instruction, and whether they are meant to last."""
    clauses = _clauses(sentence)
    is_firm = bool(_FIRM.search(_wording(sentence))) or _is_standing(sentence)
    # "Don't run the tests, just fix the typo" is about the typo.
    return [(clause, is_firm) for clause in clauses if is_firm or len(clauses) == 1]


def _clauses(sentence: str) -> tuple[_Clause, ...]:
    wording = _FROM_TO.sub(r", \2, not \1\3,", _REASON.sub("", _spelled_out(sentence)))
    clauses, retracts = [], False
    for part in _CLAUSE_START.split(wording):
        # What is taken back may be in the next part, as in "forget the rule: never push".
        retracts = retracts or bool(_RETRACTS.search(part))
        subject, *scope = _SCOPE_START.split(_EMPTY_WORDS.sub("", part), maxsplit=1)
        if terms := _terms(subject):
            is_for = None if retracts else not _IS_AGAINST.match(part)
            where = frozenset(_terms("".join(scope)))
            clauses.append(_Clause(is_for, terms, where, bool(_EXCEPTION.search(part))))
            retracts = False
    return tuple(clauses)


def _terms(words: str) -> tuple[str, ...]:
    return tuple(_ENDING.sub("", word) for word in _WORD.findall(words))


def _reverses(new: _Clause, is_firm: bool, old: _Clause) -> bool:
    if new.is_for is None:
        return {*new.subject, *new.scope} <= {*old.subject, *old.scope}
    if not is_firm:
        return new.is_for != old.is_for and (new.subject, new.scope) == (old.subject, old.scope)
    if not (new.scope <= old.scope or old.scope <= new.scope):
        return False
    if old.has_exception and not (new.has_exception or new.scope):
        return False
    if new.is_for != old.is_for:
        return set(old.subject[:2]) == set(new.subject[:2])
    pair = {*new.subject, old.subject[0]}
    return new.is_for and len(pair) == 2 and any(pair <= set(_terms(each)) for each in _RIVALS)
