from __future__ import annotations

import json
import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.khipumaq_files import replace
from ..module_utils.khipumaq_fleet import FleetError, open_fleet

DOCUMENTATION = """
module: khipumaq_account
short_description: Set khipumaq up for the account that runs this, or take it away
description:
  - It writes the given settings and leaves the rest of the file, installs and wires khipumaq, has
    the timer's service sweep, and asks `khipumaq doctor`.
  - Check mode shows only the settings.
author: khipumaq
options:
  state: {description: Whether the account has it., choices: [present, absent], default: present}
  home: {description: The home folder. Empty for an account that is gone., type: str, default: ""}
  server: {description: Its url and ca_certificate and database., type: dict, required: true}
  login: {description: The account's login to the database., type: str, required: true}
  password: {description: That login's password., type: str, default: ""}
  settings:
    description: Each is a section, a name and a value. An empty value removes the setting.
    type: list
    elements: list
    default: []
  install:
    description: The command that installs it. Empty leaves the program and its wiring alone.
    type: list
    elements: str
    default: []
  wiring: {description: Options for `khipumaq install`., type: list, elements: str, default: []}
  is_revoked:
    description: Whether a leaver's login is known to be gone. If not, the server is asked.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Give Ada her new password
  khipumaq_account:
    home: /home/ada
    server: {url: "http://127.0.0.1:8529", database: khipumaq}
    login: ansible-ada@laptop
    password: "{{ ada }}"
  become: true
  become_user: ada
"""

RETURN = """
served: {description: The login once the settings hold it., type: str, returned: always}
is_removed: {description: Whether a leaver's khipumaq is gone., type: bool, returned: always}
report: {description: What the operator should know., type: list, returned: success}
"""

SERVICE = "khipumaq-sweep.service"
TIMER = "khipumaq-sweep.timer"
LABEL = "org.khipumaq.sweep"
# As long as systemd gives a sweep.
SWEEP_SECONDS = 2 * 3600
UV = "/opt/khipumaq/current/bin/uv"
# khipumaq reads these lines as part of the setting above, however they are indented.
LIST_ITEM = re.compile(r"[-*+\u2022\u2013]\s|[\])}]\Z")


class AccountError(Exception):
    pass


class Entry(NamedTuple):
    """A setting and the lines that it takes. A section's heading has no name."""

    section: str
    name: str
    start: int
    end: int
    margin: str


def entries(lines: list[str]) -> list[Entry]:
    found: list[Entry] = []
    section = ""
    for number, line in enumerate(lines):
        text, margin = line.lstrip("\ufeff").strip(), line[: len(line) - len(line.lstrip())]
        if not text or text[0] in "#;":
            continue
        last = found[-1] if found else None
        if last and last.name and (len(margin) > len(last.margin) or LIST_ITEM.match(text)):
            found[-1] = last._replace(end=number + 1)
        elif heading := re.match(r"\[([^\]]+)\]", text):
            section = heading[1].strip().lower()
            found.append(Entry(section, "", number, number + 1, margin))
        else:
            name = re.split("[=:]", text)[0].strip().lower().replace("-", "_")
            found.append(Entry(section, name, number, number + 1, margin))
    return found


def value_of(lines: list[str], section: str, name: str) -> str:
    for entry in entries(lines):
        if entry[:2] == (section, name):
            return re.sub("^[^=:]*.", "", "\n".join(lines[entry.start : entry.end])).strip()
    return ""


def with_setting(lines: list[str], section: str, name: str, value: str) -> list[str]:
    inside = [entry for entry in entries(lines) if entry.section == section]
    old = next((entry for entry in inside if entry.name == name), None)
    if old and value and value == value_of(lines, section, name):
        return lines
    if old:
        new = [f"{old.margin}{name} = {value}"] if value else []
        return lines[: old.start] + new + lines[old.end :]
    if not value:
        return lines
    if not inside:
        return [*lines, f"[{section}]", f"{name} = {value}"]
    last = inside[-1]
    return [*lines[: last.end], f"{last.margin}{name} = {value}", *lines[last.end :]]


def without_section(lines: list[str], section: str) -> list[str]:
    inside = [entry for entry in entries(lines) if entry.section == section]
    return lines[: inside[0].start] + lines[inside[-1].end :] if inside else lines


