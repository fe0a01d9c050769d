"""dlib's recogniser, a ResNet of 29 layers, as an `Embedder`.

dlib's wheels are built without a BLAS library, so NumPy runs its weights several times faster.
"""

import math
import re
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from maskgen.errors import SettingsError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.faces.dlib_models import read_model
from maskgen.models.embedder import Embedder, Faces

WEIGHTS = "dlib_face_recognition_resnet_model_v1.dat"
CHIP_SIZE = 150
# dlib's chip with padding 0.25 is this square of an ArcFace crop, as a median over LFW photos.
_CENTRE, _SIDE = (56.0, 71.6), 100.4
CHIP_POINTS = (ARCFACE_POINTS - _CENTRE) * (CHIP_SIZE / _SIDE) + (CHIP_SIZE - 1) / 2

Maps = NDArray[np.float32]
"""(N, H, W, channels)."""

_MEAN = np.array([122.782, 117.001, 104.298], np.float32)
_LAYER = re.compile(rb"\x01.(con_\d|affine_|fc_\d)", re.DOTALL)
_CRC32 = 0x3EAE35CB
_BATCH = 4  # keeps the unrolled windows in the processor's cache


def load_dlib(device: str) -> Embedder:
    """Load the model that comes with the `face-recognition-models` package."""
    if device not in ("auto", "cpu"):
        raise SettingsError(f"dlib's recogniser runs on the CPU only: leave out --device {device}")
    _weights()
    return Embedder(
        lambda chips: np.vstack(
            [_forward(chips[n : n + _BATCH]) for n in range(0, len(chips), _BATCH)]
        ),
        name="dlib",
        preprocessing=f"{CHIP_SIZE}×{CHIP_SIZE} dlib chip with padding 0.25, RGB, 0 to 255, on cpu",
        size=(CHIP_SIZE, CHIP_SIZE),
        points=CHIP_POINTS,
        metric="euclidean",
    )


def _tensors(data: bytes) -> Iterator[NDArray[np.float32]]:
    """Yield the parameters of each layer that has any, from the input on."""
    position = 0

    def integer() -> int:
        nonlocal position
        start, position = position + 1, position + 1 + data[position]
        return int.from_bytes(data[start:position], "little")

    while layer := _LAYER.search(data, position):
        position = layer.end()
        for _ in range(3 if layer[1].startswith(b"fc") else 1):  # sizes, and a version number
            integer()
        count = math.prod(integer() for _ in range(4))
        yield np.frombuffer(data, "<f4", count, position).copy()
        position += 4 * count


@cache
def _weights() -> tuple[list[tuple[Maps, Maps]], Maps]:
    """Return each convolution, with the scaling that follows it folded in, and the last layer."""
    *layers, last = _tensors(read_model(WEIGHTS, _CRC32))
    convolutions: list[tuple[Maps, Maps]] = []
    for filters, affine in zip(layers[::2], layers[1::2], strict=True):
        scale, shift = np.split(affine, 2)
        side = 3 if convolutions else 7
        kernel = filters[: -len(scale)].reshape(len(scale), -1, side, side).transpose(2, 3, 1, 0)
        bias = filters[-len(scale) :] * scale + shift
        convolutions.append((np.ascontiguousarray(kernel * scale), bias))
    return convolutions, last.reshape(-1, 128)


def _convolve(maps: Maps, layer: tuple[Maps, Maps], stride: int) -> Maps:
    kernel, bias = layer
    if stride == 1:  # dlib pads only where it does not stride
        maps = np.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = sliding_window_view(maps, kernel.shape[:2], axis=(1, 2))[:, ::stride, ::stride]
    result = np.tensordot(windows.transpose(0, 1, 2, 4, 5, 3), kernel, 3)
    result += bias
    return result


def _pool(maps: Maps, side: int, combine: np.ufunc) -> Maps:
    end = maps.shape[1] - side + 1
    shifted = [maps[:, y : y + end : 2, x : x + end : 2] for y in range(side) for x in range(side)]
    return combine.reduce(shifted)


def _forward(chips: Faces) -> Maps:
    (stem, *layers), last = _weights()
    maps = np.maximum(_pool(_convolve((chips - _MEAN) / 256, stem, 2), 3, np.maximum), 0)
    for block, (first, second) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        halves = block in (3, 7, 10, 13)
        change = _convolve(np.maximum(_convolve(maps, first, 1 + halves), 0), second, 1)
        if halves:  # the shortcut gains channels, and can be a pixel larger than the change
            extra = change.shape[3] - maps.shape[3]
            maps = np.pad(_pool(maps, 2, np.add) / 4, ((0, 0), (0, 0), (0, 0), (0, extra)))
        maps[:, : change.shape[1], : change.shape[2]] += change
        np.maximum(maps, 0, out=maps)
    return maps.mean(axis=(1, 2), dtype=np.float32) @ last
