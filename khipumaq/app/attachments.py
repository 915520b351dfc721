"""The images and PDFs that a person attached to a session's prompts. Only this machine has them."""

import re
from collections.abc import Iterator
from typing import ClassVar

from khipumaq.app.asking import Question, ask, looking_up
from khipumaq.app.context import Context
from khipumaq.clients.images import named_digests
from khipumaq.clients.table import has_parser, new_parser
from khipumaq.errors import NotFoundError
from khipumaq.ingest.replay import feed
from khipumaq.model import Chain
from khipumaq.results import QueryAnswer, Result
from khipumaq.search import lookup
from khipumaq.store import archive
from khipumaq.store.sqlite import SqliteStore

_STARTS = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF",
}


class Attached(Result):
    is_claimable: ClassVar[bool] = False

    turn: str
    digest: str


class Attachments(QueryAnswer):
    attachments: list[Attached]


class AttachmentData(QueryAnswer):
    data: bytes

    @property
    def media_type(self) -> str:
        """Going by its first bytes. An SVG has none here, since it may hold a script."""
        found = (name for name, start in _STARTS.items() if re.match(start, self.data, re.DOTALL))
        return next(found, "application/octet-stream")


def attachments(context: Context, session_id: str) -> Attachments:
    """List what was attached in a session, with the turn of each."""

    def answer_to(question: Question) -> Attachments:
        local = question.stores.local
        chains = (c for c in _chains(question, session_id) if any(local.attachments(c.id)))
        pairs = dict.fromkeys(pair for chain in chains for pair in _with_turns(local, chain))
        return Attachments([Attached(*pair) for pair in pairs])

    return ask(context, answer_to, first=looking_up(session_id, of_episodes=False))


def attachment(context: Context, session_id: str, digest: str) -> AttachmentData:
    def answer_to(question: Question) -> AttachmentData:
        for chain in _chains(question, session_id):
            for each in question.stores.local.attachments(chain.id):
                if each.digest == digest:
                    return AttachmentData(each.data)
        raise NotFoundError("This machine has no such attachment of that session.")

    return ask(context, answer_to, first=looking_up(session_id, of_episodes=False))


def _chains(question: Question, session_id: str) -> list[Chain]:
    """Return the session's transcripts of which nothing is hidden. An image cannot be masked."""
    session, _ = lookup.session_by_id(question.store, session_id)
    rules = question.stores.visibility
    return [
        chain
        for chain in question.stores.local.chains([session.session_id])
        if has_parser(chain)
        and not rules.hides(chain.origin)
        and not any(map(rules.hides_part_of, chain.session_ids))
    ]


def _with_turns(local: SqliteStore, chain: Chain) -> Iterator[tuple[str, str]]:
    """Parse a transcript again, and yield each attachment's turn and digest.

    A client writes an image with its prompt, just after it, or just before it. So it belongs to a
    prompt that nothing has answered yet, or else to the next.
    """
    parser, waiting, named, turns = new_parser(chain), list[str](), set[str](), set[str]()
    lines = (line for plain in archive.leading_chunks(local, chain) for line in plain.split(b"\n"))
    for line in lines:
        digests = named_digests(line)
        if digests and not waiting:
            turns.update(e.turn for e in parser.harvest(chain.origin, open_end=True).episodes)
        feed(parser, line)
        if not (digests or waiting):
            continue
        made = parser.harvest(chain.origin, open_end=True).episodes
        begun = [e for e in made if e.turn not in turns or not (e.response or e.steps)]
        if begun:
            yield from ((begun[-1].turn, digest) for digest in (*waiting, *digests))
            waiting = []
        else:
            # Codex repeats every image each time that it compacts a session.
            waiting += (digest for digest in digests if digest not in named)
        named.update(digests)
