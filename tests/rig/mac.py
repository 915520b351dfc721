"""Makes a test host look like a Mac, to Ansible's modules and to khipumaq."""

import io
import runpy
import tarfile
from pathlib import Path

from tests.rig.hosts import CHECKOUT, SCRATCH

FOLDER = "/srv/mac"
PYTHON = "/opt/homebrew/bin/python3"
_SITE = """
import importlib.util, platform
platform.system, platform.release = lambda: "Darwin", lambda: "24.6.0"
if importlib.util.find_spec("khipumaq"):
    import khipumaq.system
    khipumaq.system.IS_MAC = True
    from khipumaq.system import mac
    mac.hardware_id, mac.boot_id = lambda: "ab" * 16, lambda: "FIRST-BOOT"
"""


def pretend_mac(host, at_the_screen):
    """It has homes in /Users, Homebrew's Python, and no systemd, getent or GNU tar."""
    host.write(f"{FOLDER}/stand_ins.py", (CHECKOUT / "tests/support/stand_ins.py").read_text())
    for program in ("launchctl", "scutil"):
        start = f'/usr/bin/python3 {FOLDER}/stand_ins.py "{FOLDER}/$(id -un)" {program}'
        host.write(f"/usr/bin/{program}", f'#!/bin/sh\nexec {start} "$@"\n')
    host.write("/etc/python3.11/sitecustomize.py", _SITE)
    host.run(f"""
        chmod +x /usr/bin/launchctl /usr/bin/scutil
        mkdir -p /Users $(dirname {PYTHON}); ln -s /usr/bin/python3 {PYTHON}
        for user in ada bob; do
            usermod --move-home --home /Users/$user $user
            install -d -o $user {FOLDER}/$user
            echo {host.name} >{FOLDER}/$user/local-host-name
            [ $user = {at_the_screen} ] || touch {FOLDER}/$user/logged-out
        done
        ln -sf busybox /usr/bin/tar
        rm -r /usr/local/bin /run/systemd/system /usr/bin/getent /usr/bin/loginctl""")
    _offer_linux_wheels()


def bundle(system, machine, python, edition):
    plugin = runpy.run_path(CHECKOUT / "ansible/plugins/action/khipumaq_bundle.py")
    target = plugin["Target"](system, machine, python)
    return plugin["bundle"](CHECKOUT, SCRATCH / "bundles", target, edition)


def _offer_linux_wheels():
    """A Mac's programs do not run here, so the cache gets Linux's under the name of its bundle."""
    made = bundle("Linux", "x86_64", "3.11", "plain")
    name = made["name"].replace("Linux", "Darwin")
    archive = Path(made["archive"]).with_name(f"{name}.tar.gz")
    with (
        tarfile.open(made["archive"]) as old,
        tarfile.open(archive, "w:gz", compresslevel=0) as new,
    ):
        for member in old:
            data = old.extractfile(member).read() if member.isfile() else b""
            if member.name in ("requirements.txt", "bin/uvx"):
                data = data.replace(made["name"].encode(), name.encode())
            member.size = len(data)
            new.addfile(member, io.BytesIO(data))
