"""How soon after `install` the newest week of a long history can be searched.

    python -m tests.benchmarks.first_search DATA_FOLDER [MEGABYTES_OF_OLDER_HISTORY]

The newest week is real: 20 MB of the public homes' sessions. Their others are dated a month
earlier, and the generated corpus makes the history long.
"""

import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from khipumaq.errors import KhipumaqError
from khipumaq.store.sqlite import open_store
from tests.benchmarks.programs import Program, generate
from tests.support.client_homes import unpack

WEEK_BYTES = 20e6
DAY = 24 * 3600


def write_history(data, corpus, megabytes):
    """Returns the files of the newest week."""
    generate(corpus, megabytes)
    generated = set(corpus.rglob("*"))
    for name in ("public-home", "second-home"):
        unpack(data / f"{name}.tar.xz", corpus)
    week, size = [], 0
    for file in sorted(corpus.glob(".c[lo]*/**/*.jsonl"), key=lambda file: file.name[::-1]):
        is_new = file not in generated and size < WEEK_BYTES and file.name != "history.jsonl"
        days = 1 if is_new else 400 if file in generated else 30
        os.utime(file, (time.time() - days * DAY,) * 2)
        if is_new:
            week.append(file)
            size += file.stat().st_size
    return week


def committed(path, week):
    """How many of these files are in the store to their ends."""
    with suppress(KhipumaqError), open_store(path) as store:
        return sum(bool(store.seen(str(file))) for file in week)
    return 0


def end_sweep(home):
    """End the processes of this home. The rest of their sweep is not measured here."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(f"HOME={home}") in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), signal.SIGKILL)


def main(data, megabytes="500"):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        week = write_history(Path(data), corpus := Path(scratch, "corpus"), int(megabytes))
        size = sum(file.stat().st_size for file in corpus.glob(".c[lo]*/**/*.jsonl"))
        print(f"{size / 1e6:.0f} MB, of which {len(week)} files are of the newest week")
        command = [sys.executable, "-m", "khipumaq"]
        # With no PATH, `install` finds no timer and no client to start.
        ours = Program(command, Path(scratch, "home"), corpus, PATH="", KHIPUMAQ_EPHEMERAL="no")
        week = [ours.home / file.relative_to(corpus) for file in week]
        began, install, seen = time.perf_counter(), ours.start("install"), set()
        while len(seen) < 3:
            time.sleep(0.1)
            read = committed(ours.home / ".local/share/khipumaq/store.db", week)
            for moment, has_come in {
                "the first sessions can be searched": read,
                "the newest week can be searched": read == len(week),
                "install has ended": install.poll() is not None,
            }.items():
                if has_come and moment not in seen:
                    seen.add(moment)
                    print(f"{time.perf_counter() - began:5.1f} s  {moment}")
            if install.poll():
                sys.exit("install failed")
        print(*install.stdout.read().decode().splitlines()[-3:], sep="\n")
        end_sweep(ours.home)


if __name__ == "__main__":
    main(*sys.argv[1:])
