"""The life of the example fleet, over SSH. Each test goes on from the one before."""

import configparser
import copy
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from types import SimpleNamespace

import pytest

from tests.rig.fleet import (
    Controller,
    ask_fleet,
    command,
    converse,
    install_collection,
    khipumaq,
    pretend_wsl,
    readable,
    stored_episodes,
)
from tests.rig.hosts import CHECKOUT, SCRATCH, Host, wait_for
from tests.rig.mac import FOLDER, PYTHON, pretend_mac

pytestmark = pytest.mark.xdist_group("fleet")
BACKUP = "systemctl start khipumaq-backup@backup"

# With nothing but what a [database] section holds.
ASK = """
import base64, json, ssl, sys, urllib.error, urllib.request
own = json.loads(sys.argv[1])
trusted = {"cadata": base64.b64decode(own["ca"])} if "ca" in own else {"cafile": own["ca_file"]}
login = base64.b64encode(f"{own['user_name']}:{own['user_password']}".encode()).decode()
url = f"https://{own['host']}:{own['port']}/_db/{own['database']}/_api/collection"
request = urllib.request.Request(url, headers={"Authorization": f"Basic {login}"})
try:
    print(urllib.request.urlopen(request, context=ssl.create_default_context(**trusted)).status)
except urllib.error.HTTPError as error:
    print(error.code)
"""
WATCH_PROCESSES = """
import contextlib, pathlib, time
seen = set()
with open("/run/commands", "wb", buffering=0) as log:
    while not time.sleep(0.2):
        for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if (command := path.read_bytes()) not in seen:
                    seen.add(command)
                    log.write(command)
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    import yaml

    controller = Controller(tmp_path_factory.mktemp("controller"))
    (SCRATCH / "bundles").mkdir(exist_ok=True)
    # What a local run needs: Ansible, a checkout, and the bundle that it cannot fetch here.
    for_local_run = {
        sysconfig.get_path("purelib"): "/rig/tools",
        CHECKOUT: "/rig/checkout",
        SCRATCH / "bundles": "/rig/bundles",
    }
    hosts = {
        "server": controller.add("server", "10.8.0.1", for_docker=True),
        "laptop": controller.add("laptop", "10.8.0.2"),
        "wsl": controller.add("wsl", "10.8.0.3", mounts=for_local_run),
        "vault": controller.add("vault", "10.8.0.9"),
    }
    inventory = yaml.safe_load((CHECKOUT / "ansible/examples/fleet.yml").read_text())
    inventory["database"]["hosts"]["server"]["ansible_host"] = "10.8.0.1"
    inventory["offsite"]["hosts"]["vault"]["ansible_host"] = "10.8.0.9"
    # So that the server can be destroyed without taking an agent with it.
    del inventory["agents"]["hosts"]["server"]
    inventory["all"]["vars"]["khipumaq_ephemeral_logins"] = [{"name": "ci", "person": "Ada"}]
    controller.inventory = inventory
    yield SimpleNamespace(controller=controller, play=controller.play, **hosts)
    controller.hang_up()
    for host in (*hosts.values(), Host("mac")):
        host.destroy()


def changes(output):
    return {
        host: int(count) for host, count in re.findall(r"(\w+) +: ok=\d+ +changed=(\d+)", output)
    }


def hits(host, word, ask=ask_fleet):
    found = ask(host, "ada", "search", word)["hits"]
    return [hit["host"] for hit in found]


def sections(text):
    settings = configparser.ConfigParser()
    settings.read_string(text)
    return {name: dict(settings[name]) for name in settings.sections()}


def login_on(host):
    return sections(host.run("cat .config/khipumaq/db-config.ini", "ada"))["database"]


def status_of(fleet, login):
    return int(fleet.server.run(shlex.join(["python3", "-c", ASK, json.dumps(login)])))


def play_from_collection(fleet, name, folder, *options):
    """As from another repository, which has no ansible.cfg of ours."""
    (folder / "ansible").mkdir()
    return fleet.play(
        name,
        *(f"--extra-vars=khipumaq_source_dir={CHECKOUT}", *options),
        checkout=folder,
        environment={"ANSIBLE_COLLECTIONS_PATH": str(install_collection(folder))},
    )


def last_play(output):
    return output.split("PLAY [See who was left behind]")[1]


def left_behind(output):
    return re.findall(r"(\w+ on \w+) is shut out until", last_play(output))


def assert_the_two_read_only_their_own_and_what_is_shared(fleet):
    words = {"walrus", "ibex", "tapir", "okapi"}
    assert readable(fleet.server, fleet.laptop, "ada", words) == {"walrus", "ibex", "okapi"}
    assert readable(fleet.server, fleet.laptop, "bob", words) == {"walrus", "tapir", "okapi"}


def test_check_mode_works_on_fresh_hosts_and_changes_none(fleet):
    output = fleet.play("site.yml", "--check", "--diff", "--limit=!wsl")
    assert all(changes(output)[host] for host in ("server", "vault", "laptop"))
    for login in ("ada@wsl reads the sessions of Ada", "bob@laptop reads the sessions of Bob"):
        assert f"+ansible-{login}" in output
    for host in (fleet.server, fleet.vault, fleet.laptop):
        host.run(
            "for path in /etc/khipumaq /opt/* /srv/khipumaq* ~ada/.config; do test ! -e $path; done"
        )


def test_one_playbook_sets_up_the_fleet(fleet):
    converse(fleet.laptop, "ada", "why does the walrus import fail")
    converse(fleet.laptop, "ada", "what does the narwhal earn", project="payroll")
    converse(fleet.laptop, "ada", "ask the ibex for a raise", project="career")
    converse(fleet.laptop, "bob", "write to the tapir", project="letters")
    converse(fleet.laptop, "bob", "restyle the okapi page", project="website")
    windows_profile = pretend_wsl(fleet.wsl, "ada")
    fleet.server.run(f"systemd-run --unit=watch python3 -c {shlex.quote(WATCH_PROCESSES)}")
    output = fleet.play("site.yml", "--diff", "-vvv")
    commands = fleet.server.run("systemctl stop watch; cat /run/commands")
    assert "add-user" in commands
    assert [secret for secret in secrets_of(fleet.controller) if secret in commands] == []
    assert "wsl.exe" in fleet.wsl.run(f"cat {windows_profile}/.claude.json")
    assert re.search(r"Keep a copy of\s+\S+/\.secrets/backup-password", output)
    for host in (fleet.laptop, fleet.wsl):
        assert khipumaq(host, "ada", "doctor")["ok"]
    assert left_behind(output) == []
    assert re.search(r"Give \S+/join/ansible-ci.ini to whatever", last_play(output))


def test_khipumaq_is_ours_for_accounts_that_have_not_installed_it(fleet):
    version = fleet.laptop.run("khipumaq --version", "ada")
    assert fleet.server.run("sudo khipumaq --version", "admin") == version
    for host in (fleet.server, fleet.laptop):
        assert host.run("uvx khipumaq --version", "admin") == version


def test_a_login_with_no_host_has_a_join_file_that_is_enough(fleet):
    path = fleet.controller.secrets / "join/ansible-ci.ini"
    joining = sections(path.read_text())
    assert path.stat().st_mode & 0o777 == 0o600
    assert joining["khipumaq"] == {"person": "Ada", "ephemeral": "yes"}
    assert (joining["database"]["tls"], "ca_file" in joining["database"]) == ("yes", False)
    assert status_of(fleet, joining["database"]) == 200


def test_a_session_on_one_agent_is_found_from_the_other(fleet):
    wait_for(lambda: hits(fleet.wsl, "walrus") == ["laptop"], 60, "the index")
    assert hits(fleet.laptop, "narwhal") == []


def test_people_are_kept_apart(fleet):
    assert_the_two_read_only_their_own_and_what_is_shared(fleet)


def test_a_hook_sends_a_new_session(fleet):
    event = json.dumps({"transcript_path": converse(fleet.laptop, "ada", "rename the heron table")})
    settings = json.loads(fleet.laptop.run("cat .claude/settings.json", "ada"))
    hook = settings["hooks"]["Stop"][0]["hooks"][0]["command"]
    fleet.laptop.run(f"echo {shlex.quote(event)} | {hook}", "ada")
    wait_for(lambda: hits(fleet.wsl, "heron") == ["laptop"], 60, "the hook")


def test_an_agent_that_is_cut_off_works_on_and_does_not_stop_the_playbook(fleet):
    fleet.controller.hang_up()
    fleet.laptop.disconnect()
    converse(fleet.laptop, "ada", "tune the axolotl cache")
    assert khipumaq(fleet.laptop, "ada", "sweep")["fleet"]["backlog"] > 0
    assert hits(fleet.laptop, "axolotl", ask=khipumaq) == ["laptop"]
    assert hits(fleet.wsl, "axolotl") == []

    output = fleet.play("site.yml", "--diff", "--timeout=30", status=4)
    assert re.search(r"laptop +:.*unreachable=1", output)
    assert "[wsl] => (item=ada) => msg:" in output
    assert changes(output) == dict.fromkeys(("localhost", "server", "vault", "wsl", "laptop"), 0)


def test_it_catches_up_by_its_timer_s_service(fleet):
    fleet.laptop.connect()
    fleet.laptop.run("systemctl --user --machine=ada@ start khipumaq-sweep.service")
    wait_for(lambda: hits(fleet.wsl, "axolotl") == ["laptop"], 60, "the index")


def test_the_backup_runs_and_the_vault_holds_no_plain_text(fleet):
    fleet.server.run(BACKUP)
    described = ask_fleet(fleet.wsl, "ada", "describe")
    chores = {each["name"]: each for each in described["fleet"]["chores"]}
    assert {name: chore["state"] for name, chore in chores.items()} == dict.fromkeys(
        ("backup", "backup-check", "backup-drill"), "ok"
    )
    assert chores["backup"]["detail"] == "Episodes sent off site: 6."
    assert "walrus" in fleet.server.run("khipumaq-backup restic dump latest /var")
    assert fleet.vault.run("find /srv/khipumaq-backup/repository/data -type f")
    assert fleet.vault.attempt("grep -rqaE 'walrus|kq_own' /srv/khipumaq-backup")[0] == 1
    # Compression alone would hide the words too.
    refused = fleet.server.attempt("khipumaq-backup restic snapshots -p /etc/hostname 2>&1")
    assert "wrong password" in refused[1]


def test_the_backup_key_opens_no_shell(fleet):
    login = (
        "-oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -i /etc/khipumaq/backup/ssh-key"
    )
    fleet.server.attempt(f"ssh -n {login} khipumaq-backup@10.8.0.9 touch repository/shell")
    fleet.server.run(f"echo ls | sftp -b - {login} khipumaq-backup@10.8.0.9")
    fleet.vault.run("test ! -e /srv/khipumaq-backup/repository/shell")


def test_a_vault_with_another_host_key_is_refused_and_the_agents_are_told(fleet):
    key = "/etc/ssh/ssh_host_ed25519_key"
    fleet.vault.run(
        f"mkdir old; mv {key}* old; ssh-keygen -qN '' -ted25519 -f {key}; systemctl restart ssh"
    )
    refused = not fleet.server.succeeds(BACKUP)
    fleet.vault.run("mv old/* /etc/ssh; systemctl restart ssh")
    assert refused
    journal = fleet.server.run("journalctl -u khipumaq-backup@backup")
    assert re.search(r"ssh said: .*Host key verification failed", journal)
    checks = khipumaq(fleet.wsl, "ada", "doctor")["checks"]
    assert any("backup" in each["detail"] and each["status"] != "ok" for each in checks)


def test_a_new_password_ends_the_old_at_once_and_the_run_names_who_lacks_it(fleet):
    old = [login_on(host) for host in (fleet.laptop, fleet.wsl)]
    for login in old:
        (fleet.controller.secrets / "logins" / login["user_name"]).unlink()
    fleet.controller.hang_up()
    fleet.laptop.disconnect()
    output = fleet.play("site.yml", "--tags=logins", "--timeout=10", status=4)
    fleet.laptop.connect()
    assert left_behind(output) == ["ada on laptop"]
    assert [status_of(fleet, login) for login in (*old, login_on(fleet.wsl))] == [401, 401, 200]
    assert not re.search("Start the server|Unpack the bundle|TASK .backup", output)


def test_a_vault_that_is_away_does_not_keep_the_agents_from_being_served(fleet):
    fleet.controller.hang_up()
    fleet.vault.disconnect()
    output = fleet.play("site.yml", "--timeout=10", "--limit=vault,laptop,localhost", status=4)
    fleet.vault.connect()
    assert re.search(r"vault +:.*unreachable=1", output)
    assert "[laptop] => (item=ada) => msg:" in output
    # That run also brought the password which the laptop had missed.
    assert status_of(fleet, login_on(fleet.laptop)) == 200


def test_no_secret_is_in_a_file_that_others_can_read_or_in_the_journal(fleet):
    secrets = " ".join(f"-e {shlex.quote(secret)}" for secret in secrets_of(fleet.controller))
    places = "/etc /home /root /tmp /usr/local/sbin /var/tmp /{opt,srv,var/lib}/khipumaq*"
    for host in (fleet.server, fleet.laptop, fleet.vault):
        assert host.attempt(f"grep -rlsF {secrets} {places}", "admin")[1] == ""
        assert host.attempt(f"journalctl | grep -F {secrets}")[1] == ""
    # The same search does find them for those who may.
    assert "db-config.ini" in fleet.laptop.attempt(f"grep -rlsF {secrets} {places}", "ada")[1]


def secrets_of(controller):
    folder = controller.secrets
    passwords = [
        path.read_text().split()[0]
        for path in (*folder.glob("*-password"), *folder.glob("logins/*"))
    ]
    keys = [
        path.read_text().splitlines()[4]
        for path in (*folder.glob("*.key"), folder / "backup-ssh-key")
    ]
    assert (len(passwords), len(keys)) == (7, 3)
    return passwords + keys


def test_no_secret_was_printed(fleet):
    assert [
        secret for secret in secrets_of(fleet.controller) if secret in fleet.controller.printed
    ] == []
    assert fleet.controller.secrets.stat().st_mode & 0o077 == 0


def test_no_secret_is_taken_for_a_host_or_shown_to_git(fleet):
    infra = fleet.controller.infra
    listed = command("ansible", "-i", infra, "all", "--list-hosts")
    assert set(listed.split()[2:]) == {"server", "vault", "laptop", "wsl"}
    command("git", "init", infra)
    assert command("git", "-C", infra, "status", "--porcelain", "-uall") == "?? inventory.yml\n"


def test_a_colleague_runs_the_collection_from_another_repository_with_only_vault(fleet, tmp_path):
    controller, key = fleet.controller, tmp_path / "vault-key"
    key.write_text(os.urandom(12).hex())
    vault = controller.infra / "group_vars/all.yml"
    vault.parent.mkdir()
    script = CHECKOUT / "ansible/roles/khipumaq/files/export_secrets.py"
    exported = command(sys.executable, script, controller.secrets)
    command("ansible-vault", "encrypt", "--vault-id", key, "--output", vault, input=exported)
    before = secrets_of(controller)
    shutil.rmtree(controller.secrets)

    output = play_from_collection(
        fleet, "khipumaq.fleet.site", tmp_path, "-vvv", "--diff", f"--vault-id={key}"
    )

    vault.unlink()
    assert "khipumaq.fleet.agent :" in output
    # The controller writes its folder, and the join file in it.
    assert changes(output) == {"localhost": 0, "server": 2, "vault": 0, "laptop": 0, "wsl": 0}
    assert sorted(secrets_of(controller)) == sorted(before)
    assert [secret for secret in before if secret in output] == []


def test_restore_leaves_a_live_database_alone(fleet):
    converse(fleet.wsl, "ada", "profile the quokka parser")
    khipumaq(fleet.wsl, "ada", "sweep")
    output = fleet.play("restore.yml", "--limit=database", status=2)
    assert "backup_restore_overwrite=true" in output
    assert stored_episodes(fleet.server) == [2, 5]


def test_a_destroyed_server_is_rebuilt_with_every_episode_by_the_collection(fleet, tmp_path):
    controller = fleet.controller
    controller.hang_up()
    fleet.server.destroy()
    converse(fleet.wsl, "ada", "document the pangolin endpoint")
    # The controller is lost too, all but the one secret that the playbook said to keep.
    password = (controller.secrets / "backup-password").read_text()
    shutil.rmtree(controller.secrets)
    controller.secrets.mkdir()
    (controller.secrets / "backup-password").write_text(password)
    # The laptop's sessions can now come only from the backup.
    for user in ("ada", "bob"):
        fleet.laptop.run("rm -r .claude/projects .local/share/khipumaq", user)
    controller.add("server", "10.8.0.1", for_docker=True)

    output = play_from_collection(fleet, "khipumaq.fleet.restore", tmp_path)

    assert "khipumaq.fleet.backup : Restore the snapshot" in output
    assert re.search(r"Restored \w+ of \S+ Episodes: 6\.", output)
    assert stored_episodes(fleet.server) == [2, 6]
    assert_the_two_read_only_their_own_and_what_is_shared(fleet)
    for word in ("walrus", "heron", "axolotl"):
        wait_for(lambda word=word: hits(fleet.wsl, word) == ["laptop"], 60, word)
    for word in ("quokka", "pangolin"):
        wait_for(lambda word=word: hits(fleet.laptop, word) == ["wsl"], 60, word)


def test_a_server_is_restored_once_its_data_is_set_aside_as_the_guide_says(fleet):
    guide = (CHECKOUT / "docs/guides/recover-the-server.md").read_text()
    (lines,) = re.findall(r"(?s)set its data aside.*?```sh\n(.*?)```", guide)
    fleet.server.run(lines)
    assert fleet.server.run("ls -A /var/backups/khipumaq-damaged")

    assert re.search(r"Restored \w+ of \S+ Episodes: \d", fleet.play("restore.yml"))

    wait_for(lambda: stored_episodes(fleet.server) == [2, 6], 60, "every episode")
    assert_the_two_read_only_their_own_and_what_is_shared(fleet)


def test_a_host_without_sshd_runs_the_playbook_itself(fleet):
    fleet.wsl.run("systemctl stop ssh; rm -r ~ada/.config/khipumaq /etc/khipumaq")
    inventory, folder = copy.deepcopy(fleet.controller.inventory), "/home/admin/clone/ansible"
    inventory["all"]["vars"]["khipumaq_cache_dir"] = "~/bundles"
    fleet.wsl.run(
        "mkdir ~admin/clone; cd /rig/checkout"
        "; tar -c --exclude=.venv --exclude=*secrets ansible khipumaq pyproject.toml uv.lock"
        " | tar -xC ~admin/clone; flock /rig/bundles/lock cp -r /rig/bundles ~admin"
    )
    fleet.wsl.write(f"{folder}/inventory.yml", json.dumps(inventory))
    for name in ("ca.pem", "logins/ansible-ada@wsl"):
        fleet.wsl.write(f"{folder}/.secrets/{name}", (fleet.controller.secrets / name).read_text())
    fleet.wsl.run("chown -R admin: ~admin")
    fleet.wsl.run(
        f"cd {folder}; PYTHONPATH=/rig/tools LC_ALL=C.UTF-8"
        " python3 -m ansible playbook site.yml --limit wsl --connection local",
        "admin",
    )
    assert hits(fleet.wsl, "walrus") == ["laptop"]


def test_a_machine_that_leaves_is_cleared_and_the_run_fails_while_its_logins_work(fleet):
    fleet.controller.inventory["agents"]["hosts"]["laptop"]["agent_state"] = "absent"
    fleet.leaver = login_on(fleet.laptop)
    output = fleet.play("site.yml", "--limit=laptop", status=2)
    assert "ada: The login ansible-ada@laptop still works" in output
    assert status_of(fleet, fleet.leaver) == 200
    left = "find /opt /usr/local/bin /etc/khipumaq ~{ada,bob}/.local/bin -mindepth 1"
    assert fleet.laptop.attempt(left)[1] == ""


def test_a_controller_without_the_secrets_replaces_none(fleet):
    secrets = fleet.controller.secrets
    shutil.rmtree(secrets)
    secrets.mkdir()
    # As the guide has it for a lost controller, and as if Vault had only these two.
    for name, path in (("admin", "admin-password"), ("backup", "backup/password")):
        (secrets / f"{name}-password").write_text(fleet.server.run(f"cat /etc/khipumaq/{path}"))
    output = fleet.play("site.yml", "--limit=!wsl", status=2)
    assert re.search("CA whose key the controller lacks.*khipumaq_replace_secrets=true", output)
    output = fleet.play("site.yml", "--limit=vault", status=2)
    assert "a key for the backups that the controller lacks" in output
    fleet.server.run(BACKUP)
    assert hits(fleet.wsl, "walrus") == ["laptop"]


def test_one_variable_replaces_them(fleet):
    output = fleet.play("site.yml", "--limit=!wsl", "--extra-vars=khipumaq_replace_secrets=true")
    assert left_behind(output) == ["ada on wsl"]
    assert [status_of(fleet, login) for login in (fleet.leaver, login_on(fleet.wsl))] == [401, 401]


def test_the_tag_backup_changes_the_backups_and_nothing_else(fleet):
    output = fleet.play(
        "site.yml", "--tags=backup", "-e", '{"backup_schedule": "2098-01-01 03:00"}'
    )
    assert "2098-01-01" in fleet.server.run("systemctl show khipumaq-backup.timer")
    assert {host: count for host, count in changes(output).items() if count} == {"server": 2}
    assert "TASK [backup : Make the account]" in output
    assert not re.search(r"TASK \[(arangodb|agent) : (?!Validating)", output)


def test_the_tag_upgrade_serves_a_mac_whose_users_are_and_are_not_at_the_screen(fleet):
    fleet.mac = fleet.controller.add("mac", "10.8.0.4")
    pretend_mac(fleet.mac, at_the_screen="ada")
    users = [{"name": "ada", "person": "Ada"}, {"name": "bob", "person": "Bob"}]
    mac = {"ansible_host": fleet.mac.address, "agent_users": users}
    fleet.controller.inventory["agents"]["hosts"]["mac"] = mac
    for user in ("ada", "bob"):
        converse(fleet.mac, user, "polish the lemur icon")

    output = fleet.play("site.yml", "--tags=upgrade", "--limit=server,vault,mac")

    assert "TASK [backup" not in output
    assert output.count("The timer runs only while") == 1
    assert re.search(r"item=bob\) => msg: .*The timer runs only while", output)
    assert fleet.mac.run("readlink /opt/khipumaq/python").strip() == PYTHON
    assert "launchctl kickstart" in fleet.mac.run(f"cat {FOLDER}/ada/calls")
    fleet.mac.run("ls /Users/{ada,bob}/Library/LaunchAgents/org.khipumaq.sweep.plist")
    for user in ("ada", "bob"):
        assert readable(fleet.server, fleet.mac, user, {"lemur"})


def test_a_launchd_agent_that_cannot_sweep_fails_the_run(fleet):
    fleet.mac.run(f"sed -i 's|<string>sweep<|<string>nonsense<|' {FOLDER}/ada/job.plist")
    output = fleet.play("site.yml", "--limit=mac", status=2)
    assert re.search(r"ada: .*launchctl kickstart.* The other users of this host", output)
    assert changes(output) == {"mac": 0}


def test_a_mac_that_leaves_is_cleared(fleet):
    fleet.controller.inventory["agents"]["hosts"]["mac"]["agent_state"] = "absent"
    fleet.play("site.yml", "--tags=upgrade", "--limit=server,mac")
    left = f"/opt/khipumaq /usr/local/bin/* /Users/*/{{Library,.local/bin}}/* {FOLDER}/*/job.plist"
    assert fleet.mac.attempt(f"ls -d {left}")[1] == ""
