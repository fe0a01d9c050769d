"""ArcFace alignment, and the faces that can be placed without looking at the picture."""

from functools import lru_cache

import cv2
import numpy as np

from maskgen.errors import MaskgenError
from maskgen.faces.face import Face
from maskgen.faces.landmarks import MEAN_FACE
from maskgen.images import Image, Points, to_plane

ARCFACE_SIZE = 112
ARCFACE_POINTS = np.array([
    (38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655),
    (70.7299, 92.2041),
])  # fmt: skip
MISALIGNED = 16
"""The `misalignment` from which a picture is not an aligned crop."""

ALIGNED_FACE = Face((12, 26, 101, 115), MEAN_FACE, "aligned")
"""The mean face of an aligned crop, with the box that HOG would give it."""

_LFW_SIZE = 250
_ALIGNED_TO_LFW = np.array([[1.19, 0, 58.4], [0, 1.19, 51.5]])


def similarity(source: Points, target: Points) -> Points:
    """Return the (2, 3) rotation, scaling and shift that best takes `source` to `target`."""
    turn, shift = _turn_and_shift(source, target)
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def _turn_and_shift(source: Points, target: Points) -> tuple[complex, complex]:
    a, b = to_plane(source), to_plane(target)
    centred = a - (middle := sum(a.tolist()) / len(a))
    spread = float(np.vdot(centred, centred).real)
    if not spread > 0:
        raise MaskgenError("cannot align a face whose points coincide or are not numbers")
    turn = complex(np.vdot(centred, b)) / spread
    return turn, sum(b.tolist()) / len(b) - turn * middle


def alignment_matrix(five: Points, size: int = ARCFACE_SIZE) -> Points:
    """Return the (2, 3) matrix from a photo to its aligned crop."""
    return similarity(five, ARCFACE_POINTS * (size / ARCFACE_SIZE))


def arcface_points(size: tuple[int, ...]) -> Points:
    """Return the five points of an aligned crop of this width and height, such as 96×112."""
    width, height = size
    return ARCFACE_POINTS * (height / ARCFACE_SIZE) + ((width - height) / 2, 0)


def misalignment(five: Points, size: tuple[int, ...]) -> float:
    """Return how far aligning would move a picture of this width and height, in pixels of a crop.

    Unlike the points' own distances, this is small for an aligned profile too.
    """
    turn, shift = _turn_and_shift(five, ARCFACE_POINTS)
    gaps = to_plane(arcface_points(size)) * turn + shift - to_plane(ARCFACE_POINTS)
    return sum(map(abs, gaps.tolist())) / len(gaps)


def warp(image: Image, matrix: Points, size: int, border: int = cv2.BORDER_CONSTANT) -> Image:
    """Cut a square out of a picture by a similarity. A large face is averaged, not aliased."""
    steps = int(0.5 / np.hypot(*matrix[:, 0]))
    if steps >= 1:
        # Pixel centres: the large cut's pixel (factor - 1) / 2 becomes the small one's pixel 0.
        factor = min(2 * steps, 16)
        large = matrix * factor + [0, 0, (factor - 1) / 2]
        cut = cv2.warpAffine(image, large, (size * factor,) * 2, borderMode=border)
        return cv2.resize(cut, (size, size), interpolation=cv2.INTER_AREA)
    return cv2.warpAffine(image, matrix, (size, size), borderMode=border)


def align(image: Image, five: Points, size: int = ARCFACE_SIZE) -> Image:
    """Return the ArcFace crop, `(size, size, 3)`, for five points of shape (5, 2)."""
    return warp(image, alignment_matrix(five, size), size)


def face_from_five(five: Points) -> Face:
    """Return the mean face, laid over five known points."""
    placed = ALIGNED_FACE.transformed(similarity(ALIGNED_FACE.five_points, five))
    return Face(placed.box, placed.landmarks, "five-points")


@lru_cache(maxsize=8)
def aligned_face(shape: tuple[int, ...]) -> Face:
    """Return the mean face of an aligned crop of this shape, such as 112×112 or 96×112."""
    height, width = shape[:2]
    scale = height / ARCFACE_SIZE
    return ALIGNED_FACE.transformed(np.array([[scale, 0, (width - height) / 2], [0, scale, 0]]))


def centre_face(shape: tuple[int, ...]) -> Face:
    """Guess a face at the centre: as in LFW, or as in an aligned crop if the picture is tiny."""
    height, width = shape[:2]
    if max(height, width) <= 160:
        placed = aligned_face(shape)
    else:
        side = min(height, width)
        matrix = _ALIGNED_TO_LFW * (side / _LFW_SIZE)
        matrix[:, 2] += (width - side) / 2, (height - side) / 2
        placed = ALIGNED_FACE.transformed(matrix)
    return Face(placed.box, placed.landmarks, "centre")
