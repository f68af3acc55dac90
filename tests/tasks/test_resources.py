import threading
import time

import pytest

from rehear.models import hardware
from rehear.tasks.execution.resources import acquire_cores, compute_core_reservation

GB = 2**30


def test_core_reservation_increases_with_less_memory():
    assert [compute_core_reservation(16, 2, memory_gb * GB) for memory_gb in (256, 32, 4)] == [2, 4, 16]
    assert compute_core_reservation(2, 8, 256 * GB) == 2


@pytest.mark.parametrize(("thread_count", "memory_limits", "max_concurrency"), [(2, [], 2), (3, [], 1), (2, [1], 1)])
def test_acquire_cores_limits_concurrency(monkeypatch, thread_count, memory_limits, max_concurrency):
    monkeypatch.setattr(hardware, "read_memory_limits", lambda: memory_limits)
    monkeypatch.setattr(hardware, "get_core_count", lambda: 4)
    monkeypatch.setattr("rehear.tasks.execution.resources._MAX_STEP_MEMORY_BYTES", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
    active_steps, concurrency_samples = [], []

    def run_step():
        with acquire_cores("step"):
            active_steps.append(1)
            time.sleep(0.6)
            concurrency_samples.append(len(active_steps))
            active_steps.pop()

    threads = [threading.Thread(target=run_step) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(concurrency_samples), max(concurrency_samples)) == (3, max_concurrency)
