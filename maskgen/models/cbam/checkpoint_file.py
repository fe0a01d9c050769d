"""A checkpoint: one safetensors file that describes the network in it. Reading needs no torch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from maskgen.errors import MaskgenError, SettingsError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.models.cbam.architecture import SIZE, Architecture
from maskgen.models.crop import crop_row
from maskgen.models.embedder import Embedder, EmbedFunction

FORMAT = 2
STEP = ":step"  # the suffix of the tensor that holds a quantised weight's step for each row
REFERENCE = "reference"
REFERENCE_FILE = Path(__file__).with_name(f"{REFERENCE}.safetensors")


@dataclass(frozen=True)
class Stored:
    """What a checkpoint holds, with its 8-bit weights expanded."""

    weights: dict[str, Any]
    architecture: Architecture
    mean: tuple[float, ...]
    std: tuple[float, ...]
    training: dict[str, Any]


def find(name: str) -> Path:
    """Return the model file that a user means by "reference", a run folder or a file."""
    path = REFERENCE_FILE if name == REFERENCE else Path(name)
    path = path / "model.safetensors" if path.is_dir() else path
    if not path.exists():
        raise SettingsError(f"the model {path} does not exist")
    return path


def read_tensors(path: Path, framework: str) -> tuple[dict[str, Any], str | None]:
    """Return any safetensors file's tensors, for "pt" or "np", and our description, if any."""
    try:
        with safetensors.safe_open(path, framework) as file:
            names = file.keys()
            return {n: file.get_tensor(n) for n in names}, (file.metadata() or {}).get("maskgen")
    except (OSError, safetensors.SafetensorError) as error:
        raise MaskgenError(f"{path} is not a whole safetensors file: {error}") from error


def is_foreign(path: Path) -> bool:
    """Tell whether a file is a whole safetensors file that lacks our description."""
    try:
        with safetensors.safe_open(path, "np") as file:
            return "maskgen" not in (file.metadata() or {})
    except (OSError, safetensors.SafetensorError):
        return False


def read(path: Path, framework: str) -> Stored:
    """Read a checkpoint, unless it is foreign, newer or untrained."""
    tensors, text = read_tensors(path, framework)
    if text is None:
        raise MaskgenError(
            f"{path} was not written by maskgen train: export other models to ONNX or .pt2"
        )
    with damaged(path):
        description = json.loads(text)
        if description["format"] > FORMAT:
            raise MaskgenError(f"{path} comes from a newer maskgen: upgrade to read it")
        training, given = description["training"], description["input"]
        if training["steps"] < 1:
            raise MaskgenError(f"{path} holds untrained weights: run maskgen train first")
        for name in [name for name in tensors if name.endswith(STEP)]:
            weight = name.removesuffix(STEP)
            tensors[weight] = tensors[weight] * tensors.pop(name)
        architecture = Architecture(**description["architecture"])
        return Stored(tensors, architecture, tuple(given["mean"]), tuple(given["std"]), training)


@contextmanager
def damaged(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as damage to it."""
    try:
        yield
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise MaskgenError(f"{path} is a damaged checkpoint: {cause}") from error


def window(architecture: Architecture) -> tuple[slice, slice]:
    """Return the rows and the columns of an aligned face that a network sees."""
    crop, (top, side) = architecture.crop, architecture.trim
    bottom = SIZE if crop is None else min(crop_row(ARCFACE_POINTS[:2], crop), SIZE)
    return slice(top, bottom), slice(side, SIZE - side)


def input_size(architecture: Architecture) -> tuple[int, int]:
    """Return the height and the width of what the first convolution is given."""
    height, width = (side.stop - side.start for side in window(architecture))
    zoom = (architecture.resample or width) / width
    return round(height * zoom), round(width * zoom)


def cell_centres(architecture: Architecture, stage: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the x of each column of a stage's maps in the aligned face, and the y of each row."""
    rows, columns = (
        side.start - 0.5 + (np.arange(0, size, 2 << stage) + 0.5) * (side.stop - side.start) / size
        for side, size in zip(window(architecture), input_size(architecture), strict=True)
    )
    return columns, rows


def short_name(path: Path) -> str:
    """Name a checkpoint by its file, or by its run where the file has the usual name."""
    return path.resolve().parent.name if path.stem == "model" else path.stem


def as_embedder(
    embed: EmbedFunction,
    path: Path,
    architecture: Architecture,
    training: dict[str, Any],
    precision: str,
) -> Embedder:
    """Describe a checkpoint's network for the evaluator."""
    crop, trim = architecture.crop, architecture.trim
    cut = "uncut" if crop is None else f"cut {crop:g} eye distances below the eyes"
    if any(trim):
        cut += f", less {trim[0]} pixels at the top and {trim[1]} at each side"
    return Embedder(
        embed,
        name=short_name(path),
        preprocessing=f"{SIZE}×{SIZE} ArcFace alignment, {cut}, RGB, {precision}",
        note=f"{architecture.name} from maskgen train, after {training['steps']:,} steps."
        + ("" if training.get("finished") else " Its training had not finished."),
    )
