"""What the evaluator needs to know about a recognition model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from maskgen.errors import MaskgenError
from maskgen.settings import METRICS, check_choice

Faces = NDArray[np.uint8]
EmbedFunction = Callable[[Faces], ArrayLike]


@dataclass(frozen=True, eq=False)
class Embedder:
    """A function from faces to embeddings, with the framing and the score that suit it.

    Attributes:
        embed: from (N, height, width, 3) RGB `uint8`, for any N, to (N, D). It does its own
            normalisation. Calling the `Embedder` calls it, and returns `float32`.
        name: stands in the results.
        preprocessing: one line, printed with every result.
        size: the width and height of the faces.
        points: (5, 2): where the eyes, nose tip and mouth corners go. None is ArcFace's, scaled.
        metric: how two embeddings are compared: "cosine" or "euclidean".
        note: anything that a reader of the results should know about the model.
        revision: for a model from the Hugging Face Hub, the commit that it comes from.
        layers: for distilling: from a (N, 3, height, width) tensor of RGB floats, 0 to 255, to a
            list of the embeddings and the inner maps, on the same device.

    >>> model = Embedder(lambda faces: faces.mean(axis=(1, 2)), name="mean colour")
    >>> model(np.zeros((4, 112, 112, 3), np.uint8)).shape
    (4, 3)
    """

    embed: EmbedFunction
    name: str = "model"
    preprocessing: str = "112×112 ArcFace alignment, RGB, 0 to 255"
    size: tuple[int, int] = (112, 112)
    points: NDArray[np.floating] | None = None
    metric: str = "cosine"
    note: str = ""
    revision: str | None = None
    layers: Callable[[Any], list[Any]] | None = None

    def __post_init__(self) -> None:
        check_choice("metric", self.metric, METRICS)

    def __call__(self, faces: Faces) -> NDArray[np.float32]:
        """Return the (N, D) embeddings of `faces`."""
        output = self.embed(faces)
        if hasattr(output, "detach"):  # a torch tensor, which may be on a GPU or in half precision
            output = output.detach().float().cpu().numpy()
        try:
            return np.array(output, dtype=np.float32)  # a copy: a model may reuse its memory
        except (TypeError, ValueError) as error:
            raise MaskgenError(f"{self.name} must return one array of numbers: {error}") from error
