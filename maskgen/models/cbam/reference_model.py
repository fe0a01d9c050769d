"""The bundled CBAM-ResNet50. Where torch is not installed, NumPy runs it."""

from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from maskgen.models.cbam.checkpoint_file import (
    REFERENCE_FILE,
    Stored,
    as_embedder,
    input_size,
    read,
    window,
)
from maskgen.models.embedder import Embedder, Faces

NOTE = (
    "This CBAM-ResNet50 is maskgen's small reference model, weaker than a production "
    "recogniser. To score your own, add --model FILE (.onnx, .pt2 or .safetensors)."
)

Maps = NDArray[np.float32]
"""(N, H, W, channels)."""

_EPSILON = 1e-5  # torch's, in a batch norm
_BATCH = 16


def load_reference(device: str, mixed_precision: bool) -> Embedder:
    """Load the weights that ship with maskgen."""
    if find_spec("torch") or device not in ("auto", "cpu"):
        from maskgen.models.cbam.checkpoint import load_embedder

        return replace(load_embedder(REFERENCE_FILE, device, mixed_precision), note=NOTE)
    stored = read(REFERENCE_FILE, "np")
    about = REFERENCE_FILE, stored.architecture, stored.training, "float32, in NumPy"
    return replace(as_embedder(NumpyNetwork(stored), *about), note=NOTE)


class NumpyNetwork:
    """The forward pass of a `Network` with CBAM, from (N, 112, 112, 3) faces to embeddings."""

    def __init__(self, stored: Stored) -> None:
        self.architecture = stored.architecture
        self.mean, self.std = np.array(stored.mean, np.float32), np.array(stored.std, np.float32)
        self.weights = {
            name.removesuffix(".weight"): np.ascontiguousarray(
                value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T, np.float32
            )
            for name, value in stored.weights.items()
        }

    def __call__(self, faces: Faces) -> Maps:
        vectors = np.empty((len(faces), self.architecture.embedding), np.float32)
        rows, columns = window(self.architecture)
        height, width = input_size(self.architecture)
        for start in range(0, len(faces), _BATCH):
            pixels = faces[start : start + _BATCH, rows, columns]
            inputs = (pixels - self.mean) / self.std
            resized = np.stack([cv2.resize(face, (width, height)) for face in inputs])
            vectors[start : start + _BATCH] = self._forward(resized)
        return vectors

    def _forward(self, maps: Maps) -> Maps:
        maps = _relu(self._norm(self._convolve(maps, "conv1", 2), "bn1"))
        maps = _windows(maps, 3, 2).max(axis=(3, 4))  # after a ReLU, padding with 0 is harmless
        for stage, depth in enumerate(self.architecture.depths, 1):
            for index in range(depth):
                maps = self._block(maps, f"layer{stage}.{index}.", 1 + (stage > 1 and not index))
        pooled = maps.reshape(len(maps), -1) if self.architecture.flatten else maps.mean((1, 2))
        return self._norm(pooled @ self.weights["embedding.0"], "embedding.1")

    def _block(self, maps: Maps, at: str, stride: int) -> Maps:
        residual = _relu(self._norm(self._convolve(maps, at + "conv1"), at + "bn1"))
        residual = _relu(self._norm(self._convolve(residual, at + "conv2", stride), at + "bn2"))
        residual = self._norm(self._convolve(residual, at + "conv3"), at + "bn3")
        first, second = (self.weights[f"{at}attention.channel.{layer}"] for layer in (0, 2))
        pooled = residual.mean(axis=(1, 2)), residual.max(axis=(1, 2))
        residual *= _sigmoid(_relu(np.stack(pooled) @ first).sum(axis=0) @ second)[:, None, None]
        pooled = residual.mean(axis=3), residual.max(axis=3)
        residual *= _sigmoid(self._convolve(np.stack(pooled, axis=3), at + "attention.spatial"))
        if at + "downsample.0" in self.weights:
            maps = self._convolve(maps, at + "downsample.0", stride)
            maps = self._norm(maps, at + "downsample.1")
        residual += maps
        return _relu(residual)

    def _convolve(self, maps: Maps, name: str, stride: int = 1) -> Maps:
        kernel = self.weights[name]
        return np.tensordot(_windows(maps, len(kernel), stride), kernel, 3)

    def _norm(self, maps: Maps, name: str) -> Maps:
        weights = self.weights
        scale = weights[name] / np.sqrt(weights[f"{name}.running_var"] + _EPSILON)
        maps *= scale
        maps += weights[f"{name}.bias"] - weights[f"{name}.running_mean"] * scale
        return maps


def _windows(maps: Maps, side: int, stride: int) -> Maps:
    """Return (N, H, W, side, side, channels): the neighbours of each cell, padded with 0."""
    if margin := side // 2:
        maps = np.pad(maps, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
    windows = sliding_window_view(maps, (side, side), axis=(1, 2))
    return windows[:, ::stride, ::stride].transpose(0, 1, 2, 4, 5, 3)


def _relu(maps: Maps) -> Maps:
    return np.maximum(maps, 0, out=maps)


def _sigmoid(values: Maps) -> Maps:
    return (1 + np.tanh(values / 2, dtype=np.float32)) / np.float32(2)
