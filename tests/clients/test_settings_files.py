"""Editing JSON and TOML in place, whatever their layout."""

import json
import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.clients.wiring import jsonc
from khipumaq.clients.wiring.documents import JsonWithComments, Toml

TRICKY = st.sampled_from(["//", "/* x */", ",}", '"', "\\", "#", "a=b", "[x]", "\n", "é\u2028"])
WORDS = st.text("abc", max_size=3) | TRICKY
SCALARS = st.booleans() | st.integers(-9, 9) | WORDS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3)
)
TABLES = st.dictionaries(WORDS, VALUES, max_size=4)
GAPS = st.sampled_from(["", " ", "\n", "\n\t", "\r\n  ", ' // note, "a" }\n', "/* note, ] */"])
ENTRY = {"command": '/a "b"/é\\', "args": ["x", "y"], "env": {"A": "1"}}


def laid_out(value, draw):
    """As JSON with any spacing, comments and trailing commas."""
    if not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    names = [f"{json.dumps(key)}{draw(GAPS)}:{draw(GAPS)}" for key in value if type(value) is dict]
    inner = [laid_out(each, draw) for each in (value.values() if names else value)]
    members = [
        draw(GAPS) + name + text + draw(GAPS)
        for name, text in zip(names or [""] * len(inner), inner, strict=True)
    ]
    comma = "," if members and draw(st.booleans()) else ""
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return opening + ",".join(members) + comma + draw(GAPS) + closing


def opened(kind, text, home):
    return kind(home.write("settings", text), text.encode())


@pytest.mark.slow
@given(TABLES, st.none() | TABLES, st.data())
def test_an_entry_goes_into_any_json_and_out_again(home, rest, servers, data):
    value = rest if servers is None else rest | {"servers": servers}
    text = data.draw(GAPS) + laid_out(value, data.draw) + data.draw(GAPS)
    document = opened(JsonWithComments, text, home)
    assert document.get() == value
    document.put(("servers", "ours"), ENTRY)
    assert document.get() == value | {"servers": (servers or {}) | {"ours": ENTRY}}
    assert document.text.count("note") == text.count("note")
    document.remove("servers", "ours")
    assert document.get() == value
    assert "".join(document.text.split()) == "".join(text.split())


@given(st.lists(SCALARS, min_size=1, max_size=4), st.data())
def test_any_item_of_a_list_can_be_taken_out(items, data):
    text, at = laid_out(items, data.draw), data.draw(st.integers(0, len(items) - 1))
    left = jsonc.remove(text, [at])
    assert jsonc.loads(left) == items[:at] + items[at + 1 :]
    assert left.count("note") == text.count("note")


@given(TABLES, st.sampled_from([None, 1, 2, 4, "\t"]), st.sampled_from(["", "\n"]))
def test_plain_json_keeps_its_style_and_gets_its_bytes_back(home, value, indent, end):
    def dumped(value):
        return json.dumps({"first": 1} | value, indent=indent, ensure_ascii=False) + end

    document = opened(JsonWithComments, dumped(value), home)
    document.put(("servers", "ours"), ENTRY)
    assert document.text == dumped(value | {"servers": {"ours": ENTRY}})
    document.remove("servers", "ours")
    assert document.text == dumped(value)


@pytest.mark.slow
@given(TABLES, st.none() | TABLES, st.sampled_from(["\n", "\r\n"]))
def test_an_entry_goes_into_any_toml_and_gets_its_bytes_back(home, rest, servers, newline):
    value = rest if servers is None else rest | {"servers": servers}
    text = f"# first\n{tomlkit.dumps(value)}# last\n".replace("\n", newline)
    document = opened(Toml, text, home)
    document.put(("servers", "ours"), ENTRY)
    expected = value | {"servers": (servers or {}) | {"ours": ENTRY}}
    assert tomllib.loads(document.encoded().decode()) == expected
    document.remove("servers", "ours")
    assert document.encoded() == text.encode()


@pytest.mark.parametrize(
    "text",
    [
        'servers = { notes = { command = "n" } }  # inline\n',
        'servers.notes.command = "n"\n[other]\nx = 1',
        '[servers]\nnotes = { command = "n" }\nours = { command = "old", args = [] } # mine\n',
        '[servers]\nnotes.command = "n"\nours.command = "old"\n',
        '[servers.ours]\nargs = [\n  "old",\n]\n[x]\n[servers.notes]\ncommand = "n"\n',
        'text = """\n[servers.ours]\n"""\n[ "servers" . \'notes\' ]\ncommand = "n"\n[[list]]\n',
    ],
)
def test_each_way_of_writing_a_toml_table_is_followed(home, text):
    document = opened(Toml, text, home)
    rest = tomllib.loads(text) | {"servers": {"notes": {"command": "n"}}}
    document.put(("servers", "ours"), ENTRY)
    assert document.get() == rest | {"servers": rest["servers"] | {"ours": ENTRY}}
    document.remove("servers", "ours")
    assert document.get() == rest


def test_a_comment_above_the_next_table_outlives_ours(home):
    document = opened(Toml, 'a = 1\n\n[s.ours]\nx = "y"\n\n# About b.\n[b]\n', home)
    document.remove("s", "ours")
    assert document.text == "a = 1\n\n# About b.\n[b]\n"
