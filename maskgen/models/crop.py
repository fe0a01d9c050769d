"""Where to cut a face so that the mask is left out."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

GREY = 128  # about zero after the usual normalisation


def crop_row(eyes: ArrayLike, proportion: float) -> int:
    """Return the first image row to discard below the eyes.

    `eyes` is (2, 2): one (x, y) per eye. `proportion` is in eye distances.

    >>> crop_row([(38.3, 51.7), (73.5, 51.5)], 0.9)
    83
    """
    left, right = np.asarray(eyes, dtype=float)
    return round(float((left[1] + right[1]) / 2 + proportion * np.linalg.norm(right - left)))


def hide_below(faces: NDArray[np.uint8], eyes: ArrayLike, proportion: float) -> NDArray[np.uint8]:
    """Return a copy of aligned faces, (..., H, W, 3), painted grey from `crop_row` down."""
    hidden = faces.copy()
    hidden[..., max(crop_row(eyes, proportion), 0) :, :, :] = GREY
    return hidden
