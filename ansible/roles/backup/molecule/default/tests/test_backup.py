"""Each test goes on from the one before."""

import json
import shlex

import pytest

from tests.rig.fleet import as_administrator, converse
from tests.rig.hosts import SCRATCH, Host, converge

testinfra_hosts = ["docker://molecule-backup"]
BACKUP = "systemctl start khipumaq-backup@backup"
PROGRAM = "/opt/khipumaq/bin/khipumaq"
KHIPUMAQ = f"HOME=/home/ada {PROGRAM}"
# What restore.yml goes on with.
INIT = f"{PROGRAM} fleet init --no-config --admin-password-file /etc/khipumaq/admin-password"
MACHINE = Host("molecule-backup")
WORDS = ["axolotl", "heron", "quokka", "walrus"]
SETTINGS = "/etc/khipumaq/backup/settings.json"


@pytest.fixture(scope="module", autouse=True)
def settings_of_a_machine():
    password = (SCRATCH / "secrets of backup/logins/ansible-ada@laptop").read_text()
    login = f"host = 127.0.0.1\nuser_name = ansible-ada@laptop\nuser_password = {password}"
    config = "/home/ada/.config/khipumaq/db-config.ini"
    MACHINE.write(config, f"[sources]\nshare = *\n[database]\ndatabase = khipumaq\n{login}")
    MACHINE.run(f"chmod 600 {config}")


def query(text):
    body = {"query": text}
    return as_administrator(MACHINE, f"server.ask('cursor', {body!r})")["result"]


def snapshots(host):
    return json.loads(host.check_output("khipumaq-backup restic snapshots --json"))


def chores(host):
    status = json.loads(host.run(f"{KHIPUMAQ} fleet status --json").stdout)
    return {chore["name"]: chore for chore in status["chores"]}


def pings(host):
    return host.file("/root/pings").content_string.count("GET /?from=backup ")


def change_settings(host, **settings):
    changed = json.loads(host.file(SETTINGS).content_string) | settings
    host.check_output("echo %s >%s", json.dumps(changed), SETTINGS)


@pytest.fixture
def meddle(host):
    """Has shell commands run around one of ArangoDB's programs."""

    def meddle(program, before=":", after=":"):
        real = '/usr/bin/docker "$@"'
        script = (
            f'#!/bin/sh\ncase "$*" in *={program}*) {before}; {real} && {after};; *) {real};; esac'
        )
        host.check_output(f"echo {shlex.quote(script)} | install /dev/stdin /usr/local/bin/docker")

    yield meddle
    host.check_output("rm -f /usr/local/bin/docker")


def test_the_timers_run_and_the_first_backup_was_proved(host):
    timers = {"khipumaq-backup.timer": "backup", "khipumaq-backup-verify.timer": "verify"}
    for timer, job in timers.items():
        started = host.check_output("systemctl show --value --property=Triggers %s", timer)
        assert started == f"khipumaq-backup@{job}.service"
        assert host.service(timer).is_enabled
        assert host.service(timer).is_running
    assert {name: chore["state"] for name, chore in chores(host).items()} == dict.fromkeys(
        ("backup", "backup-check", "backup-drill"), "ok"
    )
    assert not host.file("/root/failures").exists
    assert pings(host) == 1


def test_a_backup_restores_and_leaves_nothing_behind(host):
    for word in WORDS:
        converse(MACHINE, "ada", word)
    host.check_output(f"{KHIPUMAQ} sweep")
    host.check_output(f"{BACKUP} && systemctl start khipumaq-backup@verify")
    assert chores(host)["backup-drill"]["detail"].endswith("restores. Episodes: 4.")
    assert pings(host) == 2
    assert host.check_output("docker ps --all --format={{.Names}}") == "khipumaq-arangodb-1"
    assert host.check_output("find /var/lib/khipumaq-backup -name '*.data.json'") == ""


