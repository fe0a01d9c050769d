"""Batches from worker processes, and what to say when the machine fails them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from maskgen.errors import MaskgenError, out_of_memory
from maskgen.models.cbam.inference import as_batch

_AGAIN = "run the same command again to resume"
_DIED = f"a worker died, most often for lack of memory: {_AGAIN}, perhaps with fewer --jobs"


def _one_thread(_: int) -> None:
    """Keep each of a loader's workers from starting a thread for every core."""
    cv2.setNumThreads(0)


def load(
    samples: Dataset[Any], batches: Iterable[Sequence[Any]], device: torch.device, workers: int
) -> Iterator[Sequence[Tensor]]:
    """Yield, on the device, the faces and the targets of each batch of keys."""
    loader: Any = iter(
        DataLoader(
            samples,
            batch_sampler=map(list, batches),
            num_workers=workers,
            pin_memory=device.type == "cuda",
            worker_init_fn=_one_thread,
            generator=torch.Generator(),  # leaves the caller's random numbers alone
        )
    )
    try:
        for faces, targets in loader:
            yield as_batch(faces, device), targets.to(device, non_blocking=device.type == "cuda")
    except (ConnectionError, EOFError) as error:  # it died while handing over a batch
        raise MaskgenError(_DIED) from error
    finally:
        if workers:  # or torch would report the death once more, later
            loader._shutdown_workers()


@contextmanager
def explained() -> Iterator[None]:
    """Name the machine's faults. torch reports a dead worker wherever this process then is."""
    advice = f"free some and {_AGAIN}, or lower --batch-size in a new folder"
    try:
        with out_of_memory(f"in training: {advice}"):
            yield
    except RuntimeError as error:
        if re.search("shared memory|</torch_", str(error)):
            raise MaskgenError(
                f"the workers are out of shared memory: enlarge /dev/shm or give --jobs 1, and "
                f"{_AGAIN}"
            ) from error
        if re.match(r"DataLoader worker \(pid|Pin memory thread exited", str(error)):
            raise MaskgenError(_DIED) from error
        raise
