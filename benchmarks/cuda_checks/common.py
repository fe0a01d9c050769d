"""The inputs and comparisons that the checks share."""

import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from maskgen import MaskSettings, find_face, read_image, sample_portrait
from maskgen.faces.align import align
from maskgen.images import write_image
from maskgen.recognition import Architecture, TrainSettings

PEOPLE = Path("../people")
SMALL = Architecture(width=8, depths=(1, 1, 1, 1), embedding=16)
QUICK = TrainSettings(
    SMALL,
    epochs=12,
    batch=8,
    optimizer="adamw",
    rate=0.01,
    schedule="cosine",
    mask=MaskSettings(templates=2),
)


class Skip(Exception):
    """This machine lacks what a check needs."""


def need(*modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise Skip(f"{module} is not installed")


def write_people(folder: Path, each: int) -> None:
    """Write four "people": the sample portrait under a pattern of their own, and under noise."""
    portrait, rng = read_image(sample_portrait()), np.random.default_rng(0)
    crop = align(portrait, find_face(portrait).five_points)
    for person in range(4):
        pattern = rng.uniform(0, 70, 3) + rng.uniform(0, 60, (4, 4, 3))
        for number in range(each):
            light = cv2.resize(pattern + rng.uniform(0, 20, (4, 4, 3)), (112, 112))
            write_image(folder / f"{person}/{number}.jpg", (0.4 * crop + light).astype(np.uint8))


def faces() -> np.ndarray:
    return np.stack([read_image(path) for path in sorted(PEOPLE.glob("*/*"))[::3]])


def use_half(name: str) -> None:
    """Make mixed precision use this type, as it would on a device that has no other."""
    import torch

    from maskgen.models.cbam import inference

    assert "maskgen.recognition.training.loop" not in sys.modules
    inference.half_precision = lambda _: getattr(torch, name)


def close(ours: np.ndarray, expected: np.ndarray, tolerance: float) -> str:
    error = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
    assert error <= tolerance, f"off by {error:.1e}, and {tolerance:.0e} is allowed"
    return f"off by {error:.1e}"


def used(device: str) -> None:
    """Fail if the work fell back to the CPU."""
    import torch

    assert device == "cpu" or torch.cuda.max_memory_allocated() > 2**16, "the GPU was not used"
