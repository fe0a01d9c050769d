"""Turn a design into a template's picture, shading map and points."""

import zlib

import cv2
import numpy as np

from maskgen.templates.points_file import MEAN_POINTS
from maskgen.templates.template import Straps, Template, parse_color
from recipes.templates import details, shapes
from recipes.templates.catalogue import SMALL_PRINT, Design
from recipes.templates.fields import CENTRE, X, Y, linear, srgb, step
from recipes.templates.light import light
from recipes.templates.surface import Surface

_FROM_SKIN = np.array([0.04, 0.022, 0.012], np.float32)
# Material: the strength of its sheen, and the share of light that spreads inside it.
_FINISH = {
    "nonwoven": (0.036, 0.25),
    "felt": (0.04, 0.2),
    "foam": (0.03, 0.15),
    "cotton": (0.026, 0.1),
    "knit": (0.018, 0.1),
    "twill": (0.012, 0.05),
}


def render(design: Design) -> Template:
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
    # Shadows are filled by light that has bounced off the fabric, and off the wearer.
    diffuse = lit.diffuse[..., None]
    bounced = diffuse + (0.1 * albedo + _FROM_SKIN) * np.maximum(1 - diffuse, 0)
    colour = albedo * bounced + (sheen * lit.sheen + 0.9 * lit.glint)[..., None]

    near = (s.edge > -4)[..., None]
    # Even levels only: the files are a third smaller, and the fibres hide the steps.
    levels = np.minimum(2 * np.rint(srgb(colour) / 2), 254)
    levels = np.where(near, levels, np.rint(srgb(0.6 * linear(design.colour))))
    pixels = np.dstack([levels, np.rint(255 * step(-1.1, 1.1, s.edge))]).astype(np.uint8)

    undyed = srgb(
        linear("#c8c8c8")[0] * (0.85 * lit.diffuse + 0.15 * np.minimum(lit.diffuse, 1) ** 0.3)
    )
    planes = np.dstack([undyed, *[255 * (1 - s.cover)] * 2]).astype(np.float32)
    planes = np.where((s.edge > -12)[..., None], planes, np.array([160, 255, 255], np.float32))
    shading = cv2.resize(planes, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return Template(
        design.name,
        pixels,
        MEAN_POINTS,
        design.shape,
        design.description,
        _straps(s, design),
        lambda: np.rint(shading).astype(np.uint8),
    )


def _fit_parts(s: Surface, design: Design) -> None:
    is_cup = design.model is shapes.cup
    if design.mark:
        lines = [(design.mark, 30.0), *((line, 12.0) for line in SMALL_PRINT[design.mark])]
        if is_cup:
            x, y = s.middle, Y - (392 if design.valve else 312) + np.square(s.middle) / 900
        else:
            x, y = 1.25 * (X - 215), Y - 244 - 0.1 * (X - 215) + np.square(X - 215) / 2500
        details.stamp(s, lines, x, y)
    if design.clip:
        details.nose_clip(s, 36, 118, design.clip)
    if design.valve:
        place = (CENTRE, 304) if is_cup else (462, 288)
        details.valve(s, place, design.valve, 1 if is_cup else 0.8, square=is_cup)
    if is_cup or design.model is shapes.kn95:
        details.strap_ends(s, design.strap, staple=is_cup)


def _straps(s: Surface, design: Design) -> Straps:
    on_head = design.model in (shapes.cup, shapes.duckbill)
    width = 20 if design.model is shapes.sponge else 15 if on_head else 11
    kind = "head" if on_head else "ear"
    return Straps(kind, parse_color(design.strap), width, np.array(s.anchors))
