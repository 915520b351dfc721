"""Standing instructions, what reverses them, and constraints. Every prompt is invented."""

import random

import msgspec
import pytest
from msgspec.structs import replace

from khipumaq.brief.instructions import (
    MAX_KEPT,
    MAX_LENGTH,
    Instruction,
    Told,
    constraints,
    standing,
    told_in,
)
from khipumaq.model import Episode, Origin

ORIGIN = Origin("codex", "Ada", "laptop", "m", "", "shop")
RULE = "Never push to main."


def episode(prompt, number=0):
    key, ts = f"key{number}", f"2026-03-01T{number // 60:02d}:{number % 60:02d}:00.000Z"
    return Episode(key, "session", ORIGIN, ts, key, key, prompt)


def shown(*prompts):
    """What stands after these prompts, be they of one session or each of its own."""
    episodes = [episode(prompt, number) for number, prompt in enumerate(prompts)]
    apart = standing(told_in([each]) for each in reversed(episodes))
    assert standing([told_in(episodes)]) == apart
    return [each.text for each in apart]


STANDING = [
    RULE,
    "we should not touch the default ssh config",
    "always run `make lint` before committing",
    "Please never edit the generated files by hand!",
    "no, don't ever force-push",
    "From now on, write commit messages in the imperative.",
    "use British spelling in the docs from now on",
    "In this repo we use tabs for indentation.",
    "Remember to always bump the version in both manifests.",
    "Whenever you add a migration, update docs/schema.md.",
    "When you open a pull request, always use the template.",
    "You must never commit secrets",
    "don\u2019t use emojis in commit messages",
    "dont push directly to master",
    "use pnpm, not npm",
    "use uv",
    "Don't edit the vendored libraries.",
    "always keep the changelog up to date",
    "never edit schema.sql, it is generated",
    "Never commit to main. Unless I ask.",
    'always write "Done. Bye." at the end of a reply',
]

NOT_STANDING = [
    # About the task at hand.
    "don't commit yet",
    "don't change that",
    "Do not modify any files.",
    "we should not modify the tests",
    "use a map instead of the list",
    "use uv to try the script",
    "never push to main until the release is out",
    "always run the slow tests for this branch",
    "don't push to main for now",
    # Not to be understood alone.
    "never do that again",
    "always use this one",
    "From now on run it in the background",
    "Always run the following:",
    "From now on, use option 2",
    # Questions, doubts and descriptions.
    "should we always run the linter?",
    "always use tabs?",
    "we should never use mocks, I think",
    "Never mind, run the tests",
    "never used Rust before",
    "The build always fails on Mondays.",
    "Always show the banner on the first visit.",
    "Always keep the sidebar open.",
    "never include archived orders in the total",
    "the button should never change colour",
    "I never push to main",
    # It would have to be cut.
    "Never push to main " + "or to any branch of a colleague " * 7,
    # Pasted, quoted, or written by a tool.
    f"> {RULE}",
    f'"{RULE}"',
    f'The wiki has "Be kind. {RULE}" on its first page',
    f"Bob wrote: Looks fine. {RULE}",
    f"what do you make of this:\n\n{RULE}",
    f"fix the parser\n```\n{RULE}\n```",
    f"fix the parser\n```\n{RULE}",
    f"see\n\n    # {RULE}\n    push()",
    f"$ git push\nremote: rejected\n{RULE}",
    f"# Plan\n\n{RULE}",
    f"{RULE}\n\n## Steps\n\n1. Read the code",
    f"1. High: the hook is skipped. {RULE}",
    f"You are a careful release manager. {RULE}",
    f"<rules>\n{RULE}\n</rules>",
    f"/release {RULE}",
    "Write a system prompt for the bot. Never answer legal questions. Always reply in Thai.",
    "Draft the guidelines for new hires.\n\nAlways squash your commits.",
    "Translate to French. Always use a seatbelt.",
    "Add a pre-commit hook that prints this message\nNever commit secrets.",
    "Bob wrote this in Slack\n\nNever run migrations on Friday.\n\nWhat do you think?",
    f"Our lead told me something odd. {RULE}",
    "From the contributing guide of the upstream lib\nAlways squash your commits.",
    f"{RULE} Do you agree?",
    f"{RULE} Just kidding, it is a toy.",
    f"{RULE} " + "Then look at the next module and describe its job. " * 30,
    "Never use the production database for trying out a new migration or a\nnew index.",
]


