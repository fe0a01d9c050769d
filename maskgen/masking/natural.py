"""What the natural look adds: the bulge of the nose, the photo's light, and a contact shadow.

All three are smooth, so they are worked out on the canvas's coarse nodes.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Plane
from maskgen.masking.camera import Camera
from maskgen.masking.light import USUAL_LIGHTNESS
from maskgen.masking.warp import Canvas
from maskgen.templates.fan import Fan

Field = NDArray[np.float32]

_USUAL_SKIN = np.log([1.27, 0.97, 0.81])  # red, green and blue of skin in white light
_DULLER = 0.88 * np.eye(3) + 0.04  # a camera renders dyes duller than a studio picture has them
_NECK = 0.75  # its width, as a share of the jaw's
_USUAL_WHITE = 190  # the brightest level around well-lit eyes


@dataclass(frozen=True)
class Surface:
    """Where each node lies on the mask."""

    sources: Plane
    """In pixels of the template."""
    across: Field
    """From -1 at the left of the jaw to 1 at its right, at every height."""
    down: Field
    """From 0 at the top to 1 at the chin."""
    jaw: Field
    """The jaw's width at this height, as a share of its widest."""

    @classmethod
    def bulged(cls, sources: Plane, template: Fan, nose: complex | None) -> "Surface":
        """Slide the fabric sideways until its middle runs over `nose`, a point of the template.

        The patches alone run the middle straight from the top to the chin, as on a flat face. The
        slide keeps the outline and is monotonic, so it cannot fold the fabric.
        """
        chin = complex(template.rays[8])
        half = abs(template.rays[15] - template.rays[1]) / 2 / abs(chin)
        local = (sources - template.top) * (1j / chin)
        down = np.ascontiguousarray(local.imag)
        low = _clip(down, 0, 0.97)
        jaw = np.sqrt(1 - low * low * low)
        width = jaw * half
        across = local.real / width
        if nose is not None:
            tip = (nose - template.top) * (1j / chin)
            offset = 0.42 * math.tanh(tip.real / half / 0.42)
            height = min(max(tip.imag, 0.3), 0.5)
            ridge = _clip(np.minimum(down / height, (1 - down) * (1.5 / (1 - height))), 0, 1)
            middle = offset * ridge * (2 - ridge)
            inside = _clip(across, -1, 1)
            slide = (inside - middle) / (1 - inside * middle) - inside
            sources = sources + slide * width * np.complex64(chin * -1j)
            across = across + slide
        return cls(sources, across, down, jaw)


def _clip(values: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    """`np.clip`, without the checks that cost more than the work on arrays this small."""
    return np.minimum(np.maximum(values, low), high)


def face_lightness(skin: NDArray[np.float64], camera: Camera) -> float:
    """Estimate the light from skin and highlights alike: dark skin is not a dark room."""
    by_skin = cv2.mean(skin)[0]
    by_highlights = USUAL_LIGHTNESS * camera.white / _USUAL_WHITE
    estimate = (by_skin + max(by_skin, by_highlights)) / 2
    return estimate if estimate > 45 else estimate * (0.55 + estimate / 100)


def color_cast(skin: NDArray[np.uint8], camera: Camera) -> NDArray[np.float64]:
    """Return the (3, 4) colour matrix that puts fabric under the photo's light and haze."""
    tone = np.log(np.add(cv2.mean(skin)[:3], 12)) - _USUAL_SKIN
    # Skin varies too, so only a part of its departure from the usual is the light's.
    cast = np.exp(_clip(0.4 * (tone - tone.sum() / 3), -0.16, 0.16))
    cast /= (cast.max() + 1) / 2
    haze = min(0.3 * camera.black, 30)
    matrix = np.full((3, 4), haze, float)
    matrix[:, :3] = (cast * (1 - haze / 255))[:, None] * _DULLER
    return matrix


def side_light(skin: NDArray[np.float64]) -> float:
    """Return how much brighter the image-right cheek is than the other, from -0.45 to 0.45."""
    left, _, right = (skin.sum(axis=1) / skin.shape[1]).tolist()
    return min(max(1.5 * (right - left) / (right + left + 10), -0.45), 0.45)


def shade(colors: Image, surface: Surface, side: float, canvas: Canvas) -> Image:
    """Light the mask as a rounded ridge: from the side, and darker where it turns away."""
    across = _clip(surface.across, -1.1, 1.1)
    facing = across / np.sqrt(across * across + 0.12)
    low = _clip(surface.down, 0.35, 1.1) - 0.35
    gain = (1.1 - 0.45 * abs(side) + side * facing) * (1 - 0.1 * across * across - 0.3 * low * low)
    levels = cv2.resize(cv2.convertScaleAbs(gain, alpha=128), canvas.size)
    return cv2.multiply(colors, cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB), scale=1 / 128)


def contact_shadow(
    opacity: NDArray[np.uint8], surface: Surface, side: float, axis: complex, canvas: Canvas
) -> NDArray[np.uint8]:
    """Return the light left to the photo, from 0 to 255: less along the rim and under the chin."""
    rows, columns = surface.down.shape
    scale = columns / canvas.width
    fall = (0.045j - 0.1 * side) * axis * scale
    matrix = np.array([[scale, 0, fall.real], [0, rows / canvas.height, fall.imag]])
    cast = cv2.warpAffine(opacity, matrix, (columns, rows)).astype(np.float32)
    cast = cv2.GaussianBlur(cast, (0, 0), 0.06 * abs(axis) * scale)
    # Only cheeks and neck lie behind the mask. A shadow beside the jaw would hang in the air.
    jaw = surface.jaw
    on_skin = _clip((np.maximum(jaw, _NECK) - np.abs(surface.across) * jaw) * 4, 0, 1)
    return cv2.resize(cv2.convertScaleAbs(cast * on_skin, alpha=-0.6, beta=255), canvas.size)
