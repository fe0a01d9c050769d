"""Cut a mask out of a product photo, without its background, shadow and straps."""

from dataclasses import dataclass

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from maskgen.errors import MaskgenError
from maskgen.images import Photo
from maskgen.templates.template import Rgb

Region = NDArray[np.bool_]

_LONGEST_SIDE = 1200
_RETAKE = "photograph one mask from the front on a plain background, or give a cut-out PNG"


@dataclass(frozen=True)
class Cutout:
    """A mask on a transparent background."""

    pixels: NDArray[np.uint8]
    strap_color: Rgb | None
    """The colour of the straps that were trimmed off, if there were any."""


def cut_out(photo: Photo) -> Cutout:
    """Find the mask by the picture's transparency, or else by its plain background."""
    pixels = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2RGBA)
    transparent = photo.opacity is not None and (photo.opacity < 128).mean() > 0.01
    if transparent:
        pixels[..., 3] = photo.opacity
    if min(pixels.shape[:2]) < max(64, max(pixels.shape) / 10):
        raise MaskgenError(f"the picture is too small or too narrow: {_RETAKE}")
    picture = PIL.Image.fromarray(pixels)
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), PIL.Image.Resampling.HAMMING)
    pixels = np.array(picture)
    if transparent:
        things = pixels[..., 3] >= 128
        body = _body(things)
        keep = _grow(body, 2)
    else:
        things, body = _segment(pixels[..., :3])
        keep = _grow(body, -1.5)  # the outermost pixels are mixed with the background
    pixels[..., 3] = np.rint(pixels[..., 3] * _blur(keep, 0.8))
    straps = things & ~_grow(body, 0.04 * _size(body))
    if straps.sum() < 0.004 * body.sum():
        return Cutout(pixels, None)
    depth = _depth(straps)
    return Cutout(pixels, usual_color(pixels, depth >= np.quantile(depth[straps], 0.8)))


def usual_color(pixels: NDArray[np.uint8], region: Region) -> Rgb:
    """Return the median colour of a region."""
    red, green, blue = np.median(pixels[region][:, :3], axis=0).astype(int).tolist()
    return red, green, blue


def _segment(rgb: NDArray[np.uint8]) -> tuple[Region, Region]:
    """Return everything with an edge of its own, and the mask's body."""
    lab = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    smooth = _blur(lab, 1.2)
    frame = np.ones(rgb.shape[:2], bool)
    margin = max(3, min(frame.shape) // 60)
    frame[margin:-margin, margin:-margin] = False
    change = np.linalg.norm(smooth - _background(smooth, frame), axis=2)
    usual = float(np.median(change[frame]))
    if usual > 4 or (change[frame] > 12).mean() > 0.25:
        raise MaskgenError(f"the background is not plain: {_RETAKE}")
    # Fabric has fine detail and a crisp edge. A shadow has neither.
    soft = _blur(lab, 2.4)
    detail = np.linalg.norm(smooth - soft, axis=2)
    broad = cv2.dilate(np.linalg.norm(soft - _blur(lab, 4.8), axis=2), np.ones((9, 9)))
    crisp = detail > np.maximum(0.3 * broad + 4 * np.median(detail[frame]), 0.3) + 0.2 * broad
    things = _grow(_grow((change > max(1.2, 4 * usual)) | crisp, 3), -3)
    if not things.any():
        raise MaskgenError(f"no mask stands out from the background: {_RETAKE}")
    rough = _body(_fill_highlights(things, pale=float(np.median(change[things])) < 15))

    # What crisp edges enclose is fabric. Between that and the background, the steepest edge wins.
    reach = 0.2 * _size(rough)
    core = _grow(rough, -reach)
    edges = crisp & (detail > 0.4 * cv2.dilate(detail, np.ones((25, 25)))) & _grow(core, reach)
    edges &= ~_grow(crisp & ~_grow(rough, 8), 0.3 * reach)  # where the straps join
    enclosed = _grow(_filled(_grow(edges, reach / 2)), -reach / 2 - 8)
    enclosed = _grow(_grow(enclosed, -reach / 2), reach / 2)
    body = _steepest_outline(smooth, core | enclosed, rough) & rough
    return _grow(_grow(crisp, 3), -4), _filled(_largest(body))


def _steepest_outline(lab: NDArray[np.float32], inner: Region, outer: Region) -> Region:
    """Find the smooth loop between two regions that follows the steepest change of colour.

    Seen from the middle, the loop has one radius at each angle: a best path through a table.
    """
    spots = np.argwhere(outer)[:, ::-1]
    middle = spots.mean(axis=0)
    radii = np.arange(int(np.linalg.norm(spots - middle, axis=1).max()) + 4)
    # A quarter of a turn too much at each end, so that the ends meet.
    turns = np.radians(np.arange(-90, 450, 0.5))
    places = middle + radii[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])[:, None]

    def unrolled(field: NDArray[np.generic]) -> NDArray[np.float32]:
        return cv2.remap(
            field.astype(np.float32), places.astype(np.float32), None, cv2.INTER_LINEAR
        )

    slope = np.sqrt(sum(np.square(part).sum(axis=2) for part in np.gradient(lab, axis=(0, 1))))
    score = unrolled(np.sqrt(slope) * (_grow(outer, 2) & ~inner))
    score = score / (np.median(score.max(axis=1)) + 1e-6) - unrolled(inner | ~_grow(outer, 2))
    moves = np.arange(-12, 13)
    sources = (radii + moves[:, None]).clip(0, radii[-1])
    best = np.zeros(score.shape, int)
    for row in range(1, len(turns)):
        offers = score[row - 1, sources] - 0.06 * np.abs(moves)[:, None]
        best[row] = sources[offers.argmax(axis=0), radii]
        score[row] += offers.max(axis=0)
    path = [int(score[-1].argmax())]
    for row in range(len(turns) - 1, 0, -1):
        path.append(best[row, path[-1]])
    outline = places[np.arange(len(turns)), path[::-1]][180:900]
    region = cv2.fillPoly(np.zeros(outer.shape, np.uint8), [np.rint(outline).astype(np.int32)], 1)
    return _blur(region, 1.5) > 0.5


