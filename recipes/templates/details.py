"""What is sewn, welded, clipped and stamped onto a mask."""

import numpy as np

from recipes.templates.fields import (
    CENTRE,
    Field,
    Knots,
    X,
    Y,
    bell,
    beside,
    blur,
    noise,
    repeat,
    sample,
    spline,
    step,
)
from recipes.templates.lettering import lettering
from recipes.templates.surface import Surface


def weld(s: Surface, off: Field, along: Field, where: Field | float = 1, pitch: float = 9) -> None:
    """Press a row of ultrasonic weld dots along the line where `off` is 0."""
    dots = where * step(2.6, 1, np.abs(off)) * step(3, 1.3, np.abs(repeat(along, pitch)))
    s.relief -= 0.7 * dots + 0.9 * where * bell(off, 6)
    s.tone *= 1 - 0.15 * dots


def stitch(s: Surface, off: Field, along: Field, where: Field | float = 1) -> None:
    """Sew a line of stitches where `off` is 0, and pucker the fabric beside it."""
    thread = step(5.2, 3.4, np.abs(repeat(along, 11)))
    line = where * bell(off, 1.3)
    s.relief += 1.1 * line * thread - 1.5 * where * bell(off, 3.6)
    s.tone *= 1 + line * (0.42 * thread - 0.3)
    pucker(s, off, along, 0.7 * where)


def pucker(s: Surface, off: Field, along: Field, height: Field | float, reach: float = 13) -> None:
    """Gather the fabric in small folds across the line where `off` is 0."""
    waves = blur(s.rng.standard_normal((1, 1024), np.float32), 2.2) * 2.8
    gathers = sample(waves, (along + 0.25 * np.abs(off) * noise(s.rng, 60)) / 2, 0 * along)
    s.relief += height * gathers * bell(off, reach) * step(-1.6, 1, noise(s.rng, 70))


def roll_edge(s: Surface, thickness: float, ripple: float) -> None:
    """Round the fabric's edge, and let the outline wander by about `ripple`."""
    s.edge += ripple * (noise(s.rng, 34) + 0.35 * noise(s.rng, 11))
    s.relief -= 0.8 * thickness * np.square(np.clip(1 - s.edge / thickness, 0, 1.2))


def nose_wire(s: Surface, below: Field, along: Field) -> None:
    """Raise the bendable wire that lies in the top hem."""
    wire = step(7, 3, np.abs(below - 16)) * step(176, 166, np.abs(X - CENTRE))
    s.relief += wire * (2.2 + 0.5 * noise(s.rng, 26))
    s.pale += 0.14 * wire
    pucker(s, below - 34, along, 1.0 * bell(X - CENTRE, 190), 16)


def nose_clip(s: Surface, drop: float, half: float, colour: str) -> None:
    """Bend a metal strip over the nose, `drop` below the top edge."""
    path = s.top[np.abs(s.top[:, 0] - CENTRE) < half] + (0, drop)
    off, _ = beside(path, 20)
    strip = step(9, 7.6, off)
    s.relief += strip * (3 - 0.012 * off * off + 1.1 * noise(s.rng, 30, 70))
    s.tone *= 1 - 0.5 * bell(off - 9, 1.8)
    s.put(strip, colour, gloss=1)
    s.put(strip * step(-0.7, 1.3, noise(s.rng, 42, 26)), "#b9bbc0", gloss=1)  # it mirrors the room


def strap_ends(s: Surface, colour: str, length: float = 22, staple: bool = False) -> None:
    """Fix the flattened end of a strap at each anchor, running out to the mask's edge."""
    for index, (x, y) in enumerate(s.anchors):
        out = np.array([1.0 if x > CENTRE else -1.0, -0.8 if index % 2 == 0 else -0.3])
        off, along = beside(np.array([(x, y) - out * length * 0.4, (x, y) + out * 30]), 20)
        end = step(9, 7, off)
        s.relief += end * (2.6 - 0.03 * off * off + 0.25 * np.sin(along * 1.4))
        s.tone *= 1 + end * 0.07 * noise(s.rng, 3) - 0.2 * bell(off - 9, 2)
        s.put(end, colour)
        if staple:
            s.put(end * step(2, 1, np.abs(along - 7)), "#77787a", gloss=1)


