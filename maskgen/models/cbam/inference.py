"""Run a trained network as fast as the device allows."""

import copy
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from maskgen.models.cbam.network import Network
from maskgen.models.device import memory_format, without_tf32

BATCHES = {"cpu": 32}  # small enough for a CPU's cache; other devices take 256


def half_precision(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that the device computes natively, if it has one."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # oneDNN also emulates bf16 on plain AVX-512, more slowly than it runs fp32.
    checks = "_is_avx512_bf16_supported", "_is_amx_tile_supported"
    if device.type == "cpu" and any(getattr(torch.cpu, check, bool)() for check in checks):
        return torch.bfloat16
    return None


def as_batch(faces: Tensor, device: torch.device) -> Tensor:
    """View (N, H, W, 3) pixels as (N, 3, H, W) on the device, in the layout that suits it."""
    batch = faces.to(device, non_blocking=device.type == "cuda").permute(0, 3, 1, 2)
    return batch.contiguous(memory_format=memory_format(device))


def _fold(module: nn.Module) -> None:
    """Merge every batch norm into the convolution before it."""
    for (first, conv), (second, norm) in pairwise(list(module.named_children())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, first, fuse_conv_bn_eval(conv, norm))
            setattr(module, second, nn.Identity())
    for child in module.children():
        _fold(child)


class Scorer:
    """A frozen copy of a network, from (N, 112, 112, 3) `uint8` faces to (N, D) embeddings.

    Batch norms are folded away, memory is channels-last, and with `half` the convolutions run in
    16 bits where that is native. The pooling and the embedding layer stay in 32 bits.
    """

    def __init__(self, network: Network, device: torch.device, half: bool = False) -> None:
        self.device = device
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        _fold(self.network)
        self.network.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        dtype = (half_precision(device) if half else None) or torch.float32
        self.precision = str(dtype).removeprefix("torch.")
        for part in self.network.children():
            if part is not self.network.embedding:
                part.to(dtype)

    @torch.inference_mode()
    @without_tf32()
    def __call__(self, faces: NDArray[np.uint8]) -> NDArray[np.float32]:
        embeddings = np.empty((len(faces), self.network.architecture.embedding), np.float32)
        size = BATCHES.get(self.device.type, 256)
        for start in range(0, len(faces), size):
            pixels = torch.from_numpy(np.array(faces[start : start + size], order="C"))
            embeddings[start : start + size] = self.network(as_batch(pixels, self.device)).cpu()
        return embeddings

    def layers(self, faces: Tensor, inner: bool) -> list[Tensor]:
        """Return the embeddings of (N, 3, 112, 112) faces, and with `inner` each stage's maps."""
        maps = self.network.maps(faces)
        return [self.network.embed(maps[-1]), *(maps if inner else ())]
