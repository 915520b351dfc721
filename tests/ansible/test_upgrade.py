"""A team's fleet that the release deployed: its upgrade, and restores of both layouts.

Each test goes on from the one before.
"""

import json
import re
from functools import partial
from types import SimpleNamespace

import pytest

from tests.rig.fleet import (
    as_administrator,
    converse,
    khipumaq,
    readable,
    stored_episodes,
    unpack_release,
)
from tests.rig.hosts import Host, play

pytestmark = pytest.mark.xdist_group("upgrade")
DESK = Host("desk")
PROGRAM = "/opt/khipumaq/bin/khipumaq"
ADMINISTER = (
    "--url https://127.0.0.1:8529 --ca-file /etc/khipumaq/ca.pem"
    " --admin-password-file /etc/khipumaq/admin-password"
)
# Ada's, Bob's, Ada's from a machine that is gone, and those of someone whom nobody names.
WORDS = {"walrus", "tapir", "heron", "ibex"}
LIST = (
    r"attic:/home/admin goes to NOBODY \(id \w+, sessions 1, stored as Bob\).*"
    r"desk:/home/ada goes to Ada \(.*desk:/home/bob goes to Bob \(.*"
    r"old-laptop:/home/admin goes to Ada \(.*"
    r"login:ansible-ada@desk goes to Ada.*login:ansible-bob@desk goes to Bob.*"
    r"login:by-hand goes to NOBODY"
)
# The restore dies once everything is loaded, and before anyone has been given rights.
KILLING_DOCKER = """#!/bin/sh
/usr/bin/docker "$@" || exit
case "$*" in *=arangorestore*) kill -9 $PPID;; esac
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    release = unpack_release(folder)
    desk = {
        "ansible_connection": "community.docker.docker",
        "khipumaq_host": "127.0.0.1",
        "backup_repository": "/srv/backups",
        "agent_users": [{"name": "ada"}, {"name": "bob"}],
    }

    def run(playbook, *options, **more):
        groups = {"database": {"hosts": {"desk": desk}}, "agents": {"hosts": {"desk": None}}}
        (folder / "inventory.yml").write_text(json.dumps(groups))
        return play(folder / "inventory.yml", playbook, *options, **more)

    DESK.create(for_docker=True)
    yield SimpleNamespace(play=run, variables=desk, release=release, folder=folder)
    DESK.destroy()


reads = partial(readable, DESK, DESK, words=WORDS)


def send_from(host, word, person):
    """As a machine with a login that was made by hand."""
    DESK.run("rm -rf .claude .local/{share,state}/khipumaq", "admin")
    settings = DESK.run("cat /root/by-hand.ini") + f"\n[khipumaq]\nperson = {person}\n"
    DESK.write(".config/khipumaq/db-config.ini", settings, "admin")
    converse(DESK, "admin", f"count the {word}")
    DESK.run(f"unshare --uts sh -c 'hostname {host}; runuser -l admin -c \"{PROGRAM} sweep\"'")


def secrets_in(folder):
    return {p.relative_to(folder): p.read_text() for p in folder.rglob("*") if p.is_file()}


def is_old():
    return "kq_episodes" in as_administrator(DESK, "server.counts()")


def assert_the_two_are_apart():
    assert reads("ada") == {"walrus", "heron"}
    assert reads("bob") == {"tapir"}
    assert reads("admin") == set()
    assert reads("root", config="/var/lib/khipumaq-backup/db-config.ini") == set()


def test_the_release_lets_everyone_read_everything(fleet):
    converse(DESK, "ada", "ask the walrus for a raise", project="career")
    converse(DESK, "bob", "write to the tapir")
    fleet.play("site.yml", checkout=fleet.release)
    DESK.run(f"{PROGRAM} fleet add-user by-hand --output /root/by-hand.ini {ADMINISTER}")
    send_from("old-laptop", "heron", "the user")
    send_from("attic", "ibex", "Bob")
    assert "off site: 4." in DESK.run("khipumaq-backup backup")
    (*_, fleet.old_snapshot) = json.loads(DESK.run("khipumaq-backup restic snapshots --json"))
    assert reads("bob") == WORDS
    fleet.secrets = secrets_in(fleet.folder / "secrets")


def test_its_inventory_is_refused_until_it_names_the_people(fleet):
    output = fleet.play("site.yml", status=2)
    assert "whose these are: ada on desk, bob on desk." in output
    assert not re.search("changed=[^0]", output)
    for user in fleet.variables["agent_users"]:
        user["person"] = user["name"].title()
    fleet.variables["arangodb_assign"] = {"old-laptop": "Ada"}


def test_check_mode_shows_the_list_and_the_logins_and_leaves_nothing(fleet):
    files = "find /opt /etc/khipumaq -not -path '*/__pycache__*' | sort"
    before = DESK.run(files)
    output = fleet.play("site.yml", "--check", "--diff", "--extra-vars=arangodb_migrate=true")
    assert re.search(LIST, output)
    assert "-ansible-bob@desk has no person" in output
    assert "+ansible-bob@desk reads the sessions of Bob" in output
    assert (DESK.run(files), is_old()) == (before, True)
    assert not (fleet.folder / ".secrets").exists()


def test_without_the_operator_s_word_the_fleet_goes_on_as_it_was(fleet):
    assert "-e arangodb_migrate=true" in fleet.play("site.yml", status=2)
    assert is_old()
    DESK.run("khipumaq-backup backup")
    assert not khipumaq(DESK, "ada", "sweep")["fleet"]["failure"]


def test_one_run_migrates_it_and_locks_nobody_out(fleet):
    # These can now come only from the database.
    DESK.run("rm -r .claude/projects .local/share/khipumaq", "ada")
    output = fleet.play("site.yml", typed="yes")
    assert re.search(LIST, output)
    assert_the_two_are_apart()
    assert (is_old(), stored_episodes(DESK)) == (False, [1, 2])
    chores = khipumaq(DESK, "bob", "fleet", "status")["chores"]
    assert [chore["state"] for chore in chores] == ["ok"] * 3
    assert chores[0]["detail"] == "Episodes sent off site: 4."
    assert "ibex" in DESK.run("zcat -f /var/backups/khipumaq/*/kq_episodes*data*")


def test_its_secrets_were_moved_and_not_replaced(fleet):
    assert len(fleet.secrets) > 10
    assert secrets_in(fleet.folder / ".secrets") == fleet.secrets
    assert not (fleet.folder / "secrets").exists()


def test_a_restore_that_is_killed_leaves_the_database_closed(fleet):
    # Dropping a database does not take this grant away.
    grant = "server.ask('user/by-hand/database/*', {'grant': 'ro'}, '_system', 'PUT')"
    as_administrator(DESK, grant)
    DESK.write("/usr/local/bin/docker", KILLING_DOCKER)
    DESK.run("chmod +x /usr/local/bin/docker")
    assert not DESK.succeeds("khipumaq-backup restore --overwrite")
    DESK.run("rm /usr/local/bin/docker")
    assert stored_episodes(DESK) == [1, 2]
    assert [reads(user) for user in ("ada", "bob", "admin")] == [set()] * 3
    assert "restore was cut short" in DESK.attempt("khipumaq-backup backup")[2]
    assert "Run restore.yml again" in fleet.play("site.yml", status=2)


def test_a_backup_of_the_old_layout_is_restored_and_migrated(fleet):
    snapshot = f"--extra-vars=backup_restore_snapshot={fleet.old_snapshot['id']}"
    output = fleet.play("restore.yml", snapshot, "--extra-vars=arangodb_migrate=true")
    assert re.search(r"Episodes: 4\..*desk:/home/bob goes to Bob", output)
    assert_the_two_are_apart()
    assert (is_old(), stored_episodes(DESK)) == (False, [1, 2])
