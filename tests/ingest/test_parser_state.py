"""A parser's saved state either loads whole, or its file is read again."""

import msgspec
import pytest
from msgspec import inspect

from khipumaq.clients.copilot.parser import CopilotParser
from khipumaq.clients.pi.parser import PiParser
from khipumaq.clients.table import all_sources, source_of
from khipumaq.ingest.chains import saved_parser
from khipumaq.model import Record
from khipumaq.store.sqlite import open_store
from tests.release.machines import Release
from tests.support.home import append, said
from tests.support.transcripts import Claude

PARSERS = {source.parser for source in all_sources()}


def structs_in(info):
    if isinstance(info, inspect.StructType):
        yield info
        yield from (each for field in info.fields for each in structs_in(field.type))
    for name in ("item_type", "value_type"):
        yield from structs_in(getattr(info, name)) if hasattr(info, name) else ()
    for inner in (*getattr(info, "types", ()), *getattr(info, "item_types", ())):
        yield from structs_in(inner)


@pytest.mark.parametrize("parser", sorted(PARSERS, key=str), ids=lambda parser: parser.__name__)
def test_every_part_of_a_state_refuses_unknown_fields(parser):
    parts = list(structs_in(inspect.type_info(parser)))
    assert len(parts) > 2
    # A record's fields are a versioned format, which only a migration changes.
    lenient = [part.cls for part in parts if not part.forbid_unknown_fields]
    assert [each for each in lenient if not issubclass(each, Record)] == []


def test_the_states_that_the_release_saved_still_load(tmp_path):
    """If this fails after a rename, every user's files of that client are archived once more."""
    with open_store(Release(tmp_path).machine("solo").store) as store:
        positions = filter(None, (store.position(chain.id) for chain in store.chains()))
        loaded = [saved_parser(each, source_of(each.chain.origin)) for each in positions]
    assert all(loaded)
    # The release read every client but these two.
    for parser in PARSERS - {CopilotParser, PiParser}:
        fields = set(parser.__struct_fields__)
        assert any(fields <= set(each.__struct_fields__) for each in loaded), parser


def test_a_state_with_a_renamed_field_does_not_split_an_episode(home):
    session = Claude().user("Why is the total wrong?").bash("pytest", "1 failed", failed=True)
    path, start = session.save(home), len(bytes(session))
    home.sweep()
    with open_store(home.store) as store, store.transaction():
        (chain,) = store.chains()
        state = msgspec.msgpack.decode(store.position(chain.id).state)
        state["main"] = {f"old_{name}": value for name, value in state["main"].items()}
        store.replace_state(chain.id, msgspec.msgpack.encode(state), "another token")

    append(path, bytes(session.reply("It rounds twice."))[start:])
    home.sweep()

    (episode,) = home.dump()
    assert said([episode]) == [("Why is the total wrong?", "It rounds twice.")]
    assert [step["command"] for step in episode["steps"]] == ["pytest"]
    home.assert_sound()
