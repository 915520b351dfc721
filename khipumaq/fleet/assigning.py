"""Who is who in a database of schema 1: the list that the administrator agrees to.

The stored `person` is "the user" by default, and any member could write it. So records are told
apart by the account that they came from, and a stored name is only a proposal.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from khipumaq.config import DEFAULT_PERSON
from khipumaq.errors import UsageError
from khipumaq.model import derived_key
from khipumaq.results import Result
from khipumaq.store.arango.first_schema import Trace
from khipumaq.store.arango.spaces import folded
from khipumaq.text import one_line, printable_line, regex

_HOME = regex(
    r"(.*?[/\\](?:home|Users)[/\\][^./\\][^/\\]*)|(.*?)[/\\](?:\.[^/\\]+|AppData|Library)[/\\]"
)
_MAX_NAME = 64
_LOGIN = "login:"


class Account(Result):
    """One home folder on one machine."""

    id: str
    host: str
    machine_id: str
    # Empty for what names no home, such as a transcript in a folder of `[sources]`.
    home: str
    sessions: int
    stored_names: list[str]
    # Whose it is to be. None leaves it to the administrator alone.
    person: str | None = None
    # The person is a guess, from a name that any member could have written.
    is_proposed: bool = False


class LoginOwner(Result):
    user: str
    person: str | None = None
    is_proposed: bool = False


class Plan(Result):
    accounts: list[Account]
    logins: list[LoginOwner]

    @property
    def is_empty(self) -> bool:
        return not (self.accounts or self.logins)

    @property
    def is_whole(self) -> bool:
        return all(a.person for a in self.accounts) and all(each.person for each in self.logins)


class Homes:
    """Tells which account a record is from."""

    def __init__(self, known: Iterable[tuple[str, str, str]]) -> None:
        self._of_machine: dict[tuple[str, str], set[str]] = {}
        for host, machine_id, home in known:
            self._of_machine.setdefault((host, machine_id), set()).add(home)

    def place(self, host: str, machine_id: str, file: str, cwd: str) -> tuple[str, str, str]:
        if file:
            return host, machine_id, home_of(file)
        homes = self._of_machine.get((host, machine_id), set()) - {""}
        around = [home for home in homes if f"{cwd}/".startswith((f"{home}/", f"{home}\\"))]
        return host, machine_id, max(around or (homes if len(homes) == 1 else ()), default="")


def home_of(file: str) -> str:
    found = _HOME.match(file)
    return (found[1] or found[2] or "") if found else ""


def person_named(text: str) -> str:
    """Return a person's name as it is kept. Raises UsageError if it cannot be one."""
    name = " ".join(text.split())
    if not name or not name.isprintable() or len(name) > _MAX_NAME:
        raise UsageError(f"A person's name has 1 to {_MAX_NAME} printable characters.")
    return name


@dataclass
class _Seen:
    sessions: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)


def plan_for(
    traces: Sequence[Trace], logins: Sequence[str], assignments: Sequence[str], propose: bool
) -> Plan:
    """Make the list from assignments such as `laptop=Ada`. A later one overrides an earlier."""
    homes = Homes((t.host, t.machine_id, home_of(t.source_file)) for t in traces if t.source_file)
    seen: dict[tuple[str, str, str], _Seen] = {}
    with_files = {(t.host, t.machine_id) for t in traces if t.source_file}
    # A heartbeat names no folder, and is an account only for a machine that has no other.
    for trace in (t for t in traces if t.source_file or t.cwd or t[:2] not in with_files):
        found = seen.setdefault(homes.place(*trace[:2], trace.source_file, trace.cwd), _Seen())
        found.sessions.update([trace.session_id] * trace.is_session)
        found.names.add(trace.person)
    plan = Plan(
        [
            Account(derived_key(*place)[:8], *place, len(each.sessions), sorted(each.names))
            for place, each in sorted(seen.items())
        ],
        [LoginOwner(user) for user in logins],
    )
    for account in plan.accounts if propose else ():
        names = {printable_line(n, _MAX_NAME) for n in account.stored_names} - {DEFAULT_PERSON, ""}
        if len(names) == 1:
            account.person, account.is_proposed = names.pop(), True
    given = [each for text in assignments for each in _assign(plan, text)]
    for login in (each for each in plan.logins if propose and each not in given):
        login.person = _likely_owner(login.user, plan.accounts)
        login.is_proposed = login.person is not None
    return plan


def _assign(plan: Plan, text: str) -> list[Account | LoginOwner]:
    who, has_person, person = (part.strip() for part in text.partition("="))
    if not (who and has_person):
        raise UsageError(
            "--assign takes WHO=PERSON, such as `laptop=Ada`, or `laptop=` for nobody."
        )
    named: list[Account | LoginOwner] = [a for a in plan.accounts if _names(who, a)]
    named += (
        login
        for login in plan.logins
        if who == _LOGIN + login.user or (who == "*" and not _is_backup(login.user))
    )
    if not named and who != "*":
        hosts = ", ".join(sorted({printable_line(each.host, _MAX_NAME) for each in plan.accounts}))
        raise UsageError(
            f"--assign names `{one_line(who, 80)}`, which is no host, account or login that is yet"
            f" to be given to someone. The hosts are: {hosts or 'none'}. --dry-run lists them all."
        )
    for each in named:
        each.person, each.is_proposed = person_named(person) if person else None, False
    return named


def _names(who: str, account: Account) -> bool:
    """Whether it is `*`, the account's id, its host, or its host with its home or user name."""
    host, _, home = who.partition(":")
    is_home = home.rstrip("/\\") in ("", account.home, _user_of(account))
    return who in ("*", account.id) or (folded(host) == folded(account.host) and is_home)


def _user_of(account: Account) -> str:
    return re.split(r"[/\\]", account.home)[-1]


def _is_backup(user: str) -> bool:
    return user.endswith("backup")


def _likely_owner(user: str, accounts: Sequence[Account]) -> str | None:
    """Return the one person whose machine a login is named for, or the fleet's only person."""

    def is_named_for(account: Account) -> bool:
        host = re.escape(account.host.partition(".")[0])
        # As the administrator, `fleet init` and the playbook name them.
        forms = rf"{host}(?:-[0-9a-f]{{6}})?|ansible-{re.escape(_user_of(account))}@{host}(?:\..*)?"
        return bool(re.fullmatch(forms, user, re.IGNORECASE))

    people = {each.person for each in list(filter(is_named_for, accounts)) or accounts}
    return people.pop() if len(people) == 1 and not _is_backup(user) else None
