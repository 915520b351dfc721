from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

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
module: arangodb_migration_info
short_description: Say who is to be given the records and logins of schema 1
description: [Changes nothing. The names that are stored with the records count for nothing.]
author: khipumaq
options:
  server:
    description: Its url, ca_certificate, database, user and password.
    type: dict
    required: true
  program: {description: A khipumaq command that can migrate., type: path, required: true}
  accounts:
    description: The inventory's users, each with its name, host, login and person.
    type: list
    elements: dict
    required: true
  owners: {description: Each login's person. The backup's is empty., type: dict, required: true}
  revoked: {description: The logins that are to go., type: list, elements: str, default: []}
  assign: {description: People by what `fleet init --assign` calls WHO., type: dict, default: {}}
"""

EXAMPLES = """
- name: List who would be given what
  arangodb_migration_info:
    server: {url: "http://127.0.0.1:8529", database: khipumaq, user: root, password: "{{ root }}"}
    program: /opt/khipumaq/bin/khipumaq
    accounts: [{name: ada, host: laptop, login: ansible-ada@laptop, person: Ada}]
    owners: {ansible-ada@laptop: Ada}
    assign: {old-desk: Ada}
"""

RETURN = """
lines: {description: The list for the operator., type: list, returned: success}
options: {description: What makes `fleet init` follow that list., type: list, returned: success}
"""

Row = dict[str, Any]


def people_by_account(stored: list[Row], users: list[Row]) -> dict[str, str]:
    """Return the person of each stored account that the inventory leaves no doubt about."""

    def only(people: set[str]) -> str:
        return min(people) if len(set(map(folded, people))) == 1 else ""

    found = {}
    for account in (each for each in stored if each["home"]):
        name = folded(re.split(r"[/\\]", account["home"])[-1])
        namesakes = [user for user in _users_of(account, users) if folded(user["name"]) == name]
        found[account["id"]] = only({user["person"] for user in namesakes})
    # What names no home folder is a person's only if all else on its host is theirs.
    for account in (each for each in stored if not each["home"]):
        homes = {found[e["id"]] for e in stored if e["home"] and e["host"] == account["host"]}
        found[account["id"]] = only(homes | {user["person"] for user in _users_of(account, users)})
    return {account: person for account, person in found.items() if person}


def _users_of(account: Row, users: list[Row]) -> list[Row]:
    """Either name may lack the other's domain."""
    host = folded(account["host"])
    return [user for user in users if folded(user["host"]) == host] or [
        user
        for user in users
        if folded(user["host"]).startswith(f"{host}.")
        or host.startswith(f"{folded(user['host'])}.")
    ]


def options_for(found: Row, given: Row) -> list[str]:
    """A later one overrides an earlier, and the inventory has the last word on its own logins."""
    owners = {**dict.fromkeys(given["revoked"], ""), **given["owners"]}
    users = [{**u, "person": owners.get(u["login"]) or u["person"]} for u in given["accounts"]]
    assign = {who: person or "" for who, person in given["assign"].items()}
    logins = [each["user"] for each in found["logins"]]
    pairs = [
        ("*", assign.pop("*", "")),
        *people_by_account(found["accounts"], users).items(),
        *assign.items(),
        *((f"login:{user}", owners[user]) for user in logins if user in owners),
    ]
    return [f"--assign={who}={person}" for who, person in pairs]


def lines(plan: Row, given: Row) -> Iterator[str]:
    for each in plan["accounts"]:
        place = f"{each['host']}:{each['home']}".rstrip(":")
        yield (
            f"{place} goes to {each['person'] or 'NOBODY'} (id {each['id']}, sessions"
            f" {each['sessions']}, stored as {', '.join(each['stored_names'])})"
        )
    for each in plan["logins"]:
        if each["user"] in given["revoked"]:
            yield f"login:{each['user']} is revoked"
        elif given["owners"].get(each["user"]) != "":
            yield f"login:{each['user']} goes to {each['person'] or 'NOBODY'}"
    yield "Only the administrator can read what is nobody's, and a login of nobody's does not work."
    yield "To give those to someone, or to correct the list, set arangodb_assign."


def dry_run(fleet: Fleet, *options: str) -> Row:
    answer = fleet.run("init", "--no-config", "--dry-run", *options)
    return answer["assigned"] or {"accounts": [], "logins": []}


def main() -> None:
    module = UnloggedModule(
        argument_spec={
            "server": SERVER_OPTION,
            "program": {"type": "path", "required": True},
            "accounts": {"type": "list", "elements": "dict", "required": True},
            "owners": {"type": "dict", "required": True},
            "revoked": {"type": "list", "elements": "str", "default": []},
            "assign": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    try:
        with open_fleet(module) as fleet:
            options = options_for(dry_run(fleet), module.params)
            plan = dry_run(fleet, *options)
    except FleetError as error:
        module.fail_json(str(error).replace("--assign", "arangodb_assign"))
    # Any member could write a host's or a folder's name.
    shown = [printable(line) for line in lines(plan, module.params)]
    module.exit_json(changed=False, lines=shown, options=options)


if __name__ == "__main__":
    main()
