from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.khipumaq_fleet import (
    SERVER_OPTION,
    Fleet,
    FleetError,
    UnloggedModule,
    folded,
    open_fleet,
    printable,
)

DOCUMENTATION = """
module: arangodb_logins
short_description: Make the fleet's logins those of a list
description:
  - It reads the server itself, so check mode needs no khipumaq and works on any schema.
  - It makes each change with `khipumaq fleet`, and none if it has to refuse one.
author: khipumaq
options:
  server:
    description: Its url, ca_certificate, database, user and password. No url is no server yet.
    type: dict
    required: true
  program: {description: The khipumaq command., type: path, required: true}
  layout: {description: Its options for new collections., type: list, elements: str, default: []}
  logins:
    description: Each has a name, a password that may be is_generated, and a person or is_backup.
    type: list
    elements: dict
    required: true
  prefix: {description: Other logins that start with it are revoked., type: str, required: true}
  may_revoke_all: {description: Even if no machine is left., type: bool, default: false}
  if_lost:
    description: Refuse with this advice to replace all generated passwords. Empty allows that.
    type: str
    default: ""
"""

EXAMPLES = """
- name: Leave Ada's laptop the only machine
  arangodb_logins:
    server: {url: "http://127.0.0.1:8529", database: khipumaq, user: root, password: "{{ root }}"}
    program: /opt/khipumaq/bin/khipumaq
    prefix: ansible-
    logins:
      - {name: ansible-ada@laptop, person: Ada, password: "{{ ada }}"}
"""

RETURN = """
changes: {description: A sentence for each change., type: list, returned: success}
revoked: {description: The logins that are taken away., type: list, returned: success}
issued: {description: The logins that are added or get a password., type: list, returned: success}
owners: {description: Each login's person before any renaming., type: dict, returned: success}
must_migrate: {description: Whether it has schema 1's records., type: bool, returned: success}
"""

DEFAULT_PERSON = "the user"
MAX_NAME = 64


class Login(NamedTuple):
    # Empty for the backup's, and for one of schema 1.
    person: str = ""
    is_backup: bool = False
    # khipumaq did not make the user, and never removes it.
    is_foreign: bool = False

    def __str__(self) -> str:
        if self.is_backup:
            return "reports on backups"
        return f"reads the sessions of {printable(self.person)}" if self.person else "has no person"


class Found(NamedTuple):
    logins: dict[str, Login]
    people: list[str]
    # The people of logins that only a snapshot knows, as on a fresh host until `fleet init`.
    restored: dict[str, str]
    must_migrate: bool = False


class Plan(NamedTuple):
    logins: dict[str, Login]
    # New names, by the old.
    renamed: dict[str, str]
    revoked: list[str]


def look(fleet: Fleet) -> Found:
    if not fleet.url:
        return Found({}, [], {})
    users = {each["user"] for each in fleet.read("_system", "user")["result"]}
    query = {"query": "FOR d IN kq_agents RETURN d.record", "batchSize": 100_000}
    agents = {
        agent["user"]: agent
        for agent in fleet.read("_system", "cursor", query).get("result", [])
        if agent["database"] == fleet.database and agent["user"] in users
    }
    directory, must_migrate = {}, False
    if fleet.database in fleet.read("_system", "database")["result"]:
        directory = fleet.read(fleet.database, "document/kq_schema/version")
        collections = {each["name"] for each in fleet.read(fleet.database, "collection")["result"]}
        # One that was agreed to and cut short goes on by itself.
        must_migrate = "kq_episodes" in collections and not directory.get("migration")
    # A restore brings back the names of its day, and the logins have today's.
    people = [
        *directory.get("people", []),
        *filter(None, (a.get("person") for a in agents.values())),
    ]
    logins = {
        user: Login(
            (agent.get("person") or {}).get("name", ""),
            agent.get("is_backup", False),
            agent.get("is_foreign", False),
        )
        for user, agent in agents.items()
    }
    names = {each["id"]: each["name"] for each in people}
    restored = {
        each["user"]: names[each["person"]]
        for each in directory.get("logins", [])
        if each.get("person") in names and each["user"] not in logins
    }
    return Found(logins, list(names.values()), restored, must_migrate)


