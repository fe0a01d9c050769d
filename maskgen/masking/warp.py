"""The warp of both looks: a map is evaluated on a coarse grid, and interpolated."""

import math
from functools import lru_cache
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
_PAIR = np.dtype((np.float32, 2))


def as_pairs(points: Plane) -> NDArray[np.float32]:
    return points.astype(np.complex64, copy=False).view(_PAIR)


def enlargement(settings: MaskSettings, unit: float) -> float:
    """Return the factor from a face of this eye distance to the working size."""
    return settings.work_size * LFW_EYE_DISTANCE / unit


def edge_blur(settings: MaskSettings, unit: float) -> float:
    """Return the deviation that OpenCV gives the boundary's kernel, in pixels of the photo."""
    size = settings.blur
    return (0.3 * ((size - 1) / 2 - 1) + 0.8 if size > 1 else 0) / enlargement(settings, unit)


@lru_cache(maxsize=256)
def lattice(rows: int, columns: int) -> Plane:
    """Return the whole numbers x + iy of a grid. The array is shared."""
    return (np.arange(columns) + 1j * np.arange(rows)[:, None]).astype(np.complex64)


def look_up(picture: NDArray[np.uint8], at: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Interpolate a picture at places of shape (h, w, 2). Its edge runs on beyond it.

    `remap` is seven times slower at or beyond the edge, and in what a row holds beyond a multiple
    of 16 places. So the places are moved inside, and dealt out anew in such rows.
    """
    height, width = at.shape[:2]
    count, row = height * width, -(-width // 16) * 16
    places = np.empty((-(-count // row) * row, 2), np.float32)
    places[count:], used = 0, places[:count].reshape(at.shape)
    cv2.threshold(at, 0, 0, cv2.THRESH_TOZERO, used)
    cv2.min(used, (picture.shape[1] - 1, picture.shape[0] - 1, 0, 0), used)
    picture = cv2.copyMakeBorder(picture, 0, 2, 0, 2, cv2.BORDER_REPLICATE)
    found = cv2.remap(picture, places.reshape(-1, row, 2), None, cv2.INTER_LINEAR)
    return found.reshape(len(places), -1)[:count].reshape(height, width, -1)


def weigh(colors: Image, weights: NDArray[np.uint8]) -> Image:
    return cv2.multiply(colors, cv2.cvtColor(weights, cv2.COLOR_GRAY2RGB), scale=1 / 255)


class Nodes(NamedTuple):
    """The photo points `first + step * grid`."""

    grid: Plane
    first: complex
    step: float


class Canvas(NamedTuple):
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

    def corners(self, points: Plane, scale: float) -> NDArray[np.int32]:
        """Return photo points as OpenCV draws them, on this canvas enlarged by `scale`."""
        return as_pairs((points - complex(self.left, self.top)) * scale).astype(np.int32)

    def nodes(self, most: int = 160) -> Nodes:
        """Return a coarse grid over the canvas, placed as `cv2.resize` expects its samples.

        A map that is affine within each patch loses nothing by being interpolated from these,
        except that its creases are rounded over one cell.
        """
        longest = max(self.width, self.height)
        step = min(max(_NODE_SPACING, longest / most), longest / min(_FEWEST_NODES, most))
        grid = lattice(math.ceil(self.height / step - 1e-6), math.ceil(self.width / step - 1e-6))
        return Nodes(grid, complex(self.left, self.top) + (step - 1) * (0.5 + 0.5j), step)

    def sample(self, picture: NDArray[np.uint8], nodes: Nodes, sources: Plane) -> NDArray[np.uint8]:
        """Warp a picture at the working size and reduce it, given what each node shows."""
        zoom = self.zoom
        dense = cv2.resize(as_pairs(sources), None, None, nodes.step * zoom, nodes.step * zoom)
        layer = look_up(picture, dense[: self.height * zoom, : self.width * zoom])
        return layer if zoom == 1 else cv2.resize(layer, self.size, interpolation=cv2.INTER_AREA)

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
