"""Finding and reading in a session: hits, find, the outline, copying, and what was attached."""

import pytest

from tests.support.browsing import expect, is_on_screen, serving, settled
from tests.support.home import Home
from tests.support.transcripts import Claude, Codex, png

pytestmark = pytest.mark.browser

PROMPT = "Run rm -rf build/*/tmp/* and _then_ this:\n\n- old line\n+ new line\n\n\t# not a heading"
REPLY = "Use **bold** and `code`.\n\n1. First\n\n```sh\nmake  all\n\n\tmake test\n```"
COMMAND = "printf 'a\\tb' |\n  cat -A  "
FILE = "def total():\n\n\treturn 1"
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n keep\n-old\n+\n+new\n*** End Patch\n"


def noise(word, count=400):
    return "".join(f"{word} number {number} went well\n" for number in range(count))


def long_session():
    """It has more than one page of episodes, and a rare word deep in each kind of text."""
    session = Claude().user(f"{noise('paste')}the albatross is here\n{noise('paste')}")
    session.think(f"{noise('thought', 90)}\nPerhaps the **badger** did it.").reply("Read.")
    for number in range(210):
        session.user(f"Ask {number}").bash(f"make {number}", "Error", failed=number % 100 == 50)
        session.reply(f"Reply {number}")
    session.user("Go on").bash("pytest", f"{noise('test')}Failed Cobras 3\n{noise('test')}")
    session.bash("uv tool install --force dingo .", "runSync ok")
    old = noise("line", 60)
    new = f"{old}{'wide ' * 45}egret = runSync(1) + RUNSYNC(2)\n"
    session.tool("Edit", file_path="/srv/shop/a.py", old_string=old, new_string=new)
    lines = enumerate(f"{noise('row')}ferret\n{noise('row')}".split("\n"), 1)
    session.tool("Read", "\n".join(f"{n:6}→{line}" for n, line in lines), file_path="/srv/b.txt")
    session.tool("mcp__zoo__ask", "No.", question="Is the gecko fed?").call(
        "t", "Task", prompt="Go"
    )
    agent = Claude(at=session.now, session=session.id, agent="a1").user("Look around")
    agent.bash("ls", f"{noise('file')}heron runSync\n{noise('file')}").reply("Nothing.")
    session.now = agent.now
    session.result("t", "Nothing.")
    session.reply(f"{noise('point', 700)}\n- The **ibis** calls [`runSync`](a.py)\n\nThat is all.")
    return session, agent


class Zoo:
    def __init__(self, home):
        self.long, agent = long_session()
        self.exact = Claude().user(PROMPT).bash(COMMAND, noise("out"))
        edit = {"old_string": "a\n\nb", "new_string": "a\n\nc\n\nd"}
        self.exact.tool("Edit", file_path="/srv/shop/a.py", **edit)
        numbered = "     1→def total():\n     2→\n     3→\treturn 1\n\n<system-reminder>"
        self.exact.tool("Read", numbered, file_path="/srv/shop/a.py")
        self.exact.tool("Write", file_path="/srv/shop/b.py", content=f"{FILE}\n").reply(REPLY)
        self.patched = Codex().user("Patch it").call("c", "apply_patch", input=PATCH)
        self.patched.result("c", "Done").reply("Patched.")
        self.pictured = Claude().turn("No image yet", "No.")
        self.pictured.user([{"type": "text", "text": "What is this?"}, png(30)]).reply("A line.")
        self.pictured.user([png(40)]).reply("A longer one.")
        named = Claude().turn("What does getJackalPhotographs do?", "The jackal ate the kiwi.")
        home.swept(self.long, agent, self.exact, self.patched, self.pictured, named)


@pytest.fixture(scope="module")
def zoo(browser, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("zoo"))
    zoo = Zoo(home)
    with serving(home) as zoo.site:
        yield zoo


def test_a_hit_opens_at_its_passage_unfolded_and_marked_in_every_kind_of_text(visit, zoo):
    page = visit(zoo.site)
    for query, words in {
        "albatrosses": "albatross",
        "badger": "badger",
        '"Failed Cobras 3"': "Failed Cobras 3",
        '"install --force dingo ."': "install --force dingo",
        "egret": "egret",
        "ferret": "ferret",
        "gecko": "gecko",
        "heron": "heron",
        "ibis": "ibis",
    }.items():
        page.get_by_role("searchbox").fill(query)
        page.locator("a.hit").first.click()
        expect(page.locator(".passage mark.current").first).to_be_attached()
        expect(page.locator(".tally")).to_contain_text("steps")
        marks = page.locator("mark.current")
        assert "".join(marks.all_text_contents()) == words
        assert is_on_screen(marks.first), query
        assert "went" not in page.url
        page.locator(".brand").click()


def test_a_hit_opens_at_the_passage_with_most_of_the_words_and_not_the_longest(visit, zoo):
    page = visit(zoo.site, "/?q=jackal+kiwi")
    expect(page.locator("a.hit")).to_contain_text("getJackalPhotographs")
    page.locator("a.hit").press("Enter")
    expect(page.locator(".beat:has(mark.current)")).to_contain_text("kiwi")


def test_a_hit_in_the_palette_opens_at_its_passage_by_keyboard(visit, zoo):
    page = visit(zoo.site, "/fleet")
    page.keyboard.press("Control+k")
    page.keyboard.type("heron")
    expect(page.get_by_role("dialog").locator("mark")).to_have_text("heron")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".subagent mark.current")).to_have_text("heron")
    assert is_on_screen(settled(page).locator("mark.current"))
    page.reload()
    assert is_on_screen(settled(page).locator("mark.current"))


