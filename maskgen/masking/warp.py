"""The warp of both looks: a map is evaluated on a coarse grid, and interpolated."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.errors import NoFaceError
from maskgen.images import Image, Plane
from maskgen.settings import MaskSettings

OUTSIDE = "the face's nose and mouth lie outside the picture"

LFW_EYE_DISTANCE = 42 / 250
"""As a share of the photo's side. It ties the paper's working size to the size of the face."""

_NODE_SPACING = 2.5  # pixels of the photo
_FEWEST_NODES = 40


def as_pairs(points: Plane) -> NDArray[np.float32]:
    return points.astype(np.complex64, copy=False)[..., None].view(np.float32)


def enlargement(settings: MaskSettings, unit: float) -> float:
    """Return the factor from a face of this eye distance to the working size."""
    return settings.work_size * LFW_EYE_DISTANCE / unit


def edge_blur(settings: MaskSettings, unit: float) -> float:
    """Return the deviation that OpenCV gives the boundary's kernel, in pixels of the photo."""
    size = settings.blur
    return (0.3 * ((size - 1) / 2 - 1) + 0.8 if size > 1 else 0) / enlargement(settings, unit)


def weigh(colors: Image, weights: NDArray[np.uint8]) -> Image:
    return cv2.multiply(colors, cv2.cvtColor(weights, cv2.COLOR_GRAY2RGB), scale=1 / 255)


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
        x, y, width, height = cv2.boundingRect(as_pairs(points))
        pad = min(math.ceil(margin), max(*shape[:2], 256))
        left, right = max(x, 0) - pad, min(x + width, shape[1]) + pad
        top, bottom = max(y, 0) - pad, min(y + height, shape[0]) + pad
        if min(right, shape[1]) <= max(left, 0) or min(bottom, shape[0]) <= max(top, 0):
            raise NoFaceError(OUTSIDE)
        return cls(left, top, right - left, bottom - top, min(max(round(zoom), 1), 8))

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def nodes(self, most: int = 160) -> Plane:
        """Return a coarse grid of photo points, placed as `cv2.resize` expects its samples.

        A map that is affine within each patch loses nothing by being interpolated from these,
        except that its creases are rounded over one cell.
        """
        longest = max(self.size)
        spacing = min(max(_NODE_SPACING, longest / most), longest / min(_FEWEST_NODES, most))
        axes = []
        for start, length in ((self.left, self.width), (self.top, self.height)):
            count = math.ceil(length / spacing)
            step = length / count
            axes.append(np.arange(count, dtype=np.float32) * step + (start - 0.5 + step / 2))
        return axes[0] + (axes[1] * np.complex64(1j))[:, None]

    def sample(self, picture: NDArray[np.uint8], sources: Plane) -> NDArray[np.uint8]:
        """Warp a picture at the working size and reduce it, given what each node shows."""
        dense = cv2.resize(as_pairs(sources), (self.width * self.zoom, self.height * self.zoom))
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


class Layer(NamedTuple):
    """A mask that is ready to be laid on the photo."""

    canvas: Canvas
    colors: Image
    opacity: NDArray[np.uint8]
    showing: NDArray[np.uint8]
    """How much of the photo is left."""
    fabric: NDArray[np.uint8]
    """The opacity without straps."""
    skin: NDArray[np.uint8]
    """The colours from which its light was read."""
