"""Run a job over shards, in parallel, skipping those that are done."""

import hashlib
import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cv2

from maskgen.dataset.folder import Part, RunFolder
from maskgen.dataset.settings import Execution
from maskgen.errors import MaskgenError, require

Task = TypeVar("Task")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Called with the number of tasks done, and their total."""

SHARD_TASKS = 128
SHARD_BYTES = 2**21

_RESUME = "What was finished is kept: run the same command again to resume"


@dataclass(frozen=True)
class Shard(Generic[Task]):
    """The unit of work and of resuming. Its name changes if any of its inputs does."""

    name: str
    tasks: list[Task]


def cut_shards(
    tasks: Iterable[Task], describe: Callable[[Task], tuple[str, int]]
) -> Iterator[Shard[Task]]:
    """Group tasks in order. `describe` gives a text that identifies a task, and its size."""
    batch: list[Task] = []
    texts: list[str] = []
    weight = 0
    numbers = itertools.count()

    def shard() -> Shard[Task]:
        digest = hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()
        return Shard(f"{next(numbers)}-{digest[:16]}", batch)

    for task in tasks:
        text, size = describe(task)
        batch.append(task)
        texts.append(text)
        weight += size
        if len(batch) == SHARD_TASKS or weight >= SHARD_BYTES:
            yield shard()
            batch, texts, weight = [], [], 0
    if batch:
        yield shard()


@dataclass(frozen=True)
class Plan:
    """Every shard's name and size, in order, without its tasks."""

    sizes: dict[str, int]

    @classmethod
    def of(cls, shards: Iterable[Shard[Task]]) -> "Plan":
        return cls({shard.name: len(shard.tasks) for shard in shards})

    def share(self, execution: Execution) -> list[str]:
        """Return the shards that fall to this run."""
        index, count = execution.shard or (0, 1)
        return list(self.sizes)[index % count :: count]


def run_shards(
    folder: RunFolder,
    job: Callable[[list[Task]], Part],
    shards: Iterable[Shard[Task]],
    plan: Plan,
    execution: Execution,
    progress: Progress | None = None,
) -> int:
    """Save a part for each shard of this run's share. Return how many tasks were done before."""
    share = plan.share(execution)
    pending = {name for name in share if not folder.has_part(name)}
    total = sum(plan.sizes[name] for name in share)
    done = resumed = total - sum(plan.sizes[name] for name in pending)
    report = progress or (lambda done, total: None)
    folder.start()
    report(done, total)
    todo = itertools.islice((shard for shard in shards if shard.name in pending), len(pending))
    try:
        for count in parallel_map(_Saving(folder, job), todo, execution, len(pending)):
            done += count
            report(done, total)
    except MaskgenError as error:
        raise type(error)(f"{error}. {_RESUME}") from error
    if done < total:
        raise MaskgenError(f"the inputs changed during the run. {_RESUME}")
    return resumed


@dataclass(frozen=True)
class _Saving(Generic[Task]):
    folder: RunFolder
    job: Callable[[list[Task]], Part]

    def __call__(self, shard: Shard[Task]) -> int:
        self.folder.save_part(shard.name, self.job(shard.tasks))
        return len(shard.tasks)


def parallel_map(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    execution: Execution,
    count: int | None = None,
    ordered: bool = False,
) -> Iterator[Result]:
    """Yield `function(task)` from worker processes, drawing on `tasks` only as they fall idle.

    `count`, the number of tasks, saves starting workers that would have nothing to do.
    """
    if count == 0:
        return
    if not execution.scheduler and 1 in (count, execution.jobs):
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        try:
            yield from map(function, tasks)
        finally:
            cv2.setNumThreads(threads)
        return

    import joblib

    with ExitStack() as stack:
        options: dict[str, Any] = {}
        deaths: tuple[type[Exception], ...] = (BrokenExecutor, MemoryError)
        if execution.scheduler:
            deaths += _join_cluster(execution.scheduler, stack)
            options |= {"n_jobs": -1, "pre_dispatch": "4 * n_jobs"}
        else:
            jobs = execution.jobs or joblib.cpu_count()
            stack.enter_context(joblib.parallel_config("loky", inner_max_num_threads=1))
            stack.enter_context(_huge_pages())
            options |= {"n_jobs": min(jobs, count or jobs), "max_nbytes": None}
            options |= {"initializer": _serve, "initargs": (os.getpid(),)}
        returns = "generator" if ordered else "generator_unordered"
        parallel = joblib.Parallel(return_as=returns, batch_size=1, **options)
        try:
            yield from parallel(joblib.delayed(_on_one_thread)(function, task) for task in tasks)
        except deaths as error:
            raise MaskgenError(
                "a worker died, most often for lack of memory: try fewer --jobs"
            ) from error


def _join_cluster(address: str, stack: ExitStack) -> tuple[type[Exception], ...]:
    """Send joblib's work to a Dask cluster. Return the errors that mean a lost worker."""
    import joblib

    distributed = require("distributed", extra="cluster")
    try:
        stack.enter_context(distributed.Client(address))
        stack.enter_context(joblib.parallel_config("dask", wait_for_workers_timeout=120))
    except (OSError, ValueError) as error:
        raise MaskgenError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    return distributed.KilledWorker, distributed.CancelledError, TimeoutError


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


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    cv2.setNumThreads(1)
    return function(task)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and stop writing when it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if os.getppid() == parent:  # on Windows a launcher stands between the two
        threading.Thread(target=watch, daemon=True).start()
