"""Each role's molecule scenario, the linter, and the roles against their own descriptions."""

import os
import re
import subprocess
import tarfile
import tomllib

import pytest

from tests.rig.hosts import CHECKOUT
from tests.rig.mac import bundle

ANSIBLE = CHECKOUT / "ansible"
PARTS = (
    "Start the server",
    "Give each agent and the backup a login",
    "Make an SFTP account",
    "Set the backups up",
    "Set their users up",
)


def run(folder, *command, without=()):
    ended = subprocess.run(
        command,
        cwd=folder,
        env={name: os.environ[name] for name in os.environ.keys() - without} | {"NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    output = ended.stdout + ended.stderr
    if ended.returncode:
        # Molecule's clearing up would push the cause out of a log's last lines.
        pytest.fail(output.partition("Cleaning up.")[0][-12000:], pytrace=False)
    return output


def load(path):
    import yaml

    return yaml.safe_load(path.read_text())


@pytest.mark.parametrize("role", ["arangodb", "backup", "agent"])
def test_molecule(role):
    # One is told only where Docker and the built images are, as outside the rig.
    hidden = {"RIG_NETNS", "RIG_SCRATCH", "RIG_HOST_IMAGE"}
    if "standin" in os.environ["RIG_ARANGO_IMAGE"]:
        hidden |= {"RIG_ARANGO_IMAGE", "RIG_ARANGO_ARCHIVE"}
    command = ("molecule", "test", "--no-command-borders")
    output = run(ANSIBLE / "roles" / role, *command, without=hidden if role == "backup" else ())
    assert re.search(r"= \d+ passed", output), output[-3000:]


def test_the_linter_passes_at_its_production_profile():
    run(ANSIBLE, "ansible-lint", "--strict", "--profile=production")


@pytest.mark.parametrize("role", ["khipumaq", "arangodb", "backup", "agent"])
def test_defaults_argument_specs_and_readme_agree(role):
    folder = ANSIBLE / "roles" / role
    options = load(folder / "meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    defaults = {name: spec["default"] for name, spec in options.items() if "default" in spec}
    assert defaults == load(folder / "defaults/main.yml")
    rows = re.findall(rf"^\| `({role}_\w+)` \|([^|]*)\|", (folder / "README.md").read_text(), re.M)
    assert [name for name, _ in rows] == list(options)
    for name, shown in rows:
        default = defaults.get(name, "required")
        assert shown.strip("` ").lower() == (
            "" if default in ("", [], {}) else str(default).lower()
        )


def test_the_default_image_is_the_compose_file_s():
    image = load(ANSIBLE / "roles/arangodb/defaults/main.yml")["arangodb_image"]
    assert f"${{ARANGO_IMAGE:-{image}}}" in (CHECKOUT / "docker-compose.yml").read_text()


def test_an_arm_host_with_another_python_gets_wheels_of_its_own():
    with tarfile.open(bundle("Linux", "aarch64", "3.13", "semantic")["archive"]) as tar:
        compiled = [name for name in tar.getnames() if "manylinux" in name]
        assert all("aarch64" in name and ("cp313" in name or "abi3" in name) for name in compiled)
        assert all(any(part in name for name in compiled) for part in ("google_re2", "onnxruntime"))
        # The machine in an ELF header.
        assert tar.extractfile("bin/uv").read(20)[18] == 183


@pytest.mark.parametrize(
    ("machine", "python", "processor"),
    [("arm64", "3.14", 12), ("x86_64", "3.12", 7)],
)
def test_a_mac_gets_wheels_of_its_own(machine, python, processor):
    with tarfile.open(bundle("Darwin", machine, python, "semantic")["archive"]) as tar:
        wheels = {name.partition("-")[0]: name for name in tar.getnames() if name.endswith(".whl")}
        kinds = rf"(-any|macosx_1[0-5]_\d+_({machine}|universal2))\.whl"
        assert [name for name in wheels.values() if not re.search(kinds, name)] == []
        assert {"wheels/cryptography", "wheels/google_re2", "wheels/onnxruntime"} < wheels.keys()
        # A Mach-O header.
        assert tar.extractfile("bin/uv").read(5) == bytes([0xCF, 0xFA, 0xED, 0xFE, processor])


def test_the_collection_has_the_package_s_version():
    package = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert load(ANSIBLE / "galaxy.yml")["version"] == package["version"]


def test_each_tag_runs_its_part():
    def listed(tag):
        options = ("--inventory=examples/fleet.yml", "--list-tasks", f"--tags={tag}")
        tasks = run(ANSIBLE, "ansible-playbook", "site.yml", *options)
        return {part for part in PARTS if part in tasks}

    server, logins, offsite, backups, users = PARTS
    assert listed("upgrade") == {server, logins, users}
    assert listed("logins") == {logins, users}
    assert listed("backup") == {offsite, backups}
