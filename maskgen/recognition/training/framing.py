"""From one picture to its aligned crop."""

import cv2
import numpy as np

from maskgen.errors import NoFaceError
from maskgen.faces import Face
from maskgen.faces.align import ALIGNED_FACE, alignment_matrix, warp
from maskgen.faces.search import NOT_ALIGNED, search
from maskgen.images import Image
from maskgen.models.cbam.architecture import SIZE
from maskgen.settings import FindSettings


def frame(image: Image, framing: str, stored: Face | None = None) -> tuple[Image, Face]:
    """Return the 112×112 crop of the main face, and that face in the crop."""
    height, width = image.shape[:2]
    if framing == "whole":
        return cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA), ALIGNED_FACE
    aligned, face = framing == "aligned", stored
    if face is None:
        found = search(
            image, FindSettings(aligned=True) if aligned else FindSettings("main", framing)
        )
        face = next(iter(found.faces), None)
        if face is None and (found.reason == NOT_ALIGNED or not aligned):
            raise NoFaceError(found.reason)
    if face and not aligned:
        matrix = alignment_matrix(face.five_points)
        return warp(image, matrix, SIZE), face.transformed(matrix)
    scale = SIZE / height
    matrix = np.array([[scale, 0, (SIZE - width * scale) / 2], [0, scale, 0]])
    crop = image if height == width == SIZE else warp(image, matrix, SIZE)
    # A crop in which no face is seen keeps its label, and wears its masks on the mean face.
    return crop, face.transformed(matrix) if face else ALIGNED_FACE
