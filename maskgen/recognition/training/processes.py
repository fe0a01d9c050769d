"""The processes of one run: a single one, or those that torchrun started."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from maskgen.jobs.folder import RunFolder
from maskgen.models.device import pick_device

Result = TypeVar("Result")


@dataclass(frozen=True)
class Processes:
    """This process's place. Process 0 alone writes files."""

    device: torch.device
    rank: int = 0
    size: int = 1
    group: Any = None
    """A CPU channel, so that agreeing on a number never makes a GPU wait."""

    def sum(self, *numbers: float) -> list[float]:
        """Add each number over all processes."""
        totals = torch.tensor(numbers, dtype=torch.float64)
        if self.size > 1:
            distributed.all_reduce(totals, group=self.group)
        return totals.tolist()

    def agree(self, number: float) -> float:
        """Return process 0's number."""
        return self.sum(0 if self.rank else number)[0]

    def once(self, job: Callable[[], Result]) -> Result:
        """Run a job in process 0 while the others wait, and give all of them its result."""
        result: list[Any] = [None if self.rank else job()]
        if self.size > 1:
            distributed.broadcast_object_list(result, 0, self.group)
        return result[0]

    @contextmanager
    def holding(self, folder: RunFolder) -> Iterator[None]:
        """Let process 0 lock a folder for them all."""
        with ExitStack() as stack:
            self.once(lambda: stack.enter_context(folder.lock()))
            yield

    def share_buffers(self, module: torch.nn.Module) -> None:
        """Give every process the batch statistics of process 0, which are the ones saved."""
        if self.size > 1:
            for buffer in module.buffers():
                distributed.broadcast(buffer, 0)


@contextmanager
def join(device_name: str) -> Iterator[Processes]:
    """Join torchrun's processes, if it started this one."""
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        # The others wait here while process 0 aligns the images, which can take days.
        group = distributed.new_group(backend="gloo", timeout=timedelta(days=14))
        yield Processes(device, distributed.get_rank(), distributed.get_world_size(), group)
    finally:
        distributed.destroy_process_group()
