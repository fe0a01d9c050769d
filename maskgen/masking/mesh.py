"""Where a template's 16 control points go on a face.

Here a point is a complex number, x + iy, so that turning and scaling are one multiplication.
"""

import math
from dataclasses import dataclass

import numpy as np

from maskgen.errors import NoFaceError
from maskgen.faces import landmarks as lm
from maskgen.images import Plane, Points, to_plane

_JAW = np.arange(17.0)
_SIDES = np.array([-1, 1])
_OUTWARD = np.linspace(0, 1, 8)
_LEAST_ANGLE = np.radians(1.0) * np.arange(9)  # from the chin outward: no patch is thinner
# The top edge's angle from straight down: a raised head would give a spike, and a bowed one a V.
_NARROWEST, _WIDEST = np.radians([72, 115])
_CLEARANCE = 0.13  # eye distances between the mask's edge and what it must cover or leave clear

# For each way of wearing: the first jaw landmark under the mask, the landmarks on each side that
# stay clear of it, and by how much.
_WEARS = {
    "correct": (1.0, [[36, 41, 40], [45, 46, 47]], _CLEARANCE),
    "below-nose": (1.4, [[31], [35]], 0),
    "chin": (3.9, [[48, 59], [54, 55]], _CLEARANCE),
}


@dataclass(frozen=True)
class Pose:
    """A face's landmarks, upright, in eye distances from the top of the nose."""

    points: Plane
    origin: complex
    axis: complex
    """One eye distance toward the image-right eye, in pixels."""

    @classmethod
    def of(cls, landmarks: Points) -> "Pose":
        points = to_plane(landmarks)
        eyes = (points[42:48].sum() - points[36:42].sum()) / 6
        # A turned head keeps its height, while its eyes draw together.
        unit = max(abs(eyes), 0.5 * abs(points[lm.CHIN] - points[lm.BRIDGE_TOP]))
        across = lm.eye_line(points)
        if abs(across) < 0.5:
            raise NoFaceError("the face's points coincide: its landmarks cannot carry a mask")
        axis = complex(across / abs(across) * unit)
        origin = complex(points[lm.BRIDGE])
        return cls((points - origin) / axis, origin, axis)

    @property
    def unit(self) -> float:
        """The eye distance of this face seen from the front, in pixels."""
        return abs(self.axis)

    def to_photo(self, points: Plane) -> Plane:
        return points * self.axis + self.origin


def fit_mesh(pose: Pose, shift: float = 0, wear: str = "correct") -> Plane:
    """Return the 16 control points in the photo: the top, then the jaw from left to right.

    They are landmarks 28 and 1 to 15, moved only as far as it takes to cover nose and mouth, to
    clear the eyes and to keep each patch from flipping. `shift` lowers the top, in eye distances.
    """
    points = pose.points
    first, clear, clearance = _WEARS[wear]
    top = _top(points, shift, wear)
    jaw = points[:17] - top
    if wear == "chin":
        jaw = jaw + 0.3j * np.cos((_JAW - 8) * (np.pi / 16)) ** 6
    else:
        jaw = _over_nose_and_mouth(jaw, points - top, nose=wear == "correct")

    # Angles from straight down. They must grow from the chin outward on both sides.
    angles = np.arctan2(jaw.real, jaw.imag)
    chin = min(max(angles[8], -1), 1)
    keep_clear = points[clear] + (clearance * 1j - top)
    limits = np.abs(np.arctan2(keep_clear.real, keep_clear.imag)).min(axis=1)
    if wear == "correct":  # near profile, the far eye must not pull the edge down off the nose
        tip = complex(points[lm.NOSE_TIP]) - top
        limits = np.maximum(limits, math.atan2(tip.real, tip.imag) * _SIDES + 0.4)
    limits = np.minimum(limits, _WIDEST)
    sides = []
    for sign, limit in zip((-1, 1), limits.tolist(), strict=True):
        spread = sign * angles[8::sign]
        spread[0] = sign * chin
        spread = np.maximum.accumulate(np.minimum(spread, 2.6) - _LEAST_ANGLE) + _LEAST_ANGLE
        side = np.maximum(np.abs(jaw[8::sign]), 0.05) * np.exp(1j * (np.pi / 2 - sign * spread))
        least, most = np.interp((_NARROWEST, limit), spread, _JAW[:9]).tolist()
        reach = max(min(max(8 - first, least), most), 3)
        sides.append(np.interp(_OUTWARD * reach, _JAW[:9], side))
    return pose.to_photo(np.concatenate([[0], sides[0][:0:-1], sides[1]]) + top)


def _top(points: Plane, shift: float, wear: str) -> complex:
    tip = complex(points[lm.NOSE_TIP])
    if wear == "chin":
        return complex(points[lm.LOWER_LIP]) + (0.12 + shift / 3) * 1j
    if wear == "below-nose":
        top = complex(0.7 * points[lm.NOSE_BASE] + 0.3 * points[lm.UPPER_LIP]) + shift / 3 * 1j
        return complex(top.real, max(top.imag, tip.imag + _CLEARANCE))
    down = min(shift, tip.imag - 2 * _CLEARANCE)
    return complex(down * tip.real / max(tip.imag, 0.3), down)


def _over_nose_and_mouth(jaw: Plane, points: Plane, nose: bool) -> Plane:
    """Push the jaw out to a tent over nose and mouth, which near profile stand out beyond it."""
    x, y = jaw.real.copy(), jaw.imag
    peaks = [lm.MOUTH_LEFT, lm.MOUTH_RIGHT, lm.UPPER_LIP, *([lm.NOSE_TIP] if nose else [])]
    chin = complex(jaw[8])
    tents = np.empty((len(peaks), 17))
    for tent, peak in zip(tents, points[peaks].tolist(), strict=True):
        heights = (0, max(peak.imag, 0.1), max(chin.imag, peak.imag + 0.1, 0.2))
        tent[:] = np.interp(y, heights, (0, peak.real, chin.real))
    x[:8] = np.minimum(x[:8], tents[:, :8].min(axis=0) - _CLEARANCE)
    x[9:] = np.maximum(x[9:], tents[:, 9:].max(axis=0) + _CLEARANCE)
    pushed = x + 1j * y
    for sign, end in ((-1, 0), (1, 16)) if nose else ():
        # On a raised and turned head, the whole far jaw can lie below the tip of the nose.
        corner = complex(points[lm.NOSE_TIP]) + (sign - 0.5j) * _CLEARANCE
        if y[end] > corner.imag and sign * (corner * pushed[end].conjugate()).imag < 0:
            pushed[end] = corner
    return pushed
