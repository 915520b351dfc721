"""A parser for files that hold one thread, and may write a reply again when it has grown."""

from msgspec import field

from khipumaq.sources.parser import Parser
from khipumaq.sources.thread import Draft, Moment, Thread


class Dialogue(Parser):
    thread: Thread = field(default_factory=Thread)
    # Set in a subagent's file.
    agent_id: str = ""
    model: str = ""
    # The latest reply, and the client's id of it.
    last: Draft | None = None
    last_id: str = ""

    def drafts(self, open_end: bool) -> list[Draft]:
        return self.thread.take(open_end)

    def moment(self) -> Moment:
        subagent = bool(self.agent_id)
        return Moment(
            self.ts, self.session_id, self.model, subagent=subagent, agent_id=self.agent_id
        )

    def gap_moment(self) -> Moment | None:
        return self.moment()

    def ask(self, key: str, words: str, mid_turn: bool = False) -> None:
        self.thread.ask(key, words, self.moment(), mid_turn)
        self.last = None

    def reply(self, key: str, words: str, reply_id: str) -> None:
        self.thread.reply(key, words, self.moment())
        self.last, self.last_id = self.thread.changed[key], reply_id

    def amend(self, words: str, reply_id: str) -> bool:
        """Whether this is the latest reply again. If so, the longer text stays."""
        last = self.last
        if not last or reply_id != self.last_id or self.thread.count > last.number + 1:
            return False
        if words.startswith(last.response) and words != last.response:
            # Once the state has been saved and loaded, the thread's is another object.
            self.last = next((d for d in self.thread.waiting if d.key == last.key), last)
            self.last.response = words
            self.thread.touch(self.last)
            return True
        return last.response.startswith(words)

    def answer(self, call_id: str, output: str, failed: bool) -> None:
        """The first result of a call stays."""
        if (found := self.thread.find(call_id)) and not found[1].done:
            found[1].answer(output, failed)
            self.thread.touch(found[0])
