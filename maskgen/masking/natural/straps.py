"""Ear loops and head straps."""

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Plane
from maskgen.masking.natural.head import Head
from maskgen.masking.natural.lamp import Lamp
from maskgen.masking.natural.shell import Surface
from maskgen.masking.warp import Canvas, as_pairs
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
_ENDS = {kind: np.vstack([np.multiply(e, (-1, 1, 1)), e]) for kind, e in _UPPER_AND_LOWER.items()}
_NEAREST, _SIDES = [0, 2, 16, 14], (-1, -1, 1, 1)


def strap_paths(landmarks: Plane, head: Head, surface: Surface, fabric: Fabric) -> Plane:
    """Return (N, 7) photo points along each strap in view, from the mask to behind the ear."""
    curves = []
    if fabric.strap != "none":
        # The further a head turns, the more of the way to its ear is seen.
        axes = head.axes * (1, 1, 1 + 1.4 * abs(head.turn))
        ends = (_ENDS[fabric.strap] @ axes + landmarks.take(_NEAREST)).tolist()
        for anchor, end, side, far in zip(fabric.anchors, ends, _SIDES, _FAR_SIDE, strict=True):
            if side * head.turn < far:
                # It is taut, so it bows only as the cheek does.
                bow = (0.035 * side * head.axes[0] + 0.02 * head.axes[1]).item()
                curves.append((surface.points.item(*anchor), end, bow))
    return np.array(curves).reshape(-1, 3) @ _CURVE


def draw_straps(canvas: Canvas, paths: Plane, width: float) -> NDArray[np.uint8]:
    """Return the straps' opacity over the canvas. They narrow as they turn away round the head."""
    plane = np.zeros((canvas.height, canvas.width), np.uint8)
    lines = as_pairs((paths - complex(canvas.left, canvas.top)) * 2**_SUBPIXEL).astype(np.int32)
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
    colors: Image,
    cords: NDArray[np.uint8],
    covered: NDArray[np.uint8],
    lamp: Lamp,
    color: Rgb,
) -> None:
    """Give `colors` the straps' colour, in the light of the skin that they lie on.

    Where the photo is far darker than skin they pass under hair, and fade from `cords`.
    """
    where = (cords > covered).ravel().nonzero()[0]
    rows, columns = np.divmod(where, canvas.width)
    rows = np.minimum(np.maximum(rows + canvas.top, 0), image.shape[0] - 1)
    columns = np.minimum(np.maximum(columns + canvas.left, 0), image.shape[1] - 1)
    reds = image[rows, columns, 0] / np.float32(lamp.skin + 1)
    colors.reshape(-1, 3)[where] = lamp.on_skin(color, reds)
    cords.put(where, cords.take(where) * np.minimum(8 * reds * reds, 1))
