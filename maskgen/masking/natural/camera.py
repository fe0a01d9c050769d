"""What the camera did to a face: its blur, grain, black and white, read around the eyes."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Points

_LIDS = np.array([37, 38, 40, 41, 43, 44, 46, 47])
_TILE = 256
# Cancels edges and ramps and passes noise, which it amplifies 6 times (Immerkær, 1996).
_NOISE_FILTER = np.array([1, -2, 1], np.float32)


class Camera(NamedTuple):
    """The defaults describe a clean, sharp photo."""

    blur: float = 0.5
    """Standard deviation, in pixels."""
    grain: float = 0
    """Standard deviation, in levels."""
    black: float = 0
    white: float = 200
    """The darkest and the brightest level around the eyes."""

    @classmethod
    def of(cls, image: Image, landmarks: Points, unit: float) -> "Camera":
        # Without the eyes' outer corners, beside which a turned head shows the background.
        x, y = landmarks.take(_LIDS, 0).T.tolist()
        left, top, right, bottom = min(x), min(y), max(x), max(y)
        rows = slice(max(int(top - 0.15 * unit), 0), max(int(bottom + 0.15 * unit), 0))
        eyes = image[rows, max(int(left), 0) : max(int(right), 0)]
        if min(eyes.shape[:2]) < 5:
            return cls()
        grey = cv2.cvtColor(eyes, cv2.COLOR_RGB2GRAY).astype(np.float32)
        residue = np.abs(cv2.sepFilter2D(grey, -1, _NOISE_FILTER, _NOISE_FILTER)).ravel()
        residue.partition(residue.size // 2)
        grain = float(residue[residue.size // 2]) / (6 * 0.6745)

        # A known blur flattens the steepest edges of a sharp photo more than those of a soft one.
        probe = max(0.8, unit / 150)
        once = _gaussian(grey, probe, 4, cv2.BORDER_DEFAULT)
        steep, flat = (
            _steepness(once),
            _steepness(_gaussian(once, 2 * probe, 4, cv2.BORDER_DEFAULT)),
        )
        ratio = max(steep / flat if flat > 0.01 else math.inf, 1.05) ** (2 / 1.5)
        variance = 4 * probe**2 / (ratio - 1) - probe**2
        blur = min(math.sqrt(max(variance, 0.25)) * 0.55, max(unit / 25, 0.8))
        black, white, _, _ = cv2.minMaxLoc(once)
        return cls(blur, min(grain, 12), black, white)


def _steepness(grey: NDArray[np.float32]) -> float:
    slope = grey[1:] - grey[:-1]
    return math.sqrt(cv2.norm(slope * slope) / math.sqrt(slope.size))


@cache
def _noise() -> NDArray[np.int8]:
    """A tile of grain, of deviation 32, slightly clumped as a sensor's is."""
    white = np.random.RandomState(0).standard_normal((_TILE, _TILE)).astype(np.float32)
    clumped = cv2.GaussianBlur(white, (3, 3), 0.5)
    tile = np.clip(clumped * (32 / clumped.std()), -127, 127).astype(np.int8)
    return np.tile(tile[..., None], (2, 2, 3))


def add_grain(colors: Image, deviation: float, seed: int) -> Image:
    """Add grey noise. `seed` picks the part of the tile."""
    height, width = colors.shape[:2]
    row, column = divmod(seed % _TILE**2, _TILE)
    noise = _noise()
    if max(height, width) > _TILE:
        noise = np.tile(noise, (height // (2 * _TILE) + 2, width // (2 * _TILE) + 2, 1))
    noise = noise[row : row + height, column : column + width]
    return cv2.addWeighted(colors, 1, noise, deviation / 32, 0, dtype=cv2.CV_8U)


@lru_cache(maxsize=256)
def _kernel(fiftieths: int, reach: float) -> NDArray[np.float32]:
    sigma = fiftieths / 50
    return cv2.getGaussianKernel(2 * math.ceil(reach * sigma - 0.5) + 1, sigma, cv2.CV_32F)


def _gaussian(picture: NDArray[Any], sigma: float, reach: float, border: int) -> NDArray[Any]:
    """Blur over `reach` deviations. On small pictures, `GaussianBlur` mostly builds its kernel."""
    kernel = _kernel(round(50 * sigma), reach)
    return cv2.sepFilter2D(picture, -1, kernel, kernel, borderType=border)


def blur(picture: NDArray[np.uint8], sigma: float) -> NDArray[np.uint8]:
    return picture if sigma < 0.3 else _gaussian(picture, sigma, 2.2, cv2.BORDER_REPLICATE)
