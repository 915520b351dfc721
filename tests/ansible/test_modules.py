"""What the modules decide, without a server."""

import importlib.util
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from tests.rig.hosts import CHECKOUT


def load(path, name):
    spec = importlib.util.spec_from_file_location(name, CHECKOUT / "ansible/plugins" / path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


shared = load("module_utils/khipumaq_fleet.py", "ansible.module_utils.khipumaq_fleet")
load("module_utils/khipumaq_files.py", "ansible.module_utils.khipumaq_files")
account = load("modules/khipumaq_account.py", "ansible.legacy.khipumaq_account")
host_info = load("modules/khipumaq_host_info.py", "ansible.legacy.khipumaq_host_info")
logins = load("modules/arangodb_logins.py", "ansible.legacy.arangodb_logins")
migration = load("modules/arangodb_migration_info.py", "ansible.legacy.arangodb_migration_info")

TEAM = {"a-1": "Ada", "a-2": "Ada", "a-3": "Bob"}


def changes(before, after, restored=None):
    """Both give people by login. Those that start with `a-` are the playbook's."""
    found = logins.Found(
        {user: logins.Login(person) for user, person in before.items()},
        sorted({*before.values(), *(restored or {}).values()} - {""}),
        restored or {},
    )
    wanted = {user: logins.Login(person) for user, person in after.items()}
    plan = logins.make_plan(found, wanted, "a-", may_revoke_all=False)
    return [said for said, _, _ in logins.steps(found, plan, [])]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (TEAM, TEAM | {"a-1": " ADA "}, []),
        (TEAM | {"by-hand": "Cy"}, {"a-1": "Ada", "a-3": "Bob"}, ["Revoke a-2."]),
        (TEAM, TEAM | {"a-1": "Ann", "a-2": "ann"}, ["Rename Ada to Ann."]),
        ({"a-1": "Ada"}, {"a-1": ""}, []),
        ({}, {"a-1": ""}, ["Add a-1, which reads the sessions of the user."]),
        ({"b": "Ada"}, {"a-1": ""}, ["Add a-1, which reads the sessions of Ada."]),
        ({"a-1": ""}, {"a-1": "Ada"}, ["Change a-1, which now reads the sessions of Ada."]),
        (
            {"a-1": "the user"},
            {"a-1": "Ada", "a-2": "Bob"},
            ["Rename the user to Ada.", "Add a-2, which reads the sessions of Bob."],
        ),
    ],
)
def test_what_a_run_does(before, after, expected):
    assert changes(before, after) == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (TEAM, TEAM | {"a-1": "Bob"}),
        (TEAM, TEAM | {"a-1": "Cy"}),
        (TEAM, TEAM | {"a-3": "ada"}),
        (TEAM, {"a-1": "Bob", "a-2": "Bob", "a-3": "Ada"}),
        (TEAM, {"a-1": "Cy", "a-2": "Cy", "a-3": "Cy"}),
        (TEAM, {"a-1": "Cy", "a-3": "Bob"}),
        (TEAM, TEAM | {"a-3": "Cy", "a-4": "Bob"}),
        (TEAM | {"by-hand": "Bob"}, TEAM | {"a-3": "Cy"}),
    ],
)
def test_no_login_passes_to_another_person(before, after):
    with pytest.raises(shared.FleetError, match="`state: absent` for one run"):
        changes(before, after)


@pytest.mark.parametrize(
    ("after", "reason"),
    [({"a-4": ""}, "Say whose a-4 is"), ({"a-4": "x" * 65}, "1 to 64"), ({}, "every machine out")],
)
def test_other_refusals(after, reason):
    with pytest.raises(shared.FleetError, match=reason):
        changes(TEAM, after)


@pytest.mark.parametrize(
    ("before", "after"), [({"a-1": "the user"}, {"a-2": "Cy"}), ({}, {"a-1": "", "a-2": "Cy"})]
)
def test_a_person_without_a_name_gets_one_before_a_second_joins(before, after):
    with pytest.raises(shared.FleetError, match="give the present user a `person`"):
        changes(before, after)


def test_a_person_who_was_renamed_after_the_snapshot_is_not_taken_for_another():
    assert changes({}, {"a-3": "bob"}, TEAM) == ["Add a-3, which reads the sessions of Bob."]
    for name in ("Rob", "Ada"):
        with pytest.raises(shared.FleetError, match="once with the old name"):
            changes({}, {"a-3": name}, TEAM)


def test_some_generated_passwords_may_be_replaced_but_not_all():
    logins.refuse_lost_secrets(["a-1", "a-2"], ["a-1", "given"], "Bring them.")
    logins.refuse_lost_secrets([], ["given"], "Bring them.")
    logins.refuse_lost_secrets(["a-1", "a-2"], ["a-1", "a-2"], "")
    with pytest.raises(shared.FleetError, match=r"replace them: a-1, a-2\. Bring them"):
        logins.refuse_lost_secrets(["a-1", "a-2"], ["a-1", "a-2"], "Bring them.")


