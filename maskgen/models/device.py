"""Turn `--device` into a torch device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, cast

from maskgen.errors import MaskgenError, require
from maskgen.settings import check_choice

if TYPE_CHECKING:
    import torch

DEVICES = ("auto", "cpu", "cuda", "mps")


def check_device(name: str) -> None:
    """Refuse a name that is not one of `DEVICES`."""
    check_choice("device", name, DEVICES)


def pick_device(name: str = "auto") -> "torch.device":
    """Return the named device, or for "auto" the first of CUDA, MPS and the CPU that works.

    A device that was asked for and is absent is an error, never a silent run on the CPU.
    """
    check_device(name)
    torch = require("torch", extra="torch")
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    elif not present[name]:
        raise MaskgenError(
            f"torch {torch.__version__} finds no {name.upper()} device: use --device cpu, "
            "or install a build of torch that suits the GPU"
        )
    return torch.device(name)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Keep a GPU from rounding fp32 to 10 bits, as torch lets its convolutions do by default."""
    import torch

    if hasattr(torch.backends, "fp32_precision"):  # from 2.9, where the older switch can raise
        switches: list[Any] = [cast(Any, torch.backends.cudnn).conv, torch.backends.cuda.matmul]
        name, off = "fp32_precision", cast(Any, "ieee")
    else:
        switches, name, off = (
            [torch.backends.cudnn, torch.backends.cuda.matmul],
            "allow_tf32",
            False,
        )
    with ExitStack() as stack:
        for switch in switches:
            stack.callback(setattr, switch, name, getattr(switch, name))
            setattr(switch, name, off)
        yield
