"""The processes of one run: a single one, or those that torchrun started."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from maskgen.errors import MaskgenError, SettingsError
from maskgen.jobs.folder import RunFolder
from maskgen.models.device import is_distributed, local_rank, pick_device
from maskgen.recognition.training.parallel.batch_norm import synchronise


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

    def once[Result](self, job: Callable[[], Result]) -> Result:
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

    def parallel(self, module: torch.nn.Module) -> torch.nn.Module:
        """Return a module that learns from all processes' faces as if they were one batch."""
        if self.group is None:
            return module
        synchronise(module, self.device, self.group)
        channel = self.group if self.device.type == "cpu" else None
        return DistributedDataParallel(module, process_group=channel)


@contextmanager
def join(device_name: str) -> Iterator[Processes]:
    """Join torchrun's processes, if it started this one."""
    device = pick_device(device_name)
    if not is_distributed():
        yield Processes(device)
        return
    if device.type == "mps":
        raise SettingsError("processes cannot share MPS: start without torchrun, or --device cpu")
    here = int(os.environ.get("LOCAL_WORLD_SIZE", local_rank() + 1))
    if device.type == "cuda" and here > (gpus := torch.cuda.device_count()):
        raise SettingsError(
            f"each of the {here} processes on this machine needs a GPU, and torch finds {gpus}: "
            f"give torchrun --nproc-per-node {gpus}, or use --device cpu"
        )
    with connect(device, "nccl" if device.type == "cuda" else "gloo") as processes:
        yield processes


@contextmanager
def connect(device: torch.device, backend: str) -> Iterator[Processes]:
    """Open the channels to the other processes. An error in one ends them all."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group(backend)
    # The others wait on this channel while process 0 aligns the images, which can take days.
    group = distributed.new_group(backend="gloo", timeout=timedelta(days=14))
    processes = Processes(device, distributed.get_rank(), distributed.get_world_size(), group)
    try:
        yield processes
    except BaseException as error:
        _hang_up(processes, backend)
        if isinstance(error, RuntimeError) and "gloo/transport" in str(error):
            raise MaskgenError(
                "another process of this run has stopped: see its message for the cause, and run "
                "the same command again to resume"
            ) from error
        raise
    distributed.destroy_process_group()


def _hang_up(processes: Processes, backend: str) -> None:
    """Close the channels without waiting for the others, which may be waiting for this one."""
    for peer in set(range(processes.size)) - {processes.rank}:
        with suppress(RuntimeError):  # gloo has no abort, but closes a connection that times out
            processes.group.recv([torch.empty(1)], peer, 0).wait(timedelta(milliseconds=1))
    if backend == "nccl":  # destroying it would wait for work that the others never join
        distributed.distributed_c10d._abort_process_group()
    else:
        distributed.destroy_process_group()
