"""The light on a face, read from its skin, and the lightness that it gives a mask."""

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Points

USUAL_LIGHTNESS = 62.0
"""The L of a face in ordinary light, under which a template stays as drawn."""

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
_GREY = 15  # the most by which the channels of a grey photo differ, after scanning and JPEG


def lightness(colors: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Return CIE L, from 0 to 100, of sRGB colours of shape (..., 3)."""
    luminance = _LINEAR.take(colors) @ _LUMINANCE
    return np.where(luminance > 0.008856, 116 * np.cbrt(luminance) - 16, 903.3 * luminance)


_GREY_LIGHTNESS = lightness(np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1))


def _quad(corners: tuple[dict[int, float], ...]) -> NDArray[np.float64]:
    """Return (25, 68) weights for points spread over a quadrilateral of mixed landmarks."""
    a, b, c, d = (np.bincount(list(mix), list(mix.values()), 68) for mix in corners)
    steps = np.linspace(0, 1, 5)
    return np.array(
        [(a + (b - a) * s) * (1 - t) + (c + (d - c) * s) * t for s in steps for t in steps]
    )


# Each cheek below its eye, and the bridge of the nose. All lie well inside the face's outline and
# above the nostrils, so that neither the background nor the mouth has a say.
_SKIN = np.array([
    _quad(({36: .6, 2: .4}, {39: .6, 31: .4}, {36: .2, 2: .5, 31: .3}, {40: .3, 3: .2, 31: .5})),
    _quad(({27: .7, 39: .3}, {27: .7, 42: .3}, {29: .75, 40: .25}, {29: .75, 47: .25})),
    _quad(({45: .6, 14: .4}, {42: .6, 35: .4}, {45: .2, 14: .5, 35: .3}, {47: .3, 13: .2, 35: .5})),
])  # fmt: skip


def skin_points(landmarks: Points) -> Points:
    """Return (3, 25, 2): points on the image-left cheek, the nose and the other cheek."""
    return _SKIN @ landmarks


def sample(image: Image, points: Points) -> NDArray[np.uint8]:
    """Return the colours of the pixels nearest to points of shape (..., 2)."""
    nearest = np.rint(points).astype(np.intp)
    return colors_at(image, nearest[..., 1], nearest[..., 0])


def colors_at(image: Image, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Return the colours of these pixels. The photo's edge runs on beyond it."""
    places = np.ravel_multi_index((rows, columns), image.shape[:2], "clip")
    return image.reshape(-1, 3).take(places, 0)


def is_grey(skin: NDArray[np.uint8]) -> bool:
    """Tell a grey photo, however it is stored, by its skin: no skin is grey in colour."""
    red, green, blue, _ = cv2.mean(skin)
    if max(red, green, blue) - min(red, green, blue) > _GREY:
        return False
    spread = skin.max(axis=-1) - skin.min(axis=-1)
    limit = _GREY if green < 230 else _GREY / 3  # burnt-out skin has little colour left
    return bool(spread.max() <= limit and spread.mean() <= 0.75 * limit)


def tone_curve(face_lightness: float, alpha: float) -> NDArray[np.uint8]:
    """Return the 256-entry table that moves a mask's L toward the light on the face.

    L is multiplied by `1 + alpha * (face_lightness / USUAL_LIGHTNESS - 1)`, so black stays black.
    A gain above 1 tapers off toward white, which keeps the folds of a white mask.
    """
    gain = 1 + alpha * (face_lightness / USUAL_LIGHTNESS - 1)
    wanted = gain * _GREY_LIGHTNESS / (1 + max(gain - 1, 0) * (_GREY_LIGHTNESS / 100) ** 2)
    return (np.interp(wanted, _GREY_LIGHTNESS, _LEVELS) * 255 + 0.5).astype(np.uint8)


def to_grey(colors: Image) -> Image:
    return cv2.cvtColor(cv2.cvtColor(colors, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
