"""A controller, and the hosts that it reaches over SSH as an ordinary user with sudo."""

import json
import os
import re
import shlex
import subprocess
import tarfile

from tests.rig.hosts import CHECKOUT, NETWORK, Host, engine, play, wait_for
from tests.support.transcripts import Claude

RELEASE = "526db4c"


class Controller:
    def __init__(self, folder):
        import docker

        # The playbook is given the inventory as a directory.
        self.folder, self.infra, self.secrets = folder, folder / "infra", folder / "infra/.secrets"
        self.infra.mkdir()
        self.inventory = {}
        # All that the playbooks have printed.
        self.printed = ""
        pool = docker.types.IPAMPool(subnet="10.8.0.0/24", gateway="10.8.0.254")
        ipam = docker.types.IPAMConfig(pool_configs=[pool])
        engine().networks.create(NETWORK, internal=True, ipam=ipam)
        subprocess.run(["ssh-keygen", "-qN", "", "-ted25519", "-f", folder / "key"], check=True)
        (folder / "ssh_config").write_text(
            f"User admin\nIdentityFile {folder}/key\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {folder}/known_hosts\nStrictHostKeyChecking yes\n"
            f"ProxyCommand nsenter --net={os.environ['RIG_NETNS']} nc %h %p\n"
            "ServerAliveInterval 30\n"
        )
        self._host_keys = {}

    def add(self, name, address, **options):
        host = Host(name, address).create(**options)
        host.write(".ssh/authorized_keys", (self.folder / "key.pub").read_text(), "admin")
        host.run(
            "ssh-keygen -qN '' -ted25519 -f /etc/ssh/ssh_host_ed25519_key; systemctl start ssh"
        )
        self._host_keys[address] = host.run("cat /etc/ssh/ssh_host_ed25519_key.pub")
        pinned = (f"{address} {key}" for address, key in self._host_keys.items())
        (self.folder / "known_hosts").write_text("".join(pinned))
        return host

    def hang_up(self):
        """Closes SSH's shared connections, which would wait long for a host that is gone."""
        for socket in self.folder.glob("cp/*"):
            subprocess.run(["ssh", "-Fnone", "-S", socket, "-Oexit", "any"], capture_output=True)

    def play(self, playbook, *options, environment=None, **more):
        (self.infra / "inventory.yml").write_text(json.dumps(self.inventory))
        environment = (environment or {}) | {
            "ANSIBLE_SSH_COMMON_ARGS": f"-F {self.folder}/ssh_config",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": f"{self.folder}/cp",
        }
        output = play(self.infra, playbook, *options, environment=environment, **more)
        self.printed += output
        return output


def khipumaq(host, user, *arguments):
    return json.loads(host.run(shlex.join(["khipumaq", *arguments, "--json"]), user))


def ask_fleet(host, user, *arguments, program=("khipumaq",)):
    """Asks until the database answers: a busy one is soon passed over for the local store."""
    command = shlex.join([*program, *arguments, "--json"])

    def answer():
        status, output, errors = host.attempt(command, user)
        if "local store only" in output + errors:
            print(output + errors)
            # With this mark, a question only glances at the database.
            host.run("rm -f .local/state/khipumaq/fleet-silent", user)
            return None
        assert status == 0, f"{command}\non {host.name}:\n{output}{errors}"
        return json.loads(output)

    return wait_for(answer, 60, "the database")


def as_administrator(server, expression):
    """The value of an expression in which `server` is the backups' way to the database."""
    script = f"""if True:
        import json, runpy
        server = runpy.run_path("/usr/local/sbin/khipumaq-backup")["Backups"]().server
        print(json.dumps({expression}))"""
    return json.loads(server.run(f"python3 -c {shlex.quote(script)}"))


def stored_episodes(server):
    """How many each person's own collection holds, whatever the agents have."""
    count = "FOR d IN {} FILTER d.order > '' RETURN 1"
    each = f"len(server.ask('cursor', {{'query': {count!r}.format(name)}})['result'])"
    return sorted(
        as_administrator(server, f"[{each} for name in server.counts() if '_own_' in name]")
    )


