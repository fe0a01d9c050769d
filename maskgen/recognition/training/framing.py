"""From one picture to its aligned crop, with or without dlib."""

from importlib.util import find_spec

import cv2
import numpy as np

from maskgen.benchmark.datasets import search_five_points
from maskgen.errors import NoFaceError
from maskgen.faces import Face, find_face
from maskgen.faces.align import ALIGNED_FACE, align, alignment_matrix, warp
from maskgen.images import Image
from maskgen.models.cbam.architecture import SIZE
from maskgen.settings import FindSettings


def has_dlib() -> bool:
    """Tell whether the 68 points can be fitted. If not, masks go on the mean face."""
    return find_spec("dlib") is not None


def frame(image: Image, framing: str, stored: Face | None = None) -> tuple[Image, Face | None]:
    """Return the 112×112 crop of the main face, and that face in the crop if it is known."""
    height, width = image.shape[:2]
    if framing == "whole":
        return cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA), None
    if framing == "aligned":
        scale = SIZE / height
        matrix = np.array([[scale, 0, (SIZE - width * scale) / 2], [0, scale, 0]])
        crop = image if height == width == SIZE else warp(image, matrix, SIZE)
        return crop, stored and stored.transformed(matrix)
    if face := stored or (find_face(image) if framing == "hog" else None):
        matrix = alignment_matrix(face.five_points)
        return warp(image, matrix, SIZE), face.transformed(matrix)
    if (
        framing == "mtcnn" and (five := search_five_points(image)) is not None
    ):  # as eval-pairs aligns
        return align(image, five), None
    raise NoFaceError("no face was found")


def fit(crop: Image, with_dlib: bool) -> Face:
    """Return the face in an aligned crop."""
    return (find_face(crop, FindSettings(aligned=True)) if with_dlib else None) or ALIGNED_FACE
