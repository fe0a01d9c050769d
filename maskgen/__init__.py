"""Put realistic masks on face photos, build MLFW-style benchmarks and score recognisers.

>>> import maskgen
>>> masked = maskgen.mask_image(maskgen.read_image(maskgen.sample_portrait()))
"""

import importlib
from typing import TYPE_CHECKING, Any

from maskgen.errors import MaskgenError, NoFaceError
from maskgen.settings import FindSettings, MaskSettings

if TYPE_CHECKING:
    from maskgen.benchmark.build import Built, build_mlfw
    from maskgen.benchmark.evaluate import evaluate_pairs
    from maskgen.benchmark.settings import BuildSettings
    from maskgen.dataset.apply import mask_dataset
    from maskgen.dataset.settings import ApplySettings
    from maskgen.faces import Face, find_face, find_faces
    from maskgen.images import read_image, sample_portrait
    from maskgen.jobs.job import Summary
    from maskgen.jobs.progress import Progress
    from maskgen.jobs.settings import Execution
    from maskgen.masking.augment import RandomMask
    from maskgen.masking.draw import Coverage, Draw
    from maskgen.masking.masker import Masker, mask_image
    from maskgen.templates.template import Template

__version__ = "0.2.0"

__all__ = [
    "ApplySettings",
    "BuildSettings",
    "Built",
    "Coverage",
    "Draw",
    "Execution",
    "Face",
    "FindSettings",
    "MaskSettings",
    "Masker",
    "MaskgenError",
    "NoFaceError",
    "Progress",
    "RandomMask",
    "Summary",
    "Template",
    "build_mlfw",
    "evaluate_pairs",
    "find_face",
    "find_faces",
    "mask_dataset",
    "mask_image",
    "read_image",
    "sample_portrait",
]  # fmt: skip

# These load NumPy and OpenCV, so they are imported on first use.
_HOMES = {
    "ApplySettings": "dataset.settings",
    "BuildSettings": "benchmark.settings",
    "Built": "benchmark.build",
    "Coverage": "masking.draw",
    "Draw": "masking.draw",
    "Template": "templates.template",
    "Execution": "jobs.settings",
    "Face": "faces",
    "Masker": "masking.masker",
    "Progress": "jobs.progress",
    "RandomMask": "masking.augment",
    "Summary": "jobs.job",
    "build_mlfw": "benchmark.build",
    "evaluate_pairs": "benchmark.evaluate",
    "find_face": "faces",
    "find_faces": "faces",
    "mask_dataset": "dataset.apply",
    "mask_image": "masking.masker",
    "read_image": "images",
    "sample_portrait": "images",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'maskgen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"maskgen.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
