import gc
import time
import weakref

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
