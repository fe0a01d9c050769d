"""Settle the range of a network's input by trying it on a few faces.

In its own range, a recogniser still knows a face that is very dark or very pale. In any other,
one of the two lies outside all that it was trained on.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.faces.align import ARCFACE_SIZE, align
from maskgen.images import read_image, sample_portrait
from maskgen.models.embedder import Faces
from maskgen.models.preprocessing import Preprocessing

RANGES = (
    (127.5, 127.5),  # insightface's, and the one that the others must beat
    (0, 1),
    (0, 255),
    ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),  # ImageNet's
    (127.5, 1),
)
_PORTRAIT_POINTS = np.array([(203, 101), (247, 104), (225, 127), (201, 139), (245, 141)])
_PEOPLE = 5
# Recognisers have a confusion of about 0.2 in their own range, and 0.29 to 1 in any other.
_RECOGNISES = 0.65
_CLEARLY_BETTER = 0.8
_COLLAPSED = 0.01


class _Trial(NamedTuple):
    confusion: float
    """The distance from a face to itself in other light, over the distance to other faces."""
    spread: float
    """The distance between different faces."""


def settle_range(
    embed: Callable[[Faces, Preprocessing], NDArray[np.floating]],
    size: tuple[int, int],
    overrides: Preprocessing,
) -> Preprocessing:
    """Return the steps that suit a network. A mean or a std in `overrides` is taken on trust."""
    usual, *others = (overrides.over(mean, std) for mean, std in RANGES)
    if (overrides.mean, overrides.std) != (None, None):
        return usual
    faces = _faces(size)
    trials = {steps: _judge(embed(faces, steps)) for steps in (usual, *others)}
    best = min(trials, key=lambda steps: trials[steps].confusion)
    if trials[best].confusion < _RECOGNISES:
        return best if trials[best].confusion < _CLEARLY_BETTER * trials[usual].confusion else usual
    # A weak model fails in every range, but normalised twice it gives all faces one embedding.
    widest = max(trials, key=lambda steps: trials[steps].spread)
    return widest if trials[usual].spread < _COLLAPSED * trials[widest].spread else usual


def _faces(size: tuple[int, int]) -> Faces:
    """Bend the sample portrait into several people. Add their mirror images, dark and then pale."""
    face = align(read_image(sample_portrait()), _PORTRAIT_POINTS)
    grid = np.indices((ARCFACE_SIZE, ARCFACE_SIZE), np.float32)[::-1].transpose(1, 2, 0)
    people = []
    for knots in np.random.RandomState(0).normal(0, 1.8, (_PEOPLE, 9, 9, 2)):  # a fixed stream
        shifts = cv2.resize(knots, grid.shape[:2], interpolation=cv2.INTER_CUBIC)
        places = (grid + shifts + shifts[:, ::-1] * (-1, 1)).astype(np.float32)
        bent = cv2.remap(face, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        people.append(cv2.resize(bent, size))
    mirrored = np.array(people)[:, :, ::-1]
    return np.concatenate([people, mirrored // 8, 192 + mirrored // 4])


def _judge(embeddings: NDArray[np.floating]) -> _Trial:
    vectors = embeddings.astype(float).reshape(3, _PEOPLE, -1)
    lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        return _Trial(np.inf, 0)
    vectors /= lengths
    distances = 1 - vectors @ vectors[0].T
    own = np.eye(_PEOPLE, dtype=bool)
    same, different = (distances[:, which].mean(axis=1) + 1e-12 for which in (own, ~own))
    return _Trial((same / different)[1:].max(), different[0])
