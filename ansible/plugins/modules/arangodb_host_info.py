from __future__ import annotations

import hashlib
import ipaddress
import json
import os
import platform
import shutil
import socket
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: arangodb_host_info
short_description: Say whether a host can run ArangoDB, and what it runs already
description: [Changes nothing.]
author: khipumaq
options:
  address: {description: Where the server is to listen., type: str, required: true}
  container: {description: The server's container., type: str, required: true}
  record_file: {description: What the role last deployed., type: path, required: true}
  password_file: {description: The password that last worked., type: path, required: true}
  restoring_file: {description: The mark of an unfinished restore., type: path, required: true}
"""

EXAMPLES = """
- name: Look at the host
  arangodb_host_info:
    address: 127.0.0.1
    container: khipumaq-arangodb-1
    record_file: /etc/khipumaq/server.json
    password_file: /etc/khipumaq/admin-password
    restoring_file: /etc/khipumaq/restoring
"""

CPU_FEATURES = {"x86_64": {"sse4_2", "avx"}, "aarch64": {"asimd"}}


def read(path: str) -> str:
    return Path(path).read_text(errors="replace") if os.path.exists(path) else ""


def docker(module: AnsibleModule, *arguments: str) -> str:
    """What it prints, or nothing if it is missing or fails."""
    if not (program := module.get_bin_path("docker")):
        return ""
    status, output, _ = module.run_command([program, *arguments])
    return "" if status else output.strip()


def has_address(address: str) -> bool:
    """Binding would prove nothing under ip_nonlocal_bind. A route to oneself starts at oneself."""
    try:
        wanted = ipaddress.ip_address(address)
        if wanted.is_loopback or wanted.is_unspecified:
            return True
        family = socket.AF_INET6 if wanted.version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            # This sends nothing.
            probe.connect((address, 9))
            return ipaddress.ip_address(probe.getsockname()[0]) == wanted
    except (OSError, ValueError):
        return False


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "address": {"type": "str", "required": True},
            "container": {"type": "str", "required": True},
            "record_file": {"type": "path", "required": True},
            "password_file": {"type": "path", "required": True, "no_log": False},
            "restoring_file": {"type": "path", "required": True},
        },
        supports_check_mode=True,
    )
    given = module.params
    data = docker(module, "info", "--format={{.DockerRootDir}}")
    record = json.loads(read(given["record_file"]) or "{}")
    password = read(given["password_file"])
    needed = CPU_FEATURES.get(platform.machine(), {"x86-64 or arm64"})
    module.exit_json(
        changed=False,
        missing_cpu_features=sorted(needed - set(read("/proc/cpuinfo").split())),
        page_size=os.sysconf("SC_PAGE_SIZE"),
        cores=os.cpu_count(),
        overcommit=read("/proc/sys/vm/overcommit_memory").strip(),
        free_gb=shutil.disk_usage(data if os.path.isdir(data) else "/var/lib").free // 10**9,
        has_address=has_address(given["address"]),
        has_docker=bool(module.get_bin_path("docker")),
        docker_runs=bool(data),
        compose=docker(module, "compose", "version", "--short").lstrip("v"),
        # The record comes first: the container may be what is left of an upgrade that failed.
        image=(record.get("container") and record["image"])
        or docker(module, "inspect", "--format={{.Config.Image}}", given["container"]),
        admin_digest=password and hashlib.sha256(password.encode()).hexdigest(),
        url=record.get("url", "") if record.get("container") else "",
        ca_certificate=read(record.get("ca_file", "")),
        is_restoring=os.path.exists(given["restoring_file"]),
    )


if __name__ == "__main__":
    main()
