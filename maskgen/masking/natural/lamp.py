"""The photo's light, estimated from the face, and what it does to fabric."""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image
from maskgen.masking import light
from maskgen.masking.natural.camera import Camera
from maskgen.masking.natural.head import Head
from maskgen.masking.warp import as_pairs, look_up
from maskgen.templates.shells import Field

SIDE, SPAN = 24, 1.4
"""The table of light has this many rows and columns, for normals that lean this far each way."""

_USUAL_SKIN = 1.27, 0.97, 0.81  # red, green and blue of skin in white light
_USUAL_WHITE = 190  # the brightest level around well-lit eyes
_GAMMA = 1.75  # lower than sRGB's, since cameras add contrast
_HEADROOM = 1.4  # the brightest light that is kept, in whites, until the camera's curve is applied
_FULL = 110  # the table's level for the light on fabric that faces the camera
_BOUNCE = -0.1, 0, 0.06  # shadows fill with light from the skin, so red fades least

# Patches of skin on the image-right half of the mean head: a place, and the way that it faces.
_HALF = np.array([
    (0.10, 0.05, -0.14, 0.75, -0.3, -0.6), (0.12, 0.2, -0.24, 0.78, -0.3, -0.55),
    (0.14, 0.33, -0.3, 0.75, -0.25, -0.6), (0.02, 0.1, -0.29, 0.1, -0.55, -0.83),
    (0.02, 0.28, -0.42, 0.1, -0.5, -0.86), (0.36, 0.2, 0.08, 0.25, -0.3, -0.92),
    (0.52, 0.22, 0.12, 0.3, -0.3, -0.9), (0.7, 0.2, 0.2, 0.55, -0.25, -0.8),
    (0.86, 0.18, 0.36, 0.8, -0.1, -0.6), (0.52, 0.42, 0.08, 0.35, 0, -0.93),
    (0.7, 0.42, 0.2, 0.62, 0.1, -0.78), (0.86, 0.42, 0.4, 0.85, 0.12, -0.5),
    (0.7, 0.62, 0.25, 0.68, 0.25, -0.68), (0.85, 0.64, 0.48, 0.86, 0.25, -0.42),
])  # fmt: skip
_BOTH = np.vstack([_HALF, _HALF * (-1, 1, 1, -1, 1, 1)])
_PATCHES, _FACING = _BOTH[:, :3].astype(complex), _BOTH[:, 3:].T.copy()

_Y, _X = np.mgrid[-SPAN : SPAN : SIDE * 1j, -SPAN : SPAN : SIDE * 1j].reshape(2, -1)
_NORMALS = np.array([_X, _Y, -np.sqrt(np.logaddexp(0, 5 * (1 - _X**2 - _Y**2)) / 5)], np.float32)
_NORMALS /= np.linalg.norm(_NORMALS, axis=0)
_RIM = 0.5 * (1 + _NORMALS[2]) ** 1.5
_EVEN = 1 - 0.6 * _NORMALS[1] - 0.3 * (1 + _NORMALS[2])  # the head and body block some of it
_TERMS = np.array([*_NORMALS, _EVEN, np.ones_like(_EVEN)])
_SCALE = np.linspace(0, _HEADROOM, 256)
_SHOULDER = np.minimum(_SCALE, 0.8) + 0.21 * np.tanh(np.maximum(_SCALE - 0.8, 0) / 0.21)


def read_skin(image: Image, head: Head) -> NDArray[np.uint8]:
    """Return the colours from which the light is read."""
    return light.sample(image, as_pairs(_PATCHES.dot(head.axes) + head.origin))


