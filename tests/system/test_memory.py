import ctypes
import gc
import sys
import time
import weakref
from types import SimpleNamespace

import pytest

from khipumaq.system import memory


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def trims(monkeypatch):
    calls = []
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(malloc_trim=calls.append))
    return calls


def test_cycles_go_after_some_work_and_pages_after_much(monkeypatch, trims):
    clock = [100.0]
    monkeypatch.setattr(time, "process_time", lambda: clock[0])
    monkeypatch.setattr(memory, "_resident_bytes", lambda: 10**9)
    monkeypatch.setattr(memory, "_done_at", dict.fromkeys(memory._done_at, 100.0))
    steps = [(0.01, False, 0), (0.05, True, 0), (0.01, False, 0), (0.45, True, 1), (0.05, True, 1)]
    gc.disable()
    try:
        for seconds, is_collected, times_trimmed in steps:
            left = weakref.ref(Cycle())
            clock[0] += seconds
            memory.release()
            assert (left() is None, len(trims)) == (is_collected, times_trimmed)
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_only_a_large_process_returns_its_pages(monkeypatch, trims):
    monkeypatch.setattr(memory, "_LARGE_BYTES", memory._resident_bytes() + 40 * 10**6)
    memory.return_free_pages()
    assert not trims
    held = b"x" * 80 * 10**6
    memory.return_free_pages()
    del held
    assert trims == [0]
