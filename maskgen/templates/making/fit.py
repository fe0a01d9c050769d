"""Level a cut-out mask, and place its control points and strap anchors."""

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from maskgen.errors import MaskgenError
from maskgen.images import Points
from maskgen.templates.load import BUILT_IN
from maskgen.templates.making.cutout import Cutout, usual_color
from maskgen.templates.points_file import MEAN_POINTS
from maskgen.templates.template import Straps, Template

Rgba = NDArray[np.uint8]

# A worn mask on the mean face: its width and height, and how far it rises above point 0.
_WIDE, _TALL, _PEAK = 562, 460, 4
_WHITE = 226  # shops show white masks nearly burnt out, which would glow on a face


def fit_template(name: str, cutout: Cutout) -> Template:
    """Make a template of a cut-out. A mask that lies flat is first bent over a face."""
    pixels, flat = _level(cutout.pixels)
    if flat:
        pixels = _bend(pixels)
    solid = pixels[..., 3] >= 128
    points = MEAN_POINTS if flat else _place_points(solid)
    lit = np.quantile(cv2.cvtColor(pixels, cv2.COLOR_RGBA2GRAY)[solid], 0.8)
    pixels[..., :3] = np.rint(pixels[..., :3] * min(1, _WHITE / max(lit, 1)))
    fabric = usual_color(pixels, solid)
    usual = fabric if max(fabric) < 110 else (_WHITE, _WHITE, _WHITE)
    width = max(1, round(float(np.ptp(points[:, 0])) / 50))
    straps = Straps("ear", cutout.strap_color or usual, width, _place_anchors(solid, points, width))
    return Template(name, pixels, np.rint(points), straps=straps)


def _level(pixels: Rgba) -> tuple[Rgba, bool]:
    """Turn the mask upright and crop it. Also tell whether it is a flat rectangle."""
    spots = cv2.findNonZero((pixels[..., 3] >= 128).view(np.uint8))
    _, (across, down), angle = cv2.minAreaRect(spots)
    if max(across, down) > 3.2 * min(across, down) or (
        len(spots) < 0.75 * cv2.contourArea(cv2.convexHull(spots))
    ):
        raise MaskgenError(
            "what stands out from the background is not shaped like a mask: "
            "use a background of another colour, or give a cut-out PNG"
        )
    flat = len(spots) > 0.88 * across * down and max(across, down) > 1.35 * min(across, down)
    if flat:
        angle = (angle + 90 * (down > across) + 90) % 180 - 90
    else:
        scale = 200 / max(across, down)
        small = PIL.Image.fromarray(
            cv2.resize(_turned(pixels, 0)[..., 3], None, fx=scale, fy=scale)
        )
        # The small penalty keeps a round mask as it was photographed.
        angle = max(range(-30, 31), key=lambda a: _symmetry(small, a) - 0.0015 * abs(a))
        if _symmetry(small, angle) < 0.86:
            raise MaskgenError(
                "the two halves of the mask differ too much: "
                "photograph it upright and from the front, not folded or from the side"
            )
    return _turned(pixels, angle), flat


def _turned(pixels: Rgba, angle: float) -> Rgba:
    """Rotate the picture, and crop it to the mask with a margin for the points."""
    pixels = _rotated(PIL.Image.fromarray(pixels), angle)
    height, width = pixels.shape[:2]
    pixels = pixels * (pixels[..., 3:] > 0)  # nothing else in the photo is kept, even unseen
    return np.pad(pixels, [(height // 10,) * 2, (width // 8,) * 2, (0, 0)])


def _rotated(picture: PIL.Image.Image, angle: float) -> NDArray[np.uint8]:
    picture = picture.rotate(angle, PIL.Image.Resampling.BILINEAR, expand=True)
    return np.array(picture.crop(picture.getbbox()))


def _symmetry(opacity: PIL.Image.Image, angle: float) -> float:
    solid = _rotated(opacity, angle) >= 128
    return float((solid & solid[:, ::-1]).sum() / (solid | solid[:, ::-1]).sum())


def _bend(pixels: Rgba) -> Rgba:
    """Wrap a flat rectangle over the surface of a worn surgical mask, and light it."""
    with np.load(BUILT_IN / "flat.npz") as surface:
        places, shade, opacity = (surface[name] for name in ("places", "shade", "opacity"))
    across, down = cv2.split(cv2.resize(places.astype(np.float32), shade.shape[::-1]))
    left, top, width, height = cv2.boundingRect((pixels[..., 3] >= 128).view(np.uint8))
    filled = Template("", pixels, MEAN_POINTS).level(0)[top : top + height, left : left + width]
    fabric = cv2.resize(filled[..., :3], (700, 460), interpolation=cv2.INTER_AREA)
    x, y = 349.5 + 345 * across, 3 + 453 * down
    colors = cv2.remap(fabric, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.dstack([colors * (shade[..., None] / 255), opacity]).astype(np.uint8)


def _place_points(solid: NDArray[np.bool_]) -> Points:
    """Start from the mean face behind the mask, then clear the eyes and follow the outline."""
    left, top, width, height = cv2.boundingRect(solid.view(np.uint8))
    middle, upper_edge = left + width // 2, solid.argmax(axis=0)
    peak = upper_edge[middle - width // 20 : middle + width // 20].min()
    tall = (top + height - peak) / _TALL
    # A round cup is not stretched from ear to ear.
    scale = np.array([np.clip(0.95 * tall, width / _WIDE, width / 520), tall])
    nose = np.array([middle, peak + _PEAK * tall])
    rays = MEAN_POINTS[1:] - MEAN_POINTS[0]
    angles, lengths = np.arctan2(rays[:, 1], np.abs(rays[:, 0])), np.linalg.norm(rays, axis=1)

    rows, columns = np.nonzero(solid)
    x, y = (np.column_stack([columns, rows]) - nose).T / scale[:, None]
    highest = np.arctan2(y, np.abs(x))[np.abs(x) > 110].min()
    lift = np.clip(angles[0] + 0.06 - highest, 0, 0.6)
    angles -= lift * (1 - (angles - angles[0]) / (np.pi / 2 - angles[0])) ** 2
    directions = np.column_stack([np.cos(angles) * np.sign(rays[:, 0]), np.sin(angles)])

    reach = np.zeros(15)
    for index, (dx, dy) in enumerate(directions):
        on_ray = np.abs(x * dy - y * dx) < 2 / scale.min()
        reach[index] = (x * dx + y * dy)[on_ray].max(initial=0)
    # Near the chin the outline hangs past the jaw. Near the ears it may stop short of it.
    low = np.interp(np.abs(np.arange(-7, 8)), [4, 6], [1, 0])
    lengths = low * 0.965 * reach + (1 - low) * np.maximum(lengths, reach)
    lengths[:2] = np.maximum(lengths[:2], -x.min() / np.cos(angles[:2]))
    lengths[-2:] = np.maximum(lengths[-2:], x.max() / np.cos(angles[-2:]))
    return np.vstack([nose, nose + scale * directions * lengths[:, None]])


def _place_anchors(solid: NDArray[np.bool_], points: Points, inset: int) -> Points:
    """Return the places just inside the mask that lie nearest to the usual strap corners."""
    depth = cv2.distanceTransform(solid.view(np.uint8), cv2.DIST_L2, 5)
    spots = np.argwhere(depth > inset)[:, ::-1].astype(float)
    corners = (points[[1, 4, 15, 12]] * 3 + points[[2, 5, 14, 11]]) / 4
    return spots[[np.linalg.norm(spots - corner, axis=1).argmin() for corner in corners]]
