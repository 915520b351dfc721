from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from tests.arangodb.aql.lexer import RESERVED
from tests.arangodb.aql.parser import parse
from tests.arangodb.errors import ArangoError
from tests.arangodb.values import to_json

# From the manual's table of operator precedence, loosest first.
LEVELS = ["OR", "AND", "==", "IN", "<", "+", "*"]
SPELLINGS = {
    "OR": ["or", "||"],
    "AND": ["AND", "&&"],
    "==": ["==", "!=", "ANY =="],
    "IN": ["IN", "not in", "ALL IN"],
    "<": ["<", ">=", "NONE >"],
    "+": ["+", "-"],
    "*": ["*", "/", "%"],
}
operators = st.sampled_from([(LEVELS.index(k), s) for k, each in SPELLINGS.items() for s in each])
trees = st.recursive(st.integers(0, 9), lambda side: st.tuples(side, operators, side))
texts = st.text("a \"'\\/*@u0\n\0é😀")
literals = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2**63 - 1) | texts,
    lambda item: st.lists(item) | st.dictionaries(texts, item),
    max_leaves=8,
)
WORDS = [*sorted(RESERVED), *"()[]{}.,:?=*-<'", "..", "d", "1", '"s"', "@b", "@@c", "LENGTH("]


def written(tree, bracket_all, least=0):
    if isinstance(tree, int):
        return str(tree)
    left, (level, operator), right = tree
    text = (
        f"{written(left, bracket_all, level)} {operator} {written(right, bracket_all, level + 1)}"
    )
    return f"({text})" if bracket_all or level < least else text


def literal(node):
    kind, *parts = node
    if kind == "object":
        return {literal(name): literal(value) for name, value in parts}
    return [literal(part) for part in parts] if kind == "array" else parts[0]


@given(trees)
def test_precedence_makes_brackets_needless(tree):
    assert parse(f"RETURN {written(tree, False)}") == parse(f"RETURN {written(tree, True)}")


@given(literals)
def test_json_is_a_literal_for_the_same_value(value):
    ((_, node, _),) = parse(f"RETURN {to_json(value)}").operations
    assert to_json(literal(node)) == to_json(value)


@given(
    st.sampled_from(["", "RETURN", "FOR d IN c", "FOR d IN c COLLECT", "UPDATE d"]),
    st.lists(st.sampled_from(WORDS) | texts, max_size=8),
)
def test_any_text_parses_or_gives_one_of_the_servers_errors(start, words):
    with suppress(ArangoError):
        assert parse(" ".join([start, *words])).operations[-1][0] in ("return", "write")
