"""How long a question takes over MCP on real sessions, and the store's size, beside another build.

    python -m tests.benchmarks.questions DATA_FOLDER OTHER_KHIPUMAQ [COPIES]

Both public homes are swept as one. Each further copy of them has other ids and the same text.
"""

import json
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from tests.benchmarks.programs import Program, khipumaq, timed
from tests.support.client_homes import unpack
from tests.support.mcp_client import Mcp

UUID_END = re.compile(rb"(?<=[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)[0-9a-f]{2}(?=[0-9a-f]{10})")


def with_other_ids(data, copy):
    return UUID_END.sub(lambda end: b"%02x" % ((int(end[0], 16) + copy) % 256), data)


def write_corpus(data, corpus, copies):
    for name in ("public-home", "second-home"):
        unpack(data / f"{name}.tar.xz", corpus)
    for file in list(corpus.glob(".c*/**/*.jsonl")):
        for copy in range(1, copies):
            other = Path(with_other_ids(bytes(file), copy).decode())
            if other != file:
                other.parent.mkdir(parents=True, exist_ok=True)
                other.write_bytes(with_other_ids(file.read_bytes(), copy))


def main(data, other, copies="1"):
    lines = Path(data, "coding-questions.jsonl").read_bytes().splitlines()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        write_corpus(Path(data), corpus := Path(scratch, "corpus"), int(copies))
        ours = khipumaq(Path(scratch, "ours"), corpus)
        programs = {"this": ours, "other": Program([other], Path(scratch, "other"), corpus)}
        servers = {}
        for name, program in programs.items():
            cost = program.cost("sweep")
            size = (program.home / ".local/share/khipumaq/store.db").stat().st_size / 1e6
            print(f"{name}: a sweep of {cost.seconds:.1f} s, a store of {size:.1f} MB")
            flags = ["--text"] * (b"--text" in program.start("serve", "--help").communicate()[0])
            servers[name] = stack.enter_context(Mcp(program, "serve", *flags))
        listed = ours.json("sessions", "--limit", "10000")["sessions"]
        projects = {session["session_id"]: session["project"] for session in listed}
        for is_scoped in (True, False):
            times = {name: [] for name in servers}
            for question in map(json.loads, lines):
                scope = projects.get(question["session_id"], "all") if is_scoped else "all"
                for name, server in servers.items():
                    seconds = timed(server.text, "search", query=question["question"], scope=scope)
                    times[name].append(1000 * seconds)
            for name, each in times.items():
                print(
                    f"{name}, {'in its project' if is_scoped else 'in all'}: median"
                    f" {median(each):.0f} ms, 95% under {quantiles(each, n=20)[-1]:.0f} ms"
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
