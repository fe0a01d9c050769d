"""Turn a design into a template's picture, shading map and points."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.gallery.render import details, shapes
from maskgen.gallery.render.catalogue import Design
from maskgen.gallery.render.fields import CENTRE, X, Y, linear, srgb, step
from maskgen.gallery.render.light import light
from maskgen.gallery.render.surface import Surface

_JAW = [(51, 124), (58, 200), (72, 274), (99, 344), (142, 406), (197, 457), (262, 497)]
POINTS = [(336, 72), *_JAW, (336, 509), *((672 - x, y) for x, y in reversed(_JAW))]

_SMALL_PRINT = {"KN95": "GB2626-2019", "FFP2": "EN 149:2001", "N95": "10-2194-65"}
# Material: the strength of its sheen, and the share of light that spreads inside it.
_FINISH = {
    "nonwoven": (0.034, 0.3),
    "felt": (0.016, 0.25),
    "foam": (0.018, 0.2),
    "cotton": (0.02, 0.1),
    "knit": (0.016, 0.1),
    "twill": (0.014, 0.05),
}


@dataclass(frozen=True)
class Rendering:
    """The three parts of a built-in template."""

    pixels: NDArray[np.uint8]  # RGBA
    shading: NDArray[np.uint8]  # half size: the undyed mask, and twice its dyeable share
    notes: dict[str, object]  # what the points file holds


def render(design: Design) -> Rendering:
    """Model, dye and light one mask."""
    rng = np.random.default_rng(zlib.crc32(design.name.encode()))
    s = design.model(rng)
    dye = np.broadcast_to(linear(design.colour), s.paint.shape)
    if design.pattern:
        for share, ink in zip(design.pattern(rng, *s.fabric()), design.inks, strict=True):
            dye = dye + share[..., None] * (linear(ink) - dye)
    details.fibres(s, design.material)
    _fit_parts(s, design)
    lining = np.minimum(0.74, 1.9 * dye.max(axis=2, keepdims=True))
    dye = np.maximum(dye + s.pale[..., None] * (lining - dye), 0)

    sheen, glow = _FINISH[design.material]
    lit = light(s, glow)
    albedo = dye * (1 - s.cover[..., None]) + s.paint
    # Light that bounces about in a fold takes the fabric's colour again.
    diffuse = lit.diffuse[..., None]
    bounced = diffuse + 0.3 * albedo * np.maximum(1 - diffuse, 0)
    colour = albedo * bounced + (sheen * lit.sheen + 0.8 * lit.glint)[..., None]

    near = (s.edge > -4)[..., None]
    # Even levels only: the files are a third smaller, and the fibres hide the steps.
    levels = np.minimum(2 * np.rint(srgb(colour) / 2), 254)
    levels = np.where(near, levels, np.rint(srgb(0.6 * linear(design.colour))))
    pixels = np.dstack([levels, np.rint(255 * step(-1.1, 1.1, s.edge))]).astype(np.uint8)

    undyed = srgb(
        linear("#c8c8c8")[0] * (0.85 * lit.diffuse + 0.15 * np.minimum(lit.diffuse, 1) ** 0.3)
    )
    planes = np.dstack([undyed, *[255 * (1 - s.cover)] * 2]).astype(np.float32)
    planes = np.where((s.edge > -12)[..., None], planes, np.float32([160, 255, 255]))
    shading = cv2.resize(planes, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return Rendering(pixels, np.rint(shading).astype(np.uint8), _notes(s, design))


def _fit_parts(s: Surface, design: Design) -> None:
    is_cup = design.model is shapes.cup
    if design.mark:
        lines = [(design.mark, 30.0), (_SMALL_PRINT[design.mark], 11.0)]
        if is_cup:
            x, y = s.middle, Y - (392 if design.valve else 312) + np.square(s.middle) / 900
        else:
            x, y = 1.25 * (X - 215), Y - 258 - 0.1 * (X - 215) + np.square(X - 215) / 2500
        details.stamp(s, lines, x, y, "#34363d")
    if design.clip:
        details.nose_clip(s, 36, 118, design.clip)
    if design.valve:
        place = (CENTRE, 304) if is_cup else (462, 288)
        details.valve(s, place, design.valve, 1 if is_cup else 0.8, square=is_cup)
    if is_cup or design.model is shapes.kn95:
        details.strap_ends(s, design.strap, staple=is_cup)


def _notes(s: Surface, design: Design) -> dict[str, object]:
    on_head = design.model in (shapes.cup, shapes.duckbill)
    return {
        "format": 1,
        "shape": design.shape,
        "description": design.description,
        "points": POINTS,
        "straps": {
            "kind": "head" if on_head else "ear",
            "color": design.strap,
            "width": 20 if design.model is shapes.sponge else 15 if on_head else 11,
            "anchors": [(round(x), round(y)) for x, y in s.anchors],
        },
    }
