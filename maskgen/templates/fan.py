"""The 14 triangles that a template's 16 points span."""

import cmath
import math

import numpy as np

from maskgen.images import Plane


class Fan:
    """Fourteen triangles that share their first point: the top, then the jaw from left to right.

    Each patch runs on beyond the jaw, for fabric that hangs past it. Two more close the circle
    above the top edge, for the rim that stands over it.
    """

    def __init__(self, points: Plane) -> None:
        self.top = complex(points[0])
        self.rays = np.empty(17, complex)
        jaw = np.subtract(points[1:], self.top, out=self.rays[1:-1])
        first, chin, last = jaw[::7].tolist()
        span = cmath.phase(first / chin) % math.tau + cmath.phase(chin / last) % math.tau
        self.down = first / abs(first) * cmath.exp(-0.5j * span)
        self.rays[::16] = -self.down * abs(chin) / 2
        turned = jaw.conj() * self.down
        self.bounds = np.arctan2(turned.imag, turned.real)
