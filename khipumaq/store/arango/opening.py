"""Finds out whose a login is, in the same request as its first questions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import structs

from khipumaq.errors import FleetError
from khipumaq.store.arango import failures, schema
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.fleet import Fleet, PersonsFleet
from khipumaq.store.arango.schema import Builder, Layout, NotSetUpError
from khipumaq.store.arango.spaces import Directory, Person, Space, first_id
from khipumaq.system.files import read_record, write_record

First = Sequence[Callable[[PersonsFleet], object]]


def whole_fleet(connection: Connection) -> Fleet:
    """Open the fleet for a login that need be nobody's. Raises NotSetUpError."""
    directory = schema.read_directory(connection)
    if directory.version < schema.VERSION or directory.migration:
        raise NotSetUpError(connection)
    return Fleet(connection, directory)


def persons_fleet(connection: Connection, first: First, set_up: bool = False) -> PersonsFleet:
    """Open the fleet for the login's person, with the answers to what `first` will ask.

    With `set_up`, whatever is missing is made, if this login may do that.
    """
    try:
        return _opened(connection, first)
    except (NotSetUpError, _NobodysError) as error:
        if not (set_up and set_up_alone(connection, Layout())):
            raise error from None
    return _opened(connection, first)


class _NobodysError(FleetError):
    def __init__(self, connection: Connection) -> None:
        user = connection.database.user
        super().__init__(
            f"{failures.named(connection.database)} does not know whose login `{user}` is. Have"
            f" its administrator run `khipumaq fleet add-user {user} --person NAME`."
        )


class _BackupsError(FleetError):
    def __init__(self, connection: Connection) -> None:
        super().__init__(
            f"`{connection.database.user}` is the backup's login. It is only for `khipumaq fleet"
            " report`, and can neither read nor store sessions. Have the administrator make this"
            " machine a login of its own with `khipumaq fleet add-user MACHINE --person NAME"
            " --output FILE`, then run `khipumaq join FILE`."
        )


def _opened(connection: Connection, first: First) -> PersonsFleet:
    # A query must name its collections, so the person is guessed. A wrong guess costs a request.
    file, name = connection.database.person_file, connection.database.person
    guess = (file and read_record(file, Person)) or Person(first_id(name), name)
    with suppress(NotSetUpError, _ForbiddenError):
        _ask(PersonsFleet(connection, Directory(), guess), first)
    directory = whole_fleet(connection).directory
    if (login := directory.login(connection.database.user)) and login.is_backup:
        raise _BackupsError(connection)
    if not (person := directory.person_of(connection.database.user)):
        raise _NobodysError(connection)
    connection.fails_on_warning = len(directory.people) == 1
    fleet = PersonsFleet(connection, directory, person)
    _ask(fleet, first)
    for space in (person.own, person.shared):
        if connection.one(schema.unlinked_query(space), bool) and not _is_linked(connection, space):
            raise NotSetUpError(connection)
    if file and person.id != guess.id:
        with suppress(OSError):
            write_record(file, person)
    return fleet


class _ForbiddenError(FleetError):
    pass


def _ask(fleet: PersonsFleet, first: First) -> None:
    connection, spaces = fleet.connection, (fleet.person.own, fleet.person.shared)
    checks = [schema.DIRECTORY, *map(schema.unlinked_query, spaces)]
    asks = [partial(connection.rows, query, object) for query in checks]
    # Whose warning it would be is not known yet.
    connection.fails_on_warning &= bool(fleet.directory.version)
    try:
        connection.together([*asks, *(partial(ask, fleet) for ask in first)])
    except ServerError as error:
        if error.number == failures.NO_COLLECTION:
            raise NotSetUpError(connection) from None
        if error.status == 403:
            raise _ForbiddenError(str(error)) from None
        raise


def require_links(fleet: PersonsFleet, set_up: bool = False) -> None:
    """Raise NotSetUpError unless the views link every field. It takes requests of its own."""
    connection, spaces = fleet.connection, (fleet.person.own, fleet.person.shared)
    if not (
        all(_is_linked(connection, s) for s in spaces)
        or (set_up and set_up_alone(connection, Layout()))
    ):
        raise NotSetUpError(connection)


def _is_linked(connection: Connection, space: Space) -> bool:
    try:
        return schema.is_linked(connection, space)
    except ServerError as error:
        if error.status not in (403, 404):
            raise
        # The manual does not say that a machine's user may read a view's properties.
        return error.status == 403


def set_up_alone(connection: Connection, layout: Layout) -> bool | None:
    """Make what a lone person's database lacks, as khipumaq 0.1's login may.

    Returns whether anything changed, or None if it takes the administrator.
    """
    directory = schema.read_directory(connection)
    if 0 < directory.version < schema.VERSION or directory.migration or directory.people[1:]:
        return None
    people = directory.people or (directory.new_person(connection.database.person),)
    made = structs.replace(directory, version=schema.VERSION, people=people)
    try:
        builder = Builder(connection, layout)
        builder.common()
        builder.person(people[0])
        if made != directory:
            schema.write_directory(connection, made)
    except ServerError as error:
        if error.status != 403:
            raise
        return None
    connection.refresh()
    return builder.changed or made != directory
