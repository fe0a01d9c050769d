"""Put realistic masks on face photos, build MLFW-style benchmarks and score recognisers.

>>> import maskgen
>>> masked = maskgen.mask_image(maskgen.read_image(maskgen.sample_portrait()))
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from maskgen.errors import MaskgenError, NoFaceError
from maskgen.settings import FindSettings, MaskSettings

if TYPE_CHECKING:
    from maskgen.benchmark.build import Built, build_mlfw
    from maskgen.benchmark.evaluate import evaluate_pairs
    from maskgen.benchmark.metrics import Metrics
    from maskgen.benchmark.pairs import Pair
    from maskgen.benchmark.results import Result
    from maskgen.benchmark.settings import BuildSettings, EvalSettings
    from maskgen.dataset.apply import mask_dataset
    from maskgen.dataset.settings import ApplySettings
    from maskgen.faces import Face, find_face, find_faces
    from maskgen.images import read_image, sample_portrait
    from maskgen.jobs.job import Summary
    from maskgen.jobs.progress import Progress
    from maskgen.jobs.settings import Execution
    from maskgen.masking.augment import RandomMask
    from maskgen.masking.choice import Draw
    from maskgen.masking.draw import Coverage
    from maskgen.masking.masker import Masker, mask_image
    from maskgen.models.embedder import Embedder

__version__ = "0.3.0"

# Or ONNX Runtime, from 1.29, stores an identifier of the machine and reports each use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "ApplySettings", "BuildSettings", "Built", "Coverage", "Draw", "Embedder", "EvalSettings",
    "Execution", "Face", "FindSettings", "MaskSettings", "Masker", "MaskgenError", "Metrics",
    "NoFaceError", "Pair", "Progress", "RandomMask", "Result", "Summary", "build_mlfw",
    "evaluate_pairs", "find_face", "find_faces", "mask_dataset", "mask_image", "read_image",
    "sample_portrait",
]  # fmt: skip

# These load NumPy and OpenCV, so they are imported on first use.
_HOMES = {
    "benchmark.build": ("Built", "build_mlfw"),
    "benchmark.evaluate": ("evaluate_pairs",),
    "benchmark.metrics": ("Metrics",),
    "benchmark.pairs": ("Pair",),
    "benchmark.results": ("Result",),
    "benchmark.settings": ("BuildSettings", "EvalSettings"),
    "dataset.apply": ("mask_dataset",),
    "dataset.settings": ("ApplySettings",),
    "faces": ("Face", "find_face", "find_faces"),
    "images": ("read_image", "sample_portrait"),
    "jobs.job": ("Summary",),
    "jobs.progress": ("Progress",),
    "jobs.settings": ("Execution",),
    "masking.augment": ("RandomMask",),
    "masking.choice": ("Draw",),
    "masking.draw": ("Coverage",),
    "masking.masker": ("Masker", "mask_image"),
    "models.embedder": ("Embedder",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"maskgen.{home}"), name)
    raise AttributeError(f"module 'maskgen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