def wait_for_end(process: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            # It is root's until launchd has given it to the user.
            with suppress(PermissionError):
                os.kill(process, 0)
        except ProcessLookupError:
            return True
        time.sleep(0.2)
    return False


class Account:
    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.given = module, module.params
        self.home = Path(self.given["home"])
        self.program = str(self.home / ".local/bin/khipumaq")
        self.tool = self.home / ".local/share/uv/tools/khipumaq"
        self.config = self.home / ".config/khipumaq/db-config.ini"
        self.result: dict[str, Any] = {"changed": False, "served": "", "is_removed": False}
        self.notices: list[str] = []

    def set_up(self) -> None:
        self.write_settings()
        self.result["served"] = self.given["login"]
        if self.module.check_mode:
            return
        self.notices += self.install() if self.given["install"] else []
        if not os.path.exists(self.program):
            raise AccountError("khipumaq is not installed yet. Run the playbook without --tags.")
        failure = (
            self.sweep_by_launchd() if platform.system() == "Darwin" else self.sweep_by_systemd()
        )
        status, output, errors = self.attempt(self.program, "doctor", "--json")
        if not output.startswith("{"):
            raise AccountError(f"`khipumaq doctor` failed: {errors.strip() or output}")
        findings = [
            f"{check['detail']} To mend it: {check['fix']}" if check.get("fix") else check["detail"]
            for check in json.loads(output)["checks"]
            if check["status"] != "ok"
        ]
        if status or failure:
            raise AccountError(" ".join([*findings, failure]).strip())
        self.result["report"] = self.notices + findings or ["All is well."]

    def write_settings(self) -> None:
        before = self.read_settings()
        login, password = self.given["login"], self.given["password"]
        written = password.replace("%", "%%")
        if not (password or self.module.check_mode):
            raise AccountError(
                f"The controller has no password for {login}. Run the playbook for the database"
                f" host too, or for a local run copy logins/{login} from the controller's secrets."
            )
        is_new = value_of(before, "database", "user_password") not in ("", written)
        if is_new and not self.module.check_mode and self.is_accepted(password) is False:
            raise AccountError(
                f"The database refuses the controller's password for {login}, so the settings were"
                " left as they are. Run the playbook for the database host too."
            )
        lines = before
        for section, name, value in self.given["settings"]:
            lines = with_setting(lines, section, name, value)
        lines = with_setting(lines, "database", "user_name", login)
        self.save(before, with_setting(lines, "database", "user_password", written))
        # The rest of the file may hold secrets.
        self.result["diff"] = {"before": self.shown(before), "after": self.shown(lines)}

    def shown(self, lines: list[str]) -> str:
        values = ((name, value_of(lines, part, name)) for part, name, _ in self.given["settings"])
        return "".join(f"{name} = {value}\n" for name, value in values if value)

    def install(self) -> list[str]:
        # The command may be missing, or be that of a khipumaq which the user installed otherwise.
        is_linked = self.tool.resolve() in Path(self.program).resolve().parents
        _, said = self.run(*self.given["install"], *([] if is_linked else ["--force"]))
        self.result["changed"] |= "already installed" not in said
        wired = json.loads(self.run(self.program, "install", "--json", *self.given["wiring"])[0])
        self.result["changed"] |= wired["changed"]
        return list(filter(None, [*wired["notices"], wired["cron"]]))

    def sweep_by_systemd(self) -> str:
        """Sweep as the timer would, and return why that failed."""
        systemctl = self.module.get_bin_path("systemctl")
        if not systemctl or self.attempt(systemctl, "--user", "is-enabled", TIMER)[0]:
            self.run(self.program, "sweep")
            return ""
        # Starting it would join a sweep that is under way, with the settings of before.
        if self.attempt(systemctl, "--user", "restart", SERVICE)[0]:
            return f"The timer cannot sweep: {SERVICE} was started, and failed."
        return ""

    def sweep_by_launchd(self) -> str:
        """Likewise. launchd keeps how the sweep ended, and `doctor` reads that."""
        job = f"gui/{os.getuid()}/{LABEL}"
        if self.attempt("launchctl", "print", job)[0]:
            self.run(self.program, "sweep")
            self.notices.append("The timer runs only while this user is logged in at the screen.")
            return ""
        status, output, errors = self.attempt("launchctl", "kickstart", "-kp", job)
        if status or not (process := re.search(r"[1-9]\d*", output)):
            return f"The timer cannot sweep: {LABEL} did not start. {errors.strip()}"
        if not wait_for_end(int(process[0]), SWEEP_SECONDS):
            return f"The timer cannot sweep: {LABEL} was started, and did not end."
        return ""

    def remove(self) -> None:
        password = self.given["password"]
        if self.given["home"]:
            self.run_if(self.program, self.program, "uninstall")
            self.run_if(str(self.tool), UV, "tool", "uninstall", "--no-cache", "khipumaq")
            lines = self.read_settings()
            password = password or value_of(lines, "database", "user_password").replace("%%", "%")
            if lines:
                self.save(lines, without_section(lines, "database"))
        self.result["is_removed"] = True
        if self.given["is_revoked"] or not password:
            return
        if (is_accepted := self.is_accepted(password)) is not False:
            raise AccountError(
                f"The login {self.given['login']}"
                f" {'still works' if is_accepted else 'may still work'}, since only a run for the"
                " database host revokes it. Run the playbook for that host too."
            )

    def is_accepted(self, password: str) -> bool | None:
        """Ask the server. None if it does not answer."""
        try:
            with open_fleet(self.module) as fleet:
                return fleet.is_password(self.given["login"], password)
        except FleetError:
            return None

    def read_settings(self) -> list[str]:
        if not self.config.exists():
            return []
        text = self.config.read_text("utf-8", "surrogateescape")
        if "\0" in text:
            raise AccountError(f"{self.config} is not UTF-8 text. Save it as UTF-8.")
        return text.rstrip("\n").split("\n") if text else []

    def save(self, before: list[str], lines: list[str]) -> None:
        if lines == before and self.config.stat().st_mode & 0o777 == 0o600:
            return
        self.result["changed"] = True
        if not self.module.check_mode:
            for folder in (self.config.parent.parent, self.config.parent):
                folder.mkdir(mode=0o700, exist_ok=True)
            text = "".join(f"{line}\n" for line in lines)
            replace(self.config.resolve(), text.encode("utf-8", "surrogateescape"), 0o600)

    def run_if(self, path: str, *command: str) -> None:
        if os.path.exists(path):
            self.result["changed"] = True
            if not self.module.check_mode:
                self.run(*command)

    def run(self, *command: str) -> tuple[str, str]:
        status, output, errors = self.attempt(*command)
        if status:
            name = f"{os.path.basename(command[0])} {command[1]}"
            raise AccountError(f"`{name}` failed: {errors.strip() or output}")
        return output, errors

    def attempt(self, *command: str) -> tuple[int, str, str]:
        environment = {
            "PATH": f"{self.home}/.local/bin:/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin",
            # sudo leaves it out, and systemctl finds the user's manager by it.
            "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}",
        }
        return self.module.run_command(
            list(command), cwd="/", environ_update=environment, expand_user_and_vars=False
        )


def main() -> None:
    server = {
        "url": {"type": "str", "required": True},
        "ca_certificate": {"type": "str", "default": ""},
        "database": {"type": "str", "required": True},
    }
    module = AnsibleModule(
        argument_spec={
            "state": {"choices": ["present", "absent"], "default": "present"},
            "home": {"type": "str", "default": ""},
            "server": {"type": "dict", "required": True, "options": server},
            "login": {"type": "str", "required": True},
            "password": {"type": "str", "default": "", "no_log": True},
            "settings": {"type": "list", "elements": "list", "default": []},
            "install": {"type": "list", "elements": "str", "default": []},
            "wiring": {"type": "list", "elements": "str", "default": []},
            "is_revoked": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    account = Account(module)
    try:
        account.set_up() if module.params["state"] == "present" else account.remove()
    except AccountError as error:
        module.fail_json(str(error), **account.result)
    except OSError as error:
        module.fail_json(f"{error}. Repair that in the user's home.", **account.result)
    module.exit_json(**account.result)


if __name__ == "__main__":
    main()
