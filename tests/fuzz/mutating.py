"""Changes JSON lines so that they stay JSON, which changing bytes seldom does."""

import ast
import json
from functools import cache
from pathlib import Path

import khipumaq.clients

_ODD = [None, True, 0, -1, 1e300, 2**70, "", " ", "\0", "\ud800", "<", [], [1], [[]], [{}], {}]


@cache
def _words():
    """The strings that the parsers look for."""
    files = sorted(Path(khipumaq.clients.__file__).parent.rglob("*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return sorted({value for value in values if isinstance(value, str) and len(value) < 40})


def mutated(data, random):
    """Raises ValueError if the data is neither JSON lines nor one document."""
    lines = [data] if data.startswith(b"{\n") else data.splitlines()
    records = [json.loads(line) for line in lines]
    for _ in range(random.randint(1, 4)):
        if places := list(_places(records)):
            _change(*random.choice(places), places, random)
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _change(holder, key, places, random):
    other, other_key = random.choice(places)
    word = random.choice(_words())
    choices = [random.choice(_ODD), word, other[other_key], f"{word}{holder[key]}"[:200]]
    value = json.loads(json.dumps(random.choice(choices)))
    action = random.choice(("replace", "replace", "add", "delete"))
    if action == "replace":
        holder[key] = value
    elif action == "delete":
        del holder[key]
    elif isinstance(holder, dict):
        holder[random.choice(_words())] = value
    else:
        holder.insert(key, json.loads(json.dumps(random.choice(holder))))
