"""The folds that fabric takes when it is worn. Each call gives another set."""

import numpy as np

from recipes.fabrics.flat import Flat, U, V
from recipes.templates.fields import Field, bell, blur, facets, step


def _crease(
    f: Flat, start: complex, end: complex, width: float, height: float, soft: float
) -> None:
    """Raise a tapering ridge, steeper on one side. `soft` rounds its crest."""
    local = (f.x + 1j * f.y - start) / (end - start)
    t = np.clip(local.real, 0, 1)
    off = (local.imag - f.rng.normal(0, 0.16) * t * (1 - t)) * abs(end - start)
    taper = np.sin(np.pi * t ** f.rng.uniform(0.6, 1.3)).clip(0)
    steep = f.rng.uniform(0.5, 1) ** f.rng.choice([-1, 1])
    reach = width * (0.35 + 0.65 * taper) * np.where(off > 0, steep, 1 / steep)
    profile = np.exp(-(np.hypot(off / reach, soft) - soft) * (1 + 2 * soft))
    f.height += height * taper * profile


def _tension(f: Flat, count: int, width: float, height: float, soft: float) -> None:
    """Pull creases from the nose and the chin toward the corners."""
    rng = f.rng
    for side in (-1, 1):
        for _ in range(count):
            y, to = [(-28, 14), (-28, 14), (-34, -24), (34, 16), (20, -12), (-5, 5)][
                rng.integers(6)
            ]
            start = complex(side * rng.uniform(2, 30), y + rng.normal(0, 8))
            end = complex(side * rng.uniform(60, 105), to + rng.normal(0, 9))
            size = rng.uniform(0.5, 1.4)
            _crease(f, start, end, width * size, height * size * rng.choice([1, 1, -0.7]), soft)


def _buckles(f: Flat, height: float, soft: float) -> None:
    """Let slack fabric fall from the nose and rise from the chin, in a diamond round the mouth."""
    rng = f.rng
    for side in (-1, 1):
        for y, fall in (-22, 1), (-8, 1), (42, -1), (56, -1):
            if rng.random() < 0.5:
                start = complex(side * rng.uniform(-6, 10), y + rng.normal(0, 6))
                way = np.exp(1j * fall * rng.uniform(0.4, 1.05)) * rng.uniform(38, 75)
                size = rng.uniform(0.4, 1.2)
                end = start + complex(side * way.real, way.imag)
                _crease(f, start, end, 10 * size, height * size * rng.choice([1, -0.8]), soft)


def _gathers(f: Flat, count: int, height: float, soft: float) -> None:
    """Bunch the fabric at its side seams."""
    for side in (-1, 1):
        for y in f.rng.uniform(-26, 24, count).tolist():
            end = complex(side * f.rng.uniform(42, 72), y * f.rng.uniform(1, 1.6))
            _crease(f, complex(side * 100, y), end, f.rng.uniform(1.5, 3), height, soft)


def _hollows(f: Flat, depth: float) -> None:
    """Let the fabric sink in on each side of the nose and mouth."""
    for side in (-1, 1):
        x, y = f.x - side * f.rng.uniform(20, 42), f.y - f.rng.uniform(-14, 16)
        f.height -= f.rng.uniform(0.2, 1) * depth * bell(x, 16) * bell(y - 0.5 * side * x, 15)
    f.reached *= 0.98 + 0.028 * f.noise(22, 16)


def _crumple(f: Flat, size: float, height: float, soft: float) -> Field:
    turned = (f.x + 1j * f.y) * np.exp(1j * f.rng.normal(0, 0.4)) / size
    return height * blur(facets(f.rng, turned.real * 0.6, turned.imag), soft)


