"""What a detection or segmentation set says of one image: boxes, classes, outlines and a map."""

import cv2
import numpy as np

from maskgen.faces import Face
from maskgen.faces.finder import possible_faces
from maskgen.faces.frame import Frame
from maskgen.faces.networks import Pyramid
from maskgen.faces.search import Search
from maskgen.images import Image, Plane, to_plane
from maskgen.jobs.manifest import Row
from maskgen.masking.draw import Coverage, opacity_map
from maskgen.settings import CLASSES, WEARS

Box = list[float]
"""Left, top, right and bottom, within the image, whose top left corner is at 0."""

_FOREHEAD = 0.32  # above the brows, as a share of the face from there to the chin: WIDER FACE's
_INNER_BROWS = slice(19, 25)
_WHOLE_FACE = np.array([-0.5 - (0.5 + _FOREHEAD) * 1j, 0.5 + 0.5j])  # about a frame of size 1


def _box(points: Plane, shape: tuple[int, ...]) -> Box:
    sides = [points.real.min(), points.imag.min(), points.real.max(), points.imag.max()]
    return np.clip(np.add(sides, 0.5), 0, shape[1::-1] * 2).round(2).tolist()


def _has_area(box: Box) -> bool:
    return box[2] > box[0] and box[3] > box[1]


def face_box(face: Face, shape: tuple[int, ...], mask: Coverage | None = None) -> Box:
    """Return the box of a whole face, from its hairline to its chin, and of the mask on it."""
    points = to_plane(face.landmarks)
    forehead = points[_INNER_BROWS] - 1j * _FOREHEAD * Frame.of(face.landmarks).edge
    parts = [points, forehead]
    if mask:
        x, y, width, height = cv2.boundingRect((mask.opacity >= 128).view(np.uint8))
        corner = complex(mask.box[1].start + x - 0.5, mask.box[0].start + y - 0.5)
        parts += [np.array([corner, corner + complex(width, height)])] * bool(width)
    return _box(np.concatenate(parts), shape)


def ignore_regions(image: Image, found: Search) -> list[Box]:
    """Return a box for all else that may be a face: too small, too doubtful, or not asked for."""
    frames = [given.frames()[0] for given in found.rejected]
    frames += possible_faces(Pyramid(image), [Frame.of(f.landmarks) for f in found.faces] + frames)
    corners = [frame.centre + _WHOLE_FACE * frame.size for frame in frames]
    for number, given in enumerate(found.rejected):
        if given.box is not None:
            corners[number] = to_plane(given.box.reshape(2, 2) - 0.5)
    return list(filter(_has_area, (_box(each, image.shape) for each in corners)))


def keeps_own_mask(face: Row) -> bool:
    """Tell whether a row's face shows a real mask. How that one is worn is not known."""
    return bool(face.get("wears_mask")) and "wear" not in face


def labelled(row: Row) -> list[tuple[str, Row]]:
    """Return the faces whose class is known, each after that class."""
    known = (f for f in row["faces"] if not keeps_own_mask(f) and _has_area(f["label_box"]))
    return [(face.get("wear", CLASSES[-1]), face) for face in known]


def ignored(row: Row) -> list[tuple[tuple[str, ...], Box]]:
    """Return the regions that are neither labelled nor background, after their possible classes."""
    masked = [(WEARS, face["label_box"]) for face in row["faces"] if keeps_own_mask(face)]
    return [*masked, *((CLASSES, box) for box in row["ignore"])]


def label_map(image: Image, covered: list[Coverage], before: Image | None) -> bytes:
    """Return a grey PNG: the fabric's opacity, or 255 wherever `before` was drawn on."""
    plane = opacity_map(image.shape, covered)
    if before is not None:
        same = cv2.inRange(cv2.absdiff(image, before), (0, 0, 0), (0, 0, 0))
        plane = cv2.compare(plane | ~same, np.zeros_like(plane), cv2.CMP_GT)
    return cv2.imencode(".png", plane)[1].tobytes()


def outline(coverage: Coverage) -> list[list[float]]:
    """Return the fabric's outline as COCO polygons, in which a pixel's centre is at 0.5."""
    inside = cv2.resize(coverage.opacity, None, fx=2, fy=2) >= 128
    contours, _ = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    corner = (coverage.box[1].start, coverage.box[0].start)
    polygons = (cv2.approxPolyDP(contour, 0.8, True)[:, 0] for contour in contours)
    return [((p + 0.5) / 2 + corner).ravel().tolist() for p in polygons if len(p) >= 3]
