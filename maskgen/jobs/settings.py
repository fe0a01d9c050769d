"""Where a job runs."""

from dataclasses import dataclass

from maskgen.errors import SettingsError
from maskgen.settings import check_range


@dataclass(frozen=True)
class Execution:
    """Where the work runs. None of this changes a byte of the result.

    Attributes:
        jobs: worker processes on this machine. None uses every core.
        scheduler: the address of a Dask scheduler, whose workers are used instead.
        shard: (I, N) does the I-th of N shares. I counts from 0 or from 1: share N is share 0.
    """

    jobs: int | None = None
    scheduler: str | None = None
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            check_range("jobs", self.jobs, 1, 4096, whole=True)
            if self.scheduler:
                raise SettingsError("a cluster sets its own number of workers: leave out jobs")
        if self.shard is not None:
            check_range("the number of shards", self.shard[1], 1, 10**6, whole=True)
            check_range("the shard", self.shard[0], 0, self.shard[1], whole=True)
