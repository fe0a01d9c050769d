"""Spread tasks over processes: this machine's, or a Dask cluster's."""

import gc
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from itertools import islice

import cv2

from maskgen.errors import MaskgenError, require
from maskgen.jobs.settings import Execution

WORKER_WAIT_SECONDS = 120

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_ONE_THREAD["LOKY_MAX_CPU_COUNT"] = "1"  # `usable_cores` in a worker, which sizes thread pools
_DIED = "a worker died, most often for lack of memory: try fewer --jobs"


def parallel_map[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    count: int,
    execution: Execution,
    waiting: Callable[[str], None],
    threaded: bool = False,
) -> Generator[Result]:
    """Yield `function(task)` in any order, drawing on the `count` tasks only as workers fall idle.

    `waiting` is told why nothing happens, while a cluster has no workers. This process is one of
    the local workers, unless the function is `threaded` and would take every core here.
    """
    if not count:
        return
    if execution.scheduler:
        yield from _on_cluster(function, iter(tasks), execution.scheduler, waiting)
        return
    jobs = 1 if count == 1 else min(execution.jobs or usable_cores(), count)
    with _one_thread():
        if jobs == 1:
            yield from map(function, tasks)
        else:
            yield from _on_this_machine(function, iter(tasks), count, jobs, not threaded)


def usable_cores() -> int:
    """Count the cores that this process may use, within any container's quota."""
    import joblib

    return joblib.cpu_count()


def _on_this_machine[Task, Result](
    function: Callable[[Task], Result], tasks: Iterator[Task], count: int, jobs: int, here: bool
) -> Iterator[Result]:
    """Start fresh processes. If this one works too, it does not wait for them to be ready."""
    from joblib.externals.loky import ProcessPoolExecutor

    # loky replaces a worker that has grown by 300 MB, between two tasks. Nothing is lost.
    warnings.filterwarnings("ignore", "A worker stopped while", UserWarning, "joblib")
    others, workers = set(multiprocessing.active_children()), jobs - here
    start = {"initializer": _serve, "initargs": (os.getpid(), function), "env": _ONE_THREAD}
    pool = ProcessPoolExecutor(workers, **start)
    try:
        with _deaf_to_ctrl_c():
            ready, running = pool.submit(int), set[Future[Result]]()
        while count:
            if not here or ready.done():  # a few in reserve for each, but no more than its share
                wanted = min(3 * workers, count * workers // jobs) - len(running)
                running |= {pool.submit(function, task) for task in islice(tasks, max(wanted, 0))}
            done = {future for future in running if future.done()}
            if here and not done and (task := next(tasks, None)) is not None:
                count -= 1
                yield function(task)
            elif running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                count -= len(done)
                yield from (future.result() for future in done)
            else:
                return
    except (BrokenExecutor, MemoryError) as error:
        raise MaskgenError(_DIED) from error
    finally:  # the pool would first finish starting, and all that it has been given
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        pool.shutdown()


def _on_cluster[Task, Result](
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


def _on_one_thread[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    cv2.setNumThreads(1)
    return function(task)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started here leave Ctrl-C to this one, from their first moment."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, before)
        yield


def _serve(parent: int, function: object) -> None:
    """Stop when the parent is killed. `function` brings in its modules."""
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # no collection need look at the modules again

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if os.name == "posix":  # on Windows a process keeps its parent's number for ever
        threading.Thread(target=watch, daemon=True).start()