USERS = [
    {"name": name, "host": host, "person": person, "login": f"a-{name}@{host}"}
    for name, host, person in (
        ("ada", "laptop", "Ada"),
        ("ada", "server.example.org", "Ada"),
        ("bob", "server.example.org", "Bob"),
        ("ubuntu", "dev.one.example", "Cy"),
        ("ubuntu", "dev.two.example", "Di"),
    )
]


@pytest.mark.parametrize(
    ("host", "people"),
    [
        ("Laptop.local", {"/home/ada": "Ada", "/mnt/c/Users/Ada": "Ada", "": "Ada"}),
        ("laptop", {"/home/ada": "Ada", "/home/guest": None, "": None}),
        ("laptop2", {"/home/ada": None, "": None}),
        ("server", {"/home/ada": "Ada", "/home/bob": "Bob", "": None}),
        ("dev", {"/home/ubuntu": None}),
        ("dev.two.example", {"/home/ubuntu": "Di"}),
    ],
)
def test_records_go_to_a_person_only_where_the_inventory_leaves_no_doubt(host, people):
    stored = [{"id": home, "host": host, "home": home} for home in people]
    found = migration.people_by_account(stored, USERS)
    assert {home: found.get(home) for home in people} == people


def test_a_wildcard_does_not_take_what_the_inventory_gives():
    found = {
        "accounts": [{"id": "1", "host": "laptop", "home": "/home/ada"}],
        "logins": [{"user": user} for user in ("a-ada@laptop", "a-gone", "by-hand")],
    }
    given = {"accounts": USERS, "owners": {"a-ada@laptop": "Ada"}, "revoked": ["a-gone"]}
    options = migration.options_for(found, given | {"assign": {"attic": None, "*": "Bob"}})
    assert [option.removeprefix("--assign=") for option in options] == [
        *("*=Bob", "1=Ada", "attic=", "login:a-ada@laptop=Ada", "login:a-gone="),
    ]


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("# mine", "1", "# mine|[s]|a_b = 1"),
        ("[s]|x = 2|  more||[t]|a_b = 3", "1", "[s]|x = 2|  more|a_b = 1||[t]|a_b = 3"),
        ("[S] # note|  A-B: old|    more|- item|  x = 2", "1", "[S] # note|  a_b = 1|  x = 2"),
        ("\ufeff[s]|a_b=1", "1", "\ufeff[s]|a_b=1"),
        ("[s]|# a_b = 0|a_b = 1|x = 2", "", "[s]|# a_b = 0|x = 2"),
        ("[s]|x =|  a_b = part of x", "", "[s]|x =|  a_b = part of x"),
        ("[t]", "", "[t]"),
    ],
)
def test_a_setting_is_written_and_the_user_s_lines_stay(before, value, after):
    assert account.with_setting(before.split("|"), "s", "a_b", value) == after.split("|")


@pytest.mark.parametrize(
    ("release", "pythons", "expected"),
    [
        ("24.6.0", ["arm64 3.13", "x86_64 3.12"], "Darwin arm64 3.13"),
        ("25.0.0", ["arm64 3.9", "x86_64 3.12"], "Darwin x86_64 3.12"),
        ("24.6.0", ["", "arm64 3.9"], r".*/0 is missing and \S+/1 is 3\.9\. Install a newer .*"),
        ("23.6.0", ["arm64 3.13"], r".*macOS 15 .* arm64 with Darwin 23\.6\.0\. Install .*"),
    ],
)
def test_a_mac_gets_the_bundle_for_its_first_python_that_will_do(
    tmp_path, monkeypatch, release, pythons, expected
):
    paths = [tmp_path / str(number) for number in range(len(pythons))]
    for path, answer in zip(paths, pythons, strict=True):
        path.write_text(f"#!/bin/sh\necho {answer}\n")
        path.chmod(0o755 if answer else 0o644)
    monkeypatch.setattr(host_info, "MAC_PYTHONS", list(map(str, paths)))
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.release", lambda: release)
    try:
        found = " ".join(host_info.look("")["target"])
    except host_info.UnfitError as error:
        found = str(error)
    assert re.fullmatch(expected, found)


def test_a_user_s_python_is_not_run_as_root():
    with tempfile.TemporaryDirectory() as folder:
        (python := Path(folder, "python")).write_text("#!/bin/sh\nid -u\n")
        for path in (folder, python):
            os.chmod(path, 0o700)
            os.chown(path, 501, 20)
        assert host_info.ask(str(python)) == ["501"]
