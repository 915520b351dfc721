"""How long a run of the playbook takes that changes nothing, beside that of release 0.2.0.

Usage: sudo tests/rig/run python -m tests.benchmarks.playbook [ROUNDS]

Each version deploys five hosts of its own, and reaches them over SSH. Then they take turns.
"""

import re
import resource
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.rig.fleet import Controller, converse, unpack_release
from tests.rig.hosts import CHECKOUT, SCRATCH, Host

USERS = {"server": ["ada"], "vault": [], "laptop": ["ada", "bob"], "desk": ["ada"], "wsl": ["ada"]}


class Fleet(NamedTuple):
    checkout: Path
    inventory: dict
    hosts: list[Host]


class Seconds(NamedTuple):
    wall: float
    controller: float
    hosts: float


def make_fleet(controller: Controller, label: str, checkout: Path, first: int) -> Fleet:
    hosts, agents = {}, {}
    for number, (name, users) in enumerate(USERS.items(), first):
        host = controller.add(f"{label}-{name}", f"10.8.0.{number}", for_docker=name == "server")
        hosts[name] = host
        for user in users:
            converse(host, user, "count the narwhals")
        if users:
            people = [{"name": user, "person": user.title()} for user in users]
            agents[host.name] = {"agent_users": people}
    inventory = {
        "all": {
            "hosts": {host.name: {"ansible_host": host.address} for host in hosts.values()},
            "vars": {
                "khipumaq_host": hosts["server"].address,
                "khipumaq_secrets_dir": str(controller.folder / label),
            },
        },
        "database": {"hosts": {hosts["server"].name: None}},
        "offsite": {"hosts": {hosts["vault"].name: None}},
        "agents": {"hosts": agents},
    }
    return Fleet(checkout, inventory, list(hosts.values()))


def clocks(fleet: Fleet) -> Seconds:
    def used(host: Host) -> float:
        stats = host.container.stats(stream=False, one_shot=True)
        return stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9

    with ThreadPoolExecutor() as pool:
        on_hosts = sum(pool.map(used, fleet.hosts))
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Seconds(time.monotonic(), children.ru_utime + children.ru_stime, on_hosts)


def run(controller: Controller, fleet: Fleet) -> str:
    controller.inventory = fleet.inventory
    # Each run opens its own connections.
    controller.hang_up()
    return controller.play("site.yml", checkout=fleet.checkout)


def measure(controller: Controller, fleet: Fleet) -> Seconds:
    before = clocks(fleet)
    output = run(controller, fleet)
    taken = Seconds(*(end - start for start, end in zip(before, clocks(fleet), strict=True)))
    assert not re.search("changed=[^0]", output), output
    return taken


def row(title: str, figures: list[float], digits: int = 1) -> None:
    print(f"{title:16}", *(f"{figure:16.{digits}f}" for figure in figures), flush=True)


def deploy() -> tuple[Controller, dict[str, Fleet]]:
    (folder := SCRATCH / "benchmark").mkdir()
    controller = Controller(folder)
    fleets = {
        "0.2.0": make_fleet(controller, "old", unpack_release(folder), 1),
        "this": make_fleet(controller, "new", CHECKOUT, 11),
    }
    for fleet in fleets.values():
        run(controller, fleet)
    return controller, fleets


def main(rounds: int = 3) -> None:
    controller, fleets = deploy()
    print(f"{'seconds':16}", *(f"{name:>16}" for name in ("wall", "controller CPU", "hosts' CPU")))
    taken: dict[str, list[Seconds]] = {name: [] for name in fleets}
    for _ in range(rounds):
        for name, fleet in fleets.items():
            taken[name].append(measure(controller, fleet))
            row(name, list(taken[name][-1]))
    controller.hang_up()
    old, new = (
        [statistics.median(column) for column in zip(*runs, strict=True)] for runs in taken.values()
    )
    row("median of 0.2.0", old)
    row("median of this", new)
    row("ratio", [ours / theirs for theirs, ours in zip(old, new, strict=True)], digits=2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
