"""What the 68 landmarks mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.images import Points

CHIN, BRIDGE_TOP, BRIDGE, NOSE_TIP, NOSE_BASE = 8, 27, 28, 30, 33
MOUTH_LEFT, UPPER_LIP, MOUTH_RIGHT, LOWER_LIP = 48, 51, 54, 57
LEFT_EYE, RIGHT_EYE = slice(36, 42), slice(42, 48)
MIRROR = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,
]  # fmt: skip
"""Each point's counterpart on the other side."""

MEAN_FACE = np.array([
    (14.8, 54.6), (15.2, 65.4), (16.3, 76.2), (18.3, 86.9), (22.1, 96.9), (28.2, 105.7),
    (36.2, 113.0), (45.4, 118.7), (56.0, 120.4), (66.6, 118.7), (75.8, 113.0), (83.8, 105.7),
    (89.9, 96.9), (93.7, 86.9), (95.7, 76.2), (96.8, 65.4), (97.2, 54.6), (23.7, 46.5),
    (28.4, 41.7), (35.4, 39.9), (42.7, 40.7), (49.6, 43.4), (62.4, 43.4), (69.3, 40.7),
    (76.6, 39.9), (83.6, 41.7), (88.3, 46.5), (56.0, 51.3), (56.0, 58.0), (56.0, 64.7),
    (56.0, 71.6), (47.9, 76.8), (51.8, 78.3), (56.0, 79.5), (60.2, 78.3), (64.1, 76.8),
    (31.9, 53.1), (36.1, 50.7), (41.1, 50.7), (45.5, 53.6), (40.8, 54.6), (35.9, 54.6),
    (66.5, 53.6), (70.9, 50.7), (75.9, 50.7), (80.1, 53.1), (76.1, 54.6), (71.2, 54.6),
    (40.1, 91.1), (45.8, 88.0), (51.7, 86.7), (56.0, 87.6), (60.3, 86.7), (66.2, 88.0),
    (71.9, 91.1), (66.4, 96.5), (60.7, 98.9), (56.0, 99.3), (51.3, 98.9), (45.6, 96.5),
    (42.6, 91.2), (51.6, 89.9), (56.0, 90.3), (60.4, 89.9), (69.4, 91.2), (60.4, 93.9),
    (56.0, 94.4), (51.6, 93.9),
])  # fmt: skip
"""The mean of a few hundred faces, made symmetrical, in an ArcFace-aligned 112×112 crop."""

_FIVE = np.zeros((5, 68))
_FIVE[0, LEFT_EYE] = _FIVE[1, RIGHT_EYE] = 1 / 6
_FIVE[[2, 3, 4], [NOSE_TIP, MOUTH_LEFT, MOUTH_RIGHT]] = 1


def five_points(landmarks: Points) -> Points:
    """Return (5, 2): the image-left eye, the other eye, the nose tip and the mouth's corners."""
    return _FIVE @ landmarks


def eye_line(points: NDArray[np.complexfloating[Any, Any]]) -> complex:
    """Return the way from the image-left eye to the other, for 68 points given as x + iy.

    Toward profile the eyes draw together, and the line from nose to chin makes up the rest.
    """
    eyes = (sum(points[RIGHT_EYE].tolist()) - sum(points[LEFT_EYE].tolist())) / 6
    upright = (points.item(CHIN) - points.item(BRIDGE_TOP)) * -0.5j
    lacking = max(1 - abs(eyes) / max(0.9 * abs(upright), 1e-9), 0)
    return eyes + min(2 * lacking, 1) * upright
