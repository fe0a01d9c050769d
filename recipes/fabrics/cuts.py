"""What is cut, sewn, welded, clipped and stamped on each kind of mask."""

import numpy as np

from recipes.fabrics.flat import Flat, U, V
from recipes.templates.catalogue import Design
from recipes.templates.fields import Field, bell, blur, repeat, sample, step


def _weld(f: Flat, off: Field, along: Field, where: Field | float = 1, pitch: float = 2.6) -> None:
    dots = where * step(0.75, 0.35, np.abs(off)) * step(0.85, 0.45, np.abs(repeat(along, pitch)))
    f.height -= 0.16 * dots + 0.22 * where * bell(off, 1.5)
    f.tone *= 1 - 0.13 * dots


def _stitch(f: Flat, off: Field, along: Field) -> None:
    thread = step(1.3, 0.9, np.abs(repeat(along, 3))) * bell(off, 0.35)
    f.height += 0.2 * thread - 0.42 * bell(off, 0.9)
    f.trim += 0.3 * thread
    f.reached *= 1 - 0.14 * bell(off, 0.6)
    _pucker(f, off, along, 0.13, 3.5)


def _pucker(f: Flat, off: Field, along: Field, height: float, reach: float) -> None:
    waves = blur(f.rng.standard_normal((1, 1024), np.float32), 2.2) * 2.8
    gathers = sample(waves, 1.5 * (along + 0.25 * np.abs(off) * f.noise(18)), 0 * along)
    f.height += height * gathers * bell(off, reach) * step(-1.4, 1, f.noise(20))


def _finish(f: Flat, thickness: float, ripple: float) -> None:
    """Round the edge, and let the outline wander."""
    f.edge += ripple * (f.noise(15) + 0.35 * f.noise(5) - 0.8)
    f.height -= 0.6 * thickness * np.square(np.clip(1 - f.edge / thickness, 0, 1.2))


def _wire(f: Flat) -> None:
    wire = step(2, 0.9, np.abs(f.top - 5)) * step(52, 49, np.abs(f.x))
    f.height += wire * (0.6 + 0.15 * f.noise(8))
    f.trim += 0.2 * wire
    _pucker(f, f.top - 11, f.x, 0.22, 7)
    f.height -= 2.2 * bell(np.abs(f.x) - 15, 7) * bell(f.top - 4, 14)  # pinched beside the nose


def _ridge(f: Flat, slope: float) -> None:
    """Sharpen the fold down the middle, which the shell's grid rounds."""
    f.height += slope * 3.5 * np.clip(1 - np.abs(f.x) / 7, 0, 1) ** 2


def surgical(f: Flat) -> None:
    _wire(f)
    for row in (2.4, 8.5, 11.5):
        _weld(f, f.top - row, f.x)
    for row in (2, 5.5):
        _weld(f, f.bottom - row, f.x)
        _weld(f, f.side - row, f.y)
    band = step(7.6, 7, f.side)
    f.height += 0.35 * band + 0.25 * step(11, 10.4, f.top)
    f.trim += np.maximum(0.75 * band, 0.25 * step(13, 12, f.top) + 0.7 * step(5.2, 4.6, f.top))
    f.trim += 0.4 * step(4, 3.4, f.bottom)
    _pucker(f, f.side - 9, f.y, 0.35, 7)
    _finish(f, 0.8, 0.4)


def pleated(f: Flat) -> None:
    f.height += 0.8 * step(10, 8, f.side)
    f.trim += step(4, 3.4, np.minimum(f.top, f.bottom))
    _stitch(f, f.side - 9, f.y)
    _stitch(f, np.minimum(f.top, f.bottom) - 3.5, f.x)
    _pucker(f, f.side - 6, f.y, 0.45, 8)
    _finish(f, 2, 0.5)


def cloth(f: Flat) -> None:
    _ridge(f, 0.1)
    f.height += 0.7 * bell(f.x - 1.8, 1.8) - 0.7 * bell(f.x, 0.7) + 1.1 * step(5.5, 4.2, f.edge)
    f.reached *= 1 - 0.25 * bell(f.x, 0.5)
    _pucker(f, f.x, f.y + 80 * (f.x > 0), 0.16, 6)
    _stitch(f, f.edge - 5, f.along)
    f.trim += step(4.8, 4.2, f.edge)
    _pucker(f, f.side - 4, f.y, 0.4, 9)
    _finish(f, 2, 0.35)


def sponge(f: Flat) -> None:
    _ridge(f, 0.2)
    f.height += 0.9 * bell(f.x, 1.3)
    f.reached *= 1 - 0.2 * bell(f.x, 0.5)
    _finish(f, 2, 0.15)


def kn95(f: Flat) -> None:
    _ridge(f, 0.8)
    f.height += 1.0 * bell(f.x, 1.2) - 0.5 * step(8, 6, f.edge)
    _weld(f, np.abs(f.x) - 2.6, f.y)
    inner = step(0.08, 0.12, np.abs(U)) * step(0.76, 0.72, np.abs(U))
    for row in (0.27, 0.6):
        off = (V - row) * (135 - 60 * np.abs(U))
        f.height -= 0.25 * inner * bell(off, 2.5)
        _weld(f, off, f.x, inner)
    for row in (2, 4.8):
        _weld(f, f.edge - row, f.along)
    _finish(f, 0.8, 0.2)