def make_plan(found: Found, wanted: dict[str, Login], prefix: str, may_revoke_all: bool) -> Plan:
    """Say how the logins are to be. Raises FleetError for what must not be done."""
    names = {folded(name): name for name in found.people}
    logins = {}
    for user, login in wanted.items():
        if not login.is_backup:
            name = " ".join(login.person.split()) or _unnamed_person(found, user)
            if not name.isprintable() or len(name) > MAX_NAME:
                raise FleetError(f"Give {user} a `person` of 1 to {MAX_NAME} printable characters.")
            login = Login(names.setdefault(folded(name), name))
            if (then := found.restored.get(user, login.person)) != login.person:
                raise FleetError(
                    f"In the restored snapshot {user} is the login of {printable(then)}, and the"
                    f" inventory gives it to {name}. If that is the same person, run site.yml once"
                    " with the old name. If not, give the user `state: absent` for one run."
                )
        logins[user] = login
    revoked = sorted(
        user
        for user, login in found.logins.items()
        if user.startswith(prefix) and user not in wanted and not login.is_foreign
    )
    if len(revoked) > 1 and all(each.is_backup for each in logins.values()) and not may_revoke_all:
        raise FleetError(
            f"This would shut every machine out: {', '.join(revoked)}. Check the group `agents`,"
            " and set agent_state for a host in the inventory, not with -e. If it is meant, set"
            " arangodb_remove_all_logins to true."
        )
    plan = Plan(logins, _renamed(found, logins), revoked)
    _refuse_second_beside_nameless(found, plan)
    return plan


def _refuse_second_beside_nameless(found: Found, plan: Plan) -> None:
    """khipumaq would refuse it too, but only after the changes before it were made."""
    wanted = [each.person for each in plan.logins.values() if each.person]
    people = [plan.renamed.get(name, name) for name in found.people] or wanted[:1]
    others = sorted(set(wanted) - {DEFAULT_PERSON})
    if people == [DEFAULT_PERSON] and others and not found.must_migrate:
        raise FleetError(
            f"The fleet's one person has no name, so {others[0]} would be a second, who cannot read"
            " those sessions. No login was changed. First give the present user a `person` for one"
            f" run, or run `khipumaq fleet rename '{DEFAULT_PERSON}' NAME`."
        )


def _unnamed_person(found: Found, user: str) -> str:
    if person := found.logins.get(user, Login()).person:
        return person
    if len(found.people) > 1:
        raise FleetError(
            f"Say whose {user} is, with `person` in agent_users. So far there are:"
            f" {printable(', '.join(found.people))}."
        )
    return found.people[0] if found.people else DEFAULT_PERSON


def _renamed(found: Found, logins: dict[str, Login]) -> dict[str, str]:
    """A login changes its person only where all of that person's take one new name."""
    renamed: dict[str, str] = {}
    for user, login in logins.items():
        old, new = found.logins.get(user, Login()).person, login.person
        if old in ("", new) or renamed.get(old) == new:
            continue
        theirs = [name for name, each in found.logins.items() if each.person == old]
        is_whole = all(logins.get(name) == login for name in theirs)
        is_unused = new not in (*found.people, *renamed.values())
        if not is_whole or not is_unused or Login(old) in logins.values():
            raise FleetError(
                printable(
                    f"{user} is the login of {old}, and the inventory gives it to {new}, who would"
                    " be sent all that its machine has stored. No login was changed. If that is"
                    " meant, give the user `state: absent` for one run first. To rename a person,"
                    " give all their logins one name that nobody has, or run `khipumaq fleet"
                    f" rename`. The logins of {old} are: {', '.join(sorted(theirs))}."
                )
            )
        renamed[old] = new
    return renamed


def refuse_lost_secrets(generated: list[str], new_passwords: list[str], advice: str) -> None:
    """One new password is a rotation. If none that was generated works, the folder is another."""
    if advice and generated and set(generated) <= set(new_passwords):
        raise FleetError(
            "The controller lacks the passwords of these logins, so the run would replace them:"
            f" {', '.join(generated)}. {advice}"
        )


