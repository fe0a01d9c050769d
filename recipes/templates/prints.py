"""Printed and woven patterns: each gives the share of one ink at positions on the fabric."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from recipes.templates.fields import Field, noise, repeat, sample, step

Print = Callable[[Generator, Field, Field], list[Field]]


def _band(value: Field, period: float, width: float) -> Field:
    return step(width / 2 + 1, width / 2 - 1, np.abs(repeat(value, period)))


def _scatter(
    rng: Generator, x: Field, y: Field, cell: float, jitter: float
) -> tuple[Field, Field, Field]:
    """Return the radius and angle about the middle of each cell, and a random number for it."""
    x, y = 0.88 * x + 0.47 * y, 0.88 * y - 0.47 * x
    row = np.rint(y / cell)
    x = x + row * cell / 2
    chance = rng.random((32, 32, 3), np.float32)
    chance = chance[row.astype(int) % 32, np.rint(x / cell).astype(int) % 32]
    dx = repeat(x, cell) + jitter * (2 * chance[..., 0] - 1)
    dy = repeat(y, cell) + jitter * (2 * chance[..., 1] - 1)
    return np.hypot(dx, dy), np.arctan2(dy, dx) + 40 * chance[..., 2], chance[..., 2]


def gingham(rng: Generator, x: Field, y: Field) -> list[Field]:
    """Checks, darkest where two bands cross."""
    a, b = _band(x + 0.06 * y, 42, 21), _band(y, 42, 21)
    return [0.72 * (a + b) - 0.44 * a * b]


def tartan(rng: Generator, x: Field, y: Field) -> list[Field]:
    """Broad bands and two fine lines, cut on the bias."""
    a, b = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x
    return [
        (_band(a + shift, period, width) + _band(b + shift, period, width)) / 2
        for shift, period, width in ((0, 150, 70), (0, 50, 10), (75, 150, 5))
    ]


def stripes(rng: Generator, x: Field, y: Field) -> list[Field]:
    """Level stripes."""
    return [_band(y + 0.03 * x, 44, 15)]


def dots(rng: Generator, x: Field, y: Field) -> list[Field]:
    """Polka dots."""
    return [step(9, 7, _scatter(rng, x, y, 50, 0)[0])]


def floral(rng: Generator, x: Field, y: Field) -> list[Field]:
    """Leaves, two kinds of flower, and the flowers' hearts."""
    leaves = np.zeros_like(x)
    for cell in (41, 53):
        radius, angle, _ = _scatter(rng, x, y, cell, 5)
        along, off = radius * np.cos(angle), radius * np.sin(angle)
        leaves = np.maximum(leaves, step(1, -1, np.abs(off) - 5.5 * (1 - (along / 14) ** 2)))
    shares, hearts = [leaves], np.zeros_like(x)
    for cell, size in ((57, 13), (88, 25)):
        radius, angle, chance = _scatter(rng, x, y, cell, cell / 2 - size - 2)
        petals = np.abs(np.cos(2.5 * angle))
        rim = size * (0.7 + 0.3 * chance) * (0.55 + 0.45 * np.sqrt(petals + 0.01))
        flower = step(1, -1, radius - rim)
        shares.append(flower * (0.6 + 0.4 * step(0.2, 0.8, petals * radius / rim)))
        hearts = np.maximum(hearts * (1 - flower), step(1, -1, radius - size / 5))
    return [*shares, hearts]


def camouflage(rng: Generator, x: Field, y: Field) -> list[Field]:
    """Three layers of blotches."""
    blotches = (noise(rng, 62, 34) + 0.3 * noise(rng, 17, 13) for _ in range(3))
    return [
        step(level - 0.05, level + 0.05, sample(field, 0.8 * x + 336, 0.8 * y + 20))
        for field, level in zip(blotches, (0.2, 0.6, 0.9), strict=True)
    ]