def _background(lab: NDArray[np.float32], frame: Region) -> NDArray[np.float32]:
    """Continue the colour of the picture's frame, with its gradual changes, over the picture."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype="f") for n in frame.shape), indexing="ij")
    terms = np.dstack([np.ones_like(x), x, y, x * y, x * x + y * y])
    known, colors = terms[frame], lab[frame]
    miss = np.linalg.norm(colors - np.median(colors, axis=0), axis=1)
    for _ in range(4):
        plain = miss <= 2.5 * np.median(miss) + 0.1
        weights = np.linalg.lstsq(known[plain], colors[plain], rcond=None)[0]
        miss = np.linalg.norm(colors - known @ weights, axis=1)
    return terms @ weights


def _fill_highlights(things: Region, pale: bool) -> Region:
    """Fill the gaps where a `pale` mask matches the background, but not the ear loops."""
    whole = _filled(things)
    columns = np.flatnonzero(_largest(whole).any(axis=0))
    middle, width = (columns[0] + columns[-1]) / 2, len(columns)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((whole & ~things).view(np.uint8))
    left, right = boxes[:, 0] - middle, boxes[:, 0] + boxes[:, 2] - middle
    central = (left < 0.12 * width) & (right > -0.12 * width)
    fill = (boxes[:, 4] < 0.004 * whole.sum()) | (central & pale)
    return things | (whole & fill[labels])


def _body(things: Region) -> Region:
    """Return the one thick thing, without the thin straps that hang from it."""
    radius = 0.07 * _size(things)
    cores = _grow(things, -radius)
    core = _largest(cores)
    if core.sum() < max(900, 0.005 * core.size):
        raise MaskgenError(f"no mask was found, or it is too small in the picture: {_RETAKE}")
    if _largest(cores & ~core).sum() > 0.5 * core.sum():
        raise MaskgenError("the picture shows more than one thing: crop it to one mask")
    rounded = _grow(core, radius)
    # Give back the corners that rounding took, but not the stubs of the straps.
    corners = _grow(_grow(things, -radius / 3), radius / 3 + 1) & _grow(rounded, radius / 2)
    return _filled(_largest(things & (corners | _grow(rounded, 1))))


def _size(region: Region) -> float:
    """Return the width of the largest disc that fits in the region."""
    return 2 * float(_depth(np.pad(region, 1)).max())


def _depth(region: Region) -> NDArray[np.float32]:
    return cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _grow(region: Region, pixels: float) -> Region:
    if pixels < 0:
        return _depth(np.pad(region, 1))[1:-1, 1:-1] > -pixels
    return _depth(~region) <= pixels if region.any() else region


def _filled(region: Region) -> Region:
    """Fill the holes. Importing SciPy for this would add a third to the command's time."""
    outside = cv2.floodFill(np.pad(region, 1).view(np.uint8), None, (0, 0), 2)[1]
    return outside[1:-1, 1:-1] != 2


def _largest(region: Region) -> Region:
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    return labels == 1 + boxes[1:, 4].argmax() if count > 1 else region


def _blur(field: NDArray[np.generic], sigma: float) -> NDArray[np.float32]:
    return cv2.GaussianBlur(field.astype(np.float32), (0, 0), sigma)
