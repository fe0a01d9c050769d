"""A piece of fabric, laid out over a shell's grid. Lengths are millimetres."""

import cv2
import numpy as np
from numpy.random import Generator

from maskgen.templates.fabric import LEVEL, STEEP
from maskgen.templates.shells import ACROSS, COLUMNS, DOWN, ROWS, SHELLS
from recipes.templates.fields import HEIGHT, WIDTH, Field, X, Y, blur, noise

EYE_DISTANCE = 60
U = (ACROSS[0] + ((X + 0.5) / WIDTH * COLUMNS - 0.5) * (ACROSS[1] - ACROSS[0])).astype("f")
V = (DOWN[0] + ((Y + 0.5) / HEIGHT * ROWS - 0.5) * (DOWN[1] - DOWN[0])).astype("f")


class Flat:
    """Holds the fields that folds and details add to."""

    def __init__(self, shell: str, rng: Generator) -> None:
        self.rng = rng
        padded = np.pad(SHELLS[shell].flat, [(2, 2), (2, 2), (0, 0)], "reflect", reflect_type="odd")
        at = [(X + 0.5) / WIDTH * COLUMNS + 1.5, (Y + 0.5) / HEIGHT * ROWS + 1.5]
        flat = blur(cv2.resize(padded, None, fx=8, fy=8), 4)
        flat = cv2.remap(flat, at[0] * 8 + 3.5, at[1] * 8 + 3.5, cv2.INTER_LINEAR) * EYE_DISTANCE
        self.x, self.y = blur(flat[..., 0], 2), blur(flat[..., 1], 2)
        first, last = np.abs(V[:, 0]).argmin(), np.abs(V[:, 0] - 1).argmin()
        self.top, self.bottom = self.y - self.y[first], self.y[last] - self.y
        """The distances in from the edges, as is `side`."""
        self.side = self.x[:, np.abs(U[0] - 1).argmin(), None] - np.abs(self.x)
        self.edge = np.minimum(np.minimum(self.top, self.bottom), self.side)
        self.along = np.where(self.side <= self.edge, self.y, self.x)
        self.height, self.hidden, self.trim, self.cover, self.paint = np.zeros((5, *X.shape), "f")
        self.tone, self.reached = np.ones((2, *X.shape), "f")

    def noise(self, wide: float, tall: float | None = None) -> Field:
        return noise(self.rng, wide * 3.3, tall and tall * 4)

    def put(self, share: Field, level: Field | float) -> None:
        """Fix on a grey part that takes no dye."""
        self.paint += share * (level - self.paint)
        self.cover += share * (1 - self.cover)

    def relief(self) -> list[Field]:
        """Return the stored levels of the two slopes, and of the light that reaches the fabric."""
        steps = np.gradient(self.x, axis=1), np.gradient(self.y, axis=0)
        slopes = [
            np.gradient(self.height, axis=axis) / np.maximum(step, 0.14)
            for axis, step in zip((1, 0), steps, strict=True)
        ]
        hollow = np.maximum(blur(self.height, 7) - self.height, 0)
        reached = self.reached * np.exp(
            -0.1 * hollow - 0.035 * np.maximum(blur(self.height, 24) - self.height, 0)
        )
        return [*(LEVEL + STEEP * 1.9 * np.tanh(slope / 1.9) for slope in slopes), 255 * reached]