def steps(
    found: Found, plan: Plan, new_passwords: list[str]
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each change as a sentence, the login whose password it needs, and its command."""
    for user in plan.revoked:
        yield f"Revoke {user}.", "", ["remove-user", "--", user]
    for old, new in plan.renamed.items():
        yield f"Rename {printable(old)} to {new}.", "", ["rename", "--", old, new]
    for user, login in plan.logins.items():
        before = found.logins.get(user)
        if before is None:
            said = f"Add {user}, which {login}."
        elif user in new_passwords:
            said = f"Give a new password to {user}, which {login}."
        elif not (before.person or before.is_backup) or before.is_backup != login.is_backup:
            said = f"Change {user}, which now {login}."
        else:
            continue
        owner = "--backup" if login.is_backup else f"--person={login.person}"
        yield said, user, ["add-user", owner, "--password-file=-", "--", user]


def diff(found: Found, plan: Plan, new_passwords: list[str]) -> dict[str, str]:
    def text(logins: dict[str, Login], marked: list[str]) -> str:
        return "".join(
            f"{user} {login}{', with a new password' if user in marked else ''}\n"
            for user, login in sorted(logins.items())
        )

    staying = {user: login for user, login in found.logins.items() if user not in plan.revoked}
    return {
        "before_header": "logins",
        "after_header": "logins",
        "before": text(found.logins, []),
        "after": text({**staying, **plan.logins}, new_passwords),
    }


def converge(module: AnsibleModule, fleet: Fleet, changes: list[str]) -> dict[str, Any]:
    given, found = module.params, look(fleet)
    wanted = {each["name"]: Login(each["person"], each["is_backup"]) for each in given["logins"]}
    passwords = {each["name"]: each["password"] for each in given["logins"]}
    plan = make_plan(found, wanted, given["prefix"], given["may_revoke_all"])
    new_passwords = [
        user
        for user in wanted
        if user in found.logins and not fleet.is_password(user, passwords[user])
    ]
    generated = [each["name"] for each in given["logins"] if each["is_generated"]]
    existing = [user for user in generated if user in found.logins]
    refuse_lost_secrets(existing, new_passwords, given["if_lost"])
    for said, user, (command, *arguments) in steps(found, plan, new_passwords):
        if not module.check_mode:
            layout = given["layout"] if user else []
            try:
                fleet.run(command, *layout, *arguments, given=passwords.get(user))
            except FleetError as error:
                raise FleetError(f"{said} That failed: {error}") from None
        changes.append(said)
    old_names = {new: old for old, new in plan.renamed.items()}
    return {
        "diff": diff(found, plan, new_passwords),
        "revoked": plan.revoked,
        "issued": [user for user in wanted if user not in found.logins] + new_passwords,
        "owners": {
            user: old_names.get(each.person, each.person) for user, each in plan.logins.items()
        },
        "must_migrate": found.must_migrate,
    }


def main() -> None:
    login = {
        "name": {"type": "str", "required": True},
        "password": {"type": "str", "required": True, "no_log": True},
        "person": {"type": "str", "default": ""},
        "is_backup": {"type": "bool", "default": False},
        "is_generated": {"type": "bool", "default": False},
    }
    module = UnloggedModule(
        argument_spec={
            "server": SERVER_OPTION,
            "program": {"type": "path", "required": True},
            "layout": {"type": "list", "elements": "str", "default": []},
            "logins": {"type": "list", "elements": "dict", "required": True, "options": login},
            "prefix": {"type": "str", "required": True},
            "may_revoke_all": {"type": "bool", "default": False},
            "if_lost": {"type": "str", "default": ""},
        },
        supports_check_mode=True,
    )
    changes: list[str] = []
    try:
        with open_fleet(module) as fleet:
            result = converge(module, fleet, changes)
    except FleetError as error:
        module.fail_json(str(error), changed=bool(changes), changes=changes)
    module.exit_json(changed=bool(changes), changes=changes, **result)


if __name__ == "__main__":
    main()