def test_find_goes_through_outputs_diffs_subagents_and_replies_and_back(visit, zoo):
    page = visit(zoo.site, f"/session/{zoo.long.id}")
    status, mark = page.get_by_role("search").get_by_role("status"), page.locator("mark.current")
    page.keyboard.press("Control+f")
    page.keyboard.type("runsync")
    places = (".terminal", ".diff", ".diff", ".subagent .terminal", ".reply")
    for number, place in enumerate(places, 1):
        expect(status).to_have_text(f"{number} of 5")
        expect(page.locator(f"{place} mark.current")).to_have_text("runsync", ignore_case=True)
        assert is_on_screen(mark), place
        page.keyboard.press("Enter")
    expect(status).to_have_text("1 of 5")
    for number in (5, 4, 3):
        page.get_by_role("button", name="Previous match").click()
        expect(status).to_have_text(f"{number} of 5")
    expect(mark).to_have_text("RUNSYNC")
    field = page.get_by_label("Find in this session")
    field.fill("the ibis   calls runSync (")
    expect(status).to_have_text("1 of 1")
    field.fill("narwhal")
    expect(status).to_have_text("No match")
    assert page.locator("mark").count() == 0


def test_the_outline_leads_to_a_prompt_and_j_k_and_f_go_on_from_the_reader(visit, zoo):
    page = visit(zoo.site, f"/session/{zoo.long.id}")
    outline, focused = page.get_by_role("navigation", name="Outline"), page.locator(":focus")
    outline.get_by_role("button", name="Ask 120", exact=True).click()
    assert is_on_screen(page.locator(".prompt p").get_by_text("Ask 120", exact=True))
    for key, text in (("j", "Ask 121"), ("j", "Ask 122"), ("k", "Ask 121"), ("f", "make 150")):
        page.keyboard.press(key)
        expect(focused).to_contain_text(text)
    expect(outline.locator("[aria-current]")).to_have_text("Ask 1501 failed")
    reply = page.locator(".reply").filter(has=page.get_by_text("Reply 20", exact=True))
    for key, text in (("j", "Ask 21"), ("k", "Ask 20"), ("f", "make 50")):
        page.keyboard.press("Shift")
        while not is_on_screen(reply) or reply.bounding_box()["y"] > 130:
            reply.evaluate("reply => reply.scrollIntoView()")
        page.keyboard.press(key)
        expect(focused).to_contain_text(text)
        page.get_by_role("navigation", name="Outline").get_by_role("button").last.click()


def copied(page, name, within):
    page.evaluate("navigator.clipboard.writeText('')")
    button = within.get_by_role("button", name=f"Copy the {name}").first
    button.click()
    expect(button).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_a_prompt_is_shown_as_typed_and_everything_copies_exactly(visit, zoo):
    permissions = ["clipboard-read", "clipboard-write"]
    page = visit(zoo.site, f"/session/{zoo.exact.id}", permissions=permissions)
    assert page.locator(".prompt .prose").inner_text() == PROMPT
    run, edit, read, write = steps = page.locator(".step").all()
    for step in steps:
        step.locator("summary").click()
    assert copied(page, "prompt", page) == PROMPT
    assert copied(page, "reply", page) == REPLY
    assert copied(page, "code", page) == "make  all\n\n\tmake test"
    assert copied(page, "command", run) == COMMAND
    assert copied(page, "output", run) == noise("out")
    assert copied(page, "diff", edit) == " a\n \n-b\n+c\n+\n+d"
    assert copied(page, "file", read) == FILE
    assert copied(page, "file", write) == f"{FILE}\n"
    selected = "box => (getSelection().selectAllChildren(box), getSelection().toString())"
    assert edit.locator(".diff").evaluate(selected).rstrip("\n") == " a\n \n-b\n+c\n+\n+d"
    assert read.locator(".file").evaluate(selected).startswith(FILE)
    page.goto(f"{zoo.site.base}/time?at={zoo.exact.id}")
    expect(page.locator('[data-depth="0"] .asked .prose')).to_contain_text("build/*/tmp/*")
    page.goto(f"{zoo.site.base}/session/{zoo.patched.id}")
    page.locator(".step summary").click()
    assert copied(page, "diff", page) == PATCH


def test_a_session_is_saved_as_markdown(visit, zoo):
    page = visit(zoo.site, f"/session/{zoo.exact.id}")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save as Markdown").click()
    assert saving.value.suggested_filename == f"session-{zoo.exact.id[:13]}.md"
    text = saving.value.path().read_text()
    assert PROMPT in text
    assert "-b\n+c" in text


def test_an_attached_image_stands_with_its_prompt_and_opens(visit, zoo):
    page = visit(zoo.site, f"/session/{zoo.pictured.id}")
    plain, worded, alone = page.locator(".episode").all()
    expect(worded.locator(".prompt img")).to_have_js_property("naturalWidth", 30)
    expect(alone.locator("img")).to_have_js_property("naturalWidth", 40)
    assert plain.locator("img").count() == 0
    alone.get_by_role("button", name="Open image 1").click()
    expect(page.get_by_role("dialog").locator("img")).to_have_js_property("naturalWidth", 40)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_replay_shows_an_attached_image_each_time_that_it_comes_to_the_prompt(visit, zoo):
    page = visit(zoo.site, f"/session/{zoo.pictured.id}/replay")
    for keys in (("ArrowRight", "ArrowRight"), ("ArrowLeft", "ArrowRight")):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator(".current img")).to_have_js_property("naturalWidth", 30)
