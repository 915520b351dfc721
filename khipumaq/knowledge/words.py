"""The words of a subject that say what it is about, and the paths that it names."""

import posixpath
from functools import cache
from typing import NamedTuple

from khipumaq.patterns import regex
from khipumaq.search.query import STOP_WORDS
from khipumaq.store.terms import WORD, Analyzer

# These say that there is work, and not on what.
_VAGUE = """
    add adding app change cleanup code decide decision everything explain file fix folder get going
    handle handling implement implementation improve index init know lib logic main make mod module
    need new now pkg please redo refactor rework rewrite rewriting source src stuff tell thing
    update use util wip work
"""
_EXTENSIONS = """
    adoc bash c cc cfg cjs clj cmake conf cpp cs css csv dart env erl ex exs go gradle graphql h hpp
    hs html ini ipynb j2 java js json jsonc jsx key kt lock lua md mdc mdx mjs ml nix pem php pl
    proto ps1 py pyi rb rs rst scala scss sh sql svelte swift tf toml ts tsx txt vue xml yaml yml
    zig
"""
_FILE = regex(rf"\.(?:{'|'.join(_EXTENSIONS.split())})\Z|\A\.[a-z][\w.-]+\Z")
_TOKEN = regex(r'"([^"\n]+)"|[^\s,;]+')
_MENTION = regex(r"[\w@~+./\\-]+")
_POSITION = regex(r"(?::[0-9]+){1,2}\Z|::\w.*")
_POSSESSIVE = regex(r"['’]s\b")


class Term(NamedTuple):
    """One word: `GitHub` is held by a text with `github`, or with `git` and `hub`."""

    whole: str
    parts: frozenset[str]

    def is_in(self, terms: frozenset[str]) -> bool:
        return self.whole in terms or self.parts <= terms


@cache
def vague_terms() -> frozenset[str]:
    return frozenset(Analyzer().terms(_VAGUE))


def telling(text: str, analyzer: Analyzer, or_any: bool = True) -> tuple[Term, ...]:
    """With `or_any`, a text that has only vague words is about those."""
    words = [found[0] for found in WORD.finditer(_POSSESSIVE.sub("", text))]
    words = [word for word in words if word.lower() not in STOP_WORDS] or words * or_any
    terms: list[Term] = []
    for word in words:
        wholes = analyzer.terms(word)
        parts = frozenset(analyzer.parts(word)) if len(wholes) == 1 else frozenset()
        terms += (Term(whole, parts or frozenset([whole])) for whole in wholes)
    specific = [term for term in terms if term.whole not in vague_terms()]
    return tuple(dict.fromkeys(specific or terms * or_any))


def tokens(text: str) -> list[tuple[str, str | None]]:
    """Each as typed, with the path that it is, if it is one. Quotes protect a space."""
    return [(found[0], as_path(found[1] or found[0])) for found in _TOKEN.finditer(text)]


def as_path(token: str) -> str | None:
    """Tidied; `.` is the whole project. Only its form decides, so that every machine agrees."""
    if token in (".", ".."):
        return token
    path = token.replace("\\", "/").lstrip("`'").rstrip("`'?!:")
    if not (path.endswith(")") and path.count("(") == path.count(")") and "/(" in path):
        path = path.lstrip("(").rstrip(")")
    path = _POSITION.sub("", path if path.endswith(("/.", "/..")) else path.rstrip("."))
    if "://" in path or not path.strip("/") or not ("/" in path or is_file_name(path)):
        return None
    return posixpath.normpath(path)


def is_file_name(path: str) -> bool:
    return _FILE.search(posixpath.basename(path)) is not None


def mentioned_paths(text: str) -> set[str]:
    candidates = {word for word in _MENTION.findall(text) if "/" in word or "." in word}
    return {path for path in map(as_path, candidates) if path and path.strip(".")}


def own_name(path: str, analyzer: Analyzer) -> tuple[Term, ...]:
    """What people call it: `parser` for `src/parser.py` and for `src/parser/index.ts`."""
    for part in reversed(path.split("/")):
        name = part.rpartition(".")[0] if is_file_name(part) else part
        if terms := telling(name, analyzer, or_any=False):
            return terms
    return ()
