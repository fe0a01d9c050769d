"""Spread tasks over processes: fresh ones, copies of this one, or a Dask cluster's."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

import cv2

from maskgen.dataset.settings import Execution
from maskgen.errors import MaskgenError, require

Task = TypeVar("Task")
Result = TypeVar("Result")

_DIED = "a worker died, most often for lack of memory: try fewer --jobs"


def parallel_map(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    count: int,
    execution: Execution,
    preload: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """Yield `function(task)` in any order, drawing on the `count` tasks only as workers fall idle.

    `preload` loads what every worker will need. It runs only where they can inherit the result.
    """
    if not count:
        return
    if execution.scheduler:
        yield from _on_cluster(function, tasks, execution.scheduler)
        return
    with _one_thread():
        if 1 in (count, execution.jobs):
            yield from map(function, tasks)
            return
        jobs = min(execution.jobs or usable_cores(), count)
        try:
            if preload and execution.fork and _can_fork():
                preload()
                yield from _in_copies(function, iter(tasks), jobs)
            else:
                import joblib

                with joblib.parallel_config("loky", inner_max_num_threads=1), _huge_pages():
                    start = {"initializer": _serve, "initargs": (os.getpid(),)}
                    yield from _in_joblib(function, tasks, n_jobs=jobs, max_nbytes=None, **start)
        except (BrokenExecutor, MemoryError) as error:
            raise MaskgenError(_DIED) from error


def usable_cores() -> int:
    """Count the cores that this process may use, within any container's quota."""
    import joblib

    return joblib.cpu_count()


def _can_fork() -> bool:
    """A copy has no threads but the one that made it, and would wait for the others for ever."""
    alone = threading.active_count() == 1 and "torch" not in sys.modules
    # Before Python 3.11.5, a pool hangs if a worker dies while a large task is being sent.
    return alone and sys.platform == "linux" and sys.version_info >= (3, 11, 5)


def _in_copies(
    function: Callable[[Task], Result], tasks: Iterator[Task], jobs: int
) -> Iterator[Result]:
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(jobs, context, _serve, (os.getpid(),)) as pool:
        try:
            running = {pool.submit(function, task) for task in islice(tasks, 2 * jobs)}
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                running |= {pool.submit(function, task) for task in islice(tasks, len(done))}
                yield from (future.result() for future in done)
        except BaseException:  # the pool would first finish all that it has been given
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _in_joblib(
    function: Callable[[Task], Result], tasks: Iterable[Task], **options: Any
) -> Iterator[Result]:
    import joblib

    parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1, **options)
    yield from parallel(joblib.delayed(_on_one_thread)(function, task) for task in tasks)


def _on_cluster(
    function: Callable[[Task], Result], tasks: Iterable[Task], address: str
) -> Iterator[Result]:
    import joblib

    distributed = require("distributed", extra="cluster")
    with ExitStack() as stack:
        try:
            stack.enter_context(distributed.Client(address))
            stack.enter_context(joblib.parallel_config("dask", wait_for_workers_timeout=120))
        except (OSError, ValueError) as error:
            raise MaskgenError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        try:
            yield from _in_joblib(function, tasks, n_jobs=-1, pre_dispatch="4 * n_jobs")
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            TimeoutError,
            MemoryError,
        ) as error:
            raise MaskgenError(_DIED) from error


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


@contextmanager
def _huge_pages() -> Iterator[None]:
    """Ask glibc for huge pages in new workers: the 68-point model reads all over its 70 MB."""
    if "GLIBC_TUNABLES" in os.environ:
        yield
        return
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    try:
        yield
    finally:
        os.environ.pop("GLIBC_TUNABLES", None)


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
