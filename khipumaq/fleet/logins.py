"""Setting up a database, and giving its logins to people."""

import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from khipumaq.config import DEFAULT_PERSON, Database, Settings
from khipumaq.config.database import USER_NAME, write_database
from khipumaq.errors import ConfigError, NotFoundError, UsageError
from khipumaq.fleet import migrating
from khipumaq.fleet.assigning import Plan, person_named
from khipumaq.fleet.upgrading import upgrade_abandoned
from khipumaq.progress import Progress
from khipumaq.results import Result
from khipumaq.store.arango import Connection, connect, failures, grants, opening, schema, users
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.schema import Layout
from khipumaq.store.arango.spaces import Directory, Person
from khipumaq.store.arango.users import Agent
from khipumaq.store.timeouts import ADMINISTRATION
from khipumaq.system.machine import this_machine
from khipumaq.text import one_line


class Provision(Result):
    """What was done to a database and its logins."""

    address: str
    database: str
    changed: bool
    user: str | None = None
    # The settings file that the user's login was written to.
    config: str | None = None
    # Whose sessions that user can read and write. None for the backup's.
    person: str | None = None
    # In an upgrade from 0.2, who was given what.
    assigned: Plan | None = None


class Upgrade(NamedTuple):
    """How to find out who is who in the records of schema 1."""

    assignments: Sequence[str]
    # It is shown the list, and raises if nothing is to change.
    confirm: Callable[[Plan], None]
    progress: Progress


class Owner(NamedTuple):
    """Whose a login is to be. With neither, it is whose it is, or the fleet's only person's."""

    person: str | None = None
    is_backup: bool = False
    # Its file is for machines that come and go.
    is_ephemeral: bool = False


def init(
    system: Connection,
    target: Database,
    layout: Layout,
    upgrade: Upgrade,
    settings: Settings | None,
    person: str | None = None,
) -> Provision:
    """Set up, upgrade or repair the database.

    With `settings` this machine gets a login too, unless it is in another fleet.
    """
    done = Provision(target.address, target.name, users.create_database(system, target.name))
    with _administering(system, target) as connection:
        migration = schema.read_directory(connection).migration
        if (is_due := migrating.is_due(connection)) or upgrade.assignments:
            plan = migrating.plan(system, connection, upgrade.assignments)
            if not plan.is_empty:
                upgrade.confirm(plan)
                done.assigned = plan
            if is_due or not plan.is_empty:
                migration = migrating.agreed(plan)
        if migration:
            migrating.carry_out(system, connection, layout, migration, upgrade.progress)
        done.changed |= grants.arrange(system, connection, layout) | bool(migration)
        fleet = opening.whole_fleet(connection)
        done.changed |= upgrade_abandoned(fleet)
    if not settings or not (
        joined := _join(system, target, settings, person, fleet.directory, layout)
    ):
        return done
    return structs.replace(joined, changed=done.changed or joined.changed, assigned=done.assigned)


def _join(
    system: Connection,
    target: Database,
    settings: Settings,
    name: str | None,
    directory: Directory,
    layout: Layout,
) -> Provision | None:
    """Give this machine a login, or renew the one that it has, if it is clear whose that is."""
    own, has_choice = own_login(settings), bool(directory.people[1:])
    if own and (own.address, own.name) != (target.address, target.name):
        return None
    login = directory.login(own.user) if own else None
    if not name and (not login.person if login else has_choice):
        return None
    name = name or (None if directory.people else settings.person)
    if not own:
        host = re.sub(r"[^A-Za-z0-9]+", "-", this_machine(settings.dirs).host).strip("-")
        # Host names repeat, and a namesake's password must not be reset.
        user = f"{host[:40] or 'machine'}-{secrets.token_hex(3)}"
        return add_user(system, target, user, None, settings.dirs.config_file, Owner(name), layout)
    password = next((p for p in own.passwords if users.is_password(system, own.user, p)), None)
    return add_user(
        system, target, own.user, password or own.passwords[0], None, Owner(name), layout
    )


def preview(system: Connection, target: Database, assignments: Sequence[str]) -> Provision:
    """Say who would be given the records of schema 1, and change nothing."""
    done = Provision(target.address, target.name, changed=False)
    if system.db.has_database(target.name):
        with _administering(system, target) as connection:
            plan = migrating.plan(system, connection, assignments)
        done.assigned = None if plan.is_empty else plan
    return done


