"""Chooses a session's title from its prompts and plans, where its client has given it none."""

from khipumaq.clients.commands import is_steering
from khipumaq.model import TitleRank
from khipumaq.text import regex

TITLE_LENGTH = 100

# A title is judged by as much of a prompt as it could show.
_READ = 1000
_FILLER_WORDS = """
    a about again ahead all alright also an and any anything are back can carry changes claude codex
    commit continue cool could did do done everything for from go going good great hello here hey hi
    i implement is it just keep left let lets looks me morning next nice no now off ok okay on once
    plan please pls proceed push resume retry s so sounds sure test thank thanks that the then there
    these this to try up we what where y yeah yep yes you
"""
_FILLER = frozenset(_FILLER_WORDS.split())
_WORD = regex(r"[^\W\d_]+")
# Scripts without spaces, in which a word is about two characters.
_UNSPACED_WORD = regex(r"[\u0e00-\u0eff\u3040-\u9fff]{2}")
_COMMAND = regex(r"/[\w:.-]+(?=\s|$)")
# A number, `y` or `no` can also open a statement: `404 on the checkout page`, `no tests run`.
_ANSWER = regex(
    r"(?i)(?:\d\d?\W+)?(?:yes|yeah|yep|nope)\b"
    r"|(?:\d\d?|y|no)(?:[.,:;!)](?!\d)| [-\u2013\u2014] |\n)"
    r"|(?:\d\d?|no) (?:and|but|do|don'?t|i|is|it|its|just|keep|let|lets|no|not|or|please|sounds"
    r"|that|the|then|use|we|with|you)\b"
)
_MARKUP = regex(r"\[Image #\d+\]|\\(?=\n)|\A\s*(?:#+ |(?:<[a-z][^<>]*>\s*)+)")
_HEADING = regex(r"(?m)^#{1,3}[ \t]+(\S.*)")
_PLAN_WORDS = frozenset(("implementation", "proposed", "context", "summary", "overview", "goal"))


def of_prompt(prompt: str, is_first: bool) -> tuple[str, int]:
    """Return a prompt as a title, and how well it would serve as one."""
    title = _MARKUP.sub("", prompt[:_READ]).strip()
    if title.startswith("!"):
        return title, TitleRank.COMMAND
    if is_steering(title):
        return title, TitleRank.BRIEF
    if command := _COMMAND.match(title):
        has_subject = command.end() < len(title)
        return title, TitleRank.PROMPT if has_subject else TitleRank.COMMAND
    says_something = len(_telling_words(title)) > 1 and (is_first or not _ANSWER.match(title))
    return title, TitleRank.PROMPT if says_something else TitleRank.FILLER


def of_plan(plan: str) -> str:
    """Return a plan's first heading, unless it could stand over any plan."""
    found = _HEADING.search(plan[:_READ].partition("```")[0])
    return found[1] if found and len(_telling_words(found[1]) - _PLAN_WORDS) > 1 else ""


def _telling_words(text: str) -> set[str]:
    return {*_WORD.findall(text.lower()), *_UNSPACED_WORD.findall(text)[1:]} - _FILLER