class Lamp(NamedTuple):
    """One light from a direction, and a broad one from above."""

    toward: tuple[float, float, float]
    """The way to the light, in the axes of a camera that holds the head upright."""
    hardness: float
    """The directed light's share, from 0 to 1."""
    gain: list[float]
    """The light on fabric that faces the camera, in red, green and blue."""
    black: float
    """The level that the photo gives to black."""
    vividness: float
    """The share of a dye's saturation that is left, since a photo with pale skin pales dyes too."""
    skin: float
    """The red of the skin."""

    @classmethod
    def of(cls, skin: NDArray[np.uint8], head: Head, camera: Camera, alpha: float) -> "Lamp":
        """`skin` comes from `read_skin`."""
        values = np.ones((7, len(skin)))  # each patch's normal, its colour, and 1
        values[:3], values[3:6] = head.upright.dot(_FACING), skin.T
        weights = np.minimum(np.maximum(-3 * values[2] - 0.6, 1e-3), 1)
        values[2] = np.log(values[3] + values[4] + 20)
        sums = values.dot(weights)
        total = sums.item(6)
        means = sums / total
        color, values = means[3:6].tolist(), values[:3] - means[:3, None]
        # Hair, a beard or the background may lie on a patch, so none counts as very far out.
        values[2] = np.minimum(np.maximum(values[2], -0.55), 0.4)
        (xx, _, xl), (_, yy, yl), (_, _, ll) = (values * weights).dot(values.T).tolist()
        sideways, downward, spread = xl / (xx + 0.5), yl / (yy + 0.5), math.sqrt(ll / total)
        x, y = 3.6 * sideways, min(max(1.0 * downward - 0.55, -1.25), -0.3)
        length = math.hypot(x, y, 1)
        hardness = min(0.45 + 0.9 * abs(sideways) + 1.1 * spread, 0.9)

        tone = [math.log((c + 12) / usual) for c, usual in zip(color, _USUAL_SKIN, strict=True)]
        # Skin varies too, so only a part of its departure from the usual is the light's.
        # Dark skin is warmer by itself.
        share = 0.33 if tone[2] > tone[0] else 0.3 * min(color[0] / 210, 1) ** 1.3
        grey = sum(tone) / 3
        cast = [math.exp(min(max(share * (t - grey), -0.13), 0.13)) for t in tone]
        exposure = 1 + alpha * (_lightness(color, camera) / light.USUAL_LIGHTNESS - 1)
        level = 2.12 * exposure / (max(cast) + 1)
        gain = [c * level for c in cast]
        black = min(0.35 * camera.black, 32) - 11
        vividness = min(0.4 + 1.7 * (max(color) - min(color)) / (max(color) + 10), 1)
        return cls(
            (x / length, y / length, -1 / length), hardness, gain, black, vividness, color[0]
        )

    def table(self, color: tuple[float, ...], sheen: float) -> Image:
        """Return the light for each normal, on fabric of about this colour."""
        x, y, z = self.toward
        top = max(*color, 20)
        glow = 0.04 + 0.24 * (top / 255) ** 2  # light spreads inside pale fabric
        # Sheen adds to the light that the dye returns, so it shows most on dark fabric.
        sheen *= 0.25 + (42 / top) ** 1.4
        hard, half = self.hardness * (1 - glow) / (0.42 - 0.6 * z), 13 / math.hypot(x, y, z - 1)
        weights = (
            (x * hard, y * hard, z * hard, 0, 0.1 * hard),
            (0, 0, 0, (1 - self.hardness) * (1 - glow), glow),
            (x * half, y * half, (z - 1) * half, 0, math.log(self.hardness * sheen + 1e-9) - 13),
        )
        direct, broad, mirrored = np.array(weights, np.float32).dot(_TERMS)
        logs = np.log((np.maximum(direct, 0) + broad) * (1 + _RIM * sheen) + np.exp(mirrored))
        # Light that bounces inside a fold is dyed twice, so shadows are deeper in colour.
        powers = [
            ((1 + bounce + 1.7 * (top - c) / 255) / _GAMMA, math.log(_FULL * gain + 1e-3))
            for c, bounce, gain in zip(color, _BOUNCE, self.gain, strict=True)
        ]
        # OpenCV warps four channels faster than three.
        table = np.array([*powers, (0, 0)], np.float32).dot(np.array([logs, _TERMS[4]]))
        return cv2.convertScaleAbs(np.exp(table.T.copy()).reshape(SIDE, SIDE, 4))

    def light(self, colors: Image, table: Image, at: Field, reached: NDArray[np.uint8]) -> Image:
        """Light fabric, given each texel's place in the table and the light that reaches it."""
        lit = look_up(table, at)
        lit = cv2.multiply(
            colors, cv2.cvtColor(lit, cv2.COLOR_RGBA2RGB), scale=1 / _FULL / _HEADROOM
        )
        lit = cv2.multiply(lit, cv2.cvtColor(reached, cv2.COLOR_GRAY2RGB), scale=1 / 242)
        return cv2.LUT(lit, _curve(round(self.black)))

    def on_skin(self, color: tuple[int, ...]) -> NDArray[np.uint8]:
        """Return (256, 4): a cord's colour, for each red of the skin that it lies on."""
        lit = [0.86 * c * g + self.black / 2 for c, g in zip(color, self.gain, strict=True)]
        levels = [min(max(level, 0), 234) for level in lit]
        return _light_on_skin(round(self.skin)).dot([[*levels, 0]]).astype(np.uint8)


@cache
def _light_on_skin(usual: int) -> NDArray[np.float64]:
    """Return (256, 1): the share of the light that each red tells of."""
    return np.minimum(0.7 * np.arange(256) / (usual + 1) + 0.33, 1.08)[:, None]


@cache
def _curve(black: int) -> NDArray[np.uint8]:
    """Return the camera's curve, which rolls off toward white and has the photo's black."""
    return np.clip(_SHOULDER * (255 - black) + black, 0, 255).astype(np.uint8)


def _lightness(skin: list[float], camera: Camera) -> float:
    """Estimate the light from skin and highlights alike: dark skin is not a dark room."""
    by_skin = (0.25 * skin[0] + 0.68 * skin[1] + 0.07 * skin[2]) * 0.41
    by_highlights = light.USUAL_LIGHTNESS * camera.white / _USUAL_WHITE
    estimate = (by_skin + max(by_skin, by_highlights)) / 2
    return estimate if estimate > 45 else estimate * (0.55 + estimate / 100)
