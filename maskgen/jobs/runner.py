"""Run a job over shards, in parallel, skipping those that are done."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from maskgen.dataset.settings import Execution
from maskgen.errors import MaskgenError
from maskgen.jobs.folder import Part, RunFolder
from maskgen.jobs.progress import Progress, silent
from maskgen.jobs.workers import parallel_map

Task = TypeVar("Task")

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
    preload: Callable[[], None] | None = None,
) -> int:
    """Save a part for each shard of this run's share. Return how many tasks were done before."""
    share = plan.share(execution)
    pending = {name for name in share if not folder.has_part(name)}
    total = sum(plan.sizes[name] for name in share)
    done = resumed = total - sum(plan.sizes[name] for name in pending)
    report = progress or silent
    folder.start()
    report("masking", done, total, "")
    todo = itertools.islice((shard for shard in shards if shard.name in pending), len(pending))
    try:
        for count in parallel_map(_Saving(folder, job), todo, len(pending), execution, preload):
            done += count
            report("masking", done, total, "")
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
