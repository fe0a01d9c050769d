"""Find the faces in a picture, and tell the subject from the bystanders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from maskgen.faces import hog
from maskgen.faces.align import ALIGNED_FACE, aligned_face, similarity, warp
from maskgen.faces.dlib_models import predict, scan
from maskgen.faces.face import Box, Detection, Face
from maskgen.faces.landmarks import five_points
from maskgen.images import Image, Points, as_image
from maskgen.settings import FindSettings

_MAIN = FindSettings()
_SURE = 0.15  # the HOG score below which a face gets a second look
_SURELY_UPRIGHT = 0.8
_ROLLED = 15  # degrees, beyond which a face is turned upright before its points are fitted
# The score that a doubtful face must reach at its second look. Few windows hold the picture's
# centre, so a false alarm is less likely there.
_CONFIRMED, _CONFIRMED_AT_CENTRE = 0.0, -0.4
_SMALLEST_PICTURE = 12
_CHIP = 144
_CHIP_FACE = ALIGNED_FACE.transformed(np.array([[0.9, 0, 21.0], [0, 0.9, 8.0]]))

Grey = NDArray[np.uint8]


@dataclass(frozen=True)
class Search:
    """The faces to mask, main face first, and how many more were seen on the way."""

    faces: list[Face]
    others: int = 0


def find_faces(image: Image | PIL.Image.Image, settings: FindSettings | None = None) -> list[Face]:
    """Return every face in an RGB `(H, W, 3)` array or a PIL image, the main face first.

    >>> from maskgen import read_image, sample_portrait
    >>> len(find_faces(read_image(sample_portrait())))
    1
    """
    return search([as_image(image)], settings or FindSettings(faces="all"))[0].faces


def find_face(image: Image | PIL.Image.Image, settings: FindSettings = _MAIN) -> Face | None:
    """Return the main face of an RGB `(H, W, 3)` array or a PIL image, or None.

    >>> from maskgen import read_image, sample_portrait
    >>> find_face(read_image(sample_portrait())).landmarks.shape
    (68, 2)
    """
    return next(iter(search([as_image(image)], settings)[0].faces), None)


def search(images: Sequence[Image], settings: FindSettings) -> list[Search]:
    """Find the faces that `settings` asks for in each picture, and fit their 68 points.

    Several at once are faster, because the detector and the 68-point model then do not push each
    other out of the processor's cache.
    """
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images]
    seen = [_detect(image, grey, settings) for image, grey in zip(images, greys, strict=True)]
    searches = []
    for grey, found in zip(greys, seen, strict=True):
        chosen = found if settings.faces == "all" else found[:1]
        faces = [Face(detection.box, _fit(grey, detection), how) for detection, how in chosen]
        searches.append(Search(faces, len(found) - len(chosen)))
    return searches


def _detect(image: Image, grey: Grey, settings: FindSettings) -> list[tuple[Detection, str]]:
    """Return each face that is seen, with how it was found, the main face first."""
    if min(grey.shape) < _SMALLEST_PICTURE:
        return []
    if settings.aligned:
        return [(Detection(aligned_face(grey.shape).box, 0), "aligned")]
    if settings.detector == "mtcnn":
        from maskgen.faces.mtcnn import detect

        found = [(_with_roll(detection), "mtcnn") for detection in detect(image)]
    else:
        found = _hog_search(grey, everyone=settings.faces == "all")
    return sorted(found, key=lambda entry: -prominence(entry[0].box, grey.shape))


def prominence(box: Box, shape: tuple[int, ...]) -> float:
    """Score how likely a face is to be the subject: being central counts for more than size."""
    return math.sqrt(box[2] - box[0]) * _centrality(box, shape)


def _centrality(box: Box, shape: tuple[int, ...]) -> float:
    across = (box[0] + box[2]) / 2 / shape[1] - 0.5
    down = (box[1] + box[3]) / 2 / shape[0] - 0.5
    # Portraits often have the face above the middle, and seldom beside it.
    return math.exp(-(across**2 + (down * (0.6 if down < 0 else 1)) ** 2) / 0.25**2)


def _hog_search(grey: Grey, everyone: bool) -> list[tuple[Detection, str]]:
    shape = grey.shape
    found: list[tuple[Detection, str]] = []

    def is_new(detection: Detection) -> bool:
        return not any(_same_face(detection.box, other.box) for other, _ in found)

    def best() -> float:
        return max((prominence(detection.box, shape) for detection, _ in found), default=0)

    def centre_taken() -> bool:
        return any(_holds(detection.box, shape[1] / 2, shape[0] / 2) for detection, _ in found)

    for glance in () if everyone else hog.glances(grey):
        found += [(detection, "hog") for detection in glance]
        if centre_taken():
            return found
        found.clear()  # the later passes place these boxes better
    for number, step in enumerate(hog.upright(shape)):
        for detection in filter(is_new, step.run(grey)):
            # Without the rolled filters, a second look is also what tells a face's roll.
            sure = detection.score >= (_SURE if step.filters == 5 else _SURELY_UPRIGHT)
            seen = None if sure else _second_look(grey, detection)
            if seen and abs(seen.roll - detection.roll) > _ROLLED:
                found.append((seen, "hog"))
            elif seen or detection.score >= _SURE:
                found.append((detection, "hog"))
        # The first two passes cover all large faces. From then on, only smaller ones are unseen.
        unbeatable = number >= 1 and best() ** 2 >= min(step.size, 0.32 * min(shape))
        if not everyone and (centre_taken() or unbeatable):
            return found
    for step in hog.retries(shape):
        if centre_taken() or any(_centrality(d.box, shape) > 0.6 for d, _ in found):
            break
        for doubtful in step.run(grey)[:3]:
            if prominence(doubtful.box, shape) > best() and is_new(doubtful):
                confirmed = _second_look(grey, doubtful)
                if not (confirmed or step.roll) and _fills(doubtful.box, shape):
                    confirmed = doubtful  # a tight crop has no outline for a second look to use
                if confirmed and is_new(confirmed):
                    found.append((confirmed, "hog-rolled" if step.roll else "hog-weak"))
    return found


def _holds(box: Box, x: float, y: float) -> bool:
    return box[0] < x < box[2] and box[1] < y < box[3]


def _fills(box: Box, shape: tuple[int, ...]) -> bool:
    return box[2] - box[0] > 0.6 * max(shape) and _holds(box, shape[1] / 2, shape[0] / 2)


def _same_face(a: Box, b: Box) -> bool:
    return any(_holds(p, (q[0] + q[2]) / 2, (q[1] + q[3]) / 2) for p, q in ((a, b), (b, a)))


def _roll(five: Points) -> float:
    across, down = five[1] - five[0]
    return math.degrees(math.atan2(down, across))


def _with_roll(detection: Detection) -> Detection:
    roll = 0 if detection.five_points is None else _roll(detection.five_points)
    return replace(detection, roll=roll) if abs(roll) > _ROLLED else detection


def _fit(grey: Grey, detection: Detection) -> Points:
    """Fit the 68 points. The model knows only upright faces, so a rolled one is turned first."""
    if not detection.roll:
        return predict(grey, detection.box)
    left, top, right, bottom = detection.box
    centre = ((left + right) / 2, (top + bottom) / 2)
    matrix = cv2.getRotationMatrix2D(centre, detection.roll, 120 / (right - left))
    matrix[:, 2] += np.subtract(120, centre)
    points = predict(warp(grey, matrix, 240, cv2.BORDER_REPLICATE), (60, 60, 180, 180))
    return cv2.transform(points[None], cv2.invertAffineTransform(matrix))[0]


def _second_look(grey: Grey, detection: Detection) -> Detection | None:
    """Set a doubtful face upright and at the detector's best size, and ask the detector again."""
    five = five_points(_fit(grey, detection))
    matrix = similarity(five, _CHIP_FACE.five_points)
    central = _holds(detection.box, grey.shape[1] / 2, grey.shape[0] / 2)
    chip = warp(grey, matrix, _CHIP, cv2.BORDER_REPLICATE)
    for seen in scan(chip, 2, threshold=_CONFIRMED_AT_CENTRE if central else _CONFIRMED):
        if _holds(seen.box, _CHIP / 2, _CHIP / 2):
            placed = replace(_CHIP_FACE, box=seen.box).transformed(
                cv2.invertAffineTransform(matrix)
            )
            return Detection(placed.box, seen.score, roll=_roll(five))
    return None
