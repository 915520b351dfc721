"""Test hosts: containers with systemd, on the engine that tests/rig/run starts, or on molecule's.

For molecule: python -m tests.rig.hosts {create,destroy} NAME
"""

import json
import os
import select
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

_SCRATCH = os.environ.get("RIG_SCRATCH") or os.environ.get("MOLECULE_EPHEMERAL_DIRECTORY")
if not _SCRATCH:
    pytest.skip(
        "the playbook's tests need root and Docker: run .ci/playbook", allow_module_level=True
    )

import docker  # noqa: E402

CHECKOUT = Path(__file__).resolve().parents[2]
SCRATCH = Path(_SCRATCH)
NETWORK = "rig"
COMMON_INVENTORY = CHECKOUT / "tests/rig/inventory.yml"
_BOOT_SECONDS = 180
# Starting the service joins a sweep that is under way, and that has read the settings of before.
_NO_TIMED_SWEEP = "[Timer]\nOnCalendar=\nOnCalendar=2099-01-01\n"


@cache
def engine():
    return docker.from_env(timeout=900)


@cache
def images():
    named = subprocess.check_output([CHECKOUT / "tests/rig/images"], text=True)
    return dict(line.split("=", 1) for line in named.splitlines())


def network():
    return engine().networks.get(NETWORK)


def wait_for(condition, seconds, what):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.5)
    return found


def play(inventory, playbook, *options, status=0, environment=None, checkout=CHECKOUT, typed=None):
    """What ansible-playbook printed, on one line so that a message is never folded.

    With `typed` it has a terminal, at which that is the answer to its question.
    """
    command = ["ansible-playbook", "-i", inventory, "-i", COMMON_INVENTORY, playbook, *options]
    place = {"cwd": checkout / "ansible", "env": os.environ | (environment or {})}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    if typed is None:
        ended = subprocess.run(command, text=True, **place, **streams)
    else:
        ended = _at_a_terminal(command, typed, place)
    assert ended.returncode == status, ended.stdout[-6000:]
    return " ".join(ended.stdout.split())


def _at_a_terminal(command, typed, place):
    keyboard, terminal = os.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    place["env"] |= {"ANSIBLE_NOCOLOR": "1"}
    printed, is_answered = b"", False
    with subprocess.Popen(["setsid", "--ctty", "--wait", *command], **place, **streams) as process:
        os.close(terminal)
        while process.poll() is None or select.select([keyboard], [], [], 0)[0]:
            if select.select([keyboard], [], [], 2)[0]:
                try:
                    printed += os.read(keyboard, 65536)
                except OSError:
                    break
                is_answered = is_answered or b"Stop without it" in printed
            elif b"Type yes" in printed and not is_answered:
                # Ansible drops what is typed before it listens.
                os.write(keyboard, f"{typed}\r".encode())
    os.close(keyboard)
    return subprocess.CompletedProcess(command, process.returncode, printed.decode())


def converge(role, status=0, options=(), **variables):
    """Runs a molecule scenario's role again, with other variables."""
    scenario = CHECKOUT / "ansible/roles" / role / "molecule/default"
    options = ("--extra-vars", json.dumps(variables), *options)
    return play(scenario / "inventory.yml", scenario / "converge.yml", *options, status=status)


@dataclass
class Host:
    name: str
    address: str | None = None

    @property
    def container(self):
        return engine().containers.get(self.name)

    def create(self, for_docker=False, mounts=None):
        """systemd needs SYS_ADMIN, and an engine inside needs the rest. None is privileged."""
        self.destroy()
        mounts = {images()["RIG_ARANGO_ARCHIVE"]: "/rig/arangodb.tar", **(mounts or {})}
        api = engine().api
        api.create_container(
            images()["RIG_HOST_IMAGE"],
            "/sbin/init-for-docker" if for_docker else "/sbin/init",
            name=self.name,
            hostname=self.name,
            volumes=["/var/lib/docker"],
            stop_signal="SIGRTMIN+3",
            host_config=api.create_host_config(
                cgroupns="private",
                cap_add=["SYS_ADMIN", "NET_ADMIN"] if for_docker else ["SYS_ADMIN"],
                security_opt=["apparmor=unconfined", *["seccomp=unconfined"] * for_docker],
                tmpfs={"/run": "", "/run/lock": ""},
                binds=[f"{source}:{target}:ro" for source, target in mounts.items()],
                network_mode=NETWORK if self.address else "none",
                extra_hosts={self.name: self.address or "127.0.1.1"},
            ),
            networking_config=self.address
            and api.create_networking_config(
                {NETWORK: api.create_endpoint_config(ipv4_address=self.address)}
            ),
        )
        self.container.start()
        wait_for(lambda: self.succeeds("systemctl is-system-running"), _BOOT_SECONDS, "systemd")
        self.write("/etc/systemd/user/khipumaq-sweep.timer.d/rig.conf", _NO_TIMED_SWEEP)
        return self

    def destroy(self):
        with suppress(docker.errors.NotFound):
            self.container.remove(force=True, v=True)

    def attempt(self, script, user="root"):
        """The exit status, the output and the errors of a script in the user's login shell."""
        command = ["runuser", "--login", user, "--command", script]
        status, streams = self.container.exec_run(command, demux=True)
        return status, *((stream or b"").decode(errors="replace") for stream in streams)

    def succeeds(self, script, user="root"):
        return self.attempt(script, user)[0] == 0

    def run(self, script, user="root"):
        status, output, errors = self.attempt(f"set -e\n{script}", user)
        assert status == 0, f"{script}\non {self.name}:\n{output}{errors}"
        return output

    def write(self, path, text, user="root"):
        folder, path = shlex.quote(os.path.dirname(path) or "."), shlex.quote(path)
        self.run(f"mkdir -p {folder}; printf %s {shlex.quote(text)} >{path}", user)

    def disconnect(self):
        network().disconnect(self.name)

    def connect(self):
        network().connect(self.name, ipv4_address=self.address)


if __name__ == "__main__":
    action, name = sys.argv[1:]
    Host(name).create(for_docker=True) if action == "create" else Host(name).destroy()
