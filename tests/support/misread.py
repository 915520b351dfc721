"""Sessions that khipumaq 0.2.0 misread. tests/data/make_misread.py has it store them."""

from datetime import timedelta

from tests.support.transcripts import START, Claude, Codex, line


def _at(hours):
    return {"at": START + timedelta(hours=hours)}


def _id(number):
    return f"00000000-0000-4000-8000-{number:012}"


def sessions():
    notices = Claude(session=_id(1), **_at(1)).command("/clear", prints="Cleared")
    notices.user("Why does the total drift?").billed("Looking.", "a", output_tokens=7)
    notices.command("/model opus", prints="Set").reply("It rounds twice.")
    notices.turn("Tool loaded.", "Fixed.")
    worktree = Claude("/home/ada/worktrees/shop/fix-tax", session=_id(2), **_at(2))
    observer = Claude("/home/ada/.claude-mem/observer-sessions", session=_id(3), **_at(3))
    turn = ("Why Decimal?", "Floats lose cents.")
    return [
        notices,
        worktree.turn("q", "Yes?").turn("Round the tax once", "Rounded."),
        observer.turn("Watch the walrus", "Watched."),
        Claude(session=_id(4), **_at(4)).turn(*turn),
        Codex(id=_id(5), **_at(5)).imported(turn),
        Codex(id=_id(6), **_at(6)).turn(
            "# Context from my IDE setup:\n## My request:\nFix the cart", "Carted."
        ),
    ]


def cursor_file(number, prompt):
    """The name and the content of a transcript that 0.2.0 took for the session `transcript`."""
    said = {"user": f"<user_query>{prompt}</user_query>", "assistant": "Done."}
    records = (
        {"role": role, "message": {"content": [{"type": "text", "text": words}]}}
        for role, words in said.items()
    )
    name = f".cursor/projects/srv-shop/agent-transcripts/{_id(number)}/transcript.jsonl"
    return name, b"".join(map(line, records))
