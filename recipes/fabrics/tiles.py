"""Prints that repeat without a seam. Each gives the shares of up to three inks."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from recipes.templates.catalogue import SMALL_PRINT
from recipes.templates.fields import Field, repeat, step
from recipes.templates.lettering import lettering

SIDE = 512
_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32)


def _band(value: Field, count: int, share: float) -> Field:
    half = share * SIDE / count / 2
    return step(half + 0.8, half - 0.8, np.abs(repeat(value, SIDE / count)))


def _over(layers: list[Field]) -> list[Field]:
    """Print each ink over those before it."""
    shown, left = [], np.ones_like(_X)
    for layer in reversed(layers):
        shown.insert(0, layer * left)
        left = left * (1 - layer)
    return shown


def _scatter(rng: Generator, count: int, motif: Callable[[Field, Field], Field]) -> Field:
    """Strew a motif, given as a function of radius and angle, over staggered cells."""
    ink = np.zeros_like(_X)
    y, x = np.mgrid[-48:48, -48:48]
    for row, column in np.ndindex(count, count):
        at = (np.array([row, column + row % 2 / 2]) + rng.uniform(-0.3, 0.3, 2)) * SIDE / count
        where = (y + int(at[0])) % SIDE, (x + int(at[1])) % SIDE
        angle = np.arctan2(y, x) + rng.uniform(0, 7)
        ink[where] = np.maximum(ink[where], motif(np.hypot(x, y) * rng.uniform(0.8, 1.5), angle))
    return ink


def gingham(rng: Generator) -> list[Field]:
    a, b = _band(_X, 14, 0.5), _band(_Y, 14, 0.5)
    return [0.55 * (a + b) - 0.12 * a * b]


def tartan(rng: Generator) -> list[Field]:
    bands = ((0, 3, 0.5), (0, 9, 0.22), (SIDE / 6, 3, 0.03))
    return _over([(_band(_X + s, n, w) + _band(_Y + s, n, w)) / 2 for s, n, w in bands])


def stripes(rng: Generator) -> list[Field]:
    return [_band(_Y, 16, 0.36)]


def dots(rng: Generator) -> list[Field]:
    x = _X + np.rint(_Y * 12 / SIDE) * SIDE / 24
    return [step(6.4, 4.8, np.hypot(repeat(x, SIDE / 12), repeat(_Y, SIDE / 12)))]


def floral(rng: Generator) -> list[Field]:
    def leaf(radius: Field, angle: Field) -> Field:
        along, off = radius * np.cos(angle), radius * np.sin(angle)
        return step(1, -1, np.abs(off) - 6 * (1 - (along / 20) ** 2)) * step(0, 1.2, np.abs(off))

    def flower(size: float, petals: int) -> Callable[[Field, Field], Field]:
        def motif(radius: Field, angle: Field) -> Field:
            lobe = np.abs(np.cos(petals / 2 * angle))
            rim = step(1, -1, radius - size * (0.5 + 0.5 * np.sqrt(lobe)))
            return rim * (0.45 + 0.55 * step(0.1, 0.6, lobe)) * step(0.12, 0.24, radius / size)

        return motif

    motifs = (14, leaf), (10, flower(12, 5)), (5, flower(33, 7))
    return _over([_scatter(rng, count, motif) for count, motif in motifs])


def camouflage(rng: Generator) -> list[Field]:
    def blotches(level: float) -> Field:
        white = rng.standard_normal((SIDE // 4, SIDE // 4))
        field = sum(gaussian_filter(white, (s, 1.7 * s), mode="wrap") * s**1.4 for s in (1.2, 4))
        wide = cv2.resize(np.pad(field, 2, "wrap"), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
        return step(level - 0.05, level + 0.05, wide[8:-8, 8:-8] / field.std())

    return _over([blotches(level) for level in (0.1, 0.55, 0.9)])


_SLOGANS = (
    "STAY SAFE", "VOTE", "BE KIND", "CITY HALL/EST 1962", "TOGETHER", "WE ARE/ONE TEAM", "HOPE",
    "NORTH END/ROWING CLUB", "KEEP CALM", "STAFF", "SAVE THE/MUSIC", "RIVERSIDE",
)  # fmt: skip


def emblem(number: int, rng: Generator) -> list[Field]:
    """A slogan, or for the later numbers a badge: a figure, with or without a word under it."""
    if number < len(_SLOGANS):
        lines = _SLOGANS[number].split("/")
        return [
            _fitted(
                lettering(
                    [(line, min(34, 380 / max(map(len, lines)))) for line in lines],
                    rng.uniform(0.65, 1.05),
                ),
                rng,
            )
        ]
    y, x = (np.mgrid[:168, :336] - np.array([64, 168])[:, None, None]) / 60
    radius, angle = np.hypot(x, y), np.arctan2(x, -y)
    points = rng.integers(3, 8)
    star = step(0.02, -0.02, radius * (1 + 1.3 * np.abs(np.sin(points * angle / 2))) - 0.95)
    ring = step(0.08, 0.05, np.abs(radius - 0.9))
    shield = step(
        0.02, -0.02, np.maximum(np.abs(x) + 0.8 * np.maximum(y, 0) ** 2 - 0.78, -y - 0.85)
    )
    bars = step(0.12, 0.09, np.abs(repeat(y - rng.uniform(0.3, 1) * np.abs(x), 0.42)))
    ink = [star, np.maximum(ring, star * (radius < 0.7)), shield * bars, shield * (1 - star)][
        number % 4
    ]
    if number % 3:
        word = lettering([(("ARENA", "SPORT", "UNITED", "CLINIC", "METRO")[number % 5], 14)], 1)
        ink[126:] = np.maximum(ink[126:], word[:42, 168:504])
    return [ink]


def mark(name: str, rng: Generator) -> list[Field]:
    """The name of a standard, over its small print."""
    return [_fitted(lettering([(name, 34), *((line, 16) for line in SMALL_PRINT[name])]), rng)]


def _fitted(ink: Field, rng: Generator) -> Field:
    """Stretch lettering over a tile, and perhaps slant it."""
    left, top, width, height = cv2.boundingRect((ink > 0.1).astype(np.uint8))
    across = min(300 / width, 75 * (1 + height // 120) / height)
    down, slant = min(across * rng.uniform(1.0, 1.4), 110 / height), rng.choice([0, 0, -0.2])
    linear = np.array([[across, slant * down], [0, down]])
    shift = (168, 84) - linear @ (left + width / 2, top + height / 2)
    return cv2.warpAffine(ink, np.column_stack([linear, shift]), (336, 168))


TILES = {tile.__name__: tile for tile in (gingham, tartan, stripes, dots, floral, camouflage)}
