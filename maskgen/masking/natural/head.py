"""A head's turn in three dimensions, and how its face departs from the mean one."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskgen.errors import NoFaceError
from maskgen.images import Plane, Points, to_plane

# The image-left half and the middle, in hundredths of an eye distance from landmark 28.
_HALF = {
    0: (-112, -4, 102), 1: (-112, 25, 96), 2: (-109, 55, 103), 3: (-102, 85, 98),
    4: (-92, 110, 90), 5: (-73, 135, 65), 6: (-55, 151, 48), 7: (-29, 166, 29), 8: (0, 171, 22),
    17: (-89, -32, 23), 18: (-80, -41, 11), 19: (-59, -47, -1), 20: (-38, -46, -9),
    21: (-22, -40, -11), 27: (0, -18, -10), 28: (0, 0, -21), 29: (0, 20, -37), 30: (0, 42, -47),
    31: (-23, 56, -11), 32: (-13, 61, -15), 33: (0, 62, -17), 36: (-71, -13, 23),
    37: (-57, -18, 14), 38: (-43, -18, 12), 39: (-29, -10, 17), 40: (-42, -6, 14),
    41: (-57, -6, 16), 48: (-45, 94, 18), 49: (-30, 86, -6), 50: (-13, 82, -15), 51: (0, 84, -16),
    57: (0, 119, -5), 58: (-13, 117, -4), 59: (-28, 111, 2), 60: (-39, 94, 16), 61: (-10, 93, -6),
    62: (0, 93, -7), 66: (0, 103, -4), 67: (-11, 103, -2),
}  # fmt: skip
_MIRROR = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,
]  # fmt: skip
MEAN_HEAD = np.zeros((68, 3))
"""The 68 points of the mean head: x to the image's right, y down, z away from the camera."""
MEAN_HEAD[list(_HALF)] = np.array(list(_HALF.values())) / 100
MEAN_HEAD[_MIRROR[list(_HALF)]] = MEAN_HEAD[list(_HALF)] * (-1, 1, 1)

# The cheek in front of each jaw point is a quarter of an ellipse, this deep.
_CHEEK = np.maximum(MEAN_HEAD[:17, 2] - 0.06, 0) * np.abs(MEAN_HEAD[:17, 0]).clip(0, 0.7) / 0.7
_SLIDE = _CHEEK / np.where(_CHEEK, MEAN_HEAD[:17, 0], 1)


def _solver(jaw: float) -> NDArray[np.complex128]:
    """Return (68, 4) weights: of the least-squares linear map from the mean head, and of a mean."""
    weights = np.r_[np.full(17, jaw), np.ones(31), np.full(20, 0.5)]
    linear = (np.linalg.pinv(np.c_[MEAN_HEAD, np.ones(68)] * weights[:, None]) * weights)[:3].T
    return np.c_[linear, np.full(68, 1 / 68)].astype(complex)


# The jaw slides as the head turns, but without depth little else tells the turn.
_WITH_DEPTH, _WITHOUT = _solver(0.05), _solver(0.4)
_OF_DEPTH = _WITH_DEPTH.real[:, :3].copy()


@cache
def _outlined(hundredths: int) -> tuple[NDArray[np.complex128], list[float]]:
    """Return the mean head at this yaw, centred, and where its centre was.

    Its far jaw is slid forward over the cheek to the visible outline.
    """
    slide = np.arctan(_SLIDE * math.tan(hundredths / 100)).clip(0, 1.13)
    model = MEAN_HEAD.copy()
    model[:17, 2] -= _CHEEK * np.sin(slide)
    model[:17, 0] *= np.cos(slide)
    middle = model.mean(axis=0)
    return (model - middle).astype(complex), middle.tolist()


class Head(NamedTuple):
    """The mean head, turned and scaled onto a face. Points of the photo are x + iy."""

    upright: NDArray[np.float64]
    """(3, 3): from the head's axes to those of a camera that holds it upright."""
    turn: float
    """The sine of the yaw: above 0 where the image-right side is the far one."""
    down: complex
    """The way from the brow to the chin in the photo, of length 1."""
    unit: float
    """The eye distance seen from the front, in pixels."""
    axes: tuple[complex, complex, complex]
    """The head's axes in the photo, each one eye distance long."""
    origin: complex
    departures: Plane
    """(68,): from the mean head's points to this face's."""

    @classmethod
    def of(cls, landmarks: Points, depth: Points | None = None) -> "Head":
        points = to_plane(landmarks)
        x, y, z, centre = points.dot(_WITHOUT if depth is None else _WITH_DEPTH).tolist()
        # The line of sight, in the head's axes, is the cross product of the map's two rows.
        a, b, c = (y.conjugate() * z).imag, (z.conjugate() * x).imag, (x.conjugate() * y).imag
        if depth is not None:
            size = math.hypot(a, b, c) ** 0.5
            sideways, downward, away = depth.dot(_OF_DEPTH).tolist()
            a, b, c = a + size * sideways, b + size * downward, c + size * away
        yaw, pitch = math.atan2(a, c), math.atan2(b, math.hypot(a, c))
        sy, cy, sp, cp = math.sin(yaw), math.cos(yaw), math.sin(pitch), math.cos(pitch)
        upright = np.array([(cy, 0, -sy), (-sy * sp, cp, -cy * sp), (sy * cp, sp, cy * cp)])

        model, middle = _outlined(round(100 * min(max(yaw, -1.5), 1.5)))
        x, y, z = complex(cy, -sy * sp), complex(0, cp), complex(-sy, -cy * sp)
        turned = model.dot((x, y, z))
        scale = complex(np.vdot(turned, points)) / complex(np.vdot(turned, turned))
        if (unit := abs(scale)) < 0.5:
            raise NoFaceError("the face's points coincide: its landmarks cannot carry a mask")
        origin = centre - scale * (middle[0] * x + middle[1] * y + middle[2] * z)
        axes, departures = (x * scale, y * scale, z * scale), points - centre - scale * turned
        return cls(upright, sy, 1j * scale / unit, unit, axes, origin, departures)

    def project(self, x: Any, y: Any, z: Any) -> Any:
        """Return where a point of the mean head lies in the photo. Arrays give several."""
        across, down, away = self.axes
        return x * across + y * down + (z * away + self.origin)
