"""The 14 affine patches, and the grid on which they are evaluated."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.errors import NoFaceError
from maskgen.images import Plane
from maskgen.templates.fan import Fan

OUTSIDE = "the face's nose and mouth lie outside the picture"

_NODE_SPACING = 2.5  # pixels of the photo
_FEWEST_NODES, _MOST_NODES = 40, 160


def _pairs(points: Plane) -> NDArray[np.float32]:
    return points.astype(np.complex64, copy=False)[..., None].view(np.float32)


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


@dataclass(frozen=True)
class Canvas:
    """The box of the photo that is drawn on. It may stand out a little over the photo's edge."""

    left: int
    top: int
    width: int
    height: int
    zoom: int
    """Working pixels to a pixel of the photo."""

    @classmethod
    def around(cls, points: Plane, margin: float, shape: tuple[int, ...], zoom: float) -> "Canvas":
        """Return the box around `points`, at the nearest whole zoom."""
        x, y, width, height = cv2.boundingRect(_pairs(points))
        pad = math.ceil(margin)
        left, right = max(x, 0) - pad, min(x + width, shape[1]) + pad
        top, bottom = max(y, 0) - pad, min(y + height, shape[0]) + pad
        if min(right, shape[1]) <= max(left, 0) or min(bottom, shape[0]) <= max(top, 0):
            raise NoFaceError(OUTSIDE)
        return cls(left, top, right - left, bottom - top, min(max(round(zoom), 1), 8))

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def nodes(self) -> Plane:
        """Return a coarse grid of photo points, placed as `cv2.resize` expects its samples.

        A map that is affine within each patch loses nothing by being interpolated from these,
        except that its creases are rounded over one cell.
        """
        longest = max(self.size)
        spacing = min(max(_NODE_SPACING, longest / _MOST_NODES), longest / _FEWEST_NODES)
        axes = []
        for start, length in ((self.left, self.width), (self.top, self.height)):
            count = math.ceil(length / spacing)
            step = length / count
            axes.append(np.arange(count, dtype=np.float32) * step + (start - 0.5 + step / 2))
        return axes[0] + (axes[1] * np.complex64(1j))[:, None]

    def sample(self, picture: NDArray[np.uint8], sources: Plane) -> NDArray[np.uint8]:
        """Warp a picture at the working size and reduce it, given what each node shows."""
        dense = cv2.resize(_pairs(sources), (self.width * self.zoom, self.height * self.zoom))
        layer = cv2.remap(picture, dense, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        if self.zoom > 1:
            layer = cv2.resize(layer, self.size, interpolation=cv2.INTER_AREA)
        return layer

    def overlap(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Return the part that lies in the photo, as an index of the photo and of the canvas."""
        top, bottom = max(self.top, 0), min(self.top + self.height, shape[0])
        left, right = max(self.left, 0), min(self.left + self.width, shape[1])
        return (slice(top, bottom), slice(left, right)), (
            slice(top - self.top, bottom - self.top),
            slice(left - self.left, right - self.left),
        )
