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


class Patches:
    """The affine transform of each patch, from one fan onto another."""

    def __init__(self, source: Fan, target: Fan) -> None:
        self.source, self.target = source, target
        # With the shared corner as origin, a patch's transform is z -> a z + b conj(z).
        r, s, t, u = source.rays[:-1], source.rays[1:], target.rays[:-1], target.rays[1:]
        scale = -0.5j / (r * s.conj()).imag
        self._a = ((t * s.conj() - u * r.conj()) * scale).astype(np.complex64)
        self._b = ((r * u - s * t) * scale).astype(np.complex64)

    def __call__(self, points: Plane) -> Plane:
        """Carry points over, each by the transform of the patch that it lies in."""
        z = points - self.source.top
        mirrored = z.conj()
        turned = mirrored * self.source.down
        patch = self.source.bounds.searchsorted(np.arctan2(turned.imag, turned.real))
        return self._a.take(patch) * z + self._b.take(patch) * mirrored + self.target.top
