"""The page's parsers, run in the browser: Markdown, highlighting and diffs."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from khipumaq.web.server import STATIC
from tests.support.browsing import serving
from tests.support.home import Home

MODULES = """async () => {
    for (const name of ["prose", "highlight", "diff"])
        Object.assign(window, await import(`/static/js/${name}.js`));
}"""
RENDERED = """(text) => {
    const element = prose(text, Infinity);
    const all = [...element.querySelectorAll("*")];
    const labels = all.map((each) => each.dataset.language ?? "");
    return [element.textContent + labels.join(" "), all.map((each) => each.localName),
            all.flatMap((each) => each.getAttributeNames())];
}"""
TAGS = {
    *[
        "p",
        "h3",
        "h4",
        "h5",
        "h6",
        "hr",
        "blockquote",
        "ul",
        "ol",
        "li",
        "pre",
        "code",
        "strong",
        "em",
        "s",
        "span",
        "div",
        "i",
    ]
}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
PIECES = st.sampled_from(
    [
        *("\n", "\n", "\n\n", " ", "  ", "    ", "\t", "\r\n", "\u2028", "\\", "word", "é", "😀"),
        *("*", "**", "_", "~~", "`", "``", "```", "~~~", "```py\n", "# ", "> ", "- ", "1. ", "---"),
        *("[", "]", "(", ")", "](", "![", "|", "|---|", "| a | b |\n|:-|-:|\n", ":", "//", "/*"),
        *("<b>", "<script>", "&lt;", "javascript:", '"', "'", '"""', "#", "def", "f(", "7"),
    ]
)


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    with serving(Home(tmp_path_factory.mktemp("text"))) as site, browser.new_context() as context:
        page = context.new_page()
        page.goto(site.url)
        page.evaluate(MODULES)
        yield page


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("a **b *c* d** `e*`", "<p>a <strong>b <em>c</em> d</strong> <code>e*</code></p>"),
        ("a_b_c __init__ 2 * 3 * 4 **/*.py", "<p>a_b_c __init__ 2 * 3 * 4 **/*.py</p>"),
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
        ("<b>a</b> &amp;", "<p>&lt;b&gt;a&lt;/b&gt; &amp;amp;</p>"),
        (
            "|a|\n|-|\n|b\\|c|",
            "<div><table><thead><tr><th>a</th></tr></thead>"
            "<tbody><tr><td>b|c</td></tr></tbody></table></div>",
        ),
    ],
)
def test_markdown(page, markdown, html):
    rendered = page.evaluate("text => prose(text).innerHTML", markdown)
    assert re.sub(r' (?:class|data-language)="[^"]*"', "", rendered) == html


@settings(max_examples=300)
@given(st.lists(PIECES, max_size=40).map("".join))
def test_any_markdown_keeps_its_words_and_makes_only_inert_elements(page, text):
    shown, tags, attributes = page.evaluate(RENDERED, text)
    assert set(tags) <= TAGS
    assert set(attributes) <= {"class", "value", "data-language"}
    for word in ("word", "😀", "<script>", "javascript"):
        assert shown.count(word) == text.count(word)


def test_marks_that_never_close_or_nest_without_end_are_rendered(page):
    marks = ["*a ", "**a ", "[", "[a](", "`a``", "> ", "- ", "_a ", "|\n", " ", "- a\n ", "~~a"]
    render = "mark => prose(mark.repeat(10000) + 'z', Infinity).textContent.at(-1)"
    for mark in marks:
        assert page.evaluate(render, mark) == "z"


@settings(max_examples=100)
@given(st.lists(PIECES, max_size=30).map("".join), st.sampled_from(["py", "a.go", "sh", "sql", ""]))
def test_highlighting_changes_no_text(page, text, language):
    joined = "given => highlighted(...given).map(part => part.textContent ?? part).join('')"
    text = text.replace("\r", "")
    assert page.evaluate(joined, [text, language]) == text


LINES = st.lists(st.sampled_from(["a", "b", "c", "", " d", "-e", "+f"]), min_size=1, max_size=9)


@settings(max_examples=100)
@given(LINES, LINES)
def test_a_diff_gives_back_both_sides(page, old, new):
    edit = "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    lines = page.evaluate("edit => diffLines(edit)", edit)
    assert [line["text"] for line in lines if line["sign"] != "+"] == old
    assert [line["text"] for line in lines if line["sign"] != "-"] == new
    assert any(line["sign"] == " " for line in lines) == bool(set(old) & set(new))


def test_no_script_writes_markup():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(|DOMParser")
    scripts = list(STATIC.rglob("*.js"))
    assert scripts
    assert [script.name for script in scripts if sinks.search(script.read_text())] == []
