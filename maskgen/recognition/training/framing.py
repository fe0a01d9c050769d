"""From one picture to its aligned crop."""

from collections.abc import Callable

import cv2
import numpy as np

from maskgen.errors import NoFaceError
from maskgen.faces import Face
from maskgen.faces.align import ALIGNED_FACE, aligned_face, alignment_matrix, warp
from maskgen.faces.frame import Frame
from maskgen.faces.search import NOT_ALIGNED, Search, search
from maskgen.images import Image
from maskgen.models.cbam.architecture import SIZE
from maskgen.settings import FindSettings


def locate(image: Image, framing: str) -> Face | None:
    """Return the main face. Only a whole image or an aligned crop may have none."""
    if framing == "whole":
        return None
    found = _search(image, framing)
    if not found.faces and (found.reason == NOT_ALIGNED or framing != "aligned"):
        raise NoFaceError(found.reason)
    return next(iter(found.faces), None)


def frame(image: Image, framing: str, face: Face | None) -> tuple[Image, Face]:
    """Return the 112×112 crop of a located face, and that face in the crop."""
    height, width = image.shape[:2]
    if framing == "whole":
        return cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA), ALIGNED_FACE
    if face and framing != "aligned":
        matrix = alignment_matrix(face.five_points)
        return warp(image, matrix, SIZE), face.transformed(matrix)
    scale = SIZE / height
    matrix = np.array([[scale, 0, (SIZE - width * scale) / 2], [0, scale, 0]])
    crop = image if height == width == SIZE else warp(image, matrix, SIZE)
    # A crop in which no face is seen keeps its label, and wears its masks on the mean face.
    return crop, face.transformed(matrix) if face else ALIGNED_FACE


def frame_masked(
    image: Image, framing: str, face: Face | None, mask: Callable[[Image, Face], Image]
) -> tuple[Image, Face, bool]:
    """Mask a located face, and frame it by the points that are then found.

    Also tells whether it was found. If not, the bare face's points serve.
    """
    bare = face or aligned_face(image.shape)
    masked = mask(image, bare)
    found = next(iter(_search(masked, framing).faces), None)
    if found and Frame.of(found.landmarks).overlaps(Frame.of(bare.landmarks)):
        return *frame(masked, framing, found), True
    return *frame(masked, framing, face), False


def _search(image: Image, framing: str) -> Search:
    aligned = framing == "aligned"
    return search(image, FindSettings(aligned=True) if aligned else FindSettings("main", framing))
