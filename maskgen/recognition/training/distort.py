"""Small random changes of framing, light and sharpness, which leave a face's identity alone."""

import cv2
import numpy as np

from maskgen.faces.align import ARCFACE_POINTS
from maskgen.images import Image, Points

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None, None]
_BETWEEN_EYES = tuple(float(value) for value in np.mean(ARCFACE_POINTS[:2], axis=0))


def random_move(rng: np.random.Generator) -> Points:
    """Return the (2, 3) matrix by which another aligner might have differed."""
    move = cv2.getRotationMatrix2D(_BETWEEN_EYES, rng.normal(0, 2), np.exp(rng.normal(0, 0.035)))
    move[:, 2] += rng.normal(0, 1.2, 2)
    return np.asarray(move)


def relight(face: Image, rng: np.random.Generator) -> Image:
    """Return a crop as another camera might have given it."""
    if rng.random() < 0.25:
        face = cv2.GaussianBlur(face, (0, 0), rng.uniform(0.4, 1.1))
    if rng.random() < 0.05:
        face = cv2.cvtColor(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    gains = np.exp(rng.normal(0.05, 0.12) + rng.normal(0, 0.04, 3))
    curves = 255 * gains * _LEVELS ** np.exp(rng.normal(-0.05, 0.15))
    return np.asarray(cv2.LUT(face, curves.round().clip(0, 255).astype(np.uint8)), np.uint8)
