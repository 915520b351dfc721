"""Each client's files, as editors and Windows save them again."""

import pytest

from tests.support.histories import ClaudeHistory, converse
from tests.support.home import Home, said
from tests.support.other_clients import (
    Copilot,
    Cursor,
    Gemini,
    GeminiDocument,
    Mirror,
    OpenCodeTree,
    Pi,
)
from tests.support.transcripts import Claude, Codex

FORMS = {
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
}
TURNS = [("Café ’order’ 🦭", "Two"), ("Three", "Four")]


def write(home, builder):
    if builder is ClaudeHistory:
        converse(Claude(), history := ClaudeHistory(), *(prompt for prompt, _ in TURNS))
        return home.save(history)
    session = builder("/srv/café") if builder is not Mirror else builder()
    session.turn(*TURNS[0]).turn(*TURNS[1])
    return session.save(home)


def gist(home):
    return [(e["user_message"], e["response"], e["project"]) for e in home.swept()]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "builder",
    [
        Claude,
        Codex,
        Gemini,
        GeminiDocument,
        Cursor,
        Mirror,
        OpenCodeTree,
        ClaudeHistory,
        Copilot,
        Pi,
    ],
)
def test_a_transcript_and_the_files_beside_it_read_the_same(home, tmp_path, builder, form):
    write(original := Home(tmp_path / "original"), builder)
    write(home, builder)
    for file in filter(lambda path: path.is_file(), list(home.path.rglob("*"))):
        file.write_bytes(FORMS[form](file.read_text()))
    assert gist(home) == gist(original) != []


@pytest.mark.parametrize(
    "builder", [Claude, Codex, Gemini, GeminiDocument, Cursor, Mirror, Copilot, Pi]
)
def test_an_extension_may_be_in_capitals(home, builder):
    path = write(home, builder)
    path.rename(path.with_suffix(path.suffix.upper()))
    assert said(home.swept()) == TURNS
    home.assert_sound()
