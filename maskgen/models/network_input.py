"""Fit faces to the input that a model file declares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.errors import MaskgenError, SettingsError
from maskgen.models.embedder import Embedder, Faces
from maskgen.models.preprocessing import Preprocessing

Array = NDArray[Any]


@dataclass(frozen=True)
class NetworkInput:
    """A network's one input: a batch of colour images, channels first or last."""

    path: Path
    steps: Preprocessing
    size: tuple[int, int]
    channels_last: bool
    batch: int | None
    """The only batch size that may be used, if there is one."""

    @classmethod
    def from_shape(
        cls, path: Path, shape: Sequence[int | None], steps: Preprocessing
    ) -> "NetworkInput":
        """Read a declared shape, which has None for each free dimension."""
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or max(n or 0 for n in shape) > 2048:
            raise MaskgenError(
                f"{path} takes an input of shape {tuple(shape)}: a face model takes "
                "(N, 3, H, W) or (N, H, W, 3)"
            )
        last = shape[1] != 3
        height, width = (n or steps.size or 112 for n in (shape[1:3] if last else shape[2:]))
        if steps.size not in (None, height):
            raise SettingsError(f"{path} fixes its input at {width}×{height}, not {steps.size}")
        return cls(path, steps, (width, height), last, shape[0])

    def embedder(
        self, run: Callable[[Array], Array], device: str, mapper: Callable[..., Any] = map
    ) -> Embedder:
        """Wrap the network. `mapper` is `map`, or a pool's, to run the parts of a batch at once."""

        def embed_part(faces: Faces) -> Array:
            batch = self.steps.apply(faces)
            if self.channels_last:
                batch = batch.transpose(0, 2, 3, 1)
            if self.batch and len(batch) < self.batch:
                batch = np.resize(batch, (self.batch, *batch.shape[1:]))
            try:
                output = run(np.ascontiguousarray(batch))
            except Exception as error:  # each runtime has types of its own
                cause = str(error).strip().partition("\n")[0][:300]
                raise MaskgenError(f"{self.path} failed on {batch.shape}: {cause}") from error
            if output.ndim < 2 or len(output) != len(batch):
                raise MaskgenError(
                    f"{self.path} gives shape {output.shape} for {len(batch)} faces: its first "
                    "output must be the embeddings"
                )
            return output.reshape(len(batch), -1)[: len(faces)]

        def embed(faces: Faces) -> Array:
            step = self.batch or len(faces)
            parts = [faces[start : start + step] for start in range(0, len(faces), step)]
            return np.concatenate(list(mapper(embed_part, parts)))

        width, height = self.size
        line = f"{width}×{height} ArcFace alignment, {self.steps.describe()}, on {device}"
        return Embedder(embed, name=self.path.stem, preprocessing=line, size=self.size)