def cup(f: Flat) -> None:
    f.edge = -np.logaddexp(-np.minimum(f.top, f.bottom) / 4, -f.side / 4) * 4
    dome = step(7, 17, f.edge)
    ribs = bell(repeat(f.x, 17), 2.6) * step(0.55, 0.62, V) * step(0.84, 0.76, V)
    ribs += bell(f.y + 14 - 0.004 * f.x**2, 2.6) * step(16, 26, np.abs(f.x))
    f.height += 2.6 * dome + 0.7 * ribs * step(0.7, 0.5, np.abs(U)) + 0.04 * f.noise(1.5)
    f.height += 5 * bell(f.x, 13) * bell(f.top - 14, 22)  # the moulded nose
    crimp = step(1.1, 0.6, np.abs(repeat(f.along, 3.6))) * step(1.5, 2, f.edge) * step(7, 6, f.edge)
    f.height -= 0.3 * crimp
    f.tone *= 1 - 0.1 * crimp
    _finish(f, 1.2, 0.2)


def kf94(f: Flat) -> None:
    upper, lower = (V - 6 / 22) * (130 - 85 * U**2), (15 / 22 - V) * (130 - 85 * U**2)
    band = step(-0.4, 0.4, upper) * step(-0.4, 0.4, lower)
    f.height += 1.1 * band
    f.reached *= 1 - 0.2 * bell(lower + 1, 1.6) - 0.12 * bell(upper + 0.6, 0.8)
    for off in (upper, lower):
        f.height += 1.6 * np.clip(1 - np.abs(off) / 6, 0, 1) ** 2
        _weld(f, off - 2.2, f.x)
        _weld(f, off - 14, f.x, step(0.66, 0.62, np.abs(U)), 3.4)
        _pucker(f, off + 4, f.x, 0.2, 4)
    _wire(f)
    _weld(f, f.edge - 2, f.along)
    f.trim *= 0.4
    _finish(f, 0.8, 0.25)


def duckbill(f: Flat) -> None:
    below = (V - 10 / 22) * (150 - 100 * U**2)
    f.height += 1.3 * step(-7, -1, below) * step(0.6, -0.3, below)
    f.height += 2.5 * np.clip(1 - np.abs(below) / 7, 0, 1) ** 2
    for row in (1.8, 4.5):
        _weld(f, below + row, f.x)
    _pucker(f, below + 7, f.x, 0.3, 8)
    _wire(f)
    _weld(f, f.edge - 2, f.along)
    _finish(f, 0.8, 0.3)


def _clip(f: Flat) -> None:
    radius = np.hypot(np.maximum(np.abs(f.x) - 38, 0), f.top - 13)
    strip = step(2.7, 2.3, radius)
    f.height += strip * (0.7 + 0.25 * f.noise(8, 20))
    f.reached *= 1 - 0.3 * bell(radius - 2.8, 0.5)
    f.put(strip, 165 + 75 * np.tanh(0.9 * f.noise(11, 9)))  # it mirrors the room


def _valve(f: Flat, x: Field, y: Field) -> None:
    radius = np.hypot(x, y)
    base = step(17.3, 16.8, radius)
    f.height += base * (1 - f.height) + 8 * step(17, 12, radius)
    spokes = step(0.06, 0.12, np.abs(repeat(np.arctan2(y, x), np.pi / 6)))
    slots = spokes * step(11.6, 12.4, radius) * step(15.2, 14.4, radius) * step(-9, -5, y)
    f.height += 0.5 * step(9, 8, radius)
    f.reached *= 1 - 0.4 * (1 - base) * step(23, 12, np.hypot(x, y - 6))
    f.put(base, 234)
    f.put(0.7 * slots, 70)


def _fibres(f: Flat, material: str) -> None:
    fine = f.noise(0.55)
    if material in ("nonwoven", "felt"):
        f.trim += 0.035 * f.noise(1.6, 1) + 0.04 * f.noise(6, 3) + 0.06 * f.noise(25, 12) + 0.06
        f.tone *= 1 + 0.007 * fine + 0.006 * np.cos((f.x + f.y) * 2.6) * np.cos((f.x - f.y) * 2.6)
    elif material == "foam":
        f.tone *= 1 + 0.016 * fine
    else:
        threads = f.noise(3, 0.45) + (fine if material == "knit" else f.noise(0.55, 2.5))
        if material == "twill":
            threads += np.sin((f.x + 1.3 * f.y) * 2.6)
        f.tone *= 1 + {"cotton": 0.013, "twill": 0.026, "knit": 0.04}[material] * threads


CUTS = {cut.__name__: cut for cut in (surgical, pleated, cloth, sponge, kn95, cup, kf94, duckbill)}


def cut(f: Flat, design: Design) -> list[Field]:
    """Make one mask. Return the levels of a sheet's seven planes."""
    kind = design.model.__name__
    CUTS[kind](f)
    _fibres(f, design.material)
    if design.clip:
        _clip(f)
    if design.valve:
        _valve(f, f.x - (0 if kind == "cup" else 46), f.y - 1)
    # The neck and shoulders keep light from its lower part.
    f.reached *= 1 - 0.09 * step(0.45, 1, V)
    fabric, trim = 240 * f.tone * (1 - f.cover), f.trim.clip(0, 1)
    return [fabric * (1 - trim), fabric * trim, f.paint, *f.relief(), 255 * step(-0.3, 0.3, f.edge)]
