"""How long work reports its progress."""


class Progress:
    """Receives progress and shows none. The command line's subclass draws a bar."""

    def stage(self, title: str, in_bytes: bool = False) -> None:
        """Name the work that follows."""

    def waiting(self) -> None:
        """Report that another sweep or upload must end first."""

    def start(self, total: int) -> None:
        """Report how much work is about to begin."""

    def advance(self, amount: int) -> None:
        """Report that this much more is done."""

    def unhurried(self) -> None:
        """Report that what follows is not needed soon."""

    def end(self) -> None:
        """Take the display down, as before a question to the person."""
