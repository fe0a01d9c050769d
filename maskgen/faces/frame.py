"""The turned square that holds a face. Points here are complex numbers, x + iy."""

import cmath
from typing import Any, NamedTuple

import numpy as np

from maskgen.faces.landmarks import eye_line
from maskgen.images import Points, to_plane

CROP_SIDE = 64
"""Of the landmark network's input, in pixels."""
CROP_MARGIN = 1.3
"""The side of that input, in frames."""


class Frame(NamedTuple):
    """The smallest square about a face's 68 points, turned with the head."""

    centre: complex
    edge: complex
    """The square's top edge, from the face's image-left side to its other one."""

    @classmethod
    def of(cls, landmarks: Points) -> "Frame":
        points = to_plane(landmarks[:, :2])
        turn = cmath.rect(1, cmath.phase(eye_line(points)))
        upright = points * turn.conjugate()
        x, y = upright.real.tolist(), upright.imag.tolist()
        low, high = complex(min(x), min(y)), complex(max(x), max(y))
        size = max((high - low).real, (high - low).imag, 1e-6)
        return cls((low + high) / 2 * turn, size * turn)

    @property
    def size(self) -> float:
        return abs(self.edge)

    @property
    def box(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the same square, set upright."""
        x, y, half = self.centre.real, self.centre.imag, self.size / 2
        return x - half, y - half, x + half, y + half

    def overlaps(self, other: "Frame") -> Any:
        """Tell whether the two are too close to be different faces. `other` may hold arrays."""
        gap = abs(self.centre - other.centre) / 0.45
        return (gap < self.size) | (gap < other.size)

    def to_crop(self) -> Points:
        """Return the (2, 3) matrix from the photo to the landmark network's input."""
        turn = CROP_SIDE / (CROP_MARGIN * self.edge)
        shift = (CROP_SIDE - 1) / 2 * (1 + 1j) - turn * self.centre
        return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])

    def distance(self, other: "Frame") -> float:
        """Return how far this frame's corners are from the other's, as a share of its size."""
        return (abs(self.centre - other.centre) + 0.5 * abs(self.edge - other.edge)) / other.size
