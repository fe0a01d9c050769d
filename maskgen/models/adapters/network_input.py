"""Fit faces to the input that a model file declares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.errors import MaskgenError, SettingsError
from maskgen.faces import find_face
from maskgen.faces.align import arcface_points
from maskgen.images import Image
from maskgen.models.adapters.input_range import settle_range
from maskgen.models.embedder import Embedder, Faces
from maskgen.models.preprocessing import Preprocessing
from maskgen.settings import FindSettings

Array = NDArray[Any]


def wrap_network(
    path: Path,
    run: Callable[..., Array],
    shape: Sequence[int | None],
    overrides: Preprocessing,
    device: str,
    mapper: Callable[..., Any] = map,
    takes_points: bool = False,
    layers: Callable[[Any], list[Any]] | None = None,
) -> Embedder:
    """Make an `Embedder` of a network that takes colour images, channels first or last.

    `shape` is its input's, with None for each free dimension. `mapper` is `map`, or a pool's, to
    run the parts of a batch at once. With `takes_points`, `run` also gets each face's five points.
    `layers` is `run` for tensors, and gives the inner maps after the embeddings.
    """
    if len(shape) != 4 or 3 not in (shape[1], shape[3]) or max(n or 0 for n in shape) > 2048:
        raise MaskgenError(
            f"{path} takes an input of shape {tuple(shape)}: a face model takes "
            "(N, 3, H, W) or (N, H, W, 3)"
        )
    fixed, channels_last = shape[0], shape[1] != 3
    height, width = (n or overrides.size or 112 for n in shape[2 - channels_last :][:2])
    if overrides.size not in (None, height):
        raise SettingsError(f"{path} fixes its input at {width}×{height}, not {overrides.size}")

    def embed_part(faces: Faces, steps: Preprocessing) -> Array:
        batch = steps.apply(faces)
        if channels_last:
            batch = batch.transpose(0, 2, 3, 1)
        inputs = [batch, np.array(list(map(_key_points, faces)))] if takes_points else [batch]
        if fixed and len(batch) < fixed:
            inputs = [np.resize(each, (fixed, *each.shape[1:])) for each in inputs]
            batch = inputs[0]
        try:
            output = run(*map(np.ascontiguousarray, inputs))
        except Exception as error:  # each runtime has types of its own
            cause = str(error).strip().partition("\n")[0][:300]
            raise MaskgenError(f"{path} failed on {batch.shape}: {cause}") from error
        if output.ndim < 2 or len(output) != len(batch):
            raise MaskgenError(
                f"{path} gives shape {output.shape} for {len(batch)} faces: its first output "
                "must be the embeddings"
            )
        return output.reshape(len(batch), -1)[: len(faces)]

    def embed(faces: Faces, steps: Preprocessing) -> Array:
        step = fixed or len(faces)
        parts = [faces[start : start + step] for start in range(0, len(faces), step)]
        return np.concatenate(list(mapper(partial(embed_part, steps=steps), parts)))

    steps = settle_range(embed, (width, height), overrides)
    points = " with its five points" * takes_points
    line = f"{width}×{height} ArcFace alignment{points}, {steps.describe()}, on {device}"
    model = Embedder(partial(embed, steps=steps), path.stem, line, (width, height))
    if layers is None or channels_last or takes_points:
        return model
    return replace(model, layers=lambda faces: layers(steps.apply_to_tensor(faces)))


def _key_points(face: Image) -> Array:
    """Return the five points that the finder fits in a crop, or the usual ones, from 0 to 1."""
    size, found = face.shape[1::-1], find_face(face, FindSettings(aligned=True))
    return (found.five_points if found else arcface_points(size)) / size
