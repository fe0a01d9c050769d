"""Keep the dark rims and lenses of glasses in front of the mask."""

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Plane
from maskgen.masking.natural.head import Head
from maskgen.masking.warp import Canvas, as_pairs

# The plane of the lenses, seen from the front: its size, its pixels to an eye distance, its corner.
_SIZE, _SCALE, _CORNER = (84, 48), 40, (-1.04, -0.48, -0.06)
_BRIDGE = (-0.09, -0.42, -0.08), (8, 24)
_LEAST_BRIDGE, _LEAST_RIM = 0.095, 0.115  # as shares of the light on the skin below them

_ALONG = np.linspace(-1, 1, 9)
_ARCS = np.array([
    (0.56 + 0.3 * _ALONG + 1j * (low - bend * np.abs(_ALONG) ** 2.5 + slant * _ALONG))
    for low in np.arange(0.15, 0.5, 0.025)
    for bend in (0.03, 0.08, 0.14)
    for slant in (0, 0.04)
])  # fmt: skip
_RIMS = np.array([-_ARCS.conj(), _ARCS]).transpose(2, 0, 1)
"""(9, 2, arcs): the places where the lower rim of each lens may run."""
_PIXELS = np.rint((_RIMS - complex(*_CORNER[:2])) * _SCALE) - 3j
_INDICES = (_PIXELS.imag * _SIZE[0] + _PIXELS.real).astype(np.intp)
_LEVELS = np.arange(256)
_SHORTFALL = np.rint(255 * (_LEVELS[:, None] - _LEVELS) / _LEVELS.clip(50)[:, None])
_SHORTFALL = _SHORTFALL.clip(0).astype(np.uint8)
"""By how much of one level another falls short of it, from 0 to 255."""


def uncover_glasses(
    image: Image, landmarks: Plane, head: Head, canvas: Canvas, opacity: NDArray[np.uint8]
) -> None:
    """Clear `opacity` where a lens or its rim is much darker than the cheek below it.

    Glasses are a dark bar across the nose, with a dark arc under an eye.
    """
    if max(map(min, _darker(image, head, *_BRIDGE)[1].tolist())) < 255 * _LEAST_BRIDGE:
        return
    below, darker = _darker(image, head, _CORNER, _SIZE)
    scores = np.minimum(darker, 100).take(_INDICES).sum(axis=0) / (9 * 255)
    best = scores.argmax(axis=1).tolist()
    strength = scores.max(axis=1).tolist()
    for side, arc in enumerate(best):
        if max(strength) < _LEAST_RIM or strength[side] < 0.6 * _LEAST_RIM:
            continue
        rim, outward = _RIMS[:, side, arc] + 0.045j, 2 * side - 1
        ends = [
            rim[-1] + 0.2 * outward - 0.14j,
            outward - 0.3j,
            -0.3j,
            rim[0] - 0.2 * outward - 0.2j,
        ]
        lens = np.concatenate([rim, ends])
        lens = head.project(lens.real, lens.imag, _CORNER[2])
        cheek = sorted(below.take(_INDICES[:, side, arc]).tolist())[4]
        corners = as_pairs(np.append(lens, landmarks[31 + 4 * side])).astype(np.int32)
        _uncover(image, canvas, opacity, corners[:-1], corners[-1], head.unit, float(cheek))


def _darker(
    image: Image, head: Head, corner: tuple[float, ...], size: tuple[int, int]
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return, for a part of the lenses' plane, the red below each point and how it falls short.

    A rim is darker than both its sides. A shaded eye socket is not, and a dark lens is far darker.
    """
    start, reach = head.project(*corner), 4 * head.unit
    left, top = max(int(start.real - reach), 0), max(int(start.imag - reach), 0)
    near = image[top : max(int(start.imag + reach), 0), left : max(int(start.real + reach), 0)]
    x, y = head.axes[0] / _SCALE, head.axes[1] / _SCALE
    matrix = np.array([(x.real, y.real, start.real - left), (x.imag, y.imag, start.imag - top)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    red = cv2.warpAffine(near if near.size else image[:1, :1], matrix, size, flags=flags)
    red = red[..., 0].copy()
    above, middle, below = red[:-6], red[3:-3], red[6:]
    sides = np.maximum(np.minimum(above, below), below >> 1)
    darker = _SHORTFALL[sides, middle]
    darker[1:] = np.maximum(darker[1:], darker[:-1])
    return below, darker


def _uncover(
    image: Image,
    canvas: Canvas,
    opacity: NDArray[np.uint8],
    lens: NDArray[np.int32],
    nostril: NDArray[np.int32],
    unit: float,
    cheek: float,
) -> None:
    x, y, width, height = cv2.boundingRect(lens)
    left, top = max(x, canvas.left, 0), max(y, canvas.top, 0)
    right = min(x + width, canvas.left + canvas.width, image.shape[1])
    bottom = min(y + height, canvas.top + canvas.height, image.shape[0])
    if right > left and bottom > top:
        red = image[top:bottom, left:right, 0].copy()
        # Wholly in front at half of the cheek's level, and not at all at four fifths.
        dark = cv2.addWeighted(red, -850 / max(cheek, 1), red, 0, 680)
        inside = cv2.fillPoly(np.zeros_like(red), [lens], 255, offset=(-left, -top))
        cv2.circle(inside, (nostril - (left, top)).tolist(), round(0.26 * unit), 0, -1)
        part = opacity[
            top - canvas.top : bottom - canvas.top, left - canvas.left : right - canvas.left
        ]
        part[:] = cv2.multiply(part, ~cv2.min(dark, inside), scale=1 / 255)
