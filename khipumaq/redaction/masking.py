"""Applies today's rules to records that were stored under earlier ones."""

import msgspec
from msgspec import structs

from khipumaq.model import Card, Episode, Origin, Session, Step
from khipumaq.redaction.redactor import Redactor


def masked_episode(episode: Episode, redactor: Redactor) -> Episode:
    return structs.replace(
        episode,
        origin=masked_origin(episode.origin, redactor),
        user_message=redactor.text(episode.user_message),
        response=redactor.text(episode.response),
        reasoning=redactor.text(episode.reasoning),
        branch=redactor.text(episode.branch),
        steps=tuple(_masked_step(step, redactor) for step in episode.steps),
    )


def _masked_step(step: Step, redactor: Redactor) -> Step:
    return structs.replace(
        step,
        input=redactor.text(step.input),
        output=redactor.text(step.output),
        command=redactor.text(step.command),
        edit=redactor.text(step.edit),
        paths=tuple(map(redactor.text, step.paths)),
    )


def masked_session(session: Session, redactor: Redactor) -> Session:
    return structs.replace(
        session,
        origin=masked_origin(session.origin, redactor),
        title=redactor.text(session.title),
        branch=redactor.text(session.branch),
    )


def masked_origin(origin: Origin, redactor: Redactor) -> Origin:
    names = ("source_file", "project", "repository", "cwd", "checkout")
    return structs.replace(origin, **{name: redactor.text(getattr(origin, name)) for name in names})


def masked_note(note: Card, redactor: Redactor) -> Card:
    origin = masked_origin(note.origin, redactor)
    try:
        record = msgspec.json.decode(note.data, type=dict)
    except msgspec.DecodeError:
        # A forgotten note has no data.
        return structs.replace(note, origin=origin)
    redacted = redactor.record(record)
    data = note.data if redacted == record else msgspec.json.encode(redacted)
    return structs.replace(note, origin=origin, data=data)
