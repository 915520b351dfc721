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


def test_cycles_are_collected_only_once_there_has_been_work(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(time, "process_time", lambda: clock[0])
    monkeypatch.setattr(memory, "_released_at", 100.0)
    gc.disable()
    try:
        for seconds, is_collected in ((0.01, False), (0.05, True), (0.01, False)):
            left = weakref.ref(Cycle())
            clock[0] += seconds
            memory.release()
            assert (left() is None) == is_collected
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_only_a_large_process_returns_its_pages(monkeypatch):
    trims = []
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(malloc_trim=trims.append))
    monkeypatch.setattr(memory, "_LARGE_BYTES", memory._resident_bytes() + 40 * 10**6)
    memory.return_free_pages()
    assert not trims
    held = b"x" * 80 * 10**6
    memory.return_free_pages()
    del held
    assert trims == [0]
