"""Ear loops and head straps."""

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Plane
from maskgen.masking.mesh import Pose
from maskgen.masking.warp import Canvas

_ALONG = np.linspace(0, 1, 9)
_CURVE = np.array([1 - _ALONG, _ALONG, 2 * _ALONG * (1 - _ALONG)], complex)
_TAPER = 1 - 0.6 * _ALONG**4
_SUBPIXEL = 4  # bits
_FAR_SIDE = 0.3  # the yaw from which the cheek hides the far straps

# Where the upper and the lower strap leave the face, in jaw landmarks from the top of the ear.
_ENDS = {"ear": (0.2, 2.1), "head": (-0.1, 3.5)}


def strap_paths(pose: Pose, anchors: Plane, kind: str) -> Plane:
    """Return (N, 9) photo points along each strap in view, from the mask to the ear or neck."""
    starts = ((anchors - pose.origin) / pose.axis).tolist()
    curves = []
    for sign, pair, jaw in (
        (-1, starts[:2], pose.points[:8]),
        (1, starts[2:], pose.points[16:8:-1]),
    ):
        toward = -sign * pose.yaw  # how far this side has turned to the camera
        if toward < -_FAR_SIDE:
            continue
        for start, place, sag in zip(pair, _ENDS[kind], (0.03, 0.1), strict=True):
            index = max(int(place), 0)
            end = complex(jaw[index] + (jaw[index + 1] - jaw[index]) * (place - index))
            end += sign * (0.03 + 0.1 * max(toward, 0))
            # A strap wraps the head, so it bows outward and downward from the straight line.
            bow = abs(end - start) * (sag * 2.0) * (sign * 0.8 + 0.6j)
            curves.append((start, end, bow))
    return pose.to_photo(np.array(curves) @ _CURVE)


def draw_straps(canvas: Canvas, paths: Plane, width: float) -> NDArray[np.uint8]:
    """Return the straps' opacity over the canvas. They narrow as they turn away round the head."""
    heading = paths[:, -1:] - paths[:, :1]
    side = heading / np.maximum(np.abs(heading), 1e-6) * 1j
    # OpenCV's anti-aliased edge adds about 1.3 pixels. A strap thinner than that is fainter.
    half = np.maximum(width * _TAPER - 1.3, 0) / 2
    outline = np.concatenate([paths + side * half, (paths - side * half)[:, ::-1]], axis=1)
    corners = (outline - complex(canvas.left, canvas.top)) * 2**_SUBPIXEL
    plane = np.zeros((canvas.height, canvas.width), np.uint8)
    opacity = 240 * min(width / 1.6, 1)
    for polygon in np.rint(corners[..., None].view(float)).astype(np.int32):
        cv2.fillPoly(plane, [polygon], opacity, cv2.LINE_AA, _SUBPIXEL)
    return plane


def lay_under(
    colors: Image, opacity: NDArray[np.uint8], cords: NDArray[np.uint8], color: tuple[int, ...]
) -> NDArray[np.uint8]:
    """Mix the straps' colour into `colors` where they show. Return the opacity of both together."""
    showing = cv2.multiply(cords, 255 - opacity, scale=1 / 255)
    together = opacity + showing
    where = (showing.ravel() > 0).nonzero()[0]
    share = showing.take(where) / together.take(where)
    pixels = colors.reshape(-1, 3)
    fabric = pixels.take(where, axis=0)
    pixels[where] = fabric + (np.array(color) - fabric) * share[:, None]
    return together
