import ctypes
import gc
import time
import weakref
from types import SimpleNamespace

from khipumaq.system import memory


class Cycle:
    def __init__(self):
        self.itself = self


def test_cycles_go_after_some_work_and_pages_after_much(monkeypatch):
    clock, trims = [100.0], []
    monkeypatch.setattr(time, "process_time", lambda: clock[0])
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(malloc_trim=trims.append))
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
