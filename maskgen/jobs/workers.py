"""Spread tasks over processes: this machine's, or a Dask cluster's."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import TypeVar

import cv2

from maskgen.errors import MaskgenError, require
from maskgen.jobs.settings import Execution

Task = TypeVar("Task")
Result = TypeVar("Result")

WORKER_WAIT_SECONDS = 120

_DIED = "a worker died, most often for lack of memory: try fewer --jobs"


def parallel_map(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    count: int,
    execution: Execution,
    waiting: Callable[[str], None],
) -> Iterator[Result]:
    """Yield `function(task)` in any order, drawing on the `count` tasks only as workers fall idle.

    `waiting` is told why nothing happens, while a cluster has no workers.
    """
    if not count:
        return
    if execution.scheduler:
        yield from _on_cluster(function, iter(tasks), execution.scheduler, waiting)
    elif count == 1 or (jobs := min(execution.jobs or usable_cores(), count)) == 1:
        with _one_thread():
            yield from map(function, tasks)
    else:
        yield from _on_workers(function, tasks, jobs)


def usable_cores() -> int:
    """Count the cores that this process may use, within any container's quota."""
    import joblib

    return joblib.cpu_count()


def _on_workers(
    function: Callable[[Task], Result], tasks: Iterable[Task], jobs: int
) -> Iterator[Result]:
    import joblib

    options = {"batch_size": 1, "max_nbytes": None, "return_as": "generator_unordered"}
    try:
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            parallel = joblib.Parallel(jobs, initializer=_serve, initargs=(os.getpid(),), **options)
            yield from parallel(joblib.delayed(_on_one_thread)(function, task) for task in tasks)
    except (BrokenExecutor, MemoryError) as error:
        raise MaskgenError(_DIED) from error


def _on_cluster(
    function: Callable[[Task], Result],
    tasks: Iterator[Task],
    address: str,
    waiting: Callable[[str], None],
) -> Iterator[Result]:
    distributed = require("distributed", extra="cluster")
    with ExitStack() as stack:
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise MaskgenError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        pool, seen = client.get_executor(pure=False), time.monotonic()
        running: set[Future[Result]] = set()

        def threads() -> int:
            try:
                if client.status == "running":
                    return sum(client.nthreads().values())
            except (OSError, AttributeError, distributed.CancelledError):
                pass
            raise MaskgenError(f"the Dask scheduler at {address} was lost")

        while True:
            if available := threads():
                seen = time.monotonic()
            elif time.monotonic() - seen < WORKER_WAIT_SECONDS:
                waiting("waiting for a Dask worker")
            else:
                raise MaskgenError(f"the Dask scheduler at {address} has no workers: start some")
            for task in islice(tasks, max(4 * available - len(running), not running)):
                running.add(pool.submit(_on_one_thread, function, task))
            if not running:
                return
            done, running = wait(running, 1, FIRST_COMPLETED)
            for future in done:
                try:
                    yield future.result()
                except (distributed.KilledWorker, distributed.CancelledError, MemoryError) as error:
                    threads()
                    raise MaskgenError(_DIED.replace("--jobs", "workers")) from error


@contextmanager
def _one_thread() -> Iterator[None]:
    """Stop OpenCV's own threads, which only slow the work on pictures this small."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    cv2.setNumThreads(1)
    return function(task)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and stop writing when it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # no collection need look at the modules again

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if os.getppid() == parent:  # on Windows a launcher stands between the two
        threading.Thread(target=watch, daemon=True).start()
