import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.arangodb import programs
from tests.arangodb.programs.options import ProgramError, parse

SEARCH = "FOR d IN found SEARCH ANALYZER(d.text == 'x', 'whole') RETURN d"
WITH_ANALYZERS = "--include-system-collections true"
BACKUP = Path(__file__).parents[2] / "ansible/roles/backup/files"


@pytest.fixture
def folder(tmp_path):
    return programs.install(tmp_path / "bin", ["arangodump", "arangorestore", "entrypoint"])


@pytest.fixture
def run(folder, tmp_path, server, password):
    def run(program, options, secret=password):
        login = f"--server.endpoint tcp://127.0.0.1:{server.port} --server.password @SECRET@"
        command = [folder / program, *login.split(), *options.split()]
        environment = os.environ | {"SECRET": secret}
        return subprocess.run(command, cwd=tmp_path, env=environment, timeout=30).returncode

    return run


@pytest.fixture
def filled(shop):
    shop.collection("items", [{"_key": "a", "text": "x"}, {"_key": "b", "text": "\u2028"}])
    shop.ok("POST", "/_api/analyzer", {"name": "whole", "type": "identity"})
    shop.view("found", {"items": {"fields": {"text": {"analyzers": ["whole"]}}}})
    return shop


def test_a_dump_restores_over_newer_data_and_keeps_grants(run, filled, server):
    found, documents = filled.query(SEARCH), server.documents("shop", "items")
    filled.ok("POST", "/_api/user", {"user": "ann"})
    filled.ok("PUT", "/_api/user/ann/database/shop/items", {"grant": "rw"})
    assert run("arangodump", f"--server.database shop {WITH_ANALYZERS}") == 0
    filled.ok("POST", "/_api/document/items", {"text": "x"})
    assert run("arangorestore", "--server.database shop --overwrite false") == 1
    assert run("arangorestore", f"--server.database shop {WITH_ANALYZERS}") == 0
    assert (filled.query(SEARCH), server.documents("shop", "items")) == (found, documents)
    assert filled.ok("GET", "/_api/user/ann/database/shop/items")["result"] == "rw"


def test_search_survives_a_move_only_with_the_system_collections(run, filled):
    assert (
        run("arangodump", f"--server.database shop --compress-output false {WITH_ANALYZERS}") == 0
    )
    assert run("arangorestore", "--server.database full") == 1
    assert run("arangorestore", f"--server.database full --create-database {WITH_ANALYZERS}") == 0
    assert run("arangorestore", "--server.database bare --create-database true") == 0
    assert filled.on("full").query(SEARCH) == filled.query(SEARCH)
    assert filled.on("bare").cursor(SEARCH).error == (400, 10)


@pytest.mark.parametrize("cluster", ["", "1"])
def test_the_backup_counts_what_a_dump_restores(run, filled, tmp_path, monkeypatch, cluster):
    monkeypatch.setenv("STANDIN_CLUSTER", cluster)
    filled.collection("items_more", [{"_key": "c"}])
    dumping = f"--server.database shop --compress-output false {WITH_ANALYZERS}"
    assert run("arangodump", dumping) == 0
    monkeypatch.syspath_prepend(BACKUP)
    from khipumaq_backup.server import count_dump

    assert count_dump(tmp_path / "dump") == {"items": 2, "items_more": 1}
    assert run("arangorestore", f"--server.database copy --create-database {WITH_ANALYZERS}") == 0
    assert sorted(filled.on("copy").query("FOR d IN items RETURN d._key")) == ["a", "b"]


def test_a_dump_fails_on_a_wrong_password_and_on_an_existing_directory(run):
    assert run("arangodump", "", secret="") == 1
    assert run("arangodump", "") == 1
    assert run("arangodump", "--overwrite true") == 0
    assert run("arangodump", "--output-dir elsewhere") == 3


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--flag maybe", 3), ("--flag=maybe", 4), ("--count x", 4), ("--configuration gone", 6)],
)
def test_bad_options_have_their_exit_codes(arguments, status):
    with pytest.raises(ProgramError) as raised:
        parse(arguments.split(), {"flag": False, "count": 0})
    assert raised.value.status == status


def test_the_command_line_wins_over_a_configuration_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NAME", "ann")
    (tmp_path / "conf").write_text("flag = true\n[server]\nusername = @NAME@@@@UNSET@\nlist = a\n")
    defaults = {"flag": False, "server.username": "", "server.list": []}
    arguments = ["--configuration", str(tmp_path / "conf"), "--server.list=b", "--server.list", "c"]
    assert list(parse(arguments, defaults).values())[:3] == [True, "ann@", ["b", "c"]]


def test_the_entry_point_needs_a_password_once_and_keeps_data(folder, tmp_path, password, connect):
    command = [folder / "entrypoint", f"--database.directory={tmp_path / 'data'}"]
    command += ["--server.endpoint=tcp://127.0.0.1:0"] * 2

    @contextmanager
    def started(**variables):
        with subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE
        ) as arangod:
            try:
                ports = arangod.stdout.readline().split()[-2:]
                yield [connect(int(port), "root", password) for port in ports]
            finally:
                arangod.kill()

    assert subprocess.run(command, timeout=30).returncode == 1
    with started(ARANGO_ROOT_PASSWORD=password) as (first, _):
        first.collection("items", [{"_key": "a"}])
    with started(ARANGO_ROOT_PASSWORD=password[::-1]) as (_, second):
        assert second.query("FOR d IN items RETURN d._key") == ["a"]
