"""Stored text in a handover, as a Markdown parser reads it."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from khipumaq.config.joins import Joins
from khipumaq.model import Episode, Origin, Session, Step
from khipumaq.search.handover import handover
from khipumaq.search.markdown import quoted
from khipumaq.search.outline import outline_of
from khipumaq.search.projects import Projects
from khipumaq.search.results import session_view

PARSER = MarkdownIt("commonmark", {"maxNesting": 200}).enable(["table", "strikethrough"])
TS = "2026-03-01T09:00:00.000Z"
PIECES = st.sampled_from(
    [
        *("\n", "\n", "\n\n", " ", "    ", "\t", "a", "b_c", "é", "\u2028", "\\", "\\`", "$", ":"),
        *("`", "``", "```", "````", "~~", "~~~", "```diff\n", "# ", "## Turn 2", "#", "===", "---"),
        *(
            "> ",
            "- ",
            "+",
            "-",
            "1. ",
            "7) ",
            "*",
            "**",
            "_",
            "__",
            "|",
            "|a|b|\n|-|-|\n",
            "<",
            "&",
        ),
        *("<h2>", "</blockquote>", "<!--", "<script>", "&lt;", "&#10;", "<http://x.example>"),
        *("[a](http://x.example)", "![a](b)", "[]()", "[a]", "[a]: b", "www.x.example/", "]", "("),
        "rm -rf build/*/tmp/*",
    ]
)
TEXTS = st.lists(PIECES, min_size=1, max_size=25).map("".join)
LINES = st.lists(TEXTS.map(lambda text: text.replace("\n", "")) | st.just(""), max_size=5)
FOREIGN = {"html_block", "html_inline", "link", "image", "code_block"}


def parsed(markdown):
    return SyntaxTreeNode(PARSER.parse(markdown))


def words(node):
    return "".join(each.content for each in node.walk() if each.type in ("text", "code_inline"))


def document(prompt="Go", reply="Done.", steps=(), label="shop"):
    origin = Origin(label, label, label, "", "", label, cwd=label)
    episodes = [
        Episode(turn, "s", origin, TS, turn, turn, prompt, reply, steps=tuple(steps), model=label)
        for turn in "12"
    ]
    session = Session(label, origin, TS, TS, label, branch=label, forked_from=label)
    outline = outline_of(
        session_view(session, 2, Projects([origin], Joins())), episodes, lambda *_: False
    )
    return parsed(handover(outline, episodes).markdown)


def fences(tree, language):
    return [
        each.content for each in tree.children if each.type == "fence" and each.info == language
    ]


@seed(19)
@settings(max_examples=200, deadline=None)
@given(TEXTS, TEXTS, TEXTS)
def test_no_stored_text_leaves_its_block(prompt, reply, other):
    def written(prompt, reply, other):
        steps = [
            Step("Bash", other, other, True, other),
            Step(other, other, other, True),
            Step("Read", paths=(other,)),
            Step("ExitPlanMode", f"plan: {other}", other, True),
            Step("Bash", output=f"[main 1a2b3c4] {other}", command="git commit"),
            Step("TaskCreate", f"subject: x{other}", "#1"),
            Step("Edit", paths=(other,), edit=other),
        ]
        return document(prompt, f"a\n\n{reply}", steps, other)

    tree, plain = written(prompt, reply, other), written("a", "b", "c")
    assert [each.type for each in tree.children] == [each.type for each in plain.children]
    assert fences(tree, "text") == [prompt + "\n"] * 2
    assert FOREIGN.isdisjoint(each.type for each in tree.walk())
    title, *headings = (each for each in tree.walk() if each.type == "heading")
    assert list(map(words, headings)) == [words(h) for h in plain.walk() if h.type == "heading"][1:]
    if 0 < len(other.strip()) < 160:
        assert words(title) == " ".join(other.split())


@seed(19)
@settings(max_examples=300, deadline=None)
@given(TEXTS)
def test_a_quoted_reply_is_one_block_and_loses_no_letter(reply):
    quotation, after = parsed(quoted(reply) + "\n\nafter").children
    assert (quotation.type, words(after)) == ("blockquote", "after")
    assert {*FOREIGN, "heading"}.isdisjoint(each.type for each in quotation.walk())
    code = "".join(each.info + each.content for each in quotation.walk() if each.type == "fence")
    said = [each for each in parsed(reply).walk() if each.type in ("text", "code_inline")]
    assert (words(quotation) + code).count("é") >= sum(each.content.count("é") for each in said)


@seed(19)
@settings(max_examples=100, deadline=None)
@given(LINES, LINES.filter(bool))
def test_a_diff_gives_back_both_sides_with_their_blank_lines(old, new):
    edit = "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    diff, _ = fences(document(steps=[Step("Edit", paths=("a",), edit=edit)]), "diff")
    lines = diff.split("\n")[:-1]
    assert [line[1:] for line in lines if line[0] in "- "] == old
    assert [line[1:] for line in lines if line[0] in "+ "] == new


@pytest.mark.parametrize(
    "reply",
    [
        "It rounds **once**, in `total()`, and *not* ~~twice~~.",
        "3. a\n4. b\n\n- `` `c` ``\n\n  ```go\n  \tif a < b {\n\n  }\n  ```",
        "| a | b |\n|---|---|\n| `x \\| y` | tax_rate |",
        "> quoted\n\n***",
    ],
)
def test_a_reply_keeps_its_lists_tables_and_code(reply):
    assert PARSER.render(quoted(reply)) == f"<blockquote>\n{PARSER.render(reply)}</blockquote>\n"


def test_a_heading_link_or_tag_in_a_reply_is_still_read():
    tree = parsed(quoted("## Commits\n\nSee [it](http://x.example) in <b>__init__</b>"))
    assert words(tree) == "CommitsSee it (http://x.example) in <b>__init__</b>"
