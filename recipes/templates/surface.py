"""A mask as a height field over the face, and the folds that wearing puts in it."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from recipes.templates.fields import (
    CENTRE,
    Field,
    Knots,
    X,
    Y,
    around,
    bell,
    blur,
    facets,
    inside,
    linear,
    mirrored,
    noise,
    profile,
    spline,
    spread,
    step,
)


class Surface:
    """The fields that a shape fills in and the lighting reads.

    The outline is given by its image-left half: `top` from the nose to the upper corner, `side`
    between the corners, and `bottom` from the lower corner to the chin. Every knot is moved by
    about `slack`, so that no two masks, and no two halves, are alike.
    """

    def __init__(
        self,
        rng: Generator,
        top: Knots,
        side: Knots,
        bottom: Knots,
        slack: float,
        corner: float = 3,
    ) -> None:
        self.rng = rng
        left = np.vstack([top, side, bottom])
        halves = []
        for half in (left, mirrored(left)):
            shift = rng.normal(0, slack, half.shape).clip(-1.5 * slack, 1.5 * slack)
            shift[:, 0] *= np.where(half[:, 1] < 300, 0.35, 1)
            shift[[0, 1, -2, -1]] *= 0.4
            halves.append(half + shift)
        a, b = halves
        upper, lower = len(top) - 1, len(top) + len(side)
        self.top = spline(np.vstack([a[upper::-1], b[1 : upper + 1]]), 72)
        self.sides = [spline(half[upper : lower + 1], 32) for half in halves]
        self.bottom = spline(np.vstack([a[lower:], b[-2 : lower - 1 : -1]]), 72)
        self.edge, self.along = inside(self._outline(corner), 48)
        self.u, self.v = self._grid()  # u: -1 to 1 across the fabric; v: 0 to 1 down it
        self.middle = X - CENTRE - 0.5 * slack * profile(Y, self._sway(), 40)

        self.form = np.zeros_like(X)  # the large shape
        self.relief = np.zeros_like(X)  # folds, seams and parts, which cast shadows
        self.grain = np.zeros_like(X)  # fibres, which only tilt the surface
        self.tone = np.ones_like(X)  # darkening that no dye changes
        self.pale = np.zeros_like(X)  # where the white lining shows through the dye
        self.slip = np.zeros_like(X)  # fabric hidden in pleats and seams above this pixel
        self.cover = np.zeros_like(X)  # share of the pixel that is not dyed fabric
        self.paint = np.zeros((*X.shape, 3), np.float32)  # that share's colour, premultiplied
        self.gloss = np.zeros_like(X)
        self.anchors = [self.at(u, v) for u in (-0.95, 0.95) for v in (0.07, 0.93)]

    def _sway(self) -> Knots:
        return [(y, self.rng.normal(0, 2)) for y in range(60, 600, 100)]

    def _outline(self, corner: float) -> Field:
        loop = np.vstack([self.top, self.sides[1][1:], self.bottom[-2::-1], self.sides[0][-2::-1]])
        points = spline(loop, 500)[:-1]
        for _ in range(round(corner**2 / 4)):
            points = (np.roll(points, 1, 0) + 2 * points + np.roll(points, -1, 0)) / 4
        return points

    def _grid(self) -> tuple[Field, Field]:
        across, down = np.linspace(-1, 1, 72)[1::3], np.linspace(0, 1, 32)[1::3]
        points = [self.top[1::3], self.bottom[1::3], *(side[1::3] for side in self.sides)]
        values = [np.column_stack([across, np.full_like(across, v)]) for v in (0, 1)]
        values += [np.column_stack([np.full_like(down, u), down]) for u in (-1, 1)]
        grid = spread(np.vstack(points), np.vstack(values))
        return grid[..., 0].copy(), grid[..., 1].copy()

    def at(self, u: float, v: float) -> tuple[float, float]:
        """Return the pixel that shows a place on the fabric."""
        miss = np.square(self.u[::2, ::2] - u) + np.square(self.v[::2, ::2] - v)
        row, column = np.unravel_index(np.argmin(miss + (self.edge[::2, ::2] < 5)), miss.shape)
        return 2.0 * int(column), 2.0 * int(row)

    def drape(self, nose: float = 1, keel: float = 0, sharp: float = 26, chin: float = 1) -> None:
        """Lay the fabric over a head.

        It tents over the `nose`, stands out along the middle by `keel`, and turns over that
        ridge within `sharp` pixels.
        """
        radius = np.square((X - CENTRE) / 312) + np.square(np.maximum(Y - 190, 0) / 368)
        rest = 1 - radius
        head = 215 * np.sqrt((rest + np.sqrt(rest * rest + 0.006)) / 2)
        rise = profile(Y, [(20, 22), (70, 48), (178, 122), (290, 70), (430, 28), (540, 0)], 17)
        width = profile(Y, [(60, 52), (110, 72), (180, 108), (300, 175), (500, 190)], 24)
        off = np.hypot(self.middle, sharp) - sharp
        ridge = profile(Y, [(60, 0), (190, 0.75), (330, 1), (450, 0.85), (560, 0.1)], 30)
        self.form = (
            head
            + nose * rise * np.exp(-((off / width + 0.25) ** 1.6) + 0.11)
            + keel * ridge * (1 - off / 250)
            + chin * 20 * bell(self.middle, 105) * bell(Y - 452, 58)
        )

    def fabric(self) -> tuple[Field, Field]:
        """Return positions on the flat fabric, in pixels, for prints and weaves."""
        slopes = np.gradient(blur(self.form, 12))
        down, across = (
            np.cumsum(np.sqrt(1 + 0.7 * np.square(slope.clip(-1.4, 1.4))), axis=axis)
            for axis, slope in enumerate(slopes)
        )
        across, down = across - across[:, int(CENTRE), None], down - down[260] + 260
        relief = blur(self.relief, 1.5)
        return (
            0.84 * across + 0.12 * 350 * self.u + 0.3 * relief,
            0.2 * 470 * self.v + 0.76 * down + 0.8 * self.slip + 0.4 * relief,
        )

    def put(self, share: Field, colour: str, gloss: float = 0) -> None:
        """Cover `share` of each pixel with something that takes no dye."""
        self.paint += share[..., None] * (linear(colour) - self.paint)
        self.cover += share * (1 - self.cover)
        self.gloss += share * (gloss - self.gloss)

    def fold(
        self, start: ArrayLike, end: ArrayLike, width: float, height: float, sag: float = 0
    ) -> None:
        """Raise one tapering fold, steeper on its lower side, that bows down by `sag`."""
        (x0, y0), (x1, y1) = sorted([tuple(np.ravel(start)), tuple(np.ravel(end))])
        length = float(np.hypot(x1 - x0, y1 - y0)) + 1e-3
        dx, dy = float(x1 - x0) / length, float(y1 - y0) / length
        window = around([(x0, y0), (x1, y1)], 5 * width + abs(sag))
        x, y = X[window] - float(x0), Y[window] - float(y0)
        t = np.clip((x * dx + y * dy) / length, 0, 1)
        phase, waves, lean = self.rng.uniform((0, 4, -0.8), (6.3, 10, 0.8)).tolist()
        off = y * dx - x * dy - 4 * sag * t * (1 - t) - 0.22 * width * np.sin(waves * t + phase)
        swell = np.square(np.sin(np.pi * (t + lean * t * (1 - t))))
        off /= width * (0.45 + 0.55 * swell) * (1 - 0.35 * np.tanh(2 * off / width))
        self.relief[window] += height * swell * (bell(off, 1) - 0.3 * bell(off, 2.2))

    def tension(self, count: int, height: float, width: float = 11) -> None:
        """Add the folds that run from each strap's corner toward the nose and the chin."""
        uniform = self.rng.uniform
        for side in (-1, 1):
            for _ in range(count):
                v = float(self.rng.choice([uniform(0.02, 0.3), uniform(0.55, 1)]))
                goal = uniform(0.15, 0.5) if v < 0.5 else v - uniform(-0.05, 0.3)
                size = uniform(0.55, 1.5)
                self.fold(
                    np.add(self.at(side * uniform(0.85, 1), v), (side * 35, 0)),
                    self.at(side * uniform(-0.05, 0.55), goal),
                    width * size,
                    height * size * uniform(0.5, 1.2),
                    uniform(0, 14),
                )

    def hollows(self, height: float) -> None:
        """Add the slack folds that fall from the nose's tip past the corners of the mouth."""
        uniform = self.rng.uniform
        for side in (-1, 1):
            for reach in (uniform(150, 210), uniform(220, 280)):
                start = (CENTRE + side * uniform(5, 45), uniform(130, 200))
                end = (CENTRE + side * reach, 640 - 1.15 * reach + uniform(-30, 30))
                self.fold(start, end, uniform(26, 44), height * uniform(0.3, 1.3), uniform(-14, 8))

    def tuck(self, height: float) -> None:
        """Add the folds of the spare fabric under the lower lip."""
        uniform = self.rng.uniform
        for side in (-1, 1, -1, 1):
            start = (CENTRE + side * uniform(190, 240), uniform(370, 400))
            end = (CENTRE - side * uniform(-20, 90), uniform(435, 495))
            self.fold(start, end, uniform(8, 15), height * uniform(0.5, 1.2), uniform(14, 30))

    def crumple(self, height: float, soft: float = 1.5, size: float = 1) -> None:
        """Add dents and creases, drawn out along the pull of the straps."""
        rng = self.rng
        dents = np.zeros_like(X)
        for wide, tall, share in ((150, 62, 1), (84, 30, 0.42), (40, 17, 0.13)):
            x = 300 * self.u + 0.16 * wide * noise(rng, wide)
            y = 430 * self.v + 0.3 * tall * noise(rng, wide) + rng.uniform(-0.25, 0.25) * x
            patchy = step(-1.4, 1.4, noise(rng, 130))
            dents += 1.6 * share * patchy * facets(rng, x / (wide * size), y / (tall * size))
        self.relief += height * (blur(dents, soft) + 0.9 * noise(rng, 120, 90))

    def pleats(self, lips: list[float], depth: float, soft: float = 0.9) -> None:
        """Add pleats that face down, open over the mouth and lie shut at the sides."""
        rng, pleated = self.rng, np.zeros_like(X)
        span = 1 / np.maximum(np.hypot(*np.gradient(self.v)), 1e-3)
        for lip in lips:
            u = self.u - rng.uniform(-0.14, 0.14)
            gape = bell(u, rng.uniform(0.55, 0.78)) * step(0.97, 0.72, np.abs(self.u))
            gape *= rng.uniform(0.55, 1.25) * (1 + 0.2 * noise(rng, 110, 200).clip(-2, 2))
            line = lip + rng.uniform(-0.025, 0.025) * self.u + 0.005 * noise(rng, 75, 200)
            line -= gape * (0.75 - lip) * (0.1 + 0.05 * np.exp(-np.hypot(u, 0.06) / 0.25))
            line += 0.1 * (lip - 0.5) * np.square(self.u) * step(1.05, 0.45, np.abs(self.u))
            below = (self.v - line) * span
            under = 2.5 + rng.uniform(20, 46) * gape**1.5
            fall = 0.26 * step(-1.5, 2.5, below) + 0.74 * np.clip(below / under, 0, 1)
            climb = np.clip(1 + below / (0.19 * span), 0, 1) ** 1.4
            trough = np.clip(1 - (below - under) / (0.13 * span), 0, 1)
            pleated += (3.2 + depth * gape) * (0.6 * climb - fall + 0.4 * (1 - trough))
            self.slip += step(-1, 1, below) * 46 * (1 - 0.8 * gape)
            self.tone *= 1 - 0.2 * step(-1, 1.5, below) * bell(below, 5) * (1.2 - gape)
            layers = step(-46 * (1 - 0.8 * gape) - 4, -46 * (1 - 0.8 * gape) + 4, below)
            self.edge += 2.5 * (step(-50, 0, below) - step(-1, 3, below)) * (self.edge < 20)
            self.pale -= 0.1 * layers * step(1, -1, below)
            self.pale += 0.08 * bell(below + 2, 2)
        self.relief += blur(pleated, soft)
