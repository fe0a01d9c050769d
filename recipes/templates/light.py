"""Light a surface: soft lamps above and in front, their shadows, and the fabric's sheen."""

from dataclasses import dataclass

import numpy as np

from recipes.templates.fields import HEIGHT, WIDTH, Field, blur, step
from recipes.templates.surface import Surface

# Direction toward the lamp (right, down, toward the camera), and its strength.
_LAMPS = (
    ((-0.33, -0.62, 0.71), 0.58),
    ((0.42, -0.48, 0.77), 0.13),
    ((0.0, -0.92, 0.40), 0.08),
    ((0.05, -0.12, 0.99), 0.24),
)
_AMBIENT = 0.08
_CONTRAST = 1.4  # a camera's tone curve


@dataclass(frozen=True)
class Lighting:
    """A pixel's light is its albedo times `diffuse`, plus the two reflections."""

    diffuse: Field  # about 1 on well-lit fabric
    sheen: Field
    glint: Field


def light(s: Surface, glow: float) -> Lighting:
    """Light the surface; `glow` is the share of light that spreads inside the fabric."""
    height = s.form + s.relief
    down, across = np.gradient(height + s.grain)
    nz = 1 / np.sqrt(1 + across * across + down * down)
    nx, ny = -across * nz, -down * nz
    hollow = sum(
        np.clip((blur(s.relief, size) - s.relief) / size, -0.1, 1) * share
        for size, share in ((2.5, 0.45), (7, 0.7), (18, 0.7))
    )
    open_sky = np.exp(-hollow)
    diffuse = _AMBIENT * open_sky * (0.75 + 0.25 * nz - 0.3 * ny)
    sheen, glint, flat = np.zeros_like(nz), np.zeros_like(nz), _AMBIENT
    hand = float(s.rng.choice([-1, 1]))
    for (right, y, z), strength in _LAMPS:
        x = hand * right
        seen = strength * _unshadowed(height, x, y, z) * np.sqrt(open_sky)
        diffuse += seen * np.maximum(nx * x + ny * y + nz * z + 0.08, 0) / 1.08
        flat += strength * (z + 0.08) / 1.08
        mirror = (nx * x + ny * y + nz * (z + 1)) / (2 + 2 * z) ** 0.5
        sheen += seen * np.exp(13 * (mirror - 1))
        glint += seen * np.exp(55 * (mirror - 1))
    diffuse /= flat
    sheen += 0.5 * np.square(1 - nz) * diffuse
    diffuse += glow * (1 - s.cover) * (blur(diffuse, 4) - diffuse)
    diffuse = np.maximum(diffuse, 1e-3) ** _CONTRAST
    diffuse *= 1.02 / np.quantile(diffuse[s.edge > 0], 0.8)
    diffuse -= 0.45 * np.logaddexp(0, 8 * (diffuse - 1.05)) / 8  # highlights roll off
    sheen = 0.8 * sheen / np.quantile(sheen[s.edge > 0], 0.97) + 0.1 * diffuse
    return Lighting(diffuse * s.tone, sheen * s.tone**2, glint * s.gloss)


def _unshadowed(height: Field, x: float, y: float, z: float) -> Field:
    """Return how much of a wide lamp each pixel sees, by walking toward it."""
    level = (x * x + y * y) ** 0.5
    if level < 0.2:
        return np.ones_like(height)
    padded = np.pad(height, 48, "edge")
    horizon = np.full_like(height, -9)
    for reach in (2, 3, 5, 8, 12, 17, 24, 33, 45):
        dx, dy = round(reach * x / level), round(reach * y / level)
        ahead = padded[48 + dy : 48 + dy + HEIGHT, 48 + dx : 48 + dx + WIDTH]
        np.maximum(horizon, (ahead - height) / (dx * dx + dy * dy) ** 0.5, out=horizon)
    return blur(step(0.55, -0.55, np.arctan(horizon) - float(np.arctan2(z, level))), 1)
