"""The controller's folder of secrets, through the role that prepares it."""

import json
import os

import pytest

from tests.rig.hosts import play

OLD = {"backup-password": "one\n", "ca.key": "two\n", "logins/ansible-ada@desk": "three\n"}
IGNORING = {".gitignore": "*\n"}


@pytest.fixture
def prepare(tmp_path):
    def prepare(*options, status=0, **variables):
        hosts = {
            name: {"agent_users": [{"name": "ada", "person": "A"}]} for name in ("desk", "den")
        }
        variables |= {"khipumaq_host": "127.0.0.1", "ansible_connection": "local"}
        inventory = {"agents": {"hosts": hosts, "vars": variables}}
        (tmp_path / "inventory.yml").write_text(json.dumps(inventory))
        plays = [{"hosts": "agents", "gather_facts": False, "roles": ["khipumaq"]}]
        (tmp_path / "play.yml").write_text(json.dumps(plays))
        return play(tmp_path / "inventory.yml", tmp_path / "play.yml", *options, status=status)

    return prepare


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_only_the_playbook_s_files_are_moved_and_not_in_check_mode(tmp_path, prepare):
    fill(tmp_path / "secrets", OLD | {"mail.yml": "theirs"})
    prepare("--check")
    assert not (tmp_path / ".secrets").exists()
    prepare()
    assert held(tmp_path / "secrets") == {"mail.yml": "theirs"}
    assert held(tmp_path / ".secrets") == OLD | IGNORING


def test_a_folder_that_the_operator_set_is_not_moved(tmp_path, prepare):
    fill(tmp_path / "secrets", OLD)
    prepare(khipumaq_secrets_dir="{{ inventory_dir }}/secrets")
    assert held(tmp_path / "secrets") == OLD | IGNORING
    assert not (tmp_path / ".secrets").exists()


def test_two_folders_are_refused(tmp_path, prepare):
    fill(tmp_path / "secrets", OLD)
    fill(tmp_path / ".secrets", {"ca.key": "other"})
    assert "Remove the one that is not this fleet's" in prepare(status=2)
    assert (held(tmp_path / "secrets"), held(tmp_path / ".secrets")) == (OLD, {"ca.key": "other"})


def test_given_secrets_win_and_leave_a_stranger_s_folder_alone(tmp_path, prepare):
    fill(tmp_path / "secrets", {"ca.key": "theirs"})
    fill(tmp_path / ".secrets", {"ca.key": "stale"})
    given = OLD | {"ca.key": f"{os.urandom(9).hex()}\n"}
    output = prepare("-vvv", khipumaq_secret_files=given | {"logins/ansible-gone@desk": "four"})
    assert given["ca.key"].strip() not in output
    assert held(tmp_path / "secrets") == {"ca.key": "theirs"}
    assert held(tmp_path / ".secrets") == given | IGNORING
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / ".secrets").rglob("*")} == {0}
    assert "empty entry: ../ca.key." in prepare(status=2, khipumaq_secret_files={"../ca.key": "x"})
