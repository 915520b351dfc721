"""Making a database ready for a fleet, and giving machines their logins."""

import re
import secrets
from dataclasses import replace
from pathlib import Path

from khipumaq.config import Database, Settings
from khipumaq.config.database import USER_NAME
from khipumaq.config.writing import write_database
from khipumaq.errors import ConfigError, UsageError
from khipumaq.ingest.machine import this_machine
from khipumaq.results import Result
from khipumaq.store.arango import Connection, connect, failures, schema, users
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.schema import Layout
from khipumaq.store.timeouts import ADMINISTRATION


class Provision(Result):
    """What was done to a database and its logins."""

    address: str
    database: str
    changed: bool
    user: str | None
    # The settings file that the user's login was written to.
    config: str | None


def _done(
    target: Database, changed: bool, user: str | None = None, config: str | None = None
) -> Provision:
    return Provision(target.address, target.name, changed, user, config)


def init(
    system: Connection, target: Database, layout: Layout, settings: Settings | None
) -> Provision:
    """With this machine's settings, it gets a login too, unless it belongs to another fleet."""
    changed = users.create_database(system, target.name)
    with connect(replace(system.database, name=target.name), ADMINISTRATION) as connection:
        changed |= schema.migrate(connection, layout)
    for user in users.agents(system, target.name):
        changed |= users.grant(system, target.name, user)
    if not settings:
        return _done(target, changed)
    if not (own := own_login(settings)):
        host = re.sub(r"[^A-Za-z0-9]+", "-", this_machine(settings.places).host).strip("-")
        # Host names repeat, and a namesake's password must not be reset.
        user = f"{host[:40] or 'machine'}-{secrets.token_hex(3)}"
        return add_user(system, target, user, None, settings.places.config_file)
    if (own.address, own.name) != (target.address, target.name):
        return _done(target, changed)
    password = next((p for p in own.passwords if users.is_password(system, own.user, p)), None)
    added = add_user(system, target, own.user, password or own.passwords[0], None)
    return _done(target, changed or added.changed, own.user)


def init_with_own_login(settings: Settings, target: Database, layout: Layout) -> Provision | None:
    """None unless this machine's user administers that database, as khipumaq 0.1's does."""
    own = own_login(settings)
    if not own or own.address != target.address:
        return None
    try:
        with connect(replace(own, name=target.name), ADMINISTRATION) as connection:
            return _done(target, schema.migrate(connection, layout), own.user)
    except ServerError as error:
        if error.status == 403 or error.number == failures.NO_DATABASE:
            return None
        raise


def own_login(settings: Settings) -> Database | None:
    try:
        return settings.database()
    except ConfigError:
        # What else is wrong with the section was raised when the target was read from it.
        return None


def add_user(
    system: Connection, target: Database, user: str, password: str | None, config: Path | None
) -> Provision:
    """Without a password, one is made up if there is a file to write it to."""
    check_name(user)
    is_new = not users.exists(system, user)
    if not password and is_new and not config:
        raise UsageError(f"`{user}` is new and needs a password. Give --output or --password-file.")
    if not password and not is_new and config:
        raise UsageError(
            f"There is a user `{user}` already, and a new password would lock its machine out."
            f" Choose another name, or first run `khipumaq fleet remove-user {user}`."
        )
    with connect(replace(system.database, name=target.name), ADMINISTRATION) as connection:
        schema.require(connection)
    if not config:
        return _done(target, users.add_agent(system, target.name, user, password), user)
    # Letters and digits survive every shell, config file and tool.
    password = password or secrets.token_hex(20)
    # First, so that a password that was made up cannot be lost.
    write_database(config, replace(target, user=user, passwords=(password,)))
    users.add_agent(system, target.name, user, password)
    return _done(target, True, user, str(config))


def remove_user(system: Connection, target: Database, user: str) -> Provision:
    check_name(user)
    return _done(target, users.remove_agent(system, target.name, user), user)


def check_name(user: str) -> None:
    if not USER_NAME.fullmatch(user):
        raise UsageError("A user's name is made of letters, digits and `_ . @ -`. Choose another.")