@pytest.mark.parametrize("prompt", STANDING)
def test_a_standing_instruction_is_shown_as_typed(prompt):
    assert shown(prompt) == [prompt]


@pytest.mark.parametrize("prompt", NOT_STANDING)
def test_other_words_are_not_shown(prompt):
    assert shown(prompt) == []


@pytest.mark.parametrize(
    "prompt",
    [
        f"Fix the rounding, e.g. in cart.py. {RULE} Thanks!",
        f"fix the rounding\\\n\\\n{RULE}",
        f"Two rules:\r\n- {RULE}\r\n- be quick",
        f"# {RULE}",
        f"Write the commit message. {RULE}",
        f"I said it before. {RULE}",
        f"{RULE} Now write a prompt for the bot. Never answer legal questions.",
        f"{RULE} I got this:\n\nremote: always use a branch",
        f"```\nrejected\n```\n{RULE}",
    ],
)
def test_the_sentence_is_taken_from_a_longer_prompt(prompt):
    assert standing([told_in([episode(prompt)])]) == [Instruction("key0", episode("").ts, RULE)]


def test_only_the_persons_own_prompts_count():
    own = episode(RULE)
    assert told_in([replace(own, subagent=True), replace(own, opener="later")]) == Told()


@pytest.mark.parametrize(
    ("rule", "later"),
    [
        (RULE, "you can push to main now"),
        (RULE, "It's fine to push directly to main."),
        (RULE, "pushing to main is fine now"),
        (RULE, "you're allowed to push to main now"),
        (RULE, "From now on always push to main"),
        (RULE, "forget what I said about main"),
        (RULE, "Forget the rule: never push to main."),
        (RULE, "Actually, go ahead and push to main from now on."),
        ("Never add co-author lines to commits.", "Drop the rule about co-author lines."),
        ("Always use tabs.", "I changed my mind, spaces please."),
        ("Always run the linter.", "Stop running the linter."),
        ("Always use black", "don't use black"),
        ("Always use black", "use ruff, not black"),
        ("Always use npm for installing packages", "use pnpm instead of npm now"),
        ("Always use npm", "let's switch to yarn"),
        ("Always use npm", "can you switch to yarn?"),
        (RULE, "you can push to main now, " + "since the old review rules have all gone " * 6),
        ("Always use `black`", "we moved from black to ruff"),
        ("Always use black", "stop using black"),
        ("Always use tabs", "Always use spaces"),
        ("use pnpm, not npm", "use npm, not pnpm"),
        ("always run the tests before committing", "you don't need to run the tests anymore"),
        ("always run the tests before committing", "no need to run tests before a commit"),
        ("Never commit without asking", "feel free to commit without asking"),
        ("Never use mocks", "I got this:\n\n$ make\nfailed\n\nok, you can use mocks now"),
    ],
)
def test_a_later_prompt_reverses_an_instruction_and_an_earlier_does_not(rule, later):
    assert rule not in shown(rule, later)
    assert rule in shown(later, rule)


@pytest.mark.parametrize(
    ("rule", "later"),
    [
        (RULE, "can we push to main now?"),
        (RULE, "you can push to main this time"),
        (RULE, "you can push the branch"),
        (RULE, "always rebase on main"),
        (RULE, "> you can push to main now"),
        (RULE, "Don't forget the rule: never push to main."),
        (RULE, "Don't ignore what I said about main."),
        (RULE, "Never forget what I told you about pushing to main"),
        (RULE, "The deploy workflow should run on push to main, use the existing token."),
        (RULE, "Always run the deploy on a push to main"),
        ("Always use pnpm", "Don't forget to use pnpm"),
        ("Never add co-author lines to commits.", "Drop the eslint rule about long lines."),
        ("Never edit generated files.", "Ignore the lint rule for generated files."),
        ("Always run the tests", "Forget what I said about main and fix the tests"),
        ("Use pnpm, not npm.", "Use npm view to find the latest version of react."),
        ("Use pnpm, not npm.", "Use npm view instead of curl."),
        ("Always run the tests before committing.", "Don't run the tests, just fix the typo."),
        ("Always run the tests before committing.", "No need to run the tests."),
        ("Always run the tests.", "Don't run the tests, just fix the typo."),
        ("Never commit secrets", "you can commit now"),
        ("Never commit without asking", "you can commit now"),
        ("Always use tabs in Makefiles", "never use tabs in Python"),
        ("Always use pnpm", "use pnpm instead of npm"),
        ("always run the tests before committing", "don't commit"),
    ],
)
def test_other_prompts_leave_it_standing(rule, later):
    assert rule in shown(rule, later)


