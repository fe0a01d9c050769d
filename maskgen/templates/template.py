"""A mask's picture, with the points that tie it to a face."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Plane, Points, to_plane
from maskgen.templates.fan import Fan

Rgb = tuple[int, int, int]

LIT_FABRIC = 200
"""The value of flat, lit fabric in a template's shading."""

_TOP_TO_CHIN = 1.775  # eye distances, on the mean face
_FRAME = ((1, 1), (1, 1), (0, 0))


def parse_color(text: str) -> Rgb:
    """Read `#rrggbb` or `#rgb`."""
    digits = text.removeprefix("#")
    red, green, blue = bytes.fromhex("".join(2 * c for c in digits) if len(digits) == 3 else digits)
    return red, green, blue


@dataclass(frozen=True, eq=False)
class Straps:
    """Where a mask's straps start, and how they look. Lengths are in pixels of the template."""

    kind: str
    """"ear" or "head"."""
    color: Rgb
    width: float
    anchors: Points
    """(4, 2): image-left upper and lower, then image-right upper and lower."""


@dataclass(frozen=True, eq=False)
class Template:
    """A mask as it is worn, seen from the front."""

    name: str
    pixels: NDArray[np.uint8]
    """(H, W, 4): RGBA with straight alpha."""
    points: Points
    """(16, 2): where landmark 28, then landmarks 1 to 15, lie under the picture."""
    shape: str = "custom"
    description: str = ""
    straps: Straps | None = None
    shading: Callable[[], NDArray[np.uint8]] | None = None
    """Gives (h, w, 2 or more): the light on undyed fabric, and the share that takes dye."""
    _levels: dict[int, NDArray[np.uint8]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def unit(self) -> float:
        """The wearer's eye distance, in pixels of the template."""
        return float(np.linalg.norm(self.points[8] - self.points[0])) / _TOP_TO_CHIN

    @cached_property
    def outline(self) -> Plane:
        """Points all round the convex hull of the fabric."""
        contours, _ = cv2.findContours(
            (self.pixels[..., 3] > 2).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        hull = to_plane(cv2.convexHull(np.concatenate(contours))[:, 0])
        hull = np.append(hull, hull[0])
        walked = np.append(0, np.abs(np.diff(hull)).cumsum())
        return np.interp(np.linspace(0, walked[-1], 96), walked, hull)

    def fan(self, shift: float = 0) -> Fan:
        """Return the template's patches, with the top point lowered by `shift` eye distances."""
        points = to_plane(self.points).copy()
        points[0] += (points[8] - points[0]) * (shift / _TOP_TO_CHIN)
        return Fan(points)

    def level(self, halvings: int) -> NDArray[np.uint8]:
        """Return the RGBA picture, halved that many times and ready to be interpolated.

        Transparent pixels take the colour of the nearest fabric, so neither warping nor blurring
        can mix a fringe into the edge. A transparent frame, one pixel wide, is added all round.
        """
        if halvings not in self._levels:
            pixels = self.pixels
            if halvings:
                height, width = (max(1, side >> halvings) for side in pixels.shape[:2])
                whole = pixels[: height << halvings, : width << halvings]
                weighted = cv2.cvtColor(whole, cv2.COLOR_RGBA2mRGBA)
                weighted = cv2.resize(weighted, (width, height), interpolation=cv2.INTER_AREA)
                pixels = cv2.cvtColor(weighted, cv2.COLOR_mRGBA2RGBA)
            self._levels[halvings] = _spread_colors(np.pad(pixels, _FRAME))
        return self._levels[halvings]

    def dyed(self, halvings: int, dye: Rgb | Image) -> NDArray[np.uint8]:
        """Return a level in another colour, or printed with a picture, in the same light."""
        level = self.level(halvings)
        size = level.shape[1::-1]
        if self.shading is None:
            grey = cv2.cvtColor(level, cv2.COLOR_RGBA2GRAY)
            usual = max(float(np.average(grey, weights=level[..., 3] + 1e-6)), 1)
            # The offset keeps the noise of a black mask from becoming blotches.
            light = (grey.astype(np.float32) + 24) / (usual + 24) * 0.9
            share = np.ones_like(light)
        else:
            inner = (size[0] - 2, size[1] - 2)
            shading = cv2.resize(self.shading(), inner, interpolation=cv2.INTER_AREA)
            shading = np.pad(shading, _FRAME)
            filled = _spread_colors(np.dstack([shading[..., [0, 1, 1]], level[..., 3]]))
            light = filled[..., 0].astype(np.float32) / LIT_FABRIC
            share = filled[..., 1].astype(np.float32) / 255
        albedo = np.array(dye, np.float32) if isinstance(dye, tuple) else _print(dye, size)
        # No fabric is as dark as 0 or as bright as 255, and either would hide the folds.
        fabric = (22 + albedo * 0.84) * light[..., None]
        colors = level[..., :3] + (fabric - level[..., :3]) * share[..., None]
        return np.dstack([cv2.convertScaleAbs(colors), level[..., 3]])


def _spread_colors(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    opacity = cv2.extractChannel(pixels, 3)
    thin = opacity < min(200, opacity.max())
    _, nearest = cv2.distanceTransformWithLabels(
        thin.view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    packed = np.ascontiguousarray(pixels).view(np.uint32)[..., 0]
    spread = packed[~thin].take(nearest - 1).view(np.uint8).reshape(pixels.shape)
    spread[..., 3] = opacity
    return spread


def _print(pattern: Image, size: tuple[int, int]) -> NDArray[np.float32]:
    """Cover the mask with the middle of a picture, curved as if it lay over nose and cheeks."""
    width, height = size
    scale = 1.25 * max(width / pattern.shape[1], height / pattern.shape[0])
    flat = cv2.resize(pattern, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in size))
    columns = flat.shape[1] / 2 + np.arcsin(0.9 * x) * width / 2 * 1.1
    rows = flat.shape[0] / 2 + (y + 0.25 * y * x**2 + 0.08 * y**3) * height / 2 * 0.92
    curved = cv2.remap(flat, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return curved.astype(np.float32)