def stamp(s: Surface, lines: list[tuple[str, float]], x: Field, y: Field) -> None:
    """Print (text, height) lines, centred on x = 0 and running down from y = 0."""
    tile = lettering(lines)
    height, width = tile.shape
    share = sample(tile, (2 * x + width / 2).clip(0, width - 1), (2 * y).clip(0, height - 1))
    s.tone *= 1 - blur(share, 0.5) * (0.88 + 0.05 * noise(s.rng, 2.5)).clip(0, 0.97)


def groove(s: Surface, knots: Knots, depth: float = 2.6) -> None:
    """Emboss a dotted stiffening line."""
    off, along = beside(spline(knots, 24), 40)
    s.relief -= depth * (bell(off, 11) + 0.4 * bell(off, 3))
    weld(s, off, along, pitch=10)


def valve(s: Surface, at: tuple[float, float], colour: str, squeeze: float, square: bool) -> None:
    """Mount an exhalation valve, narrowed by `squeeze` where it sits on a cheek."""
    x, y = (X - at[0]) / squeeze, Y - at[1] + 0.7 * (1 - squeeze) * (X - at[0])
    power = 4.5 if square else 2.0
    radius = (np.abs(x * (1 - 0.0014 * y * square)) ** power + np.abs(y) ** power) ** (1 / power)
    base, cap = step(61, 59, radius), step(55, 46, radius)
    s.relief += base * (4 - s.relief) - 4 * bell(radius - 60, 24) + 17 * cap
    if square:
        slots = step(3.6, 2, np.abs(repeat(y - 4, 13))) * step(33, 30, np.abs(x))
        slots *= step(-3, -1, y) * step(39, 37, y)
        s.relief += 1.5 * step(13, 11, np.abs(y + 22)) * step(30, 28, np.abs(x))
    else:
        spokes = step(0.1, 0.17, np.abs(repeat(np.arctan2(y, x), np.pi / 3)))
        slots = spokes * step(3.8, 2.2, np.abs(repeat(radius - 1, 12)))
        slots *= step(18, 20, radius) * step(43, 41, radius)
        s.relief += 2 * step(15, 12, radius)
    s.relief -= 3 * slots
    s.grain *= 1 - base
    s.put(base, colour, gloss=0.4)
    s.put(0.88 * slots, "#2b2a29")


def fibres(s: Surface, material: str) -> None:
    """Give the fabric its small-scale texture."""
    rng = s.rng
    x, y = s.fabric()
    fine = noise(rng, 1.7)
    if material == "nonwoven":  # a cloudy web, bonded in a lattice of points
        points = np.cos((x + y) * 0.78) * np.cos((x - y) * 0.78)
        s.grain += 0.05 * points + 0.04 * fine
        s.pale += 0.022 * noise(rng, 5, 3) + 0.018 * noise(rng, 16, 9)
        s.tone *= 1 + 0.012 * noise(rng, 4, 2.5) + 0.011 * points
    elif material == "felt":
        s.grain += 0.07 * fine + 0.1 * noise(rng, 5)
        s.tone *= 1 + 0.012 * noise(rng, 3) + 0.01 * noise(rng, 13)
    elif material == "foam":
        s.grain += 0.07 * fine
        s.tone *= 1 + 0.028 * fine + 0.008 * noise(rng, 20)
    else:
        slubs = rng.standard_normal((128, 128), np.float32)
        if material == "twill":
            threads = np.sin((x + 1.3 * y) * 0.8) + 1.1 * sample(slubs, x / 1.8, y / 16)
        elif material == "knit":
            threads = 0.6 * np.sin(x * 1.25) + 1.2 * sample(slubs, x / 11, y / 1.9)
        else:
            threads = 0.6 * (sample(slubs, x / 2, y / 13) + sample(slubs, x / 15 + 50, y / 2))
        s.grain += 0.05 * threads
        s.tone *= 1 + {"cotton": 0.04, "twill": 0.05, "knit": 0.075}[material] * threads
