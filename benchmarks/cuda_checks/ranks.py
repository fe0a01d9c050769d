"""Training in several processes. Run as a module, this file is one of them."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from cuda_checks.common import (
    PEOPLE,
    SMALL,
    Skip,
    close,
    faces,
)
from cuda_checks.training import embeddings, fit, learn
from maskgen import MaskgenError


def torchrun(count: int, *words: object) -> subprocess.CompletedProcess[str]:
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", count, "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    result = subprocess.run(
        [sys.executable, *map(str, [*launch, *words])],
        env=os.environ | loopback,
        stderr=subprocess.PIPE,
        text=True,
    )
    print(result.stderr.partition("ChildFailedError")[0][:6000], flush=True)
    return result


def command(device: str) -> str:
    """The command line, under torchrun, on every GPU."""
    count = gpus() if device == "cuda" else 2
    words = ["-m", "maskgen", "train", PEOPLE, "-o", "run", "--aligned", "--device", device]
    words += ["--width", 8, "--depths", "1,1,1,1", "--epochs", 2, "--batch", 4 * count, "-j", 2]
    assert not torchrun(count, *words).returncode, "torchrun failed"
    assert np.isfinite(embeddings("run")).all()
    return f"{count} processes"


def gpus() -> int:
    import torch

    return torch.cuda.device_count()


def too_many(device: str) -> str:
    """More processes than GPUs are refused."""
    if device == "cpu":
        raise Skip("it needs a GPU")
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(gpus() + 1)))
    try:
        fit("auto")
    except MaskgenError as error:
        assert f"--nproc-per-node {gpus()}" in str(error), error
        return "refused"
    raise AssertionError("they were not refused")


def together(backend: str, device: str) -> str:
    """NCCL takes one process for each GPU, even if that is one. With gloo, two share a GPU."""
    if (backend, device) == ("nccl", "cpu"):
        raise Skip("it needs a GPU")
    count = gpus() if backend == "nccl" else 2
    assert not torchrun(count, "-m", __name__, device, backend).returncode, "torchrun failed"
    return f"{count} in all: {Path('0.txt').read_text()}"


def gradients(processes: Any) -> np.ndarray:
    """Return the gradients and batch statistics from this process's share of one batch."""
    import torch

    from maskgen.models.cbam.inference import as_batch
    from maskgen.models.cbam.network import Network
    from maskgen.models.device import without_tf32

    torch.manual_seed(0)
    device, share = processes.device, slice(processes.rank, None, processes.size)
    network = Network(SMALL).to(device, memory_format=torch.channels_last)
    batch, targets = as_batch(torch.tensor(faces()), device), torch.randn(16, 16).to(device)
    model = processes.parallel(network)
    with without_tf32():
        (model(batch[share]) - targets[share]).square().mean().backward()
    tensors = [each.grad for each in network.parameters()]
    tensors += [each for name, each in network.named_buffers() if "running" in name]
    return torch.cat([each.flatten() for each in tensors]).cpu().numpy()


def be_a_rank(device: str, backend: str) -> None:
    """Compare with one process, train, and then fail in the last process."""
    from maskgen.models.device import pick_device
    from maskgen.recognition.training.parallel.processes import Processes, connect

    note = None
    try:
        with connect(pick_device(device), backend) as processes:
            step = close(gradients(processes), gradients(Processes(processes.device)), 1e-2)
            with patch("maskgen.recognition.training.train.join", lambda _: nullcontext(processes)):
                note = f"gradients {step}; {learn(device)}"
            processes.sum(0)
            if processes.rank == processes.size - 1:
                raise MaskgenError("on purpose")
            processes.sum(0)
            raise AssertionError("the other process's error went unnoticed")
    except MaskgenError:
        if not note:
            raise
    Path(f"{processes.rank}.txt").write_text(note)


if __name__ == "__main__":
    be_a_rank(*sys.argv[1:])
