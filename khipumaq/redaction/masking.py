"""Applies today's rules to records that were stored under earlier ones.

Each function returns the record itself if nothing in it changes.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from khipumaq.model import Card, Episode, Origin, Place, Session, Step
from khipumaq.redaction.redactor import Redactor
from khipumaq.text import with_texts

_Record = TypeVar("_Record", bound=msgspec.Struct)

_OF_EPISODE = ("user_message", "response", "reasoning", "branch", "model")
_OF_STEP = ("tool", "input", "output", "command", "edit", "paths", "folder")
_OF_PLACE = ("project", "repository", "cwd", "checkout")
_OF_ORIGIN = ("source_file", *_OF_PLACE)
_OF_FAILURE = ("lines", "labels", "command", "error", "success", "explanation")
_STEPS_OF_FAILURE = ("fix", "followed")


def masked_episode(episode: Episode, redactor: Redactor) -> Episode:
    return _changed(
        episode,
        origin=masked_origin(episode.origin, redactor),
        steps=tuple(_masked_step(step, redactor) for step in episode.steps),
        **_masked_fields(episode, _OF_EPISODE, redactor),
    )


def _masked_step(step: Step, redactor: Redactor) -> Step:
    fields = _masked_fields(step, _OF_STEP, redactor)
    # A step with no command that names one file has read it, or printed nothing of note.
    command = step.command or (f"cat {step.paths[0]}" if len(step.paths) == 1 else "")
    fields["output"] = redactor.printed(command, fields.get("output", step.output))
    return _changed(step, **fields)


def masked_session(session: Session, redactor: Redactor) -> Session:
    return _changed(
        session,
        origin=masked_origin(session.origin, redactor),
        visits=tuple(
            _changed(visit, place=_masked_place(visit.place, redactor)) for visit in session.visits
        ),
        usage=session.usage
        and tuple(_changed(u, **_masked_fields(u, ("model",), redactor)) for u in session.usage),
        **_masked_fields(session, ("title", "branch"), redactor),
    )


def masked_origin(origin: Origin, redactor: Redactor) -> Origin:
    return _changed(
        origin,
        current=tuple(_masked_place(place, redactor) for place in origin.current),
        earlier=tuple(_masked_place(place, redactor) for place in origin.earlier),
        **_masked_fields(origin, _OF_ORIGIN, redactor),
    )


def masked_origins(origins: Sequence[Origin], redactor: Redactor) -> list[Origin]:
    """Mask many that have no places. One scan mostly shows that none needs it."""
    texts = {getattr(each, name): None for each in origins for name in _OF_ORIGIN}
    if not redactor.may_change("\n".join(texts)):
        return list(origins)
    return [masked_origin(each, redactor) for each in origins]


def _masked_place(place: Place, redactor: Redactor) -> Place:
    return _changed(place, **_masked_fields(place, _OF_PLACE, redactor))


def masked_card(card: Card, redactor: Redactor) -> Card:
    """Mask the words of a note, a failure or a handover, and the origin of any card."""
    if card.kind == "note":
        return masked_note(card, redactor)
    mask = {"failure": _masked_failure, "handover": _masked_throughout}.get(card.kind)
    data = mask(card.data, redactor) if mask else card.data
    return _changed(card, origin=masked_origin(card.origin, redactor), data=data)


def masked_note(note: Card, redactor: Redactor) -> Card:
    origin = masked_origin(note.origin, redactor)
    try:
        record = msgspec.json.decode(note.data, type=dict)
    except msgspec.DecodeError:
        # A forgotten note has no data.
        return _changed(note, origin=origin)
    redacted = redactor.record(record)
    data = note.data if redacted == record else msgspec.json.encode(redacted)
    return _changed(note, origin=origin, data=data)


def _masked_failure(data: bytes, redactor: Redactor) -> bytes:
    try:
        failure = msgspec.msgpack.decode(data, type=dict)
        lists = {
            name: msgspec.convert(failure.get(name, []), list[Step]) for name in _STEPS_OF_FAILURE
        }
    except msgspec.DecodeError:
        return data
    texts = {name: failure[name] for name in _OF_FAILURE if name in failure}
    masked = failure | _masked_values(texts, redactor)
    for name, steps in lists.items():
        if (masked_steps := [_masked_step(step, redactor) for step in steps]) != steps:
            masked[name] = masked_steps
    return data if masked == failure else msgspec.msgpack.encode(masked)


def _masked_throughout(data: bytes, redactor: Redactor) -> bytes:
    """Mask every text in packed data, at whatever depth."""
    try:
        value = msgspec.msgpack.decode(data)
    except msgspec.DecodeError:
        return data
    if not redactor.may_change("\n".join(_texts_in(value))):
        return data
    masked = with_texts(value, redactor.text)
    return data if masked == value else msgspec.msgpack.encode(masked)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _masked_fields(record: object, names: Iterable[str], redactor: Redactor) -> dict[str, Any]:
    return _masked_values({name: getattr(record, name) for name in names}, redactor)


def _masked_values(values: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Mask texts and sequences of texts. Returns nothing if one scan of them all finds nothing."""
    texts = (each if isinstance(each, str) else "\n".join(each) for each in values.values())
    if not redactor.may_change("\n".join(texts)):
        return {}
    return {
        name: redactor.text(each) if isinstance(each, str) else type(each)(map(redactor.text, each))
        for name, each in values.items()
    }


def _changed(record: _Record, **fields: Any) -> _Record:
    is_same = all(getattr(record, name) == value for name, value in fields.items())
    return record if is_same else structs.replace(record, **fields)