def init_with_own_login(settings: Settings, target: Database, layout: Layout) -> Provision | None:
    """Set up a lone person's database with this machine's login, or return None if that may not."""
    own = own_login(settings)
    if not own or own.address != target.address:
        return None
    try:
        with connect(replace(own, name=target.name), ADMINISTRATION) as connection:
            if (changed := opening.set_up_alone(connection, layout)) is None:
                return None
            changed |= upgrade_abandoned(opening.whole_fleet(connection))
            return Provision(target.address, target.name, changed, own.user)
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
    system: Connection,
    target: Database,
    user: str,
    password: str | None,
    config: Path | None,
    owner: Owner,
    layout: Layout,
) -> Provision:
    """Create a login. Without a password, one is made up if there is a file to write it to."""
    check_name(user)
    is_new = user not in users.names(system)
    if not password and is_new and not config:
        raise UsageError(f"`{user}` is new and needs a password. Give --output or --password-file.")
    if not password and not is_new and config:
        raise UsageError(
            f"There is a user `{user}` already, and a new password would lock its machine out."
            f" Choose another name, or first run `khipumaq fleet remove-user {user}`."
        )
    with _administering(system, target) as connection:
        directory = opening.whole_fleet(connection).directory
        known = next((a for a in users.agents(system, target.name) if a.user == user), None)
        is_backup = owner.is_backup or bool(known and known.is_backup and not owner.person)
        person = None if is_backup else _person_for(user, owner.person, directory)
        if config:
            # Letters and digits survive every shell, config file and tool.
            password = password or secrets.token_hex(20)
            # First, so that a password that was made up cannot be lost.
            name = person.name if person and person.name != DEFAULT_PERSON else ""
            login = replace(target, user=user, passwords=(password,))
            write_database(config, login, name, owner.is_ephemeral)
        agent = Agent(user, target.name, person, is_backup)
        has_new_password = users.add_agent(system, agent, password)
        is_other = has_new_password and not is_new
        changed = grants.arrange(system, connection, layout, (), [user], [user] * is_other)
    changed |= has_new_password or bool(config)
    written, name = str(config) if config else None, person.name if person else ""
    return Provision(target.address, target.name, changed, user, written, name or None)


def _person_for(user: str, given: str | None, directory: Directory) -> Person:
    login, people = directory.login(user), ", ".join(each.name for each in directory.people)
    current = directory.person_of(user) if login else None
    if given is None:
        if current or len(directory.people) < 2:
            return current or next(iter(directory.people), directory.new_person(DEFAULT_PERSON))
        raise UsageError(f"Say whose login `{user}` is, with --person. So far there are: {people}.")
    name = person_named(given)
    named, is_nameless = directory.named(name), people == DEFAULT_PERSON
    if is_nameless and not (current or named):
        raise UsageError(
            f"So far the fleet has one person, with no name. {name} would be a second, who cannot"
            " read those sessions. Say first whose they are, with"
            f" `khipumaq fleet rename '{DEFAULT_PERSON}' NAME`."
        )
    if not current or named == current:
        return named or directory.new_person(name)
    is_only_login = [each.user for each in directory.logins if each.person == current.id] == [user]
    if current.name == DEFAULT_PERSON and is_only_login and not named:
        return Person(current.id, name)
    raise UsageError(
        f"`{user}` is the login of {current.name}, and its machine would send {name} all its"
        f" sessions. If that is meant, first run `khipumaq fleet remove-user {user}`. If it is the"
        " same person, run `khipumaq fleet rename`."
    )


def remove_user(system: Connection, target: Database, user: str) -> Provision:
    check_name(user)
    changed = users.remove_agent(system, target.name, user)
    if changed and system.db.has_database(target.name):
        with _administering(system, target) as connection:
            if schema.read_directory(connection).version == schema.VERSION:
                grants.arrange(system, connection, Layout(), new_passwords=[user])
    return Provision(target.address, target.name, changed, user)


def rename(system: Connection, target: Database, old: str, new: str) -> Provision:
    """Give a person another name. Their sessions and logins stay theirs."""
    name = person_named(new)
    with _administering(system, target) as connection:
        directory = opening.whole_fleet(connection).directory
        if not (person := directory.named(old)):
            people = ", ".join(each.name for each in directory.people) or "none yet"
            raise NotFoundError(f"`{one_line(old, 64)}` is no person here. There are: {people}.")
        if directory.named(name) not in (None, person):
            raise UsageError(f"There is a person {name} already. Choose another name.")
        renamed = Person(person.id, name)
        for agent in users.agents(system, target.name):
            if agent.person and directory.named(agent.person.name) == person:
                users.record(system, structs.replace(agent, person=renamed))
        people_now = tuple(renamed if each == person else each for each in directory.people)
        schema.write_directory(connection, structs.replace(directory, people=people_now))
    return Provision(target.address, target.name, renamed != person, person=name)


def check_name(user: str) -> None:
    if not USER_NAME.fullmatch(user):
        raise UsageError("A user's name is made of letters, digits and `_ . @ -`. Choose another.")


def _administering(system: Connection, target: Database) -> AbstractContextManager[Connection]:
    return connect(replace(system.database, name=target.name), ADMINISTRATION)