_READ_ALL = """
import base64, configparser, json, ssl, sys, urllib.error, urllib.request
settings = configparser.ConfigParser()
settings.read(sys.argv[1])
own = settings["database"]
address = f"https://{own['host']}:{own['port']}" if "port" in own else own["host"]
context = ssl.create_default_context(cafile="/etc/khipumaq/ca.pem")
login = base64.b64encode(f"{own['user_name']}:{own['user_password']}".encode()).decode()
for name in sys.argv[2:]:
    body = json.dumps({"query": f"FOR d IN {name} RETURN d"}).encode()
    url = f"{address}/_db/khipumaq/_api/cursor"
    request = urllib.request.Request(url, body, {"Authorization": f"Basic {login}"})
    try:
        print(urllib.request.urlopen(request, context=context).read())
    except urllib.error.HTTPError as error:
        assert error.code in (401, 403), error.read()
"""


def readable(server, host, user, words, config=".config/khipumaq/db-config.ini"):
    """Those of the words that the user's login finds in any collection or view, by raw HTTP."""
    listed = "[*server.counts(), *(view['name'] for view in server.ask('view')['result'])]"
    names = as_administrator(server, listed)
    text = host.run(shlex.join(["python3", "-c", _READ_ALL, config, *names]), user)
    return {word for word in words if word in text}


def converse(host, user, prompt, project="shop"):
    """Leaves a Claude Code transcript of one turn, and returns its path."""
    transcript = Claude(cwd=f"/srv/{project}").turn(prompt, "Done.")
    path = f"{host.run(f'echo ~{user}').strip()}/{transcript.name}"
    host.write(path, bytes(transcript).decode(), user)
    return path


def pretend_wsl(host, user):
    """Gives the host a made-up Windows side, and returns the user's profile in it."""
    folder = "/srv/windows"
    variables = {"COMPUTERNAME": "ADA-PC", "USERPROFILE": "C:\\Users\\Ada"}
    facts = {"interop": True, "unicode": "utf-16-le", "guid": None, "distribution": "Debian"}
    host.write(f"{folder}/windows.json", json.dumps(facts | {"variables": variables}))
    host.write(f"{folder}/stand_ins.py", (CHECKOUT / "tests/support/stand_ins.py").read_text())
    system = f"{folder}/mnt/c/Windows/System32"
    for path in ("/usr/bin/wslpath", f"{system}/cmd.exe", f"{system}/reg.exe"):
        command = f"python3 {folder}/stand_ins.py {folder} {os.path.basename(path)}"
        host.write(path, f'#!/bin/sh\nexec {command} "$@"\n')
        host.run(f"chmod +x {path}")
    profile = f"{folder}/mnt/c/Users/Ada"
    host.run(f"mkdir -p {profile}/.claude; chown -R {user} {folder}")
    return profile


def command(*words, **options):
    """What a program on the controller prints."""
    options = {"input": "", "capture_output": True, "text": True} | options
    ended = subprocess.run(words, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def install_collection(folder):
    """Builds the collection and installs it, and returns the path for Ansible's collections."""
    command("ansible-galaxy", "collection", "build", CHECKOUT / "ansible", "--output-path", folder)
    (archive,) = folder.glob("khipumaq-fleet-*.tar.gz")
    path = folder / "collections"
    command("ansible-galaxy", "collection", "install", "--no-deps", "--force", "-p", path, archive)
    return path


def unpack_release(folder):
    """Returns a checkout of 0.2.0 from git's history, fitted to the stand-in."""
    # A shallow clone lacks this commit: run `git fetch --unshallow`.
    git = ["git", "-c", f"safe.directory={CHECKOUT}", "-C", CHECKOUT]
    subprocess.run([*git, "archive", f"--output={folder}/release.tar", RELEASE], check=True)
    with tarfile.open(folder / "release.tar") as archive:
        archive.extractall(folder / "release", filter="data")
    # Some of the release's queries read whole collections.
    compose, heading = folder / "release/docker-compose.yml", "    environment:\n"
    allowed = f"{heading}      STANDIN_ALLOWS_SCANS: 1\n"
    compose.write_text(compose.read_text().replace(heading, allowed))
    # Its `fleet check` takes long, and leaves nothing behind.
    tasks = folder / "release/ansible/roles/arangodb/tasks/fleet.yml"
    tasks.write_text(re.sub("creates: .*", "creates: /", tasks.read_text()))
    return folder / "release"
