"""Markdown, highlighting and diffs, as the server gives them to the page."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from khipumaq.search.markup import diff_lines, prose
from khipumaq.web.markup import coloured
from khipumaq.web.server import STATIC

ELEMENTS = """p h3 h4 h5 h6 hr blockquote ul ol li code strong em s span.link span.target div.wide
    table thead tbody tr th td code-block diff"""
PIECES = st.sampled_from(
    [
        *("\n", "\n", "\n\n", " ", "  ", "    ", "\t", "\r\n", "\u2028", "\\", "word", "é", "😀"),
        *("*", "**", "_", "~~", "`", "``", "```", "~~~", "```py\n", "# ", "> ", "- ", "1. ", "---"),
        *("[", "]", "(", ")", "](", "![", "|", "|---|", "| a | b |\n|:-|-:|\n", ":", "//", "/*"),
        *("<b>", "<script>", "&lt;", "javascript:", '"', "'", '"""', "#", "def", "f(", "7"),
    ]
)
LINES = st.lists(st.sampled_from(["a", "b", "c", "", " d", "-e", "+f"]), min_size=1, max_size=9)


def as_html(node):
    if isinstance(node, str):
        return html.escape(node)
    name, attributes, children = node
    tag = name.partition(".")[0].replace("code-block", "pre")
    value = f' value="{attributes["value"]}"' if "value" in attributes else ""
    return "<hr>" if tag == "hr" else f"<{tag}{value}>{''.join(map(as_html, children))}</{tag}>"


def elements(markup):
    for node in markup:
        if not isinstance(node, str):
            yield node
            yield from elements(node[2])


def shown(markup):
    return "".join(
        node
        if isinstance(node, str)
        else f"{node[1].get('language', '')}{node[1].get('title', '')} {shown(node[2])}"
        for node in markup
    )


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("a **b *c* d** `e*`", "<p>a <strong>b <em>c</em> d</strong> <code>e*</code></p>"),
        ("a_b_c __init__ 2 * 3 * 4 **/*.py", "<p>a_b_c __init__ 2 * 3 * 4 **/*.py</p>"),
        ("2*3*4 a*b*c 2**3**4", "<p>2*3*4 a*b*c 2**3**4</p>"),
        ("|a|\n|-|\n|1|42.50|", "<p>|a|\n|-|\n|1|42.50|</p>"),
        ("**a** and **b**", "<p><strong>a</strong> and <strong>b</strong></p>"),
        (r"\*a\* ``b`c``", "<p>*a* <code>b`c</code></p>"),
        ("# A\nb\n\n---\n> c", "<h3>A</h3><p>b</p><hr><blockquote><p>c</p></blockquote>"),
        (
            "- a\n  - b\n- c",
            "<ul><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ul>",
        ),
        ("3. a\n   ```\n   b\n   ```", '<ol><li value="3"><p>a</p><pre>b</pre></li></ol>'),
        ("````\n```\n# a\n````\nb", "<pre>```\n# a</pre><p>b</p>"),
        ("```\nnever closed", "<pre>never closed</pre>"),
        ("[a](b_(c))", "<p><span>a</span><span> (b_(c))</span></p>"),
        ("[a.md](a.md) **b**", "<p><span>a.md</span> <strong>b</strong></p>"),
        ("<b>a</b> &amp;", "<p>&lt;b&gt;a&lt;/b&gt; &amp;amp;</p>"),
        (
            "|a|\n|-|\n|b\\|c|",
            "<div><table><thead><tr><th>a</th></tr></thead>"
            "<tbody><tr><td>b|c</td></tr></tbody></table></div>",
        ),
    ],
)
def test_markdown(markdown, html):
    assert "".join(map(as_html, prose(markdown).markup)) == html


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(PIECES, max_size=40).map("".join))
def test_any_markdown_keeps_its_words_and_makes_only_inert_elements(text):
    markup = prose(text).markup
    for name, attributes, _ in elements(markup):
        assert name in ELEMENTS.split()
        assert set(attributes) <= {"class", "value", "language", "title"}
    for word in ("word", "😀", "script", "javascript"):
        assert shown(markup).count(word) == text.count(word)


@pytest.mark.parametrize(
    "mark",
    ["*a ", "**a ", "[", "[a](", "`a``", "> ", "- ", "_a ", "|\n", " ", "- a\n ", "~~a", "*"],
)
def test_marks_that_never_close_or_nest_without_end_are_rendered(mark):
    assert shown(prose(f"{mark * 1000}z{'*' * 1000 * (mark == '*')}").markup).rstrip("*")[-1] == "z"


def test_a_long_text_is_cut_at_a_line_and_tells_its_length():
    start = prose("one two\n" * 100, limit=20)
    assert (shown(start.markup).split(), start.whole_length) == (["one", "two"] * 2, 800)


@settings(max_examples=100)
@given(
    st.lists(st.lists(PIECES, max_size=10).map("".join), max_size=4),
    st.sampled_from(["py", "a.go", "sh", "sql", "console", "unheard-of", ""]),
)
def test_highlighting_changes_no_text(pieces, language):
    runs = coloured(pieces, language).pieces
    assert ["".join(text for _, text in each) for each in runs] == pieces


@pytest.mark.parametrize("language", ["python", "src/shop/tax.py", "C:\\shop\\tax.py"])
def test_a_string_keeps_its_colour_across_lines(language):
    first, second = coloured(['return """a', 'b""" # c'], language).pieces
    assert first == [("keyword", "return"), ("", " "), ("string", '"""a')]
    assert second == [("string", 'b"""'), ("", " "), ("comment", "# c")]


@settings(max_examples=100)
@given(LINES, LINES)
def test_a_diff_gives_back_both_sides(old, new):
    lines = diff_lines("\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)]))
    assert [line.text for line in lines if line.sign != "+"] == old
    assert [line.text for line in lines if line.sign != "-"] == new
    assert any(line.sign == " " for line in lines) == bool(set(old) & set(new))


def test_no_script_writes_markup():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(|DOMParser")
    scripts = list(STATIC.rglob("*.js"))
    assert scripts
    assert [script.name for script in scripts if sinks.search(script.read_text())] == []
