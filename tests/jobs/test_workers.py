"""Workers: local processes, and a Dask cluster on the loopback address within this process."""

import subprocess
import sys
import threading

import dask
import pytest
from distributed import LocalCluster, get_worker

from maskgen import Execution, MaskgenError
from maskgen.jobs import workers


@pytest.fixture
def cluster():
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    options = {"threads_per_worker": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    patience = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
    with patience, LocalCluster(1, **options, **quiet) as cluster:
        yield cluster


def on(cluster, function, waiting=print):
    execution = Execution(scheduler=cluster.scheduler_address)
    return workers.parallel_map(function, range(12), 12, execution, waiting)


def test_a_single_worker_does_the_work(cluster):
    found = list(on(cluster, lambda n: (n, get_worker().name, threading.get_ident())))
    assert sorted(n for n, _, _ in found) == list(range(12))
    assert threading.get_ident() not in {thread for _, _, thread in found}


def test_a_cluster_without_workers_says_so_and_goes_on_when_one_comes(cluster, monkeypatch):
    cluster.scale(0)
    cluster.sync(cluster._correct_state)
    with monkeypatch.context() as patch, pytest.raises(MaskgenError, match="has no workers"):
        patch.setattr(workers, "WORKER_WAIT_SECONDS", 0)
        list(on(cluster, abs))
    assert sorted(on(cluster, abs, lambda note: cluster.scale(1))) == list(range(12))


def test_a_lost_scheduler_is_named(cluster):
    with pytest.raises(MaskgenError, match=r"scheduler at tcp://127\.0\.0\.1:\d+ was lost"):
        for _ in on(cluster, abs):
            cluster.sync(cluster.scheduler.close)


GROWING = """
import os, time
from maskgen import Execution
from maskgen.jobs.workers import parallel_map

def grow(number):
    from joblib.externals.loky import process_executor as loky
    loky._MAX_MEMORY_LEAK_SIZE, loky._MEMORY_LEAK_CHECK_DELAY = -2**40, 0
    time.sleep(0.05)
    return number, os.getpid()

numbers, workers = zip(*parallel_map(grow, range(8), 8, Execution(2), print, threaded=True))
assert sorted(numbers) == list(range(8)) and len(set(workers)) > 2
"""


def test_a_worker_that_has_grown_is_replaced_in_silence():
    result = subprocess.run([sys.executable, "-c", GROWING], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
