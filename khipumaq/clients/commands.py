"""Tells the slash commands that only steer a client from those that ask the model for something."""

from khipumaq.text import regex

# What follows these is a setting or a name, and nothing that was said.
_SETTINGS = (
    "add-dir|agents|bashes|branch|chrome|clear|color|config|context|copy|cost|desktop|diff|doctor"
    "|effort|exit|export|extra-usage|fast|help|hooks|ide|install-github-app|keybindings|login"
    "|logout|mcp|memory|model|new|output-style|permissions|plugins?|privacy-settings|quit|rc"
    "|release-notes|reload-plugins|remote-control|rename|reset|resume|rewind|sandbox|skills|stats"
    "|status|tasks|terminal-setup|theme|todos|upgrade|usage|vim|voice"
)
# The client deals with what follows these beside the conversation.
_ASIDES = "btw|bug|compact|feedback|fork"
_STEERING = regex(
    rf"(?s)/(?:{_SETTINGS})(?:\s.*)?|/(?:{_ASIDES}|goal|plan)?|/goal\s+clear|/plan\s+open"
)
_ASIDE = regex(rf"/(?:{_ASIDES})\s")
# These print a line, and then give the model what follows their name.
_ASKING = regex(r"/(?:goal|plan)\s")


def is_steering(typed: str) -> bool:
    """Whether a line is a client's own command with nothing said in it, going by its name alone."""
    return typed.startswith("/") and _STEERING.fullmatch(typed.strip()) is not None


def is_aside(typed: str) -> bool:
    return _ASIDE.match(typed) is not None


def is_asking(typed: str) -> bool:
    return _ASKING.match(typed) is not None
