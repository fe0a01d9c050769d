"""The surface over which `maskgen templates add` bends a mask that was photographed flat."""

import cv2
import numpy as np

from recipes.templates.light import light
from recipes.templates.shapes import rectangle


def flat_surface() -> dict[str, np.ndarray]:
    """Return where each fourth pixel lies on the fabric, and every pixel's shade and opacity."""
    s = rectangle(np.random.default_rng(0))
    s.hollows(6)
    places = cv2.resize(np.dstack([s.u, s.v]), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    shade = np.minimum(0.25 + 0.72 * light(s, glow=0.3).diffuse, 1) ** (1 / 2.2)
    opacity = (255 * np.clip(s.edge / 2 + 0.5, 0, 1)).astype(np.uint8)
    shade = np.rint(255 * shade * (opacity > 0)).astype(np.uint8)
    return {"places": places.astype(np.float16), "shade": shade, "opacity": opacity}
