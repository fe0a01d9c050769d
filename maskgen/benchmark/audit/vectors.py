"""Embeddings, compared with many others at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

BLOCK = 2**22
"""The scores that are held at one time."""


@dataclass(frozen=True, eq=False)
class Embedded:
    """One model's embeddings of a catalogue's images."""

    vectors: Vectors
    """They have length 1 if the metric is the cosine."""
    rows: NDArray[np.intp]
    """Each image's row of `vectors`. Images that are one picture share a row."""
    metric: str

    def distinct(self, images: NDArray[np.intp]) -> NDArray[np.intp]:
        """Keep the first of the images that are one picture."""
        return images[np.sort(np.unique(self.rows[images], return_index=True)[1])]

    def take(self, images: NDArray[np.intp], beside: "Embedded | None" = None) -> Vectors:
        """Return embeddings to `compare` with each other, or with those of `beside`."""
        chosen = self.vectors[self.rows[images]]
        # Centring changes no distance, and keeps them precise.
        return chosen if self.metric == "cosine" else chosen - (beside or self).vectors.mean(axis=0)

    def compare(self, first: Vectors, second: Vectors) -> Vectors:
        """Score each of `first` against each of `second`."""
        scores = first @ second.T
        if self.metric == "cosine":
            return scores
        a, b = (np.einsum("ij,ij->i", side, side) for side in (first, second))
        return -np.sqrt(np.maximum(a[:, None] + b - 2 * scores, 0))
