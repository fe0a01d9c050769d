"""Where the face lies in a benchmark's picture, and whether that is where it is said to lie."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from maskgen.errors import MaskgenError, some
from maskgen.faces import find_face
from maskgen.faces.align import (
    ARCFACE_POINTS,
    ARCFACE_SIZE,
    MISALIGNED,
    aligned_face,
    arcface_points,
    centre_face,
    misalignment,
    similarity,
    warp,
)
from maskgen.faces.finder import PLAUSIBLE, SURE, refine
from maskgen.faces.frame import Frame
from maskgen.faces.landmarks import five_points
from maskgen.faces.networks import Pyramid
from maskgen.images import Image, Photo, Points

Size = tuple[int, int]
"""Width and height."""

CROP = (ARCFACE_SIZE, ARCFACE_SIZE)
_NEAR = 9  # most aligned faces have less `misalignment`
_MOST_OFF = 0.1  # the share of a sample that may be mistakes, ours or the publisher's


@dataclass(frozen=True, eq=False)
class Located:
    """A picture, its face's five points, and where those came from."""

    photo: Photo
    five: Points
    how: str
    """"aligned", "whole", "landmarks", "found", or "centre" where no face was found."""

    def framed(self, size: Size = CROP, points: Points | None = None) -> Image:
        """Return the face at a width and height, with its five points moved onto `points`."""
        pixels = self.photo.pixels
        if self.how == "whole":
            same = size_of(pixels) == size
            return pixels if same else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        if points is None and self.how == "aligned" and size_of(pixels) == size:
            return pixels
        matrix = similarity(self.five, arcface_points(size) if points is None else points)
        return warp(pixels, matrix, max(size))[: size[1], : size[0]]


def size_of(pixels: Image) -> Size:
    """Return a picture's width and height."""
    return pixels.shape[1], pixels.shape[0]


def search(photo: Photo) -> Located:
    """Find the subject, unless it is aligned already. One that is not found is central."""
    pixels = photo.pixels
    if size_of(pixels) == CROP and _offset_in_place(pixels, SURE) < _NEAR / 2:
        return Located(photo, ARCFACE_POINTS, "aligned")
    if face := find_face(pixels):
        return Located(photo, face.five_points, "found")
    if size_of(pixels) == CROP and _offset_in_place(pixels) < _NEAR / 2:  # faint, but in place
        return Located(photo, ARCFACE_POINTS, "aligned")
    return Located(photo, centre_face(pixels.shape).five_points, "centre")


def crop_offset(pixels: Image) -> float | None:
    """Return how far a picture is from being an aligned crop, or None if it shows no face."""
    if (offset := _offset_in_place(pixels)) < MISALIGNED:
        return offset
    face = find_face(pixels)
    return None if face is None else misalignment(face.five_points, size_of(pixels))


def are_aligned(offsets: Sequence[float]) -> bool:
    """Judge a sample as a whole, since the finder places some masked and turned faces badly."""
    far = np.greater(offsets, MISALIGNED)
    return bool(np.median(offsets) < _NEAR and far.mean() <= _MOST_OFF)


def check_points(faces: Iterable[tuple[str, Located]], source: object) -> None:
    """Refuse a sample in which the faces lie elsewhere than their stored points."""
    tried = {name: _is_astray(face) for name, face in faces}
    astray = [name for name, wrong in tried.items() if wrong]
    if len(astray) > _MOST_OFF * len(tried):
        raise MaskgenError(
            f"the points in {source} do not lie on a face in {len(astray)} of the {len(tried)} "
            f"images tried ({some(astray)}): give --landmarks with the points of these very "
            "pictures, at this size, or do without"
        )


def is_outside(five: Points, pixels: Image) -> bool:
    """Tell whether the middle of five points lies beyond the picture's edge."""
    middle = five.mean(axis=0)
    return bool((middle < 0).any() or (middle > size_of(pixels)).any())


def _is_astray(face: Located) -> bool:
    """Points are believed in a picture where the finder sees no face at all."""
    if is_outside(face.five, face.photo.pixels):
        return True
    offset = crop_offset(face.framed())
    return find_face(face.photo.pixels) is not None if offset is None else offset > MISALIGNED


def _offset_in_place(pixels: Image, least: float = PLAUSIBLE) -> float:
    """Look only where an aligned crop has its face."""
    fit = refine(Pyramid(pixels), Frame.of(aligned_face(pixels.shape).landmarks))
    seen = fit.confidence >= least
    return misalignment(five_points(fit.landmarks), size_of(pixels)) if seen else np.inf
