"""Each test goes on from the one before."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.rig.fleet import ask_fleet, converse, khipumaq
from tests.rig.hosts import CHECKOUT, Host, converge, wait_for

testinfra_hosts = ["docker://molecule-agent"]
# pytest would run the tests without it last.
pytestmark = pytest.mark.usefixtures("host")
MACHINE = Host("molecule-agent")
CONFIG = "/home/ada/.config/khipumaq/db-config.ini"
ONLY_ADA = [{"name": "ada", "password": "{{ lookup('password', '/dev/null', seed='ada') }}%% #'"}]
BOTH = [{**ONLY_ADA[0], "person": "Zoë O'Neil"}, {"name": "bob", "person": "Bob"}]


def revoke(user):
    MACHINE.run(
        f"khipumaq fleet remove-user ansible-{user}@molecule-agent --url http://127.0.0.1:8529"
        " --admin-password-file /etc/khipumaq/admin-password"
    )


def test_the_settings_are_private_and_keep_what_the_user_wrote(host):
    config = host.file(CONFIG)
    assert (config.user, config.mode) == ("ada", 0o600)
    assert config.content_string.startswith("# mine\n[sources]\nlocal_only = diary\n")


def test_a_password_with_a_backslash_is_not_in_the_journal(host):
    password = host.file("/etc/khipumaq/admin-password").content_string
    journal = MACHINE.run("journalctl --all")
    assert password.endswith("\\")
    assert "Invoked with" in journal
    assert password[:20] not in journal


def test_each_user_has_a_timer_that_runs_while_logged_out(host):
    for user in ("ada", "bob"):
        assert host.file(f"/var/lib/systemd/linger/{user}").exists
        shown = host.check_output(f"systemctl --user --machine={user}@ show khipumaq-sweep.timer")
        assert "ActiveState=active" in shown
        assert "every 5 minutes" in shown


def test_both_clients_are_wired(host):
    servers = json.loads(host.file("/home/ada/.claude.json").content)["mcpServers"]
    assert servers["khipumaq"]["args"][-3:] == ["serve", "--text", "--coordinate"]
    for name in (".claude/settings.json", ".codex/hooks.json", ".codex/config.toml"):
        assert host.file(f"/home/ada/{name}").contains("khipumaq")


def test_uvx_runs_this_package_and_finds_what_another_user_shared():
    for project in ("shop", "payroll", "a, b", "diary", "medical"):
        converse(MACHINE, "ada", "where is the walrus", project)
    khipumaq(MACHINE, "ada", "sweep")

    def hits():
        return ask_fleet(MACHINE, "bob", "search", "walrus", program=("uvx", "khipumaq"))["hits"]

    (hit,) = wait_for(hits, 60, "the index")
    episode = ask_fleet(MACHINE, "bob", "recall", hit["key"])
    assert (episode["project"], episode["person"]) == ("shop", "Zoë O'Neil")
    for options, projects in (((), {"shop"}), (("--include-local-only",), {"shop", "diary"})):
        own = ask_fleet(MACHINE, "ada", "describe", *options)["projects"]
        assert {each["project"] for each in own} == projects


def test_a_user_s_own_share_replaces_everyone_s_and_keeps_earlier_days_out(host):
    config = host.file("/home/bob/.config/khipumaq/db-config.ini").content_string
    assert 'managed_share_since = 2026-03-02\nmanaged_share = "shop"\n' in config
    converse(MACHINE, "bob", "feed the heron")
    khipumaq(MACHINE, "bob", "sweep")
    assert khipumaq(MACHINE, "bob", "fleet", "status")["shared"] == []


def test_a_python_that_is_too_old_is_refused_with_the_remedy(host):
    MACHINE.write("/opt/old-python", "#!/bin/sh\necho x86_64 3.10 2.35\n")
    MACHINE.run("chmod +x /opt/old-python")
    output = converge("agent", status=2, khipumaq_python="/opt/old-python")
    assert re.search(r"/opt/old-python is 3\.10\. .* set khipumaq_python .* changed=0", output)


def test_a_timer_that_cannot_sweep_fails_the_run(host):
    drop_in = ".config/systemd/user/khipumaq-sweep.service.d/broken.conf"
    reload = "systemctl --user --machine=bob@ daemon-reload"
    MACHINE.write(drop_in, "[Service]\nExecStartPre=/bin/false\n", "bob")
    MACHINE.run(reload)
    output = converge("agent", status=2, agent_users=BOTH[1:], agent_share=[])
    MACHINE.run(f"rm ~bob/{drop_in}; {reload}")
    assert re.search("bob: .*The timer cannot sweep", output)
    assert "All is well" not in output


def test_a_deleted_account_and_broken_settings_do_not_stop_later_users(host):
    MACHINE.run(f"cp {CONFIG} kept.ini; sed -i '1i no setting' {CONFIG}", "ada")
    users = [{"name": "gone", "person": "G"}, BOTH[0], {**BOTH[1], "exclude": ["attic"]}]
    output = converge("agent", status=2, agent_users=users, agent_share=[])
    MACHINE.run(f"cp kept.ini {CONFIG}", "ada")
    assert re.search(r"gone: There is no such account.* ada: .*db-config.ini, line 1", output)
    assert re.search(r"ok: \S+ => \(item=bob\) => \W*msg", output)
    assert host.file("/home/bob/.config/khipumaq/db-config.ini").contains("managed_exclude.*attic")


def test_a_password_that_the_database_refuses_does_not_replace_one_that_works(host):
    before = host.file(CONFIG).content_string
    users = [{"name": "ada", "password": os.urandom(9).hex()}]
    assert "refuses the controller's password" in converge("agent", status=2, agent_users=users)
    assert host.file(CONFIG).content_string == before


def test_one_variable_brings_semantic_search_which_does_without_its_model(host):
    converge("agent", khipumaq_semantic=True, agent_users=ONLY_ADA, agent_share=[])
    answer = khipumaq(MACHINE, "ada", "search", "walrus")
    # The libraries are there, and this host has no way to the model hub.
    assert answer["hits"]
    assert any("is not on this machine" in notice for notice in answer["notices"])


def test_that_run_withdrew_the_projects_that_had_left_the_inventory(host):
    assert "managed_share" not in host.file(CONFIG).content_string
    wait_for(lambda: not ask_fleet(MACHINE, "bob", "search", "walrus")["hits"], 60, "the index")


def test_upgrade_and_downgrade(host, tmp_path):
    before = MACHINE.run("khipumaq --version", "ada")
    shutil.copytree(CHECKOUT / "khipumaq", tmp_path / "khipumaq")
    for name in ("pyproject.toml", "uv.lock", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, tmp_path)
    edit = ["sed", "-i", "-E", r's/^(version|__version__) = .*/\1 = "9.0.0"/']
    subprocess.run([*edit, "pyproject.toml", "khipumaq/__init__.py"], cwd=tmp_path, check=True)

    output = converge(
        "agent", options=["-vvv", "--diff"], khipumaq_source_dir=str(tmp_path), agent_users=ONLY_ADA
    )
    (password,) = re.findall(r"user_password = (.{20})", host.file(CONFIG).content_string)
    assert password not in output
    assert MACHINE.run("uvx khipumaq --version", "ada").split()[-1] == "9.0.0"

    # The same run must repair a login that has made the timer fail, as after a restore.
    MACHINE.run(f"sed -i 's/^user_password.*/user_password = stale/' {CONFIG}", "ada")
    assert not MACHINE.succeeds("systemctl --user --machine=ada@ start khipumaq-sweep.service")
    revoke("bob")
    converge("agent", agent_users=[*ONLY_ADA, {"name": "bob", "state": "absent"}])
    assert MACHINE.run("uvx khipumaq --version", "ada") == before
    assert "semantic" not in host.file(CONFIG).content_string
    assert len(host.file("/opt/khipumaq/bundles").listdir()) == 1
    assert not host.file("/home/bob/.local/bin/khipumaq").exists


def test_absent_leaves_only_the_user_s_own_things(host):
    output = converge("agent", status=2, agent_state="absent")
    assert re.findall(r"(\w+): The login \S+ still works", output)[-1:] == ["ada"]
    assert "ansible-bob@molecule-agent still works" not in output
    revoke("ada")
    assert host.run("grep -s khipumaq /home/ada/.claude.json /home/ada/.c[lo]*/*.*").stdout == ""
    assert host.run("systemctl --user --machine=ada@ is-active khipumaq-sweep.timer").failed
    assert not host.file("/home/ada/.local/bin/khipumaq").exists
    assert "[database]" not in host.file(CONFIG).content_string
    assert "local_only = diary" in host.file(CONFIG).content_string
    assert host.file("/home/ada/.local/share/khipumaq/store.db").exists
    assert "changed=0" in converge("agent", agent_state="absent")
