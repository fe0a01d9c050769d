"""Ear loops and head straps."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Plane
from maskgen.masking.light import colors_at
from maskgen.masking.natural.head import Head
from maskgen.masking.natural.lamp import Lamp
from maskgen.masking.natural.shell import Surface
from maskgen.masking.warp import Canvas
from maskgen.templates.fabric import Fabric
from maskgen.templates.template import Rgb

_ALONG = np.linspace(0, 1, 7)
_CURVE = np.array([1 - _ALONG, _ALONG, 4 * _ALONG * (1 - _ALONG)], complex)
_SUBPIXEL = 4  # bits
_FAR_SIDE = (0.17, -0.1) * 2  # the sine of the yaw from which the cheek hides each strap

# Where the upper and the lower strap pass out of sight, from the jaw landmarks nearest to them.
_UPPER_AND_LOWER = {
    "ear": [(0.01, 0.02, 0.2), (-0.04, 0.17, 0.2)],
    "head": [(0, -0.15, 0.35), (-0.16, 0.45, 0.5)],
}
_ENDS = {kind: [(-x, y, z) for x, y, z in ends] + ends for kind, ends in _UPPER_AND_LOWER.items()}
_NEAREST, _SIDES = [0, 2, 16, 14], (-1, -1, 1, 1)


def strap_paths(landmarks: Plane, head: Head, surface: Surface, fabric: Fabric) -> Plane:
    """Return (N, 7) photo points along each strap in view, from the mask to behind the ear."""
    curves = []
    if fabric.strap != "none":
        across, down, away = head.axes
        away *= 1 + 1.4 * abs(head.turn)  # the further it turns, the more of the way is seen
        straps = zip(fabric.anchors, _ENDS[fabric.strap], _NEAREST, _SIDES, _FAR_SIDE, strict=True)
        for anchor, (x, y, z), nearest, side, far in straps:
            if side * head.turn < far:
                end = landmarks.item(nearest) + x * across + y * down + z * away
                bow = 0.035 * side * across + 0.02 * down  # it is taut, so only as the cheek does
                curves.append((surface.points.item(*anchor), end, bow))
    return np.array(curves).reshape(-1, 3).dot(_CURVE)


def draw_straps(canvas: Canvas, paths: Plane, width: float) -> NDArray[np.uint8]:
    """Return the straps' opacity over the canvas. They narrow as they turn away round the head."""
    plane = np.zeros((canvas.height, canvas.width), np.uint8)
    lines = canvas.corners(paths, 2**_SUBPIXEL)
    # OpenCV's anti-aliased edge adds about a pixel. A strap thinner than its line is fainter.
    thickness = max(round(width - 1), 1)
    opacity = 245 * min(width / (thickness + 0.6), 1)
    if thickness > 1:
        cv2.polylines(
            plane, lines[:, :-1].copy(), False, opacity, thickness, cv2.LINE_AA, _SUBPIXEL
        )
    cv2.polylines(plane, lines, False, opacity, (thickness + 1) // 2, cv2.LINE_AA, _SUBPIXEL)
    return plane


def light_straps(
    image: Image,
    canvas: Canvas,
    colors: NDArray[np.uint8],
    cords: NDArray[np.uint8],
    covered: NDArray[np.uint8],
    lamp: Lamp,
    color: Rgb,
) -> None:
    """Give the RGBA `colors` the straps' colour, in the light of the skin that they lie on.

    Where the photo is far darker than skin they pass under hair, and fade from `cords`.
    """
    where = (cords > covered).ravel().nonzero()[0]
    rows, columns = np.divmod(where, canvas.width)
    reds = colors_at(image, rows + canvas.top, columns + canvas.left)[:, 0]
    colors.view(np.uint32).put(where, lamp.on_skin(color).view(np.uint32).take(reds))
    cords.put(where, cords.take(where) * _shown(round(lamp.skin)).take(reds))


@cache
def _shown(skin: int) -> NDArray[np.float64]:
    """Return the share of a strap that shows, for each red of the photo."""
    return np.minimum(8 * (np.arange(256) / (skin + 1)) ** 2, 1)