def _pleats(f: Flat, rows: list[float], depth: float, soft: float) -> None:
    """Fold pleats that are pinched shut at the seams, and pulled open between them."""
    rng, u = f.rng, U[:1]
    free = step(0.96, 0.45, np.abs(u))
    per_v = np.gradient(f.y, axis=0) / (V[1, 0] - V[0, 0])

    def wander(knots: int, spread: float) -> Field:
        at = np.sort(rng.uniform(-1, 1, knots))
        line = np.interp(u[0], np.r_[-1, at, 1], np.r_[0, rng.normal(0, spread, knots), 0])
        return blur(line[None], 2 + 6 * soft)

    for number, row in enumerate(rows):
        # The nose lifts the first pleat into a peak, and the chin drags the last one down.
        lift = (0.06, 0.05, -0.02, -0.05)[number] + rng.normal(0, 0.035)
        peak = np.maximum(1 - np.hypot(u - rng.normal(0, 0.09), 0.04) / rng.uniform(0.3, 0.8), 0)
        line = row + 0.07 * (1 - free) * (0.8 - row) - lift * peak + wander(4, 0.016)
        below = (V - line) * per_v
        opened = np.clip(free * (rng.uniform(0.2, 1.05) + wander(5, 0.5)), 0.02, 1.3)
        valley, deep = 1.5 + 12 * opened, depth * (0.1 + opened)
        rise = np.clip(1 + below / 22, 0, 1) ** 1.5
        drop = 1 - 0.15 * step(0, 1, below) - 1.35 * np.clip(below / valley, 0, 1)
        back = np.clip(1 - (below - valley) / (4 + 9 * opened), 0, 1)
        profile = np.where(below < 0, rise, drop * back)
        sewn = step(3, 9, f.side)
        f.height += blur(deep * profile * (0.3 + 0.7 * sewn), 0.8 + 2 * soft)
        shadow = step(-0.25, 0.35, below) * np.exp(-np.maximum(below, 0) / (1.5 + 6 * opened))
        f.reached *= (
            1
            - blur(shadow * (0.03 + 0.15 * opened + 0.07 * f.noise(18)).clip(0.01), 0.4 + soft)
            * sewn
        )
        f.hidden += (step(-0.3, 0.3, below) - 0.5) * (8 - 6 * opened)


def pleats(f: Flat) -> None:
    """Of thin, papery fabric."""
    rows = [0.27, 0.46, 0.65] if f.rng.random() < 0.7 else [0.24, 0.39, 0.55, 0.71]
    _pleats(f, (rows + f.rng.normal(0, 0.018, len(rows))).tolist(), 3.3, 0)
    _tension(f, 1, 9, 4, 0.18)
    _buckles(f, 6, 0.18)
    _gathers(f, 2, 1.2, 0.1)
    _hollows(f, 4)
    f.height += _crumple(f, 22, 1.3, 1.3) * step(0, 14, f.edge)


def tucks(f: Flat) -> None:
    """Pleats in cotton."""
    _pleats(f, (f.rng.normal(0, 0.03, 3) + np.array([0.3, 0.5, 0.68])).tolist(), 3.8, 0.8)
    _tension(f, 1, 9, 4, 0.4)
    _buckles(f, 5.5, 0.45)
    _gathers(f, 4, 1.2, 0.4)


def drape(f: Flat) -> None:
    """Of cloth that is pulled over nose and chin, and sinks in between them."""
    _tension(f, 2, 10, 4.5, 0.4)
    _tension(f, 1, 5, 1.8, 0.45)
    _gathers(f, 3, 1.1, 0.4)
    _hollows(f, 6)
    _buckles(f, 2.2, 0.5)
    f.height += 0.6 * f.noise(24, 16)


def crumple(f: Flat) -> None:
    """The dents and short creases of a mask that has been in a pocket."""
    f.height += _crumple(f, 22, 0.9, 1.5) + _crumple(f, 8, 0.2, 1) * step(-0.5, 1, f.noise(35))
    for _ in range(7):
        start = complex(f.rng.uniform(-85, 85), f.rng.uniform(-50, 55))
        end = start + f.rng.uniform(14, 40) * np.exp(1j * f.rng.normal(0, 0.8))
        _crease(f, start, end, f.rng.uniform(2.5, 6), f.rng.normal(0, 0.9), 0.25)


FOLDS = (pleats, tucks, drape, crumple)