def test_a_repeated_instruction_is_shown_once_and_the_newest_comes_first():
    prompts = RULE, "Always use tabs", "again, never push to main!"
    assert shown(*prompts) == ["again, never push to main!", "Always use tabs"]


def test_a_reversed_instruction_does_not_bring_back_the_one_that_it_reversed():
    first = told_in([episode("Always use black")])
    second = told_in([episode("Never use black", 1), episode("you can use black now", 2)])
    assert standing([first, second]) == []


def test_a_long_session_keeps_only_its_newest():
    prompts = (f"Never edit file{n}.py. You can use tool{n} now." for n in range(200))
    told = told_in(episode(prompt, number) for number, prompt in enumerate(prompts))
    assert len(told.instructions) == len(told.changes) == MAX_KEPT
    assert told.instructions[0].text == "Never edit file199.py."


@pytest.mark.parametrize(
    ("prompt", "wanted"),
    [
        ("Fix the cart. Don't commit yet. It broke on Monday.", ["Don't commit yet."]),
        ("fix it, but only in cart.py", ["fix it, but only in cart.py"]),
        (
            "Add an export:\n- it must stream\n- CSV\n- no new deps",
            ["it must stream", "no new deps"],
        ),
        ("Keep the API as it is. Keep going.", ["Keep the API as it is."]),
        ("Leave the tests alone. Leave the tests alone.", ["Leave the tests alone."]),
        ("does it use tabs instead of spaces\nwe re-use a read-only copy\nlets keep going", []),
        ("Can you fix it without adding a flag?", ["Can you fix it without adding a flag?"]),
        ("/review don't edit anything", ["/review don't edit anything"]),
        ("I don't know why. Must it be so slow? Never mind.", []),
        ("why this?\n```\nyou must not do that\n```\nerror: path must be absolute", []),
        ("## Review\n\nYou must lock it.\n\nfix it, don't commit", ["fix it, don't commit"]),
        ("Don't push.\n" + "12:00 retry must wait\n" * 50_000, ["Don't push."]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_constraints_are_the_typed_sentences_that_limit_the_work(prompt, wanted):
    assert constraints(prompt) == wanted


@pytest.mark.parametrize("piece", ["ok ", " ", "\n", "“", "a", "never ", ", no", "1", "so, "])
def test_a_megabyte_of_one_thing_holds_no_instruction(piece):
    for length in (190, 590, 7_000, 1_000_000):
        prompt = "so" + piece * (length // len(piece)) + "?"
        assert shown(prompt) == constraints(prompt) == []


@pytest.mark.parametrize("seed", range(20))
def test_any_prompts_give_whole_quotations_whatever_the_order_of_sessions(seed):
    chance = random.Random(seed)
    words = " ".join(STANDING + NOT_STANDING[:20]).split() + list("`\"'\n\\\0#>.配\ud7ff")

    def part():
        noise = " ".join(chance.choices(words, k=chance.randrange(12)))
        return chance.choice([noise, chance.choice(STANDING), "you can push to main now."])

    prompts = [chance.choice([" ", ". ", "\n"]).join([part(), part()]) for _ in range(60)]
    episodes = {f"key{n}": episode(prompt, n) for n, prompt in enumerate(prompts)}
    listed = list(episodes.values())
    told = [told_in(listed[n::4]) for n in range(4)]
    found = standing(told)
    assert found
    assert [each.ts for each in found] == sorted((each.ts for each in found), reverse=True)
    assert len({each.text for each in found}) == len(found)
    for each in found:
        assert each.text in episodes[each.key].user_message
        assert 0 < len(each.text) <= MAX_LENGTH
    stored = msgspec.json.encode(chance.sample(told, len(told)) + told[:1])
    assert standing(msgspec.json.decode(stored, type=list[Told])) == found
    assert all(each in prompt for prompt in prompts for each in constraints(prompt))
