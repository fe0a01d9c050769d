"""Noise, curves and distances on the template's canvas.

Lengths are pixels; four make a millimetre. Sampling and line drawing are done in NumPy, because
OpenCV's results for them differ between its releases.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.interpolate import CubicHermiteSpline, RBFInterpolator

Field = NDArray[np.floating]
Knots = Sequence[tuple[float, float]] | Field

WIDTH, HEIGHT, CENTRE = 672, 576, 336.0
Y, X = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)


def blur(field: Field, sigma: float) -> Field:
    """Return a Gaussian blur."""
    return cv2.GaussianBlur(field.astype(np.float32), (0, 0), sigma)


def step(low: float | Field, high: float | Field, value: Field) -> Field:
    """Rise smoothly from 0 at `low` to 1 at `high`; `low` may be the larger."""
    t = np.clip((value - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def bell(value: Field, width: float | Field) -> Field:
    """Return 1 at 0, falling to 1/e at `width`."""
    return np.exp(-np.minimum(np.square(value / width), 30))


def repeat(value: Field, period: float) -> Field:
    """Return the signed distance to the nearest multiple of `period`."""
    return value - period * np.rint(value / period)


def profile(value: Field, knots: Knots, soften: float = 14) -> Field:
    """Look `value` up in a smoothed broken line through (value, result) knots."""
    at = np.arange(-100.0, 800.0)
    line = np.interp(at, *np.transpose(knots))
    return np.interp(value, at, blur(line[None], soften)[0]).astype(np.float32)


def sample(tile: Field, x: Field, y: Field) -> Field:
    """Read an endlessly repeated (H, W) or (H, W, C) tile at fractional positions."""
    height, width = tile.shape[:2]
    left, top = np.floor(x), np.floor(y)
    a, b = x - left, y - top
    if tile.ndim == 3:
        a, b = a[..., None], b[..., None]
    i, j = left.astype(np.int32) % width, top.astype(np.int32) % height
    flat = np.pad(tile, [(0, 1), (0, 1)] + [(0, 0)] * (tile.ndim - 2), "wrap")
    flat = flat.reshape(-1, *tile.shape[2:])
    at = j * (width + 1) + i
    upper = flat.take(at, 0) * (1 - a) + flat.take(at + 1, 0) * a
    lower = flat.take(at + width + 1, 0) * (1 - a) + flat.take(at + width + 2, 0) * a
    return upper * (1 - b) + lower * b


def noise(rng: Generator, wide: float, tall: float | None = None) -> Field:
    """Return smooth noise of unit spread, with features about `wide` by `tall`."""
    columns, rows = int(WIDTH / wide) + 3, int(HEIGHT / (tall or wide)) + 3
    grid = rng.standard_normal((rows, columns), np.float32)
    if max(wide, tall or wide) > 12:  # enlarging in two steps hides the grid from the lighting
        grid = blur(cv2.resize(grid, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), 1.2)
    field = cv2.resize(grid, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return (field - field.mean()) / field.std()


def facets(rng: Generator, x: Field, y: Field) -> Field:
    """Return flat triangles of unit size with random corner heights: crumpled paper."""
    heights = rng.standard_normal((64, 64), np.float32)
    x, y = x + 0.5 * y + rng.uniform(0, 9), y + rng.uniform(0, 9)
    a, b = x - np.floor(x), y - np.floor(y)
    i, j = np.floor(x).astype(np.int32) % 64, np.floor(y).astype(np.int32) % 64
    k, m = (i + 1) % 64, (j + 1) % 64
    return (
        heights[j, i] * (1 - np.maximum(a, b))
        + heights[m, k] * np.minimum(a, b)
        + np.where(a > b, heights[j, k], heights[m, i]) * np.abs(a - b)
    )


def spline(knots: Knots, count: int = 48) -> Field:
    """Return `count` evenly spaced points on a smooth curve through `knots`."""
    points = np.asarray(knots, np.float64)
    places = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
    curve = CubicHermiteSpline(places, points, np.gradient(points, places, axis=0))
    dense = curve(np.interp(np.arange(16 * len(places) - 15) / 16, range(len(places)), places))
    run = np.r_[0, np.cumsum(np.linalg.norm(np.diff(dense, axis=0), axis=1))]
    at = np.linspace(0, run[-1], count)
    return np.column_stack([np.interp(at, run, dense[:, axis]) for axis in (0, 1)])


def mirrored(points: Knots) -> Field:
    """Return the points on the other side of the face."""
    return np.asarray(points, np.float64) * (-1, 1) + (2 * CENTRE, 0)


def beside(curve: Field, reach: float = 40) -> tuple[Field, Field]:
    """Return each pixel's distance from a curve, up to `reach`, and its position along it."""
    distance = np.full((HEIGHT, WIDTH), reach, np.float32)
    along = np.zeros_like(distance)
    run = 0.0
    for (x0, y0), (x1, y1) in pairwise(curve.tolist()):
        length = max(float(np.hypot(x1 - x0, y1 - y0)), 1e-6)
        window = around([(x0, y0), (x1, y1)], reach)
        x, y = X[window] - x0, Y[window] - y0
        dx, dy = (x1 - x0) / length, (y1 - y0) / length
        t = np.clip(x * dx + y * dy, 0, length)
        gap = np.hypot(x - t * dx, y - t * dy)
        np.copyto(along[window], run + t, where=gap < distance[window])
        np.minimum(distance[window], gap, out=distance[window])
        run += length
    return distance, along


def inside(outline: Field, reach: float = 40) -> tuple[Field, Field]:
    """Like `beside` for a closed outline, with the distance negative outside it."""
    closed = np.vstack([outline, outline[:1]])
    distance, along = beside(closed, reach)
    crossings = np.zeros((HEIGHT, WIDTH + 1), np.int32)
    for (x0, y0), (x1, y1) in pairwise(closed.tolist()):
        rows = np.arange(max(np.ceil(min(y0, y1)), 0), min(np.ceil(max(y0, y1)), HEIGHT))
        if len(rows):
            columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, WIDTH)
            crossings[rows.astype(int), columns.astype(int)] += 1
    return np.where(crossings.cumsum(axis=1)[:, :-1] % 2, distance, -distance), along


def around(points: Knots, margin: float) -> tuple[slice, slice]:
    """Return the rows and columns within `margin` of the points' bounding box."""
    left, top = np.maximum(np.min(points, axis=0) - margin, 0).astype(int)
    right, bottom = np.maximum(np.max(points, axis=0) + margin + 2, 0).astype(int)
    return slice(top, bottom), slice(left, right)


def spread(points: Field, values: Field) -> Field:
    """Interpolate (N, C) values at (N, 2) points over the canvas, by a thin-plate spline."""
    surface = RBFInterpolator(points / WIDTH, values, smoothing=1e-4)
    y, x = np.mgrid[3.5:HEIGHT:8, 3.5:WIDTH:8]
    coarse = surface(np.column_stack([x.ravel(), y.ravel()]) / WIDTH).reshape(*x.shape, -1)
    return blur(cv2.resize(coarse.astype(np.float32), (WIDTH, HEIGHT)), 4)


def linear(colour: str) -> Field:
    """Turn "#rrggbb" into linear light."""
    value = np.frombuffer(bytes.fromhex(colour[1:]), np.uint8).astype(np.float32) / 255
    return np.where(value > 0.04045, ((value + 0.055) / 1.055) ** 2.4, value / 12.92)


def srgb(light: Field) -> Field:
    """Turn linear light into sRGB levels from 0 to 255."""
    light = np.clip(light, 0, 1)
    return 255 * np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