def test_the_host_cannot_delete_its_backups(host):
    before = snapshots(host)
    attempt = host.run(
        "timeout 20 khipumaq-backup restic forget %s; khipumaq-backup restic unlock",
        before[0]["id"],
    )
    assert "403" in attempt.stdout + attempt.stderr
    assert snapshots(host) == before


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("echo out of memory >&2; exit 1", "arangodump failed: out of memory"),
        ("sed -i 1d /var/lib/khipumaq-backup/dump/kq_own_*data.json", "The dump is partial"),
    ],
)
def test_a_bad_dump_is_not_sent_and_is_reported(host, meddle, damage, reason):
    before = snapshots(host)
    meddle("arangodump", after=damage)
    assert host.run(BACKUP).failed
    assert (snapshots(host), pings(host)) == (before, 2)
    assert (chores(host)["backup"]["state"], reason in chores(host)["backup"]["detail"]) == (
        "failed",
        True,
    )
    told = host.check_output("tail -1 /root/failures")
    assert told.startswith("100% 'odd' $HOME backup ")
    assert reason in told


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("sed -i 1d kq_own_*data.json", "other counts than it was dumped with, in kq_own_"),
        ("rm kq_own_*.view.json", "lacks the search index kq_own_"),
        ("rm kq_team.view.json", "lacks the search index kq_team"),
    ],
)
def test_a_drill_that_loses_something_fails(host, meddle, damage, reason):
    dump = "/var/lib/khipumaq-backup/fetched/var/lib/khipumaq-backup/dump"
    meddle("arangorestore", before=f"(cd {dump} && {damage})")
    drill = host.run("khipumaq-backup verify")
    assert (drill.rc, reason in drill.stderr) == (1, True)


def test_an_emptied_database_is_not_backed_up_and_is_restored_only_when_told(host):
    (own,) = [name for name in as_administrator(MACHINE, "server.counts()") if "_own_" in name]
    everything = f"FOR d IN {own} SORT d._key RETURN d"
    before = query(everything)
    query(f"FOR d IN {own} REMOVE d IN {own}")
    assert "has 0 episodes and the last backup has 4" in host.run("khipumaq-backup backup").stderr
    assert "was left alone" in host.run("khipumaq-backup restore").stderr
    assert "what was replaced" in host.check_output("khipumaq-backup restore --overwrite")
    host.check_output(INIT)
    assert query(everything) == before


def test_pruning_keeps_monthlies(host):
    """On the repository's own folder, as a machine that may delete would see it."""
    change_settings(
        host, repository="/srv/offsite", prune=True, keep={"daily": 1, "weekly": 1, "monthly": 9}
    )
    for day in ("2020-01-10", "2020-01-20", "2020-02-10"):
        host.check_output(
            "khipumaq-backup restic backup --host khipumaq --tag database=khipumaq"
            " --time %s /etc/hostname",
            f"{day} 12:00:00",
        )
    host.check_output(BACKUP)
    days = sorted(snapshot["time"][:10] for snapshot in snapshots(host))
    assert [day for day in days if day < "2021"] == ["2020-01-20", "2020-02-10"]


def test_a_ping_that_fails_is_said_and_fails_no_backup(host):
    change_settings(host, ping_url="http://127.0.0.1:8001/private")
    backup = host.run("khipumaq-backup backup")
    change_settings(host, ping_url="")
    assert (backup.rc, "The ping failed: HTTP Error 404" in backup.stderr) == (0, True)
    assert "private" not in backup.stderr


def test_a_lock_that_a_dead_host_left_does_not_stop_a_restore(host):
    host.run(
        "khipumaq-backup restic check --read-data --limit-download 1 >/dev/null 2>&1 &"
        " for _ in $(seq 600); do ls /srv/offsite/locks | grep -qE '^[0-9a-f]{64}$' && break;"
        " sleep 0.1; done; kill -9 $!"
    )
    assert "already locked" in host.run("khipumaq-backup restic snapshots").stderr
    assert "Restored" in host.check_output("khipumaq-backup restore --overwrite")
    host.check_output(f"khipumaq-backup restic unlock --remove-all && {INIT}")


def test_a_repository_that_has_vanished_is_reported_and_not_made_anew(host):
    host.check_output("khipumaq-backup prove && mv /srv/offsite /srv/unmounted")
    proof = host.run("khipumaq-backup prove")
    is_made = host.file("/srv/offsite/config").exists
    host.check_output("rm -rf /srv/offsite && mv /srv/unmounted /srv/offsite")
    assert (proof.rc, "worked before" in proof.stderr, is_made) == (1, True, False)


def test_the_only_password_that_opens_the_backups_is_not_overwritten(host):
    output = converge(
        "backup", status=2, backup_password="another", backup_repository="sftp:vault:repo"
    )
    assert "not the one that last worked" in output
    assert "host key is not known" in output
    assert "changed=0" in output


def test_disabled_backups_stop_and_are_no_longer_expected(host):
    converge("backup", backup_enabled=False)
    assert not host.service("khipumaq-backup.timer").is_running
    assert chores(host) == {}
