"""Cut a mask out of a product photo, without its background, shadow and straps."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import watershed

from maskgen.errors import MaskgenError
from maskgen.images import Photo
from maskgen.masking.template import Rgb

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
    transparent = photo.opacity is not None and (photo.opacity < 128).mean() > 0.01
    opacity = photo.opacity if transparent else np.full(photo.pixels.shape[:2], 255, np.uint8)
    pixels = np.dstack([photo.pixels, opacity])
    if min(pixels.shape[:2]) < max(64, max(pixels.shape) / 10):
        raise MaskgenError(f"the picture is too small or too narrow: {_RETAKE}")
    if (scale := _LONGEST_SIDE / max(pixels.shape)) < 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2mRGBA)
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        pixels = cv2.cvtColor(pixels, cv2.COLOR_mRGBA2RGBA)
    if transparent:
        things = pixels[..., 3] >= 128
        body = _body(things)
        keep = _grow(body, 2)
    else:
        things, body = _segment(pixels[..., :3])
        keep = _grow(body, -1)  # the outermost pixels are mixed with the background
    pixels[..., 3] = np.rint(pixels[..., 3] * _blur(keep, 0.8))
    straps = _grow(things & ~_grow(body, 0.04 * _size(body)), -1)
    if straps.sum() < 0.002 * body.sum():
        return Cutout(pixels, None)
    red, green, blue = np.median(pixels[straps][:, :3], axis=0).astype(int).tolist()
    return Cutout(pixels, (red, green, blue))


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
    detail = np.linalg.norm(smooth - _blur(lab, 2.4), axis=2)
    crisp = detail > max(0.3, 5 * float(np.median(detail[frame])))
    things = _grow(_grow((change > max(1.2, 4 * usual)) | crisp, 3), -3)
    if not things.any():
        raise MaskgenError(f"no mask stands out from the background: {_RETAKE}")
    rough = _body(_fill_highlights(things, pale=float(np.median(change[things])) < 15))

    slope = np.sqrt(sum(np.square(part).sum(axis=2) for part in np.gradient(smooth, axis=(0, 1))))
    fabric = _grow(rough, -0.2 * _size(rough)) | _grow(_hull(crisp & rough) & rough, -8)
    seeds = np.where(fabric, 2, ~_grow(rough, 2))
    body = _body(watershed(slope, seeds) == 2)
    return _grow(_grow(crisp, 3), -5), body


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
    # The corners that rounding took are short scraps. Straps reach further out.
    _, scraps = cv2.connectedComponents((things & ~_grow(rounded, 2)).view(np.uint8))
    straps = (scraps > 0) & np.isin(scraps, scraps[~_grow(rounded, 1.2 * radius)])
    return _filled(_largest(things & (~straps | _grow(rounded, 0.15 * radius))))


def _size(region: Region) -> float:
    """Return the width of the largest disc that fits in the region."""
    return 2 * float(_depth(np.pad(region, 1)).max())


def _depth(region: Region) -> NDArray[np.float32]:
    return cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _grow(region: Region, pixels: float) -> Region:
    if pixels < 0:
        return _depth(np.pad(region, 1))[1:-1, 1:-1] > -pixels
    return _depth(~region) <= pixels if region.any() else region


def _largest(region: Region) -> Region:
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    return labels == 1 + boxes[1:, 4].argmax() if count > 1 else region


def _filled(region: Region) -> Region:
    _, gaps = cv2.connectedComponents((~np.pad(region, 1)).view(np.uint8), connectivity=4)
    return gaps[1:-1, 1:-1] != gaps[0, 0]


def _hull(region: Region) -> Region:
    hull = np.zeros(region.shape, np.uint8)
    if region.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(region.view(np.uint8))), 1)
    return hull > 0


def _blur(field: NDArray[np.generic], sigma: float) -> NDArray[np.float32]:
    return cv2.GaussianBlur(field.astype(np.float32), (0, 0), sigma)
