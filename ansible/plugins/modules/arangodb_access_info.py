from __future__ import annotations

from ..module_utils.khipumaq_fleet import (
    SERVER_OPTION,
    Fleet,
    FleetError,
    UnloggedModule,
    open_fleet,
)

DOCUMENTATION = """
module: arangodb_access_info
short_description: Fail unless the server refuses strangers and lets the administrator in
description: [Changes nothing.]
author: khipumaq
options:
  server: {description: Its address and the administrator's login., type: dict, required: true}
"""

EXAMPLES = """
- name: Try the door
  arangodb_access_info:
    server: {url: "http://127.0.0.1:8529", database: khipumaq, user: root, password: "{{ admin }}"}
"""


def prove(fleet: Fleet, user: str, password: str) -> None:
    if any(fleet.status("version", login) != 401 for login in ("", "root:")):
        raise FleetError(
            f"{fleet.url} lets anyone in, with no password or as root with an empty one. Turn its"
            " authentication on and give root a password, then run the playbook again."
        )
    if (status := fleet.status("user", f"{user}:{password}")) != 200:
        raise FleetError(
            f"{fleet.url} answered {user} with status {status}. A server keeps the password of its"
            " first start: set arangodb_admin_password to that one."
        )


def main() -> None:
    module = UnloggedModule(argument_spec={"server": SERVER_OPTION}, supports_check_mode=True)
    server = module.params["server"]
    try:
        with open_fleet(module) as fleet:
            prove(fleet, server["user"], server["password"])
    except FleetError as error:
        module.fail_json(str(error))
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
