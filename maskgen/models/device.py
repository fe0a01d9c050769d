"""Turn `--device` into a torch device."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, cast

from maskgen.errors import MaskgenError, is_out_of_memory, require
from maskgen.settings import check_choice

if TYPE_CHECKING:
    import torch

DEVICES = ("auto", "cpu", "cuda", "mps")


def check_device(name: str) -> None:
    """Refuse a name that is not one of `DEVICES`."""
    check_choice("device", name, DEVICES)


def is_distributed() -> bool:
    """Tell whether torchrun has started this process beside others."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def local_rank() -> int:
    """Return this process's number among those that torchrun has started on this machine."""
    return int(os.environ.get("LOCAL_RANK", 0))


def pick_device(name: str = "auto") -> "torch.device":
    """Return the named device, or for "auto" the first of CUDA, MPS and the CPU that works.

    A device that was asked for and is absent is an error, never a silent run on the CPU. Under
    torchrun each process takes its own GPU, and "auto" passes over MPS, which they cannot share.
    """
    check_device(name)
    torch = require("torch", extra="torch")
    shared, advice = is_distributed(), "use --device cpu, or install a torch that suits the GPU"
    if name in ("auto", "cuda") and torch.cuda.is_available():
        device = torch.device("cuda", local_rank() % torch.cuda.device_count() if shared else None)
        if not (fault := _fault(device)):
            return device
        message = f"torch {torch.__version__} cannot run on the GPU ({fault})"
        if name == "cuda" or shared:  # the other processes may have GPUs that work
            raise MaskgenError(f"{message}: {advice}")
        warnings.warn(f"{message}, so the CPU is used", stacklevel=1)
    if (name == "mps" or (name == "auto" and not shared)) and torch.backends.mps.is_available():
        return torch.device("mps")
    if name in ("auto", "cpu"):
        return torch.device("cpu")
    raise MaskgenError(f"torch {torch.__version__} finds no {name.upper()} device: {advice}")


def _fault(device: "torch.device") -> str | None:
    """Run a kernel, and say why it failed: torch also lists GPUs that it has no kernels for."""
    import torch

    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        return str(error).strip().partition("\n")[0]
    return None


def memory_format(device: "torch.device") -> "torch.memory_format":
    """Return channels-last, the faster layout, except on MPS, where batch norms crash on it."""
    import torch

    return torch.contiguous_format if device.type == "mps" else torch.channels_last


@contextmanager
def without_tf32() -> Iterator[None]:
    """Keep a GPU from rounding fp32 to 10 bits, as torch lets its convolutions do by default."""
    import torch

    with ExitStack() as stack:
        for switch in cast(Any, torch.backends.cudnn).conv, torch.backends.cuda.matmul:
            stack.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            switch.fp32_precision = "ieee"
        yield
